"""From probed devices to families: what is offered, under which names."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from ..model import glob, names
from ..model.device import Family, Skip
from ..model.spec import Resource
from .after_probes import judged, refined
from .matching import Found
from .name_shares import share_names


def exposed(resource: Resource, capabilities: Iterable[str]) -> dict[str, frozenset[str]]:
    """Returns the sub-resource names that `expose` makes of these capabilities, with what each needs."""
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
    """Returns the names that are offered whatever the hardware."""
    return [
        name
        for resource in resources
        for name in (resource.name, *([names.slots_name(resource.name)] if resource.probes else []))
    ]


def compose(
    results: Sequence[Found],
    *,
    no_sub_resources: str | None,
    nvml_pending: bool,
    limit: int,
    offered_before: Collection[str] = (),
) -> list[Family]:
    """`no_sub_resources` is a reason to withhold them all; `limit` is how many names the node may have."""
    results = [_judged(found) for found in results]
    taken = set(configured_names(found.resource for found in results))
    room = limit - len(taken)
    # By resource: the sub-resources that it has devices for, and those of them whose name nothing before it has.
    wanted, lawful = {}, {}
    for found in results:
        if found.resource.probes and not no_sub_resources:
            parent = found.resource.name
            wanted[parent] = _sub_names(found)
            lawful[parent] = [name for name in wanted[parent] if name not in taken]
            taken.update(lawful[parent])
    granted = share_names(lawful, room, offered_before)
    families = []
    for found in results:
        resource = found.resource
        skipped = list(found.skipped)
        offered = {resource.name: frozenset[str]()}
        over = []
        for name, needs in wanted.get(resource.name, {}).items():
            if name not in lawful[resource.name]:
                reason = f"{name} is already the name of another resource"
                skipped.append(Skip(None, reason, "rename one of the two", names=(name,)))
            elif name in granted:
                offered[name] = needs
            else:
                over.append(name)
        if over:
            reason = f"{over[0]} and {len(over) - 1} more are over this resource's share of {limit} names a node"
            skipped.append(Skip(None, reason, "narrow expose to the capabilities that pods ask for", names=tuple(over)))
        if no_sub_resources and resource.probes and resource.expose != ():
            withheld = tuple(_sub_names(found))
            skipped.append(Skip(None, no_sub_resources, "mount that folder, or set --kubelet-root", names=withheld))
        pending = nvml_pending and resource.uses_nvml
        families.append(
            Family(resource=resource, devices=found.devices, names=offered, skipped=tuple(skipped), pending=pending)
        )
    return families


def _judged(found: Found) -> Found:
    """Adds each device's capabilities and health, and the reasons for what is not offered."""
    devices = refined(found.resource, tuple(judged(found.resource, device) for device in found.devices), found.nodes)
    skipped = list(found.skipped)
    if mistake := found.resource.mistake:
        why, remedy = f"its config has a mistake: {mistake}", "correct that key; `device-agent check` lists them all"
        devices = tuple(replace(device, withheld=why, remedy=remedy, withheld_code="") for device in devices)
        return replace(found, devices=devices, skipped=(Skip(None, why, remedy),))
    for device in devices:
        if device.withheld:
            reason = f"{device.label}: {device.withheld}"
            skipped.append(Skip(device.group, reason, device.remedy, device.key, device.withheld_code))
        else:
            for probe in device.probes:
                if probe.note:
                    skipped.append(Skip(device.group, f"{device.label}: {probe.note}", probe.remedy, device.key))
    return replace(found, devices=devices, skipped=tuple(skipped))


def _sub_names(found: Found) -> dict[str, frozenset[str]]:
    """Returns those that some device can serve."""
    kinds = {device.capabilities for device in found.devices if not device.withheld}
    possible = exposed(found.resource, frozenset().union(*kinds))
    return {name: needs for name, needs in possible.items() if any(needs <= kind for kind in kinds)}
