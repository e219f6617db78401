"""Which node gets a mountPath, when a node is ready to be given, and how soon a live one is taken away."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.container import leads_to
from tests.support.dra import Rig
from tests.support.live import live, seen, sees
from tests.support.needs import need_root
from tests.support.node import matching
from tests.support.portable import admit
from tests.support.stalling import Stall
from tests.support.waiting import until


def named(subsystem, path):
    return {"name": "it", "groups": [{"match": {"subsystem": subsystem}, "mountPath": path}]}


def given(reply):
    return {each["container_path"]: leads_to(each["host_path"]) for each in reply["devices"]}


@pytest.mark.parametrize(
    ("subsystem", "path", "main", "others"),
    [
        ("drm", "/dev/dri/renderD128", "dri/renderD129", ["dri/card1"]),
        ("drm", "/dev/gpu", "dri/renderD129", ["dri/card1"]),
        ("drm", "/dev/dri/card0", "dri/card1", ["dri/renderD129"]),
        ("scsi_tape", "/dev/nst0", "nst1", ["st1", "nst1a"]),
        ("scsi_tape", "/dev/tape", "nst1", ["st1", "nst1a"]),
        ("scsi_tape", "/dev/st0", "st1", ["nst1", "nst1a"]),
    ],
)
def test_file_mount_path_names_the_main_node(node, subsystem, path, main, others):
    parent = node.pci("0000:03:00.0", "8086:56a5")
    for name in (main, *others):
        node.child(parent, subsystem, name)
    node.start(named(subsystem, path))
    reply = admit(node, "it")
    wanted = {path: f"/dev/{main}"} | {f"/dev/{name}": f"/dev/{name}" for name in others}
    assert given(reply) == wanted
    assert reply["envs"]["DEVICE_IT_PATH"] == path
    assert {each["containerPath"]: each["hostPath"] for each in node.status()["devices"][0]["nodes"]} == wanted


def test_live_mount_path_names_the_video_node(node, config):
    parent = node.pci("0000:03:00.0", "14f1:8880")
    for minor, name in enumerate(("vbi0", "video0")):
        node.child(parent, "video4linux", name, numbers=(81, minor))
    config.start(live(subsystem="video4linux"))
    reply = admit(node, "radio")
    assert seen(reply) == {"/dev/radio/tty": (81, 1), "/dev/radio/tty.2": (81, 0)}
    assert reply["envs"]["DEVICE_RADIO_PATH"] == "/dev/radio/tty"


def test_dra_holder_keeps_the_paths_that_it_was_prepared_with(node):
    node.drm(node.pci("0000:03:00.0", "8086:56a5"), 1)
    rig = Rig(node)
    try:
        rig.allocate("a", *rig.start(named("drm", "/dev/dri/card0"), devices=1))
        rig.prepare("a")
        wanted = {"/dev/dri/card0": (226, 1), "/dev/dri/renderD129": (226, 129)}
        assert rig.nodes("a") == wanted
        node.kill()
        next(rig.cdi.iterdir()).unlink()
        rig.start(named("drm", "/dev/gpu"))
        assert until(lambda: rig.nodes("a")) == wanted
    finally:
        rig.hang_up()
        rig.api.close()


@pytest.fixture
def busy_udev(node):
    """While it has a queue, the agent waits longer than these tests do."""
    node.at("/run/udev/data/+pci:0").touch()
    node.at("/run/udev/queue").touch()
    return node.at("/run/udev/data/c188:0")


@pytest.mark.parametrize("early", [None, "E:ID_PROCESSING=1\n"])
def test_node_is_withheld_until_udev_has_written_its_record(node, busy_udev, early):
    if early:
        busy_udev.write_text(early)
    node.start(matching("stick", subsystem="tty"))
    node.plug("1-1", "10c4:ea60", 4, 0)
    until(lambda: "waiting for udev to set up /dev/ttyUSB0" in node.skipped())
    node.offers(stick=0)
    busy_udev.write_text("V:1\n")
    node.offers(stick=1)


def test_record_of_the_last_device_with_that_number_does_not_count(node, busy_udev):
    need_root()
    busy_udev.write_text("V:1\n")
    node.plug("1-1", "10c4:ea60", 4, 0)
    tty = node.at("/dev/ttyUSB0")
    until(lambda: tty.chmod(0o600) or tty.stat().st_ctime_ns > busy_udev.stat().st_ctime_ns)
    node.start(matching("stick", subsystem="tty"))
    until(lambda: "waiting for udev" in node.skipped())
    busy_udev.write_text("V:1\n")
    node.offers(stick=1)


@pytest.mark.slow
def test_udev_that_never_finishes_only_delays_a_node(node):
    node.at("/run/udev/data/+pci:0").touch()
    node.plug("1-1", "10c4:ea60", 4, 0)
    node.start(matching("stick", subsystem="tty"))
    until(lambda: node.kubelet.free("devic.es/stick"), 30)


def test_holders_get_a_replugged_node_only_once_udev_is_done(node, config, busy_udev):
    busy_udev.touch()
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    config.start(live(), matching("stick", count=2, subsystem="tty"))
    reply, link = admit(node, "radio"), Path(admit(node, "stick", "b")["devices"][0]["host_path"])
    node.unplug("1-1")
    node.plug("1-1", "10c4:ea60", 5, 3, serial="A1")
    until(lambda: "waiting for udev to set up /dev/ttyUSB3" in node.skipped())
    sees(reply, {})
    until(lambda: not link.is_symlink())
    assert "waiting for udev" in node.skipped()
    node.at("/run/udev/data/c188:3").touch()
    sees(reply, {"/dev/radio/tty": (188, 3)})
    until(link.is_symlink)


@pytest.mark.parametrize("flags", [(), ("--portable",)])
def test_live_node_goes_while_the_scan_is_stuck(node, config, flags):
    stall = Stall(node)
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    node.start(live(), *config.flags, *flags, env=stall.env)
    reply = admit(node, "radio")
    assert seen(reply)
    stall.on("/sys")
    # Another stick takes the number, and on some file systems would take the inode too.
    node.at("/dev/ttyUSB0").rename(node.at("/gone"))
    node.mknod("/dev/ttyUSB0", 188, 0)
    sees(reply, {})


def test_live_files_lie_where_runtimes_do_not_look_and_have_the_label_of_containers(node, config):
    need_root()
    node.plug("1-1", "10c4:ea60", 4, 0)
    config.start(live())
    reply = admit(node, "radio")
    assert all(".udev" in Path(each["host_path"]).parts for each in reply["devices"] + reply["mounts"])
    folder = Path(reply["mounts"][0]["host_path"])
    for path in (folder, folder / "tty"):
        assert b":container_file_t:s0" in os.getxattr(path, "security.selinux")


def test_live_holder_of_an_earlier_release_keeps_its_folder(node, config):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    rig = Rig(node)
    try:
        rig.allocate("a", *rig.start(live(), *config.flags, devices=1))
        rig.prepare("a")
        node.kill()
        record = rig.home / "claim-uid-a.json"
        record.write_text(record.read_text().replace("/.udev", ""))
        shutil.rmtree(node.dir / "live"), shutil.rmtree(rig.cdi)
        rig.start(live(), *config.flags)
        mounts = until(lambda: rig.edits("a"))["r"]["mounts"]
        reply = {
            "mounts": [{"host_path": each["hostPath"], "container_path": each["containerPath"]} for each in mounts]
        }
        assert ".udev" not in str(reply)
        node.unplug("1-1")
        node.plug("1-1", "10c4:ea60", 5, 3, serial="A1")
        sees(reply, {"/dev/radio/tty": (188, 3)})
        assert not rig.warnings()
    finally:
        rig.hang_up()
        rig.api.close()
