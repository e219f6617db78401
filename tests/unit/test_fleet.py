"""Which pods are agents, which nodes they leave out, and what `uninstall` clears, against a cluster in memory."""

import json

import msgspec
import pytest

from agent.commands.remote import _parser, agents
from agent.commands.remote.kubectl import ClusterError, Kubectl
from agent.commands.remote.uninstall import uninstall
from agent.dra.naming import pool_name

NAME = "app.kubernetes.io/name"
CHART, PEER = {NAME: "device-agent"}, {NAME: "generic-device-plugin"}
OUR_IMAGE, PEERS_IMAGE = "registry.example.com:5000/device-agent:1", "ghcr.io/squat/generic-device-plugin"
PLUGINS = [{"hostPath": {"path": "/var/lib/kubelet/device-plugins/"}}]
CORDON = "device-agent/cordon.usb-0123456789abcdef"


class Memory(Kubectl):
    def __init__(self):
        self.lists = {"nodes": [], "pods": [], "daemonsets": [], "resourceslices": [], "v1": []}
        self.forbidden, self.writes = set(), []

    def items(self, kind, path, quiet=False, labelSelector=""):
        if (name := path.rpartition("/")[2]) in self.forbidden:
            raise ClusterError(f"{name} is forbidden")
        wanted = dict(each.split("=") for each in labelSelector.split(",") if each).items()
        found = [each for each in self.lists[name] if wanted <= each["metadata"].get("labels", {}).items()]
        return msgspec.convert(found, tuple[kind, ...])

    def write(self, verb, kind, *rest):
        if self.forbidden & {verb, rest[-1]}:
            return "Forbidden"
        self.writes.append(verb)
        if verb == "delete":
            self.lists[kind] = [each for each in self.lists[kind] if each["metadata"]["name"] not in rest]
            return ""
        (node,) = [each for each in self.lists["nodes"] if each["metadata"]["name"] == rest[0]]
        for part, maps in json.loads(rest[3]).items():
            assert (part == "status") == ("--subresource=status" in rest)
            for key, patch in maps.items():
                node[part][key] = {k: v for k, v in (node[part][key] | patch).items() if v is not None}
        return ""

    def node(self, name="a", labels=(), annotations=(), amounts=(), **spec):
        """`amounts` has each name's capacity and allocatable."""
        status = {
            key: {k: str(v[n]) for k, v in dict(amounts).items()} for n, key in enumerate(("capacity", "allocatable"))
        }
        metadata = {"name": name, "labels": dict(labels), "annotations": dict(annotations)}
        self.lists["nodes"].append({"metadata": metadata, "spec": spec, "status": status})
        return self.lists["nodes"][-1]

    def daemon_set(self, labels=CHART, image=OUR_IMAGE, on="a", container=(), **spec):
        """With a pod on the node of each letter. Returns its template."""
        uid = f"set{len(self.lists['daemonsets'])}"
        spec = {"containers": [{"image": image, **dict(container)}], "volumes": PLUGINS, **spec}
        template = {"metadata": {"labels": labels}, "spec": spec}
        own = {"selector": {"matchLabels": labels}, "template": template}
        self.lists["daemonsets"].append({"metadata": {"uid": uid, "namespace": "ns"}, "spec": own})
        owner = {"kind": "DaemonSet", "uid": uid, "controller": True}
        for node in on:
            metadata = {"name": f"{uid}-{node}", "namespace": "ns", "labels": labels, "ownerReferences": [owner]}
            self.lists["pods"].append({"metadata": metadata, "spec": spec | {"nodeName": node}})
        return template

    def slice(self, name, driver, pool):
        self.lists["resourceslices"].append(
            {"metadata": {"name": name}, "spec": {"driver": driver, "pool": {"name": pool}}}
        )

    def fleet(self, *flags):
        return agents.find(self, _parser().parse_args(["status", *flags]))

    def uninstall(self, *flags):
        options = _parser().parse_args(["uninstall", *flags])
        options.wait = 0
        uninstall(self, options)


@pytest.fixture
def cluster():
    return Memory()


@pytest.mark.parametrize(
    ("labels", "image", "volumes", "found"),
    [
        (CHART, "any", [], True),
        (PEER, OUR_IMAGE, PLUGINS, True),
        (PEER, "mine/renamed@sha256:00", PLUGINS, True),
        ({"app": "plugin"}, OUR_IMAGE, PLUGINS, True),
        (PEER, PEERS_IMAGE, PLUGINS, False),
        ({"app": "plugin"}, "device-agent/nvidia-plugin", PLUGINS, False),
        ({"app": "flows"}, "other/device-agent", [], False),
    ],
)
def test_agents_are_known_by_label_or_image(cluster, labels, image, volumes, found):
    cluster.daemon_set(labels, image, volumes=volumes)
    assert len(cluster.fleet().pods) == found


def test_each_pod_of_a_rollback_counts_by_its_own_image(cluster):
    cluster.daemon_set({"app": "plugin"}, on="ab")["spec"]["containers"] = [{"image": PEERS_IMAGE}]
    cluster.lists["pods"][0]["spec"]["containers"] = [{"image": PEERS_IMAGE}]
    assert [each.title for each in cluster.fleet().pods] == ["ns/set0-b"]


def test_a_selector_is_taken_at_its_word(cluster):
    cluster.daemon_set()
    cluster.daemon_set(PEER)
    assert len(cluster.fleet().pods) == 2
    assert len(cluster.fleet("-l", f"{NAME}=device-agent").pods) == 1


@pytest.mark.parametrize(
    ("container", "port"),
    [
        ({}, 8080),
        ({"ports": [{"name": "http", "containerPort": 81}]}, 81),
        ({"args": ["--listen", ":82"], "ports": [{"name": "http", "containerPort": 81}]}, 82),
        ({"env": [{"name": "LISTEN", "value": "[::]:83"}]}, 83),
        ({"env": [{"name": "LISTEN", "value": ":83"}], "args": ["--listen=0.0.0.0:84"]}, 84),
    ],
)
def test_port(cluster, container, port):
    cluster.daemon_set(PEER, container=container)
    assert cluster.fleet().pods[0].port == port


def reasons(cluster):
    fleet = cluster.fleet()
    return {each.metadata.name: why for each in fleet.nodes if (why := fleet.left_out(each))}


def test_nodes_that_are_left_out(cluster):
    terms = [{"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]}]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    cluster.daemon_set(PEER, nodeSelector={"os": "linux"}, affinity=affinity, tolerations=[{"key": "gpu"}])
    linux = {"os": "linux"}
    cluster.node("windows", {"os": "windows"})
    cluster.node("skipped", linux | {"skip": ""})
    for name, key in (("master", "control-plane"), ("gpu", "gpu"), ("down", "node.kubernetes.io/unreachable")):
        cluster.node(name, linux, taints=[{"key": key, "effect": "NoSchedule"}])
    cluster.node("cordoned", linux, unschedulable=True)
    assert reasons(cluster) == {
        "windows": "the agents' DaemonSet's nodeSelector rules it out",
        "skipped": "the agents' DaemonSet's node affinity rules it out",
        "master": "the agents' DaemonSet does not tolerate its taint control-plane",
    }
    # The pods tell most of it.
    cluster.forbidden.add("daemonsets")
    assert reasons(cluster).keys() == {"windows", "master"}
    # Another release is meant to run there, though it has no pod at all.
    cluster.forbidden.clear()
    cluster.daemon_set(on="", nodeSelector={"os": "windows"})
    assert reasons(cluster).keys() == {"skipped", "master"}


@pytest.fixture
def left(cluster):
    """A Node whose agent went long ago."""
    labels = {"devic.es/dri": "true", "devic.es/changed": "no", "devic.es/users": "true"}
    marks = {
        "device-agent/labels": "devic.es/dri,devic.es/changed",
        "device-agent/arrivals.v1.0a1b2c3d": "[]",
        CORDON: "{}",
        CORDON.replace("cordon", "drain"): "",
    }
    zero = dict.fromkeys(["devic.es/dri", "devic.es/dri.slots", "nvidia.com/gpu", "hugepages-2Mi"], (0, 0))
    cluster.slice("ours", "devic.es", pool_name("devic.es", "a", "devic.es/dri"))
    cluster.slice("theirs", "gpu.example.com", pool_name("gpu.example.com", "a", "gpu"))
    return cluster.node("a", labels, marks | {"users": "note"}, zero | {"other.io/nic": (2, 2)})


def test_uninstall_clears_ours_alone_and_once(cluster, left, capsys):
    cluster.uninstall("--dry-run")
    planned = capsys.readouterr().out
    assert not cluster.writes
    cluster.uninstall()
    assert planned.replace("would remove", "removed") in capsys.readouterr().out
    assert "Also at 0: nvidia.com/gpu." in planned
    assert left["metadata"]["labels"] == {"devic.es/changed": "no", "devic.es/users": "true"}
    assert left["metadata"]["annotations"] == {"users": "note"}
    assert list(left["status"]["capacity"]) == list(left["status"]["allocatable"])
    assert list(left["status"]["capacity"]) == ["nvidia.com/gpu", "hugepages-2Mi", "other.io/nic"]
    assert [each["metadata"]["name"] for each in cluster.lists["resourceslices"]] == ["theirs"]
    cluster.uninstall()
    assert cluster.writes == ["patch", "patch", "delete"]
    assert "nothing to clear" in capsys.readouterr().out
    cluster.uninstall("--also=*")
    assert list(left["status"]["capacity"]) == ["hugepages-2Mi", "other.io/nic"]


@pytest.mark.parametrize(
    ("args", "kept"), [([], True), (["--domain=devic.es"], True), (["--domain", "squat.ai"], False)]
)
def test_uninstall_after_a_rollback_keeps_what_may_be_the_peers(cluster, left, args, kept):
    cluster.daemon_set(PEER, PEERS_IMAGE, container={"args": args})
    cluster.uninstall()
    assert ("devic.es/dri" in left["status"]["capacity"]) == kept
    assert "devic.es/dri.slots" not in left["status"]["capacity"]


@pytest.mark.parametrize(("labels", "on"), [(CHART, "a"), ({"app": "plugin"}, "a"), (CHART, "")])
def test_uninstall_refuses_where_agents_run_or_are_about_to(cluster, left, labels, on):
    cluster.daemon_set(labels, on=on, nodeSelector={"devic.es/dri": "true"})
    with pytest.raises(ClusterError, match=r"agents still run: .* on a\."):
        cluster.uninstall()
    other = cluster.node("b", amounts={"devic.es/dri": (0, 0)})
    cluster.uninstall("--node=b")
    assert (cluster.writes, other["status"]["capacity"]) == (["patch"], {})
    cluster.uninstall("--force")
    assert CORDON not in left["metadata"]["annotations"]


def test_uninstall_leaves_a_node_whose_agent_may_run_on_the_host(cluster, left):
    left["status"]["allocatable"]["devic.es/dri"] = "1"
    with pytest.raises(ClusterError, match="a: left alone"):
        cluster.uninstall()
    assert not cluster.writes
    cluster.uninstall("--force")
    assert left["status"]["allocatable"]["devic.es/dri"] == "1"
    assert CORDON not in left["metadata"]["annotations"]


def test_uninstall_says_when_to_come_back(cluster, left):
    left["status"]["capacity"]["devic.es/dri"] = "4"
    with pytest.raises(ClusterError, match=r"a: the kubelet still counts devic\.es/dri, .* five minutes"):
        cluster.uninstall()
    assert left["status"]["capacity"]["devic.es/dri"] == "4"
    assert CORDON not in left["metadata"]["annotations"]


def test_uninstall_notices_a_name_at_0_that_the_kubelet_puts_back(cluster, left, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: left["status"]["capacity"].update({"devic.es/dri": "0"}))
    with pytest.raises(ClusterError, match=r"a: the kubelet still counts devic\.es/dri, as"):
        cluster.uninstall()


@pytest.mark.parametrize(
    ("forbidden", "message"),
    [
        ("pods", "pods in all namespaces"),
        ("patch", "a: Forbidden; this takes the right to patch nodes"),
        ("--subresource=status", "patch nodes/status"),
        ("resourceslices", "list resourceslices"),
        ("delete", "delete resourceslices"),
    ],
)
def test_uninstall_names_the_missing_right(cluster, left, forbidden, message):
    cluster.forbidden.add(forbidden)
    with pytest.raises(ClusterError, match=message):
        cluster.uninstall()


def test_uninstall_in_a_cluster_without_dra(cluster, left):
    cluster.forbidden |= {"resourceslices", "v1"}
    cluster.uninstall()
    assert cluster.writes == ["patch", "patch"]
