"""From the grants of each pod to its fence. There is no I/O here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from ...matching.groups.match import USB_MAJOR
from ...model.facts import Entry
from ..grant import Grant
from ..live.layout import all_ranges, in_this_boot
from ..locate import Location
from ..whole_bus import minors_of


class Numbers(Struct, frozen=True, order=True, array_like=True):
    """The device numbers from one minor to another."""

    major: int
    first: int
    last: int
    block: bool = False

    def covers(self, other: "Numbers") -> bool:
        is_alike = (self.major, self.block) == (other.major, other.block)
        return is_alike and self.first <= other.first and other.last <= self.last


class Fence(Struct, frozen=True):
    """The pod may open all that is not `closed`, as far as its runtime allows, and what is `own`."""

    closed: frozenset[Numbers] = frozenset()
    own: frozenset[Numbers] = frozenset()


class PodGrant(Struct, frozen=True):
    pod_uid: str
    grant: Grant
    # None while it is unknown.
    location: Location | None
    # Each number that its hardware has had since it was granted.
    had: frozenset[Numbers]


def fences_for(grants: Iterable[PodGrant], majors: Mapping[str, int]) -> dict[str, Fence | None]:
    """By the pod's UID. None where its fence should stay as it is, since its hardware has yet to be looked for."""
    by_pod = defaultdict(list)
    for held in grants:
        by_pod[held.pod_uid].append(held)
    fences: dict[str, Fence | None] = {}
    for uid, together in by_pod.items():
        followed = [held for held in together if held.grant.live or held.grant.names_hardware]
        if any(held.location is None for held in followed):
            fences[uid] = None
        elif followed:
            own = {numbers for held in together if held.location for numbers in numbers_of(_own(held.location))}
            closed = {numbers for held in followed for numbers in _within_reach(held, majors)} - own
            own = {numbers for numbers in own if any(wider.covers(numbers) for wider in closed)}
            fences[uid] = Fence(frozenset(closed), frozenset(own))
    return fences


def numbers_of(entries: Iterable[Entry]) -> frozenset[Numbers]:
    devices = (entry for entry in entries if entry.is_device)
    return frozenset(Numbers(entry.major, entry.minor, entry.minor, entry.kind == "block") for entry in devices)


def _within_reach(held: PodGrant, majors: Mapping[str, int]) -> Iterator[Numbers]:
    """All that the runtime may let the grant's container open."""
    grant = held.grant
    yield from held.had
    if grant.live:
        yield from (Numbers(*numbers) for numbers in all_ranges(in_this_boot(grant.live.live, majors)))
    if grant.bus:
        minors = minors_of(grant)
        yield Numbers(USB_MAJOR, minors[0], minors[-1])


def _own(location: Location) -> Iterator[Entry]:
    nodes = (*location.device.nodes, *location.device.extras) if location.device else ()
    for entry in (*location.entries, *(node.entry for node in nodes)):
        yield entry
        yield from entry.below
