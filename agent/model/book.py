"""One family's claims, and the lists that follow from them.

A claim is a name and an ID. It takes a slot of the device that the ID leads to or, where the ID leads nowhere any
more, of each device that has one of the nodes that the holder was given.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from . import names
from .device import Device, Family

_DEPARTED = 64
_GUESSES = 20_000


class Holder(Struct, frozen=True):
    """Pod-resources gives the pod's name; the checkpoint only its UID."""

    container: str | None = None
    pod: str | None = None
    namespace: str | None = None
    uid: str | None = None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.pod}" if self.pod else f"pod {self.uid}" if self.uid else "a new pod"


class Claim(Struct, eq=False):
    name: str
    id: str
    renewed: float
    holder: Holder = Holder()
    # The host paths that the holder was given.
    paths: frozenset[str] = frozenset()
    devices: tuple[Device, ...] = ()
    # The ID's place among its device's IDs. None for a stray, whose ID no device has.
    slot: int | None = None
    # For a stray: whether its hardware is still there.
    present: bool = False


class Run(Struct, frozen=True):
    """Part of a list: IDs that are alike in all else. `suffix` follows each."""

    ids: Sequence[str]
    suffix: str
    healthy: bool
    numa: int | None = None


class Book:
    def __init__(self, family: Family, exists: Callable[[str], bool]) -> None:
        self.family = family
        self.name = family.name
        self.slots_name = names.slots_name(family.name)
        self.claims: dict[tuple[str, str], Claim] = {}
        # By device key.
        self.charges: dict[str, list[Claim]] = {}
        self.departed: dict[str, Device] = {}
        # Devices whose hardware another resource has given out, by key, with that resource's name.
        self.blocked: dict[str, str] = {}
        self._exists = exists
        self._devices: dict[str, Device] = {}
        self._places: dict[str, tuple[str, int]] = {}
        self.update(family)

    def update(self, family: Family) -> None:
        self.family = family
        old, self._devices = self._devices, {device.key: device for device in family.devices}
        for key, device in old.items():
            if key not in self._devices or self._devices[key].slots != device.slots:
                for id in device.ids:
                    del self._places[id]
        for key, device in self._devices.items():
            if key not in self._places:
                self._places.update((id, (key, slot)) for slot, id in enumerate(device.ids))
        gone = [pair for pair in (self.departed | old).items() if pair[0] not in self._devices]
        self.departed = dict(gone[-_DEPARTED:])
        self.charges = {}
        for claim in self.claims.values():
            self._charge(claim)

    def owns(self, name: str, id: str) -> bool:
        return name in (self.name, self.slots_name) or id[names.ID_LENGTH :] == names.id_suffix(self.name, name)

    def locate(self, name: str, id: str) -> tuple[Device, int] | None:
        place = self._places.get(id[: names.ID_LENGTH])
        if place is None or id[names.ID_LENGTH :] != names.id_suffix(self.name, name):
            return None
        return self._devices[place[0]], place[1]

    def last_seen(self, id: str) -> Device | None:
        return next((device for device in self.departed.values() if id[: names.ID_LENGTH] in device.ids), None)

    def add(self, claim: Claim) -> None:
        self.remove(claim.name, claim.id)
        self.claims[claim.name, claim.id] = claim
        self._charge(claim)

    def remove(self, name: str, id: str) -> None:
        if claim := self.claims.pop((name, id), None):
            for device in claim.devices:
                self.charges[device.key].remove(claim)

    def used(self, device: Device) -> int:
        return len(self.charges.get(device.key, ()))

    def free(self, device: Device) -> int:
        return 0 if device.fault or device.key in self.blocked else max(0, device.slots - self.used(device))

    def strays(self) -> list[Claim]:
        return [claim for claim in self.claims.values() if claim.slot is None and claim.name != self.slots_name]

    def names(self) -> list[str]:
        """A held name stays, though no device offers it: the kubelet checks it when it admits the pod again."""
        slots = [self.slots_name] if self.family.resource.probes else []
        return list(dict.fromkeys([*self.family.names, *slots, *(name for name, _ in self.claims)]))

    def is_shared(self) -> bool:
        """Whether a claim changes any list. With one name and its own IDs, the kubelet counts rightly by itself."""
        return (
            bool(self.family.resource.probes)
            or any(group.nvidia for group in self.family.resource.groups)
            or any(c.slot is None or c.name != self.name or c.devices[0].withheld for c in self.claims.values())
        )

    def listing(self, name: str) -> list[Run]:
        """Healthy are the name's own claimed IDs, and as many others as the device has free slots."""
        if name == self.slots_name:
            return [Run(tokens, "", True)] if (tokens := self._slot_tokens()) else []
        runs = []
        held: dict[str, list[int]] = defaultdict(list)
        for claim in self.claims.values():
            if claim.name == name and claim.slot is not None:
                held[claim.devices[0].key].append(claim.slot)
            elif claim.name == name:
                runs.append(Run((claim.id,), "", claim.present))
        suffix = names.id_suffix(self.name, name)
        for device in self.family.devices:
            ids, mine = device.ids, sorted(held.get(device.key, ()))
            numa = int(text) if (text := device.attributes.get("numaNode")) else None
            if not self.family.offers(name, device):
                runs.append(Run([ids[slot] for slot in mine], suffix, not device.fault, numa))
                continue
            # The lowest free slots, so that a claim on a Healthy ID leaves this name's own list as it was.
            edge = self.free(device)
            for slot in mine:
                edge += slot <= edge
            runs.append(Run(ids[:edge], suffix, not device.fault, numa))
            for slot in mine:
                if slot >= edge:
                    runs += Run(ids[edge:slot], suffix, False, numa), Run((ids[slot],), suffix, not device.fault, numa)
                    edge = slot + 1
            runs.append(Run(ids[edge:], suffix, False, numa))
        return [run for run in runs if run.ids]

    def _slot_tokens(self) -> list[str]:
        # A holder whose device is gone still has its token, which must not come out of the other devices' share.
        total = sum(not claim.devices for claim in self.strays())
        for device in self.family.devices:
            closed = device.withheld or device.fault or device.key in self.blocked
            total += self.used(device) if closed else device.slots
        held = {id for name, id in self.claims if name == self.slots_name}
        tokens = [f"slot-{number}" for number in range(total)]
        beyond = sorted(held.difference(tokens))
        spare = [token for token in reversed(tokens) if token not in held]
        dropped = set(spare[: len(beyond)])
        return [token for token in tokens if token not in dropped] + beyond

    def _charge(self, claim: Claim) -> None:
        if claim.name == self.slots_name:
            return
        if place := self.locate(claim.name, claim.id):
            claim.devices, claim.slot = (place[0],), place[1]
        else:
            claim.devices, claim.slot = self._homes(claim), None
            claim.present = self.family.pending or (bool(claim.devices) and all(map(self._exists, claim.paths)))
        for device in claim.devices:
            self.charges.setdefault(device.key, []).append(claim)

    def _homes(self, stray: Claim) -> tuple[Device, ...]:
        devices = self.family.devices
        if stray.paths:
            return tuple(device for device in devices if not stray.paths.isdisjoint(device.marks))
        # Without the checkpoint, an ID from before `count` was lowered can still be worked out again.
        reach = _GUESSES // max(1, len(devices))
        return tuple(
            device
            for device in devices
            if any(names.slot_id(device.seed, device.slots + n) == stray.id[: names.ID_LENGTH] for n in range(reach))
        )
