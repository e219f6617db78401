"""From the grants, and where their hardware is, to the files that should be on the host. There is no I/O here.

The agent keeps files in a few `roots`: `links/` and `bus/` in the state folder, and one folder for each live or
portable resource. `live/plan.py` and `portable/plan.py` add to the same plan, and `writer.py` makes the disk equal it.
"""

from collections.abc import Mapping

from msgspec import Struct

from ..matching.groups.match import USB_MAJOR
from ..model.facts import Entry
from .grant import Grant
from .locate import Location

ANYBODY = 0o666


class Link(Struct, frozen=True):
    target: str


class DeviceFile(Struct, frozen=True):
    major: int
    minor: int
    mode: int = 0
    gid: int = 0
    block: bool = False


class Text(Struct, frozen=True):
    text: str = ""


class Folder(Struct, frozen=True):
    pass


File = Link | DeviceFile | Text | Folder
FOLDER = Folder()
# /dev/null, open to nobody. It stands in for a device that is away, where a container could not start without the file.
CLOSED = DeviceFile(1, 3)
# A device file on the host, by its path and inode. One that the kernel makes again has another inode.
Stamp = tuple[str, int]


class Holding(Struct, frozen=True):
    """A grant that some container has."""

    grant: Grant
    # None while it is unknown. The grant's files then stay as they are.
    location: Location | None
    # For messages.
    holder: str = ""
    # The pod's UID and the container's name, once the kubelet has told them. Under DRA a claim is a whole pod's.
    container: tuple[str, str | None] | None = None


class Plan:
    def __init__(self, on_disk: Mapping[str, File]) -> None:
        self.on_disk = on_disk
        self.files: dict[str, File] = {}
        # Those that have a part in the plan, each with the resources that have files there.
        self.roots: dict[str, set[str]] = {}
        self.warnings: list[str] = []
        # Paths at and below which the plan is complete, and paths at and below which nothing may be removed.
        self._decided: set[str] = set()
        self._undecided: set[str] = set()

    def add_root(self, path: str, resource: str) -> None:
        self.roots.setdefault(path, set()).add(resource)
        self.files[path] = FOLDER

    def add(self, path: str, file: File) -> None:
        """With its folders, up to a root."""
        self.files[path] = file
        parent = path.rpartition("/")[0]
        if parent not in self.files:
            self.add(parent, FOLDER)

    def cover(self, path: str, *, is_known: bool) -> None:
        """Says whether what belongs at and below the path is known."""
        (self._decided if is_known else self._undecided).add(path)

    def include(self, part: "Plan") -> None:
        self.files.update(part.files)
        for root, resources in part.roots.items():
            self.roots.setdefault(root, set()).update(resources)
        self.warnings += part.warnings
        self._decided |= part._decided
        self._undecided |= part._undecided

    def wanted(self, removable: Mapping[str, File]) -> dict[str, File]:
        """All that should be on the disk. Outside of what the plan covers, only the `removable` files go."""
        for path in self.on_disk.keys() - self.files.keys():
            if _is_within(path, self._undecided) or not (path in removable or _is_within(path, self._decided)):
                self._keep(path)
        return self.files

    def _keep(self, path: str) -> None:
        while path in self.on_disk and path not in self.files:
            self.files[path] = self.on_disk[path]
            path = path.rpartition("/")[0]


def add_links(plan: Plan, holding: Holding) -> None:
    """A link is there while its device is, and udev has set that up."""
    location = holding.location
    for file in holding.grant.files:
        if file.kind != "link":
            continue
        plan.cover(file.path, is_known=location is not None)
        entry = location.files.get(file.path) if location else None
        if entry and not entry.in_setup:
            plan.add_root(file.path.rpartition("/")[0], holding.grant.resource)
            plan.add(file.path, Link(tethered(entry, entry.path)))


def copy_of(entry: Entry, grant: Grant) -> DeviceFile:
    mode = ANYBODY if grant.portable else entry.mode
    return DeviceFile(entry.major, entry.minor, mode, entry.gid, entry.kind == "block")


def tethered(entry: Entry, target: str) -> str:
    """A path to `target` that the kernel resolves only while the entry's device is plugged in.

    So a link breaks at the unplug even where the agent is down, or cannot write. The path goes through the device's
    folder in sysfs, and reaches a USB device by its address, which is another after each replug. It leaves through
    `subsystem`, which is three levels below the root. A resolver that passes over missing folders, as CRI-O's does,
    thus ends up in /sys and finds nothing.
    """
    if not entry.chain or not entry.chain[0].subsystem:
        return target
    way, hardware = entry.chain[0].path, entry.hardware
    bus, address = entry.inherited("busnum") or "", entry.inherited("devnum") or ""
    if hardware and hardware.bus == "usb" and bus.isdecimal() and address.isdecimal():
        minor = (int(bus) - 1) * 128 + int(address) - 1
        way = f"/sys/dev/char/{USB_MAJOR}:{minor}/../{hardware.name}{way.removeprefix(hardware.path)}"
    return f"{way}/subsystem/../../..{target}"


def stamp_of(entry: Entry) -> Stamp:
    return entry.resolved, entry.inode


def _is_within(path: str, paths: set[str]) -> bool:
    while path and path not in paths:
        path = path.rpartition("/")[0]
    return bool(path)
