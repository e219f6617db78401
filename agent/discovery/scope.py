"""How much of the host the next scan looks at: only the files that events have named, or everything."""

import time

from ..host.events import FolderWatch
from ..host.sysfs import UDEV_DATA
from .memory import Memory
from .reads import TimedReads

# A scan comes after so many seconds without an event, since some changes raise none.
RESCAN = 30
# The first of those after an event reads every device anew. Later, a scan does that this often.
_REREAD = 300


class Scope:
    def __init__(self, host_root: str, watch: FolderWatch, memory: Memory, reads: TimedReads) -> None:
        self._watch, self._memory, self._reads = watch, memory, reads
        self._root = host_root.rstrip("/")
        self._last_scan = time.monotonic()
        self._next_reread = self._last_scan + _REREAD
        self._has_had_event = False
        self._trusts_events = False
        self._hardware: set[str] = set()

    def distrust_events(self) -> None:
        """Has the next scan check every device file, whether an event has named it or not."""
        self._trusts_events = False

    def read_anew(self, folder: str | None) -> None:
        """Has the next scan read the devices at or below a folder of sysfs as if they were new, or all of them."""
        if folder:
            self._hardware.add(folder)
        else:
            self._next_reread = 0

    def begin_scan(self, *, after_event: bool) -> frozenset[str] | None:
        """Returns the files that have changed in /dev and in udev's database, or None for anything."""
        now = time.monotonic()
        is_quiet = not after_event and now - self._last_scan >= RESCAN
        self._last_scan = now
        if now >= self._next_reread or (is_quiet and self._has_had_event):
            self._memory.forget()
            self._reads.forget_unasked()
            self._next_reread, self._has_had_event, self._trusts_events = now + _REREAD, False, False
        self._has_had_event |= after_event
        while self._hardware:
            self._memory.forget_hardware(self._hardware.pop())

        changes = self._watch.take_changes()
        trusts_events, self._trusts_events = self._trusts_events, True
        if changes is None or not trusts_events:
            return None
        files = frozenset(f"{folder.removeprefix(self._root)}/{name}" for folder, name in changes)
        return files if all(file.startswith(("/dev/", f"{UDEV_DATA}/")) for file in files) else None
