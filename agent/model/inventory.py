"""From probed devices to families: what is offered, under which names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from . import glob, names
from .device import Device, Family, Skip
from .facts import printable
from .matching import Found
from .spec import Resource


def exposed(resource: Resource, capabilities: Iterable[str]) -> dict[str, frozenset[str]]:
    """The sub-resource names that `expose` makes of these capabilities, with what each needs."""
    rules = resource.expose
    plain = [
        capability
        for capability in sorted(capabilities)
        if rules is None or any(not rule.all and glob.matches(rule.name, capability) for rule in rules)
    ]
    needs = {capability: frozenset([capability]) for capability in plain}
    needs |= {rule.name: frozenset(rule.all) for rule in rules or () if rule.all}
    return {names.sub_name(resource.name, label): needed for label, needed in needs.items()}


def configured_names(resources: Iterable[Resource]) -> list[str]:
    """The names that are offered whatever the hardware."""
    return [
        name
        for resource in resources
        for name in (resource.name, *([names.slots_name(resource.name)] if resource.probes else []))
    ]


def compose(found: Sequence[Found], *, no_sub_resources: str | None, nvml_pending: bool, limit: int) -> list[Family]:
    """`no_sub_resources` is a reason to withhold them all; `limit` is how many names the node may have."""
    taken = set(configured_names(each.resource for each in found))
    families = []
    for each in found:
        resource = each.resource
        devices = tuple(_judged(resource, device) for device in each.devices)
        skipped = [*each.skipped, *(Skip(one.group, f"{one.label}: {one.withheld}") for one in devices if one.withheld)]
        kinds = {device.capabilities for device in devices if not device.withheld}
        offered = {resource.name: frozenset[str]()}
        over = []
        for name, needs in exposed(resource, frozenset().union(*kinds)).items():
            if no_sub_resources or not any(needs <= kind for kind in kinds):
                continue
            if name in taken:
                skipped.append(Skip(None, f"{name} is already the name of another resource"))
            elif len(taken) >= limit:
                over.append(name)
            else:
                taken.add(name)
                offered[name] = needs
        if over:
            what = f"{over[0]} and {len(over) - 1} more"
            skipped.append(Skip(None, f"{what} are over the limit of {limit} resource names a node; narrow expose"))
        if no_sub_resources and resource.probes and resource.expose != ():
            skipped.append(Skip(None, no_sub_resources))
        pending = nvml_pending and resource.uses_nvml
        families.append(
            Family(resource=resource, devices=devices, names=offered, skipped=tuple(skipped), pending=pending)
        )
    return families


def _judged(resource: Resource, device: Device) -> Device:
    if not device.probes:
        return device
    capabilities = frozenset().union(*(result.capabilities for result in device.probes))
    withheld = device.withheld
    if not withheld and (lacking := [name for name in resource.require if name not in capabilities]):
        errors = [f"; the {result.name} probe says: {result.error}" for result in device.probes if result.error]
        verb = "waiting for a probe to confirm" if device.pending else "lacks the required"
        withheld = f"{verb} {', '.join(lacking)}{''.join(errors)}"
    return replace(device, capabilities=capabilities, withheld=withheld)


def overlaps(families: Sequence[Family]) -> list[str]:
    """Warnings about hardware that is meant for one container, and that unrelated resources both hand out."""
    users: dict[tuple[str, int, int] | str, dict[str, tuple[str, Device]]] = defaultdict(dict)
    raw_usb = set()
    for family in families:
        for device in family.devices:
            # Devices that take turns cannot be booked twice.
            for node in () if device.withheld or device.exclusive else device.nodes:
                entry, hardware = node.entry, node.entry.hardware
                if node.shared or node.mount:
                    continue
                key = (entry.kind, entry.major, entry.minor) if entry.is_device else entry.resolved
                users[key][family.name] = entry.resolved, device
                # Whoever has the raw bus node can take the device away from the driver behind its other nodes.
                if hardware and hardware.bus == "usb":
                    users[hardware.path].setdefault(family.name, (entry.resolved, device))
                    if hardware is entry.chain[0]:
                        raw_usb.add(hardware.path)
    warnings: dict[tuple[tuple[str, str], ...], str] = {}
    for place, uses in users.items():
        if isinstance(place, str) and place.startswith("/sys/") and place not in raw_usb:
            continue
        if len(uses) > 1 and any(device.slots == 1 for _, device in uses.values()):
            paths = printable(" and ".join(dict.fromkeys(path for path, _ in uses.values())))
            warnings.setdefault(
                tuple((name, device.seed) for name, (_, device) in uses.items()),
                f"{' and '.join(uses)} hand out the same exclusive device ({paths}), so two pods can hold it at once; "
                "offer it through one resource",
            )
    return list(warnings.values())
