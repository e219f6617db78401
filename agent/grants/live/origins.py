"""A live holder goes on seeing what the config of its admission finds, whatever the config says today."""

from collections.abc import Collection, Mapping, Sequence

import msgspec

from ...ledger.holds import Hold, Trail
from ...matching.matching import Found
from ...model.facts import Facts
from ...model.names import digest
from ...model.spec import Resource
from .layout import entries_of


def finders(holds: Collection[Hold], current: Sequence[Resource]) -> dict[Hold, Resource]:
    """For each live hold, the resource to survey: one of the `current`, or an earlier one under a name of its own."""
    configs = {hold: hold.origin.config for hold in holds if hold.origin}
    return {hold: config if config in current else _only_finding(config) for hold, config in configs.items()}


def trails(by: Mapping[Hold, Resource], found: Sequence[Found], facts: Facts) -> dict[Hold, Trail]:
    """A hold whose device was not found is left out."""
    devices = {(each.resource.name, device.seed): device for each in found for device in each.devices}
    result = {}
    for hold, resource in by.items():
        device, wait = devices.get((resource.name, hold.seed or "")), facts.waits.get(resource.name)
        if device and device.live and not (wait and wait.first):
            reach = frozenset[str]().union(*(node.entry.reach for node in device.nodes))
            leads = {path: facts.held[path] for path in hold.copied if path in facts.held}
            result[hold] = Trail(True, reach, entries=entries_of(device, device.live), leads=leads)
    return result


def _only_finding(config: Resource) -> Resource:
    name = f"{config.name} {digest(msgspec.json.encode(config).decode())}"
    return Resource(name=name, groups=config.groups, exclude=config.exclude, extra_devices=config.extra_devices)
