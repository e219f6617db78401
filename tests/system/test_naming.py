"""A stick by its serial number, and interfaces and VFIO groups through restarts, replugs and both APIs."""

import pytest

from tests.support import cordons
from tests.support.cordons import start
from tests.support.edits import Config
from tests.support.hardware import can_interface, iommu_group
from tests.support.kubelet import grpc
from tests.support.needs import need_root
from tests.support.node import matching
from tests.support.protobuf import pack
from tests.support.waiting import until

CAN = "devic.es/can"
api, user = cordons.api, cordons.user


def plug_adapter(node, name, port="1-1", serial="A"):
    """The raw node is touched last, as no event tells of a made-up interface."""
    address = int(port[-1]) + 10
    can_interface(node, node.plug(port, "1d50:606f", address, serial=serial), name, address)
    node.at(f"/dev/bus/usb/001/{address:03}").chmod(0o664)


def test_a_stick_has_a_name_of_its_own_that_shares_its_slot(node):
    node.plug("1-1", "10c4:ea60", 2, 0, serial="A1  ")
    node.plug("1-2", "10c4:ea60", 3, 1, serial="B/2")
    node.plug("1-3", "1a86:7523", 4, 2)
    node.start({"preset": "serial", "probes": "serial"})
    node.offers(**{"serial": 3, "serial-sn-A1": 1})
    (odd,) = until(lambda: [name for name in list(node.kubelet.lists) if name.startswith("devic.es/serial-sn-B_2-")])
    until(lambda: node.kubelet.free(odd))
    assert node.kubelet.admit("a", odd)["envs"]["DEVICE_SERIAL_PATH"] == "/dev/ttyUSB1"
    node.offers(serial=2)


@pytest.mark.parametrize("portable", [False, True])
def test_an_interface_is_held_through_a_restart_and_a_replug(node, portable):
    need_root()
    arguments = {"preset": "can", "portable": portable}, "--boot-grace-seconds=0"
    plug_adapter(node, "can0")
    node.start(*arguments)
    node.offers(can=1)
    reply = node.kubelet.admit("a", CAN)
    assert (reply["devices"], reply["envs"]["DEVICE_CAN_INTERFACE"]) == ([], "can0")
    node.kill()
    node.start(*arguments)
    until(lambda: node.kubelet.healthy(CAN) == set(reply["ids"]))
    start_check = pack((1, reply["ids"][0]))
    node.kubelet.call(CAN, "PreStartContainer", start_check)

    node.unplug("1-1")
    until(lambda: [device["present"] for device in node.status()["devices"]] == [False])
    plug_adapter(node, "can1")
    until(lambda: [claim["astray"] for claim in node.claims()] == ["gone"])
    plug_adapter(node, "can0", "1-2", "B")
    until(lambda: [claim["astray"] for claim in node.claims()] == ["passed"])
    assert set(reply["ids"]) <= node.kubelet.healthy(CAN)
    with pytest.raises(grpc.RpcError, match="replace the pod"):
        node.kubelet.call(CAN, "PreStartContainer", start_check)


def test_under_dra_a_spec_follows_an_interface_and_has_a_group(node, rig):
    need_root()
    plug_adapter(node, "can0")
    node.sysfs("/sys/devices/virtual/misc/vfio", "class/misc", "vfio/vfio")
    iommu_group(node, 7, node.pci("0000:01:00.0", "1077:2281", "vfio-pci"))
    card = matching("fc", driver="vfio-pci") | {"kubevirt": True}
    devices = rig.start("--preset=can", "--portable", card, devices=2)
    adapter, group = sorted(devices, key=lambda device: "pciAddress" in device["attributes"])
    rig.allocate("a", adapter, group, requests=["bus", "card"])
    rig.prepare("a")
    assert (rig.nodes("a", "bus"), rig.edits("a")["bus"]["env"]["DEVICE_CAN_INTERFACE"]) == ({}, "can0")
    assert set(rig.nodes("a", "card")) == {"/dev/vfio/7", "/dev/vfio/vfio"}
    assert rig.edits("a")["card"]["env"]["PCI_RESOURCE_DEVIC_ES_FC"] == "0000:01:00.0"
    node.unplug("1-1")
    until(lambda: list(rig.edits("a")) == ["card"])
    plug_adapter(node, "can1")
    env = until(lambda: rig.edits("a").get("bus"))["env"]
    assert env["DEVICE_CAN_INTERFACE"] == env["DEVICES_CAN"] == env["DEVICES_REQUEST_BUS"] == "can1"


@pytest.mark.slow
def test_an_interface_and_a_group_can_be_cordoned(node, api, user):
    plug_adapter(node, "can0", serial="C")
    can_interface(node, "/sys/devices/virtual", "vcan0", 3)
    iommu_group(node, 7, node.pci("0000:01:00.0", "1077:2281", "vfio-pci"))
    start(node, api, "--preset=can", matching("fc", driver="vfio-pci"), can=2, fc=1)
    for word, free in ("vcan0", {"can": 1}), ("can0", {"can": 0}), ("0000:01:00.0", {"fc": 0}):
        user.run("cordon", "n1", word)
        node.offers(**free)


def test_the_holder_of_an_excluded_interface_keeps_it(node):
    plug_adapter(node, "can0")
    config = Config(node, "--boot-grace-seconds=0")
    config.start({"preset": "can"})
    node.offers(can=1)
    reply = node.kubelet.admit("a", CAN)
    config.change("reload", {"preset": "can", "exclude": {"serial": "A"}})
    (device,) = until(lambda: [each for each in node.status()["devices"] if each["withheld"]])
    assert (device["present"], [claim["astray"] for claim in device["claims"]]) == (True, [None])
    assert list(node.kubelet.lists[CAN]) == reply["ids"]


def test_under_dra_a_renumbered_sound_card_has_its_new_names(node, rig):
    node.sound_card(node.plug("1-1", "0d8c:0014", 2, serial="A"), 1)
    rig.allocate("a", *rig.start("--preset=sound", devices=1))
    rig.prepare("a")
    assert "/dev/snd/controlC1" in rig.nodes("a")
    node.unplug("1-1")
    node.sound_card(node.plug("1-1", "0d8c:0014", 3, serial="A"), 2)
    until(lambda: set(rig.nodes("a")) == {"/dev/snd/controlC2", "/dev/snd/pcmC2D0p"})
