"""No upgrade or rollback leaves a node without its agent."""

import json

import pytest

from tests.e2e.image_chart import CHART, IMAGE, NAMESPACE, container_ids, load_images, ready_agent
from tests.e2e.lab import Cluster, Failed, Object, until
from tests.e2e.workers import Workers

BASE = {
    "image": {"repository": IMAGE, "tag": "slim"},
    "createNamespace": NAMESPACE,
    "privileged": False,
    "config": {"presets": ["fuse"]},
}
BY_LABEL = {"presets": ["fuse"], "devices": [{"name": "fuse", "count": 2, "nodes": {"labels": {"size": "small"}}}]}
# Each of these takes a service account.
SWITCHES = [
    {"publishCapacity": True},
    {"api": "dra"},
    {"events": True},
    {"nodeLabels": True},
    {"heal": True},
    {"config": BY_LABEL},
]
THE_REST = {
    "privileged": True,
    "udev": False,
    "priorityQuota": True,
    "hostRoot": True,
    "networkPolicy": {"enabled": True},
    "commonLabels": {"team": "home"},
    "config": {"presets": ["fuse", "video"], "devices": [{"preset": "serial", "live": True}]},
}
# How Helm 3 applies a change, and how Helm 4 does.
CLIENT_SIDE, SERVER_SIDE = "--server-side=false", "--server-side=true"


def upgrade(node: Cluster, values: Object, *options: str) -> None:
    command = ("helm", "upgrade", "--install", "device-agent", CHART, "-f", "-", *options)
    node.run(*command, stdin=json.dumps(BASE | values))


def running_account(node: Cluster) -> str:
    """Waits for an agent that runs from the DaemonSet's latest template."""
    latest = node.get("-n", NAMESPACE, "daemonset", "device-agent")["metadata"]["annotations"]
    selector = f"pod-template-generation={latest['deprecated.daemonset.template.generation']}"
    (agent,) = until(lambda: node.pods(NAMESPACE, labels=selector, fields="status.phase=Running"))
    return agent["spec"]["serviceAccountName"]


@pytest.mark.parametrize(("way", "switches"), [(CLIENT_SIDE, SWITCHES), (SERVER_SIDE, SWITCHES[:1])])
def test_every_switch_in_both_directions(node: Cluster, way: str, switches: list[Object]) -> None:
    for switch in switches:
        upgrade(node, switch, way, "--no-hooks")
        assert running_account(node) == "device-agent", switch
        upgrade(node, {} if way == CLIENT_SIDE else THE_REST, way, "--no-hooks")
        assert running_account(node) == "default", switch
    # To the last switch, and from there back again.
    for account in ("device-agent", "default"):
        node.run("helm", "rollback", "device-agent", way, "--no-hooks")
        assert running_account(node) == account
    upgrade(node, {}, way, "--no-hooks")
    assert running_account(node) == "default"
    ready_agent(node)


def test_a_typo_fails_with_the_agents_message_and_changes_nothing(node: Cluster) -> None:
    typo = {"config": {"presets": [], "devices": [{"name": "fuse", "groups": [{"pahts": [{"path": "/dev/fuse"}]}]}]}}
    message = "did you mean paths?"
    with pytest.raises(Failed) as failure:
        upgrade(node, typo)
    assert message in str(failure.value)
    assert node.get("daemonsets", "-A")["items"] == []

    upgrade(node, {})
    ready_agent(node)

    def state() -> tuple[Object, Object]:
        agents = container_ids(node, NAMESPACE, labels="app.kubernetes.io/name=device-agent")
        return node.get("-n", NAMESPACE, "configmap", "device-agent")["data"], agents

    before = state()
    with pytest.raises(Failed, match=r"config\.yaml:\d+: devices\[0\]\.count: .* expected a whole number"):
        upgrade(node, {"config": {"presets": ["fuse"], "devices": [{"name": "fuse", "count": "many"}]}})
    # Helm keeps the revisions that failed.
    with pytest.raises(Failed, match="pahts"):
        node.run("helm", "rollback", "device-agent", "1")
    assert state() == before
    node.kubectl("-n", NAMESPACE, "delete", "jobs", "--all")


def test_a_config_that_the_agent_reads_otherwise_than_the_chart_is_not_installed(node: Cluster) -> None:
    # The chart cannot see this domain. It is the name of the pod's namespace.
    domain = {"name": "DOMAIN", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}
    with pytest.raises(Failed, match=r"default/fuse: the chart reads no such name, but this agent reads \[\]"):
        upgrade(node, {"createNamespace": "", "extraEnv": [domain]})
    assert node.get("daemonsets", "-A")["items"] == []
    node.kubectl("delete", "jobs", "--all")


def test_one_release_gives_two_nodes_different_counts_by_label(cluster: Cluster, workers: Workers) -> None:
    load_images(cluster)
    (small,) = workers.add(lambda node: node.mknod("/dev/thing", 60, 0))
    cluster.mknod("/dev/thing", 60, 0)
    cluster.kubectl("label", "node", small.name, "size=small")
    few, many = ({"name": "thing", "groups": [{"count": n, "paths": [{"path": "/dev/thing"}]}]} for n in (2, 7))
    devices = [few | {"nodes": {"labels": {"size": "small"}}}, many]
    upgrade(cluster, {"config": {"presets": [], "devices": devices}, "publishCapacity": True})
    agent = ready_agent(cluster, node=small.name)
    cluster.wait_allocatable({"devic.es/thing": 2}, small.name)
    cluster.wait_allocatable({"devic.es/thing": 7})

    running = container_ids(cluster, NAMESPACE, labels="app.kubernetes.io/name=device-agent")
    cluster.kubectl("label", "node", small.name, "size-")
    cluster.wait_allocatable({"devic.es/thing": 7}, small.name)
    assert cluster.status(agent["status"]["podIP"])["warnings"] == []
    assert container_ids(cluster, NAMESPACE, labels="app.kubernetes.io/name=device-agent") == running
