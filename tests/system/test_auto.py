"""`presets: [auto]`, and the key `auto` that it is made of."""

import json
from pathlib import Path

import pytest

from tests.support.edits import Config
from tests.support.host import REAL_NODES
from tests.support.needs import need
from tests.support.node import matching
from tests.support.nvml import Nvml, gpu
from tests.support.presets import by_resource
from tests.support.waiting import until

SONOFF = {"product": "Sonoff Zigbee 3.0 USB Dongle Plus", "serial": "AAAA01"}


def names(node):
    return {name.removeprefix("devic.es/") for name in node.kubelet.lists}


def test_a_device_for_one_is_offered_once_and_nothing_that_is_risky(crowded):
    crowded.vainfo(129, script="exit 1")
    crowded.drm(crowded.sysfs("/sys/devices/platform/mali", "bus/platform", driver="panfrost"), 1)
    crowded.child("/sys/devices/pci0000:00/0000:00:14.0/usb1/1-6", "dvb", "dvb/adapter1/frontend1")
    crowded.at("/dev/mpp_service").unlink()
    status = crowded.discover("--preset=auto")
    assert by_resource(status) == {
        "zigbee": ["ttyUSB0", "ttyUSB2"],
        "zwave": ["ttyUSB1", "ttyUSB3"],
        "serial": ["ttyUSB4", "ttyUSB5"],
        "dri": ["dri/renderD128"],
        "gpu": ["dri/renderD128", "dri/renderD129"],
        "amd-compute": ["dri/renderD128"],
        "coral-usb": ["bus/usb/001/008"],
        "coral-pcie": ["apex_0"],
        "hailo": ["h1x-0", "hailo0"],
        "npu": ["accel/accel0"],
        "amd-npu": ["accel/accel1"],
        "sound": ["snd/controlC0"],
        "rtl-sdr": ["bus/usb/001/007"],
        "dvb": ["dvb/adapter0/frontend0"],
        "fuse": ["fuse"],
        "tun": ["net/tun"],
        "kvm": ["kvm"],
    }
    assert {each["name"][9:] for each in status["resources"] if not each["parent"]} == by_resource(status).keys()
    live = [device["resource"] for device in status["devices"] if device["live"]]
    assert live == ["devic.es/coral-usb", "devic.es/rtl-sdr"]
    assert status["warnings"] == []


@pytest.mark.parametrize(
    ("entry", "offered"),
    [
        (matching("mine", subsystem="usb", port="1-1"), {"mine": ["bus/usb/001/004"], "serial": ["ttyUSB1"]}),
        ({"name": "serial", "count": 2}, {"zigbee": ["ttyUSB0"], "serial": ["ttyUSB1"]}),
        ({"name": "zigbee", "exclude": {"port": "1-1"}}, {"serial": ["ttyUSB1"]}),
        ({"name": "serial", "auto": True, "groups": []}, {"zigbee": ["ttyUSB0"]}),
        ({"preset": "serial"}, {"serial": ["ttyUSB0", "ttyUSB1"]}),
    ],
)
def test_entries_come_first_and_what_they_exclude_stays_with_the_host(node, entry, offered):
    node.plug("1-1", "10c4:ea60", 4, 0, **SONOFF)
    node.plug("1-2", "0403:6001", 5, 1)
    assert by_resource(node.discover("--preset=auto", entry)) == offered


@pytest.mark.slow
def test_a_name_comes_with_its_hardware_and_stays_for_its_holder(node):
    node.start("--preset=auto", "--boot-grace-seconds=0")
    assert node.get("/readyz") == (200, "ok\n")
    assert (names(node), node.status()["undecided"]) == (set(), [])
    assert not (node.dir / "live").exists()
    assert not Path(f"/proc/{node.agent.pid}/task/{node.agent.pid}/children").read_text()
    node.plug("1-1", "10c4:ea60", 4, 0, **SONOFF)
    node.plug("1-2", "0403:6001", 5, 1)
    node.offers(**{"zigbee": 1, "zigbee-sn-AAAA01": 1, "serial": 1})
    (id,) = node.kubelet.admit("a", "devic.es/zigbee")["ids"]
    until(lambda: [each for each in node.claims() if each["pod"]])
    node.unplug("1-1")
    node.unplug("1-2")
    node.offers(zigbee=0, serial=None)
    node.kill()
    node.start("--preset=auto", "--boot-grace-seconds=0")
    until(lambda: node.kubelet.lists.get("devic.es/zigbee") == {id: "Unhealthy"})
    node.kubelet.finished.add("a")
    until(lambda: node.status() and not names(node))
    assert [each["resource"] for each in node.status()["missing"]] == ["devic.es/zigbee"]


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_a_held_stick_is_given_to_nobody_else_as_it_changes_hands(node, how):
    node.plug("1-1", "0403:6001", 5, 1, serial="BBBB02")
    config = Config(node)
    config.write(presets=["serial"])
    config.start()
    node.offers(serial=1)
    (id,) = node.kubelet.admit("a", "devic.es/serial")["ids"]
    until(lambda: [each for each in node.claims() if each["pod"]])
    config.change(how, presets=["auto"])
    node.offers(**{"serial": 0, "serial-sn-BBBB02": 0})
    config.change(how, matching("meter", subsystem="tty", vendor="0403"), presets=["auto"])
    node.offers(meter=0)
    assert until(lambda: node.kubelet.lists.get("devic.es/serial")).keys() == {id}
    node.kubelet.finished.add("a")
    node.offers(meter=1, serial=None)


def test_a_live_coral_stays_in_its_pod_when_an_entry_takes_it(node):
    need(REAL_NODES, "mknod")
    node.plug("1-1", "1a6e:089a", 4)
    config = Config(node)
    config.write(presets=["auto"])
    config.start()
    node.offers(**{"coral-usb": 1})
    reply = node.kubelet.admit("a", "devic.es/coral-usb")
    assert "/dev/bus/usb/001/001" not in json.dumps(reply)
    config.change("reload", matching("mine", subsystem="usb", port="1-1"), presets=["auto"])
    node.unplug("1-1")
    node.plug("1-1", "18d1:9302", 9)
    until(lambda: [path for path in (node.dir / "live").rglob("009") if path.is_char_device()])
    node.offers(mine=0)


def test_nvidias_gpus_are_not_offered_by_their_render_nodes_too(node):
    nvml = Nvml(node.dir, gpu(0, "Tesla T4", 16))
    node.mknod("/dev/nvidiactl")
    node.mknod("/dev/nvidia0")
    node.vainfo(128, "H264High:VLD")
    node.drm(node.pci("0000:01:00.0", "10de:1eb8", driver="nvidia"), 0)
    assert by_resource(node.discover("--preset=auto", "--nvidia-library", nvml.library)) == {"nvidia": ["nvidia0"]}
    # Where the library cannot be had, the name is there to say so.
    status = node.discover("--preset=auto", "--nvidia-library=/nowhere")
    assert {each["resource"] for each in status["skipped"]} == {"devic.es/nvidia"}


def test_under_dra_a_pool_comes_with_its_hardware_and_a_claim_outlasts_a_restart(node, rig):
    rig.start("--preset=auto")
    until(lambda: node.get("/readyz")[0] == 200)
    node.plug("1-1", "10c4:ea60", 4, 0, **SONOFF)
    rig.allocate("a", *rig.offered(1))
    rig.prepare("a")
    assert rig.nodes("a") == {"/dev/zigbee": (188, 0)}
    node.kill()
    node.unplug("1-1")
    rig.start("--preset=auto")
    until(lambda: [each["pod"] for each in node.claims()] == ["a"])
    node.plug("1-1", "10c4:ea60", 5, 3, **SONOFF)
    until(lambda: rig.nodes("a") == {"/dev/zigbee": (188, 3)})
    assert rig.unprepare("a") == [""]
    node.unplug("1-1")
    until(lambda: not node.status()["resources"])
    rig.offered(0)


def test_check_needs_no_program_and_refuses_auto_as_one_preset(node):
    result = node.run("check", "--preset=auto", env={"PATH": str(node.bin), "DEVICE_AGENT_MOUNTS": ""})
    assert (result.returncode, result.stderr) == (0, "")
    assert "write presets: [auto]" in node.run("check", {"name": "all", "preset": "auto"}).stderr
