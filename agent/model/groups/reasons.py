"""Why a group found nothing, or not all that it might have, in words that a person can act on."""

from collections.abc import Iterable, Iterator, Sequence

from ..device import Device, Skip
from ..facts import Entry, Facts
from ..identity import usb_of
from ..spec import Group, IfNone, UsbSpec
from . import usb
from .criteria import FIX_IDS, WIDEN, Miss, misses, place_of, quoted, wanted

MOUNT_DEV = "check that the host's /dev is mounted in the agent's pod"
MOUNT_UDEV = "mount the host's /run/udev in the agent's pod, or use attributes in place of properties"
_SUGGEST = "`device-agent discover --suggest` writes a config for what this node has"
_PLUG_IN = f"plug it in or load its driver; {_SUGGEST}"
_SHOWN = 5


class Served:
    """What all the resources have found."""

    def __init__(self, devices: Iterable[Device]) -> None:
        entries = [entry for device in devices for entry in device.entries]
        self.nodes = {entry.resolved for entry in entries}
        self.places = set(map(place_of, entries))

    def has(self, entry: Entry) -> bool:
        """A USB device has one use, whichever node serves it. A PCI device may have several."""
        return entry.resolved in self.nodes or (usb_of(entry) is not None and place_of(entry) in self.places)


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more


def none_found(number: int, words: IfNone) -> Skip:
    return Skip(number, words.reason, f"{words.remedy}; {_SUGGEST}" if words.remedy else _PLUG_IN)


def no_match(number: int, group: Group) -> Skip:
    if group.if_none:
        return none_found(number, group.if_none)
    others = ", or any other match of the group" if len(group.match) > 1 else ""
    return Skip(number, f"no device matches {wanted(group.match[0])}{others}", _PLUG_IN)


def for_match(number: int, group: Group, selected: list[Entry], facts: Facts, served: Served) -> Iterator[Skip]:
    if not selected:
        yield no_match(number, group)
        if not facts.has_udev and any(match.properties for match in group.match):
            yield Skip(number, "properties need the host's /run/udev, which is not mounted", MOUNT_UDEV)
        yield from _unreadable(number, facts)
    taken = set(map(place_of, selected))
    yield from _likeliest(number, [miss for match in group.match for miss in misses(match, facts, taken)], served)


def for_usb(number: int, group: Group, facts: Facts, served: Served) -> Iterator[Skip]:
    if usb.select(group, facts):
        return
    if group.if_none:
        yield none_found(number, group.if_none)
    else:
        for spec in group.usb:
            serial = f" with serial {quoted(spec.serial)}" if spec.serial else ""
            yield Skip(number, f"no USB device is {spec.vendor}:{spec.product}{serial}", _PLUG_IN)
    yield from _unreadable(number, facts)
    near = [miss for spec in group.usb for entry in facts.usb if (miss := _usb_miss(spec, entry))]
    yield from _likeliest(number, near, served)


def _usb_miss(spec: UsbSpec, entry: Entry) -> Miss | None:
    seen = entry.description
    if usb.ids_of(seen) == (spec.vendor, spec.product):
        serial = quoted(seen["serial"]) if "serial" in seen else "not set"
        return Miss(entry, f"{seen['port']} is {spec.vendor}:{spec.product} but its serial is {serial}", WIDEN)
    hint = usb.decimal_hint(spec.vendor, spec.product, seen)
    return Miss(entry, hint, FIX_IDS) if hint else None


def _unreadable(number: int, facts: Facts) -> Iterator[Skip]:
    remedy = "if this is the device, plug it in again, and look for USB errors in the kernel's log"
    return _first_few([Skip(number, problem, remedy) for problem in facts.problems])


def _likeliest(number: int, near: list[Miss], served: Served) -> Iterator[Skip]:
    """One for each piece of hardware: first what no resource has, and of that first what has the right ids."""
    free = [miss for miss in near if not served.has(miss.entry)]
    best: dict[str, Skip] = {}
    for miss in sorted(free, key=lambda miss: (place_of(miss.entry) in served.places, not miss.same_ids)):
        best.setdefault(place_of(miss.entry), Skip(number, miss.reason, miss.remedy))
    return _first_few(list(best.values()))


def _first_few(skips: list[Skip]) -> Iterator[Skip]:
    yield from skips[:_SHOWN]
    if rest := skips[_SHOWN:]:
        yield Skip(rest[0].group, f"and {len(rest)} more", _SUGGEST)
