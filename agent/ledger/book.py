"""One family's claims, and the lists that follow from them. Only the ledger calls the methods that write.

Each name lists as Healthy the IDs that are held through it, and as many more as the device has free slots. With four
slots, one held through `dri` and two through H264, `dri` has 2 Healthy IDs, H264 has 3 and HEVC has 1.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..grants.inventory import Inventory, reach_of
from ..grants.locate import locate
from ..model import names
from ..model.device import Device, Family
from .claim import Claim, seen_now
from .devices import Devices
from .live_all import contested, has_same_match
from .tokens import tokens_for

# How many unplugged devices are remembered, to name them in a refusal.
_DEPARTED = 64


class Run(Struct, frozen=True):
    """Part of a list: IDs that are alike in all else. `suffix` follows each."""

    ids: Sequence[str]
    suffix: str
    healthy: bool
    numa: int | None = None


class Shared(Struct):
    """What the ledger knows for all its books."""

    inventory: Inventory
    books: dict[str, "Book"] = {}
    # When that was made, in seconds since 1970.
    surveyed: float = 0
    # Just after the agent's start, hardware that has not been seen may only be late.
    in_grace: bool = False
    # A kubelet that starts admits its pods again, and fails those whose IDs are not Healthy.
    kubelet_is_starting: bool = False


class Book:
    def __init__(self, family: Family, shared: Shared) -> None:
        self.family, self.devices, self.shared = family, Devices(family), shared
        self.name = family.name
        self.slots_name = names.slots_name(family.name)
        self.claims: dict[tuple[str, str], Claim] = {}
        # By device key: the claims that take a slot of it, and how many of its IDs are held.
        self.charges: dict[str, list[Claim]] = {}
        self.held_ids: Counter[str] = Counter()
        # By device key: claims on its hardware that their own resource does not count against it.
        self.foreign: dict[str, list[Claim]] = {}
        # How many claims go by each name.
        self.held_names: Counter[str] = Counter()
        # Devices whose hardware another resource has given out, by key, with that resource's name.
        self.blocked: dict[str, str] = {}
        self._departed: dict[str, Device] = {}

    def update(self, family: Family) -> bool:
        """Follows a new survey, and returns whether that changes anything."""
        own = (claim for claim in self.claims.values() if claim.name != self.slots_name)
        has_moved = any(locate(claim.grant, self.shared.inventory) not in (None, claim.location) for claim in own)
        if family is self.family and not has_moved:
            return False
        old, self.family, self.devices = self.devices, family, Devices(family, self.devices)
        gone = [pair for pair in (self._departed | old.by_key).items() if pair[0] not in self.devices.by_key]
        self._departed = dict(gone[-_DEPARTED:])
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
        """For a claim that differs only in what is known of its holder."""
        old, self.claims[claim.name, claim.id] = self.claims[claim.name, claim.id], claim
        for charges in (self.charges[device.key] for device in claim.devices):
            charges[charges.index(old)] = claim

    def remove(self, name: str, id: str) -> None:
        if claim := self.claims.pop((name, id), None):
            self.held_names -= Counter([name])
            for device in claim.devices:
                self.charges[device.key].remove(claim)
            if found := self.devices.by_id(name, id):
                self.held_ids[found[0].key] -= 1

    def owns(self, name: str, id: str) -> bool:
        return name in (self.name, self.slots_name) or id[names.ID_LENGTH :] == names.id_suffix(self.name, name)

    def departed(self, id: str) -> Device | None:
        """The unplugged device that had this ID."""
        return next((device for device in self._departed.values() if id[: names.ID_LENGTH] in device.ids), None)

    def holders(self, device: Device) -> list[Claim]:
        return [*self.charges.get(device.key, ()), *self.foreign.get(device.key, ())]

    def used(self, device: Device) -> int:
        return len(self.charges.get(device.key, ())) + len(self.foreign.get(device.key, ()))

    def free(self, device: Device) -> int:
        if device.fault or device.cordoned or device.key in self.blocked:
            return 0
        # After an edit, a holder of `live: all` can have this device's ID and another's slot.
        return max(0, device.slots - max(self.used(device), self.held_ids.get(device.key, 0)))

    def can_pass_on(self, device: Device) -> bool:
        """Whether a held ID may go to the next pod. It may not where the device has more holders than it should."""
        return self.used(device) <= device.slots and device.key not in self.blocked

    def is_offered_elsewhere(self, device: Device) -> bool:
        """Whether a holder of this device would take it from another resource."""
        others = (book for book in self.shared.books.values() if book is not self)
        return any(not same.withheld for book in others for same in book.devices.same_as(device))

    def off_their_ids(self) -> list[Claim]:
        """The claims whose ID does not lead to their hardware, as after an unplug or an edit."""
        return [claim for claim in self.claims.values() if claim.slot is None and claim.name != self.slots_name]

    def names(self) -> list[str]:
        """A held name stays, though no device offers it: the kubelet checks it when it admits the pod again."""
        slots = [self.slots_name] if self.family.resource.probes else []
        return list(dict.fromkeys([*self.family.names, *slots, *self.held_names]))

    def is_shared(self) -> bool:
        """Whether a claim changes any list. With one name and its own IDs, the kubelet counts rightly by itself."""
        return (
            bool(self.family.resource.probes)
            or any(group.nvidia for group in self.family.resource.groups)
            or bool(self.foreign)
            or bool(self.held_names.keys() - {self.name})
            or not all(map(_is_alone_on_its_device, self.claims.values()))
        )

    def device_for(self, name: str, id: str) -> Device | None:
        """The device that a pod would get for this ID."""
        claim, found = self.claims.get((name, id)), self.devices.by_id(name, id)
        if claim and claim.present and claim.slot is None and len(claim.devices) == 1:
            return claim.devices[0]
        return found[0] if found else None

    def listing(self, name: str) -> list[Run]:
        """Healthy are the name's own claimed IDs, and as many others as the device has free slots."""
        if name == self.slots_name:
            return [Run(tokens, "", True)] if (tokens := self._slot_tokens()) else []
        runs = []
        # By device key and slot: whether that held ID is Healthy.
        held: dict[str, dict[int, bool]] = defaultdict(dict)
        for claim in self.claims.values():
            if claim.name != name:
                continue
            if found := self.devices.by_id(name, claim.id):
                device, slot = found
                held[device.key][slot] = not device.fault and self._is_healthy(claim)
            else:
                runs.append(Run((claim.id,), "", self._is_healthy(claim)))
        for device in self.family.devices:
            if not device.draining and (device.key in held or self.family.offers(name, device)):
                runs += self._runs_of(device, name, dict(sorted(held.get(device.key, {}).items())))
        return [run for run in runs if run.ids]

    def _runs_of(self, device: Device, name: str, held: dict[int, bool]) -> Iterator[Run]:
        ids, suffix = device.ids, names.id_suffix(self.name, name)
        numa = int(device.attributes["numaNode"]) if "numaNode" in device.attributes else None
        is_offered = self.family.offers(name, device)
        # The lowest free slots are Healthy, so that a claim on one leaves this name's own list as it was.
        healthy_below = self.free(device)
        for slot in held:
            if slot <= healthy_below:
                healthy_below += 1
        start = 0
        for end in (*held, len(ids)):
            if is_offered:
                edge = min(max(healthy_below, start), end)
                yield Run(ids[start:edge], suffix, True, numa)
                yield Run(ids[edge:end], suffix, False, numa)
            if end in held:
                yield Run((ids[end],), suffix, held[end], numa)
            start = end + 1

    def _is_healthy(self, claim: Claim) -> bool:
        """The scheduler counts a Healthy ID as free as soon as its pod has ended, long before the agent can say no.

        So a held ID is Healthy only if the next pod may have it, or while the kubelet may be about to check it.
        """
        if claim.state == "awaited":
            return True
        device = self.device_for(claim.name, claim.id)
        is_offered = device and (self.family.offers(claim.name, device) or device.pending) and not device.cordoned
        if device and is_offered and self.can_pass_on(device):
            return True
        # A live holder can do without its device.
        can_run = claim.present or claim.grant.live is not None
        return can_run and self.shared.kubelet_is_starting

    def _slot_tokens(self) -> list[str]:
        # A holder whose device is gone still has its token, which must not come out of the other devices' share.
        total = sum(not claim.devices for claim in self.off_their_ids())
        for device in self.family.devices:
            closed = device.withheld or device.fault or device.key in self.blocked
            total += self.used(device) if closed else device.slots
        tokens = [claim for claim in self.claims.values() if claim.name == self.slots_name]
        own = [claim for claim in self.claims.values() if claim.name != self.slots_name]
        foreign = [claim for claims in self.foreign.values() for claim in claims]
        return tokens_for(total, own + foreign, tokens)

    def _charge(self, claim: Claim) -> None:
        if claim.name != self.slots_name:
            claim = self._placed(claim)
        self.claims[claim.name, claim.id] = claim
        for device in claim.devices:
            self.charges.setdefault(device.key, []).append(claim)
        if found := self.devices.by_id(claim.name, claim.id):
            self.held_ids[found[0].key] += 1

    def _placed(self, claim: Claim) -> Claim:
        """With its location, and the devices that it takes a slot of."""
        was_located = claim.location is not None
        if location := locate(claim.grant, self.shared.inventory):
            claim = replace(claim, grant=location.grant, location=location)
        found = self.devices.by_id(claim.name, claim.id)
        if found and self._is_its_hardware(claim, found[0]):
            device, slot = found
            claim = replace(claim, state="present", devices=(device, *self._further(claim, device)), slot=slot)
        else:
            devices = self.devices.reached(claim.reach)
            if claim.grant.is_live_all:
                devices = _distinct([*contested(claim.grant, self.family), *devices])
            claim = replace(claim, state=self._state_off_its_id(claim, devices), devices=devices, slot=None)
        return replace(claim, last_seen=seen_now(claim, was_located, self.shared.surveyed))

    def _is_its_hardware(self, claim: Claim, device: Device) -> bool:
        """An ID follows from the hardware, but says less than a grant. Under `live: all` it only counts the groups."""
        grant, location = claim.grant, claim.location
        if grant.config and (grant.is_live_all or (device.live and device.live.standing)):
            return has_same_match(grant, self.family, device)
        if grant.names_hardware and location:
            return any(entry.path in device.marks for entry in location.files.values())
        return True

    def _further(self, claim: Claim, device: Device) -> tuple[Device, ...]:
        """An earlier config may have given it files that are now other devices'."""
        entries = claim.location.files.values() if claim.location and claim.grant.names_hardware else ()
        reached = self.devices.reached(reach_of(entry for entry in entries if entry.path not in device.marks))
        return tuple(other for other in reached if other.seed != device.seed)

    def _state_off_its_id(self, claim: Claim, devices: Sequence[Device]) -> Literal["present", "away", "awaited"]:
        is_there = claim.location.present if claim.location else bool(devices) and not claim.grant.is_live_all
        if is_there:
            return "present"
        is_unsure = self.shared.in_grace or self.family.pending or self.family.waiting is not None
        if is_unsure and claim.state == "awaited":
            return "awaited"
        return "present" if claim.grant.is_live_all else "away"


def _distinct(devices: Iterable[Device]) -> tuple[Device, ...]:
    return tuple({device.key: device for device in devices}.values())


def _is_alone_on_its_device(claim: Claim) -> bool:
    return claim.slot is not None and len(claim.devices) == 1 and not claim.devices[0].withheld
