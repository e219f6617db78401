import json
import os
import signal

import pytest

from tests.support.node import paths
from tests.support.waiting import until

FUSE, TUN = paths("fuse", "/dev/fuse"), paths("tun", "/dev/net/tun")


@pytest.fixture
def config(node):
    """A function that swaps the config as the kubelet swaps a ConfigMap."""
    folder, versions = node.dir / "config", iter(range(100))

    def swap(*devices, **more):
        data = folder / f"..{next(versions)}"
        data.mkdir(parents=True)
        (data / "config.yaml").write_text(json.dumps({"devices": devices, **more}))
        (folder / "..new").symlink_to(data.name)
        (folder / "..new").rename(folder / "..data")

    node.mknod("/dev/fuse")
    node.mknod("/dev/net/tun")
    swap(FUSE, TUN)
    (folder / "config.yaml").symlink_to("..data/config.yaml")
    node.start("--config", folder / "config.yaml")
    node.offers(fuse=1, tun=1)
    return swap


def test_only_what_changed_is_touched(node, config):
    config(FUSE, paths("tun", "/dev/net/tun", count=3), paths("new", "/dev/fuse", count=2))
    node.offers(tun=3, new=2)
    config(FUSE)
    node.offers(tun=None, new=None)
    assert (node.kubelet.registrations["devic.es/fuse"], node.kubelet.updates["devic.es/fuse"]) == (1, 1)
    assert node.kubelet.registrations["devic.es/tun"] == 1
    assert "tun" not in node.get("/metrics")[1]


def test_bad_file_leaves_the_old_config_running_and_says_so(node, config):
    config(FUSE, paths("tun", "/dev/[net"))
    (warning,) = until(lambda: node.status()["warnings"])
    assert "old one keeps running" in warning
    assert "config.yaml:1" in warning
    node.offers(fuse=1, tun=1)
    config(FUSE, **{"cdi-dir": "/elsewhere"})
    node.offers(tun=None)
    assert node.status()["warnings"] == ["a change of cdi-dir takes a restart"]


def test_removed_resource_stays_for_its_holder(node, config):
    (id,) = node.kubelet.admit("a", "devic.es/tun")["ids"]
    config(FUSE)
    until(lambda: "removed from the config" in node.skipped())
    until(lambda: node.kubelet.lists["devic.es/tun"], equals={id: "Unhealthy"})
    node.kubelet.finished.add("a")
    node.offers(tun=None)


def test_sighup(node, config):
    node.status()
    node.agent.send_signal(signal.SIGHUP)
    until(lambda: "config reloaded" in node.log())
    assert node.kubelet.registrations.total() == 2


def test_file_that_never_answers_holds_up_neither_devices_nor_the_exit(node, config):
    config(FUSE, TUN, paths("new", "/dev/new"))
    node.offers(new=0)
    # Opening a pipe that nobody writes to blocks, as a dead mount does.
    os.mkfifo(node.dir / "pipe")
    (node.dir / "pipe").rename(node.dir / "config/config.yaml")
    until(lambda: any("slow to read" in warning for warning in node.status()["warnings"]))
    node.mknod("/dev/new")
    node.offers(new=1)
    node.agent.terminate()
    assert node.agent.wait(20) == 0
