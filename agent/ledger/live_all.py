"""Which devices of `live: all` a grant stands in the way of. The hardware may be away, so only matches can tell."""

from collections.abc import Mapping

from ..grants.grant import Grant
from ..model.device import Device, Family
from ..model.glob import is_pattern, matches
from ..model.spec import Group, Resource

# Patterns or values, by the keys of `Match.patterns`.
_Traits = Mapping[str, str]


def has_same_match(grant: Grant, family: Family, device: Device) -> bool:
    group = family.resource.groups[device.group]
    if not grant.config or not grant.is_live_all or group.live != "all":
        return False
    return (grant.config.groups[0].match, grant.config.exclude) == (group.match, family.resource.exclude)


def contested(grant: Grant, family: Family) -> list[Device]:
    """Those with the grant's very match or, if there is none, all that might match what it holds."""
    if not any(group.live == "all" for group in family.resource.groups):
        return []
    devices = [device for device in family.devices if device.live and device.live.standing]
    same = [device for device in devices if has_same_match(grant, family, device)]
    return same or [device for device in devices if _may_overlap(grant, family.resource.groups[device.group])]


def would_be_found(grant: Grant, resource: Resource) -> bool:
    """Whether hardware that is away would come back as a device of its own, by this config."""
    groups = (group for group in resource.groups if group.live != "all")
    return any(_may_overlap(grant, group) if group.match else not grant.names_hardware for group in groups)


def _may_overlap(grant: Grant, group: Group) -> bool:
    if grant.config and grant.is_live_all:
        held = _traits(grant.config.groups[0])
    else:
        subsystems = grant.seed.split(":")[1] if grant.names_hardware else ""
        held = [grant.attributes | {"subsystem": subsystem} for subsystem in subsystems.split(",")]
    return any(not _exclude_each_other(first, second) for first in held for second in _traits(group))


def _traits(group: Group) -> list[_Traits]:
    return [match.patterns | {"subsystem": match.subsystem or ""} for match in group.match]


def _exclude_each_other(first: _Traits, second: _Traits) -> bool:
    # A device file has the drivers of all its parents.
    keys = (first.keys() & second.keys()) - {"driver"}
    # These take in the device files of other subsystems.
    if {first["subsystem"], second["subsystem"]} & {"", "usb", "pci", "platform"}:
        keys.discard("subsystem")
    return any(_differ(first[key].strip(), second[key].strip()) for key in keys)


def _differ(first: str, second: str) -> bool:
    """Of two globs it is not worked out whether some text fits both."""
    text, pattern = (second, first) if is_pattern(first) else (first, second)
    try:
        return not is_pattern(text) and not matches(pattern, text)
    except ValueError:
        # It is a device's own text, and only looks like a glob.
        return False
