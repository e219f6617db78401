"""Devices named by what they are."""

import json
import os

import pytest

from tests.support.container import follow, leads_to
from tests.support.live import sees
from tests.support.node import matching
from tests.support.waiting import until

STICK = {"name": "zigbee", "groups": [{"match": {"subsystem": "tty", "vendor": "10c4"}, "mountPath": "/dev/zigbee"}]}
NAME = "devic.es/zigbee"


def found(node, *resources):
    return [[each["hostPath"] for each in device["nodes"]] for device in node.discover(*resources)["devices"]]


def test_replug_keeps_the_id_and_repoints_the_link(node):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    node.start(STICK)
    (id,) = until(lambda: node.kubelet.healthy(NAME))
    (given,) = node.kubelet.admit("a", NAME)["devices"]
    assert (leads_to(given["host_path"]), given["container_path"]) == ("/dev/ttyUSB0", "/dev/zigbee")
    node.unplug("1-1")
    until(lambda: node.kubelet.lists[NAME] == {id: "Unhealthy"})
    assert not os.path.lexists(given["host_path"])
    (device,) = node.status()["devices"]
    assert (device["health"], device["reason"]) == ("Unhealthy", "/dev/ttyUSB0 was unplugged")
    node.plug("1-2", "10c4:ea60", 5, 0, serial="another")
    until(lambda: len(node.kubelet.lists[NAME]) == 2)
    assert node.kubelet.lists[NAME][id] == "Unhealthy"
    node.offers(zigbee=1)
    node.plug("1-4", "10c4:ea60", 9, 3, serial="A1")
    until(lambda: node.kubelet.lists[NAME][id] == "Healthy")
    assert leads_to(given["host_path"]) == "/dev/ttyUSB3"


@pytest.mark.parametrize("portable", [False, True])
def test_with_the_agent_down_a_reply_leads_to_its_own_stick_or_nowhere(node, portable):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    node.start(STICK | {"portable": portable})
    node.offers(zigbee=1)
    given = node.kubelet.admit("a", NAME)["devices"]
    node.kill()
    assert all(follow(file["host_path"]) for file in given)
    node.unplug("1-1")
    node.plug("1-1", "10c4:ea60", 5, 0, serial="another")
    assert not any(follow(file["host_path"]) for file in given)


def test_held_device_keeps_its_id_when_its_twin_arrives_while_the_agent_is_down(node):
    node.plug("1-2", "10c4:ea60", 4, 0, serial="0001")
    node.plug("1-3", "10c4:ea60", 6, 2, serial="leaves")
    node.start(STICK)
    node.offers(zigbee=2)
    links = {leads_to((reply := node.kubelet.admit(pod, NAME))["devices"][0]["host_path"]): reply for pod in "ab"}
    node.kill()
    node.unplug("1-3")
    node.plug("1-1", "10c4:ea60", 5, 2, serial="0001")
    node.start(STICK, "--boot-grace-seconds=0")
    node.offers(zigbee=1)
    kept, left = links["/dev/ttyUSB0"], links["/dev/ttyUSB2"]
    assert [node.kubelet.lists[NAME][reply["ids"][0]] for reply in (kept, left)] == ["Healthy", "Unhealthy"]
    assert leads_to(kept["devices"][0]["host_path"]) == "/dev/ttyUSB0"
    assert not os.path.lexists(left["devices"][0]["host_path"])


def test_stored_identities_and_the_ids_made_from_them_stay_as_released(node):
    port = "/sys/devices/pci0000:00/0000:00:14.0/usb1/1-"
    node.state.mkdir()
    serials = [{"model": "10c4:ea60", "serial": "0001", "owner": f"{port}2", "twins": [f"{port}1"]}]
    (node.state / "identities.json").write_text(json.dumps({"version": 1, "serials": serials}))
    node.plug("1-1", "10c4:ea60", 4, 0, serial="0001")
    node.plug("1-2", "10c4:ea60", 5, 1, serial="0001")
    assert [device["id"] for device in node.discover(STICK)["devices"]] == [
        "62865fce79d6e81c91b281d4f2c409aa01f00c2f",
        "3a172fda0dc7d2bc4d49af6ae490a2b1e863a3a3",
    ]


@pytest.mark.parametrize("content", ['{"version": 2, "other": []}', "{not json"])
def test_unreadable_identities_are_left_alone(node, content):
    node.state.mkdir()
    (node.state / "identities.json").write_text(content)
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    node.start(STICK)
    node.offers(zigbee=1)
    assert "identities.json" in node.status()["warnings"][0]
    assert (node.state / "identities.json").read_text() == content


def test_unusable_state_folder_falls_back_on_real_paths(node):
    node.state.touch()
    node.plug("1-1", "10c4:ea60", 4, 0)
    node.start(STICK)
    node.offers(zigbee=1)
    assert node.kubelet.admit("a", NAME)["devices"][0]["host_path"] == "/dev/ttyUSB0"
    assert "real paths" in node.status()["warnings"][0]


def test_two_sticks_in_one_container_get_two_paths(node):
    node.plug("1-1", "10c4:ea60", 4, 0)
    node.plug("1-2", "10c4:ea60", 5, 1)
    node.start(STICK)
    node.offers(zigbee=2)
    assert node.kubelet.admit("a", NAME, size=2)["envs"]["DEVICES_ZIGBEE"] == "/dev/zigbee,/dev/zigbee-2"


def test_two_corals_stay_two_devices_when_one_loads_its_firmware(node):
    node.plug("1-1", "1a6e:089a", 4)
    node.plug("1-2", "1a6e:089a", 5)
    node.start("--preset", "coral-usb")
    node.offers(**{"coral-usb": 2})
    name = "devic.es/coral-usb"
    ids = node.kubelet.healthy(name)
    replies = [node.kubelet.admit(pod, name) for pod in "ab"]
    first, second = sorted(replies, key=lambda reply: reply["envs"]["DEVICE_CORAL_USB_PORT"])
    node.unplug("1-1")
    sees(first, {})
    node.plug("1-1", "18d1:9302", 6)
    sees(first, {"/dev/bus/usb/001/006": (189, 5)})
    sees(second, {"/dev/bus/usb/001/005": (189, 4)})
    until(lambda: node.kubelet.healthy(name) == ids)


def test_subsystem_picks_the_nodes(node):
    node.plug("1-1", "10c4:8a2a", 4, 0, 1)
    camera = node.plug("1-2", "046d:0825", 5, driver="uvcvideo")
    for index in (0, 1):
        node.child(camera, "video4linux", f"video{index}", index=index, name="Webcam")
    card = node.sysfs(f"{camera}/sound/card1", "class/sound")
    for name in ("controlC1", "pcmC1D0c"):
        node.sysfs(f"{card}/{name}", "class/sound", f"snd/{name}")
    node.child("/sys/devices/virtual", "sound", "snd/timer")
    # By sort order card0 would pair with renderD128.
    for address, names in (("0000:00:02.0", ("card1", "renderD128")), ("0000:03:00.0", ("card0", "renderD129"))):
        gpu = node.pci(address, "8086:56a5", driver="i915")
        for name in names:
            node.child(gpu, "drm", f"dri/{name}")
    assert found(node, matching("one", subsystem="tty", interface=1)) == [["/dev/ttyUSB1"]]
    assert found(node, matching("each", subsystem="tty")) == [["/dev/ttyUSB0"], ["/dev/ttyUSB1"]]
    assert found(node, matching("camera", subsystem="video4linux")) == [["/dev/video0"]]
    assert found(node, matching("card", subsystem="sound")) == [["/dev/snd/pcmC1D0c", "/dev/snd/controlC1"]]
    assert found(node, matching("whole", product="8a2a")) == [["/dev/ttyUSB0", "/dev/ttyUSB1", "/dev/bus/usb/001/004"]]
    pairs = [["/dev/dri/card0", "/dev/dri/renderD129"], ["/dev/dri/card1", "/dev/dri/renderD128"]]
    assert found(node, matching("gpu", subsystem="drm", driver="i9*")) == pairs
    assert found(node, matching("gpu", subsystem="pci", port="0000:03:*")) == pairs[:1]


@pytest.mark.slow
def test_attributes_and_udev_properties(node):
    node.plug("1-1", "10c4:ea60", 4, 0, product="Sonoff Zigbee 3.0/USB")
    node.plug("1-2", "10c4:ea60", 5, 1, product="Other")
    assert found(node, matching("it", subsystem="tty", attributes={"product": "*Zigbee*"})) == [["/dev/ttyUSB0"]]
    by_property = matching("it", subsystem="tty", properties={"ID_MODEL": "Oth*"})
    assert "/run/udev" in json.dumps(node.discover(by_property)["skipped"])
    node.at("/run/udev/data/c188:1").write_text("S:serial/by-id/x\nE:ID_MODEL=Other\n")
    assert found(node, by_property) == [["/dev/ttyUSB1"]]


def test_near_misses_are_explained(node):
    node.plug("1-2", "10c4:ea60", 4, 0, serial="X")
    node.plug("1-3", "10c4:ea60", 5, serial="Y")
    node.plug("1-4", "1a86:7523", 6, 1, serial="X")
    table = node.run("discover", matching("it", subsystem="tty", vendor="10c4", product="ea60", serial="Y")).stdout
    assert '1-2 is 10c4:ea60 but its serial is "X"' in table
    assert "1-3 is 10c4:ea60 but has no tty node" in table
    assert "1-4" not in table


def test_one_odd_device_spoils_no_other(node):
    node.plug("1-1", "10c4:ea60", 4, 0, serial=b"../../\xff\x1b[2J", product=b"caf\xe9")
    node.plug("1-2", "10c4:ea60", 5, 1)
    node.at("/sys/bus/usb/devices/1-2/serial").mkdir()
    node.link("/sys/class/tty/ttyUSB9", "/sys/devices/vanished/ttyUSB9")
    node.plug("1-3", "10c4:ea60", 6, 2)
    node.start(STICK)
    node.offers(zigbee=2)
    assert node.status()["devices"][0]["attributes"]["serial"] == r"../../\xff\x1b[2J"
    assert "1-2 is: its serial is unreadable" in node.skipped()
    node.kubelet.admit("a", NAME, size=2)
    folders = {path.parent for path in node.state.rglob("*") if path.is_symlink()}
    assert folders == {node.state / "links", *node.state.glob("links/*-gate")}


def test_env_mounts_and_extra_devices(node):
    node.plug("1-1", "10c4:ea60", 4, 0)
    node.at("/opt/firmware").touch()
    extras = {
        "env": {"BAUD": 115200},
        "mounts": [{"path": "/opt/firmware", "mountPath": "/fw", "readOnly": True}, {"path": "/no", "optional": True}],
        "extraDevices": [{"path": "/dev/helper", "permissions": "r"}],
    }
    node.start(STICK | extras)
    node.offers(zigbee=0)
    assert "/dev/helper does not exist" in node.skipped()
    node.mknod("/dev/helper")
    node.offers(zigbee=1)
    reply = node.kubelet.admit("a", NAME)
    assert reply["envs"].items() >= {"DEVICES_ZIGBEE": "/dev/zigbee", "BAUD": "115200"}.items()
    firmware, _gate = reply["mounts"]
    assert firmware == {"host_path": "/opt/firmware", "container_path": "/fw", "read_only": True}
    assert reply["devices"][1] == {"host_path": "/dev/helper", "container_path": "/dev/helper", "permissions": "r"}
