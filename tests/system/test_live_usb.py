"""Raw USB devices share one folder: with the container's other resources, and with all that the host has."""

from pathlib import Path

import pytest

from tests.support.container import MARKER, catch_up
from tests.support.dra import Rig
from tests.support.live import admitted, live, may_open, seen, sees
from tests.support.waiting import until

UPS = live("ups", mount_path=None, subsystem="usb", vendor="051d")
SDR = {"subsystem": "usb", "vendor": "0bda"}
SECOND = {
    "live": {"match": SDR, "live": True},
    "match": {"match": SDR},
    "usb": {"usb": [{"vendor": "0bda", "product": "2838"}]},
}


def usb_folder(reply):
    return next(Path(mount["host_path"]) for mount in reply["mounts"] if mount["container_path"] == "/dev/bus/usb")


def taken_paths(reply):
    return sorted(f"{file.parent.name}/{file.name}" for file in usb_folder(reply).glob("*/*"))


def test_each_path_that_a_privileged_container_is_given_is_taken(node, config):
    node.plug("1-1", "051d:0002", 4)
    node.plug("1-2", "0781:5581", 5)
    reply = admitted(node, config, UPS)
    assert taken_paths(reply) == ["001/004", "001/005"]
    node.unplug("1-2")
    node.plug("1-3", "046d:c31c", 6)
    until(lambda: taken_paths(reply), equals=["001/004", "001/006"])
    assert seen(reply) == {"/dev/bus/usb/001/004": (189, 3)}


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("kind", SECOND)
def test_container_with_two_usb_resources_has_both_and_no_other(node, config, kind, portable):
    node.plug("1-1", "051d:0002", 4)
    node.plug("1-2", "0bda:2838", 5)
    node.plug("1-3", "051d:0002", 6)
    config.start(UPS, {"name": "sdr", "groups": [SECOND[kind]]}, portable=portable)
    node.offers(ups=2, sdr=1)
    replies = [node.kubelet.admit("a", f"devic.es/{name}") for name in ("ups", "sdr")]
    neighbour = node.kubelet.admit("b", "devic.es/ups")
    own, others = (reply["envs"]["DEVICE_UPS_PATH"] for reply in (replies[0], neighbour))
    both = {own: (189, int(own[-3:]) - 1), "/dev/bus/usb/001/005": (189, 4)}
    for reply in replies if kind == "live" else replies[:1]:
        sees(reply, both)
    assert seen(neighbour).keys() == {others}
    node.unplug("1-2")
    sees(replies[0], {own: both[own]})


def test_under_dra_two_claims_of_one_pod_have_both(node, config):
    node.plug("1-1", "051d:0002", 4)
    node.plug("1-2", "0bda:2838", 5)
    rig = Rig(node)
    try:
        config.write(UPS, {"name": "sdr", "groups": [SECOND["live"]]})
        for claim, device in zip("ab", rig.start("--config", config.path, devices=2), strict=True):
            rig.allocate(claim, device)
            rig.api.claims[claim]["status"]["reservedFor"][0] |= {"name": "pod", "uid": "uid-pod"}
            rig.prepare(claim)
        folders = list((node.dir / "live").glob(".udev/*/*/001"))
        assert len(folders) == 2
        for folder in folders:
            reply = {"mounts": [{"host_path": folder.parent, "container_path": "/dev/bus/usb"}]}
            sees(reply, {"/dev/bus/usb/001/004": (189, 3), "/dev/bus/usb/001/005": (189, 4)})
    finally:
        rig.close()


def switch_on(node, address):
    """A printer with a scanner and a card reader."""
    interface = node.plug("1-2", "04b8:0827", address, serial="MFP001")
    node.child(interface, "usbmisc", "usb/lp0", numbers=(180, 0))
    node.child(interface, "bsg", "bsg/0:0:0:0", numbers=(60, 1))


@pytest.mark.parametrize("how", [True, "all"])
def test_match_on_a_whole_usb_device_can_be_live(node, config, how):
    if how is True:
        switch_on(node, 7)
    config.start(live("printer", how, mount_path=None, vendor="04b8", product="0827"), MARKER)
    node.offers(printer=1)
    reply = node.kubelet.admit("a", "devic.es/printer")
    if how is True:
        node.unplug("1-2")
    sees(reply, {})
    switch_on(node, 8)
    sees(reply, {"/dev/bus/usb/001/008": (189, 7), "/dev/usb/lp0": (180, 0)})
    assert {(189, 7), (180, 0)} <= may_open(reply)
    catch_up(node)
    assert node.status()["warnings"] == []


def test_whole_device_with_nothing_that_can_be_live_says_so(node):
    node.child(node.pci("0000:03:00.0", "1ac1:089a"), "apex", "apex_0")
    status = node.discover(live("tpu", mount_path=None, vendor="1ac1"))
    assert status["devices"] == []
    assert "none of its device files" in status["skipped"][0]["reason"]


def test_whole_bus_is_refused_with_the_line_to_write(node):
    result = node.run("check", {"name": "coral", "groups": [{"match": SDR, "wholeBus": True}]})
    assert result.returncode == 1
    assert "in its place write `live: true`" in result.stderr
