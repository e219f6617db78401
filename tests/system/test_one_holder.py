"""One device that two resources each give with a count of 1."""

import pytest

from tests.support.kubelet import grpc
from tests.support.live import live, seen, sees
from tests.support.node import matching, paths
from tests.support.waiting import until

FIRST, SECOND = "devic.es/first", "devic.es/second"
TTY = matching("first", subsystem="tty")
GLOB = paths("second", "/dev/ttyUSB*")
WAYS = {
    "glob": GLOB,
    "link": paths("second", "/dev/serial/by-id/*"),
    "copy": paths("second", "/dev/copy"),
    "usb group": {"name": "second", "groups": [{"usb": [{"vendor": "10c4", "product": "ea60"}]}]},
    "raw file": matching("second", subsystem="usb", vendor="10c4"),
    "live": live("second"),
    "live all": live("second", "all", mount_path="/dev/radio/"),
}


def start(node, *resources):
    node.start(*resources)


@pytest.fixture
def stick(node):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A7F3K1")


@pytest.mark.usefixtures("stick")
@pytest.mark.parametrize("way", WAYS)
def test_holding_it_in_one_takes_it_from_the_other(node, way):
    node.link("/dev/serial/by-id/stick", "/dev/ttyUSB0")
    (device,) = node.discover(GLOB)["devices"]
    node.mknod("/dev/copy", *map(int, device["numbers"][0].split(":")))
    start(node, TTY, WAYS[way])
    node.offers(first=1, second=1)
    assert node.status()["warnings"] == []
    for held, other in ((FIRST, SECOND), (SECOND, FIRST)):
        (id,) = node.kubelet.free(other)
        node.kubelet.admit(held[-5:], held)
        # The scheduler may have sent this pod already.
        with pytest.raises(grpc.RpcError, match=f"in use through {held}"):
            node.kubelet.allocate(other, id)
        node.offers(first=0, second=0)
        node.kubelet.finished.add(held[-5:])
        until(lambda: not node.claims())
        node.offers(first=1, second=1)


@pytest.mark.usefixtures("stick")
def test_it_stays_taken_through_a_restart_and_a_replug(node):
    start(node, TTY, GLOB)
    node.offers(first=1, second=1)
    node.kubelet.admit("a", FIRST)
    node.kill()
    node.unplug("1-1")
    node.plug("1-2", "10c4:ea60", 5, 3, serial="A7F3K1")
    node.plug("1-1", "0403:6001", 6, 0)
    start(node, TTY, GLOB)
    until(lambda: len(node.kubelet.lists.get(SECOND, ())) == 2)
    node.offers(first=1, second=1)
    assert node.kubelet.admit("b", SECOND)["devices"][0]["host_path"] == "/dev/ttyUSB0"


@pytest.mark.usefixtures("stick")
def test_two_that_hold_it_already_keep_it_and_hand_it_to_nobody(node):
    start(node, TTY, paths("second", "/dev/ttyUSB*", count=2))
    node.offers(first=1, second=2)
    (id,) = node.kubelet.admit("a", FIRST)["ids"]
    (device,) = node.discover(GLOB)["devices"]
    node.kubelet.admit("b", SECOND, device["id"])
    node.kill()
    start(node, TTY, GLOB)
    until(lambda: {claim["pod"] for claim in node.claims()} == {"a", "b"})
    assert {device["health"] for device in node.status()["devices"]} == {"Healthy"}
    until(lambda: len(node.kubelet.lists.get(SECOND, ())) == 1)
    with pytest.raises(grpc.RpcError, match=f"in use through {SECOND}"):
        node.kubelet.allocate(FIRST, id)
    node.kubelet.finished.add("b")
    until(lambda: node.kubelet.healthy(FIRST))


def test_files_that_only_come_along_make_no_conflict(node):
    node.sound_card(node.pci("0000:00:1f.3", "8086:a348"), 0)
    node.plug("1-1", "0403:6010", 4, 0, 1)
    for name in ("gpu0", "gpu1", "gpuctl", "snd/pcmC0D7c", "snd/pcmC0D7p"):
        node.mknod(f"/dev/{name}")
    resources = [
        paths("capture", "/dev/snd/controlC0", "/dev/snd/pcmC0D7c"),
        paths("playback", "/dev/snd/controlC0", "/dev/snd/pcmC0D7p"),
        paths("left", "/dev/gpu0", "/dev/gpuctl"),
        paths("right", "/dev/gpu1", "/dev/gpuctl"),
        paths("first", "/dev/ttyUSB0", extraDevices=[{"path": "/dev/gpu0"}]),
        paths("second", "/dev/ttyUSB1"),
    ]
    start(node, *resources)
    node.offers(**{resource["name"]: 1 for resource in resources})
    for resource in resources:
        node.kubelet.admit(resource["name"], f"devic.es/{resource['name']}")
    assert len(node.claims()) == len(resources)


@pytest.mark.usefixtures("stick")
def test_a_device_that_no_other_resource_has_goes_first(node):
    node.plug("1-2", "0403:6001", 5, 1)
    start(node, matching("first", subsystem="tty", vendor="10c4"), GLOB)
    node.offers(first=1, second=2)
    assert node.kubelet.admit("a", SECOND)["devices"][0]["host_path"] == "/dev/ttyUSB1"
    node.kubelet.admit("a", FIRST)


@pytest.mark.usefixtures("stick")
@pytest.mark.parametrize(("exclude", "free"), [([], 0), ([{"serial": "A7F3K1"}], 1)])
def test_live_all_is_not_given_while_a_held_stick_that_it_would_get_is_away(node, exclude, free):
    start(node, TTY, WAYS["live all"] | {"exclude": exclude})
    node.offers(first=1, second=1)
    node.kubelet.admit("a", FIRST)
    node.unplug("1-1")
    until(lambda: any(device["state"] == "Missing" for device in node.status()["devices"]))
    assert [resource["free"] for resource in node.status()["resources"] if resource["name"] == SECOND] == [free]


def test_the_same_live_all_is_one_device_while_nothing_is_plugged_in(node):
    start(node, WAYS["live all"] | {"name": "first"}, WAYS["live all"])
    node.offers(first=1, second=1)
    node.kubelet.admit("a", FIRST)
    node.offers(second=0)


def test_a_stick_that_comes_later_and_fits_two_held_matches_reaches_one_pod(node):
    start(node, WAYS["live all"], live("first", "all", mount_path="/dev/mesh/", subsystem="tty", serial="A*"))
    node.offers(first=1, second=1)
    first, second = node.kubelet.admit("a", FIRST), node.kubelet.admit("b", SECOND)
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A7F3K1")
    node.plug("1-2", "10c4:ea60", 5, 1, serial="B20000")
    sees(second, {"/dev/radio/ttyUSB1": (188, 1)})
    assert seen(first) == {"/dev/mesh/ttyUSB0": (188, 0)}
    node.kubelet.finished.add("a")
    sees(second, {"/dev/radio/ttyUSB0": (188, 0), "/dev/radio/ttyUSB1": (188, 1)})


@pytest.mark.usefixtures("stick")
def test_under_dra_the_second_claim_waits_and_one_claim_may_have_both(rig, node):
    def pools():
        return [device["pool"] for device in rig.api.devices()]

    only_stick = TTY, paths("second", "/dev/ttyUSB0")
    first, second = sorted(rig.start(*only_stick, devices=2), key=lambda device: device["pool"])
    rig.allocate("a", first)
    rig.allocate("b", second)
    rig.prepare("a")
    until(lambda: pools() == [first["pool"]])
    node.kill()
    rig.start(*only_stick)
    assert f"in use through {FIRST}" in rig.prepare("b")[0]
    rig.unprepare("a")
    rig.offered(2)
    rig.prepare("b")
    assert list(rig.nodes("b")) == ["/dev/ttyUSB0"]
    rig.unprepare("b")

    rig.allocate("both", first, second, requests=["one", "two"])
    assert len(rig.prepare("both")[0]) == 2
    assert rig.nodes("both", "one") and rig.nodes("both", "two")
