"""What can be said of devices only once their probes have answered."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from ..model.device import IN_GRAPH, NEEDS_GRAPH, Device, Node
from ..model.facts import Entry
from ..model.spec import Group, Resource
from ..nvidia import mps
from .groups.index import differences
from .groups.match import looks_like_metadata, wants_all_nodes
from .main_file import with_mount_path

_NEVER_WORKED = "its probe has not worked since the agent started, or since the probe was changed"
# The drivers of image processors that work from memory to memory, and so lie outside a camera's own graph.
_IMAGE_PROCESSORS = ("pispbe", "bcm2835-isp", "ipu3-imgu", "dw100")


def judged(resource: Resource, device: Device) -> Device:
    """Adds its capabilities. One that lacks a required one is withheld, or Unhealthy if it has had it."""
    if not device.probes:
        return device
    if resource.mps:
        device = mps.judged(device)
    capabilities = frozenset().union(*(result.capabilities for result in device.probes))
    lacking = [name for name in resource.require if name not in capabilities]
    device = replace(device, capabilities=capabilities)
    if not lacking or device.withheld:
        return device
    what = ", ".join(lacking)
    errors = "".join(f"; the {result.name} probe says: {result.error}" for result in device.probes if result.error)
    lost = frozenset().union(*(result.lost for result in device.probes))
    if lost.issuperset(lacking):
        # It keeps its names, so that their lists say Unhealthy, and are not just empty.
        doubt = next((result.doubt for result in device.probes if result.doubt and result.lost & set(lacking)), "")
        return _faulty(replace(device, capabilities=capabilities | lost), f"no longer has {what}{errors}", doubt)
    device = replace(device, withheld_code="require")
    if device.pending:
        reason = f"waiting for a probe to confirm {what}{errors}"
        return replace(device, withheld=reason, remedy="wait: a probe ends within seconds")
    reason = f"lacks the required {what}{errors}"
    remedies = (result.remedy for result in device.probes if result.error and result.remedy)
    remedy = next(remedies, f"use a device that has {what}, or take that out of require")
    # It broke while the agent was down. A holder's ID must not pass to a new pod, which would be refused.
    broken = any(result.error and result.repeated for result in device.probes)
    device = replace(device, withheld=reason, remedy=remedy)
    return _faulty(device, reason, _NEVER_WORKED) if broken else device


def _faulty(device: Device, why: str, doubt: str) -> Device:
    return device if device.fault else replace(device, fault=why, fault_code="require", doubt=doubt)


def refined(resource: Resource, devices: tuple[Device, ...], nodes: Sequence[Entry]) -> tuple[Device, ...]:
    """`devices` have their capabilities, and are withheld where they lack a required one. `nodes` are the host's."""
    if not any(group.match for group in resource.groups):
        return devices
    if resource.has_probe("v4l2"):
        devices = tuple(_without_metadata(resource.groups[device.group], device) for device in devices)
        devices = tuple(_with_graph(resource, device, nodes) for device in devices)
    devices = tuple(with_mount_path(resource, resource.name, device) for device in devices)
    return _without_parents(resource, devices)


def _without_metadata(group: Group, device: Device) -> Device:
    """Goes by the probe for each device file that has answered it, and by the guess for the others."""
    if not group.match or group.nvidia or wants_all_nodes(group):
        return device
    answers = {path: found for result in device.probes for path, found in result.by_node.items()}
    kept = []
    for node in device.nodes:
        answer = answers.get(node.entry.path)
        if answer is None:
            is_metadata = looks_like_metadata(node.entry)
        else:
            is_metadata = "metadata" in answer and IN_GRAPH not in answer
        if not is_metadata:
            kept.append(node)
    if kept:
        return replace(device, nodes=tuple(kept))
    return _withheld(device, "has only nodes for metadata", "to hand those out, leave subsystem out of the match")


def _with_graph(resource: Resource, device: Device, nodes: Sequence[Entry]) -> Device:
    """A camera that is set up through the media controller is of no use without the other files of its graph."""
    group = resource.groups[device.group]
    answers = {path: found for result in device.probes for path, found in result.by_node.items()}
    cameras = [path for path, found in answers.items() if "capture" in found]
    if not group.match or not any(NEEDS_GRAPH in answers[path] for path in cameras):
        return device
    graph = {path for path, found in answers.items() if IN_GRAPH in found}
    at_hand = {entry.path: entry for entry in nodes if entry.is_device}
    if graph and graph <= at_hand.keys():
        companions = {entry.path for entry in at_hand.values() if _is_companion(resource, entry)}
        others = sorted((graph | companions) - {node.entry.path for node in device.nodes + device.extras})
        extras = (Node(at_hand[path], path, group.permissions) for path in others)
        return replace(device, extras=(*device.extras, *extras))
    if all(NEEDS_GRAPH in answers[path] for path in cameras):
        why = "streams only after set-up through the media controller, and no /dev/media* node gives its whole graph"
        return _withheld(device, why, "check that the sensor is connected and that its driver is loaded")
    return device


def _is_companion(resource: Resource, entry: Entry) -> bool:
    """Such a camera gives raw frames. libcamera has an image processor develop them, in buffers from a DMA heap."""
    is_needed = entry.chain[0].subsystem == "dma_heap" or entry.description.get("driver") in _IMAGE_PROCESSORS
    return is_needed and not any(differences(match, entry) == {} for match in resource.exclude)


def _withheld(device: Device, why: str, remedy: str) -> Device:
    return device if device.withheld else replace(device, withheld=why, remedy=remedy)


def _without_parents(resource: Resource, devices: tuple[Device, ...]) -> tuple[Device, ...]:
    """An SR-IOV parent's work comes out of its functions' time, and resetting it resets them all."""
    # A function whose probe has yet to answer counts, or the parent could be given out in that moment.
    counted = (device for device in devices if not device.withheld or device.pending)
    matched = (device for device in counted if resource.groups[device.group].match)
    functions = Counter((device.group, _parent_of(device)) for device in matched if _parent_of(device))
    if not functions:
        return devices
    result = []
    for device in devices:
        if count := functions[device.group, device.attributes.get("pciAddress", "")]:
            why = f"is the SR-IOV parent of {count} of this group's devices, which are offered in its place"
            result.append(_withheld(device, why, "to offer it as well, give it a group of its own, by its port"))
        else:
            result.append(device)
    return tuple(result)


def _parent_of(device: Device) -> str | None:
    hardware = device.nodes[0].entry.hardware if device.nodes else None
    return hardware.attributes.get("physfn") if hardware else None
