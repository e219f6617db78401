"""Reads what may block or disturb a device: a USB device's strings, and the attributes that a config names.

Only devices that a resource could be given are asked, and each is asked for its strings once per appearance.
"""

from collections.abc import Collection, Hashable

from msgspec.structs import replace

from ..host.hwdb import with_udev_names
from ..host.root import HostRoot
from ..host.sysfs import USB_IDS, USB_STRINGS, Sysfs
from ..model.facts import Entry, SysDir
from .reads import TimedReads

_SILENT = "the device has not answered yet"


class Details:
    """It caches, so make a new one for each look."""

    def __init__(self, root: HostRoot, sysfs: Sysfs, reads: TimedReads) -> None:
        self._root, self._sysfs, self._reads = root, sysfs, reads
        self._folders: dict[tuple[str, bool, frozenset[str]], tuple[SysDir, list[Hashable]]] = {}

    def of(self, entry: Entry, attributes: Collection[str] = ()) -> tuple[Entry, dict[Hashable, str]]:
        """Returns the entry with its details, and the reads that have yet to answer, each with what it reads."""
        names = frozenset(attributes)
        chain = []
        owed: dict[Hashable, str] = {}
        for folder in entry.chain:
            strings = folder.bus == "usb" and (folder is entry.hardware or not names.isdisjoint(USB_STRINGS))
            key = folder.path, strings, names
            if key not in self._folders:
                self._folders[key] = self._read(folder, strings, names)
            extended, reads = self._folders[key]
            chain.append(with_udev_names(self._root, extended) if folder is entry.hardware else extended)
            what = f"the USB device in port {folder.name}" if folder.bus == "usb" else folder.path
            owed |= {read_key: what for read_key in reads if self._reads.owed_for(read_key) is not None}
        below = []
        for inner in entry.below:
            detailed, more = self.of(inner, attributes)
            below.append(detailed)
            owed |= more
        return replace(entry, chain=tuple(chain), below=tuple(below)), owed

    def _read(self, folder: SysDir, strings: bool, names: frozenset[str]) -> tuple[SysDir, list[Hashable]]:
        parts, reads = [folder], list[Hashable]()
        if strings:
            reads.append(("strings", folder.path))
            parts.append(self._strings(reads[-1], folder))
        unread = names.difference(folder.attributes, USB_STRINGS if folder.bus == "usb" else ())
        # Most folders of a chain lack them, and to see that takes no thread.
        if others := frozenset(name for name in unread if self._root.lstat(f"{folder.path}/{name}")):
            reads.append(("attributes", folder.path, others))
            answer = self._reads.ask(reads[-1], lambda: self._sysfs.extended(folder, others))
            parts.append(answer or replace(folder, unreadable=dict.fromkeys(others, _SILENT)))
        values = {key: value for part in parts for key, value in part.attributes.items()}
        errors = {key: error for part in parts for key, error in part.unreadable.items()}
        return replace(folder, attributes=values | folder.attributes, unreadable=errors), reads

    def _strings(self, read_key: Hashable, folder: SysDir) -> SysDir:
        answer = self._reads.ask(read_key, lambda: self._read_strings(folder), self._appearance(folder))
        if answer and answer.unreadable:
            self._reads.expire(read_key)
        # An earlier answer from this port is another device's, unless its ids and its address are the same.
        if answer and folder.attributes.items() <= answer.attributes.items():
            return answer
        return replace(folder, unreadable=dict.fromkeys(USB_STRINGS, _SILENT))

    def _read_strings(self, folder: SysDir) -> SysDir:
        """The ids and the address are then read again, as another device may have taken the port meanwhile."""
        others = {key: value for key, value in folder.attributes.items() if key not in USB_IDS}
        return self._sysfs.extended(replace(folder, attributes=others), (*USB_STRINGS, *USB_IDS))

    def _appearance(self, folder: SysDir) -> Hashable:
        """The kernel makes the files anew, and takes the next address, each time that a device comes."""
        info = self._root.lstat(f"{folder.path}/idVendor")
        return (info.st_ino, info.st_ctime_ns, tuple(folder.attributes.values())) if info else None
