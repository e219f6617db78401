"""A pod that reads an agent's port finds no names, while the commands, a port-forward and Prometheus do."""

import json
import shutil

from tests.e2e.commands import at, devices
from tests.e2e.image_chart import NAMESPACE, install, load_images, ready_agent, render, uninstall
from tests.e2e.lab import NODE, SCRATCH, Cluster, Object, pod, until
from tests.e2e.rendered import of_kind
from tests.support.needs import need

STICK = "devic.es/serial"


def scrape_job(agent: Object) -> Object:
    """With the chart's relabelling. Debian's Prometheus cannot discover pods, so it is given what that would find."""
    (monitor,) = of_kind(render(podMonitor={"enabled": True}), "PodMonitor")
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    relabelings = [
        {"action": rule["action"], "source_labels": rule["sourceLabels"], "target_label": rule["targetLabel"]}
        for rule in endpoint["relabelings"]
    ]
    discovered = {
        "__meta_kubernetes_pod_uid": agent["metadata"]["uid"],
        "__meta_kubernetes_pod_node_name": agent["spec"]["nodeName"],
    }
    target = {"targets": [f"{agent['status']['podIP']}:8080"], "labels": discovered}
    return {"job_name": "agents", "scrape_interval": "1s", "static_configs": [target], "relabel_configs": relabelings}


def scraped_holder(cluster: Cluster, agent: Object) -> Object:
    """The labels that a real Prometheus stores."""
    config = cluster.write("prometheus.yaml", json.dumps({"scrape_configs": [scrape_job(agent)]}))
    flags = [f"--config.file={config}", f"--storage.tsdb.path={SCRATCH}/tsdb", "--web.listen-address=127.0.0.1:9090"]

    def stored() -> list[Object]:
        code, body = cluster.http("/api/v1/query?query=device_agent_device_holder", port=9090)
        assert code == 200, body
        return json.loads(body)["data"]["result"]

    with cluster.running("prometheus", *flags, "--log.level=warn"):
        (series,) = until(stored, "a scrape", timeout=60)
    return series["metric"]


def test_only_those_with_rights_learn_pods_names(cluster: Cluster) -> None:
    need(shutil.which("prometheus"), "prometheus")
    load_images(cluster)
    cluster.mknod("/dev/ttyUSB0", 60, 0)
    try:
        install(cluster, "slim", config={"presets": [], "devices": [at("serial", "/dev/ttyUSB0")]})
        agent = ready_agent(cluster)
        cluster.apply(pod("radio", {STICK: 1}), pod("stranger"))
        holder = cluster.wait_phase("radio")
        cluster.wait_phase("stranger")
        until(lambda: "default/radio" in devices(cluster, "status"), "the holder in status")

        routes = "devices metrics hardware readyz"
        url = f"http://{agent['status']['podIP']}:8080"
        read = cluster.shell("stranger", f"set -e; for route in {routes}; do wget -qO- {url}/$route; done")
        assert '"name":"/dev/ttyUSB0","health":"Healthy"' in read
        assert f'device_agent_slots_free{{resource="{STICK}"}} 0.0' in read
        for secret in ("default", "radio", holder["metadata"]["uid"], agent["metadata"]["uid"]):
            assert secret not in read

        with cluster.running("kubectl", "-n", NAMESPACE, "port-forward", agent["metadata"]["name"], "18080:8080"):
            until(lambda: '"pod":"radio"' in cluster.http("/devices", port=18080)[1], "the holder by port-forward")

        labels = scraped_holder(cluster, agent)
        assert (labels["namespace"], labels["pod"], labels["node"]) == ("default", "radio", NODE)
        assert agent["metadata"]["uid"] not in json.dumps(labels)
    finally:
        uninstall(cluster)
