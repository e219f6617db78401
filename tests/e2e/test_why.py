"""`why` names a cause that Kubernetes really has, and its remedy really ends it."""

import json
from typing import Any

from tests.e2e.commands import at, devices
from tests.e2e.image_chart import install, load_images, ready_agent
from tests.e2e.lab import Cluster, deployment, pod, until


def test_remedies_for_new_values_a_hanging_rollout_and_a_kept_host_path(cluster: Cluster) -> None:
    def finding(name: str, cause: str) -> Any:
        def found() -> Any:
            (first, *_) = findings = json.loads(devices(cluster, "why", name, "--json", "--timeout=20"))["findings"]
            assert first["cause"] == cause, findings
            return first

        return until(found, f"the cause {cause}", every=1)

    def follow(found: Any) -> None:
        cluster.run("sh", "-c", "kubectl" + found["remedy"].partition(": kubectl")[2])

    def offer(*names: str) -> None:
        config = {"presets": [], "devices": [at(name, f"/dev/sticks/{name}") for name in names]}
        install(cluster, "slim", config=config, configCheck=False)

    load_images(cluster)
    for minor, name in enumerate(("zigbee", "zwave", "meter")):
        cluster.mknod(f"/dev/sticks/{name}", 60, minor)
    offer("zigbee", "zwave")
    ready_agent(cluster)
    daemons = deployment("zwave", {"devic.es/zwave": 1}) | {"kind": "DaemonSet"}
    del daemons["spec"]["replicas"]
    daemons["spec"]["updateStrategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    reader = pod("reader", {"devic.es/meter": 1}, volumes=[{"name": "sticks", "hostPath": {"path": "/dev/sticks"}}])
    reader["spec"]["containers"][0]["volumeMounts"] = [{"name": "sticks", "mountPath": "/dev/host"}]
    cluster.apply(deployment("zigbee", {"devic.es/zigbee": 1}), daemons, reader)
    try:
        for name in ("deploy/zigbee", "ds/zwave"):
            cluster.kubectl("rollout", "status", name, "--timeout=60s")
            cluster.kubectl("rollout", "restart", name)
            follow(finding(name, "rollout"))
            cluster.kubectl("rollout", "status", name, "--timeout=60s")

        finding("reader", "unknown-name")
        offer("zigbee", "zwave", "meter")
        # The kubelet syncs each pod about once a minute, and may do so just now.
        (answer,) = json.loads(devices(cluster, "why", "reader", "--json", "--timeout=20"))["findings"]
        assert answer["cause"] in ("config-pending", "starting", "unknown", "not-ours", "host-path"), answer
        if answer["cause"] == "config-pending":
            follow(answer)
        cluster.wait_phase("reader")

        assert "not permitted" in cluster.shell("reader", "(: </dev/host/zigbee) 2>&1 || true")
        assert "Remove the volume sticks" in finding("reader", "host-path")["remedy"]
        assert "default/reader (hostPath)" in devices(cluster, "status", "--timeout=20")
    finally:
        cluster.kubectl("delete", "daemonsets", "--all")
