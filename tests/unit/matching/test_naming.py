"""udev's properties, hardware with no node, VFIO groups, GPIO chips, render nodes and cameras' graphs."""

import asyncio
import errno
import os
import struct

import pytest
from msgspec.structs import replace

from agent.matching.inventory import compose
from agent.model.device import ProbeResult
from agent.probes import v4l2
from tests.support.finding import found_by, nodes, reasons, reply_of
from tests.support.hardware import can_interface, iommu_group
from tests.support.node import matching

BY_ID, BY_PATH = "/dev/serial/by-id/usb-Acme-if00", "/dev/serial/by-path/pci-usb-0:1:1.0"


def given(found, *numbers, name=None):
    """The container paths and the variables of a container that gets these devices."""
    reply = reply_of(found.resource, name or found.resource.name, [found.devices[each] for each in numbers or [0]])
    return [node.container_path for node in reply.nodes], reply.env


@pytest.mark.parametrize(
    "line",
    [
        "DEVNAME=/dev/ttyUSB0",
        "DEVNAME=ttyUSB0",
        "DEVPATH=/devices/*/1-1:1.0/*",
        f"DEVLINKS={BY_ID}",
        f"DEVLINKS={BY_ID} {BY_PATH}",
        f"DEVLINKS={BY_PATH} {BY_ID}",
        "DEVLINKS=*usb-Acme*",
        "TAGS=:seat:systemd:",
        "TAGS=*:systemd:*",
        "TAGS=seat",
        "CURRENT_TAGS=:systemd:",
        "USEC_INITIALIZED=7",
        r"ID_MODEL_ENC=USB\x20UART",
    ],
)
def test_a_property_picks_and_excludes(host, line):
    host.plug("1-1", "0403:6001", 2, 0)
    host.plug("1-2", "0403:6001", 3, 1)
    record = f"S:{BY_PATH[5:]}\nS:{BY_ID[5:]}\nI:7\nE:ID_MODEL_ENC=USB\\x20UART\nG:systemd\nG:seat\nQ:systemd\n"
    host.at("/run/udev/data/c188:0").write_text(record)
    properties = dict([line.split("=")])
    assert nodes(found_by(host, matching("it", properties=properties | {"SUBSYSTEM": "tty"}))) == [["ttyUSB0"]]
    for group in {"match": {"subsystem": "tty"}}, {"paths": [{"path": "/dev/ttyUSB*"}]}:
        assert nodes(found_by(host, {"name": "it", "groups": [group], "exclude": {"properties": properties}})) == [
            ["ttyUSB1"]
        ]


def test_each_channel_keeps_its_id_under_other_names(host):
    def ids(*names):
        host.forget_hardware()
        usb, spi = host.plug("1-1", "1d50:606f", 2, serial="A"), host.sysfs("/sys/devices/platform/spi0.0", "bus/spi")
        for index, (parent, name) in enumerate(zip((usb, usb, spi), names, strict=True)):
            can_interface(host, parent, name, index + 5)
        can_interface(host, host.pci("0000:01:00.0", "8086:125c"), "eth0", 2, type=1)
        found = {device.nodes[0].entry.name: device.key for device in found_by(host, "can").devices}
        assert len(set(found.values())) == 3
        return [found[name] for name in names]

    assert ids("can0", "can1", "can2") == ids("right", "left", "can0")


def test_only_a_match_that_names_the_subsystem_gets_an_interface(host):
    can_interface(host, host.plug("1-1", "1d50:606f", 2, serial="A"), "can0", 5)
    can_interface(host, "/sys/devices/virtual", "vcan0", 6)
    for match in {"vendor": "1d50"}, {"vendor": "1d50", "subsystem": "*"}:
        assert nodes(found_by(host, matching("it", **match), "can")) == [["bus/usb/001/002"]]
    found = found_by(host, {"preset": "can", "exclude": {"serial": "A"}})
    assert given(found) == ([], {"DEVICES_CAN": "vcan0", "DEVICE_CAN_INTERFACE": "vcan0"})
    host.at("/run/udev/data/n5").write_text("E:ID_NET_DRIVER=gs_usb\n")
    by_driver = matching("it", subsystem="net", properties={"ID_NET_DRIVER": "gs_usb", "INTERFACE": "can*"})
    assert given(found_by(host, by_driver))[1]["DEVICE_IT_INTERFACE"] == "can0"


def test_a_bluetooth_adapter_comes_with_the_bus_and_a_connection_is_none(host):
    adapter = host.sysfs(host.plug("1-1", "0bda:8771", 2) + "/bluetooth/hci1", "class/bluetooth")
    host.sysfs(f"{adapter}/hci1:64", "class/bluetooth")
    host.at("/run/dbus/system_bus_socket").touch()
    found = found_by(host, "bluetooth")
    paths, env = given(found)
    assert (len(found.devices), paths) == (1, ["/run/dbus/system_bus_socket"])
    assert env["DEVICE_BLUETOOTH_INTERFACE"] == "hci1"


@pytest.fixture
def cards(host):
    """A GPU with its sound function and their bridge in group 14, and a second GPU in group 3."""
    host.sysfs("/sys/devices/virtual/misc/vfio", "class/misc", "vfio/vfio")
    gpu, sound = host.pci("0000:01:00.0", "10de:1eb8", "vfio-pci"), host.pci("0000:01:00.1", "10de:10f8", "vfio-pci")
    iommu_group(host, 14, host.pci("0000:00:01.0", "8086:1901", "pcieport"), gpu, sound)
    iommu_group(host, 3, host.pci("0000:02:00.0", "10de:1eb8", "vfio-pci"))
    return host


@pytest.mark.parametrize("subsystem", [{}, {"subsystem": "pci"}, {"subsystem": "vfio"}])
def test_an_iommu_group_is_one_device(cards, subsystem):
    found = found_by(cards, matching("a-gpu", vendor="10de", **subsystem) | {"kubevirt": True})
    assert nodes(found) == [["vfio/14"], ["vfio/3"]]
    paths, env = given(found, 0, 1, name="devic.es/a-gpu-pci-10de")
    assert paths == ["/dev/vfio/14", "/dev/vfio/3", "/dev/vfio/vfio"]
    for name in "PCI_RESOURCE_DEVIC_ES_A-GPU", "PCI_RESOURCE_DEVIC_ES_A-GPU-PCI-10DE":
        assert env[name] == "0000:01:00.0,0000:02:00.0"


def test_any_function_stands_for_its_group(cards):
    by_sound = found_by(cards, matching("it", product="10f8") | {"kubevirt": True})
    assert given(by_sound)[1]["PCI_RESOURCE_DEVIC_ES_IT"] == "0000:01:00.1"
    assert by_sound.devices[0].key == found_by(cards, matching("it", port="0000:01:00.0")).devices[0].key
    assert nodes(found_by(cards, matching("it", product="1eb8") | {"exclude": {"product": "10f8"}})) == [["vfio/3"]]
    assert nodes(found_by(cards, matching("it", vendor="8086"))) == []


def test_a_group_that_the_host_uses_a_part_of_is_withheld(cards):
    cards.link("/sys/kernel/iommu_groups/3/devices/0000:02:00.1", cards.pci("0000:02:00.1", "10de:10f8", "snd_hda"))
    withheld = [device.withheld for device in found_by(cards, matching("it", driver="vfio-pci")).devices]
    assert withheld == [None, "its IOMMU group also has 0000:02:00.1 under snd_hda"]


def test_kubevirt_is_told_of_each_usb_device_of_a_bundle(host):
    host.plug("1-1", "413c:2113", 4), host.plug("1-2", "413c:2113", 10)
    bundle = {"name": "keys", "groups": [{"usb": [{"vendor": "413c", "product": "2113"}]}]}
    assert given(found_by(host, bundle | {"kubevirt": True}))[1]["USB_RESOURCE_DEVIC_ES_KEYS"] == "1:4,1:10"
    assert not [name for name in given(found_by(host, bundle))[1] if "_RESOURCE_" in name]


def test_gpio_and_gpu_pass_over_what_is_the_boards(host):
    power_chips = ["max77620", "max77620-gpio", "crystal_cove_i2c", "crystal_cove_gpio", "BXTWC PMIC"]
    power_chips += ["intel_soc_pmic_crc", "intel_soc_pmic_bxtwc"]
    for number, driver in enumerate(["brcmstb-gpio", "raspberrypi-exp-gpio", "pinctrl-rp1", *power_chips]):
        parent = host.sysfs(f"/sys/devices/platform/{number}.gpio", "bus/platform", driver=driver)
        host.sysfs(f"{parent}/gpiochip{number}", "bus/gpio", f"gpiochip{number}")
    assert nodes(found := found_by(host, "gpio")) == [["gpiochip2"]]
    assert '/dev/gpiochip0 is excluded by {driver: "brcmstb-gpio"}' in reasons(found)
    host.drm(host.sysfs("/sys/devices/platform/v3d", "bus/platform"), 0)
    host.child(host.sysfs("/sys/devices/platform/vc4", "bus/platform"), "drm", "dri/card1")
    assert nodes(found_by(host, "gpu")) == [["dri/renderD128"]]


@pytest.mark.parametrize("has_graph", [True, False])
def test_a_camera_gets_its_graph_or_is_skipped(host, monkeypatch, has_graph):
    receiver, sensor = (host.sysfs(f"/sys/devices/platform/{name}", "bus/platform") for name in ("csi", "i2c/1-10"))
    members = [(receiver, "video0"), (receiver, "video1"), (receiver, "v4l-subdev0"), (sensor, "v4l-subdev1")]
    for minor, (parent, name) in enumerate(members):
        host.child(parent, "video4linux", name, numbers=(60, 100 + minor))
    processor = host.sysfs("/sys/devices/platform/isp", "bus/platform", driver="pispbe")
    host.sysfs(f"{processor}/media0", "bus/media", "media0")
    host.child(processor, "video4linux", "video20")
    host.child(host.sysfs("/sys/devices/platform/codec", "bus/platform", driver="rpivid"), "video4linux", "video19")
    host.child("/sys/devices/virtual", "dma_heap", "dma_heap/system")
    host.sysfs(f"{receiver}/media1", "bus/media", "media1")
    # The second entity has no node.
    graphs = {"media0": [(60, 200)], "media1": [(60, 100), (0, 0), (60, 101), (60, 102), (60, 103)] * has_graph}
    real_open, names = os.open, {}

    def opened(path, *arguments):
        if "/dev/" not in str(path):
            return real_open(path, *arguments)
        names[descriptor := real_open(os.devnull, os.O_RDONLY)] = os.path.basename(path)
        return descriptor

    def ioctl(descriptor, request, argument):
        assert len(argument) == request >> 16 & 0x3FFF
        name, last = names[descriptor], struct.unpack_from("=I", argument)[0] & 0xFFFF
        if name in graphs and last < len(graphs[name]):
            return struct.pack("=I68xII176x", last + 1, *graphs[name][last])
        if request & 0xFFFF == 0x5600 and name in ("video19", "video20"):
            return struct.pack("=84xII12x", 0x80000000, 0x2)
        if request & 0xFFFF == 0x5600:
            # Both need the media controller, and the second is for metadata.
            return struct.pack("=84xII12x", 0x80000000, 0x20000001 if name == "video0" else 0x20800000)
        raise OSError(errno.EINVAL, "no more")

    def probed(device):
        answer = asyncio.run(v4l2.run(found.resource.probes[0], device, str(host.root)))
        return replace(device, probes=(ProbeResult("v4l2", "ok", frozenset(answer), by_node=answer.by_node),))

    found = found_by(host, "video")
    monkeypatch.setattr("os.open", opened)
    monkeypatch.setattr("fcntl.ioctl", ioctl)
    found = replace(found, devices=tuple(map(probed, found.devices)))
    (family,) = compose([found], no_sub_resources=None, nvml_pending=False, limit=10)
    offered = [device for device in family.devices if not device.withheld]
    if has_graph:
        paths, env = given(replace(found, devices=offered))
        companions = ["/dev/media0", "/dev/video20", "/dev/dma_heap/system"]
        assert sorted(paths) == sorted(["/dev/media1", *(f"/dev/{name}" for _, name in members), *companions])
        assert (len(offered), env["DEVICE_VIDEO_PATH"]) == (1, "/dev/video0")
    else:
        assert not offered
        assert any("set-up through the media controller" in reason for reason in reasons(family))
