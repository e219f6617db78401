"""Registration, the five calls, and ending."""

import os
import shutil
import signal

import pytest

from tests.support.kubelet import PLUGIN, grpc
from tests.support.node import paths
from tests.support.protobuf import pack, unpack
from tests.support.waiting import until

FUSE, SERIAL = paths("fuse", "/dev/fuse", count=2), paths("serial", "/dev/serial/by-id/*")


def plug_stick(node, number=0):
    node.mknod(f"/dev/ttyUSB{number}")
    node.link(f"/dev/serial/by-id/stick{number}", f"/dev/ttyUSB{number}")


def test_all_five_calls(node):
    node.mknod("/dev/fuse")
    node.start(FUSE)
    node.offers(fuse=2)
    kubelet, name = node.kubelet, "devic.es/fuse"
    assert "a68db766f638034740111848aafee2d2dcd6b642" in kubelet.healthy(name)
    assert unpack(kubelet.call(name, "GetDevicePluginOptions")) == {2: [1]}
    assert kubelet.call(name, "PreStartContainer", pack((1, "any"))) == b""
    assert kubelet.call(name, "Allocate") == b""
    reply = kubelet.admit("a", name, size=2)
    assert reply["devices"] == [{"host_path": "/dev/fuse", "container_path": "/dev/fuse", "permissions": "mrw"}]
    assert reply["envs"] == {
        "DEVICES_FUSE": "/dev/fuse",
        "DEVICE_FUSE_PATH": "/dev/fuse",
        "DEVICE_FUSE_GID": str(os.getgid()),
    }
    until(lambda: all(line in node.log() for line in ("device found", "registered", "device allocated")))


def test_one_path_as_both_a_mount_and_a_device(node):
    node.mknod("/dev/snd/timer")
    node.start({"name": "snd", "groups": [{"paths": [{"path": "/dev/snd", "type": "Mount"}, {"path": "/dev/snd"}]}]})
    node.offers(snd=1)
    reply = node.kubelet.admit("a", "devic.es/snd")
    assert [each["container_path"] for kind in ("mounts", "devices") for each in reply[kind]] == ["/dev/snd"] * 2


def test_numa_node_zero_is_sent_and_none_is_not(node):
    for number, numa in enumerate((0, 1, -1)):
        node.child(node.pci(f"0000:0{number}:00.0", "8086:56a5", numa_node=numa), "drm", f"dri/renderD{number}")
    node.start(paths("dri", "/dev/dri/renderD*"))
    node.offers(dri=3)
    assert sorted(node.kubelet.numa["devic.es/dri"].values()) == [[], [0], [1]]


def test_allocate_tells_an_unknown_id_from_an_unplugged_one(node):
    plug_stick(node)
    node.start(SERIAL)
    (id,) = until(lambda: node.kubelet.healthy("devic.es/serial"))
    node.logs("device found")
    node.at("/dev/ttyUSB0").unlink()
    node.offers(serial=0)
    with pytest.raises(grpc.RpcError, match="was unplugged"):
        node.kubelet.allocate("devic.es/serial", id)
    with pytest.raises(grpc.RpcError, match="unknown device ID"):
        node.kubelet.allocate("devic.es/serial", "nonsense")
    assert "dangling link" in node.skipped()
    node.logs("device lost")


def test_group_waits_for_its_missing_node(node):
    node.mknod("/dev/dri/card0")
    node.start(paths("dri", "/dev/dri/renderD128", "/dev/dri/card0", count=3))
    node.offers(dri=0)
    (skip,) = node.status()["skipped"]
    assert "driver" in skip.pop("remedy")
    assert (skip.pop("id"), skip.pop("code"), skip.pop("names")) == ("", "", [])
    assert skip == {"resource": "devic.es/dri", "group": 0, "reason": "/dev/dri/renderD128 does not exist"}
    node.mknod("/dev/dri/renderD128")
    node.offers(dri=3)
    assert node.status()["skipped"] == []


def test_unchanged_scan_sends_nothing(node):
    node.mknod("/dev/fuse")
    node.start(FUSE, SERIAL)
    node.offers(fuse=2, serial=0)
    for number in range(3):
        plug_stick(node, number)
        node.offers(serial=number + 1)
    assert node.kubelet.updates["devic.es/fuse"] == 1


def test_kubelet_is_absent_at_start(node):
    node.kubelet.stop()
    shutil.rmtree(node.kubelet.plugins)
    node.start(SERIAL)
    assert node.get("/readyz")[0] == 503
    assert node.get("/health")[0] == 200
    node.kubelet.plugins.mkdir()
    until(lambda: "waiting for the kubelet" in node.log())
    node.kubelet.start()
    node.offers(serial=0)
    until(lambda: node.get("/readyz")[0] == 200)
    assert node.status()["warnings"] == []


@pytest.mark.parametrize(
    "fault", ["restart", "restart without wiping", "stream dropped", "socket removed", "folder remade"]
)
def test_registers_again_and_loses_no_hotplug(node, fault):
    kubelet = node.kubelet
    node.start(SERIAL, FUSE)
    node.offers(serial=0, fuse=0)
    if fault == "stream dropped":
        kubelet.streams["devic.es/serial"].cancel()
    elif fault == "socket removed":
        for path in kubelet.plugins.glob("da-*"):
            path.unlink()
    elif fault == "folder remade":
        kubelet.stop()
        until(lambda: shutil.rmtree(kubelet.plugins, ignore_errors=True) or not kubelet.plugins.exists())
        kubelet.plugins.mkdir()
        kubelet.start()
    else:
        kubelet.restart(wipe=fault == "restart")
    until(lambda: kubelet.registrations["devic.es/serial"] >= 2)
    plug_stick(node)
    node.offers(serial=1, fuse=0)
    until(lambda: len(list(kubelet.plugins.glob("da-*"))) == 2)
    if fault == "stream dropped":
        assert kubelet.registrations["devic.es/fuse"] == 1


def test_unknown_service_is_explained_once_and_retried(node):
    node.kubelet.stop()
    node.kubelet.start(package="deviceplugin")
    node.start(FUSE, SERIAL)
    until(lambda: any("before 1.10" in warning for warning in node.status()["warnings"]))
    node.kubelet.restart(wipe=False)
    node.offers(fuse=0, serial=0)
    node.logs("unknown service")
    assert node.log().count("unknown service v1beta1.Registration") == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signal_ends_streams_and_removes_sockets(node, number):
    node.gpu(128, script="exec sleep 60")
    node.start(paths("dri", "/dev/dri/renderD*", probes=["vaapi"]))
    node.offers(dri=1)
    node.status()
    stream = node.kubelet.streams["devic.es/dri"]
    node.agent.send_signal(number)
    # Well short of the probe's time limit, which the agent must not sit out.
    assert node.agent.wait(5) == 0
    assert stream.code() is grpc.StatusCode.OK
    assert not list(node.kubelet.plugins.glob("da-*"))
    assert not node.state.exists()


def test_connection_to_a_removed_resource_is_dropped(node):
    """grpclib would go on serving it."""
    config = node.dir / "config.yaml"
    config.write_text("presets: [fuse, tun]")
    node.start("--config", config)
    node.offers(fuse=0, tun=0)
    channels = [grpc.insecure_channel(f"unix:{path}") for path in node.kubelet.plugins.glob("da-*")]

    def answering():
        calls = [channel.unary_unary(PLUGIN + "GetDevicePluginOptions").future(b"", timeout=10) for channel in channels]
        return sum(call.exception() is None for call in calls)

    assert answering() == 2
    config.write_text("presets: [fuse]")
    until(lambda: answering() == 1)
    for channel in channels:
        channel.close()


def test_sockets_left_by_a_crash_are_removed(node):
    node.start(FUSE)
    node.offers(fuse=0)
    node.kill()
    node.start(FUSE)
    node.offers(fuse=0)
    assert len(list(node.kubelet.plugins.glob("da-*"))) == 1


def test_second_agent_waits_for_the_first_and_takes_over_its_claims(node):
    node.gpu(128, "H264High:VLD")
    dri = paths("dri", "/dev/dri/renderD*", probes=["vaapi"], expose=["VAProfileH264High"])
    first = node.start(dri)
    node.offers(**{"dri-VAProfileH264High": 1})
    node.start(dri, FUSE)
    node.offers(fuse=0)
    assert "another device-agent serves devic.es/dri" in node.status()["warnings"][0]
    node.kubelet.admit("a", "devic.es/dri-VAProfileH264High")
    assert node.kubelet.registrations["devic.es/dri"] == 1
    first.kill()
    until(lambda: node.kubelet.registrations["devic.es/dri"] == 2)
    until(lambda: list(node.kubelet.lists.get("devic.es/dri", {}).values()) == ["Unhealthy"])


@pytest.mark.parametrize("registered", [1, 5, 10])
def test_signal_while_the_kubelet_dials_back_ends_cleanly(node, registered):
    node.start(*(paths(f"r{number}", "/dev/none") for number in range(40)), "--listen=")
    until(lambda: len(node.kubelet.registrations) >= registered)
    node.agent.terminate()
    assert node.agent.wait(20) == 0
    assert [line for line in node.log().splitlines() if not line.startswith("{")] == []
