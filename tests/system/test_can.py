"""A CAN interface moves into its pod, and back. tests/stock/test_can.py has the real kernel."""

import pytest

from tests.support.can import Kernel
from tests.support.kubelet import grpc
from tests.support.protobuf import pack
from tests.support.waiting import until

CAN = "devic.es/can"
FLAGS = "--preset=can", "--boot-grace-seconds=0"
UP, DOWN = (True, 250_000), (False, 250_000)


@pytest.fixture
def kernel(node):
    return Kernel(node)


def start_pod(kernel, pod, id=None, resource=CAN, **sandbox):
    reply = kernel.node.kubelet.admit(pod, resource, id)
    kernel.start_sandbox(f"uid-{pod}", **sandbox)
    start_container(kernel.node, reply, resource)
    return reply


def start_container(node, reply, resource=CAN):
    node.kubelet.call(resource, "PreStartContainer", pack((1, reply["ids"][0])))


def forget_pod(node, pod):
    with node.kubelet.lock:
        node.kubelet.held = [held for held in node.kubelet.held if held["pod"] != pod]


def held_devices(node):
    """Whether each is present, its health, and whether its holder has lost it."""
    return [
        (device["present"], device["health"], claim["astray"] or claim["outdated"])
        for device in node.status()["devices"]
        for claim in device["claims"]
    ]


WELL = [(True, "Healthy", False)]


@pytest.mark.parametrize("on_host", [UP, DOWN])
def test_it_is_not_lost_in_its_pod_and_returns_as_it_was(node, kernel, on_host):
    kernel.plug("can0", bit_rate=250_000, up=on_host[0])
    node.start(*FLAGS, "--portable", env=kernel.env)
    node.offers(can=1)
    reply = start_pod(kernel, "a")
    assert (kernel.in_pod("uid-a"), kernel.on_host()) == ({"can0": UP}, {})
    assert held_devices(node) == WELL

    node.kill()
    node.start(*FLAGS, "--portable", env=kernel.env)
    until(lambda: node.kubelet.healthy(CAN) == set(reply["ids"]))
    start_container(node, reply)
    assert (held_devices(node), node.status()["warnings"]) == (WELL, [])

    kernel.end_sandbox("uid-a", bit_rate=125_000)
    until(lambda: kernel.on_host() == {"can0": on_host})
    until(lambda: not (node.state / "interfaces.json").exists())
    assert node.kubelet.lists[CAN] == {reply["ids"][0]: "Healthy"}


def test_it_is_restored_after_a_pod_that_ended_without_the_agent(node, kernel):
    kernel.plug("can0", bit_rate=250_000, up=True)
    node.start(*FLAGS, env=kernel.env)
    node.offers(can=1)
    start_pod(kernel, "a")
    node.kill()
    kernel.end_sandbox("uid-a")
    forget_pod(node, "a")
    node.kubelet.write_checkpoint()
    node.start(*FLAGS, env=kernel.env)
    until(lambda: kernel.on_host() == {"can0": UP})


@pytest.mark.parametrize("host_network", [False, True])
def test_the_next_pod_waits_until_the_last_one_has_ended(node, kernel, host_network):
    kernel.plug("can0", bit_rate=250_000, up=True)
    node.start(*FLAGS, env=kernel.env)
    node.offers(can=1)
    (id,) = start_pod(kernel, "a")["ids"]
    forget_pod(node, "a")
    with pytest.raises(grpc.RpcError, match="can0 is still in the network of the pod uid-a"):
        start_pod(kernel, "b", id, host_network=host_network)
    kernel.end_sandbox("uid-a")
    start_container(node, {"ids": [id]})
    assert (kernel.on_host() if host_network else kernel.in_pod("uid-b")) == {"can0": UP}
    assert held_devices(node) == WELL


def test_it_follows_its_pod_to_a_new_sandbox(node, kernel):
    kernel.plug("can0", bit_rate=250_000)
    node.start(*FLAGS, env=kernel.env)
    node.offers(can=1)
    reply = start_pod(kernel, "a")
    kernel.end_sandbox("uid-a")
    kernel.start_sandbox("uid-a")
    start_container(node, reply)
    assert kernel.in_pod("uid-a") == {"can0": UP}


@pytest.mark.parametrize("why", ["hostNetwork", "count", "vcan", "unnumbered", "nested"])
def test_it_stays_on_the_host(node, kernel, why):
    card = node.pci("0000:01:00.0", "10e8:8406")
    kernel.add("/sys/devices/virtual" if why == "vcan" else card, "can0", 250_000, up=True)
    if why == "unnumbered":
        kernel.add(card, "can1")
    if why == "nested":
        node.at("/proc/nested").touch()
    before = kernel.on_host()
    node.start({"preset": "can", "count": 2 if why == "count" else 1}, env=kernel.env)
    until(lambda: node.kubelet.healthy(CAN))
    start_pod(kernel, "a", host_network=why == "hostNetwork")
    assert (kernel.in_pod("uid-a"), kernel.on_host()) == ({}, before)
    assert ["needs hostNetwork" in warning for warning in node.status()["warnings"]] == [True] * (why == "nested")


def test_a_pod_from_before_the_count_was_one_keeps_it_on_the_host(node, kernel):
    """Its grant says nothing of a move, and neither do those of earlier releases."""
    kernel.plug("can0", bit_rate=250_000, up=True)
    node.start({"preset": "can", "count": 2}, env=kernel.env)
    node.offers(can=2)
    reply = start_pod(kernel, "a")
    node.kill()
    node.start(*FLAGS, env=kernel.env)
    until(lambda: CAN in node.kubelet.lists)
    start_container(node, reply)
    assert kernel.on_host() == {"can0": UP}


def test_each_port_of_a_card_goes_to_its_own_pod(node, kernel):
    card = node.pci("0000:01:00.0", "10e8:8406")
    for port in range(2):
        kernel.add(card, f"can{port}", 250_000, dev_id=hex(port))
    node.start(*FLAGS, env=kernel.env)
    node.offers(can=2)
    listed = dict(node.kubelet.lists[CAN])
    for pod in "ab":
        name = start_pod(kernel, pod)["envs"]["DEVICE_CAN_INTERFACE"]
        assert kernel.in_pod(f"uid-{pod}") == {name: UP}
    assert (held_devices(node), node.kubelet.lists[CAN]) == (WELL * 2, listed)


def test_another_adapter_may_take_its_name_on_the_host(node, kernel):
    kernel.plug("can0", bit_rate=250_000, up=True)
    node.start(*FLAGS, env=kernel.env)
    node.offers(can=1)
    reply = start_pod(kernel, "a")
    kernel.plug("can0", "1-2", "B", bit_rate=500_000)
    node.offers(can=1)
    start_container(node, reply)
    assert held_devices(node) == WELL
    kernel.end_sandbox("uid-a")
    until(lambda: kernel.on_host() == {"can0": (False, 500_000), "can1": UP})


def test_a_replugged_adapter_returns_to_its_pod_with_its_name_and_bit_rate(node, kernel):
    kernel.plug("can0", bit_rate=250_000, up=True)
    node.start(*FLAGS, env=kernel.env)
    node.offers(can=1)
    start_pod(kernel, "a")
    kernel.unplug()
    until(lambda: [present for present, _, _ in held_devices(node)] == [False])
    kernel.plug("can5", serial="B", bit_rate=500_000)
    node.offers(can=1)
    kernel.plug("can1", "1-2")
    until(lambda: kernel.in_pod("uid-a") == {"can0": UP})
    until(lambda: held_devices(node) == WELL)
    assert kernel.on_host() == {"can5": (False, 500_000)}


def test_one_without_a_bit_rate_arrives_down(node, kernel):
    kernel.plug("can0")
    node.start(*FLAGS, env=kernel.env)
    node.offers(can=1)
    start_pod(kernel, "a")
    assert kernel.in_pod("uid-a") == {"can0": (False, None)}
    node.warned("ip link set can0 type can bitrate")


def test_on_cri_o_it_follows_the_first_container(node, kernel):
    node.at("/proc/1/root/run/crio/crio.sock").touch()
    kernel.plug("can0", bit_rate=250_000)
    node.start(*FLAGS, env=kernel.env)
    node.offers(can=1)
    start_container(node, node.kubelet.admit("a", CAN))
    kernel.start_sandbox("uid-a")
    until(lambda: kernel.in_pod("uid-a") == {"can0": UP})


@pytest.mark.parametrize("host_network", [False, True])
def test_under_dra_no_container_is_made_before_its_sandbox_has_it(node, kernel, rig, host_network):
    kernel.plug("can0", bit_rate=250_000, up=True)
    node.start(*rig.flags, *FLAGS, env=kernel.env)
    rig.register()
    offered = rig.offered(1)
    rig.allocate("a", *offered)
    assert isinstance(rig.prepare("a")[0], list)
    assert rig.edits("a") == {}
    kernel.start_sandbox("pod-a", host_network)
    assert until(lambda: rig.edits("a"))["r"]["env"]["DEVICE_CAN_INTERFACE"] == "can0"
    assert (kernel.on_host() if host_network else kernel.in_pod("pod-a")) == {"can0": UP}
    assert (held_devices(node), len(rig.api.devices())) == (WELL, 1)
    kernel.end_sandbox("pod-a")
    rig.unprepare("a")
    until(lambda: kernel.on_host() == {"can0": UP})
