"""From generic-device-plugin's DaemonSet to no agent at all: docs/migration.md, and `uninstall`."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from agent.dra.naming import pool_name
from tests.e2e.image_chart import IMAGE, NAMESPACE, install, load_images, ready_agent, uninstall
from tests.e2e.lab import AGENT, NODE, Cluster, Failed, Object, pod, until
from tests.support.node import paths

PLUGIN = str(Path(AGENT).with_name("kubectl-devices"))
LABELS = {"app.kubernetes.io/name": "generic-device-plugin"}
FOLDER = "/var/lib/kubelet/pod-resources"


@pytest.fixture
def node(cluster: Cluster) -> Iterator[Cluster]:
    load_images(cluster)
    yield cluster
    cluster.kubectl("delete", "node", "win", "down", "--ignore-not-found")
    cluster.kubectl("delete", "pods", "-A", "--field-selector=spec.nodeName=down", "--force")
    uninstall(cluster)


def status(node: Cluster, *flags: str) -> Object:
    return json.loads(node.run(PLUGIN, "status", "--json", "--timeout=20", *flags))


def test_status_after_the_migration(node: Cluster) -> None:
    node.mknod("/dev/ttyUSB0", 60, 100)
    daemon_set = yaml.safe_load(Path(__file__).with_name("image_migrated.yaml").read_text())
    daemon_set["metadata"] = {"name": "generic-device-plugin", "namespace": "kube-system"}
    template = daemon_set["spec"]["template"]
    daemon_set["spec"]["selector"]["matchLabels"] = template["metadata"]["labels"] = LABELS
    (container,) = template["spec"]["containers"]
    container |= {"image": f"{IMAGE}:slim", "args": [*container["args"], "--listen=:9090"], "ports": []}
    node.apply(daemon_set)
    node.apply(pod("radio", {"squat.ai/serial": 1}))
    node.wait_phase("radio")

    def shows_holder(known: bool) -> bool:
        (report,) = status(node, f"--node={NODE}")["nodes"]
        assert report["view"], report
        assert report["view"]["holdersKnown"] == known, report
        return "radio" in [claim["pod"] for each in report["view"]["devices"] for claim in each["claims"]]

    until(lambda: shows_holder(known=False), "the holder's name, from the API server")
    node.apply(pod("second", {"squat.ai/serial": 1}))
    assert "default/radio" in node.run(PLUGIN, "why", "second", "--timeout=20")

    container["volumeMounts"].append({"name": "pod-resources", "mountPath": FOLDER, "readOnly": True})
    template["spec"]["volumes"].append({"name": "pod-resources", "hostPath": {"path": FOLDER}})
    node.apply(daemon_set)
    until(lambda: shows_holder(known=True), "the holder's name, from the kubelet")
    table = node.run(PLUGIN, "status", f"--node={NODE}", "--timeout=20").split("\n\n")[0]
    assert [row.split()[-1] for row in table.splitlines()] == ["TROUBLE", "-", "-"], table


def test_uninstall_after_the_chart(node: Cluster) -> None:
    def ours() -> list[str]:
        found = node.read(f"/api/v1/nodes/{NODE}")
        maps = (
            *map(found["metadata"].get, ("labels", "annotations")),
            *map(found["status"].get, ("capacity", "allocatable")),
        )
        return [key for each in maps for key in each if key.startswith(("leaving.io/", "device-agent/"))]

    # With no kubelet: one that the chart leaves out, and one that it does not.
    for name, system in (("win", "windows"), ("down", "linux")):
        metadata = {"name": name, "labels": {"kubernetes.io/os": system}}
        node.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata})
    node.mknod("/dev/ttyUSB0", 60, 100)
    node.mknod("/dev/ttyUSB1", 60, 101)
    entries = [paths("stick", "/dev/ttyUSB0"), paths("spare", "/dev/ttyUSB1")]
    config = {"domain": "leaving.io", "presets": [], "devices": entries}
    install(node, "slim", config=config, nodeLabels=True, cordons=True, configCheck=False)
    ready_agent(node)
    node.wait_allocatable({"leaving.io/stick": 1})
    until(lambda: "device-agent/labels" in ours(), "the label")
    answer = status(node)
    assert [each["node"] for each in answer["leftOut"]] == ["win"]
    assert [(each["node"], bool(each["error"])) for each in answer["nodes"]] == [("down", True), (NODE, False)]

    node.run(PLUGIN, "cordon", NODE, "/dev/ttyUSB1", "--timeout=20")
    until(lambda: node.read(f"/api/v1/nodes/{NODE}")["status"]["capacity"]["leaving.io/spare"] == "0", "the report")
    until(lambda: ours().count("leaving.io/spare") == 2, "its label to go")
    node.kubectl("label", "node", NODE, "leaving.io/users=true")
    # The kubelet of a node that is down cannot delete its slices.
    pool = {"name": pool_name("leaving.io", "down", "leaving.io/stick"), "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "leaving.io", "nodeName": "down", "pool": pool}
    node.apply({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": "s"}, "spec": spec})
    command = PLUGIN, "uninstall", "--domain=leaving.io"
    with pytest.raises(Failed, match="agents still run"):
        node.run(*command)

    node.run("helm", "uninstall", "device-agent")
    node.kubectl("-n", NAMESPACE, "delete", "pods", "--field-selector=spec.nodeName=down", "--force")
    with pytest.raises(Failed, match=r"(?s)would remove the label leaving\.io/stick.*five minutes"):
        node.run(*command, "--dry-run")
    assert len(ours()) == 8
    with pytest.raises(Failed, match=r"(?s)down: removed the ResourceSlice s.*five minutes"):
        node.run(*command)
    until(lambda: ours() == ["leaving.io/users", *["leaving.io/spare", "leaving.io/stick"] * 2], "the kubelet's names")
    assert not node.get("resourceslices")["items"]

    # What those five minutes do: the kubelet forgets the name, and leaves it at 0.
    node.path("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint").unlink()
    node.restart_kubelet()
    zero = json.dumps({"status": {"capacity": {"leaving.io/stick": "0"}}})
    node.kubectl("patch", "node", NODE, "--subresource=status", "--type=merge", "-p", zero)
    assert "node: removed the resource leaving.io/stick" in node.run(*command)
    assert ours() == ["leaving.io/users"]
    assert "nothing to clear" in node.run(*command)
    node.kubectl("label", "node", NODE, "leaving.io/users-")
