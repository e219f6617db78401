"""What a container would see and may open, going by its reply and the files below --live-dir."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from tests.support.dra import Rig
from tests.support.host import REAL_NODES
from tests.support.kubelet import grpc
from tests.support.live import NAME, admitted, live, may_open, seen, sees
from tests.support.needs import need
from tests.support.waiting import until


@pytest.fixture
def reply(node, config):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    return admitted(node, config, live())


def replug(node, reply, tty=3):
    """Another stick takes the old number."""
    node.unplug("1-1")
    sees(reply, {})
    node.plug("1-3", "10c4:ea60", 8, 0, serial="OTHER")
    node.plug("1-4", "10c4:ea60", 9, tty, serial="A1")
    sees(reply, {"/dev/radio/tty": (188, tty)})


def test_reply_has_rules_for_the_range_and_nodes_of_the_device_alone(node, reply):
    assert seen(reply) == {"/dev/radio/tty": (188, 0)}
    assert may_open(reply) == {(major, minor) for major, size in ((166, 32), (188, 64)) for minor in range(size)}
    assert all(mount["read_only"] for mount in reply["mounts"])
    # The runtime makes no node where a file is.
    cover = next(mount for mount in reply["mounts"] if mount["container_path"] != "/dev/radio")
    taken = {f"{cover['container_path']}/{name}" for name in os.listdir(cover["host_path"])}
    assert {device["container_path"] for device in reply["devices"]} == taken
    assert reply["envs"]["DEVICES_RADIO"] == reply["envs"]["DEVICE_RADIO_PATH"] == "/dev/radio/tty"
    replug(node, reply)


def test_node_has_the_hosts_mode_and_group_and_anybody_may_enter_its_folder(node, config):
    node.plug("1-1", "10c4:ea60", 4, 0)
    node.forks = False
    mask = os.umask(0o077)
    try:
        folder = Path(admitted(node, config, live())["mounts"][0]["host_path"])
    finally:
        os.umask(mask)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o755
    group = 20 if REAL_NODES else os.getgid()
    os.chown(node.at("/dev/ttyUSB0"), -1, group)
    node.at("/dev/ttyUSB0").chmod(0o664)
    until(lambda: (stat.S_IMODE((info := os.lstat(folder / "tty")).st_mode), info.st_gid) == (0o664, group))


def test_away_device_is_shown_as_away_and_stays_healthy_for_its_holder_alone(node, reply):
    node.unplug("1-1")
    (device,) = until(lambda: [each for each in node.status()["devices"] if not each["present"]])
    assert (device["health"], device["live"], device["healAfter"]) == ("Healthy", True, 60)
    node.kubelet.restart()
    until(lambda: node.kubelet.lists.get(NAME) == {reply["ids"][0]: "Healthy"})
    node.plug("1-1", "10c4:ea60", 5, 2, serial="A1")
    until(lambda: node.status()["devices"][0]["present"])
    assert node.status()["devices"][0]["renumbered"] is None
    node.unplug("1-1")
    node.kubelet.finished.add("a")
    until(lambda: node.kubelet.lists[NAME] == {})


def test_bound_folder_outlasts_a_restart_and_drops_what_left_meanwhile(node, config, reply):
    folder = os.open(reply["mounts"][0]["host_path"], os.O_RDONLY)
    node.kill()
    node.unplug("1-1")
    node.plug("1-3", "10c4:ea60", 8, 0, serial="OTHER")
    config.start()
    until(lambda: not os.listdir(folder))
    node.plug("1-4", "10c4:ea60", 9, 3, serial="A1")
    until(lambda: os.listdir(folder) == ["tty"])
    os.close(folder)


@pytest.mark.parametrize("plugged", [True, False])
def test_all_is_there_again_before_the_first_list_after_a_reboot(node, config, reply, plugged):
    rules, at_first_list, take = may_open(reply), [], node.kubelet.take
    node.kill()
    shutil.rmtree(node.dir / "live")
    node.forget_hardware()
    if plugged:
        node.plug("1-1", "10c4:ea60", 2, 1, serial="A1")

    def look(*arguments):
        folders = all(os.path.isdir(mount["host_path"]) for mount in reply["mounts"])
        at_first_list.append(folders and (seen(reply), may_open(reply)))
        take(*arguments)

    node.kubelet.take = look
    config.start()
    assert until(lambda: node.kubelet.healthy(NAME)) == set(reply["ids"])
    assert at_first_list[0] == ({"/dev/radio/tty": (188, 1)} if plugged else {}, rules)


@pytest.mark.parametrize("how", ["reload", "restart"])
@pytest.mark.parametrize(
    "edited",
    [
        live(how=False, mount_path=None),
        live(mount_path="/dev/other/name"),
        live(subsystem="tty", vendor="1a86"),
        live("renamed"),
    ],
    ids=["not live", "moved", "another match", "renamed"],
)
def test_running_container_keeps_its_folder_through_an_edit(node, config, reply, how, edited):
    until(lambda: list(node.state.glob("held/*.json")))
    config.change(how, edited)
    assert seen(reply) == {"/dev/radio/tty": (188, 0)}
    assert not node.kubelet.free(f"devic.es/{edited['name']}")
    replug(node, reply)


def test_checkpoint_alone_leads_to_the_hardware(node, config, reply):
    node.kill()
    shutil.rmtree(node.state)
    config.start(live("renamed"))
    until(lambda: node.kubelet.lists.keys() == {NAME, "devic.es/renamed"})
    assert not node.kubelet.free("devic.es/renamed")
    replug(node, reply)


@pytest.mark.parametrize("meanwhile", ["running", "down", "resource removed"])
def test_nothing_is_left_when_the_holder_ends(node, config, reply, meanwhile):
    if meanwhile == "resource removed":
        config.change("reload")
    if meanwhile == "down":
        node.kill()
    node.kubelet.finished.add("a")
    if meanwhile == "down":
        config.start()
    until(lambda: not os.listdir(node.dir / "live"), 40)


def test_unreadable_checkpoint_costs_no_container_its_folder(node, config, reply):
    node.kill()
    node.kubelet.garbage = "{"
    node.kubelet.write_checkpoint()
    node.plug("1-2", "10c4:ea60", 5, 1, serial="A2")
    config.start()
    node.offers(radio=1)
    second = node.kubelet.admit("b", NAME)
    node.unplug("1-2")
    sees(second, {})
    assert seen(reply) == {"/dev/radio/tty": (188, 0)}


def test_each_of_two_units_keeps_its_name(node, config):
    for number in (0, 1):
        node.plug(f"1-{number + 1}", "10c4:ea60", 4 + number, number, serial=f"A{number}")
    reply = admitted(node, config, live(), size=2)
    names = {minor: path for path, (_, minor) in seen(reply).items()}
    assert (
        set(names.values()) == set(reply["envs"]["DEVICES_RADIO"].split(",")) == {"/dev/radio/tty", "/dev/radio/tty-2"}
    )
    node.unplug("1-1")
    node.unplug("1-2")
    sees(reply, {})
    node.plug("1-2", "10c4:ea60", 7, 0, serial="A1")
    sees(reply, {names[1]: (188, 0)})
    node.plug("1-1", "10c4:ea60", 8, 1, serial="A0")
    sees(reply, {names[1]: (188, 0), names[0]: (188, 1)})


def test_init_container_keeps_its_folder_when_the_app_gets_more(node, config):
    for number in (0, 1):
        node.plug(f"1-{number + 1}", "10c4:ea60", 4 + number, number, serial=f"A{number}")
    config.start(live())
    node.offers(radio=2)
    ids = sorted(node.kubelet.free(NAME))
    init = node.kubelet.admit("a", NAME, ids[0], init=True)
    app = node.kubelet.allocate(NAME, *ids)
    assert (len(seen(init)), len(seen(app))) == (1, 2)


def test_standing_device_is_offered_with_no_hardware_and_holds_every_match(node, config):
    reply = admitted(node, config, live(how="all", mount_path=None))
    assert (seen(reply), reply["envs"]["DEVICE_RADIO_PATH"]) == ({}, "/dev/live/radio/tty")
    (device,) = node.status()["devices"]
    assert (device["live"], device["healAfter"]) == ("all", None)
    node.plug("1-1", "10c4:ea60", 4, 0)
    sees(reply, {"/dev/live/radio/tty": (188, 0)})
    node.plug("1-3", "1a86:7523", 6, 2)
    node.plug("1-2", "10c4:ea60", 5, 1)
    sees(reply, {"/dev/live/radio/tty": (188, 0), "/dev/live/radio/tty-2": (188, 1)})
    node.unplug("1-1")
    sees(reply, {"/dev/live/radio/tty-2": (188, 1)})
    config.change("restart", live("renamed", how="all"))
    node.plug("1-4", "10c4:ea60", 7, 4)
    sees(reply, {"/dev/live/radio/tty": (188, 4), "/dev/live/radio/tty-2": (188, 1)})
    assert not node.kubelet.free("devic.es/renamed")


def test_coral_shows_its_new_address_and_no_neighbour(node, config):
    node.plug("1-1", "1a6e:089a", 4)
    node.plug("1-2", "0781:5581", 5)
    reply = admitted(node, config, {"name": "coral", "preset": "coral-usb", "live": True})
    assert seen(reply) == {"/dev/bus/usb/001/004": (189, 3)}
    node.unplug("1-1")
    node.plug("1-1", "18d1:9302", 6)
    sees(reply, {"/dev/bus/usb/001/006": (189, 5)})
    assert (189, 5) in may_open(reply)


def test_extra_device_inside_a_live_folder_is_put_there(node, config):
    node.mknod("/dev/snd/timer", 116, 33)
    card = node.sysfs(f"{node.plug('1-1', '0d8c:0014', 4)}/sound/card1", "class/sound")
    node.sysfs(f"{card}/controlC1", "class/sound", "snd/controlC1", numbers=(116, 7))
    reply = admitted(node, config, {"name": "sound", "preset": "sound", "live": True})
    assert seen(reply) == {"/dev/snd/controlC1": (116, 7), "/dev/snd/timer": (116, 33)}
    # The runtime could not make it in a read-only folder.
    assert not [device for device in reply["devices"] if device["container_path"].startswith("/dev/snd")]


def test_node_outside_the_range_is_told_of(node, reply):
    node.unplug("1-1")
    node.plug("1-1", "10c4:ea60", 5, 200, serial="A1")
    (warning,) = until(lambda: node.status()["warnings"])
    assert "188:200" in warning and "replace the pod" in warning


def test_folder_on_a_nodev_file_system_offers_nothing_and_says_why(node):
    need(REAL_NODES, "root, to mount")
    node.plug("1-1", "10c4:ea60", 4, 0)
    (folder := node.dir / "live").mkdir()
    launcher = ["unshare", "-m", "sh", "-c", f'mount -t tmpfs -o nodev none {folder} && exec "$@"', "-"]
    node.start(live(), "--live-dir", folder, launcher=launcher)
    node.offers(radio=0)
    (skip,) = node.status()["skipped"]
    assert "mounted nodev" in skip["reason"] and "--live-dir" in skip["remedy"]


def test_folder_that_cannot_be_written_refuses_one_pod_and_then_offers_nothing_until_it_can(node, config, reply):
    node.plug("1-2", "10c4:ea60", 5, 1, serial="B1")
    node.offers(radio=1)
    home = Path(reply["mounts"][0]["host_path"]).parent
    shutil.rmtree(home)
    home.touch()
    with pytest.raises(grpc.RpcError, match="cannot write the live folders"):
        node.kubelet.admit("b", NAME)
    assert [claim["id"] for claim in node.claims()] == reply["ids"]
    until(lambda: node.kubelet.lists[NAME] == {reply["ids"][0]: "Unhealthy"})
    assert "cannot write the live folders" in node.skipped()
    home.unlink()

    def is_mended_on_a_busy_node():
        node.plug("1-3", "10c4:ea60", 6, 2, serial="C1")
        node.status()
        node.unplug("1-3")
        return seen(reply) == {"/dev/radio/tty": (188, 0)}

    until(is_mended_on_a_busy_node, every=0.005)
    node.offers(radio=1)
    assert seen(node.kubelet.admit("b", NAME)) == {"/dev/radio/tty": (188, 1)}


def test_under_dra_the_spec_stays_while_the_folder_follows(node, config):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    rig = Rig(node)
    try:
        (device,) = rig.start(live(), *config.flags, devices=1)
        rig.allocate("a", device)
        assert isinstance(rig.prepare("a")[0], list)
        edits = rig.edits("a")["r"]
        reply = {
            "mounts": [{"host_path": m["hostPath"], "container_path": m["containerPath"]} for m in edits["mounts"]]
        }
        assert seen(reply) == {"/dev/radio/tty": (188, 0)}
        assert (188, 3) in rig.nodes("a").values()
        assert edits["env"]["DEVICES_REQUEST_R"] == "/dev/radio/tty"
        node.unplug("1-1")
        sees(reply, {})
        node.kill()
        shutil.rmtree(node.dir / "live")
        shutil.rmtree(rig.cdi)
        rig.start(live(), *config.flags)
        assert isinstance(rig.prepare("a")[0], list)
        assert [rig.edits("a")["r"][key] for key in ("mounts", "deviceNodes")] == [
            edits["mounts"],
            edits["deviceNodes"],
        ]
        node.plug("1-4", "10c4:ea60", 9, 3, serial="A1")
        sees(reply, {"/dev/radio/tty": (188, 3)})
        assert rig.unprepare("a") == [""]
        until(lambda: not os.listdir(node.dir / "live"))
    finally:
        rig.hang_up()
        rig.api.close()


@pytest.mark.parametrize(
    ("resource", "message"),
    [
        (live(mount_path="/dev/radio"), "give it a folder of its own, such as /dev/radio/tty"),
        (live(mount_path="/dev/../radio/tty"), "plain absolute path"),
        (live(subsystem="block"), "for the subsystem block they cannot be known"),
        (live(driver="cp210x"), "for a match with no subsystem or vendor"),
        (live(subsystem="input"), "keep their usual paths in /dev/input"),
        (live(how="sometimes"), "expected true, false or all"),
        ({"preset": "fuse", "live": True}, "only for a group that picks nodes with match"),
        (live(how="all") | {"probes": ["usb"]}, "nothing to probe"),
    ],
)
def test_config_that_cannot_work_is_refused(node, resource, message):
    result = node.run("check", resource)
    assert result.returncode != 0
    assert message in result.stderr


def test_two_resources_with_one_folder_in_the_config_get_a_warning(node):
    result = node.run("check", live(), live("printer", mount_path="/dev/radio/other"))
    assert "devic.es/radio binds /dev/radio too" in result.stdout + result.stderr


def test_preset_that_has_probes_or_a_mount_path_can_be_live(node):
    node.plug("1-1", "1cf1:0030", 4, 0)
    found = node.discover({"preset": "zigbee", "live": True}, {"preset": "video", "live": "all"})
    assert [(each["resource"], each["live"]) for each in found["devices"]] == [
        ("devic.es/zigbee", True),
        ("devic.es/video", "all"),
    ]
