"""Which devices of `live: all` a grant stands in the way of. The hardware may be away, so only matches can tell."""

from collections.abc import Iterable, Mapping

from ...ledger.granted import Granted
from ...ledger.trace import subsystems_in
from ...matching.groups.index import patterns_of
from ...model.device import Device, Family, Origin
from ...model.glob import is_pattern, matches
from ...model.spec import Group, Resource
from .devices import standing_groups

# Patterns or values, by the keys of `patterns_of`.
_Traits = Mapping[str, str]


def has_same_match(origin: Origin, family: Family, device: Device) -> bool:
    old, new = _group_of(origin), family.resource.groups[device.group]
    if not old or new.live != "all":
        return False
    return (old.match, origin.config.exclude) == (new.match, family.resource.exclude)


def contested(granted: Granted, family: Family) -> tuple[Device, ...]:
    """Those with the grant's very match or, if there is none, all that might match what it holds."""
    devices = [each for each in family.devices if each.live and each.live.standing]
    if granted.origin and (same := [each for each in devices if has_same_match(granted.origin, family, each)]):
        return tuple(same)
    return tuple(each for each in devices if _may_overlap(granted, family.resource.groups[each.group]))


def would_be_found(granted: Granted, resource: Resource) -> bool:
    """Whether hardware that is away would come back as a device of its own, by this config."""
    is_match = bool(granted.seed and subsystems_in(granted.seed) is not None)
    groups = (group for group in resource.groups if group.live != "all")
    return any(_may_overlap(granted, group) if group.match else not is_match for group in groups)


def _group_of(origin: Origin) -> Group | None:
    number = standing_groups(origin.config).get(origin.seed)
    return None if number is None else origin.config.groups[number]


def _may_overlap(granted: Granted, group: Group) -> bool:
    held: Iterable[_Traits]
    if granted.origin and (own := _group_of(granted.origin)):
        held = _traits(own)
    else:
        subsystems = subsystems_in(granted.seed or "") or ""
        held = [granted.attributes | {"subsystem": each} for each in subsystems.split(",")]
    return any(not _exclude_each_other(one, other) for one in held for other in _traits(group))


def _traits(group: Group) -> list[_Traits]:
    return [patterns_of(match) | {"subsystem": match.subsystem or ""} for match in group.match]


def _exclude_each_other(one: _Traits, other: _Traits) -> bool:
    # A node has the drivers of all its parents.
    keys = (one.keys() & other.keys()) - {"driver"}
    # These take in the nodes of other subsystems.
    if {one["subsystem"], other["subsystem"]} & {"", "usb", "pci", "platform"}:
        keys.discard("subsystem")
    return any(_differ(one[key].strip(), other[key].strip()) for key in keys)


def _differ(one: str, other: str) -> bool:
    """Of two globs it is not worked out whether some text fits both."""
    text, pattern = (other, one) if is_pattern(one) else (one, other)
    try:
        return not is_pattern(text) and not matches(pattern, text)
    except ValueError:
        # It is a device's own text, and only looks like a glob.
        return False
