"""From the claims to what each live folder should hold now."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct

from ...ledger.book import Book
from ...ledger.claim import Claim
from ...ledger.locate import OnDevice
from ...model.device import Lease, Origin
from ...model.facts import Entry
from .layout import Range, all_ranges, dynamic_numbers, entries_of, in_this_boot, may_open, numbered, path_inside


class File(Struct, frozen=True):
    """A node in a live folder."""

    major: int
    minor: int
    mode: int
    gid: int
    block: bool = False


ANYBODY = 0o666
# Stands in for a node that is away, where a container could not start without the file.
CLOSED = File(1, 3, 0, 0)
# A node on the host, by its path and inode. One that the kernel makes again has another inode.
Stamp = tuple[str, int]


class Folder(Struct):
    # By the path within the folder.
    files: dict[str, File] = {}
    # With `live: all` and a file for mountPath: that file's name, which `steady` numbers.
    stem: str = ""
    # Some device of it has not been looked for yet, so nothing is taken out.
    unsure: bool = False
    # Plain files, by the path within the folder.
    texts: dict[str, str] = {}
    # The files that are bound themselves. One that is to be CLOSED stays, as its device may come back to that number.
    bound: set[str] = set()
    # A folder within it that stays though it is empty.
    lasting: str = ""


class Home(Struct):
    ranges: set[Range] = set()
    # By host path.
    folders: dict[str, Folder] = {}
    # The further placeholders by name, with their numbers in this boot.
    dynamic: dict[str, tuple[int, int]] = {}


def plan(book: Book, gone: Collection[Stamp] = ()) -> tuple[dict[str, Home], list[str]]:
    """By host path. Also returns warnings. The nodes that are `gone` have left since the last scan."""
    homes: dict[str, Home] = defaultdict(Home)
    warnings: list[str] = []
    for claim in book.claims.values():
        for lease in claim.leases:
            live, entries = in_this_boot(lease.live, book.family.majors), _entries(book, claim, lease)
            home = homes[live.home]
            home.ranges.update(live.ranges)
            home.dynamic |= dynamic_numbers(live)
            paths, nodes = path_inside(lease, entries or ()), live_nodes(book, claim, lease)
            for inside, host, _ in lease.folders:
                folder = home.folders.setdefault(host, Folder())
                folder.unsure |= entries is None
                if live.standing and inside not in live.folders:
                    folder.stem = live.mount_path.rpartition("/")[2]
                for path, entry in nodes.items():
                    if path.startswith(f"{inside}/") and stamp_of(entry) not in gone:
                        name = entry.name if folder.stem else path.removeprefix(f"{inside}/")
                        mode = ANYBODY if claim.granted.kits else entry.mode
                        folder.files[name] = File(entry.major, entry.minor, mode, entry.gid)
            warnings += (
                f"{claim.holder} cannot use {entry.path} of {claim.name}, whose number {entry.major}:{entry.minor} or "
                "folder is not one that its container was given; replace the pod"
                for entry in entries or ()
                if entry.path not in paths or not may_open(all_ranges(live), entry)
            )
            warnings += (
                f"{claim.holder} cannot start until the driver of {name} is loaded; load its kernel module at boot"
                for name, _, _ in lease.live.dynamic
                if name not in book.family.majors and not book.family.pending
            )
    return dict(homes), warnings


def live_nodes(book: Book, claim: Claim, lease: Lease) -> dict[str, Entry]:
    """By their paths in the container, but for those that udev is still setting up."""
    entries = _entries(book, claim, lease) or ()
    paths = path_inside(lease, entries)
    return {paths[entry.path]: entry for entry in entries if entry.path in paths and not entry.in_setup}


def stamp_of(entry: Entry) -> Stamp:
    return entry.resolved, entry.inode


def steady(folder: Folder, before: Mapping[str, File]) -> dict[str, File]:
    """The files by name. Where names are numbered, a node that stays keeps its own, and a new one takes a free one."""
    if not folder.stem:
        return folder.files
    names = {(file.major, file.minor): name for name, file in before.items()}
    named = {name: file for file in folder.files.values() if (name := names.get((file.major, file.minor)))}
    free = [name for place in range(len(folder.files)) if (name := numbered(folder.stem, place)) not in named]
    new = (file for file in folder.files.values() if (file.major, file.minor) not in names)
    return named | dict(zip(free, new, strict=False))


def clashes(books: Iterable[Book]) -> Iterator[str]:
    """The kubelet asks for each resource apart, so that two want one folder shows only once a container has both."""
    containers: dict[tuple[str, str | None], list[Claim]] = defaultdict(list)
    for claim in (claim for book in books for claim in book.claims.values() if claim.holder.uid):
        containers[claim.holder.uid or "", claim.holder.container].append(claim)
    for claims in containers.values():
        bound = {(inside, claim.name) for claim in claims for lease in claim.leases for inside, _, _ in lease.folders}
        fixed = {(path, claim.name) for claim in claims if not claim.leases for path in _container_paths(claim)}
        pairs = {
            (folder, *sorted((name, other)))
            for folder, name in bound
            for path, other in bound | fixed
            if other != name and f"{path}/".startswith(f"{folder}/")
        }
        for folder, one, other in sorted(pairs):
            yield (
                f"{claims[0].holder} asks for {one} and {other}, which both want {folder}. A container can have that "
                "folder from only one of them; put both matches in one live resource, or give one another mountPath"
            )


def _container_paths(claim: Claim) -> Iterator[str]:
    return (node.container_path for device in claim.devices for node in device.nodes)


def _entries(book: Book, claim: Claim, lease: Lease) -> list[Entry] | None:
    """The claim's nodes as they are now. None while that is unknown."""
    origin = claim.granted.origin
    for device in claim.devices:
        if origin == Origin(book.family.resource, device.seed):
            return list(entries_of(device, lease.live))
    followed = [entry for entry in claim.trail.entries if entry.kind == "char"] if claim.trail else None
    if isinstance(claim.place, OnDevice) and followed is not None:
        # An edit may have narrowed what the device has, and the holder keeps what it was given.
        return list({entry.path: entry for entry in (*followed, *entries_of(claim.devices[0], lease.live))}.values())
    if followed is None and not (claim.granted.paths or origin or book.family.pending):
        return []
    return followed
