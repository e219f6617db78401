"""Which devices of two resources are one, so that the resources take turns with it. Only a count of 1 does that."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from ..grants.inventory import reach_of
from ..grants.locate import Location
from ..matching.groups import exclusion, match
from ..model.device import Device, Family
from ..model.facts import Entry, Facts
from .claim import Claim

# Each serves all the streams of a sound card, or all the cameras of a controller.
_CONTROL_FILE = re.compile(r"(controlC|media)[0-9]+")


def marks_of(entry: Entry) -> frozenset[str]:
    """With its number, since a copy of a device file leads to the same device."""
    return entry.marks | _number(entry)


def sole_reach(device: Device) -> frozenset[str]:
    """To compare with `marks_of` the files of another device."""
    return reach_of(device.sole_entries).union(*map(_number, device.sole_entries))


def _number(entry: Entry) -> set[str]:
    return {f"{entry.kind} {entry.major}:{entry.minor}"} if entry.is_device and entry.major else set()


def have_same_files(first: Device, second: Device) -> bool:
    """Whether they have a file in common. A control file does not count if each has other files of its own."""
    for device, reach in ((first, sole_reach(second)), (second, sole_reach(first))):
        common = [entry for entry in device.sole_entries if not marks_of(entry).isdisjoint(reach)]
        if common and (len(common) == len(device.sole_entries) or not all(map(_is_control_file, common))):
            return True
    return False


def _is_control_file(entry: Entry) -> bool:
    """A file without hardware of its own counts as one, such as /dev/kfd or /dev/nvidiactl."""
    is_virtual = not entry.chain or entry.chain[0].path.startswith("/sys/devices/virtual/")
    return is_virtual or _CONTROL_FILE.fullmatch(entry.name) is not None


def with_one_holder_each(claims: Iterable[Claim]) -> dict[Claim, Location]:
    """Returns what each claim of `live: all` with a count of 1 is left with.

    Two whose matches differ can both be held before a device comes that fits both. That goes to the first by name.
    """
    sole = (claim for claim in claims if claim.grant.is_live_all and any(held.is_for_one for held in claim.devices))
    locations, taken = {}, set[str]()
    for claim in sorted(sole, key=lambda claim: (claim.grant.resource, claim.id)):
        if claim.location and (device := claim.location.device):
            nodes = tuple(node for node in device.nodes if taken.isdisjoint(node.entry.marks))
            taken |= reach_of(node.entry for node in nodes)
            locations[claim] = replace(claim.location, device=replace(device, nodes=nodes))
    return locations


def would_have(family: Family, device: Device, absent: Device, facts: Facts) -> bool:
    """Whether the family's device of `live: all` will have an unplugged device of another resource, once it is back."""
    facts = replace(facts, nodes=tuple(entry for entry in absent.sole_entries if entry.chain))
    if not match.select(family.resource.groups[device.group], facts):
        return False
    kept = exclusion.without_excluded(family.resource, iter([replace(absent, group=device.group)]), facts)
    return any(isinstance(result, Device) for result in kept)
