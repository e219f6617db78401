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


def compose(
    found: Sequence[Found],
    *,
    no_sub_resources: str | None,
    nvml_pending: bool,
    limit: int,
    offered_before: Collection[str] = (),
) -> list[Family]:
    """`no_sub_resources` is a reason to withhold them all; `limit` is how many names the node may have."""
    found = [_judged(each) for each in found]
    configured = set(configured_names(each.resource for each in found))
    wanted = {
        each.resource.name: {} if no_sub_resources else _sub_names(each) for each in found if each.resource.probes
    }
    owners = {name: parent for parent, its_names in reversed(wanted.items()) for name in its_names}
    lawful = {
        parent: [name for name in its_names if name not in configured and owners[name] == parent]
        for parent, its_names in wanted.items()
    }
    granted = share_names(lawful, limit - len(configured), offered_before)
    families = []
    for each in found:
        resource = each.resource
        skipped = list(each.skipped)
        offered = {resource.name: frozenset[str]()}
        over = []
        for name, needs in wanted.get(resource.name, {}).items():
            if name in configured or owners[name] != resource.name:
                skipped.append(Skip(None, f"{name} is already the name of another resource", "rename one of the two"))
            elif name in granted:
                offered[name] = needs
            else:
                over.append(name)
        if over:
            reason = f"{over[0]} and {len(over) - 1} more are over this resource's share of {limit} names a node"
            skipped.append(Skip(None, reason, "narrow expose to the capabilities that pods ask for"))
        if no_sub_resources and resource.probes and resource.expose != ():
            skipped.append(Skip(None, no_sub_resources, "mount that folder, or set --kubelet-root"))
        pending = nvml_pending and resource.uses_nvml
        families.append(
            Family(resource=resource, devices=each.devices, names=offered, skipped=tuple(skipped), pending=pending)
        )
    return families


def _judged(found: Found) -> Found:
    """With each device's capabilities and health, and the reasons for what is not offered."""
    devices = refined(found.resource, tuple(judged(found.resource, device) for device in found.devices), found.nodes)
    skipped = list(found.skipped)
    for device in devices:
        if device.withheld:
            reason = f"{device.label}: {device.withheld}"
            skipped.append(Skip(device.group, reason, device.remedy, device.key, device.withheld_code))
        else:
            noted = (result for result in device.probes if result.note)
            skipped += (Skip(device.group, f"{device.label}: {each.note}", each.remedy, device.key) for each in noted)
    return replace(found, devices=devices, skipped=tuple(skipped))


def _sub_names(found: Found) -> dict[str, frozenset[str]]:
    """Those that some device can serve."""
    kinds = {device.capabilities for device in found.devices if not device.withheld}
    possible = exposed(found.resource, frozenset().union(*kinds))
    return {name: needs for name, needs in possible.items() if any(needs <= kind for kind in kinds)}
