"""Whether a device file fits a `match`: for one file, and through an index for all of them at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from ...model import properties
from ...model.facts import Entry, Facts
from ...model.glob import is_pattern, matches, translate
from ...model.spec import Match
from . import kfd

# These are on a bus and have no device files of their own; a match on them means all the files of the device.
BUSES_WITHOUT_NODES = ("pci", "platform", "mdev")


def uuids_of(entry: Entry, facts: Facts) -> list[str]:
    """Returns those of the GPU that a device file belongs to."""
    address = entry.hardware.name if entry.hardware else None
    gpus = facts.nvml.gpus if facts.nvml else ()
    nvidia = [gpu.uuid for gpu in gpus if entry.resolved == f"/dev/nvidia{gpu.minor}" or address == gpu.pci_address]
    return nvidia or kfd.uuids_of(entry, facts)


def place_of(entry: Entry) -> str:
    """The place is the same for all the device files of one USB or PCI device."""
    if entry.hardware:
        return entry.hardware.path
    return entry.chain[0].path if entry.chain else entry.resolved


def differences(match: Match, entry: Entry, uuids: Sequence[str] = ()) -> dict[str, list[str]] | None:
    """Returns the keys that the entry fails, with the values that it has instead, or None if it is of another kind."""
    if not _is_of_kind(entry, match.subsystem, _needs_hardware(match)):
        return None
    failed = {}
    for key, pattern in match.patterns.items():
        values = list(uuids) if key == "uuid" else _values(entry, key)
        if not any(matches(pattern, form) for value in values for form in _forms(value)):
            failed[key] = values
    return failed


def _needs_hardware(match: Match) -> bool:
    return bool(match.vendor or match.product or match.serial or match.port or match.interface)


def _is_of_kind(entry: Entry, subsystem: str | None, needs_hardware: bool) -> bool:
    if needs_hardware and not entry.hardware:
        return False
    if subsystem == "mdev":
        return any(folder.subsystem == "mdev" for folder in entry.chain)
    if subsystem in BUSES_WITHOUT_NODES:
        parent = entry.hardware or next((folder for folder in entry.chain[1:] if folder.subsystem), None)
        return parent is not None and subsystem in (parent.bus, parent.subsystem)
    return not subsystem or (bool(entry.chain) and matches(subsystem, entry.chain[0].subsystem or ""))


def _may_pick(entry: Entry, subsystem: str | None) -> bool:
    """An interface goes only to a match that names its subsystem. Any other match asks for device files."""
    return entry.kind != "interface" or entry.chain[0].subsystem == subsystem


def _values(entry: Entry, key: str) -> list[str]:
    kind, _, name = key.partition(" ")
    if kind == "driver":
        values = [folder.driver for folder in entry.chain]
    elif kind == "subsystem":
        values = [folder.subsystem or "" for folder in entry.chain[:1]]
    elif kind == "attribute":
        values = [folder.attributes.get(name) for folder in entry.chain]
    elif kind == "property":
        return properties.forms(name, entry.properties[name]) if name in entry.properties else []
    else:
        values = [entry.description.get(key)]
    return [value for value in values if value is not None]


def _forms(value: str) -> tuple[str, str]:
    # Some devices pad their strings with blanks, and a config may have been written to suit.
    return value, value.strip()


def _all_forms(entry: Entry, key: str) -> tuple[str, ...]:
    """They are kept with the entry, which is the same object in each scan for as long as its device stays."""
    kept: dict[str, tuple[str, ...]] = vars(entry)
    if (name := f"forms of {key}") not in kept:
        kept[name] = tuple({form for value in _values(entry, key) for form in _forms(value)})
    return kept[name]


class Index:
    """It answers in sets of positions in `entries`, which callers must not change.

    Each key's values are gathered once, so a further match costs a few look-ups, and no pass over the entries.
    """

    def __init__(self, entries: Sequence[Entry], facts: Facts) -> None:
        self.entries, self._facts = entries, facts
        self._kinds: dict[tuple[str | None, bool], set[int]] = {}
        self._keys: dict[str, dict[str, set[int]]] = {}
        self._likes: dict[tuple[str, str], set[int]] = {}

    def fitting(self, match: Match) -> set[int]:
        found = self.of_kind(match)
        for key, pattern in match.patterns.items():
            # Most of the presets' matches are for hardware that the node does not have.
            if not found:
                break
            found = found & self.like(key, pattern)
        return found

    def of_kind(self, match: Match) -> set[int]:
        kind = match.subsystem, _needs_hardware(match)
        if kind not in self._kinds:
            is_by_name = match.subsystem and match.subsystem not in BUSES_WITHOUT_NODES
            numbers = self.like("subsystem", match.subsystem or "") if is_by_name else range(len(self.entries))
            entries = ((number, self.entries[number]) for number in numbers)
            self._kinds[kind] = {
                number for number, entry in entries if _is_of_kind(entry, *kind) and _may_pick(entry, match.subsystem)
            }
        return self._kinds[kind]

    def like(self, key: str, pattern: str) -> set[int]:
        if not is_pattern(pattern):
            return self.equal(key, pattern)
        if (key, pattern) not in self._likes:
            by_value = self._by_value(key)
            values = filter(translate(pattern).fullmatch, by_value)
            self._likes[key, pattern] = set[int]().union(*(by_value[value] for value in values))
        return self._likes[key, pattern]

    def equal(self, key: str, value: str) -> set[int]:
        return self._by_value(key).get(value, set())

    def where(self, test: Callable[[Entry], bool]) -> set[int]:
        return {number for number, entry in enumerate(self.entries) if test(entry)}

    def at(self, places: Iterable[str]) -> set[int]:
        return {number for place in places for number in self._by_place.get(place, ())}

    @cached_property
    def places(self) -> list[str]:
        return [place_of(entry) for entry in self.entries]

    @cached_property
    def _by_place(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for number, place in enumerate(self.places):
            found[place].append(number)
        return found

    def _by_value(self, key: str) -> dict[str, set[int]]:
        if key not in self._keys:
            found = self._keys[key] = defaultdict(set)
            for number, entry in enumerate(self.entries):
                for form in uuids_of(entry, self._facts) if key == "uuid" else _all_forms(entry, key):
                    found[form].add(number)
        return self._keys[key]


class Hardware:
    """The indexes of one scan."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self.nodes, self.usb = facts, Index(facts.nodes, facts), Index(facts.usb, facts)
        self._without: dict[tuple[str | None, bool], set[int]] = {}

    def usb_without_nodes(self, match: Match) -> set[int]:
        """Returns the USB devices that have no device file of the match's kind."""
        kind = match.subsystem, _needs_hardware(match)
        if kind not in self._without:
            places = {self.nodes.places[number] for number in self.nodes.of_kind(match)}
            self._without[kind] = self.usb.where(lambda entry: place_of(entry) not in places)
        return self._without[kind]


def common(sets: Iterable[set[int]]) -> set[int]:
    """It starts from the smallest, which then bounds the cost."""
    smallest, *others = sorted(sets, key=len)
    return smallest.intersection(*others)
