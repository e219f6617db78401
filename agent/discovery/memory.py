"""What earlier scans have read, so that a hotplug among hundreds of devices does not read them all again.

1. A device file is read again when an event has named it or its record in udev's database, or its links have changed.
2. Where events do not say what has changed, its stamp decides: two `stat` calls, where reading it takes dozens.
3. One that has only just come has no stamp and is always read again, since its driver settles after the file is there.
4. What no resource has a use for, such as a console, is left out for as long as its link in sysfs stays.
5. A preset's glob in /dev is followed again when an event has named a file that it may find, or has found.
6. `forget` has the next scan read all the rest, and so catches what neither an event nor a stamp shows.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence, Set

from msgspec import Struct

from ..host.root import HostRoot
from ..host.sysfs import UDEV_DATA, record_of
from ..host.udev import Setups
from ..matching.identity import Serial
from ..matching.matching import Found
from ..model import glob
from ..model.facts import Entry, Facts
from ..model.spec import Resource
from .questions import Questions


class Matched(Struct, frozen=True):
    facts: Facts
    found: list[Found]
    known: tuple[Serial, ...]


class _Kept(Struct, frozen=True):
    """What a link in sysfs led to."""

    inode: int
    stamp: Hashable
    entry: Entry | None
    # The device file's path, its links in /dev, and the files whose events would tell of it.
    path: str = ""
    dev_links: list[str] | None = None
    files: tuple[str, ...] = ()


class _List(Struct, frozen=True):
    # Both are by link. Of those that lead to something of no use, only the inode is kept.
    kept: dict[str, _Kept] = {}
    left_out: dict[str, int] = {}


class Memory:
    def __init__(self) -> None:
        self._lists: dict[Hashable, _List] = {}
        # By the id of a listed entry: that entry, which keeps the id in use, and the same with its details.
        self._details: dict[int, tuple[Entry, Entry]] = {}
        self._last_details = self._details
        # By glob: a token that stands for its last answer, and the files and folders that it led to.
        self._globs: dict[str, tuple[Hashable, tuple[str, ...]]] = {}
        self._root: HostRoot | None = None
        # The files that have changed since the last whole scan, or None if any may have.
        self.changed: frozenset[str] | None = None
        # Goes up with each scan for which any file may have changed.
        self.round = 1
        self.questions = Questions(())
        self.matched: Matched | None = None
        # The files in udev's database that some resource goes by.
        self.records: set[str] = set()
        self.setups = Setups()

    def note(self, files: Set[str] | None) -> None:
        """Takes the files that have changed in /dev or in udev's database. None stands for anything."""
        self.changed = None if files is None or self.changed is None else self.changed | files
        self.round += self.changed is None

    def forget(self) -> None:
        self._lists = {name: _List(left_out=listed.left_out) for name, listed in list(self._lists.items())}
        self._details = {}
        self.note(None)

    def forget_hardware(self, folder: str) -> None:
        """Forgets the device files at or below this folder of sysfs."""
        self._globs = {}
        for listed in list(self._lists.values()):
            for link, kept in list(listed.kept.items()):
                if kept.entry and any(above.path == folder for above in kept.entry.chain):
                    del listed.kept[link]

    def look_at(self, mount: str, watch: Callable[[str], None] | None) -> HostRoot:
        """Returns the look for the next scan. The arguments are those of a HostRoot."""
        if self._root and self.changed is not None:
            self._root = self._root.after(self.changed)
        else:
            self._root = HostRoot(mount, watch)
        return self._root

    def begin(self, resources: Sequence[Resource]) -> bool:
        """Starts a scan. Returns whether it is for other resources than the last."""
        if are_new := resources != self.questions.resources:
            self.questions, self.matched = Questions(resources), None
            self._lists = {}
            self.forget()
        self._last_details, self._details = self._details, {}
        return are_new

    def end(self) -> None:
        """Ends a scan of which every part has answered."""
        self.changed = frozenset()

    def listed(
        self,
        name: Hashable,
        links: Mapping[str, int],
        dev_links: Mapping[str, list[str]],
        read: Callable[[str], Entry | None],
        stamp: Callable[[str, Entry | None], Hashable],
        is_of_use: Callable[[Entry], bool] = lambda entry: True,
    ) -> list[Entry]:
        """Returns the entries that `read` finds at these links of sysfs, each of which is given with its inode."""
        # A read that was held up must not bring back what has been forgotten since.
        lists, changed = self._lists, self.changed
        old, new = lists.get(name, _List()), _List()
        new.left_out.update({link: inode for link, inode in old.left_out.items() if links.get(link) == inode})

        def is_current(link: str, kept: _Kept) -> bool:
            if kept.stamp is None or kept.inode != links[link] or kept.dev_links != dev_links.get(kept.path):
                return False
            return stamp(link, kept.entry) == kept.stamp if changed is None else changed.isdisjoint(kept.files)

        for link in sorted(links.keys() - new.left_out.keys()):
            if (kept := old.kept.get(link)) and is_current(link, kept):
                new.kept[link] = kept
            elif not (entry := read(link)):
                new.kept[link] = _Kept(links[link], stamp(link, None), None)
            elif (is_whole := not any(folder.unreadable for folder in entry.chain)) and not is_of_use(entry):
                new.left_out[link] = links[link]
            else:
                mark = stamp(link, entry) if is_whole else None
                files = entry.resolved, f"{UDEV_DATA}/{record_of(entry)}"
                new.kept[link] = _Kept(links[link], mark, entry, entry.resolved, dev_links.get(entry.resolved), files)
        lists[name] = new
        return [kept.entry for kept in list(new.kept.values()) if kept.entry]

    def version_of(self, pattern: str) -> Hashable:
        """For a glob in /dev. It is the one that `keep_found` was last given, unless the answer may have changed."""
        if self.changed is None or pattern not in self._globs:
            return object()
        version, found = self._globs[pattern]
        fits = glob.translate(pattern.rpartition("/")[2]).fullmatch
        names = (file.rpartition("/")[2] for file in self.changed)
        # Any file may come into a folder that was found.
        is_touched = any(map(fits, names)) or any(f"{file}/".startswith(found) for file in self.changed)
        return object() if is_touched else version

    def keep_found(self, pattern: str, version: Hashable, entries: Sequence[Entry]) -> None:
        self._globs[pattern] = version, tuple(f"{entry.resolved}/" for entry in entries)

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
