"""The settings for runtimes that read a reply otherwise than containerd does."""

import json

import grpc
import pytest

from tests.support.container import leads_to
from tests.support.node import matching, paths
from tests.support.protobuf import pack, unpack
from tests.support.waiting import until

NAME = "devic.es/zigbee"
CONBEE = "1cf1:0030"


def pairs(reply):
    return sorted((each["host_path"], each["container_path"]) for each in reply["devices"])


def asks_before_a_start(node, name=NAME):
    return any(unpack(node.kubelet.call(name, "GetDevicePluginOptions"))[1])


def objection(node, reply, name=NAME):
    """What PreStartContainer has against this reply's container."""
    try:
        node.kubelet.call(name, "PreStartContainer", pack(*((1, id) for id in reply["ids"])))
    except grpc.RpcError as error:
        return error.details()
    return ""


def test_real_paths_are_the_same_on_both_sides(node):
    node.drm(node.pci("0000:00:02.0", "8086:46d1", "i915"), 0)
    node.vainfo(128, "H264High:VLD")
    node.plug("1-1", CONBEE, 2, 0)
    node.plug("1-2", CONBEE, 3, 1)
    node.mknod("/dev/control")
    node.at("/opt/a").touch()
    more = {
        "extraDevices": [{"path": "/dev/control", "mountPath": "/dev/c"}],
        "mounts": [{"path": "/opt/a", "mountPath": "/b"}],
    }
    node.start({"preset": "dri", "realPaths": True}, {"preset": "zigbee", "realPaths": True} | more)
    node.offers(zigbee=2, **{"dri-VAProfileH264High": 10})

    gpu = node.kubelet.admit("a", "devic.es/dri-VAProfileH264High")
    assert pairs(gpu) == [(path, path) for path in ("/dev/dri/card0", "/dev/dri/renderD128")]
    assert objection(node, gpu, "devic.es/dri-VAProfileH264High") == ""
    assert not asks_before_a_start(node, "devic.es/dri.slots")
    sticks = node.kubelet.admit("b", NAME, size=2)
    assert pairs(sticks) == [(path, path) for path in ("/dev/control", "/dev/ttyUSB0", "/dev/ttyUSB1")]
    assert sorted(sticks["envs"]["DEVICE_ZIGBEE_PATH"].split(",")) == ["/dev/ttyUSB0", "/dev/ttyUSB1"]
    assert sticks["mounts"][0]["container_path"] == "/b"


def test_a_container_does_not_start_on_a_real_path_that_another_device_took(node):
    node.plug("1-1", CONBEE, 2, 0, serial="OURS")
    node.start({"preset": "zigbee", "realPaths": True})
    node.offers(zigbee=1)
    reply = node.kubelet.admit("a", NAME)
    assert asks_before_a_start(node)
    assert objection(node, reply) == ""
    node.unplug("1-1")
    node.plug("1-2", CONBEE, 3, 0, serial="OTHER")
    until(lambda: "is unplugged" in objection(node, reply))
    node.plug("1-1", CONBEE, 4, 1, serial="OURS")
    until(lambda: "replace the pod" in objection(node, reply))
    assert "given /dev/ttyUSB0, but its device is now" in objection(node, reply)
    assert "/dev/ttyUSB1" in objection(node, reply)


@pytest.mark.parametrize("resource", [{"preset": "zigbee"}, paths("zigbee", "/dev/ttyUSB0")])
def test_a_container_waits_for_its_device(node, resource):
    node.plug("1-1", CONBEE, 2, 0, serial="A")
    node.start(resource | {"waitForDevice": True})
    node.offers(zigbee=1)
    reply = node.kubelet.admit("a", NAME)
    node.unplug("1-1")
    until(lambda: "is unplugged" in objection(node, reply))
    node.plug("1-1", CONBEE, 3, 1 if "preset" in resource else 0, serial="A")
    until(lambda: objection(node, reply) == "")


def test_a_holder_keeps_its_link_when_real_paths_are_turned_on(node):
    node.plug("1-1", CONBEE, 2, 0, serial="A")
    config = node.dir / "c.json"
    config.write_text(json.dumps({"presets": ["zigbee"]}))
    node.start("--config", config)
    node.offers(zigbee=1)
    reply = node.kubelet.admit("a", NAME)
    assert not asks_before_a_start(node)
    config.write_text(json.dumps({"devices": [{"preset": "zigbee", "realPaths": True}]}))
    until(lambda: node.kubelet.registrations[NAME] == 2)
    assert asks_before_a_start(node)
    node.unplug("1-1")
    node.plug("1-1", CONBEE, 3, 1, serial="A")
    link = reply["devices"][0]["host_path"]
    until(lambda: leads_to(link) == "/dev/ttyUSB1")
    until(lambda: node.kubelet.healthy(NAME) == set(reply["ids"]) and objection(node, reply) == "")


@pytest.mark.parametrize(
    ("resource", "words"),
    [
        ({"preset": "coral-usb", "realPaths": True}, "live"),
        (matching("it", subsystem="tty") | {"live": True, "waitForDevice": True}, "live"),
    ],
)
def test_what_cannot_go_together_is_refused(node, resource, words):
    result = node.run("check", resource)
    assert result.returncode == 1
    assert words in result.stderr
