"""Where a grant is now. Each answer has the `devices` of the grant's own resource that it takes a slot of."""

import re
from collections import defaultdict
from functools import cached_property

from msgspec import Struct

from ..model import names
from ..model.device import Device, Family, Origin
from .granted import Granted
from .holds import Trail

# How many former IDs are worked out at each change, while a grant has no paths. That takes 10 ms.
_GUESSES = 4_000


class OnDevice(Struct, frozen=True):
    """Its ID leads to its hardware, which is the first device. Links that the config no longer makes may reach more."""

    devices: tuple[Device, ...]
    # The ID's place among that device's IDs.
    slot: int


class Moved(Struct, frozen=True):
    """Its hardware is there, but the config now offers that under other IDs, or not at all."""

    devices: tuple[Device, ...] = ()


class Away(Struct, frozen=True):
    """Its hardware is unplugged, wholly or in part."""

    devices: tuple[Device, ...] = ()


class Awaited(Struct, frozen=True):
    """Its hardware has not been seen since the agent started, and may only be late."""

    devices: tuple[Device, ...] = ()


Place = OnDevice | Moved | Away | Awaited


class Inventory:
    """A family, with the indexes that lead to its devices."""

    def __init__(self, family: Family, before: "Inventory | None" = None) -> None:
        """`before` saves work, as a family can have 50,000 IDs."""
        self.family = family
        self.devices = {device.key: device for device in family.devices}
        self._slots: dict[str, tuple[str, int]] = before._slots.copy() if before else {}
        for key, device in before.devices.items() if before else ():
            if key not in self.devices or self.devices[key].slots != device.slots:
                for id in device.ids:
                    del self._slots[id]
        for key, device in self.devices.items():
            if key not in self._slots:
                self._slots.update((id, (key, slot)) for slot, id in enumerate(device.ids))

    def by_id(self, name: str, id: str) -> tuple[Device, int] | None:
        """The device that has this ID, and the ID's place among its IDs."""
        found = self._slots.get(id[: names.ID_LENGTH])
        if found is None or id[names.ID_LENGTH :] != names.id_suffix(self.family.name, name):
            return None
        return self.devices[found[0]], found[1]

    def by_former_id(self, id: str) -> tuple[Device, ...]:
        """Without the checkpoint, an ID from before `count` was lowered can still be worked out again."""
        id = id[: names.ID_LENGTH]
        return (self._former_ids[id],) if re.fullmatch("[0-9a-f]{40}", id) and id in self._former_ids else ()

    def reached(self, reach: frozenset[str]) -> tuple[Device, ...]:
        """The devices that a holder with this reach can get at."""
        keys = {device.key for mark in reach for device in self._marked.get(mark, ())}
        return tuple(self.devices[key] for key in sorted(keys))

    def contested(self, granted: Granted) -> tuple[Device, ...]:
        """The devices of `live: all` that would show a new pod this grant's hardware, once that is plugged in."""
        if not any(group.live == "all" for group in self.family.resource.groups):
            return ()
        from ..grants.live.standing import contested

        return contested(granted, self.family)

    @cached_property
    def _marked(self) -> dict[str, list[Device]]:
        marked = defaultdict(list)
        for device in self.family.devices:
            for mark in device.marks:
                marked[mark].append(device)
        return marked

    @cached_property
    def _former_ids(self) -> dict[str, Device]:
        devices = self.family.devices
        tried = range(_GUESSES // max(1, len(devices)))
        return {names.slot_id(one.seed, one.slots + n): one for one in devices for n in tried}


def locate(granted: Granted, trail: Trail | None, inventory: Inventory, *, may_be_late: bool) -> Place:
    """`trail` is where the last survey found the grant to lead. It is None until one has been asked."""
    found = inventory.by_id(granted.name, granted.id)
    if found and _is_what_was_granted(granted, inventory.family, found[0]):
        others = inventory.reached(trail.beyond) if trail else ()
        return OnDevice((found[0], *(other for other in others if other is not found[0])), found[1])
    reach = reach_of(granted, trail)
    if granted.is_standing:
        devices = {each.key: each for each in (*inventory.contested(granted), *inventory.reached(reach))}
        return Awaited() if may_be_late and not trail else Moved(tuple(devices.values()))
    reached = inventory.reached(reach) if granted.paths else inventory.by_former_id(granted.id)
    if trail.present if trail else reached:
        return Moved(reached)
    return Awaited(reached) if may_be_late else Away(reached)


def reach_of(granted: Granted, trail: Trail | None) -> frozenset[str]:
    """To compare with the `marks` of devices."""
    return trail.reach if trail else granted.paths | granted.reach


def _is_what_was_granted(granted: Granted, family: Family, device: Device) -> bool:
    """An ID follows from the hardware. But under `live: all` it only counts the groups, which an edit can reorder."""
    origin = granted.origin
    if not origin or not (origin.is_standing or (device.live and device.live.standing)):
        return True
    if origin == Origin(family.resource, device.seed):
        return True
    from ..grants.live.standing import has_same_match

    return has_same_match(origin, family, device)
