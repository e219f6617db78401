"""Why a group found nothing, or not all that it might have, in words that a person can act on."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from msgspec.structs import replace

from ...model.device import Device, Skip
from ...model.facts import Entry, Facts
from ...model.properties import needs_udev
from ...model.spec import Group, IfNone, Match
from ..identity import usb_of
from . import usb
from .criteria import WIDEN, Miss, Suspects, in_decimal, quoted, suspects, wanted
from .index import Hardware, Index, place_of
from .likeness import could_be

MOUNT_DEV = "check that the host's /dev is mounted in the agent's pod"
MOUNT_UDEV = "mount the host's /run/udev in the agent's pod, or use attributes in place of properties"
_SUGGEST = "`device-agent discover --suggest` writes a config for what this node has"
_PLUG_IN = f"plug it in or load its driver; {_SUGGEST}"
_SHOWN = 5
_NONE = "none-found"
# Of the device files that lack the ids of a match, no more than these are compared with it.
_COMPARED = 32


class Served:
    """What all the resources have found."""

    def __init__(self, devices: Iterable[Device]) -> None:
        entries = [entry for device in devices for entry in device.entries]
        self.nodes = {entry.resolved for entry in entries}
        self.places = set(map(place_of, entries))
        self._free: dict[Index, tuple[set[int], set[int]]] = {}

    def has(self, entry: Entry) -> bool:
        """A USB device has one use, whichever file serves it. A PCI device may have several."""
        return entry.resolved in self.nodes or (usb_of(entry) is not None and place_of(entry) in self.places)

    def free(self, index: Index) -> tuple[set[int], set[int]]:
        """Returns the files that nobody has: those of hardware that no resource uses at all, and the others."""
        if index not in self._free:
            free, in_use = index.where(lambda entry: not self.has(entry)), index.at(self.places)
            self._free[index] = free - in_use, free & in_use
        return self._free[index]


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more


def none_found(number: int, words: IfNone) -> Skip:
    return Skip(number, words.reason, f"{words.remedy}; {_SUGGEST}" if words.remedy else _PLUG_IN, code=_NONE)


def no_match(number: int, group: Group) -> Skip:
    if group.if_none:
        skip = none_found(number, group.if_none)
    else:
        others = ", or any other match of the group" if len(group.match) > 1 else ""
        skip = Skip(number, f"no device matches {wanted(group.match[0])}{others}", _PLUG_IN, code=_NONE)
    # Such a group is for hardware that is often off.
    return replace(skip, remedy="switch it on, or plug it in") if group.live == "all" else skip


def for_match(number: int, group: Group, selected: list[Entry], hardware: Hardware, served: Served) -> Iterator[Skip]:
    facts = hardware.facts
    if not selected:
        yield no_match(number, group)
        if not facts.has_udev and any(needs_udev(match.properties) for match in group.match):
            yield Skip(number, "properties need the host's /run/udev, which is not mounted", MOUNT_UDEV)
        yield from _unreadable(number, facts)
    taken = set(map(place_of, selected))
    near = [_plausible(match, some, served) for match in group.match for some in suspects(match, hardware, taken)]
    yield from _likeliest(number, near, served)


def _plausible(match: Match, near: Suspects, served: Served) -> Suspects:
    """Leaves out what is plainly other hardware."""
    if near.same_ids:
        return near
    free = [number for numbers in served.free(near.index) for number in sorted(near.numbers & numbers)]
    plausible = {number for number in free[:_COMPARED] if could_be(match, near.index.entries[number])}
    return replace(near, numbers=plausible)


def for_usb(number: int, group: Group, hardware: Hardware, served: Served) -> Iterator[Skip]:
    facts, raw = hardware.facts, hardware.usb
    if usb.select(group, facts):
        return
    if group.if_none:
        yield none_found(number, group.if_none)
    else:
        for spec in group.usb:
            serial = f" with serial {quoted(spec.serial)}" if spec.serial else ""
            yield Skip(number, f"no USB device is {spec.vendor}:{spec.product}{serial}", _PLUG_IN, code=_NONE)
    yield from _unreadable(number, facts)
    near = []
    for spec in group.usb:
        near.append(Suspects(raw, raw.equal("vendor", spec.vendor) & raw.equal("product", spec.product), _other_serial))
        near.append(in_decimal(spec.vendor, spec.product, raw))
    yield from _likeliest(number, near, served)


def _other_serial(entry: Entry) -> Miss:
    seen = entry.description
    serial = quoted(seen["serial"]) if "serial" in seen else "not set"
    return f"{seen['port']} is {':'.join(usb.ids_of(seen))} but its serial is {serial}", WIDEN


def _unreadable(number: int, facts: Facts) -> Iterator[Skip]:
    remedy = "if this is the device, plug it in again, and look for USB errors in the kernel's log"
    yield from (Skip(number, problem, remedy) for problem in facts.problems[:_SHOWN])
    yield from _the_rest(number, len(facts.problems))


def _likeliest(number: int, near: list[Suspects], served: Served) -> Iterator[Skip]:
    """Yields one for each piece of hardware: first what no resource has, and of that first what has the right ids."""
    near = sorted((some for some in near if some.numbers), key=lambda some: not some.same_ids)
    places: set[str] = set()
    for in_use, some in product((False, True), near):
        index = some.index
        positions = some.numbers & served.free(index)[in_use]
        for position in sorted(positions):
            if len(places) >= _SHOWN:
                break
            if index.places[position] not in places:
                places.add(index.places[position])
                yield Skip(number, *some.explain(index.entries[position]))
        places.update(map(index.places.__getitem__, positions))
    yield from _the_rest(number, len(places))


def _the_rest(number: int, total: int) -> Iterator[Skip]:
    if total > _SHOWN:
        yield Skip(number, f"and {total - _SHOWN} more", _SUGGEST)
