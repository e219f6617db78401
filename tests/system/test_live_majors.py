"""Live devices whose major number is given at boot, and those of usbmisc that lie directly in /dev."""

import shutil

import pytest

from tests.support.live import NAME, admitted, live, may_open, sees
from tests.support.needs import need_root
from tests.support.waiting import until

PADS = live(how="all", mount_path="/dev/pads/", subsystem="hidraw", vendor="054c")


def boot(node, major):
    """With None, the module is not loaded."""
    node.forget_hardware()
    shutil.rmtree(node.dir / "live", ignore_errors=True)
    hidraw = f"{major} hidraw\n" if major else ""
    node.at("/proc/devices").write_text(f"Character devices:\n  1 mem\n{hidraw}\nBlock devices:\n  8 hidraw\n")


def plug_pad(node, major):
    node.child(f"{node.plug('1-1', '054c:0ce6', 4)}/0003:054C:0CE6.0001", "hidraw", "hidraw2", numbers=(major, 2))


def test_a_pods_first_reply_has_the_major_of_each_boot(node, config):
    need_root()
    boot(node, 60)
    reply = admitted(node, config, PADS)
    assert may_open(reply) == {(60, minor) for minor in range(64)}
    plug_pad(node, 60)
    sees(reply, {"/dev/pads/hidraw2": (60, 2)})
    node.kill()
    boot(node, 61)
    config.start()
    until(lambda: node.kubelet.healthy(NAME))
    assert may_open(reply) == {(61, minor) for minor in range(64)}
    plug_pad(node, 61)
    sees(reply, {"/dev/pads/hidraw2": (61, 2)})
    assert node.status()["warnings"] == []


def test_under_dra_the_spec_has_it(node, config, rig):
    boot(node, 60)
    rig.allocate("a", *rig.start(PADS, *config.flags, devices=1))
    rig.prepare("a")
    assert (60, 63) in rig.nodes("a").values()
    node.kill()
    boot(node, 61)
    rig.start(PADS, *config.flags)
    until(lambda: set(rig.nodes("a").values()) == {(61, minor) for minor in range(64)})


def test_it_is_withheld_until_the_driver_is_loaded(node, config):
    boot(node, None)
    config.start(PADS)
    until(lambda: "its driver is not loaded" in node.skipped())
    assert not node.kubelet.free(NAME)
    plug_pad(node, 61)
    node.offers(radio=1)


@pytest.mark.parametrize(
    ("how", "mount_path", "name", "inside"),
    [
        (True, None, "cdc-wdm1", "/dev/live/radio/cdc-wdm1"),
        ("all", None, "usbtmc1", "/dev/live/radio/usbtmc1"),
        (True, "/dev/scope/tmc", "usbtmc1", "/dev/scope/tmc"),
    ],
)
def test_usbmisc_directly_in_dev(node, config, how, mount_path, name, inside):
    node.child(node.plug("1-1", "1ab1:04ce", 4), "usbmisc", name.replace("1", "0"), numbers=(180, 0))
    reply = admitted(node, config, live(how=how, mount_path=mount_path, subsystem="usbmisc"))
    assert reply["envs"]["DEVICES_RADIO"] == inside.replace("1", "0")
    node.unplug("1-1")
    sees(reply, {})
    node.child(node.plug("1-1", "1ab1:04ce", 5), "usbmisc", name, numbers=(180, 1))
    sees(reply, {inside: (180, 1)})
    assert (180, 1) in may_open(reply)
