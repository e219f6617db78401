"""For each piece of hardware: the resources that offer it, and the entry that would. No I/O.

    nothing offers it, and a preset knows it   that preset, with `auto` if it would also find what another resource has
    nothing offers it                          an entry of its own, from `writer.py`
    only pools offer it                        such an entry, with a note on what that changes

Pieces that get the same entry are one item, so that all the entries of a listing can stand in one config.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse

from msgspec.structs import replace

from ...matching.auto import is_refused, reach_of
from ...model.device import Device, Family, title_of
from ...model.facts import Entry, Facts
from ...model.names import local
from ...model.spec import Resource
from ...model.text import some
from .listing import Item, Listing, Names, Suggestion, about, as_yaml, warning_of
from .look import Uses, catalogue
from .pieces import Piece, is_there, pieces
from .writer import Writer

_Offers = Mapping[str, Sequence[Device]]


def advise(facts: Facts, uses: Uses, fits: _Offers, families: Sequence[Family]) -> Listing:
    """`fits` has what each preset would offer, the better presets first. `families` are the config's."""
    offers = {family.name: list(filterfalse(is_refused, family.devices)) for family in families}
    found = pieces(facts, uses, _entries(offers), _entries(fits))
    configured = {local(name) for name in offers}
    items = list(map(_item, found, _reaching(offers, found), _reaching(fits, found)))
    known = {entry.resolved for entry in _entries(fits)}
    chosen = [_free_preset(piece, item, configured, known) for piece, item in zip(found, items, strict=True)]
    greedy = {name for item, own in zip(items, chosen, strict=True) for name in item.presets if name != own}
    excluded = {mark for family in families for skip in family.skipped for mark in skip.marks}
    unclaimed = [
        piece
        for piece, item, preset in zip(found, items, chosen, strict=True)
        if not item.resources and not preset and not _is_excluded(piece, excluded)
    ]
    writer = Writer(facts, found, unclaimed, Names({*configured, *catalogue(), "serial"}))
    pools = _Pools(families, offers, items)

    def advised(piece: Piece, item: Item, preset: str | None) -> Item:
        if item.resources:
            return pools.advised(piece, item, writer)
        if preset:
            suggestion: Suggestion = {"preset": preset, "auto": True} if preset in greedy else {"preset": preset}
        else:
            suggestion = writer.entry_for(piece)
        risk, hardware = piece.risk, piece.entries[0].hardware
        if _is_excluded(piece, excluded):
            risk = "the config excludes it, and this would offer it all the same"
        elif hardware and hardware.unreadable.keys() & {"idVendor", "idProduct", "serial", "product"}:
            risk = risk or "the device has not said what it is, so this may fit others too"
        elif not preset and "nvidia" in item.presets:
            risk = "this node is of no use without the driver's other files; /devices says why nvidia does not offer it"
        return replace(item, suggestion=suggestion, risk=risk)

    hardware = tuple(map(_joined, _by_suggestion(map(advised, found, items, chosen))))
    return Listing(hardware=hardware, configured=tuple(sorted(configured)), complete=facts.complete)


def _free_preset(piece: Piece, item: Item, configured: set[str], known: set[str]) -> str | None:
    """Returns the preset for an item that nothing offers, if there is one whose name is free."""
    if item.resources or (piece.raw and piece.raw.resolved not in known):
        return None
    return next((preset for preset in item.presets if preset not in configured), None)


def _is_excluded(piece: Piece, excluded: set[str]) -> bool:
    return any(entry.reach & excluded for entry in piece.entries)


def _entries(offers: _Offers) -> list[Entry]:
    return [entry for devices in offers.values() for device in devices for entry in device.entries if is_there(entry)]


def _item(piece: Piece, resources: tuple[str, ...], presets: tuple[str, ...]) -> Item:
    seen, paths = piece.entries[0].description, [entry.resolved for entry in piece.entries]
    attributes = seen | ({"subsystem": piece.kind} if piece.kind else {})
    name = title_of(seen, paths, piece.entries)
    return Item(name=name, attributes=attributes, nodes=tuple(paths), resources=resources, presets=presets)


def _reaching(offers: _Offers, found: list[Piece]) -> Iterable[tuple[str, ...]]:
    """Yields for each piece the names whose devices give a way to it."""
    reaches = {name: frozenset[str]().union(*map(reach_of, devices)) for name, devices in offers.items()}
    for piece in found:
        marks = frozenset[str]().union(*(entry.marks for entry in piece.entries))
        yield tuple(name for name, reach in reaches.items() if not reach.isdisjoint(marks))


def _by_suggestion(items: Iterable[Item]) -> Iterable[list[Item]]:
    alike: dict[str | int, list[Item]] = defaultdict(list)
    for number, item in enumerate(items):
        alike[str(item.suggestion) if item.suggestion else number].append(item)
    return alike.values()


def _joined(alike: list[Item]) -> Item:
    """Makes one item of those that share a suggestion, and writes its lines."""
    item = alike[0]
    if len(alike) > 1:
        common = set(item.attributes.items()).intersection(*(other.attributes.items() for other in alike))
        item = replace(
            item,
            name=some(map(about, alike), 3),
            attributes={key: value for key, value in item.attributes.items() if (key, value) in common},
            alike=tuple(Item(name=other.name, attributes=other.attributes, nodes=other.nodes) for other in alike),
            nodes=tuple(path for other in alike for path in other.nodes),
            presets=tuple(dict.fromkeys(preset for other in alike for preset in other.presets)),
            risk=next((other.risk for other in alike if other.risk), None),
        )
    if not item.suggestion:
        return item
    return replace(item, lines="\n".join(as_yaml(item.suggestion, warning=warning_of(item.risk))))


class _Pools:
    """The resources that give a pod any one of several devices, where it matters which."""

    def __init__(self, families: Sequence[Family], offers: _Offers, items: Sequence[Item]) -> None:
        self._resources = {family.name: family.resource for family in families}
        self._offered = {entry.resolved for entry in _entries(offers)}
        sizes = Counter(name for item in items for name in item.resources)
        self._names = set()
        for name, devices in offers.items():
            resource = self._resources[name]
            # Cables and cameras each have one use, and those of the other nodes are in the same pool.
            has_several = resource.preset in ("serial", "video") or min(len(devices), sizes[name]) > 1
            if has_several and not resource.interchangeable and all(device.is_for_one for device in devices):
                self._names.add(name)

    def advised(self, piece: Piece, item: Item, writer: Writer) -> Item:
        """Adds an entry to an item that is offered, if it has no name of its own or `auto` gives only a part of it."""
        # It only comes with another device, as a camera's sensor does.
        if piece.paths.isdisjoint(self._offered):
            return item
        resource = self._resources[item.resources[0]]
        is_auto = all(self._resources[name].auto for name in item.resources)
        lacks_raw = piece.raw is not None and piece.raw.resolved not in self._offered
        if not self._names.issuperset(item.resources) and not (lacks_raw and is_auto):
            return item
        if not (entry := writer.matching_entry(piece)):
            return item
        gain = "its raw USB file too, for libusb" if lacks_raw else "a name of its own"
        loss = f", and takes it out of {some(item.resources)}" if is_auto else ""
        suggestion = entry if lacks_raw else _as_in_preset(entry, resource)
        return replace(item, suggestion=suggestion, risk=piece.risk, note=f"This gives it {gain}{loss}.")


def _as_in_preset(entry: Suggestion, pool: Resource) -> Suggestion:
    """The entry keeps what the pool's preset gives: its probes, its further files and its path in the container."""
    if pool.preset not in catalogue():
        return entry
    (group,), theirs = entry["groups"], catalogue()[pool.preset].groups[0]
    kept = {"mountPath": "" if entry.get("live") else theirs.mount_path, "split": theirs.split}
    group = group | {key: value for key, value in kept.items() if value}
    return {"name": entry["name"], "preset": pool.preset, **entry, "groups": [group]}
