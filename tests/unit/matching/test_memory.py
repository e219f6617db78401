"""A scan that remembers must find what one that does not finds, and read little."""

import json
import os
import random

import pytest

from agent.config import flags
from agent.config.load import load
from agent.discovery.memory import Memory
from agent.discovery.reads import TimedReads
from agent.discovery.scan import scan
from agent.host import udev
from agent.host.root import HostRoot
from tests.support.node import matching

STICKS = 30


class Scanner:
    def __init__(self, host, *entries):
        text = json.dumps({"devices": entries}).encode()
        self.resources = load(flags.parse([])[0], {}, "c.json", text).settings.devices
        self.host, self.memory, self.reads = host, Memory(), TimedReads()

    def again(self):
        self.reads.begin(afresh=True)
        self.root = HostRoot(str(self.host.root))
        return scan(self.root, self.resources, None, self.reads, (), self.memory)

    def agrees(self):
        root = HostRoot(str(self.host.root))
        assert self.again() == scan(root, self.resources, None)


@pytest.fixture
def crowded(host):
    for n in range(STICKS):
        host.plug(f"1-{n + 1}", "10c4:ea60", n + 2, n, serial=f"S{n}", authorized=1)
    return host


def test_it_sees_each_change_to_an_old_device(crowded, monkeypatch):
    # A node without a record would wait for udev, and might stop that between the two scans.
    monkeypatch.setattr(udev, "_PATIENCE", 0)
    by_property = matching("a", subsystem="tty", properties={"ID_MODEL": "*"})
    scanner = Scanner(crowded, by_property, matching("b", vendor="10c4", attributes={"authorized": "1"}))
    scanner.agrees()
    chance = random.Random(1)
    for step in range(25):
        n = chance.randrange(STICKS)
        if step % 5 == 0:
            crowded.unplug(f"1-{n + 1}")
            crowded.plug(f"1-{n + 1}", "10c4:ea60", n + 2, n, serial=f"T{step}")
        elif step % 5 == 1:
            os.chmod(crowded.at(f"/dev/ttyUSB{n}"), 0o600 + step)
        elif step % 5 == 2:
            crowded.at(f"/run/udev/data/c188:{n}").write_text(f"E:ID_MODEL={'x' * step}\n")
        elif step % 5 == 3:
            crowded.link(f"/dev/serial/by-path/port-{step}", f"/dev/ttyUSB{n}")
        else:
            crowded.at(f"/sys/bus/usb/devices/1-{n + 1}/authorized").write_text(f"{step}\n")
        scanner.agrees()


def test_a_hotplug_reads_the_newest_devices_and_no_others(crowded, monkeypatch):
    scanner = Scanner(crowded, matching("it", subsystem="tty", vendor="10c4", attributes={"product": "*"}))
    scanner.again()
    watched = scanner.root.consulted
    crowded.plug("1-99", "10c4:ea60", 99, 99, serial="NEW")
    read, real = [], HostRoot.read
    monkeypatch.setattr(HostRoot, "read", lambda root, path: read.append(path) or real(root, path))
    assert len(scanner.again().nodes) == STICKS + 1
    ports = {path.split("/")[6] for path in read if "/usb1/1-" in path}
    assert "1-99" in ports
    assert len(ports) <= 1 + 8 + 8
    assert scanner.root.consulted == watched


def test_what_no_stamp_shows_is_seen_after_forget(crowded):
    scanner = Scanner(crowded, matching("it", subsystem="tty", driver="cp210x"))
    scanner.again()
    crowded.link("/sys/devices/pci0000:00/0000:00:14.0/usb1/1-1/1-1:1.0/driver", "/sys/bus/usb/drivers/cp210x")
    scanner.memory.forget()
    assert scanner.again().nodes[0].description["driver"] == "cp210x"


def test_only_the_records_that_a_resource_goes_by_are_related(host):
    host.plug("1-1", "10c4:ea60", 2, 0)
    host.plug("1-2", "0403:6001", 3, 1)
    by_property = matching("a", subsystem="tty", vendor="10c4", properties={"ID_MODEL": "*"})
    scanner = Scanner(host, by_property, matching("b", subsystem="tty", vendor="0403"))
    scanner.again()
    names = ["c188:0", "c188:1", "n7", ".#c188:0abc", "+queues:rx-0"]
    assert [name for name in names if not scanner.memory.is_unrelated("/host/run/udev/data", name)] == ["c188:0"]
    assert not scanner.memory.is_unrelated("/host/dev", "n7")
