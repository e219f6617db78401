"""One device under many names, against the stand-in kubelet."""

import shutil

import pytest

from tests.support.kubelet import grpc
from tests.support.node import paths
from tests.support.waiting import until

PARENT, H264, HEVC = FAMILY = "devic.es/dri", "devic.es/dri-VAProfileH264High", "devic.es/dri-VAProfileHEVCMain"


def dri(count=2, **more):
    expose = ["VAProfileH264High", "VAProfileHEVCMain"]
    return paths("dri", "/dev/dri/renderD*", count=count, probes=["vaapi"], expose=expose, **more)


def free(node, count):
    node.offers(**{name.removeprefix("devic.es/"): count for name in FAMILY})


def rounds(kubelet, number):
    """Waits until the agent has asked who holds what this many more times."""
    wanted = kubelet.list_calls + number
    until(lambda: kubelet.list_calls >= wanted)


@pytest.fixture
def kubelet(node):
    node.gpu(128, "H264High:VLD", "HEVCMain:VLD")
    node.start(dri())
    free(node, 2)
    return node.kubelet


def test_slot_is_taken_under_every_name_and_returns(node, kubelet):
    stale = min(kubelet.free(HEVC))
    kubelet.admit("a", H264)
    free(node, 1)
    assert kubelet.updates[H264] == 1
    kubelet.admit("b", PARENT)
    free(node, 0)
    until(
        lambda: (
            [(c["resource"], c["pod"], c["container"]) for c in node.claims()]
            == [(H264, "a", "app"), (PARENT, "b", "app")]
        )
    )
    with pytest.raises(grpc.RpcError, match=r"0 of 2 slots free; held by default/a .* default/b"):
        kubelet.allocate(HEVC, stale)
    # Neither pod asked for a token, so each takes one from the list.
    node.offers(**{"dri.slots": 0})
    kubelet.finished.add("a")
    free(node, 1)


@pytest.mark.slow
def test_init_container_keeps_its_slot_at_few_disk_writes_and_returns_it(node, kubelet):
    kubelet.admit("a", H264, init=True)
    kubelet.admit("b", H264, init=True)
    free(node, 0)
    before = kubelet.updates.total()
    rounds(kubelet, 8)
    assert not kubelet.free(HEVC)
    assert kubelet.updates.total() - before <= 4
    assert {(claim["podUid"], claim["container"]) for claim in node.claims()} == {("uid-a", "init"), ("uid-b", "init")}
    before = kubelet.list_calls
    kubelet.finished.add("a")
    free(node, 1)
    assert kubelet.list_calls - before <= 3


@pytest.mark.parametrize(
    ("fault", "value"), [("warming_up", True), ("rate_limited", True), ("garbage", "{"), ("garbage", '{"Data": {}}')]
)
def test_doubt_releases_nothing(node, kubelet, fault, value):
    kubelet.admit("a", H264, init=True)
    kubelet.admit("b", PARENT)
    free(node, 0)
    setattr(kubelet, fault, value)
    rounds(kubelet, 4)
    assert not kubelet.free(HEVC)
    setattr(kubelet, fault, None)
    kubelet.finished.add("b")
    free(node, 1)


@pytest.mark.slow
def test_pods_that_ended_while_the_kubelet_started_free_their_slots_promptly(node, kubelet):
    kubelet.admit("a", H264)
    kubelet.admit("b", H264)
    kubelet.warming_up = True
    rounds(kubelet, 10)
    kubelet.finished |= {"a", "b"}
    before, kubelet.warming_up = kubelet.list_calls, False
    free(node, 2)
    assert kubelet.list_calls - before <= 3


def test_slot_returns_though_the_kubelet_keeps_the_pod_that_it_admitted_last(node, kubelet):
    kubelet.keeps_last_pod = True
    kubelet.admit("a", H264)
    kubelet.admit("b", PARENT)
    rounds(kubelet, 3)
    kubelet.finished.add("b")
    free(node, 1)
    assert "uid-b" in kubelet.checkpoint.read_text()
    # The next pod has the agent read that checkpoint again.
    kubelet.allocate(HEVC, *kubelet.free(HEVC))
    rounds(kubelet, 1)
    until(lambda: [claim["pod"] for claim in node.claims()] == ["a"])


@pytest.mark.slow
def test_pod_that_a_new_kubelet_has_yet_to_list_keeps_its_slot(node, kubelet):
    kubelet.admit("a", H264)
    kubelet.admit("b", PARENT)
    rounds(kubelet, 3)
    kubelet.stop()
    kubelet.unheard_of.add("b")
    kubelet.start()
    free(node, 0)
    rounds(kubelet, 4)
    assert [claim["podUid"] for claim in node.claims()] == ["uid-a", "uid-b"]


def test_allocation_that_never_became_a_pod_is_released(node, kubelet):
    kubelet.allocate(H264, *kubelet.free(H264))
    node.offers(dri=0)
    free(node, 2)


@pytest.mark.parametrize("records", ["both", "checkpoint", "pod-resources"])
def test_holders_survive_a_crash_a_lowered_count_and_a_pending_probe(node, kubelet, records):
    held = {
        H264: max(kubelet.free(H264), key=list(kubelet.lists[H264]).index),
        PARENT: next(iter(kubelet.lists[PARENT])),
    }
    for name, id in held.items():
        kubelet.admit(name, name, id)
    node.kill()
    kubelet.warming_up, kubelet.garbage = records == "checkpoint", "?" * (records == "pod-resources")
    kubelet.write_checkpoint()
    node.vainfo(128, script=f"until [ -e {node.dir}/go ]; do sleep 0.02; done; echo VAProfileH264High:VAEntrypointVLD")
    node.start(dri(count=1, require=["vaapi"]))
    until(lambda: set(kubelet.lists) >= set(held))
    assert {name: kubelet.lists[name] for name in held} == {name: {id: "Healthy"} for name, id in held.items()}
    (node.dir / "go").touch()
    until(lambda: len(kubelet.lists[H264]) == 2)
    assert {name: kubelet.healthy(name) for name in held} == {name: {id} for name, id in held.items()}


def test_id_from_shifted_rows_is_charged_to_its_node(node):
    for name in ("card0", "renderD128"):
        node.mknod(f"/dev/dri/{name}")
    node.start(paths("dri", "/dev/dri/renderD128"))
    node.offers(dri=1)
    (old,) = node.kubelet.admit("a", PARENT)["ids"]
    node.kill()
    node.start(paths("dri", "/dev/dri/card0", "/dev/dri/renderD128"))
    until(lambda: len(node.kubelet.lists.get(PARENT, ())) == 2)
    assert node.kubelet.healthy(PARENT) == {old}
    node.kubelet.finished.add("a")
    until(lambda: old not in node.kubelet.lists[PARENT])
    node.offers(dri=1)


def test_without_pod_resources_sub_resources_are_withheld_until_it_comes(node):
    node.gpu(128, "H264High:VLD", "HEVCMain:VLD")
    shutil.rmtree(node.kubelet.root / "pod-resources")
    node.start(dri())
    until(lambda: node.status()["devices"][0]["capabilities"])
    assert "pod-resources" in node.skipped()
    assert {resource["name"] for resource in node.status()["resources"]} == {PARENT, "devic.es/dri.slots"}
    (node.kubelet.root / "pod-resources").mkdir()
    free(node, 2)


def test_plain_resource_names_its_holder_and_forgets_it(node):
    node.mknod("/dev/fuse")
    node.start(paths("fuse", "/dev/fuse"))
    node.offers(fuse=1)
    node.kubelet.admit("a", "devic.es/fuse")
    until(lambda: [(claim["namespace"], claim["pod"]) for claim in node.claims()] == [("default", "a")])
    assert node.kubelet.updates["devic.es/fuse"] == 1
    node.kubelet.finished.add("a")
    until(lambda: not node.claims())


def test_one_stick_for_one_holder_and_for_several_is_warned_of(node):
    node.plug("1-1", "10c4:ea60", 4, 0)
    node.mknod("/dev/fuse")
    node.link("/dev/serial/by-id/stick", "/dev/ttyUSB0")
    raw = {"name": "raw", "groups": [{"count": 2, "usb": [{"vendor": "10c4", "product": "ea60"}]}]}
    shared = [paths(name, "/dev/fuse", count=5) for name in ("fuse", "fuse2")]
    for other in (paths("raw", "/dev/ttyUSB*", count=2), raw):
        (warning,) = node.discover(paths("zigbee", "/dev/serial/by-id/*"), other, *shared)["warnings"]
        assert warning.startswith("devic.es/zigbee and devic.es/raw hand out the same exclusive device")
