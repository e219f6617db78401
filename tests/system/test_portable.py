"""What a portable container would find, going by its reply and the files that the agent keeps."""

import os
import shutil
import stat
import subprocess

import pytest

from tests.support.container import device_files, follow, leads_to
from tests.support.needs import need_root
from tests.support.node import matching, paths
from tests.support.portable import BY_ID, admit, files, plug
from tests.support.waiting import until

STICK = {"name": "stick", "groups": [{"match": {"subsystem": "tty", "serial": "A1"}, "mountPath": "/dev/zigbee"}]}
LIVE_STICK = {"name": "stick", "live": True, "groups": [{"match": {"subsystem": "tty", "serial": "A1"}}]}
GPU, SOUND = matching("gpu", subsystem="drm"), matching("sound", subsystem="sound")


@pytest.fixture
def config(config):
    need_root()
    return config


def opens(reply):
    """The numbers of the nodes that any user may open. None while a folder is being changed."""
    try:
        found = {path: target.lstat() for path, file in files(reply).items() if (target := follow(file))}
    except FileNotFoundError:
        return None
    anybodys = {path: info.st_rdev for path, info in found.items() if info.st_mode == stat.S_IFCHR | 0o666}
    return {path: (os.major(numbers), os.minor(numbers)) for path, numbers in anybodys.items()}


def records(reply):
    try:
        return {file.name: file.read_text() for path, file in files(reply).items() if "/udev/data/" in path}
    except FileNotFoundError:
        return {}


def as_reply(edits):
    mounts = [{"host_path": each["hostPath"], "container_path": each["containerPath"]} for each in edits["mounts"]]
    return {"devices": [], "mounts": mounts}


def gpus(node, *numbers):
    for number in numbers:
        node.drm(node.pci(f"0000:0{number}:00.0", f"8086:000{number}"), number)


def test_stick_has_all_its_names_and_only_its_own_records(node, config):
    plug(node, 0), plug(node, 1, "B2", "1-2")
    node.at("/run/udev/data/+usb:usb1").write_text("E:HUB=1\n")
    config.start(STICK, portable=True)
    reply = admit(node, "stick")
    assert opens(reply) == dict.fromkeys(("/dev/zigbee", "/dev/ttyUSB0", BY_ID), (188, 0))
    assert records(reply) == {name: node.at(f"/run/udev/data/{name}").read_text() for name in ("c188:0", "c189:3")}
    assert "/run/udev/tags/systemd/c188:0" in files(reply)
    assert all(mount["read_only"] for mount in reply["mounts"])
    assert node.status()["devices"][0]["portable"] and node.claims()[0]["portable"]
    assert not node.at("/dev/ttyUSB0").stat().st_mode & stat.S_IRWXO
    for file in files(reply).values():
        home = node.state / "portable" / file.relative_to(node.state / "portable").parts[0]
        assert (stat.S_IMODE(home.stat().st_mode), home.stat().st_uid) == (0o700, 0)


@pytest.mark.parametrize("how", ["reload", "restart"])
@pytest.mark.parametrize("edit", [STICK | {"portable": False}, matching("other", subsystem="input")])
def test_holder_follows_a_replug_whatever_the_config_says_since(node, config, how, edit):
    plug(node, 0)
    config.start(STICK, portable=True)
    reply = admit(node, "stick")
    config.change(how, edit)
    node.unplug("1-1")
    until(lambda: opens(reply) == {} == records(reply))
    plug(node, 0, "B2", "1-2"), plug(node, 3)
    until(lambda: opens(reply) == dict.fromkeys(("/dev/zigbee", "/dev/ttyUSB0", BY_ID), (188, 3)))
    # The container lacks ttyUSB3.
    until(lambda: records(reply).get("c188:3", "").endswith("E:DEVNAME=/dev/zigbee\n"))
    node.kubelet.finished.add("a")
    until(lambda: not node.claims() and not os.listdir(node.state / "portable"), 30)


def test_holder_from_before_keeps_its_link_and_the_next_is_portable(node, config):
    plug(node, 0)
    shared = {"name": "stick", "groups": [STICK["groups"][0] | {"count": 2}]}
    config.start(shared)
    before = admit(node, "stick")
    config.change("reload", shared, portable=True)
    assert opens(admit(node, "stick", "b"))["/dev/zigbee"] == (188, 0)
    node.unplug("1-1"), plug(node, 3)
    until(lambda: leads_to(files(before)["/dev/zigbee"]) == "/dev/ttyUSB3")
    assert not node.status()["warnings"]


def test_after_a_reboot_the_copies_are_right_before_the_first_list(node, config):
    plug(node, 0)
    config.start(STICK, portable=True)
    reply, seen, take = admit(node, "stick"), [], node.kubelet.take
    node.kill()
    node.forget_hardware()
    plug(node, 0, "B2", "1-2"), plug(node, 1)
    node.kubelet.take = lambda *args: (seen.append(opens(reply)), take(*args))
    config.start()
    assert until(lambda: seen)[0]["/dev/zigbee"] == (188, 1)


@pytest.mark.parametrize(("numbers", "first"), [((1, 2), None), ((0, 1), 128)])
def test_first_gpu_is_renderD128_unless_that_is_anothers_own_name(node, config, numbers, first):
    gpus(node, *numbers)
    config.start(GPU, portable=True)
    reply = admit(node, "gpu", size=2)
    first = first or int(reply["envs"]["DEVICE_GPU_PATH"].split(",")[0][-3:])
    own = {f"/dev/dri/renderD{128 + number}": (226, 128 + number) for number in numbers}
    assert {path: each for path, each in opens(reply).items() if "render" in path} == own | {
        "/dev/dri/renderD128": (226, first)
    }


def test_two_resources_in_one_container_agree_on_the_paths_that_both_name(node, config):
    gpus(node, 0, 1)
    node.at("/run/udev/data/c226:128").write_text("E:ID_PATH=zero\n")
    node.at("/run/udev/data/c226:129").write_text("E:ID_PATH=one\n")
    config.start(paths("alias", "/dev/dri/renderD129"), paths("own", "/dev/dri/renderD128"), portable=True)
    alias, own = admit(node, "alias"), admit(node, "own")
    until(lambda: opens(alias) == {"/dev/dri/renderD128": (226, 128), "/dev/dri/renderD129": (226, 129)})
    until(lambda: records(alias).keys() == records(own).keys() == {"c226:128", "c226:129"})


def test_camera_is_video0_and_extras_and_folders_are_open_too(node, config):
    node.child(node.plug("1-1", "046d:0843", 4), "video4linux", "video2", numbers=(81, 2), index=0)
    node.mknod("/dev/heap/a", 60, 200), node.mknod("/dev/heap/b", 60, 201)
    config.start(matching("camera", subsystem="video4linux") | {"extraDevices": [{"path": "/dev/heap"}]}, portable=True)
    reply = admit(node, "camera")
    heap = {"/dev/heap/a": (60, 200), "/dev/heap/b": (60, 201)}
    assert opens(reply) == {"/dev/video0": (81, 2), "/dev/video2": (81, 2), **heap}
    # The container can still start.
    node.at("/dev/heap/b").unlink()
    until(lambda: "/dev/heap/b" not in opens(reply) and files(reply)["/dev/heap/b"].exists())


def test_path_leads_to_no_other_stick_while_the_agent_is_down(node, config):
    plug(node, 0)
    node.link(BY_ID, "/dev/ttyUSB0")
    config.start(paths("stick", BY_ID), portable=True)
    reply = admit(node, "stick")
    assert device_files(node, reply)
    node.kill()
    node.unplug("1-1")
    node.plug("1-1", "0403:6001", 9, 0)
    assert not device_files(node, reply)


def test_links_that_would_break_the_container_are_left_out(node, config):
    plug(node, 0)
    links = ("gps0", "../etc/passwd", "zigbee/below", "pts/0", "char/188:0", "/abs")
    node.at("/run/udev/data/c188:0").write_text("".join(f"S:{link}\n" for link in links) + "G:../../x\n")
    config.start(STICK, portable=True)
    reply = admit(node, "stick")
    assert opens(reply).keys() == {"/dev/zigbee", "/dev/ttyUSB0", "/dev/gps0"}
    assert "/run/udev/tags" not in files(reply)


@pytest.mark.slow
def test_real_paths_keep_the_hosts_nodes_and_a_resource_can_opt_out(node, config):
    plug(node, 0), gpus(node, 1)
    config.start(STICK | {"realPaths": True}, GPU | {"portable": False}, portable=True)
    stick, gpu = admit(node, "stick"), admit(node, "gpu", "b")
    assert [(each["host_path"], each["container_path"]) for each in stick["devices"]] == [("/dev/ttyUSB0",) * 2]
    assert "c188:0" in records(stick)
    assert files(gpu).keys() == {"/dev/dri/card1", "/dev/dri/renderD129"}


def test_resource_whose_copies_cannot_be_made_is_withheld(node, config):
    plug(node, 0)
    node.state.mkdir()
    (node.state / "portable").touch()
    config.start(STICK, portable=True)
    with pytest.raises(Exception, match="cannot write the files of"):
        admit(node, "stick")
    node.offers(stick=0)
    (node.state / "portable").unlink()
    assert opens(admit(node, "stick"))


def card(node, number, id="Device"):
    node.sound_card(node.plug("1-1", "0d8c:0014", 4), number, id=id)


def reboot_with_card(node, number, id="Device"):
    node.kill()
    node.forget_hardware()
    card(node, number, id)


@pytest.mark.parametrize("live", [False, True])
def test_holder_keeps_its_card_for_as_long_as_that_keeps_its_id(node, config, live):
    card(node, 1)
    config.start(SOUND | {"live": live}, portable=True)
    reply = admit(node, "sound")
    assert reply["envs"]["ALSA_CARD"] == "Device"
    for id, outdated in (("Device", False), ("Device_1", True)):
        reboot_with_card(node, 2, id)
        config.start()
        assert [claim["outdated"] for claim in until(node.claims)] == [outdated]
        assert device_files(node, reply).keys() == {"/dev/snd/controlC2", "/dev/snd/pcmC2D0p"}


@pytest.mark.parametrize("live", [True, "all"])
def test_live_stick_has_its_link_and_its_record_through_a_replug(node, config, live):
    plug(node, 0)
    config.start(LIVE_STICK | {"live": live}, portable=True)
    reply = admit(node, "stick")
    assert opens(reply) == dict.fromkeys(("/dev/live/stick/tty", BY_ID), (188, 0))
    node.unplug("1-1")
    until(lambda: opens(reply) == {} == records(reply))
    assert "/run/udev/data" in files(reply)
    plug(node, 3)
    until(
        lambda: opens(reply) == dict.fromkeys(("/dev/live/stick/tty", BY_ID), (188, 3)) and "c188:3" in records(reply)
    )
    assert opens(reply)[records(reply)["c188:3"].rpartition("E:DEVNAME=")[2].strip()] == (188, 3)


def test_live_folder_of_links_has_those_of_the_containers_other_stick(node, config):
    """The runtime could not make that one in a read-only folder."""
    plug(node, 0), plug(node, 1, "B2", "1-2")
    config.start(LIVE_STICK, matching("other", subsystem="tty", serial="B2"), portable=True)
    reply, _ = admit(node, "stick"), admit(node, "other")
    until(lambda: (opens(reply) or {}).get(BY_ID.replace("A1", "B2")) == (188, 1))


def test_live_gpu_is_renderD128(node, config):
    gpus(node, 1)
    config.start(GPU | {"live": True}, portable=True)
    assert opens(admit(node, "gpu")) == {
        "/dev/dri/card1": (226, 1),
        **dict.fromkeys(("/dev/dri/renderD128", "/dev/dri/renderD129"), (226, 129)),
    }


def test_bound_video0_never_opens_another_camera(node, config):
    def plug_camera(number):
        interface = node.plug("1-1", "046d:0843", 4, serial="C")
        node.child(interface, "video4linux", f"video{number}", numbers=(81, number), index=0)

    plug_camera(2)
    config.start(matching("camera", subsystem="video4linux") | {"live": True}, portable=True)
    reply = admit(node, "camera")
    bound = os.open(files(reply)["/dev/video0"], os.O_PATH)
    for number, mode in ((2, 0o666), (4, 0)):
        node.unplug("1-1")
        until(lambda: opens(reply) == {})
        assert stat.S_IMODE(os.fstat(bound).st_mode) == 0
        plug_camera(number)
        until(lambda number=number: (opens(reply) or {}).get("/dev/video0") == (81, number))
        assert stat.S_IMODE(os.fstat(bound).st_mode) == mode
    os.close(bound)


def test_dra_spec_has_the_names_the_mode_and_the_records(node, config, rig):
    plug(node, 0)
    (device,) = rig.start(STICK, "--portable", *config.flags, devices=1)
    rig.allocate("a", device)
    assert isinstance(rig.prepare("a")[0], list)
    assert rig.nodes("a") == dict.fromkeys(("/dev/zigbee", "/dev/ttyUSB0", BY_ID), (188, 0))
    assert {each["fileMode"] for each in rig.edits("a")["r"]["deviceNodes"]} == {0o666}
    reply = as_reply(rig.edits("a")["r"])
    assert records(reply).keys() == {"c188:0", "c189:3"}
    node.kill()
    node.unplug("1-1"), plug(node, 3)
    rig.start(STICK, *config.flags)
    until(lambda: rig.nodes("a").get("/dev/ttyUSB3") == rig.nodes("a").get("/dev/zigbee") == (188, 3))
    until(lambda: records(reply).keys() == {"c188:3", "c189:6"})
    assert rig.unprepare("a") == [""]
    until(lambda: not os.listdir(node.state / "portable"))


def test_dra_holder_gets_its_renumbered_card_with_no_new_pod(node, config, rig):
    card(node, 1)
    (device,) = rig.start(SOUND, "--portable", devices=1)
    rig.allocate("a", device)
    rig.prepare("a")
    reboot_with_card(node, 2)
    shutil.rmtree(rig.cdi)
    rig.start(SOUND, "--portable")
    assert until(lambda: rig.nodes("a")).keys() == {"/dev/snd/controlC2", "/dev/snd/pcmC2D0p"}
    assert rig.edits("a")["r"]["env"]["ALSA_CARD"] == "Device"
    assert [claim["outdated"] for claim in node.claims()] == [False]


def test_dra_alias_leaves_another_requests_own_name_alone(node, config, rig):
    gpus(node, 0, 1)
    rig.allocate("a", *rig.start(GPU, "--portable", devices=2), requests=["one", "two"])
    rig.prepare("a")
    named = [
        nodes["/dev/dri/renderD128"]
        for each in ("one", "two")
        if "/dev/dri/renderD128" in (nodes := rig.nodes("a", each))
    ]
    assert named == [(226, 128)]


def test_dra_live_stick(node, config, rig):
    plug(node, 0)
    (device,) = rig.start(LIVE_STICK, "--portable", *config.flags, devices=1)
    rig.allocate("a", device)
    rig.prepare("a")
    reply = as_reply(rig.edits("a")["r"])
    assert opens(reply) == dict.fromkeys(("/dev/live/stick/tty", BY_ID), (188, 0))
    node.unplug("1-1"), plug(node, 3)
    until(
        lambda: opens(reply) == dict.fromkeys(("/dev/live/stick/tty", BY_ID), (188, 3)) and "c188:3" in records(reply)
    )


@pytest.mark.parametrize("when", ["from the start", "later"])
def test_a_read_only_state_folder_gives_no_pod_another_stick(node, when):
    need_root()
    plug(node, 0)
    node.state.mkdir()

    def make_read_only():
        enter = ["nsenter", "-t", str(node.agent.pid), "-m"]
        subprocess.run([*enter, "mount", "-o", "remount,bind,ro", node.state], check=True)

    mode = "ro" if when == "from the start" else "rw"
    bind = f'mount --bind -o {mode} {node.state} {node.state} && exec "$@"'
    node.start(matching("stick", subsystem="tty"), "--portable", launcher=["unshare", "-m", "sh", "-c", bind, "sh"])
    if when == "later":
        reply = admit(node, "stick")
        assert opens(reply)["/dev/ttyUSB0"] == (188, 0)
        until(lambda: list(node.state.glob("held/*.json")))
        until(lambda: make_read_only() or True, not_yet=(subprocess.CalledProcessError,))
        node.unplug("1-1")
        node.plug("1-1", "10c4:ea60", 9, 0, serial="B2")
        assert opens(reply) == {}
    until(lambda: "Read-only file system" in node.skipped())
    node.offers(stick=0)
