"""From the config and the host's facts to each resource's devices, before any probe."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..model.device import Device, Node, Skip
from ..model.facts import Entry, Facts
from ..model.names import MAX_IDS
from ..model.spec import Group, Resource
from ..nvidia import devices as nvidia
from ..nvidia import mps
from .groups import exclusion, gpus, kfd, match, paths, reasons, usb
from .groups.index import Hardware, place_of
from .identity import Serial, remember, remember_controllers, usb_of
from .places import lasting


class Found(Struct, frozen=True):
    resource: Resource
    devices: tuple[Device, ...]
    skipped: tuple[Skip, ...]
    # The nodes of the host, from which a probe may add to a device.
    nodes: tuple[Entry, ...] = ()


def find_all(
    resources: Sequence[Resource], facts: Facts, known: tuple[Serial, ...], state: str
) -> tuple[list[Found], tuple[Serial, ...]]:
    """Also returns what to remember about serial numbers. `state` is the folder for links."""
    hardware = Hardware(facts)
    selected = [[_select(resource, group, hardware) for group in resource.groups] for resource in resources]
    chosen = [entry for groups in selected for entries in groups for entry in entries]
    known = remember_controllers(known, _places(chosen), _places(facts.nodes + facts.usb))
    known = remember(known, {one for entry in chosen if (one := usb_of(entry))})
    found = [
        _collect(resource, _results(resource, entries, facts, known, state), facts)
        for resource, entries in zip(resources, selected, strict=True)
    ]
    # A near miss depends on what the other resources have found.
    served = reasons.Served(device for result in found for device in result.devices)
    return [
        _explained(result, entries, hardware, served) for result, entries in zip(found, selected, strict=True)
    ], known


def _places(entries: Sequence[Entry]) -> Iterator[str]:
    for entry in entries:
        yield from {place := place_of(entry), lasting(entry, place)}


def _select(resource: Resource, group: Group, hardware: Hardware) -> list[Entry]:
    if not group.match or group.nvidia:
        return []
    entries = match.select(group, hardware.facts, asking=resource.has_probe("v4l2"), index=hardware.nodes)
    if group.gpu:
        entries = gpus.real(entries)
    return kfd.listed(entries, hardware.facts) if group.kfd else entries


def _results(
    resource: Resource, selected: list[list[Entry]], facts: Facts, known: tuple[Serial, ...], state: str
) -> Iterator[Device | Skip]:
    uses = Counter(spec.path for group in resource.groups for spec in group.paths)
    repeated = {path for path, count in uses.items() if count > 1}
    # Where two groups give one ID the later wins, and generic-device-plugin takes its usb groups last.
    for number, group in sorted(enumerate(resource.groups), key=lambda pair: bool(pair[1].usb)):
        if group.paths:
            results = paths.find(number, group, facts, repeated)
        elif group.usb:
            results = usb.find(number, group, facts)
        elif group.nvidia:
            results = exclusion.matching_gpus(number, group, nvidia.find(number, group, facts), facts)
            if resource.mps:
                results = (mps.with_folders(resource.mps, result, facts) for result in results)
        elif group.match:
            results = match.find(number, group, selected[number], facts, known, state, resource.name)
            if group.kfd:
                results = (kfd.with_kind(kfd.with_gpu(result, facts), facts) for result in results)
        else:
            results = iter([Skip(number, "the group is empty", "give it paths, usb or match")])
        yield from exclusion.without_excluded(resource, results, facts)
    if not resource.groups:
        yield Skip(None, "the resource has no groups", "give it groups or a preset; `device-agent check` finds typos")


def _explained(found: Found, selected: list[list[Entry]], hardware: Hardware, served: reasons.Served) -> Found:
    facts = hardware.facts
    skipped = list(found.skipped)
    for number, group in enumerate(found.resource.groups):
        if group.usb:
            skipped += reasons.for_usb(number, group, hardware, served)
        elif group.match and not group.nvidia:
            skipped += reasons.for_match(number, group, selected[number], hardware, served)
        if group.gpu:
            skipped += gpus.passed_over(number, match.select(group, facts, index=hardware.nodes))
        if group.kfd:
            skipped += kfd.passed_over(number, match.select(group, facts, index=hardware.nodes), facts)
    return replace(found, skipped=tuple(skipped))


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
            reason = f"{result.label} and the devices after it are over the limit of {MAX_IDS:,} IDs a resource"
            skipped.append(Skip(result.group, reason, "lower count, or divide the devices among several resources"))
            break
        if earlier:
            note = f"group {result.group} finds {result.label} too, and takes the IDs that both would give"
            skipped.append(Skip(earlier[0].group, note, "narrow one of the two groups, so that only one finds it"))
        by_seed[result.seed] = [result, *(rest for device in earlier if (rest := _above(device, result.slots)))]
    devices = tuple(device for same in by_seed.values() for device in same)
    devices = tuple(map(_once_set_up, with_extras(resource, devices, facts)))
    if resource.exclude:
        skipped += _extras(resource, facts)[1]
    if resource.real_paths:
        devices = tuple(
            replace(device, nodes=_as_on_host(device.nodes), extras=_as_on_host(device.extras)) for device in devices
        )
    return Found(resource, devices, tuple(skipped), facts.nodes if resource.has_probe("v4l2") else ())


def _once_set_up(device: Device) -> Device:
    """A container keeps the mode that its node had at its start."""
    entries = (*device.entries, *(node.entry for node in device.extras))
    if device.withheld or not (new := next((entry for entry in entries if entry.in_setup), None)):
        return device
    return replace(device, withheld=f"waiting for udev to set up {new.path}", remedy="wait: that takes seconds at most")


def _as_on_host(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    """CRI-O refuses a privileged container two paths that differ, and in a user namespace runc goes by the second."""
    return tuple(node if node.mount else replace(node, container_path=node.entry.path, link=None) for node in nodes)


def _above(device: Device, slot: int) -> Device | None:
    """What is left of a device without the slots below `slot`."""
    first, end = max(device.first_slot, slot), device.first_slot + device.slots
    return replace(device, first_slot=first, slots=end - first) if first < end else None


def with_extras(resource: Resource, devices: tuple[Device, ...], facts: Facts) -> tuple[Device, ...]:
    """With the resource's mounts and extra devices. While a required one is missing, all are withheld."""
    extras, _, lack = _extras(resource, facts)
    if lack:
        devices = tuple(replace(device, withheld=lack.reason, remedy=lack.remedy) for device in devices)
    return tuple(replace(device, extras=device.extras + extras) for device in devices) if extras else devices


def _extras(resource: Resource, facts: Facts) -> tuple[tuple[Node, ...], list[Skip], Skip | None]:
    """Returns the files that every allocation gets, those that are excluded, and why a required one is missing."""
    nodes: list[Node] = []
    excluded: list[Skip] = []
    lack = None
    for spec in resource.extra_devices + resource.mounts:
        entries, problems = paths.sort_out(None, spec, facts)
        if resource.exclude and spec.type == "Device":
            results = [result for entry in entries for result in exclusion.extras_left(resource, spec, entry, facts)]
        else:
            results = [node for entry in entries for node in paths.nodes_of(spec, entry)]
        kept = [result for result in results if isinstance(result, Node)]
        skips = [result for result in results if isinstance(result, Skip)]
        if not kept and not spec.optional:
            lack = (skips + problems)[0]
        nodes += kept
        excluded += skips
    return tuple(nodes), excluded, lack
