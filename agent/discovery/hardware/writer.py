"""The entry that gives one piece of hardware with all its device files, and nothing else. No I/O.

A match starts from what the hardware is: its ids, a drive's model, or the driver of a part of the board. Keys are added
while other hardware would fit too, and those that say where it is plugged in come last. Devices that differ only in
that share one entry, except for serial ports and disks, which differ in what is behind them. Where no match will do,
and for a board's ports, the entry has paths.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ...matching.groups.index import Index, place_of
from ...matching.groups.vfio import mediated_device
from ...matching.identity import usb_of
from ...matching.places import lasting_place
from ...model.facts import Entry, Facts
from ...model.spec import Match
from ...model.titles import model_name
from .listing import Names, Suggestion, literal
from .pieces import PORTS, Piece, kind_of

# Keys of a match, but for its subsystem.
_Keys = dict[str, Any]
_WORDS = {"drm": "gpu", "block": "disk", "video4linux": "video", "lirc": "remote"}


class Writer:
    def __init__(self, facts: Facts, pieces: Iterable[Piece], unclaimed: Iterable[Piece], names: Names) -> None:
        """`unclaimed` are those of the `pieces` that nothing offers and no preset knows."""
        self._index, self._names = Index((*facts.nodes, *facts.usb), facts), names
        self._kinds: dict[str, list[str]] = defaultdict(list)
        for piece in pieces:
            self._kinds[place_of(piece.entries[0])].append(piece.kind)
        equal: dict[str, set[str]] = defaultdict(set)
        # By a piece's first device file: the files of all that may share its entry.
        self._sharing: dict[str, set[str]] = {}
        for piece in unclaimed:
            if piece.kind != "tty" and not piece.is_disk:
                files = equal[str((_subsystems(piece), _essentials(piece), _traits(piece.entries[0]), piece.risk))]
                files |= piece.paths
                self._sharing[piece.entries[0].resolved] = files
        self._written: dict[str, Suggestion] = {}

    def entry_for(self, piece: Piece) -> Suggestion:
        return self.matching_entry(piece) or self._named(piece.entries[0].name, {"groups": [_by_path(piece)]})

    def matching_entry(self, piece: Piece) -> Suggestion | None:
        """Returns None where no match can tell it from other hardware."""
        if not (keys := self._keys(piece)):
            return None
        matches = _matches(piece, keys)
        entry: Suggestion = {"live": True} if piece.live else {}
        if piece.kind == "vfio":
            entry["kubevirt"] = True
        if mediated_device(piece.entries[0]):
            entry["interchangeable"] = True
        entry["groups"] = [{"match": matches[0] if len(matches) == 1 else matches}]
        return self._named(self._label(piece), entry)

    def _keys(self, piece: Piece) -> _Keys | None:
        first = piece.entries[0]
        if not (keys := _essentials(piece)):
            return None
        own = self._sharing.get(first.resolved, piece.paths)
        fitting = self._fitting(piece, keys)
        for more in (*_traits(first), *_whereabouts(first)):
            if fitting <= own:
                break
            narrower = _merged(keys, more)
            fewer = self._fitting(piece, narrower)
            if piece.paths <= fewer and fewer - own < fitting - own:
                keys, fitting = narrower, fewer
        return keys if piece.paths <= fitting <= own else None

    def _fitting(self, piece: Piece, keys: _Keys) -> set[str]:
        numbers = (number for match in _matches(piece, keys) for number in self._index.fitting(Match(**match)))
        entries = (self._index.entries[number] for number in numbers)
        # As in a group's own devices, a card's files hide its mediated devices.
        return {entry.resolved for entry in entries if piece.kind == "vfio" or not mediated_device(entry)}

    def _label(self, piece: Piece) -> str:
        first, seen = piece.entries[0], piece.entries[0].description
        word, beside = _WORDS.get(piece.kind, piece.kind), self._kinds[place_of(first)]
        if label := _slug(model_name(seen, [first]), 40):
            label += f"-{word}" if usb_of(first) and len(set(beside)) > 1 else ""
        elif "vendor" in seen:
            label = f"{word}-{seen['vendor']}-{seen.get('product')}"
        else:
            label = first.chain[0].attributes.get("name") or seen.get("driver", word)
        return f"{label}-if{seen['interface']}" if "interface" in seen and beside.count(piece.kind) > 1 else label

    def _named(self, label: str, entry: Suggestion) -> Suggestion:
        key = str(entry["groups"])
        if key not in self._written:
            self._written[key] = {"name": self._names.take(_slug(label, 56) or "device"), **entry}
        return self._written[key]


def _subsystems(piece: Piece) -> list[str]:
    """Returns none for hardware whose match must be on the whole USB or PCI device."""
    kinds = list(dict.fromkeys(map(kind_of, piece.entries)))
    is_whole = "usb" in kinds or ("nvme" in kinds and piece.entries[0].hardware is not None)
    return [] if is_whole and len(kinds) > 1 else kinds


def _matches(piece: Piece, keys: _Keys) -> list[_Keys]:
    return [{"subsystem": literal(subsystem), **keys} for subsystem in _subsystems(piece)] or [keys]


def _essentials(piece: Piece) -> _Keys:
    """Returns the keys that a match has even where nothing else would fit, so that the next device does not."""
    first, seen = piece.entries[0], piece.entries[0].description
    ids = _described(first, "vendor", "product")
    if not piece.kind or (piece.kind in PORTS and not usb_of(first)):
        return {}
    if usb_of(first):
        # Many products share the ids of one serial chip or disk bridge.
        return ids | (_described(first, "serial") if ids and (piece.kind == "tty" or piece.is_disk) else {})
    if mediated_device(first):
        return ids | _attribute(first, "mdev_type")
    if piece.kind == "vfio":
        # The mediated devices of another such card would have the same ids.
        return ids | _described(first, "driver")
    model = _attribute(first, "model") if _subsystems(piece) else {}
    if piece.is_disk:
        serial = _attribute(first, "serial") or _attribute(first, "wwid")
        return _merged(model or ids, serial or _described(first, "port"))
    is_numbered = any(re.search("[0-9]", entry.name) for entry in piece.entries)
    return model or ids or (_described(first, "driver") if is_numbered and "driver" in seen else {})


def _traits(entry: Entry) -> list[_Keys]:
    """Returns the further keys that say what it is."""
    own = [_described(entry, key) for key in ("serial", "interface", "driver")]
    return [*own, _attribute(entry, "wwid"), _attribute(entry, "name")]


def _whereabouts(entry: Entry) -> list[_Keys]:
    keys = [_attribute(entry, "mdev_uuid"), _described(entry, "port")]
    # sysfs has it at this path only if no number in that follows the order of probing.
    place = lasting_place(entry)
    # An optical drive has no serial number, and its port's number changes only with the controllers.
    if ata_port := re.match(r".*/ata[0-9]+(?=/)", entry.chain[0].path):
        place = ata_port[0]
    if not usb_of(entry) and ".auto" not in place:
        keys.append({"properties": {"DEVPATH": literal(place.removeprefix("/sys")) + "/*"}})
    return keys


def _described(entry: Entry, *keys: str) -> _Keys:
    seen = entry.description
    return {key: literal(seen[key]) for key in keys} if seen.keys() >= set(keys) else {}


def _attribute(entry: Entry, name: str) -> _Keys:
    # Drives pad theirs with blanks.
    value = (entry.inherited(name) or "").strip()
    return {"attributes": {name: literal(value)}} if value else {}


def _merged(keys: _Keys, more: _Keys) -> _Keys:
    attributes = keys.get("attributes", {}) | more.get("attributes", {})
    return keys | more | ({"attributes": attributes} if attributes else {})


def _by_path(piece: Piece) -> dict[str, Any]:
    first = piece.entries[0]
    if first.kind == "interface":
        path = literal(first.chain[0].path.removeprefix("/sys"))
        return {"match": {"subsystem": piece.kind, "properties": {"DEVPATH": path}}}
    # Drives are numbered in the order in which they answer, so only a file with udev's link is sure to stay this one's.
    linked = [entry.by_path for entry in piece.entries if entry.by_path and kind_of(entry) == "block"]
    return {"paths": [{"path": literal(path)} for path in linked or [entry.resolved for entry in piece.entries]]}


def _slug(text: str, length: int) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:length].strip("-")
