"""For each piece of hardware: the resources that offer it, or else an entry that offers it and nothing else. No I/O.

Each kind of hardware gets this entry:

    what a preset knows              that preset, with `auto` if it would also find what another resource has
    a USB serial port                a match on its ids and its serial
    a USB device with no driver,     a match that gives all its files. No other device's raw USB file is suggested,
      or only hidraw or usbmisc        since opening that can take the device from its driver
    other USB and PCI hardware       a match on its subsystem and ids, narrowed where another device would fit too
    a UART, a bus, a board's files   its path
    a PCI function under vfio-pci    a match that gives its IOMMU group
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse

from msgspec.structs import replace

from ...matching.auto import is_refused, reach_of
from ...matching.groups.index import Index, place_of
from ...matching.identity import usb_of
from ...model.device import Device, Family, title_of
from ...model.facts import Entry, Facts
from ...model.names import local
from ...model.spec import Match
from .listing import Item, Listing, Suggestion, as_yaml, free_name
from .look import Uses, catalogue
from .pieces import PORTS, Piece, is_there, pieces

_BESIDE_PRESET: dict[str, Suggestion] = {
    # Or a pod could open every device on its bus.
    "coral-usb": {"live": True},
    # These find the GPUs of `dri` too.
    "amd-compute": {"auto": True},
    "gpu": {"auto": True},
}
_WORDS = {"drm": "gpu", "block": "disk", "video4linux": "video"}


def advise(facts: Facts, uses: Uses, fits: Mapping[str, Sequence[Device]], families: Sequence[Family]) -> Listing:
    """`fits` has what each preset would offer, the better presets first. `families` are the config's."""
    offers = {family.name: list(filterfalse(is_refused, family.devices)) for family in families}
    found = pieces(facts, uses, _entries(offers), _entries(fits))
    configured = {local(name) for name in offers}
    items = list(map(_item, found, _reaching(offers, found), _reaching(fits, found)))
    chosen = [_free_preset(item, configured) for item in items]
    greedy = {name for item, own in zip(items, chosen, strict=True) for name in item.presets if name != own}
    excluded = {mark for family in families for skip in family.skipped for mark in skip.marks}
    unclaimed = [
        piece for piece, item, preset in zip(found, items, chosen, strict=True) if not item.resources and not preset
    ]
    writer = _Writer(facts, unclaimed, {*configured, *catalogue(), "serial"})

    def advised(piece: Piece, item: Item, preset: str | None) -> Item:
        if item.resources:
            return item
        if preset:
            suggestion = {"preset": preset, **_BESIDE_PRESET.get(preset, {})}
            suggestion |= {"auto": True} if preset in greedy else {}
        else:
            suggestion = writer.entry_for(piece)
        risk, hardware = piece.risk, piece.entries[0].hardware
        if any(entry.reach & excluded for entry in piece.entries):
            risk = "the config excludes it, and this would offer it all the same"
        elif hardware and hardware.unreadable:
            risk = risk or "the device has not said what it is, so this may fit others too"
        elif not preset and "nvidia" in item.presets:
            risk = "this node is of no use without the driver's other files; /devices says why nvidia does not offer it"
        return replace(item, suggestion=suggestion, risk=risk, lines="\n".join(as_yaml(suggestion, risk=risk)))

    hardware = tuple(map(advised, found, items, chosen))
    return Listing(hardware=hardware, configured=tuple(sorted(configured)), complete=facts.complete)


def _free_preset(item: Item, configured: set[str]) -> str | None:
    """Returns the preset for an item that nothing offers, if there is one whose name is free."""
    return None if item.resources else next((preset for preset in item.presets if preset not in configured), None)


def _entries(offers: Mapping[str, Sequence[Device]]) -> list[Entry]:
    return [entry for devices in offers.values() for device in devices for entry in device.entries if is_there(entry)]


def _item(piece: Piece, resources: tuple[str, ...], presets: tuple[str, ...]) -> Item:
    seen, paths = piece.entries[0].description, [entry.resolved for entry in piece.entries]
    attributes = seen | ({"subsystem": piece.kind} if piece.kind else {})
    return Item(
        name=title_of(seen, paths), attributes=attributes, nodes=tuple(paths), resources=resources, presets=presets
    )


def _reaching(offers: Mapping[str, Sequence[Device]], found: list[Piece]) -> Iterable[tuple[str, ...]]:
    """Yields for each piece the names whose devices give a way to it."""
    reaches = {name: frozenset[str]().union(*map(reach_of, devices)) for name, devices in offers.items()}
    for piece in found:
        marks = frozenset[str]().union(*(entry.marks for entry in piece.entries))
        yield tuple(name for name, reach in reaches.items() if not reach.isdisjoint(marks))


class _Writer:
    """Writes the entries for the pieces that no preset knows."""

    def __init__(self, facts: Facts, unclaimed: list[Piece], used: set[str]) -> None:
        self._index, self._used = Index((*facts.nodes, *facts.usb), facts), used
        # Equal cards are a pool, where equal sticks each have their own use.
        self._pools: dict[str, set[str]] = defaultdict(set)
        self._kinds: dict[str, set[str]] = defaultdict(set)
        for piece in unclaimed:
            self._kinds[place_of(piece.entries[0])].add(piece.kind)
            if not usb_of(piece.entries[0]) and not piece.risk:
                self._pools[piece.kind].update(entry.resolved for entry in piece.entries)
        self._names: dict[str, str] = {}

    def entry_for(self, piece: Piece) -> Suggestion:
        first = piece.entries[0]
        if match := self._match(piece):
            group: Suggestion = {"match": match}
            word, product = _WORDS.get(piece.kind, piece.kind), _slug(first.description.get("productName", ""))
            label = product or f"{word}-{match['vendor']}-{match['product']}"
            label += f"-{word}" if product and len(self._kinds[place_of(first)]) > 1 else ""
        elif first.kind == "interface":
            path = _literal(first.chain[0].path.removeprefix("/sys"))
            group, label = {"match": {"subsystem": piece.kind, "properties": {"DEVPATH": path}}}, first.name
        else:
            group = {"paths": [{"path": _literal(_steady_path(entry))} for entry in piece.entries]}
            label = first.name
        key = str(group)
        if key not in self._names:
            self._names[key] = free_name(_slug(label, 56) or "device", self._used)
            self._used.add(self._names[key])
        return {"name": self._names[key], "groups": [group]}

    def _match(self, piece: Piece) -> dict[str, str] | None:
        """Returns None where its ids cannot tell it from other hardware, as on a board."""
        first, seen = piece.entries[0], piece.entries[0].description
        if not piece.kind or not {"vendor", "product"} <= seen.keys() or (piece.kind in PORTS and not usb_of(first)):
            return None
        own = {entry.resolved for entry in piece.entries}
        own |= self._pools[piece.kind] if first.resolved in self._pools[piece.kind] else set()

        def others(match: dict[str, str]) -> set[str]:
            fitting = self._index.fitting(Match(**match))  # type: ignore[arg-type]
            return {self._index.entries[number].resolved for number in fitting} - own

        # With no subsystem, a USB device comes with all its device files.
        match = {} if piece.kind == "usb" and len(piece.entries) > 1 else {"subsystem": _literal(piece.kind)}
        match |= {"vendor": seen["vendor"], "product": seen["product"]}
        # Many products share the ids of one serial chip, so the next stick must not fit.
        if piece.kind in ("tty", "block") and "serial" in seen:
            match["serial"] = _literal(seen["serial"])
        for key in ("serial", "port", "interface"):
            narrower = match | {key: _literal(seen.get(key, ""))}
            if key in seen and others(narrower) < others(match):
                match = narrower
        return None if others(match) else match


def _steady_path(entry: Entry) -> str:
    """Disks are lettered in the order in which they answer."""
    return entry.by_path if entry.by_path and entry.kind == "block" else entry.resolved


def _literal(text: str) -> str:
    return re.sub(r"[*?[\\]", r"\\\g<0>", text)


def _slug(text: str, length: int = 40) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:length].strip("-")
