"""What earlier scans have read, so that a hotplug among hundreds of devices does not read them all again.

1. A device file is read again when its stamp has changed: a `stat` call or two, where reading it takes dozens.
2. The newest few are always read again, since a device's driver and links settle after its file is there.
3. `forget` has the next scan read everything, and so catches what no stamp shows.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice

from msgspec import Struct

from ..host.sysfs import UDEV_DATA
from ..host.udev import Setups
from ..matching.identity import Serial
from ..matching.matching import Found
from ..model.facts import Entry, Facts
from ..model.spec import Resource

_NEWEST = 8


class Matched(Struct, frozen=True):
    facts: Facts
    found: list[Found]
    known: tuple[Serial, ...]


class Memory:
    def __init__(self) -> None:
        # By list and path, the newest last: the stamp, and the entry where the path has one.
        self._lists: dict[Hashable, dict[str, tuple[Hashable, Entry | None]]] = {}
        # By the id of a listed entry: that entry, which keeps the id in use, and the same with its details.
        self._details: dict[int, tuple[Entry, Entry]] = {}
        self._last_details = self._details
        self._resources: Sequence[Resource] = ()
        self.matched: Matched | None = None
        # The files in udev's database that some resource goes by.
        self.records: set[str] = set()
        self.setups = Setups()

    def forget(self) -> None:
        self._lists, self._details, self.matched = {}, {}, None

    def begin(self, resources: Sequence[Resource]) -> None:
        """Starts a scan."""
        if resources != self._resources:
            self._resources = resources
            self.forget()
        self._last_details, self._details = self._details, {}

    def listed(
        self,
        name: Hashable,
        paths: Iterable[str],
        read: Callable[[str], Entry | None],
        stamp: Callable[[str, Entry | None], Hashable],
    ) -> list[Entry]:
        """Returns the entries that `read` finds at these paths. One whose stamp is None is always read again."""
        old = self._lists.get(name, {})
        newest = set(islice(reversed(old), _NEWEST))
        now = {}
        for path in paths:
            mark, entry = old.get(path, (None, None))
            if mark is None or path in newest or stamp(path, entry) != mark:
                entry = read(path)
                is_whole = not entry or not any(folder.unreadable for folder in entry.chain)
                mark = stamp(path, entry) if is_whole else None
            now[path] = mark, entry
        # One that is never remembered must not take the place of the newest.
        kept = {path: pair for path, pair in now.items() if pair[0] is not None}
        unchanged = {path: kept[path] for path in old if path in kept and kept[path][0] == old[path][0]}
        self._lists[name] = unchanged | kept
        return [entry for _, entry in now.values() if entry]

    def details_of(self, entry: Entry) -> Entry | None:
        """Returns what the last scan kept for this very object."""
        if kept := self._last_details.get(id(entry)):
            self._details[id(entry)] = kept
        return kept[1] if kept else None

    def keep_details(self, entry: Entry, detailed: Entry) -> None:
        self._details[id(entry)] = entry, detailed

    def is_unrelated(self, folder: str, name: str) -> bool:
        """Returns whether a change of this file is of no concern. udev has a record of each pod's interface too."""
        return folder.endswith(UDEV_DATA) and name not in self.records
