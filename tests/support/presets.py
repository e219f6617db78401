"""A node that is crowded with the hardware of every preset."""

from collections import defaultdict

import pytest


@pytest.fixture
def crowded(node):
    node.plug("1-1", "10c4:ea60", 2, 0, product="Sonoff Zigbee 3.0 USB Dongle Plus")
    node.plug("1-2", "10c4:8a2a", 3, 1, 2, product="HubZ Smart Home Controller")
    node.plug("1-3", "10c4:ea60", 4, 3, product="Zooz ZST10 700 Z-Wave Stick")
    node.plug("1-4", "0403:6001", 5, 4, product='FT232R: "USB" #UART', serial="A*1")
    node.plug("1-5", "0403:6001", 6, 5, product='FT232R: "USB" #UART', serial="AB1")
    node.plug("1-6", "0bda:2838", 7)
    node.plug("1-7", "18d1:9302", 8)
    node.plug("1-8", "051d:0002", 9)
    node.child(node.sysfs("/sys/devices/platform/serial8250", "bus/platform"), "tty", "ttyS0")
    node.child(node.pci("0000:01:00.0", "1ac1:089a"), "apex", "apex_0")
    node.child(node.pci("0000:02:00.0", "1e60:2864"), "hailo_chardev", "hailo0")
    node.child(node.pci("0000:03:00.0", "1e60:45c4"), "hailo1x", "h1x-0")
    node.child(node.pci("0000:04:00.0", "8086:7d1d"), "accel", "accel/accel0")
    node.child(node.pci("0000:05:00.0", "1022:1502"), "accel", "accel/accel1")
    node.vainfo(128, "H264High:VLD", "MPEG2Main:VLD")
    node.child(node.pci("0000:06:00.0", "1002:73df"), "drm", "dri/renderD128")
    node.sysfs("/sys/devices/platform/soc/gpio/gpiochip0", "bus/gpio", "gpiochip0")
    node.sysfs("/sys/devices/platform/audio/sound/card0/controlC0", "class/sound", "snd/controlC0")
    node.child(node.pci("0000:07:00.0", "14f1:8852"), "dvb", "dvb/adapter0/frontend0")
    for name in ("fuse", "net/tun", "kvm", "kfd", "mpp_service", "uinput"):
        node.mknod(f"/dev/{name}")
    return node


def by_resource(status):
    found = defaultdict(list)
    for device in status["devices"]:
        found[device["resource"].removeprefix("devic.es/")] += [node["hostPath"][5:] for node in device["nodes"]]
    return {name: sorted(nodes) for name, nodes in found.items()}
