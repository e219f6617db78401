"""A held USB device that comes back in its socket with other ids, or on the socket's other bus."""

import shutil

import pytest

from agent.cordons.annotations import CORDON
from tests.support.container import leads_to
from tests.support.cordons import Api
from tests.support.host import USB_BUS
from tests.support.live import live, sees
from tests.support.node import matching
from tests.support.waiting import until

NAME = "devic.es/it"
FAST_BUS = USB_BUS.replace("usb1", "usb2")
STICKS = matching("it", subsystem="tty")
CAMERA = live("it", mount_path=None, subsystem="usb", vendor="03e7")


@pytest.fixture(autouse=True)
def sockets(node):
    """Port 1-2 shares its socket with 2-5, and 2-2 with 1-7. 1-3 has its own."""
    for bus, hub in ((1, USB_BUS), (2, FAST_BUS)):
        node.root_hub(hub.rpartition("/")[0], bus)
    node.at(f"{FAST_BUS}/idProduct").write_text("0003\n")
    slow, fast = f"{USB_BUS}/1-0:1.0/usb1-port", f"{FAST_BUS}/2-0:1.0/usb2-port"
    node.at(f"{slow}3/peer")
    for one, other in ((f"{slow}2", f"{fast}5"), (f"{slow}7", f"{fast}2")):
        node.link(f"{one}/peer", other)
        node.link(f"{other}/peer", one)


def hold(node, config, resource, ids="10c4:ea60", **strings):
    node.plug("1-2", ids, 4, 0, **strings)
    config.start(resource)
    node.offers(it=1)
    return node.kubelet.admit("a", NAME)


def unplug(node, port="1-2"):
    before = len(present(node))
    node.unplug(port)
    until(lambda: len(present(node)) < before)


def present(node):
    """Each device's first node, with its number of holders."""
    return {each["nodes"][0]["hostPath"]: each["used"] for each in node.status()["devices"] if each["present"]}


def has(node, wanted):
    until(lambda: present(node) == wanted)


@pytest.mark.parametrize(
    ("serial", "port", "ids", "strings", "is_holders"),
    [
        ("SN4711", "1-2", "0483:5740", {"serial": "OTHER"}, True),
        ("", "2-5", "10c4:ea60", {}, True),
        ("", "2-5", "0483:5740", {}, True),
        ("SN4711", "1-2", "10c4:ea60", {"serial": "OTHER"}, False),
        ("SN4711", "2-5", "10c4:ea60", {"serial": "OTHER"}, False),
        ("", "2-2", "0483:5740", {}, False),
        ("", "1-3", "0483:5740", {}, False),
    ],
)
def test_what_counts_as_a_return(node, config, serial, port, ids, strings, is_holders):
    reply = hold(node, config, STICKS, **({"serial": serial} if serial else {}))
    unplug(node)
    node.plug(port, ids, 9, 3, hub=FAST_BUS if port.startswith("2") else USB_BUS, **strings)
    has(node, {"/dev/ttyUSB3": int(is_holders)})
    link = reply["devices"][0]["host_path"]
    assert leads_to(link) == ("/dev/ttyUSB3" if is_holders else None)
    until(lambda: (node.kubelet.healthy(NAME) == set(reply["ids"])) == is_holders and node.kubelet.healthy(NAME))


@pytest.mark.parametrize("lost", ["", "held", "."])
def test_a_return_while_no_agent_runs(node, config, lost):
    reply = hold(node, config, STICKS)
    node.kill()
    if lost:
        shutil.rmtree(node.state / lost, ignore_errors=True)
    node.unplug("1-2")
    node.plug("2-5", "10c4:ea60", 9, 3, hub=FAST_BUS)
    config.start()
    assert until(lambda: node.kubelet.healthy(NAME)) == set(reply["ids"])
    assert leads_to(reply["devices"][0]["host_path"]) == "/dev/ttyUSB3"


def test_the_stick_itself_goes_before_what_took_its_socket(node, config):
    hold(node, config, STICKS, serial="SN4711")
    unplug(node)
    node.plug("1-2", "0483:5740", 9, 3)
    has(node, {"/dev/ttyUSB3": 1})
    node.plug("1-3", "10c4:ea60", 10, 4, serial="SN4711")
    has(node, {"/dev/ttyUSB3": 0, "/dev/ttyUSB4": 1})


def test_another_pods_stick_stays_that_pods(node, config):
    hold(node, config, STICKS)
    node.plug("1-3", "0483:5740", 9, 3, serial="SN4711")
    node.offers(it=1)
    link = node.kubelet.admit("b", NAME)["devices"][0]["host_path"]
    unplug(node)
    unplug(node, "1-3")
    node.plug("1-2", "0483:5740", 10, 4, serial="SN4711")
    has(node, {"/dev/ttyUSB4": 1})
    assert leads_to(link) == "/dev/ttyUSB4"


@pytest.mark.parametrize("portable", [False, True])
def test_a_live_camera_boots_and_the_next_does_not_pass_for_it(node, config, portable):
    reply = hold(node, config, CAMERA | {"portable": portable}, "03e7:2485", serial="03e72485")
    reply["mounts"] = [each for each in reply["mounts"] if each["container_path"] == "/dev/bus/usb"]
    unplug(node)
    node.plug("2-5", "03e7:f63b", 17, hub=FAST_BUS, serial="1444AA00")
    sees(reply, {"/dev/bus/usb/002/017": (189, 144)})
    node.plug("1-3", "03e7:2485", 6, serial="03e72485")
    has(node, {"/dev/bus/usb/002/017": 1, "/dev/bus/usb/001/006": 0})
    sees(reply, {"/dev/bus/usb/002/017": (189, 144)})
    assert [each["astray"] for each in node.claims()] == [None]


def test_under_dra_it_keeps_its_name_beyond_its_holder(node, rig):
    node.plug("1-2", "10c4:ea60", 4, 0)
    (device,) = rig.start(STICKS, devices=1)
    rig.allocate("a", device)
    rig.prepare("a")
    unplug(node)
    node.plug("1-2", "0483:5740", 9, 3)
    until(lambda: rig.nodes("a") == {"/dev/ttyUSB0": (188, 3)})
    rig.unprepare("a")
    node.kill()
    rig.start(STICKS)
    has(node, {"/dev/ttyUSB3": 0})
    until(lambda: [each["name"] for each in rig.api.devices()] == [device["name"]])
    rig.allocate("b", device)
    rig.prepare("b")
    assert rig.nodes("b") == {"/dev/ttyUSB3": (188, 3)}


def test_a_cordon_follows_it(node):
    api = Api(node)
    try:
        node.plug("1-2", "10c4:ea60", 4, 0, serial="SN4711")
        node.start(STICKS, "--cordons", *api.flags)
        node.offers(it=1)
        node.kubelet.admit("a", NAME)
        key = node.status()["hardware"][0]["ids"][0]
        api.annotate({CORDON + key: '{"version": 1, "name": "stick"}'})
        until(lambda: node.status()["devices"][0]["cordons"])
        unplug(node)
        node.plug("1-2", "0483:5740", 9, 3)
        has(node, {"/dev/ttyUSB3": 1})
        assert node.status()["devices"][0]["cordons"]
        assert node.status()["hardware"][0]["ids"][0] == key
    finally:
        node.agent.terminate()
        api.close()
