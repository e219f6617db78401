"""Matches against devices that a group has already found: a resource's `exclude`, and `match` beside `nvidia`."""

from collections.abc import Iterator

from msgspec.structs import replace

from ...model.device import Device, Node, Skip, attributes_of
from ...model.facts import Entry, Facts, SysDir
from ...model.spec import Group, Match, PathSpec, Resource
from . import kfd, paths, usb, vfio
from .criteria import wanted
from .index import differences, uuids_of
from .reasons import MOUNT_UDEV, no_match


def matching_gpus(number: int, group: Group, results: Iterator[Device | Skip], facts: Facts) -> Iterator[Device | Skip]:
    if not group.match:
        yield from results
        return
    every = list(results)
    kept = [result for result in every if isinstance(result, Skip) or _is_named(group, result, facts)]
    yield from kept
    # Where NVML reports no GPU at all, its own reason says more.
    if (len(kept) < len(every) or not every) and all(isinstance(result, Skip) for result in kept):
        remedy = "compare with `nvidia-smi -L`; for another maker's GPU, add subsystem: drm to the match"
        yield replace(no_match(number, group), remedy=remedy)


def _is_named(group: Group, device: Device, facts: Facts) -> bool:
    return any(_failed(match, device, device.nodes[0].entry, facts) == {} for match in group.match)


def without_excluded(resource: Resource, results: Iterator[Device | Skip], facts: Facts) -> Iterator[Device | Skip]:
    for result in results:
        if isinstance(result, Skip) or not resource.exclude:
            yield result
        else:
            yield from _what_is_left(resource, result, facts)


def _what_is_left(resource: Resource, device: Device, facts: Facts) -> Iterator[Device | Skip]:
    """A `usb` group's bundle and an expanded folder only lose the files that are excluded. Other devices go whole."""
    group = resource.groups[device.group]
    named = {entry.path for spec in group.paths for entry in facts.paths[spec.path]}
    kept = []
    for node in device.nodes:
        is_loose = bool(group.usb or (group.paths and node.entry.path not in named))
        skip = _objection(resource, device, node, node.entry.path if is_loose else device.label, facts)
        if skip is None:
            kept.append(node)
            continue
        yield replace(skip, marks=node.entry.marks if is_loose else device.marks, title=device.title)
        if not is_loose:
            return
    if kept and group.usb:
        yield usb.bundle(device.group, group, [node.entry for node in kept])
    elif len(kept) == len(device.nodes):
        yield device
    elif kept:
        yield replace(device, nodes=tuple(kept), attributes=attributes_of(tuple(kept)))


def extras_left(resource: Resource, spec: PathSpec, entry: Entry, facts: Facts) -> Iterator[Node | Skip]:
    """Yields the files of one match of `extraDevices`. A folder with an excluded file is given as its other files."""
    # An extra device does not have the attributes of the device that it comes with.
    nobody = Device(seed="", slots=0, group=0, nodes=())
    files = paths.nodes_of(replace(spec, expand=True), entry)
    skips = [_objection(resource, nobody, node, f"the extra device {node.entry.path}", facts) for node in files]
    if not any(skips):
        yield from paths.nodes_of(spec, entry)
        return
    for node, skip in zip(files, skips, strict=True):
        yield replace(skip, group=None, marks=node.entry.marks, title=node.entry.path) if skip else node


def _objection(resource: Resource, device: Device, node: Node, label: str, facts: Facts) -> Skip | None:
    """Where it cannot be told whether a device is excluded, it stays with the host."""
    entries = vfio.views_of(node.entry, facts) if vfio.is_group(node.entry) else node.entry.below or (node.entry,)
    for entry in entries:
        for match in resource.exclude:
            failed = _failed(match, device, entry, facts)
            if failed == {} and node.entry.below:
                remedy = "set expand: true on the path, to offer the folder's other nodes"
                return Skip(device.group, f"{label} holds {entry.path}, which is excluded by {wanted(match)}", remedy)
            if failed == {}:
                return Skip(device.group, f"{label} is excluded by {wanted(match)}", "to offer it, change exclude")
            remedies = [_how_to_learn(key, values, entry, facts) for key, values in (failed or {}).items()]
            if remedies and all(remedies):
                return Skip(device.group, f"cannot tell whether {label} is excluded by {wanted(match)}", remedies[0])
    return None


def _failed(match: Match, device: Device, entry: Entry, facts: Facts) -> dict[str, list[str]] | None:
    seen = device.attributes
    # A MIG instance goes by its own UUID and by its GPU's.
    uuids = [*uuids_of(entry, facts), *([seen["uuid"]] if "uuid" in seen else [])]
    address = seen.get("pciAddress")
    if not entry.chain and "uuid" in seen and address:
        # NVIDIA's device files are not in sysfs, and their PCI device may be known from NVML alone.
        reported = SysDir(f"/{address}", "pci", seen.get("driver"), {"vendor": seen.get("vendor", "")})
        entry = replace(entry, chain=facts.gpu_chains.get(address) or (reported,))
    return differences(match, entry, uuids)


def _how_to_learn(key: str, values: list[str], entry: Entry, facts: Facts) -> str:
    """Returns the remedy for a fact that failed only because it is unknown, and nothing for one that is known."""
    kind, _, name = key.partition(" ")
    if kind == "serial" and entry.hardware and "serial" in entry.hardware.unreadable:
        return "its serial is unreadable; exclude it by port"
    if kind == "attribute" and any(name in folder.unreadable for folder in entry.chain):
        return f"its {key} is unreadable; exclude it by port"
    if values:
        return ""
    if kind == "property" and not facts.has_udev:
        return MOUNT_UDEV
    if kind == "uuid" and entry.description.get("vendor") == "10de":
        return "NVML has not reported this GPU; if that lasts, exclude it by port"
    if kind == "uuid" and entry.description.get("vendor") == kfd.AMD and facts.kfd and facts.kfd.problem:
        return f"{facts.kfd.problem}; run the agent privileged, or exclude the GPU by port"
    return ""
