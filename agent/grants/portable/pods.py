"""The portable part of a round of `grants/task.py`: asks udev of held devices, adds to the plan, and sends events."""

from collections.abc import Collection, Sequence
from functools import cached_property, partial

from ...host import network
from ...host.root import HostRoot
from ...host.udev import Records
from ...model.facts import Entry
from ...runtime.threads import aside
from ..plan import Holding, Plan, Stamp, stamp_of
from . import events
from .plan import add_portable, containers
from .reply import UDEV
from .udev import Properties, UdevFacts


class PortablePods:
    def __init__(self, host_root: str, proc: str) -> None:
        self._host_root, self._proc = host_root, proc
        self._facts: dict[Stamp, UdevFacts] = {}
        # Of each device file: the names of its records, and the kernel's properties. Read once, as sysfs can block.
        self._from_sysfs: dict[Stamp, tuple[list[str], Properties]] = {}
        # By the host path of a live container's /run/udev: its device files as they are, and as it was last told.
        self._events: dict[str, dict[str, Properties]] = {}
        self._sent: dict[str, dict[str, Properties]] = {}

    @property
    def has_files(self) -> bool:
        return bool(self._facts)

    def reads(self, record: str) -> bool:
        return any(record in names for names, _ in self._from_sysfs.values())

    async def ask_udev(self, holdings: Sequence[Holding], *, again: bool) -> None:
        """Unless `again`, it asks only where a device file is new."""
        files = (file for container in containers(holdings) for file in container.files if file.portable)
        entries = {stamp_of(file.entry): file.entry for file in files if file.entry and file.entry.chain}
        if (again and entries) or entries.keys() != self._facts.keys():
            self._facts = await aside(partial(self._ask, entries))

    def add_to(self, plan: Plan, holdings: Sequence[Holding], gone: Collection[Stamp]) -> None:
        self._events = {}
        for container in containers(holdings):
            properties = add_portable(plan, container, self._facts, gone)
            folders = [host for portable in container.portables for inside, host in portable.bound if inside == UDEV]
            if container.is_live and container.is_known:
                for folder in folders:
                    self._events[folder] = self._events.get(folder, {}) | properties

    async def send_events(self) -> list[str]:
        """Once the folders have the device files. Returns warnings."""
        self._sent = {folder: files for folder, files in self._sent.items() if folder in self._events}
        if self._events and self.lacking:
            return [no_events(self.lacking)]
        warnings = []
        for folder, files in self._events.items():
            try:
                if self._sent.get(folder) != files:
                    await aside(partial(events.announce, self._proc, folder, files))
                    self._sent[folder] = files
            except (OSError, RuntimeError) as error:
                warnings = [no_events(str(error))]
        return warnings

    @cached_property
    def lacking(self) -> str | None:
        """What the agent lacks to send events."""
        return network.lacking(self._proc)

    def _ask(self, entries: dict[Stamp, Entry]) -> dict[Stamp, UdevFacts]:
        records, known, facts = Records(HostRoot(self._host_root)), self._from_sysfs, {}
        self._from_sysfs = {stamp: known.get(stamp) or _read(records, entry) for stamp, entry in entries.items()}
        for stamp, (names, kernel) in self._from_sysfs.items():
            found = {name: lines for name in names if (lines := records.lines(name)) is not None}
            facts[stamp] = UdevFacts(names[0], found, kernel, records.links(entries[stamp]))
        return facts


def no_events(why: str) -> str:
    loss = "live, portable pods get no udev events, so a running libusb program misses a replug"
    return f"{loss}: {why}; {network.REMEDY}"


def _read(records: Records, entry: Entry) -> tuple[list[str], Properties]:
    own = entry.chain[0]
    place = {"DEVPATH": own.path.removeprefix("/sys"), "SUBSYSTEM": own.subsystem or ""}
    return list(records.with_parents(entry)), place | records.kernel(own.path) | {"DEVNAME": entry.resolved}
