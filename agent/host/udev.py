"""udev's database: whether udev has finished with a device file, and what it says of it. It is read like sysfs."""

import os
import re
import stat
import time
from collections.abc import Iterator
from itertools import pairwise

from ..model.facts import Entry
from .root import HostRoot
from .sysfs import UDEV_DATA, record_of

# Seconds that a new device file waits for its record: where udev seems idle or dead, and while its queue has events.
_PATIENCE, _BUSY_PATIENCE = 5, 30
_USUAL_LINK = re.compile("/dev/(serial|v4l|snd|dri|input|disk|tape)/by-(id|path)/")
# The runtime has files of its own there.
_RESERVED = ("char", "block", "pts", "shm", "mqueue", "fd", "core", "console", "ptmx", "tty", "null")


class Records:
    def __init__(self, root: HostRoot) -> None:
        self._root = root

    def lines(self, name: str) -> list[str] | None:
        try:
            return [line for line in self._root.read(f"{UDEV_DATA}/{name}").split("\n") if line]
        except (OSError, ValueError):
            return None

    def links(self, entry: Entry) -> tuple[str, ...]:
        """Returns udev's names for the device file. Those in the usual folders are found without the database too."""
        recorded = (line[2:] for line in self.lines(record_of(entry)) or () if line.startswith("S:"))
        usual = filter(_USUAL_LINK.match, self._root.dev_links().get(entry.resolved, ()))
        names = {*recorded, *(link.removeprefix("/dev/") for link in usual)}
        return tuple(f"/dev/{name}" for name in sorted(names) if _is_plain(name))

    def with_parents(self, entry: Entry) -> Iterator[str]:
        """Yields the names of the records of the device file, and of its parents up to its own USB or PCI device."""
        yield record_of(entry)
        for child, folder in pairwise(entry.chain):
            if child.bus:
                return
            keys = self.kernel(folder.path)
            if keys.get("MAJOR", "").isdigit() and keys.get("MINOR", "").isdigit():
                yield f"{'b' if folder.subsystem == 'block' else 'c'}{keys['MAJOR']}:{keys['MINOR']}"
            elif folder.subsystem:
                yield f"+{folder.subsystem}:{folder.name}"

    def kernel(self, folder: str) -> dict[str, str]:
        """Returns the properties in a sysfs folder's uevent file."""
        pairs = (line.partition("=") for line in self._root.text(f"{folder}/uevent").split("\n"))
        return {key: value for key, _, value in pairs if key}


class Setups:
    """Which device files udev is still setting up. The kernel makes them 0600, and udev writes their record last."""

    def __init__(self) -> None:
        # By record: the inode of its device file, and since when that waits. None once it no longer does.
        self._files: dict[str, tuple[int, float | None]] = {}

    def is_under_way(self, root: HostRoot, entry: Entry) -> bool:
        if not entry.is_device or not entry.chain:
            return False
        name = record_of(entry)
        inode, since = self._files.get(name, (None, None))
        if inode == entry.inode and since is None:
            return False
        file = root.lstat(entry.resolved)
        if file and not _is_set_up(root, entry, file):
            if inode != entry.inode or since is None:
                since = time.monotonic() - max(0, time.time() - file.st_ctime)
            patience = _BUSY_PATIENCE if root.lstat("/run/udev/queue") else _PATIENCE
            if time.monotonic() - since < patience:
                self._files[name] = entry.inode, since
                return True
        self._files[name] = entry.inode, None
        return False

    def deadline(self, entry: Entry) -> float:
        """Returns the earliest time at which a file that is under way may stop waiting though udev has not finished."""
        return (self._files[record_of(entry)][1] or 0) + _PATIENCE


def _is_set_up(root: HostRoot, entry: Entry, file: os.stat_result) -> bool:
    name, access = record_of(entry), (stat.S_IMODE(file.st_mode), file.st_gid)
    record = root.lstat(f"{UDEV_DATA}/{name}")
    # udev may have finished only since the scan read the file.
    if not record or access != (entry.mode, entry.gid):
        return False
    # The record may still be that of the last device with this number.
    if access == (0o600, 0) and record.st_ctime_ns < file.st_ctime_ns:
        return False
    # From systemd 256 a first record comes early.
    return "E:ID_PROCESSING=1" not in (Records(root).lines(name) or ())


def _is_plain(name: str) -> bool:
    """A link's name has text from the device in it."""
    parts = name.split("/")
    return name.isprintable() and parts[0] not in _RESERVED and {"", ".", ".."}.isdisjoint(parts)
