"""One holder's claim on one slot."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..grants.fence.plan import Numbers, numbers_of
from ..grants.grant import Grant
from ..grants.inventory import reach_of
from ..grants.locate import Location
from ..matching.groups.match import USB_MAJOR
from ..model.device import Device


class Holder(Struct, frozen=True):
    """Pod-resources gives the pod's name; the checkpoint only its UID."""

    container: str | None = None
    pod: str | None = None
    namespace: str | None = None
    uid: str | None = None

    def __str__(self) -> str:
        if self.pod:
            return f"{self.namespace}/{self.pod}"
        return f"pod {self.uid}" if self.uid else "a new pod"


class LastSeen(Struct, frozen=True, kw_only=True):
    """What the agent has seen of a claim's hardware since it was granted. It outlasts a restart."""

    device: Device
    # The major and minor number that each granted file last stood for.
    numbers: dict[str, tuple[int, int]] = {}
    # Every number that they have stood for. A running container may have any of these.
    had: frozenset[Numbers] = frozenset()
    # When one of those last changed, in seconds since 1970.
    renumbered: float | None = None
    # The hardware was seen to leave, and has not come back.
    lost: bool = False
    # Once they have changed in this run of the agent: the first `numbers`, and a time up to which those surely held.
    first: dict[str, tuple[int, int]] = {}
    first_until: float | None = None


class Claim(Struct, frozen=True, eq=False, kw_only=True):
    """The ledger replaces it as a whole, so look it up again after an `await`."""

    id: str
    # With all that has been learnt of it since.
    grant: Grant
    # One for each container that was given the ID, as an init container can be too.
    recorded: tuple[Grant, ...]
    # When it was last given out or taken over, on the monotonic clock.
    renewed: float
    holder: Holder = Holder()
    # The further pods that share it, as they can a DRA claim.
    sharers: tuple[Holder, ...] = ()
    # For a token of `.slots` that was handed on: who had it before.
    former: Holder = Holder()
    # The kubelet has recorded it, and has had time to record all else that its pod was given.
    confirmed: bool = False
    last_seen: LastSeen | None = None

    # The book works out the rest. The location is None until a survey has answered.
    location: Location | None = None
    # The hardware is "awaited" where it has not been seen since the agent started, and may only be late.
    state: Literal["present", "away", "awaited"] = "awaited"
    # The devices of its resource that it takes a slot of.
    devices: tuple[Device, ...] = ()
    # Its ID's position among the first device's IDs. None where the ID does not lead to its hardware.
    slot: int | None = None

    @property
    def name(self) -> str:
        return self.grant.name

    @property
    def present(self) -> bool:
        return self.state == "present"

    @property
    def reach(self) -> frozenset[str]:
        """To compare with the `marks` of devices."""
        if self.location:
            return self.location.reach
        paths = frozenset(file.path for file in self.grant.files)
        return paths | reach_of(self.last_seen.device.entries if self.last_seen else ())

    @property
    def last_known_holder(self) -> Holder:
        return self.holder if self.holder.pod or self.holder.uid else self.former


def seen_now(claim: Claim, was_located: bool, now: float) -> LastSeen | None:
    """The claim's `last_seen`, brought up to date with its location. `now` is in seconds since 1970."""
    seen, location = claim.last_seen, claim.location
    if claim.slot is not None:
        seen = replace(seen, device=claim.devices[0]) if seen else LastSeen(device=claim.devices[0])
    elif not seen and location and location.device:
        seen = LastSeen(device=location.device)
    if not seen:
        return None
    if claim.state != "awaited":
        seen = replace(seen, lost=claim.state == "away")
    if not location or claim.grant.live:
        return seen
    numbers = {path: (entry.major, entry.minor) for path, entry in location.files.items() if entry.is_device}
    if claim.grant.bus:
        # With a whole bus the container has every address, so a new one changes nothing for it.
        numbers = {path: (major, minor) for path, (major, minor) in numbers.items() if major != USB_MAJOR}
    seen = replace(seen, had=seen.had | numbers_of(location.files[path] for path in numbers))
    is_renumbered = any(seen.numbers.get(path, current) != current for path, current in numbers.items())
    if is_renumbered and not seen.first:
        # A change that was made while no agent ran may be as old as the stored record.
        until = now if was_located else seen.first_until or now
        seen = replace(seen, first=seen.numbers, first_until=until)
    return replace(seen, numbers=seen.numbers | numbers, renumbered=now if is_renumbered else seen.renumbered)
