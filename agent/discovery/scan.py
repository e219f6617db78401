"""One look at the host, for what the config asks about and what pods hold. It blocks, so it belongs in a thread.

It reads with plain calls, as aiofiles is ten times slower than one thread for a whole scan.
"""

import os
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from ..host.root import HostRoot, TooManyPathsError
from ..host.sysfs import UDEV_DATA, USB_STRINGS, Sysfs, record_of
from ..host.udev import Records
from ..matching.groups.index import BUSES_WITHOUT_NODES, differences
from ..model.facts import Entry, Facts, Nvml, SysDir, Topology, Wait
from ..model.interfaces import INTERFACE_SUBSYSTEMS, is_virtual
from ..model.spec import Resource
from ..nvidia import devices as nvidia
from ..nvidia import driver as nvidia_driver
from . import kfd
from .details import Details
from .memory import Memory
from .questions import Glob
from .reads import STUCK_AFTER, TimedReads

T = TypeVar("T")


def scan(
    root: HostRoot,
    resources: Sequence[Resource],
    nvml: Nvml | None,
    reads: TimedReads | None = None,
    held_paths: Collection[str] = (),
    memory: Memory | None = None,
) -> Facts:
    """Afterwards `root.consulted` holds the folders to watch."""
    look = _Look(root, reads or TimedReads(), memory or Memory(), resources)
    paths, refused = look.paths(nvml)
    usb, problems = look.usb()
    gpus = nvml.gpus if nvml else ()
    return Facts(
        paths=paths,
        refused=refused,
        usb=usb,
        problems=problems,
        nodes=look.nodes(),
        has_udev=look.has_udev,
        nvml=nvml,
        gpu_chains={gpu.pci_address: look.pci(gpu.pci_address) for gpu in gpus if gpu.pci_address},
        kfd=look.kfd(),
        mig_nodes=_mig_nodes(root) if nvml and nvidia.NODES[0] in paths else {},
        held={path: entry for path in held_paths if (entry := look.held(path, paths))},
        waits=look.waits,
        complete=look.complete,
    )


class _Look:
    def __init__(self, root: HostRoot, reads: TimedReads, memory: Memory, resources: Sequence[Resource]) -> None:
        self._root, self._reads, self._memory = root, reads, memory
        if memory.begin(resources):
            reads.begin(afresh=True)
        self._asked = memory.questions
        self._sysfs = Sysfs(root)
        self._details = Details(root, self._sysfs, reads)
        self._records = Records(root)
        self.has_udev = os.path.isdir(root.local(UDEV_DATA))
        if memory.records:
            root.consult(UDEV_DATA)
        self.waits: dict[str, Wait] = {}
        self.complete = True

    def paths(self, nvml: Nvml | None) -> tuple[dict[str, tuple[Entry, ...]], dict[str, str]]:
        """The matches of each glob, and why there are none of some."""
        asked = self._asked
        parts, quick, versions = [], {}, {}
        for glob in (glob for glob in asked.globs if nvml or not glob.waits_for_nvml):
            library = nvml.library if nvml and nvidia_driver.follows_driver(glob.pattern) else ""
            arguments = glob.pattern, library, glob.is_opened, asked.excludes_by_property
            key = _read_key(self._glob, arguments)
            versions[key] = self._version_of(glob)
            parts.append((glob, arguments, versions[key]))
            if not glob.is_drivers:
                quick[key] = partial(self._glob, *arguments)
        self._reads.start_together(quick, versions)
        paths: dict[str, tuple[Entry, ...]] = {glob.pattern: () for glob in asked.globs}
        refused = {}
        for glob, arguments, version in parts:
            pattern, users = glob.pattern, glob.users
            answer = self._ask(pattern, users, self._glob, *arguments, version=version)
            if not isinstance(answer, tuple):
                refused[pattern] = answer or "it has not answered yet"
                continue
            if glob.is_followed:
                self._memory.keep_found(pattern, version, answer)
            detailed = (self._detailed(entry, users, glob.attributes) for entry in answer)
            paths[pattern] = tuple(self._with_udev(entry, users) for entry in detailed)
        return paths, refused

    def usb(self) -> tuple[tuple[Entry, ...], tuple[str, ...]]:
        """The raw nodes, and the devices that could not be read."""
        if not (users := self._asked.usb_users):
            return (), ()
        answer = self._ask("the list of USB devices", users, self._usb, self._asked.excludes_by_property)
        entries, problems = answer or ((), ())
        return tuple(map(self._completed, entries)), problems

    def nodes(self) -> tuple[Entry, ...]:
        asked = self._asked
        if not (users := asked.node_users):
            return ()
        what = "the list of devices in sysfs"
        entries = self._ask(what, users, self._nodes, asked.subsystems, asked.needs_properties)
        return tuple(map(self._completed, entries or ()))

    def pci(self, address: str) -> tuple[SysDir, ...]:
        gpu, users = Entry("", "", "missing", chain=self._sysfs.pci(address)), self._asked.nvml_users
        return self._detailed(gpu, users, self._asked.attributes_for(users)).chain

    def kfd(self) -> Topology | None:
        users = self._asked.kfd_users
        return self._ask("ROCm's list of GPUs", users, self._kfd) if users else None

    def held(self, path: str, paths: Mapping[str, tuple[Entry, ...]]) -> Entry | None:
        """A path that is also a glob in `paths`, as /dev/fuse is, has been read already."""
        if found := [entry for entry in paths.get(path, ()) if entry.path == path and entry.is_device]:
            return found[0]
        entry = self._ask(path, (), self._described, path)
        # Its serial number tells whether the path has passed to another device.
        return entry and self._detailed(entry, ())

    def _ask(
        self, what: str, users: Iterable[str], work: Callable[..., T], *arguments: Hashable, version: Hashable = None
    ) -> T | None:
        read_key = _read_key(work, arguments)
        answer = self._reads.ask(read_key, lambda: work(*arguments), version)
        self._note_wait(read_key, what, users, first=answer is None)
        return answer

    def _version_of(self, glob: Glob) -> Hashable:
        """A glob is followed again when this changes. With None, each scan follows it."""
        if glob.is_drivers:
            return self._memory.round
        return self._memory.version_of(glob.pattern) if glob.is_followed else None

    def _completed(self, entry: Entry) -> Entry:
        """With its details, if a resource may want it. Of those, only a USB device's strings never change."""
        if known := self._memory.details_of(entry):
            return known
        takers = self._asked.candidates.takers(entry)
        attributes = set[str]().union(*takers.values())
        completed = self._with_udev(self._detailed(entry, takers, attributes) if takers else entry)
        is_whole = self.complete and not any(folder.unreadable for folder in completed.chain)
        if (not takers or is_whole) and attributes.issubset(USB_STRINGS) and not completed.in_setup:
            self._memory.keep_details(entry, completed)
        return completed

    def _with_udev(self, entry: Entry, users: Collection[str] | None = None) -> Entry:
        """Whether udev is done with it, and its links. Without `users`, they are those whose matches it may fit."""
        if entry.below:
            return replace(entry, below=tuple(self._with_udev(inner, users) for inner in entry.below))
        if entry.kind == "interface" and not is_virtual(entry):
            # The kernel tells only the host's network that udev has renamed it. Its record shows that too.
            self._follow_record(entry)
        in_setup = self.has_udev and self._memory.setups.is_under_way(self._root, entry)
        if not in_setup and not (self._asked.portable and entry.is_device):
            return entry
        is_listed = users is None
        users = self._asked.candidates.takers(entry) if users is None else users
        if not in_setup and self._asked.portable.isdisjoint(users):
            return entry
        self._follow_record(entry)
        if not in_setup:
            return entry if is_listed else self._with_links(entry)
        until = self._memory.setups.deadline(entry)
        for name in users:
            wait = self.waits.get(name) or Wait(f"udev to set up {entry.path}", stuck=False, first=False, until=until)
            self.waits[name] = replace(wait, until=min(wait.until, until))
        return replace(entry, in_setup=True)

    def _with_links(self, entry: Entry) -> Entry:
        if not self._asked.portable or not entry.is_device:
            return entry
        self._root.consult(UDEV_DATA)
        return replace(entry, links=self._records.links(entry))

    def _follow_record(self, entry: Entry) -> None:
        self._root.consult(UDEV_DATA)
        self._memory.records.add(record_of(entry))

    def _detailed(self, entry: Entry, users: Collection[str], attributes: Collection[str] = ()) -> Entry:
        if not self._asked.going_by_properties.isdisjoint(users):
            self._memory.records.update(map(record_of, (entry, *entry.below)))
        if not entry.chain and not entry.below:
            return entry
        entry, owed = self._details.of(entry, attributes)
        for read_key, what in owed.items():
            self._note_wait(read_key, what, users, first=False)
        return entry

    def _note_wait(self, read_key: Hashable, what: str, users: Iterable[str], *, first: bool) -> None:
        if (seconds := self._reads.owed_for(read_key)) is None:
            return
        self.complete = False
        wait = Wait(what, stuck=seconds > STUCK_AFTER, first=first)
        for name in users:
            both = self.waits.get(name, wait), wait
            self.waits[name] = max(both, key=lambda candidate: (candidate.first, candidate.stuck, -candidate.until))

    # What follows runs in the reads' threads.

    def _glob(self, pattern: str, nvml_library: str, opened: bool, properties: bool) -> tuple[Entry, ...] | str:
        try:
            found = nvidia_driver.glob(self._root, pattern, nvml_library)
        except TooManyPathsError as error:
            return str(error)
        entries = (
            replace(entry, below=tuple(map(self._sysfs.described, _nodes_below(self._root, entry.path))))
            if opened and entry.kind == "folder"
            else self._sysfs.described(entry)
            for entry in found
        )
        return tuple(map(self._sysfs.with_properties, entries) if properties else entries)

    def _usb(self, properties: bool) -> tuple[tuple[Entry, ...], tuple[str, ...]]:
        # Also a bus that has no device file now.
        for bus in self._root.names("/dev/bus/usb"):
            self._root.consult(f"/dev/bus/usb/{bus}")
        sysfs = self._sysfs

        def read(link: str) -> Entry | None:
            entry = sysfs.raw_node(link)
            return sysfs.with_properties(entry) if entry and properties else entry

        entries = self._listed(("usb", properties), sysfs.usb_links, read, sysfs.node_stamp)
        return tuple(entries), tuple(sysfs.problems)

    def _kfd(self) -> Topology:
        return kfd.topology(self._root)

    def _nodes(self, named: frozenset[str], properties: bool) -> tuple[Entry, ...]:
        """`named` are the subsystems as the matches give them."""
        sysfs = self._sysfs
        subsystems = named.difference(INTERFACE_SUBSYSTEMS) if named.isdisjoint(("", *BUSES_WITHOUT_NODES)) else None
        read = partial(sysfs.node, properties=properties)
        entries = self._listed((subsystems, properties), partial(sysfs.links, subsystems), read, sysfs.stamp)
        nodes = {entry.chain[0].path: entry for entry in entries}.values()
        # A function can be bound to another driver while its group's node stays, so that is never remembered.
        by_function = (function for entry in nodes for function in sysfs.by_function(entry))
        return *by_function, *self._interfaces(named.intersection(INTERFACE_SUBSYSTEMS), properties)

    def _interfaces(self, subsystems: frozenset[str], properties: bool) -> list[Entry]:
        sysfs = self._sysfs

        def read(link: str) -> Entry | None:
            entry = sysfs.interface(link)
            return sysfs.with_properties(entry) if entry and properties else entry

        return self._listed(("interfaces", properties), partial(sysfs.links, subsystems), read, sysfs.node_stamp)

    def _listed(
        self,
        name: Hashable,
        links: Callable[[], dict[str, int]],
        read: Callable[[str], Entry | None],
        stamp: Callable[[str, Entry | None], Hashable],
    ) -> list[Entry]:
        def read_with_links(link: str) -> Entry | None:
            entry = read(link)
            return entry and self._with_links(entry)

        # This comes first, as it has /dev watched.
        dev_links = self._root.dev_links()
        return self._memory.listed(name, links(), dev_links, read_with_links, stamp, self._is_of_use)

    def _is_of_use(self, entry: Entry) -> bool:
        """A host has consoles and its pods' network interfaces by the hundred. They count only if a match may fit."""
        subsystem = entry.chain[0].subsystem
        if entry.hardware or subsystem not in ("tty", "net"):
            return True
        if subsystem == "tty":
            return bool(self._asked.candidates.takers(entry))
        misses = (differences(match, entry) for match in self._asked.matches if match.subsystem == "net")
        return any(miss is not None and not miss.get("attribute type") for miss in misses)

    def _described(self, path: str) -> Entry:
        return self._sysfs.interface(path) or self._sysfs.described(self._root.entry("/" + path.lstrip("/")))


def _read_key(work: Callable[..., object], arguments: tuple[Hashable, ...]) -> Hashable:
    return work.__name__, *arguments


def _nodes_below(root: HostRoot, folder: str, depth: int = 8) -> Iterator[Entry]:
    """Links are passed over, as containerd passes over them when it expands a folder."""
    resolved = root.resolve(folder)
    for name in root.names(folder):
        if not name.isprintable() or root.readlink(f"{resolved}/{name}"):
            continue
        entry = root.entry(f"{folder}/{name}")
        if entry.is_device:
            yield entry
        elif entry.kind == "folder" and depth:
            yield from _nodes_below(root, entry.path, depth - 1)


def _mig_nodes(root: HostRoot) -> dict[str, str]:
    # /proc/driver is the same in every container, so ours will do where the host's is not mounted.
    for tree in (root, HostRoot("/")):
        with suppress(OSError), open(tree.local("/proc/driver/nvidia-caps/mig-minors"), errors="replace") as file:
            rows = (line.split() for line in file)
            return {row[0]: f"/dev/nvidia-caps/nvidia-cap{row[1]}" for row in rows if len(row) == 2}
    return {}
