"""`interfaces.json` in the state folder: the interfaces that were moved into pods. It blocks.

The host's sysfs does not show an interface that is in a pod. It still shows the adapter's folder `net`, which is made
anew at each replug. For as long as that folder stays, a scan takes the interface from this file.
"""

from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ...host.root import HostRoot
from ...host.state_file import StateFile
from ...model.facts import Entry, Facts, SysDir
from ...model.interfaces import PORT_NUMBERS, port_of
from .netlink import CanSettings


class Moved(Struct, frozen=True, kw_only=True, rename="camel"):
    """This is a stored format. After a reboot a record counts as that of an adapter that was plugged in again."""

    pod_uid: str
    name_in_pod: str
    # The inode of the pod's network namespace.
    network: int
    # How it was on the host.
    name: str
    was_up: bool
    settings: CanSettings
    # As in its Entry.
    chain: tuple[SysDir, ...]
    properties: dict[str, str]
    # Tells this time that the adapter is plugged in from every other.
    plugged: str

    @property
    def key(self) -> tuple[str, str]:
        return self.pod_uid, self.name_in_pod

    @property
    def entry(self) -> Entry:
        """Its path is made up, since the host may give its name to the next adapter that is plugged in."""
        path = f"/sys/class/net/in-pod-{self.pod_uid}/{self.name_in_pod}"
        return Entry(path, path, "interface", mode=0o666, chain=self.chain, properties=self.properties)

    def is_plugged_in(self, root: HostRoot) -> bool:
        return self.plugged == plugged_stamp(root, self.chain[0])


class MovedInterfaces(Struct, frozen=True):
    interfaces: tuple[Moved, ...]


def moved_file(state_dir: str) -> StateFile[MovedInterfaces]:
    return StateFile(f"{state_dir}/interfaces.json", MovedInterfaces, loss="no CAN interface can move into a pod")


def with_moved_interfaces(facts: Facts, root: HostRoot, state_dir: str) -> Facts:
    """Call this after the scan: an interface is stored before it leaves the host, so one of the two has it."""
    stored = moved_file(state_dir).read()
    if not stored:
        return facts
    on_host = {port_of(entry) for entry in facts.nodes if entry.kind == "interface"}
    plugged_in = (moved.entry for moved in stored.interfaces if moved.is_plugged_in(root))
    return replace(facts, nodes=(*facts.nodes, *(entry for entry in plugged_in if port_of(entry) not in on_host)))


def name_on_host(root: HostRoot, interface: SysDir) -> str | None:
    """Returns what the host now calls the interface that had this folder, unless that is unplugged or in a pod."""
    folder = interface.path.rpartition("/")[0]
    for name in root.names(folder):
        if all(root.text(f"{folder}/{name}/{key}") == interface.attributes.get(key, "") for key in PORT_NUMBERS):
            return name
    return None


def plugged_stamp(root: HostRoot, interface: SysDir) -> str:
    folder = root.lstat(interface.path.rpartition("/")[0])
    return f"{_boot()} {folder.st_ino}" if folder else ""


@cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
