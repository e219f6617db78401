"""A scan that remembers must find what one that does not finds, and read little."""

import asyncio
import json
import os
import random

import pytest

from agent.config import flags
from agent.config.load import load
from agent.discovery.identities import Identities
from agent.discovery.memory import Memory
from agent.discovery.reads import TimedReads
from agent.discovery.scan import scan
from agent.discovery.survey import Request, survey
from agent.host import sysfs, udev
from agent.host.events import FolderWatch
from agent.host.root import HostRoot
from tests.support.node import matching, paths

STICKS = 30


class Scanner:
    def __init__(self, host, *entries):
        text = json.dumps({"devices": entries}).encode()
        self.resources = load(flags.parse([])[0], {}, "c.json", text).settings.devices
        self.host, self.memory, self.reads = host, Memory(), TimedReads()

    def again(self, changed=None, watch=None):
        self.reads.begin(afresh=True)
        self.memory.note(changed)
        self.root = self.memory.look_at(str(self.host.root), watch)
        facts = scan(self.root, self.resources, None, self.reads, (), self.memory)
        self.memory.end()
        return facts

    def agrees(self, changed=None, watch=None):
        root = HostRoot(str(self.host.root))
        assert self.again(changed, watch) == scan(root, self.resources, None)


@pytest.fixture(autouse=True)
def nothing_is_new(monkeypatch):
    monkeypatch.setattr(sysfs, "SETTLED_AFTER", 0)
    # A device file without a record would wait for udev, and might stop that between two scans.
    monkeypatch.setattr(udev, "_PATIENCE", 0)


@pytest.fixture
def reads(monkeypatch):
    """The paths that are read or whose stamp is taken."""
    seen, read, stamp = [], HostRoot.read, sysfs.Sysfs._file_stamp
    monkeypatch.setattr(HostRoot, "read", lambda root, path: seen.append(path) or read(root, path))
    monkeypatch.setattr(sysfs.Sysfs, "_file_stamp", lambda *words: seen.append(words[1]) or stamp(*words))
    return seen


@pytest.fixture
def crowded(host):
    for n in range(STICKS):
        host.plug(f"1-{n + 1}", "10c4:ea60", n + 2, n, serial=f"S{n}", authorized=1)
    return host


def test_without_events_it_sees_each_change_to_an_old_device(crowded):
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


class Changes:
    """What the kernel, udev and an administrator do to a host, by chance."""

    def __init__(self, host, seed):
        self.host, self.chance, self.plugged, self.step = host, random.Random(seed), set(), 0

    def make_some(self):
        for _ in range(self.chance.randint(1, 3)):
            self.step += 1
            changes = self.plug, self.plug, self.chmod, self.record, self.link, self.virtual, self.fuse, self.gpu
            self.chance.choice(changes)(self.chance.randrange(4))

    def plug(self, number):
        if number in self.plugged:
            self.host.unplug(f"1-{number + 1}")
            self.plugged.remove(number)
        if self.chance.random() < 0.7:
            ids = self.chance.choice(["10c4:ea60", "0403:6001"])
            self.host.plug(f"1-{number + 1}", ids, number + self.chance.choice([2, 12]), number, serial=self.step)
            self.plugged.add(number)

    def chmod(self, number):
        if number in self.plugged:
            os.chmod(self.host.at(f"/dev/ttyUSB{number}"), self.chance.choice([0o640, 0o660, 0o666]))

    def record(self, number):
        record = self.host.at(f"/run/udev/data/c188:{number}")
        record.with_name("draft").write_text(f"S:radio{self.step}\nE:ID_MODEL=model{self.step}\n")
        record.with_name("draft").rename(record)
        if self.chance.random() < 0.2:
            record.unlink()

    def link(self, number):
        link = self.chance.choice(["/dev/serial/by-id/usb-", "/dev/serial/by-path/port-", "/dev/own"]) + str(number)
        self.host.at(link).unlink(missing_ok=True)
        if self.chance.random() < 0.8:
            self.host.link(link, f"/dev/ttyUSB{self.chance.randrange(4)}")

    def fuse(self, number):
        """A preset's path, as a device file, as a link to one that comes and goes, or absent."""
        self.host.at("/dev/fuse").unlink(missing_ok=True)
        if number == 0:
            self.host.mknod("/dev/fuse")
        elif number < 3:
            self.host.link("/dev/fuse", f"/dev/ttyUSB{number}")

    def gpu(self, number):
        """A file in a folder that a preset gives whole."""
        file = self.host.at(f"/dev/dri/renderD{128 + number}")
        if file.exists():
            file.unlink()
        else:
            self.host.mknod(f"/dev/dri/{file.name}")

    def virtual(self, number):
        kind, name = self.chance.choice([("tty", f"tty{self.step}"), ("net", f"net{self.step}")])
        attributes = {"node": name} if kind == "tty" else {"type": 280 if number % 2 else 1}
        self.host.sysfs(f"/sys/devices/virtual/{kind}/{name}", f"class/{kind}", **attributes)


@pytest.mark.parametrize("seed", range(6))
def test_a_scan_that_goes_by_real_events_finds_what_a_full_one_finds(host, seed):
    entries = [
        matching("a", subsystem="tty", vendor="10c4", properties={"ID_MODEL": "*"}) | {"portable": True},
        matching("b", subsystem="usb", vendor="0403"),
        matching("c", subsystem="net", attributes={"type": "280"}),
        paths("d", "/dev/own*") | {"portable": True},
        {"preset": "fuse", "auto": True},
        {"preset": "rockchip", "auto": True},
    ]
    host.at("/run/udev/data/x")
    scanner, changes = Scanner(host, *entries), Changes(host, seed)

    async def follow():
        names, named_scans = asyncio.Queue(), 0
        watch = FolderWatch(names.put_nowait, "ATTRIB")
        watching = asyncio.create_task(watch.run())
        await names.get()
        for step in range(40):
            files = watch.take_changes()
            changed = files and {f"{folder}/{name}".removeprefix(str(host.root)) for folder, name in files}
            named_scans += changed is not None
            scanner.agrees(changed, watch.add)
            assert scanner.root.dev_links() == HostRoot(str(host.root)).dev_links()
            if changed is None:
                watch.keep_added()
            changes.make_some()
            # Events come in order, so all have come once this one has.
            host.at(f"/dev/last{step}").touch()
            while await asyncio.wait_for(names.get(), 60) != f"last{step}":
                pass
        watching.cancel()
        return named_scans

    assert asyncio.run(follow()) > 20


def test_a_hotplug_looks_at_no_other_device(crowded, reads):
    scanner = Scanner(crowded, matching("it", subsystem="tty", vendor="10c4", attributes={"product": "*"}))
    scanner.again()
    crowded.plug("1-99", "10c4:ea60", 99, 99, serial="NEW")
    reads.clear()
    assert len(scanner.again({"/dev/ttyUSB99", "/dev/bus/usb/001/099"}).nodes) == STICKS + 1
    assert {path.split("/")[6] for path in reads if "/usb1/1-" in path} == {"1-99"}
    assert {path for path in reads if path.startswith("/dev/")} == {"/dev/ttyUSB99", "/dev/bus/usb/001/099"}


def test_a_stick_that_moves_before_its_events_are_read_is_not_its_own_twin(host, tmp_path):
    scanner, identities = Scanner(host, matching("it", subsystem="tty")), Identities(str(tmp_path))
    fixed = {"resources": scanner.resources, "reads": scanner.reads, "memory": scanner.memory, "serving": False}
    fixed |= {"host_root": str(host.root), "live_dir": "", "max_names": 9, "nvml": None, "no_sub_resources": None}

    def look(changed):
        scanner.reads.begin(afresh=True)
        survey(Request(retired=[], grants=[], probed={}, before={}, changed=changed, **fixed), identities)

    host.plug("1-1", "10c4:ea60", 2, 0, serial="A")
    look(None)
    # Another stick has taken its place, and the links in sysfs have not changed.
    for name, text in {"serial": "B", "idVendor": "10c4"}.items():
        host.at(f"/sys/bus/usb/devices/1-1/{name}").unlink()
        host.at(f"/sys/bus/usb/devices/1-1/{name}").write_text(text)
    for file in ("/dev/ttyUSB0", "/dev/bus/usb/001/002"):
        host.at(file).chmod(0o604)
    host.plug("1-2", "10c4:ea60", 3, 1, serial="A")
    look(frozenset())
    assert {record.serial: record.twins for record in identities.known} == {"A": (), "B": ()}


def test_a_presets_path_is_left_alone_until_an_event_names_it(host):
    scanner = Scanner(host, {"preset": "fuse", "auto": True}, paths("own", "/dev/fuse*"))
    scanner.again()
    host.mknod("/dev/fuse")
    found = scanner.again({"/dev/ttyUSB0"}).paths
    assert (len(found["/dev/fuse"]), len(found["/dev/fuse*"])) == (0, 1)
    assert len(scanner.again({"/dev/fuse"}).paths["/dev/fuse"]) == 1


def test_consoles_and_pods_interfaces_are_read_once_and_count_only_where_a_match_may_fit(host, reads):
    host.sysfs("/sys/devices/virtual/tty/tty1", "class/tty", "tty1")
    host.sysfs("/sys/devices/virtual/net/veth1", "class/net", type=1)
    host.sysfs("/sys/devices/virtual/net/vcan0", "class/net", type=280)
    sticks = matching("stick", subsystem="tty", interface="*")
    scanner = Scanner(host, sticks, matching("can", subsystem="net", attributes={"type": "280"}))
    assert [entry.name for entry in scanner.again().nodes] == ["vcan0"]
    reads.clear()
    scanner.again()
    assert not [path for path in reads if "tty1" in path or "veth1" in path]
    scanner.resources = Scanner(host, matching("tty", subsystem="tty"), matching("net", subsystem="net")).resources
    assert [entry.name for entry in scanner.again(set()).nodes] == ["tty1", "vcan0", "veth1"]


@pytest.mark.parametrize("cause", ["it is new", "its driver's event", "forget"])
def test_a_driver_that_no_stamp_shows_is_seen(crowded, monkeypatch, cause):
    monkeypatch.setattr(sysfs, "SETTLED_AFTER", 600 if cause == "it is new" else 0)
    scanner = Scanner(crowded, matching("it", subsystem="tty", driver="cp210x"))
    scanner.again()
    interface = "/sys/devices/pci0000:00/0000:00:14.0/usb1/1-1/1-1:1.0"
    crowded.link(f"{interface}/driver", "/sys/bus/usb/drivers/cp210x")
    if cause == "forget":
        scanner.memory.forget()
    elif cause == "its driver's event":
        scanner.memory.forget_hardware(interface)
    assert scanner.again(set()).nodes[0].description["driver"] == "cp210x"


def test_only_the_records_that_a_resource_goes_by_are_related(host):
    host.plug("1-1", "10c4:ea60", 2, 0)
    host.plug("1-2", "0403:6001", 3, 1)
    by_property = matching("a", subsystem="tty", vendor="10c4", properties={"ID_MODEL": "*"})
    scanner = Scanner(host, by_property, matching("b", subsystem="tty", vendor="0403"))
    scanner.again()
    names = ["c188:0", "c188:1", "n7", ".#c188:0abc", "+queues:rx-0"]
    assert [name for name in names if not scanner.memory.is_unrelated("/host/run/udev/data", name)] == ["c188:0"]
    assert not scanner.memory.is_unrelated("/host/dev", "n7")
