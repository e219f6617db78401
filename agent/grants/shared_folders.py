"""A grant's folders that stand for one of the kernel's, such as /dev/bus/usb, in which others have device files too.

The kubelet asks for each resource apart, and of two replies that name one folder it keeps either. So each of them is
filled with all that the container has there.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from ..model.facts import Entry
from .grant import Grant
from .live.layout import KINDS
from .live.plan import live_files
from .plan import DeviceFile, Holding, Plan, Stamp, Text, copy_of, stamp_of
from .sound import SOUND, folder_of


def add_other_resources(plan: Plan, holdings: Iterable[Holding], gone: Collection[Stamp]) -> None:
    """Adds to each such folder the device files that its container has of other resources."""
    containers = defaultdict(list)
    for holding in holdings:
        if holding.container:
            containers[holding.container].append(holding)
    for together in containers.values():
        for holding in together:
            others = [other for other in together if other.grant.name != holding.grant.name]
            for inside, host in _folders(holding.grant):
                for other in others:
                    _add_files_in(plan, other, inside, host, gone)


def add_usb_blanks(plan: Plan, holdings: Sequence[Holding], usb: Iterable[Entry], gone: Collection[Stamp]) -> None:
    """Adds an empty file for each USB device of the host that a live container does not have.

    The runtime makes all the host's device files in a privileged container. In a read-only folder that fails the
    start, unless the path is taken.
    """
    hosts, unknown = set[str](), set[str]()
    for holding in holdings:
        for inside, host in _folders(holding.grant):
            if inside == KINDS["usb"].folder:
                (hosts if holding.location else unknown).add(host)
    for host in hosts - unknown:
        for entry in usb:
            path = host + entry.path.removeprefix("/dev/bus/usb")
            # One that is coming or going may be the container's own.
            is_moving = entry.in_setup or stamp_of(entry) in gone or isinstance(plan.on_disk.get(path), DeviceFile)
            if entry.is_device and path not in plan.files and not is_moving:
                plan.add(path, Text())


def _folders(grant: Grant) -> Iterator[tuple[str, str]]:
    """Yields each one's path in the container, and on the host."""
    if grant.sound:
        yield SOUND, folder_of(grant)
    if grant.live:
        yield from ((inside, host) for inside, host, _ in grant.live.folders if inside in grant.live.live.folders)


def _add_files_in(plan: Plan, holding: Holding, inside: str, host: str, gone: Collection[Stamp]) -> None:
    for path, entry in _files_inside(holding):
        on_host = host + path.removeprefix(inside)
        is_there = entry.is_device and not entry.in_setup and stamp_of(entry) not in gone
        if path.startswith(f"{inside}/") and is_there and on_host not in plan.files:
            plan.add(on_host, copy_of(entry, holding.grant))


def _files_inside(holding: Holding) -> Iterator[tuple[str, Entry]]:
    """Yields the path in the container of each device file. One that has moved also has the kernel's name."""
    grant, location = holding.grant, holding.location
    if grant.live:
        yield from live_files(holding).items()
    elif location:
        given = [
            (file.container_path, location.files[file.path]) for file in grant.files if file.path in location.files
        ]
        yield from ((entry.path, entry) for _, entry in given if grant.names_hardware)
        # A sound card's old names may be another's by now.
        given = [] if grant.sound else given
        extras = location.device.extras if location.device else ()
        for path, entry in (*given, *((node.container_path, node.entry) for node in extras)):
            yield path, entry
            yield from ((path + inner.path.removeprefix(entry.path), inner) for inner in entry.below)
