"""Which fence each pod has, and when. tests/stock/test_fence.py has the kernel's part."""

import json

import grpc
import pytest

from tests.support.fence import cgroup_of, may_open, with_cgroups
from tests.support.node import matching
from tests.support.protobuf import pack, unpack
from tests.support.waiting import until

LIVE = {"name": "live", "groups": [{"match": {"subsystem": "tty", "serial": "LIVE"}, "live": True}]}
FIXED = matching("fixed", subsystem="tty", serial="FIXED")
IDS = "10c4:ea60"


def start(node, env):
    node.start(LIVE, FIXED, "--preset=coral-usb", env=env)
    until(lambda: node.get("/readyz")[0] == 200)


@pytest.fixture
def fencing(node):
    node.plug("1-1", IDS, 2, 0, serial="LIVE")
    node.plug("1-2", IDS, 3, 1, serial="FIXED")
    node.plug("1-3", "1a6e:089a", 4)
    env = with_cgroups(node)
    start(node, env)
    node.offers(**{"live": 1, "fixed": 1, "coral-usb": 1})
    return env


def asks_first(node, name):
    return any(unpack(node.kubelet.call(f"devic.es/{name}", "GetDevicePluginOptions"))[1])


def pre_start(node, name, reply):
    node.kubelet.call(f"devic.es/{name}", "PreStartContainer", pack(*((1, id) for id in reply["ids"])))


def run(node, pod, name):
    """Up to the container's start."""
    reply = node.kubelet.admit(pod, f"devic.es/{name}")
    cgroup_of(node, f"uid-{pod}")
    if asks_first(node, name):
        pre_start(node, name, reply)


def ttys(node, pod):
    return may_open(node, f"uid-{pod}", 188, range(4))


def test_a_live_pod_has_its_fence_before_it_starts_and_through_a_replug(node, fencing):
    run(node, "a", "live")
    assert ttys(node, "a") == [0]
    assert node.status()["fenced"]
    node.unplug("1-1")
    node.plug("1-1", IDS, 5, 0, serial="STRANGER")
    until(lambda: ttys(node, "a"), equals=[])
    node.plug("1-4", IDS, 6, 3, serial="LIVE")
    until(lambda: ttys(node, "a"), equals=[3])


def test_the_fence_lets_the_pods_other_devices_through(node, fencing):
    node.kubelet.admit("a", "devic.es/fixed")
    run(node, "a", "live")
    assert ttys(node, "a") == [0, 1]


def test_a_corals_pod_has_only_its_current_address(node, fencing):
    run(node, "a", "coral-usb")
    assert may_open(node, "uid-a", 189, range(127)) == [3]
    node.unplug("1-3")
    node.plug("1-3", "18d1:9302", 9)
    until(lambda: may_open(node, "uid-a", 189, range(127)), equals=[8])


def test_a_pod_that_is_not_live_loses_each_number_that_its_stick_has_left(node, fencing):
    assert not asks_first(node, "fixed")
    run(node, "a", "fixed")
    for address, tty, left_open in ((5, 2, [0, 2, 3]), (6, 3, [0, 3])):
        node.unplug("1-2")
        node.plug("1-2", IDS, address, tty, serial="FIXED")
        until(lambda: ttys(node, "a"), equals=left_open)
    until(lambda: any("[188,3,3" in "".join(file.read_text().split()) for file in node.state.glob("held/*.json")))
    node.agent.kill()
    node.agent.wait()
    node.unplug("1-2")
    node.plug("1-2", IDS, 7, 1, serial="FIXED")
    start(node, fencing)
    until(lambda: ttys(node, "a"), equals=[0, 1])


def test_a_pod_that_runs_without_a_fence_gets_one_when_the_agent_starts(node, fencing):
    run(node, "a", "live")
    node.agent.kill()
    node.agent.wait()
    (cgroup_of(node, "uid-a") / "program").unlink()
    start(node, fencing)
    until(lambda: ttys(node, "a"), equals=[0])


def test_a_pod_that_outlives_its_claim_keeps_no_device(node, fencing):
    run(node, "a", "live")
    node.kubelet.finished.add("a")
    until(lambda: not node.claims())
    until(lambda: ttys(node, "a"), equals=[])


def test_a_pod_whose_cgroup_is_not_found_does_not_start(node, fencing):
    reply = node.kubelet.admit("a", "devic.es/live")
    with pytest.raises(grpc.RpcError, match="its cgroup is not in /sys/fs/cgroup"):
        pre_start(node, "live", reply)


@pytest.mark.parametrize("unfenced", [False, True])
def test_without_cgroup_v2_only_unfenced_offers_what_needs_a_fence(node, unfenced):
    node.plug("1-1", IDS, 2, 0, serial="LIVE")
    node.plug("1-2", IDS, 3, 1, serial="FIXED")
    node.plug("1-3", "1a6e:089a", 4)
    start(node, {"DEVICE_AGENT_UNFENCED": str(unfenced)})
    node.offers(**{"live": int(unfenced), "fixed": 1, "coral-usb": int(unfenced)})
    assert ("is not cgroup v2" in json.dumps(node.status()["skipped"])) is not unfenced
    assert not asks_first(node, "live")
