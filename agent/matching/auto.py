"""Entries with `auto`, which choose last and are served only where they have hardware.

A device that several may hold is offered by each entry that finds it. Where either of two entries has it for a single
holder, it goes to the one that chooses first.
"""

from collections.abc import Callable, Container, Sequence

from msgspec.structs import replace

from ..model.device import Device, Family, Skip
from ..model.facts import Entry
from ..model.spec import Resource
from ..model.view import AbsentView, SkipView
from .matching import Found

# Seconds for which a name outlasts its hardware: its empty list must reach the Node, and a Coral is back by then.
_LINGER = 2
_NO_DRIVER = Skip(
    None,
    "NVIDIA's driver is not loaded",
    "if this node has such a GPU, install the driver on the host",
    code="none-found",
)


def each_once(results: Sequence[Found], judge: Callable[[Resource, Device], Device]) -> list[Found]:
    """The others choose first, and then those with `auto` in their order. `judge` adds what the probes have said."""
    nvidia = next((found.resource.name for found in results if _is_for_nvidia(found.resource)), None)
    unreadable = next((found.resource.name for found in results if _is_unreadable(found.resource)), None)
    taken = _Taken(nvidia, unreadable)
    left = {}
    for found in sorted(results, key=lambda found: found.resource.auto):
        resource = found.resource
        left[resource.name] = taken.left_for(found) if resource.auto else found
        for device in left[resource.name].devices:
            taken.add(resource.name, judge(resource, device) if resource.require else device)
        taken.excluded.update((mark, resource.name) for skip in found.skipped for mark in skip.marks)
    return [left[found.resource.name] for found in results]


class Presence:
    """Which families are served. One with `auto` is while it has hardware or holders, and a moment longer."""

    def __init__(self) -> None:
        # By name: since when it has had neither. None while it has.
        self._since: dict[str, float | None] = {}

    @property
    def lingering(self) -> bool:
        return any(since is not None for since in self._since.values())

    def sort_out(
        self, families: Sequence[Family], held: Container[str], now: float, *, has_nvidia: bool
    ) -> tuple[list[Family], tuple[AbsentView, ...]]:
        before, self._since = self._since, {}
        served, absent = [], []
        for family in families:
            name, is_nvidia = family.name, _is_for_nvidia(family.resource)
            since = before.get(name) or now
            # With the driver there is such a GPU, and the user must learn what keeps it from being offered.
            if not family.resource.auto or name in held or has_hardware(family) or (is_nvidia and has_nvidia):
                self._since |= {name: None} if family.resource.auto else {}
            elif name in before and now < since + _LINGER:
                self._since[name] = since
            else:
                absent.append(_absent(family, (_NO_DRIVER,) if is_nvidia else family.skipped))
                continue
            served.append(family)
        return served, tuple(absent)


def _absent(family: Family, skipped: Sequence[Skip]) -> AbsentView:
    name = family.name
    views = (
        SkipView(resource=name, group=skip.group, reason=skip.reason, remedy=skip.remedy, code=skip.code)
        for skip in skipped
    )
    pending = family.pending or any(device.pending or device.withheld_code == "auto" for device in family.devices)
    return AbsentView(name=name, probed=bool(family.resource.probes), pending=pending, skipped=tuple(views))


def _is_for_nvidia(resource: Resource) -> bool:
    return any(group.nvidia for group in resource.groups)


def _is_unreadable(resource: Resource) -> bool:
    """A mistake hides which hardware it is for."""
    return bool(resource.mistake) and (not resource.groups or any(group.is_empty for group in resource.groups))


def has_hardware(family: Family) -> bool:
    """It has none while a probe has yet to say that the hardware is of its kind."""
    required = frozenset(family.resource.require)
    return any(required <= device.capabilities and device.withheld_code != "auto" for device in family.devices)


def is_refused(device: Device) -> bool:
    """Its probes have said that it is not what its resource is for."""
    return device.withheld_code == "require" and not device.pending


def reach_of(device: Device) -> frozenset[str]:
    """The reach includes its extra devices."""
    nodes = (*device.nodes, *(node for node in device.extras if not node.mount))
    return frozenset[str]().union(*(entry.reach for node in nodes for entry in (node.entry, *node.entry.below)))


class _Owners:
    """The resources that have each mark."""

    def __init__(self) -> None:
        self._all: dict[str, str] = {}
        self._sole: dict[str, str] = {}

    def add(self, name: str, device: Device) -> None:
        self._all.update(dict.fromkeys(reach_of(device), name))
        self._sole.update((mark, name) for entry in device.sole_entries for mark in entry.reach)

    def rival_for(self, device: Device) -> str | None:
        """Returns a resource that has the device, and cannot have it at the same time."""
        is_shared = not device.is_for_one and not device.exclusive
        return _first(self._sole if is_shared else self._all, device.marks)


class _Taken:
    def __init__(self, nvidia: str | None, unreadable: str | None) -> None:
        # The resource for NVIDIA's GPUs. Nothing in sysfs leads from its device files to their render nodes.
        self._nvidia = nvidia
        self._unreadable = unreadable
        # What is offered, and what will be unless a probe objects.
        self._offered, self._undecided = _Owners(), _Owners()
        # By a mark, the resource that excludes it.
        self.excluded: dict[str, str] = {}

    def add(self, name: str, device: Device) -> None:
        if not is_refused(device):
            owners = self._undecided if device.withheld_code in ("require", "auto") else self._offered
            owners.add(name, device)

    def left_for(self, found: Found) -> Found:
        devices, skipped = [], list(found.skipped)
        for device in found.devices:
            rival = self._undecided.rival_for(device)
            if why := self._objection(device):
                # Left out, and not withheld, so that a holder's claim takes a slot of the resource that has it now.
                reason, remedy = f"{device.label} {why[0]}", why[1]
                skipped.append(Skip(device.group, reason, remedy, "", "auto", device.marks, device.title))
            elif rival and not device.withheld:
                reason, remedy = f"waiting for a probe of {rival}, which comes first", "wait: that takes seconds"
                devices.append(replace(device, withheld=reason, remedy=remedy, withheld_code="auto"))
            else:
                devices.append(device)
        return replace(found, devices=tuple(devices), skipped=tuple(skipped))

    def _objection(self, device: Device) -> tuple[str, str] | None:
        if self._unreadable:
            return f"may be meant for {self._unreadable}, whose config has a mistake", "run `device-agent check`"
        owner = self._offered.rival_for(device) or (any(map(_is_nvidias, device.entries)) and self._nvidia)
        if owner:
            return f"is left to {owner}", f"ask for {owner}"
        reach = frozenset[str]().union(*(entry.reach for entry in device.entries))
        if owner := _first(self.excluded, reach):
            return f"is excluded from {owner}, so it stays with the host", "to offer it, give it an entry without auto"
        # It lacks an extra device, as an AMD GPU may lack /dev/kfd, so a later entry can make more of it.
        if device.withheld and not device.live and not any(entry.in_setup for entry in device.entries):
            return f"is not usable so: {device.withheld}", device.remedy
        return None


def _is_nvidias(entry: Entry) -> bool:
    return bool(entry.chain) and entry.chain[0].subsystem == "drm" and entry.description.get("driver") == "nvidia"


def _first(table: dict[str, str], marks: frozenset[str]) -> str | None:
    return min((table[mark] for mark in marks if mark in table), default=None)
