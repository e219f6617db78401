"""From the config and the host's facts to each resource's devices, before any probe."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from .device import Device, Node, Skip
from .facts import Entry, Facts
from .groups import match, nvidia, paths, usb
from .identity import Serial, remember, usb_of
from .names import MAX_IDS
from .spec import Resource


class Found(Struct, frozen=True):
    resource: Resource
    devices: tuple[Device, ...]
    skipped: tuple[Skip, ...]


def find_all(
    resources: Sequence[Resource], facts: Facts, known: tuple[Serial, ...], state: str
) -> tuple[list[Found], tuple[Serial, ...]]:
    """Also returns what to remember about serial numbers. `state` is the folder for links."""
    selected = [[match.select(group, facts) if group.match else [] for group in each.groups] for each in resources]
    present = {one for groups in selected for entries in groups for entry in entries if (one := usb_of(entry))}
    known = remember(known, present)
    return [
        _collect(resource, _results(resource, entries, facts, known, state), facts)
        for resource, entries in zip(resources, selected, strict=True)
    ], known


def _results(
    resource: Resource, selected: list[list[Entry]], facts: Facts, known: tuple[Serial, ...], state: str
) -> Iterator[Device | Skip]:
    uses = Counter(spec.path for group in resource.groups for spec in group.paths)
    repeated = {path for path, count in uses.items() if count > 1}
    # Where two groups give one ID the later wins, and generic-device-plugin takes its usb groups last.
    for number, group in sorted(enumerate(resource.groups), key=lambda pair: bool(pair[1].usb)):
        if group.paths:
            yield from paths.find(number, group, facts, repeated)
        elif group.usb:
            yield from usb.find(number, group, facts)
        elif group.match:
            yield from match.find(number, group, selected[number], facts, known, state, resource.name)
        elif group.nvidia:
            yield from nvidia.find(number, group, facts)
        else:
            yield Skip(number, "the group is empty; give it paths, usb or match")
    if not resource.groups:
        yield Skip(None, "the resource has no groups")


def _collect(resource: Resource, results: Iterator[Device | Skip], facts: Facts) -> Found:
    by_seed: dict[str, list[Device]] = {}
    skipped = []
    total = 0
    for result in results:
        if isinstance(result, Skip):
            skipped.append(result)
            continue
        earlier = by_seed.get(result.seed, [])
        total += max(0, result.slots - sum(device.slots for device in earlier))
        if total > MAX_IDS:
            limit = f"the limit of {MAX_IDS:,} IDs a resource"
            skipped.append(Skip(result.group, f"{result.label} and the devices after it are over {limit}; lower count"))
            break
        if earlier:
            note = f"group {result.group} finds {result.label} too, and takes the IDs that both would give"
            skipped.append(Skip(earlier[0].group, note))
        by_seed[result.seed] = [result, *(rest for device in earlier if (rest := _above(device, result.slots)))]
    devices = tuple(device for same in by_seed.values() for device in same)
    extras, missing = _extras(resource, facts)
    if extras or missing:
        devices = tuple(replace(device, extras=device.extras + extras, withheld=missing) for device in devices)
    return Found(resource, devices, tuple(skipped))


def _above(device: Device, slot: int) -> Device | None:
    """What is left of a device without the slots below `slot`."""
    first, end = max(device.first_slot, slot), device.first_slot + device.slots
    return replace(device, first_slot=first, slots=end - first) if first < end else None


def _extras(resource: Resource, facts: Facts) -> tuple[tuple[Node, ...], str | None]:
    """The resource's mounts and extra devices, and why a required one is missing."""
    nodes: list[Node] = []
    missing = None
    for spec in resource.extra_devices + resource.mounts:
        entries, problems = paths.usable(spec, facts)
        nodes += (node for entry in entries for node in paths.nodes_of(spec, entry))
        if not entries and not spec.optional:
            missing = problems[0]
    return tuple(nodes), missing
