"""What a container is told of its hardware, and the nodes that it gets once the V4L2 probe has answered."""

import pytest
from msgspec.structs import replace

from agent.matching.after_probes import refined
from agent.model.device import ProbeResult
from tests.support.finding import found_by, nodes, reply_of
from tests.support.node import matching, paths


def told(found, suffix=""):
    return reply_of(found.resource, found.resource.name + suffix, found.devices).env


def answered(found, **by_node):
    result = ProbeResult("v4l2", "ok", by_node={f"/dev/{name}": frozenset([can]) for name, can in by_node.items()})
    devices = tuple(replace(device, probes=(result,)) for device in found.devices)
    return replace(found, devices=refined(found.resource, devices, ()))


def test_each_fact_is_set_for_the_name_and_for_its_parent(host):
    host.plug("1-2", "10c4:ea60", 4, 3, serial=" A1 ", product="Zigbee")
    env = told(found_by(host, "zigbee"), "-usb-10c4")
    facts = {"PATH": "/dev/zigbee", "SERIAL": "A1", "PORT": "1-2", "VENDOR": "10c4", "PRODUCT": "ea60"}
    facts["GID"] = str(host.at("/dev/ttyUSB3").stat().st_gid)
    for name in ("ZIGBEE", "ZIGBEE_USB_10C4"):
        assert env.pop(f"DEVICES_{name}") == "/dev/zigbee"
        assert {word: env.pop(f"DEVICE_{name}_{word}") for word in facts} == facts
    assert env == {}


def test_the_lists_of_several_devices_line_up(host):
    host.plug("1-1", "10c4:ea60", 4, 0, product="Zigbee")
    host.plug("1-2", "10c4:ea60", 5, 1, product="Zigbee", serial="B")
    env = told(found_by(host, {"preset": "zigbee", "env": {"DEVICE_ZIGBEE_PORT": "mine"}}))
    assert [env[f"DEVICE_ZIGBEE_{word}"] for word in ("PATH", "SERIAL", "PORT")] == [
        "/dev/zigbee,/dev/zigbee-2",
        ",B",
        "mine",
    ]


@pytest.mark.parametrize(
    ("resource", "path"),
    [
        (matching("it", subsystem="drm"), "/dev/dri/renderD129"),
        (paths("it", "/dev/dri/card1", "/dev/dri/renderD129"), "/dev/dri/renderD129"),
        (paths("it", "/dev/dri", probes=["pci"]), "/dev/dri/renderD129"),
        (paths("it", "/dev/dri"), "/dev/dri"),
        (matching("it", vendor="046d"), "/dev/video0"),
        (matching("it", vendor="051d"), "/dev/usb/hiddev0-long-name"),
        (matching("it", subsystem="usb", vendor="051d"), "/dev/bus/usb/001/005"),
        (matching("it", subsystem="sound"), "/dev/snd/controlC0"),
        (matching("it", subsystem="dvb"), "/dev/dvb/adapter0/frontend0"),
    ],
)
def test_path_is_the_node_that_a_program_wants(host, resource, path):
    host.drm(host.pci("0000:00:02.0", "8086:46d1"), 1)
    camera = host.plug("1-1", "046d:0843", 4)
    host.child(camera, "media", "media0")
    host.child(camera, "video4linux", "video0")
    host.sound_card(camera, 0)
    host.child(host.plug("1-2", "051d:0002", 5), "usbmisc", "usb/hiddev0-long-name")
    tuner = host.pci("0000:01:00.0", "14f1:8852")
    for name in ("dvr0", "frontend0"):
        host.child(tuner, "dvb", f"dvb/adapter0/{name}")
    env = told(found_by(host, resource))
    assert env["DEVICE_IT_PATH"] == path
    assert "DEVICE_IT_SERIAL" not in env


def test_path_of_a_codec_is_the_node_with_the_capability(host):
    codec = host.sysfs("/sys/devices/platform/soc/bcm2835-codec", "bus/platform")
    for number in (10, 11):
        host.child(codec, "video4linux", f"video{number}")
    host.sysfs(f"{codec}/media2", "bus/media", "media2")
    host.mknod("/dev/dma_heap/linux,cma")
    found = answered(found_by(host, "v4l2-codec"), video10="H264-decode", video11="H264-encode")
    assert told(found, "-H264-encode")["DEVICE_V4L2_CODEC_PATH"] == "/dev/video11"
    assert told(found)["DEVICE_V4L2_CODEC_PATH"] == "/dev/video10"
    assert [node.container_path for node in found.devices[0].extras] == ["/dev/dma_heap/linux,cma"]


def test_metadata_nodes_go_by_the_probe_and_else_by_the_guess(host):
    camera = host.plug("1-1", "8086:0b3a", 4, driver="uvcvideo")
    for index in range(4):
        host.child(camera, "video4linux", f"video{index}", index=index, name="Depth")
    found = found_by(host, "video")
    assert nodes(answered(found)) == [["video0", "video2"]]
    assert nodes(answered(found, video0="capture", video1="capture", video2="metadata")) == [["video0", "video1"]]
    assert answered(found, video0="metadata", video2="metadata").devices[0].withheld
    whole = found_by(host, matching("it", vendor="8086") | {"probes": ["v4l2"]})
    assert len(nodes(answered(whole, video1="metadata"))[0]) == 5
