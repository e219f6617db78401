"""The portable part of a round of `grants/task.py`: asks udev of held devices, and sends events."""

from functools import cached_property, partial

from ...host import network
from ...host.root import HostRoot
from ...host.udev import Records
from ...model.facts import Entry
from ...runtime.threads import aside
from ..plan import Stamp
from . import events
from .udev import Properties, UdevFacts


class PortablePods:
    def __init__(self, host_root: str, proc: str) -> None:
        self._host_root, self._proc = host_root, proc
        self.facts: dict[Stamp, UdevFacts] = {}
        # Of each device file: the names of its records, and the kernel's properties. Read once, as sysfs can block.
        self._from_sysfs: dict[Stamp, tuple[list[str], Properties]] = {}
        # By the host path of a live container's /run/udev: its device files as it was last told of them.
        self._sent: dict[str, dict[str, Properties]] = {}

    def reads(self, record: str) -> bool:
        return any(record in names for names, _ in self._from_sysfs.values())

    async def ask_udev(self, entries: dict[Stamp, Entry], *, again: bool) -> None:
        """Unless `again`, it asks only where a device file is new."""
        known = {} if again else {stamp: self.facts[stamp] for stamp in entries if stamp in self.facts}
        new = {stamp: entry for stamp, entry in entries.items() if stamp not in known}
        self.facts = known | (await aside(partial(self._ask, new)) if new else {})
        self._from_sysfs = {stamp: self._from_sysfs[stamp] for stamp in entries}

    async def send_events(self, wanted: dict[str, dict[str, Properties]]) -> list[str]:
        """Call it once the folders have the device files. `wanted` is as `Part.events`. Returns warnings."""
        self._sent = {folder: files for folder, files in self._sent.items() if folder in wanted}
        if wanted and self.lacking:
            return [no_events(self.lacking)]
        warnings = []
        for folder, files in wanted.items():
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
        from_sysfs = {stamp: known.get(stamp) or _read(records, entry) for stamp, entry in entries.items()}
        self._from_sysfs = known | from_sysfs
        for stamp, (names, kernel) in from_sysfs.items():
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
