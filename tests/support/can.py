"""CAN interfaces without a kernel: a made-up /proc, and a stand-in for netlink that moves folders of made-up sysfs.

An interface's state is the file `link` in its folder. In a pod, that folder lies in the folder of the pod's network.
"""

import itertools
import os
import shutil
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agent.grants.can.netlink import CanSettings, Link
from tests.support.hardware import can_interface

_SITECUSTOMIZE = """
from agent.grants.can import mover
from tests.support.can import Links
mover.HostLinks, mover.network.lacking = Links, lambda proc: None
"""
_NUMBERS = itertools.count(10)


def rate(bit_rate):
    return CanSettings(timing=(bit_rate, 875, 125, 6, 7, 2, 1, 1))


def _read(folder):
    return replace(msgspec.json.decode((folder / "link").read_bytes(), type=Link), name=folder.name)


def _write(folder, link):
    (folder / "link.new").write_bytes(msgspec.json.encode(link))
    (folder / "link.new").rename(folder / "link")


def _states(folders):
    links = map(_read, folders)
    return {link.name: (link.is_up, link.settings.timing[0] if link.settings.timing else None) for link in links}


class Links:
    """For HostLinks."""

    def __init__(self, proc):
        self.proc, self.listed = Path(proc), Path(proc).parent / "sys/class/net"

    def is_initial_network(self):
        return not (self.proc / "nested").exists()

    def read(self, name):
        return _read(self.listed / name)

    def configure(self, link, settings):
        self._change(link, settings=settings)

    def bring_up(self, link):
        self._change(link, is_up=True)

    def rename(self, link, name):
        folder = self._folder(link)
        if name == "can%d":
            name = next(f"can{number}" for number in itertools.count() if not (self.listed / f"can{number}").exists())
        if name != folder.name:
            (self.listed / name).symlink_to(os.path.relpath(folder.with_name(name), self.listed))
            folder.rename(folder.with_name(name))
            (self.listed / folder.name).unlink()

    def move(self, link, namespace, name, *, up):
        folder = self._folder(link)
        self._change(link, is_up=up)
        (folder / "home").write_text(str(folder.parent))
        (self.listed / folder.name).unlink()
        folder.rename(Path(os.readlink(f"/proc/self/fd/{namespace}")).with_name("interfaces") / name)

    def _folder(self, link):
        return next(path.resolve() for path in self.listed.iterdir() if _read(path).index == link.index)

    def _change(self, link, **fields):
        folder = self._folder(link)
        _write(folder, replace(_read(folder), **fields))


class Kernel:
    """What a test does to the adapters and the pods."""

    def __init__(self, node):
        self.node, self.links, self.sandboxes = node, Links(node.root / "proc"), {}
        for name in ("mnt", "net"):
            node.at(f"/proc/1/ns/{name}").touch()
        (node.bin / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        # The variables to start the agent with.
        self.env = {"PYTHONPATH": f"{node.bin}:{Path(__file__).parents[2]}"}

    def plug(self, name, port="1-1", serial="A", bit_rate=None, up=False):
        number = next(_NUMBERS) % 100 + 10
        self.add(self.node.plug(port, "1d50:606f", number, serial=serial), name, bit_rate, up)
        # No event tells of a made-up interface.
        self.node.at(f"/dev/bus/usb/001/{number:03}").chmod(0o664)

    def add(self, parent, name, bit_rate=None, up=False, **attributes):
        index, folder = next(_NUMBERS), self.node.at(f"{parent}/net/{name}/link").parent
        _write(folder, Link(index, name, up, rate(bit_rate) if bit_rate else CanSettings()))
        for key, value in attributes.items():
            (folder / key).write_text(f"{value}\n")
        can_interface(self.node, parent, name, index)

    def unplug(self, port="1-1"):
        adapter = next(self.node.root.glob(f"sys/devices/*/*/usb1/{port}/*/net"))
        for home in self.node.root.glob("proc/*/ns/interfaces/*/home"):
            if home.read_text() == str(adapter):
                shutil.rmtree(home.parent)
        # Unlike a disk, sysfs does not give its inode to the next.
        adapter.rename(self.node.dir / f"unplugged-{next(_NUMBERS)}")
        self.node.unplug(port)

    def start_sandbox(self, uid, host_network=False):
        process = self.sandboxes[uid] = self.node.at(f"/proc/{next(_NUMBERS)}")
        (process / "ns/interfaces").mkdir(parents=True)
        (process / "ns/mnt").touch()
        if host_network:
            (process / "ns/net").hardlink_to(self.node.at("/proc/1/ns/net"))
        else:
            (process / "ns/net").touch()
        (process / "cgroup").write_text(f"0::/kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice/pause.scope\n")

    def end_sandbox(self, uid, bit_rate=None):
        """Its interfaces come back down. The pod may have changed their bit rate."""
        process = self.sandboxes.pop(uid)
        (process / "cgroup").unlink()
        for folder in (process / "ns/interfaces").iterdir():
            link = _read(folder)
            _write(folder, replace(link, is_up=False, settings=rate(bit_rate) if bit_rate else link.settings))
            name = "dev0" if (self.links.listed / link.name).exists() else link.name
            home = Path((folder / "home").read_text(), name)
            (self.links.listed / name).symlink_to(os.path.relpath(home, self.links.listed))
            folder.rename(home)

    def on_host(self):
        """By name: whether each is up, and its bit rate. None while one is on its way."""
        try:
            return _states(self.links.listed.iterdir())
        except FileNotFoundError:
            return None

    def in_pod(self, uid):
        return _states((self.sandboxes[uid] / "ns/interfaces").iterdir())
