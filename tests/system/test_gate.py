"""A container whose hardware has left does not start, on any runtime, and also while the agent is down."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.container import can_start, device_files, follow, reply_from_cdi
from tests.support.needs import need_root
from tests.support.node import matching, paths
from tests.support.waiting import until

NAME = "devic.es/stick"
STICK = matching("stick", subsystem="tty", vendor="10c4")


def plug_own(node, port="1-1", address=4, tty=0):
    node.plug(port, "10c4:ea60", address, tty, serial="A7F3K1")


def gates(reply):
    return [mount for mount in reply["mounts"] if mount["container_path"].startswith("/dev/.gate/")]


def admitted(node, resource, size=1):
    node.start(resource)
    until(lambda: len(node.kubelet.free(NAME)) >= size)
    return node.kubelet.admit("a", NAME, size=size)


@pytest.mark.parametrize("portable", [False, True])
def test_another_stick_in_its_place_starts_no_container_while_the_agent_is_down(node, portable):
    need_root()
    plug_own(node)
    resource = STICK | {"portable": portable}
    reply = admitted(node, resource)
    (gate,) = gates(reply)
    assert gate["read_only"] and list(follow(gate["host_path"]).iterdir()) == []
    node.kill()
    assert can_start(node, reply)
    node.unplug("1-1")
    node.plug("1-1", "0403:6001", 5, 0, serial="OTHER")
    assert not can_start(node, reply)
    plug_own(node, "1-2", 6, 1)
    assert not can_start(node, reply)
    node.start(resource)
    until(lambda: can_start(node, reply))
    until(lambda: set(device_files(node, reply).values()), equals={("char", 188, 1)})


def test_a_closed_gate_stays_a_link_so_that_no_runtime_makes_a_folder_of_it(node):
    plug_own(node)
    reply = admitted(node, STICK)
    source = Path(gates(reply)[0]["host_path"])
    inode = source.lstat().st_ino
    node.unplug("1-1")
    until(lambda: not os.path.lexists(source.with_name("open")))
    assert source.is_symlink() and not can_start(node, reply)
    plug_own(node, "1-2", 5, 1)
    until(lambda: can_start(node, reply))
    assert source.lstat().st_ino == inode
    node.kubelet.finished.add("a")
    until(lambda: not source.parent.exists())


def test_a_folder_that_a_runtime_made_of_a_lost_gate_is_replaced(node):
    plug_own(node)
    reply = admitted(node, STICK)
    source = Path(gates(reply)[0]["host_path"])
    node.kill()
    node.unplug("1-1")
    shutil.rmtree(node.state)
    source.mkdir(parents=True)
    node.start(STICK)
    until(source.is_symlink)
    assert not can_start(node, reply)


def test_a_container_with_two_devices_needs_both(node):
    plug_own(node)
    node.plug("1-2", "10c4:ea60", 5, 1, serial="B9Q2M5")
    reply = admitted(node, STICK, size=2)
    assert len({gate["container_path"] for gate in gates(reply)}) == 2 and can_start(node, reply)
    node.unplug("1-2")
    assert not can_start(node, reply)


@pytest.mark.parametrize(
    "resource",
    [
        paths("stick", "/dev/ttyUSB0"),
        {"name": "stick", "groups": [{"usb": [{"vendor": "10c4", "product": "ea60"}]}]},
        STICK | {"realPaths": True},
    ],
    ids=["paths", "usb", "realPaths"],
)
def test_a_reply_with_the_hosts_own_paths_has_no_gate(node, resource):
    plug_own(node)
    assert admitted(node, resource)["mounts"] == []


@pytest.mark.parametrize("real_paths", [False, True])
def test_a_cdi_spec_with_outdated_numbers_starts_no_container(node, rig, real_paths):
    plug_own(node)
    resource = STICK | {"realPaths": real_paths}
    (device,) = rig.start(resource, devices=1)
    rig.allocate("a", device)
    ((prepared,),) = rig.prepare("a")

    def current():
        return reply_from_cdi(rig.cdi, [prepared[4]])

    outdated = current()
    assert len(gates(outdated)) == 1
    until(lambda: can_start(node, outdated))
    node.kill()
    node.unplug("1-1")
    node.plug("1-1", "0403:6001", 5, 0, serial="OTHER")
    plug_own(node, "1-2", 6, 1)
    assert current() == outdated and not can_start(node, outdated)
    rig.start(resource)
    until(lambda: set(device_files(node, current()).values()), equals={("char", 188, 1)})
    until(lambda: can_start(node, current()))
    assert not can_start(node, outdated)
