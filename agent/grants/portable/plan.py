"""What must be on the disk for each portable container.

The kubelet asks for each resource apart, and of two replies that name one path it keeps either. So once it is known
which grants one container has, each is given the same at such a path: one /run/udev for them all, and one renderD128.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from ...model.facts import Entry
from ..grant import Portable, PortableFile
from ..live.plan import has_numbered_names, live_files
from ..plan import ANYBODY, CLOSED, FOLDER, DeviceFile, Holding, Link, Plan, Stamp, Text, stamp_of, tethered
from ..sound import SOUND
from .names import CAMERA, GPU, is_free
from .reply import UDEV
from .udev import Properties, UdevFacts, files_of, properties_of

# For an optional device file that the host lacks.
_ABSENT = Entry("", "", "missing")


class Placed(Struct, frozen=True, kw_only=True):
    """A device file where a container has it."""

    path: str
    # None while its device is away.
    entry: Entry | None
    # The resource name that it was asked for by.
    name: str
    portable: bool = True
    live: bool = False
    alias: bool = False
    # It keeps its numbers, whichever device has them.
    placeholder: bool = False


class Container(Struct):
    # With the resource of each, and its device files in the order of `given`.
    portables: dict[Portable, tuple[str, list[Placed]]] = {}
    # Its live folders, by their paths in the container and on the host. In the second, names are given out in turn.
    folders: set[tuple[str, str]] = set()
    numbered_folders: set[str] = set()
    files: list[Placed] = []
    # Whether all its devices have been looked for.
    is_known: bool = True

    @property
    def is_live(self) -> bool:
        return bool(self.folders or self.numbered_folders)


def containers(holdings: Iterable[Holding]) -> list[Container]:
    """Those that have a portable grant."""
    groups: dict[object, list[Holding]] = defaultdict(list)
    for holding in sorted(holdings, key=lambda holding: holding.grant.resource):
        groups[holding.container or holding.grant.portable].append(holding)
    return [_container(group) for group in groups.values() if any(holding.grant.portable for holding in group)]


def add_portable(
    plan: Plan, container: Container, udev: Mapping[Stamp, UdevFacts], gone: Collection[Stamp]
) -> dict[str, Properties]:
    """Returns the properties of its live device files, for udev's events."""
    files = [file for file in container.files if not file.entry or stamp_of(file.entry) not in gone]
    names = _names(files, udev)
    texts, properties = _for_udev(container, files, udev)

    def fill(host: str, inside: str) -> None:
        for path, device_file in names.items():
            if device_file and path.startswith(f"{inside}/"):
                plan.add(host + path.removeprefix(inside), device_file)

    for inside, host in container.folders:
        fill(host, inside)
    for portable, (resource, given) in container.portables.items():
        plan.add_root(portable.folder.rpartition("/")[0], resource)
        plan.cover(portable.folder, is_known=container.is_known)
        if portable.copies:
            for number, file in enumerate(given):
                _add_copy(plan, f"{portable.folder}/{number}", _winner(file, files))
        for inside, host in portable.bound:
            plan.cover(host, is_known=container.is_known)
            if inside == CAMERA:
                plan.add(host, names.get(CAMERA) or _closed(plan.on_disk.get(host), container.is_known))
            elif inside == UDEV:
                # A pod may mount the host's there, and the runtime cannot make it in a read-only folder.
                plan.add(f"{host}/data", FOLDER)
                for name, text in texts.items():
                    plan.add(f"{host}/{name}", Text(text))
            else:
                plan.add(host, FOLDER)
                fill(host, inside)
    return properties


def _add_copy(plan: Plan, path: str, file: Placed) -> None:
    device_file = _device_file(file)
    if not file.entry or not device_file:
        return
    if file.placeholder or not file.entry.chain:
        plan.add(path, device_file)
    else:
        plan.add(f"{path}-copy", device_file)
        plan.add(path, Link(tethered(file.entry, f"{path}-copy")))


def _closed(old: object, is_known: bool) -> DeviceFile:
    """For a file that is bound itself. It stays with its numbers, as its device may come back to them."""
    if not isinstance(old, DeviceFile):
        return CLOSED
    return replace(old, mode=0) if is_known else old


def _container(holdings: list[Holding]) -> Container:
    container = Container()
    sources: dict[str, Entry] = {}
    users: dict[Portable, list[Holding]] = defaultdict(list)
    for holding in holdings:
        grant, location = holding.grant, holding.location
        container.files += _own_files(holding)
        if not grant.portable:
            continue
        users[grant.portable].append(holding)
        container.is_known &= location is not None
        if location:
            granted = {file.path for file in grant.files}
            sources |= {path: entry for path, entry in location.at_real_paths.items() if path not in granted}
            sources |= location.files
        for inside, host, _ in grant.live.folders if grant.live else ():
            if grant.live and has_numbered_names(grant.live.live, inside):
                container.numbered_folders.add(f"{inside}/")
            else:
                container.folders.add((inside, host))
    for portable, its_holdings in users.items():
        grant = its_holdings[0].grant
        devices = [holding.location.device if holding.location else None for holding in its_holdings]
        is_whole = all(device and not device.withheld for device in devices)
        given = [_placed(file, grant.name, sources, is_whole) for file in portable.given]
        container.portables[portable] = grant.resource, given
        container.files += given
    return container


def _own_files(holding: Holding) -> Iterator[Placed]:
    """Those that a grant has apart from what `portable` gave it."""
    grant, location = holding.grant, holding.location
    for path, entry in live_files(holding).items():
        yield Placed(path=path, entry=entry, name=grant.name, portable=bool(grant.portable), live=True)
    if location and not grant.portable and not grant.live:
        for file in grant.files:
            if (found := location.files.get(file.path)) and found.is_device:
                yield Placed(path=file.container_path, entry=found, name=grant.name, portable=False)


def _placed(file: PortableFile, name: str, sources: Mapping[str, Entry], is_whole: bool) -> Placed:
    """Without its file the container cannot start, which is right only while it lacks its device."""
    entry = sources.get(file.source)
    if file.numbers:
        same = (
            entry for entry in sources.values() if entry.kind == "char" and (entry.major, entry.minor) == file.numbers
        )
        entry = next(same, Entry(file.path, file.path, "char", *file.numbers))
    elif not entry or not entry.is_device:
        # An optional extra, or one of the files that were in a folder.
        entry = _ABSENT if is_whole and file.source.startswith("/dev/") else None
    return Placed(path=file.path, entry=entry, name=name, alias=file.alias, placeholder=bool(file.numbers))


def _winner(file: Placed, files: list[Placed]) -> Placed:
    """An alias gives way to what another resource has at its path: a file's own name, or else the first alias."""
    if not file.alias:
        return file
    rivals = (other for other in files if other.path == file.path and other.name != file.name and other.entry)
    return min((file, *rivals), key=lambda rival: (rival.alias, rival.name))


def _names(files: list[Placed], udev: Mapping[Stamp, UdevFacts]) -> dict[str, DeviceFile | None]:
    """What the container should find at each path. Of two for one path, the first that is no alias counts."""
    names: dict[str, DeviceFile | None] = {}
    for file in sorted(files, key=lambda file: file.alias):
        names.setdefault(file.path, _device_file(file))
    for file in files:
        if file.portable and file.entry:
            for path in _further_names(file.entry, file.live, udev):
                if is_free(path, names):
                    names[path] = _device_file(file)
    return names


def _further_names(entry: Entry, live: bool, udev: Mapping[Stamp, UdevFacts]) -> Iterator[str]:
    if live and entry.name.startswith("renderD"):
        yield GPU
    if live and entry.name.startswith("video"):
        yield CAMERA
    if facts := udev.get(stamp_of(entry)):
        yield from facts.links


def _device_file(file: Placed) -> DeviceFile | None:
    """A copy has its own mode, so it need not wait for udev."""
    entry = file.entry
    if not entry:
        return None
    if entry is _ABSENT:
        return CLOSED
    mode = ANYBODY if file.portable else entry.mode
    return DeviceFile(entry.major, entry.minor, mode, entry.gid, entry.kind == "block")


def _for_udev(
    container: Container, files: list[Placed], udev: Mapping[Stamp, UdevFacts]
) -> tuple[dict[str, str], dict[str, Properties]]:
    """The files of /run/udev, and the properties of the live device files."""
    places: dict[Stamp, list[Placed]] = defaultdict(list)
    for file in files:
        if file.portable and file.entry and stamp_of(file.entry) in udev:
            places[stamp_of(file.entry)].append(file)
    # Without this file libudev takes udev for absent, and does not listen.
    texts = {"control": ""} if container.is_live else {}
    properties = {}
    # Under DRA a restarted container gets the kernel's names as they are then.
    has_fixed_names = any(portable.copies for portable in container.portables)
    for stamp, same in places.items():
        facts, first, (real_path, inode) = udev[stamp], same[0], stamp
        path = None
        if first.path.startswith(tuple(container.numbered_folders)):
            path = next((link for link in facts.links if link.count("/") > 2), first.path)
        elif real_path.startswith(f"{SOUND}/"):
            # A sound card always has the kernel's names.
            path = None
        elif (first.live or has_fixed_names) and all(file.path != real_path for file in same):
            path = first.path
        records = files_of(facts, path)
        # Its own record may also be there as another's parent, which knows nothing of its path.
        texts = records | texts | {name: text for name, text in records.items() if name == f"data/{facts.name}"}
        if first.live:
            properties[f"{real_path} {inode}"] = properties_of(facts, path)
    return texts, properties
