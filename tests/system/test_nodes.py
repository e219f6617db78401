"""One config for unequal nodes: `nodes`, by name and by the Node's labels."""

import pytest

from tests.support.container import leads_to
from tests.support.dra import Rig
from tests.support.node import paths
from tests.support.node_server import STICK, NodeServer, write
from tests.support.waiting import until

GPU, FUSE = paths("gpu", "/dev/gpu"), paths("fuse", "/dev/fuse")
BY_NAME = paths("gpu", "/dev/gpu", count=4, nodes={"names": ["nas-*"]})
BY_LABEL = paths("gpu", "/dev/gpu", count=4, nodes={"labels": {"size": "big"}})


@pytest.fixture
def cluster(node):
    node.mknod("/dev/gpu")
    node.mknod("/dev/fuse")
    api = NodeServer()
    api.flags = ("--node-name=n1", "--kubeconfig", api.kubeconfig(node.dir / "labels.kubeconfig"))
    yield api
    api.close()


@pytest.fixture
def rig(node, cluster):
    rig = Rig(node, cluster)
    yield rig
    rig.hang_up()


@pytest.mark.parametrize(("name", "count"), [("nas-1", 4), ("pi", 1)])
def test_count_by_name_needs_no_api(node, name, count):
    node.mknod("/dev/gpu")
    node.start(BY_NAME, GPU, "--listen=", env={"NODE_NAME": name, "PYTHONPROFILEIMPORTTIME": "1"})
    node.offers(gpu=count)
    until(lambda: "device found" in node.log())
    assert "agent.cluster" not in node.log()


def test_nodes_needs_the_nodes_name(node):
    result = node.run(BY_NAME)
    assert (result.returncode, "pass --node-name" in result.stderr) == (1, True)
    assert node.run("check", BY_NAME, BY_LABEL, GPU).stdout == "ok: devic.es/gpu\n"
    write(node, GPU)
    node.mknod("/dev/gpu")
    node.start()
    node.offers(gpu=1)
    write(node, BY_NAME)
    assert "the old one keeps running" in node.warned("pass --node-name")
    node.offers(gpu=1)


def test_changed_label_takes_effect_and_touches_nothing_else(node, cluster):
    node.start(*cluster.flags, BY_LABEL, GPU, FUSE)
    node.offers(gpu=1, fuse=1)
    cluster.label(size="big")
    node.offers(gpu=4)
    cluster.label(size=None)
    node.offers(gpu=1)
    assert (node.kubelet.registrations.total(), node.kubelet.updates["devic.es/fuse"]) == (2, 1)
    assert node.status()["warnings"] == []


def test_node_that_nothing_is_for_is_ready(node, cluster):
    cluster.refuse(503)
    node.start(*cluster.flags, BY_LABEL)
    node.warned("503")
    assert node.get("/readyz")[0] == 503
    cluster.refuse(None)
    until(lambda: node.get("/readyz")[0] == 200)
    assert not node.kubelet.registrations


def test_nothing_is_offered_on_a_guess(node, cluster):
    cluster.label(size="big")
    cluster.refuse(403)
    node.start(*cluster.flags, BY_LABEL, GPU, FUSE)
    assert "devic.es/gpu" in node.warned("let the agent list and watch nodes")
    node.offers(fuse=1, gpu=None)
    cluster.refuse(None)
    node.offers(gpu=4)
    cluster.refuse(503)
    node.warned("those last read count")
    node.offers(gpu=4)


def test_holder_keeps_its_device_while_the_labels_are_unknown(node, cluster):
    cluster.label(size="big")
    node.start(*cluster.flags, BY_LABEL, GPU)
    node.offers(gpu=4)
    (held,) = node.kubelet.admit("a", "devic.es/gpu")["ids"]
    node.kill()
    cluster.refuse(503)
    node.start(*cluster.flags, BY_LABEL, GPU)
    node.warned("503")
    until(lambda: node.kubelet.lists.get("devic.es/gpu") == {held: "Healthy"})
    cluster.refuse(None)
    node.offers(gpu=3)
    assert [claim["pod"] for claim in node.claims()] == ["a"]


def test_holders_link_follows_a_replug_while_the_labels_are_unknown(node, cluster):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    cluster.label(size="big")
    node.start(*cluster.flags, STICK)
    node.offers(stick=1)
    reply = node.kubelet.admit("a", "devic.es/stick")
    link, lists = reply["devices"][0]["host_path"], {reply["ids"][0]: "Healthy"}
    node.kill()
    cluster.refuse(503)
    node.start(*cluster.flags, STICK)
    node.warned("503")
    until(lambda: node.kubelet.lists.get("devic.es/stick") == lists)
    assert leads_to(link) == "/dev/ttyUSB0"
    node.unplug("1-1")
    node.plug("1-2", "10c4:ea60", 5, 3, serial="A1")
    until(lambda: leads_to(link) == "/dev/ttyUSB3")
    cluster.refuse(None)
    until(lambda: not node.status()["warnings"] and node.kubelet.lists.get("devic.es/stick") == lists)


def test_holder_through_a_sub_resource_outlasts_unknown_labels(node, cluster):
    node.gpu(128, "H264High:VLD")
    dri = paths("dri", "/dev/dri/*", count=2, probes=["vaapi"], nodes=STICK["nodes"])
    cluster.label(size="big")
    node.start(*cluster.flags, dri)
    node.offers(**{"dri-vaapi": 2, "dri.slots": 2})
    held = {name: node.kubelet.admit("a", name)["ids"][0] for name in ("devic.es/dri-vaapi", "devic.es/dri.slots")}
    node.kill()
    cluster.refuse(503)
    node.start(*cluster.flags, dri)
    node.warned("503")
    until(lambda: all(node.kubelet.healthy(name) == {id} for name, id in held.items()))
    cluster.refuse(None)
    node.offers(dri=1, **{"dri.slots": 1})


def test_held_device_is_not_given_again_by_the_entry_of_another_label(node, cluster):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    cluster.label(size="big")
    node.start(*cluster.flags, STICK, paths("stick", "/dev/ttyUSB*", count=2))
    node.offers(stick=1)
    link = node.kubelet.admit("a", "devic.es/stick")["devices"][0]["host_path"]
    cluster.label(size=None)
    until(lambda: node.status()["resources"][0]["capacity"] == 2)
    node.offers(stick=1)
    assert leads_to(link) == "/dev/ttyUSB0"


def test_reload_can_bring_the_first_labels(node, cluster):
    cluster.label(size="big")
    write(node, GPU)
    node.start(*cluster.flags)
    node.offers(gpu=1)
    assert cluster.calls == []
    write(node, BY_LABEL, GPU)
    node.offers(gpu=4)
    write(node, GPU)
    node.offers(gpu=1)
    cluster.label(size="small")
    write(node, BY_LABEL, paths("gpu", "/dev/gpu", count=2))
    node.offers(gpu=2)


def test_reload_that_brings_labels_without_api_access_says_so(node, cluster):
    write(node, FUSE)
    node.forks = False
    node.start("--node-name=n1")
    node.offers(fuse=1)
    write(node, BY_LABEL, FUSE)
    assert "devic.es/gpu" in node.warned("no service account or --kubeconfig")
    node.offers(fuse=1, gpu=None)


def test_labels_under_dra(cluster, rig):
    rig.start(*cluster.flags, BY_LABEL | {"groups": GPU["groups"]}, FUSE, devices=1)
    cluster.label(size="big")
    rig.offered(2)
    cluster.label(size="small")
    rig.offered(1)


def test_dra_claim_outlasts_unknown_labels(node, cluster, rig):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    cluster.label(size="big")
    (device,) = rig.start(*cluster.flags, STICK, devices=1)
    rig.allocate("a", device)
    answer, edits = rig.prepare("a"), rig.edits("a")
    assert edits["r"]["deviceNodes"]
    node.kill()
    cluster.refuse(503)
    rig.start(*cluster.flags, STICK)
    node.warned("503")
    assert [claim["pod"] for claim in node.claims()] == ["a"]
    assert (rig.prepare("a"), rig.edits("a")) == (answer, edits)
    cluster.refuse(None)
    until(lambda: not node.status()["warnings"])
    assert ([each["name"] for each in rig.offered(1)], rig.edits("a")) == ([device["name"]], edits)


def test_discover_shows_one_nodes_result(node, cluster):
    def result(*arguments):
        document = node.discover(BY_NAME, BY_LABEL | {"groups": [GPU["groups"][0] | {"count": 2}]}, GPU, *arguments)
        return [each["capacity"] for each in document["resources"]], " ".join(document["warnings"])

    cluster.label(size="big")
    assert result("--node-name=nas-1") == ([4], "")
    assert result("--node-name=pi", "--label=size=small") == ([1], "")
    assert result(*cluster.flags) == ([2], "")
    for arguments, remedy in (
        ((), "pass --node-name"),
        (("--node-name=pi",), "--label KEY=VALUE"),
        ((*cluster.flags, "--node-name=n2"), "no Node n2"),
    ):
        capacities, warning = result(*arguments)
        assert (capacities, remedy in warning) == ([], True)
