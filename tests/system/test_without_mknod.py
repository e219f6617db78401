"""A node where no device file can be made, as in an unprivileged LXC container."""

import shutil
import subprocess

import pytest

from tests.support.needs import need, need_root
from tests.support.node import matching
from tests.support.protobuf import pack
from tests.support.waiting import until

IN_LXC = ["unshare", "--user", "--map-root-user"]


@pytest.fixture
def start(node):
    # An ordinary user's agent has a stand-in for mknod, which always works.
    need_root()
    need(not subprocess.run([*IN_LXC, "true"], check=False).returncode, "user namespaces", in_ci=False)
    return lambda *args, launcher=IN_LXC: node.start(*args, launcher=launcher)


def paths_of(reply):
    return [(device["host_path"], device["container_path"]) for device in reply["devices"]]


@pytest.mark.parametrize("flags", [[], ["--portable"]])
def test_a_pod_gets_its_stick_at_the_nodes_own_path_and_never_another(node, start, flags):
    node.plug("1-1", "1cf1:0030", 2, 1, serial="A")
    start("--preset=zigbee", *flags)
    node.offers(zigbee=1)
    warning = node.warned("devic.es/zigbee: this node is a user namespace")
    assert ("0666" in warning) is bool(flags)
    reply = node.kubelet.admit("a", "devic.es/zigbee")
    assert paths_of(reply) == [("/dev/ttyUSB1", "/dev/ttyUSB1")]
    assert reply["envs"]["DEVICE_ZIGBEE_PATH"] == "/dev/ttyUSB1"
    node.unplug("1-1")
    node.plug("1-2", "0403:6001", 3, 1)
    until(lambda: not node.kubelet.healthy("devic.es/zigbee"))
    with pytest.raises(Exception, match="is unplugged"):
        node.kubelet.call("devic.es/zigbee", "PreStartContainer", pack((1, reply["ids"][0])))


def test_a_gpu_needs_only_its_render_node(node, start):
    node.drm(node.pci("0000:00:02.0", "8086:46d1", "i915"), 1)
    node.at("/dev/dri/card1").unlink()
    node.vainfo(129, "H264High:VLD")
    start("--preset=dri", "--portable")
    until(lambda: node.kubelet.healthy("devic.es/dri"))
    for pod in "ab":
        assert paths_of(node.kubelet.admit(pod, "devic.es/dri")) == [("/dev/dri/renderD129", "/dev/dri/renderD129")]


def test_a_live_device_is_given_as_a_fixed_one_and_live_all_is_not_offered(node, start):
    node.plug("1-1", "1a6e:089a", 5)
    node.plug("1-2", "0403:6001", 6, 0)
    start(
        matching("tpu", subsystem="usb", vendor="1a6e") | {"live": True},
        matching("all", subsystem="tty") | {"live": "all"},
    )
    node.offers(tpu=1, all=0)
    assert "must be replaced after a replug" in node.warned("devic.es/tpu")
    assert "which `live: all` needs" in node.skipped()
    reply = node.kubelet.admit("a", "devic.es/tpu")
    assert (paths_of(reply), reply["mounts"]) == ([("/dev/bus/usb/001/005", "/dev/bus/usb/001/005")], [])


def test_an_agent_without_cap_mknod_changes_only_what_needs_it(node, start):
    need(shutil.which("setpriv"), "setpriv")
    node.plug("1-1", "1cf1:0030", 2, 0)
    node.plug("1-2", "0403:6001", 3, 1)
    ftdi = matching("ftdi", subsystem="tty", vendor="0403") | {"portable": True}
    start("--preset=zigbee", ftdi, launcher=["setpriv", "--bounding-set=-mknod"])
    node.offers(zigbee=1, ftdi=1)
    assert [warning.partition(":")[0] for warning in node.status()["warnings"]] == ["devic.es/ftdi"]
    assert paths_of(node.kubelet.admit("a", "devic.es/ftdi")) == [("/dev/ttyUSB1", "/dev/ttyUSB1")]
    assert paths_of(node.kubelet.admit("b", "devic.es/zigbee"))[0][1] == "/dev/zigbee"
