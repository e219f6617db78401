"""A family's devices, with the indexes that lead to them."""

from collections import defaultdict
from functools import cached_property

from ..model import names
from ..model.device import Device, Family
from .turns import have_same_files, marks_of, sole_reach


class Devices:
    def __init__(self, family: Family, before: "Devices | None" = None) -> None:
        """`before` saves work, as a family can have 50,000 IDs."""
        self._family = family
        self.by_key = {device.key: device for device in family.devices}
        self._slots: dict[str, tuple[str, int]] = before._slots.copy() if before else {}
        for key, device in before.by_key.items() if before else ():
            if key not in self.by_key or self.by_key[key].slots != device.slots:
                for id in device.ids:
                    del self._slots[id]
        for key, device in self.by_key.items():
            if key not in self._slots:
                self._slots.update((id, (key, slot)) for slot, id in enumerate(device.ids))

    def by_id(self, name: str, id: str) -> tuple[Device, int] | None:
        """The device that has this ID, and the ID's position among its IDs."""
        found = self._slots.get(id[: names.ID_LENGTH])
        if found is None or id[names.ID_LENGTH :] != names.id_suffix(self._family.name, name):
            return None
        return self.by_key[found[0]], found[1]

    def reached(self, reach: frozenset[str]) -> tuple[Device, ...]:
        """The devices that a holder with this reach can get at."""
        keys = {device.key for mark in reach for device in self._by_mark.get(mark, ())}
        return tuple(self.by_key[key] for key in sorted(keys))

    def same_as(self, other: Device) -> list[Device]:
        """The devices that cannot be held while this device of another resource is."""
        near = {device.key: device for mark in sole_reach(other) for device in self._by_sole_mark.get(mark, ())}
        same = [device for device in near.values() if have_same_files(device, other)]
        if other.exclusive:
            same += (device for device in self._family.devices if device.exclusive == other.exclusive)
        return same

    @cached_property
    def live_all_for_one(self) -> list[Device]:
        """The devices of `live: all` that have a count of 1."""
        return [device for device in self._family.devices if device.is_for_one and device.live and device.live.standing]

    @cached_property
    def _by_sole_mark(self) -> dict[str, list[Device]]:
        marked = defaultdict(list)
        for device in self._family.devices:
            for mark in frozenset[str]().union(*map(marks_of, device.sole_entries)):
                marked[mark].append(device)
        return marked

    @cached_property
    def _by_mark(self) -> dict[str, list[Device]]:
        marked = defaultdict(list)
        for device in self._family.devices:
            for mark in device.marks:
                marked[mark].append(device)
        return marked
