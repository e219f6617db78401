"""Matching on hosts that are as untidy as real ones."""

import pytest

from agent.model.facts import Gpu, Mig, Nvml
from tests.support.finding import found_by, found_with, nodes, reasons
from tests.support.host import Host
from tests.support.node import matching, paths


def links(found):
    return {node.entry.name: node.link for device in found.devices for node in device.nodes}


@pytest.mark.parametrize(
    ("ids", "manufacturer", "product", "preset"),
    [
        ("0403:6015", "dresden elektronik", "ConBee III", "zigbee"),
        ("0403:6015", "Electrolama", "zzh", "zigbee"),
        ("0403:6015", "FTDI", "ZiGate", "zigbee"),
        ("067b:2303", "zigate_PL2303", "USB-Serial Controller", "zigbee"),
        ("10c4:ea60", "Nabu Casa", "SkyConnect v1.0", "zigbee"),
        ("10c4:ea60", "SMLIGHT", "SMLIGHT SLZB-07p7", "zigbee"),
        ("10c4:ea60", "SONOFF", "SONOFF Dongle Max MG24", "zigbee"),
        ("10c4:ea60", "SONOFF", "SONOFF Dongle Lite MG21", "zigbee"),
        ("10c4:ea60", "SONOFF", "SONOFF Dongle Plus CC2674P10", "zigbee"),
        ("10c4:ea60", "Silicon Labs", "slae.sh cc2652rb stick - slaesh's iot stuff", "zigbee"),
        ("1a86:55d4", "ITEAD", "SONOFF Zigbee 3.0 USB Dongle Plus V2", "zigbee"),
        ("1a86:7523", "", "TubesZB", "zigbee"),
        ("1a86:7523", "", "ZigStar Stick", "zigbee"),
        ("2fe3:0100", "ZEPHYR", "Zigbee NCP", "zigbee"),
        ("303a:4001", "Nabu Casa", "ZBT-2", "zigbee"),
        ("0451:bef3", "Texas Instruments", "XDS110", "zigbee"),
        ("303a:4001", "Nabu Casa", "ZWA-2", "zwave"),
        ("10c4:ea60", "SONOFF", "SONOFF ZWave Dongle", "zwave"),
        ("10c4:ea60", "Silicon Labs", "CP2102N USB to UART Bridge Controller", None),
        ("0403:6015", "FTDI", "FT230X Basic UART", None),
        ("2fe3:0100", "ZEPHYR", "USB-DEV", None),
    ],
)
def test_a_stick_is_known_by_its_strings(host, ids, manufacturer, product, preset):
    host.plug("1-1", ids, 2, 0, manufacturer=manufacturer, product=product)
    assert [name for name in ("zigbee", "zwave") if found_by(host, name).devices] == ([preset] if preset else [])


def test_blanks_around_a_string_do_not_count_and_stay_in_the_id(host):
    host.plug("1-1", "051d:0002", 2, serial="3B01  ", product=" Back-UPS ")
    for keys in ({"serial": "3B01"}, {"serial": "3B01  "}, {"attributes": {"product": "Back-UPS"}}):
        (device,) = found_by(host, matching("ups", subsystem="usb", **keys)).devices
        assert device.seed == "match:usb:usb:051d:0002:serial:3B01  "


def test_sound_cards_on_one_parent(host):
    parent = host.sysfs("/sys/devices/platform/soc/audio", "bus/platform")
    host.sound_card(parent, 9, id="HDMI")
    assert [device.seed for device in found_by(host, "sound").devices] == [f"match:sound:{parent}"]
    host.sound_card(parent, 10, id="Headphones")
    both = found_by(host, "sound")
    assert nodes(both) == [["snd/pcmC9D0p", "snd/controlC9"], ["snd/pcmC10D0p", "snd/controlC10"]]
    assert [device.seed for device in both.devices] == [f"match:sound:{parent}:part:{n}" for n in (0, 1)]
    (picked,) = found_by(host, matching("it", subsystem="sound", attributes={"id": "Headphones"})).devices
    assert picked.seed == f"match:sound:{parent}"


def test_tuners_and_gpio_chips_on_one_parent(host):
    card = host.pci("0000:01:00.0", "14f1:8852")
    for n in (0, 1):
        host.sysfs(f"{card}/gpiochip{n}", "bus/gpio", f"gpiochip{n}")
        for name in ("dvr0", "frontend0"):
            host.sysfs(f"{card}/dvb/dvb{n}.{name}", "class/dvb", f"dvb/adapter{n}/{name}")
    assert nodes(found_by(host, "dvb")) == [[f"dvb/adapter{n}/dvr0", f"dvb/adapter{n}/frontend0"] for n in (0, 1)]
    assert nodes(found_by(host, "gpio")) == [["gpiochip0"], ["gpiochip1"]]
    assert nodes(found_by(host, matching("both", subsystem="gpio"))) == [["gpiochip0", "gpiochip1"]]


def test_a_whole_camera_has_its_metadata_nodes_and_the_others_keep_their_links(host):
    camera = host.plug("1-1", "8086:0b3a", 4, driver="uvcvideo")
    for index in range(4):
        host.child(camera, "video4linux", f"video{index}", index=index, name="Depth")
    whole = found_by(host, matching("it", vendor="8086"))
    assert nodes(whole) == [["video0", "video1", "video2", "video3", "bus/usb/001/004"]]
    assert [links(whole)[name][-8:] for name in ("video0", "video2")] == ["-video-0", "-video-1"]
    assert len(set(links(whole).values())) == 5
    assert nodes(found_by(host, matching("it", subsystem="video4linux"))) == [["video0", "video2"]]


def test_a_whole_pci_device_has_its_nodes_at_every_depth(host):
    card = host.pci("0000:00:02.0", "8086:46d1")
    host.child(card, "drm", "dri/card0")
    before = found_by(host, matching("it", vendor="8086"))
    host.child(host.sysfs(f"{card}/i2c-3", "bus/i2c"), "i2c-dev", "i2c-3")
    after = found_by(host, matching("it", vendor="8086"))
    assert nodes(after) == [["dri/card0", "i2c-3"]]
    assert (after.devices[0].seed, links(after)["card0"]) == (before.devices[0].seed, links(before)["card0"])


def on_controllers(folder, *controllers):
    """Each is a path and whether it has a stick with no serial, and twins with one."""
    host = Host(folder)
    for bus, (path, has_sticks) in enumerate(controllers, 1):
        hub = host.root_hub(f"/sys/devices/platform/{path}", bus)
        for n, strings in enumerate([{}, {"serial": "1"}, {"serial": "1"}] if has_sticks else [], 1):
            host.plug(f"{bus}-{n}", "1a86:7523", n + 1, 10 * bus + n, hub=hub, **strings)
    return host


def seeds(host, known=()):
    found, known = found_with(host, "serial", known=known)
    return [device.seed for device in found.devices], known


def test_sticks_keep_their_ids_when_their_controller_gets_another_number(host, tmp_path):
    first, known = seeds(on_controllers(tmp_path / "a", ("fc000000.usb/xhci-hcd.0.auto", True)))
    assert first[0] == "match:tty:usb:1a86:7523:port:/sys/devices/platform/fc000000.usb/xhci-hcd.0.auto/0002/1:00:1"
    rebooted = on_controllers(
        tmp_path / "b", ("fc400000.usb/xhci-hcd.0.auto", True), ("fc000000.usb/xhci-hcd.1.auto", True)
    )
    second, _ = seeds(rebooted, known)
    assert second[3:] == first
    assert len(set(second)) == 6


def test_controllers_that_differ_only_in_their_number_stay_apart(host, tmp_path):
    first, known = seeds(on_controllers(tmp_path / "a", ("xhci-hcd.0.auto", True), ("xhci-hcd.1.auto", False)))
    second, _ = seeds(on_controllers(tmp_path / "b", ("xhci-hcd.0.auto", False), ("xhci-hcd.1.auto", True)), known)
    assert set(first).isdisjoint(second)


@pytest.mark.parametrize(
    ("group", "left"),
    [
        ({"match": {"subsystem": "tty"}}, [["ttyUSB0"], ["ttyUSB2"]]),
        ({"paths": [{"path": "/dev/ttyUSB*"}]}, [["ttyUSB0"], ["ttyUSB2"]]),
        ({"usb": [{"vendor": "10c4", "product": "ea60"}]}, [["bus/usb/001/002", "bus/usb/001/004"]]),
        ({"paths": [{"path": "/dev/bus/usb", "expand": True}]}, [["bus/usb/001/002", "bus/usb/001/004"]]),
    ],
)
def test_exclude_in_each_kind_of_group(host, group, left):
    for n in range(3):
        host.plug(f"1-{n + 1}", "10c4:ea60", n + 2, n, serial=f"S{n}")
    found = found_by(host, {"name": "it", "groups": [group], "exclude": [{"serial": "S1"}, {"vendor": "0403"}]})
    assert nodes(found) == left
    (reason,) = reasons(found)
    assert reason.endswith(' is excluded by {serial: "S1"}')


def test_what_may_be_excluded_is_not_offered(host):
    host.plug("1-1", "10c4:ea60", 2, 0)
    host.at("/sys/bus/usb/devices/1-1/serial").mkdir()
    for match in ({"serial": "A"}, {"properties": {"ID_MODEL": "A"}}):
        found = found_by(host, paths("it", "/dev/ttyUSB0", exclude=match))
        assert (nodes(found), reasons(found)[0][:19]) == ([], "cannot tell whether")
    assert nodes(found_by(host, paths("it", "/dev/ttyUSB0", exclude={"serial": "A", "vendor": "0403"})))


@pytest.fixture
def nvml(host):
    gpus = []
    for n in range(3):
        host.mknod(f"/dev/nvidia{n}")
        host.drm(host.pci(f"0000:0{n}:00.0", "10de:1eb8", "nvidia"), n)
        gpus.append(Gpu(f"GPU-{n}", n, "T4", 2**34, "7.5", f"0000:0{n}:00.0"))
    return Nvml(tuple(gpus))


@pytest.mark.parametrize("match", [{"uuid": "GPU-1"}, {"port": "0000:01:00.0"}])
@pytest.mark.parametrize("group", [{"nvidia": "gpu"}, {"nvidia": "memory"}, {"match": {"subsystem": "drm"}}])
def test_one_gpu_is_kept_for_the_host(host, nvml, group, match):
    found = found_by(host, {"name": "it", "groups": [group], "exclude": match}, nvml=nvml)
    assert [device.attributes["pciAddress"] for device in found.devices] == ["0000:00:00.0", "0000:02:00.0"]


def test_a_gpu_is_picked_by_its_uuid(host, nvml):
    assert nodes(found_by(host, matching("it", uuid="GPU-2"), nvml=nvml)) == [["nvidia2"]]
    assert nodes(found_by(host, matching("it", subsystem="drm", uuid="GPU-2"), nvml=nvml))[0][0] == "dri/card2"
    assert 'no device matches {uuid: "GPU-9"}' in reasons(found_by(host, matching("it", uuid="GPU-9"), nvml=nvml))
    unanswered = found_by(host, matching("it", subsystem="drm") | {"exclude": {"uuid": "GPU-2"}})
    assert nodes(unanswered) == []


@pytest.mark.parametrize(("uuid", "left"), [("GPU-0", []), ("MIG-1", ["MIG-2"])])
def test_a_mig_instance_is_excluded_by_its_own_uuid_or_its_gpus(host, uuid, left):
    host.mknod("/dev/nvidia0")
    names = [f"gpu0/gi{n}/{part}access" for n in (1, 2) for part in ("", "ci0/")]
    host.at("/proc/driver/nvidia-caps/mig-minors").write_text("".join(f"{n} {i}\n" for i, n in enumerate(names)))
    for number in range(4):
        host.mknod(f"/dev/nvidia-caps/nvidia-cap{number}")
    migs = tuple(Mig(f"MIG-{n}", "1g.5gb", 2**32, n, 0) for n in (1, 2))
    nvml = Nvml((Gpu("GPU-0", 0, "A100", 2**35, "8.0", "0000:01:00.0", migs),))
    found = found_by(host, {"name": "it", "groups": [{"nvidia": "gpu"}], "exclude": {"uuid": uuid}}, nvml=nvml)
    assert [device.attributes["uuid"] for device in found.devices] == left


@pytest.fixture
def amd(host):
    """Two MI300s with three of their partitions' nodes each, an old Radeon and a framebuffer."""
    for first, address in ((0, "0000:05:00.0"), (4, "0000:06:00.0")):
        host.drm(host.pci(address, "1002:74a1", "amdgpu"), first)
        for number in range(first + 1, first + 4):
            host.drm(host.sysfs(f"/sys/devices/platform/amdgpu_xcp_{number}", "bus/platform"), number)
    host.drm(host.pci("0000:07:00.0", "1002:6779", "radeon"), 8)
    framebuffer = host.sysfs(host.pci("0000:08:00.0", "1002:164e") + "/simple-framebuffer.0", "bus/platform")
    host.child(framebuffer, "drm", "dri/card9")
    host.drm(host.pci("0000:00:02.0", "8086:46d1", "i915"), 10)
    return host


def cards(found):
    return [(device.nodes[0].entry.name, device.attributes["port"][5:7]) for device in found.devices]


def test_amd_compute_offers_what_kfd_lists(amd):
    amd.kfd(128, 132, 133, 134)
    found = found_by(amd, "amd-compute")
    assert cards(found) == [("card0", "05"), ("card4", "06"), ("card5", "06"), ("card6", "06")]
    assert found.devices[0].seed == "match:drm:/sys/devices/pci0000:00/0000:05:00.0"
    assert [reason.split()[4] for reason in reasons(found)] == ["0000:07:00.0", "0000:08:00.0"]


@pytest.mark.parametrize("match", [{"port": "0000:06:00.0"}, {"uuid": f"GPU-{132:016x}"}])
def test_an_excluded_gpu_takes_its_partitions_along(amd, match):
    amd.kfd(128, 129, 132, 133)
    assert cards(found_by(amd, {"preset": "amd-compute", "exclude": match})) == [("card0", "05"), ("card1", "05")]


def test_amd_compute_where_kfd_does_not_answer(amd):
    amd.kfd()
    amd.at("/sys/devices/virtual/kfd/kfd/topology/nodes/1/properties").mkdir()
    found = found_by(amd, "amd-compute")
    assert cards(found) == [("card0", "05"), ("card4", "06")]
    assert "cannot tell which partitions are in use" in reasons(found)[-1]
    assert not found_by(amd, {"preset": "amd-compute", "exclude": {"uuid": "GPU-1"}}).devices


def test_a_codec_comes_with_the_dma_heaps(host):
    host.child(host.sysfs("/sys/devices/platform/codec", "bus/platform"), "video4linux", "video19")
    host.mknod("/dev/dma_heap/system")
    (device,) = found_by(host, "v4l2-codec").devices
    assert [node.container_path for node in device.extras] == ["/dev/dma_heap/system"]
