"""One family's claims, and the lists that follow from them. Only the ledger calls the methods that write.

Each name lists as Healthy the IDs that are held through it, and as many more as the device has free slots. With four
slots, one held through `dri` and two through H264, `dri` has 2 Healthy IDs, H264 has 3 and HEVC has 1.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from ..model import names
from ..model.device import Device, Family
from .claim import Claim
from .holds import Hold, Trail
from .locate import Awaited, Inventory, Moved, OnDevice, Place, locate
from .tokens import tokens_for

_DEPARTED = 64


class Run(Struct, frozen=True):
    """Part of a list: IDs that are alike in all else. `suffix` follows each."""

    ids: Sequence[str]
    suffix: str
    healthy: bool
    numa: int | None = None


class Book:
    def __init__(self, family: Family) -> None:
        self.family, self.inventory = family, Inventory(family)
        self.name = family.name
        self.slots_name = names.slots_name(family.name)
        self.claims: dict[tuple[str, str], Claim] = {}
        # By device key: the claims that take a slot of it, and how many of its IDs are held.
        self.charges: dict[str, list[Claim]] = {}
        self.held_ids: Counter[str] = Counter()
        # By device key: claims on its hardware that their own resource does not count against it.
        self.guests: dict[str, list[Claim]] = {}
        # How many claims go by each name.
        self.held_names: Counter[str] = Counter()
        # Just after a start, hardware that has not been seen may only be late.
        self.in_grace = False
        # A kubelet that starts admits its pods again, and fails those whose IDs are not Healthy.
        self.kubelet_is_starting = False
        # When the last survey that changed anything was made, in seconds since 1970.
        self.surveyed = 0.0
        self.departed: dict[str, Device] = {}
        # Devices whose hardware another resource has given out, by key, with that resource's name.
        self.blocked: dict[str, str] = {}

    def update(self, family: Family, trails: Mapping[Hold, Trail] | None = None, now: float = 0) -> bool:
        """Takes a survey's answers, and returns whether any is new. `now` is in seconds since 1970."""
        followed = {
            key: claim.followed(trail, now)
            for key, claim in self.claims.items()
            if trails and (trail := trails.get(claim.granted.hold)) and trail != claim.trail
        }
        if family is self.family and not followed:
            return False
        self.claims |= followed
        self.surveyed = now
        old, self.family, self.inventory = self.inventory, family, Inventory(family, self.inventory)
        gone = [pair for pair in (self.departed | old.devices).items() if pair[0] not in self.inventory.devices]
        self.departed = dict(gone[-_DEPARTED:])
        self.charge_again()
        return True

    def charge_again(self) -> None:
        self.charges, self.held_ids = {}, Counter()
        for claim in list(self.claims.values()):
            self._charge(claim)

    def add(self, claim: Claim) -> None:
        self.remove(claim.name, claim.id)
        self.held_names[claim.name] += 1
        self._charge(claim)

    def amend(self, claim: Claim) -> None:
        """For a claim that has its place, and differs only in what is known of its holder."""
        old, self.claims[claim.name, claim.id] = self.claims[claim.name, claim.id], claim
        for charges in (self.charges[device.key] for device in claim.devices):
            charges[charges.index(old)] = claim

    def remove(self, name: str, id: str) -> None:
        if claim := self.claims.pop((name, id), None):
            self.held_names -= Counter([name])
            for device in claim.devices:
                self.charges[device.key].remove(claim)
            if found := self.locate(name, id):
                self.held_ids[found[0].key] -= 1

    def owns(self, name: str, id: str) -> bool:
        return name in (self.name, self.slots_name) or id[names.ID_LENGTH :] == names.id_suffix(self.name, name)

    def locate(self, name: str, id: str) -> tuple[Device, int] | None:
        return self.inventory.by_id(name, id)

    def reached(self, reach: frozenset[str]) -> tuple[Device, ...]:
        return self.inventory.reached(reach)

    def last_seen(self, id: str) -> Device | None:
        return next((device for device in self.departed.values() if id[: names.ID_LENGTH] in device.ids), None)

    def holders(self, device: Device) -> list[Claim]:
        return [*self.charges.get(device.key, ()), *self.guests.get(device.key, ())]

    def used(self, device: Device) -> int:
        return len(self.charges.get(device.key, ())) + len(self.guests.get(device.key, ()))

    def free(self, device: Device) -> int:
        if device.fault or device.cordoned or device.key in self.blocked:
            return 0
        # After an edit, a holder of `live: all` can have this device's ID and another's slot.
        return max(0, device.slots - max(self.used(device), self.held_ids.get(device.key, 0)))

    def strays(self) -> list[Claim]:
        """The claims whose ID does not lead to their hardware."""
        return [c for c in self.claims.values() if not isinstance(c.place, OnDevice) and c.name != self.slots_name]

    def names(self) -> list[str]:
        """A held name stays, though no device offers it: the kubelet checks it when it admits the pod again."""
        slots = [self.slots_name] if self.family.resource.probes else []
        return list(dict.fromkeys([*self.family.names, *slots, *self.held_names]))

    @property
    def is_live(self) -> bool:
        return self.family.resource.is_live or any(claim.leases for claim in self.claims.values())

    def is_shared(self) -> bool:
        """Whether a claim changes any list. With one name and its own IDs, the kubelet counts rightly by itself."""
        return (
            bool(self.family.resource.probes)
            or any(group.nvidia for group in self.family.resource.groups)
            or bool(self.guests)
            or bool(self.held_names.keys() - {self.name})
            or not all(_is_alone_on_its_device(claim.place) for claim in self.claims.values())
        )

    def listing(self, name: str) -> list[Run]:
        """Healthy are the name's own claimed IDs, and as many others as the device has free slots."""
        if name == self.slots_name:
            return [Run(tokens, "", True)] if (tokens := self._slot_tokens()) else []
        runs = []
        # By device key and slot: whether that held ID is Healthy.
        held: dict[str, dict[int, bool]] = defaultdict(dict)
        for (held_as, id), claim in self.claims.items():
            if held_as != name:
                continue
            if found := self.locate(name, id):
                held[found[0].key][found[1]] = not found[0].fault and self._is_healthy(claim)
            else:
                runs.append(Run((id,), "", self._is_healthy(claim)))
        suffix = names.id_suffix(self.name, name)
        for device in (each for each in self.family.devices if not each.draining):
            ids, mine = device.ids, dict(sorted(held.get(device.key, {}).items()))
            numa = int(text) if (text := device.attributes.get("numaNode")) else None
            if not self.family.offers(name, device):
                runs += (Run((ids[slot],), suffix, is_healthy, numa) for slot, is_healthy in mine.items())
                continue
            # The lowest free slots, so that a claim on a Healthy ID leaves this name's own list as it was.
            edge = self.free(device)
            for slot in mine:
                if slot <= edge:
                    edge += 1
            start = 0
            for slot, is_healthy in mine.items():
                runs += _unheld(ids, start, slot, edge, suffix, numa)
                runs.append(Run((ids[slot],), suffix, is_healthy, numa))
                start = slot + 1
            runs += _unheld(ids, start, len(ids), edge, suffix, numa)
        return [run for run in runs if run.ids]

    def device_for(self, name: str, id: str) -> Device | None:
        """The device that a pod would get for this ID."""
        claim, found = self.claims.get((name, id)), self.locate(name, id)
        if claim and isinstance(claim.place, Moved) and len(claim.devices) == 1:
            return claim.devices[0]
        return found[0] if found else None

    def _is_healthy(self, claim: Claim) -> bool:
        """The scheduler counts a Healthy ID as free as soon as its pod has ended, long before the agent can say no.

        So a held ID is Healthy only if the next pod may have it, or while the kubelet may be about to check it.
        """
        if isinstance(claim.place, Awaited):
            return True
        device = self.device_for(claim.name, claim.id)
        is_offered = device and (self.family.offers(claim.name, device) or device.pending) and not device.cordoned
        if device and is_offered and self.used(device) <= device.slots:
            return True
        # A live holder can do without its device.
        can_run = claim.present or bool(claim.leases)
        return can_run and self.kubelet_is_starting

    def _slot_tokens(self) -> list[str]:
        # A holder whose device is gone still has its token, which must not come out of the other devices' share.
        total = sum(not claim.devices for claim in self.strays())
        for device in self.family.devices:
            closed = device.withheld or device.fault or device.key in self.blocked
            total += self.used(device) if closed else device.slots
        tokens = [claim for claim in self.claims.values() if claim.name == self.slots_name]
        own = [claim for claim in self.claims.values() if claim.name != self.slots_name]
        return tokens_for(total, [*own, *(claim for each in self.guests.values() for claim in each)], tokens)

    def _charge(self, claim: Claim) -> None:
        if claim.name != self.slots_name:
            claim = claim.placed(self._place_of(claim), self.family.resource, self.surveyed)
        self.claims[claim.name, claim.id] = claim
        for device in claim.devices:
            self.charges.setdefault(device.key, []).append(claim)
        if found := self.locate(claim.name, claim.id):
            self.held_ids[found[0].key] += 1

    def _place_of(self, claim: Claim) -> Place:
        is_unsure = self.in_grace or self.family.pending or self.family.waiting is not None
        may_be_late = is_unsure and isinstance(claim.place, Awaited)
        return locate(claim.granted, claim.trail, self.inventory, may_be_late=may_be_late)


def _unheld(ids: Sequence[str], start: int, end: int, edge: int, suffix: str, numa: int | None) -> list[Run]:
    """The IDs from `start` to `end`, of which those below `edge` are Healthy."""
    edge = min(max(edge, start), end)
    return [Run(ids[start:edge], suffix, True, numa), Run(ids[edge:end], suffix, False, numa)]


def _is_alone_on_its_device(place: Place) -> bool:
    return isinstance(place, OnDevice) and len(place.devices) == 1 and not place.devices[0].withheld
