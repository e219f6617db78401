"""The portable part of a round of `live_folders.py`: asks udev of held nodes, adds to the plan, and sends events."""

from collections.abc import Collection, Iterable
from functools import partial

from ...host.root import HostRoot
from ...host.udev import Records
from ...ledger.book import Book
from ...model.facts import Entry
from ...runtime.threads import aside
from ..live.plan import Home, Stamp, stamp_of
from . import events as pod_events
from .plan import add_to, containers
from .reply import UDEV
from .udev import Properties, Told


class PortablePods:
    def __init__(self, host_root: str, proc: str) -> None:
        self._host_root, self._proc = host_root, proc
        self._told: dict[Stamp, Told] = {}
        # Of each node: the names of its records, and the kernel's properties. Read once, as sysfs can block.
        self._from_sysfs: dict[Stamp, tuple[list[str], Properties]] = {}
        # By the host path of a live container's /run/udev: its nodes as they are, and as it was last told.
        self._events: dict[str, dict[str, Properties]] = {}
        self._sent: dict[str, dict[str, Properties]] = {}
        self._lacking = pod_events.lacking(proc)

    def reads(self, record: str) -> bool:
        return any(record in names for names, _ in self._from_sysfs.values())

    async def look(self, books: Iterable[Book], *, again: bool) -> None:
        """Unless `again`, it asks only of new nodes."""
        nodes = (node for container in containers(books) for node in container.nodes if node.portable)
        entries = {stamp_of(node.entry): node.entry for node in nodes if node.entry and node.entry.chain}
        if again or entries.keys() != self._told.keys():
            self._told = await aside(partial(self._ask, entries))

    def plan(self, homes: dict[str, dict[str, Home]], books: Iterable[Book], gone: Collection[Stamp]) -> None:
        """Adds to `homes`, which has the resources that are ours."""
        self._events = {}
        for container in containers(book for book in books if book.name in homes):
            events = add_to(homes, container, self._told, gone)
            folders = [host for kit in container.kits for inside, host in kit.bound if inside == UDEV]
            if container.folders and not container.unsure:
                for folder in folders:
                    self._events[folder] = self._events.get(folder, {}) | events

    async def tell(self, books: Iterable[Book]) -> list[str]:
        """Once the folders have the nodes. Returns warnings."""
        why = self._lacking
        self._sent = {folder: nodes for folder, nodes in self._sent.items() if folder in self._events}
        for folder, nodes in () if why else self._events.items():
            try:
                if self._sent.get(folder) != nodes:
                    await aside(partial(pod_events.announce, self._proc, folder, nodes))
                    self._sent[folder] = nodes
            except (OSError, RuntimeError) as error:
                why = str(error)
        resources = (book.family.resource for book in books)
        if why and (self._events or any(resource.portable and resource.is_live for resource in resources)):
            return [
                f"live, portable pods get no udev events, so a running libusb program misses a replug: {why}; "
                "run the agent privileged, with the host's /proc at --proc-dir"
            ]
        return []

    def _ask(self, entries: dict[Stamp, Entry]) -> dict[Stamp, Told]:
        records, known, told = Records(HostRoot(self._host_root)), self._from_sysfs, {}
        self._from_sysfs = {stamp: known.get(stamp) or _read(records, entry) for stamp, entry in entries.items()}
        for stamp, (names, kernel) in self._from_sysfs.items():
            found = {name: lines for name in names if (lines := records.lines(name)) is not None}
            told[stamp] = Told(names[0], found, kernel, records.links(entries[stamp]))
        return told


def _read(records: Records, entry: Entry) -> tuple[list[str], Properties]:
    own = entry.chain[0]
    place = {"DEVPATH": own.path.removeprefix("/sys"), "SUBSYSTEM": own.subsystem or ""}
    return list(records.with_parents(entry)), place | records.kernel(own.path) | {"DEVNAME": entry.resolved}
