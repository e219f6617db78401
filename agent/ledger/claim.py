"""One holder's claim on one slot."""

from msgspec import Struct
from msgspec.structs import replace

from ..model.device import Device, Lease
from ..model.spec import Resource
from .granted import Granted
from .holds import Hold, Trail
from .locate import Awaited, Away, Moved, OnDevice, Place, reach_of


class Holder(Struct, frozen=True):
    """Pod-resources gives the pod's name; the checkpoint only its UID."""

    container: str | None = None
    pod: str | None = None
    namespace: str | None = None
    uid: str | None = None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.pod}" if self.pod else f"pod {self.uid}" if self.uid else "a new pod"


class Past(Struct, frozen=True, kw_only=True):
    """What the agent has seen of a claim, and the kubelet does not record. It outlasts a restart."""

    resource: str
    # As it was last.
    device: Device
    # The major and minor number that each of the claim's paths last led to.
    numbers: dict[str, tuple[int, int]] = {}
    # When one of those last changed, in seconds since 1970.
    renumbered: float | None = None
    # Its hardware was seen to leave, and has not come back.
    lost: bool = False
    # For a live device, the config that found it.
    config: Resource | None = None
    # Once they have changed in this run of the agent: the first `numbers`, and a time up to which those surely held.
    first: dict[str, tuple[int, int]] = {}
    first_until: float | None = None


class Claim(Struct, frozen=True, eq=False):
    """The ledger replaces it as a whole, so look it up again after an `await`."""

    granted: Granted
    # When it was last given out or taken over, on the monotonic clock.
    renewed: float
    holder: Holder = Holder()
    # The further pods that share it, as they can a DRA claim.
    sharers: tuple[Holder, ...] = ()
    # For a token of `.slots` that was handed on: who had it before.
    former: Holder = Holder()
    # The kubelet has recorded it, and has had time to record all else that its pod was given.
    confirmed: bool = False
    # The last answers of a survey and of `locate`, and what is remembered of earlier ones.
    trail: Trail | None = None
    place: Place = Awaited()
    past: Past | None = None

    @property
    def name(self) -> str:
        return self.granted.name

    @property
    def id(self) -> str:
        return self.granted.id

    @property
    def leases(self) -> frozenset[Lease]:
        return self.granted.leases

    @property
    def devices(self) -> tuple[Device, ...]:
        return self.place.devices

    @property
    def present(self) -> bool:
        return isinstance(self.place, OnDevice | Moved)

    @property
    def reach(self) -> frozenset[str]:
        return reach_of(self.granted, self.trail)

    @property
    def last_known_holder(self) -> Holder:
        return self.holder if self.holder.pod or self.holder.uid else self.former

    def followed(self, trail: Trail, now: float) -> "Claim":
        """With a survey's answer. `now` is in seconds since 1970."""
        past = self.past
        if past and not self.leases:
            moved = any(past.numbers.get(path, numbers) != numbers for path, numbers in trail.numbers.items())
            if moved and not past.first:
                # A change that was made while no agent ran may be as old as the stored record.
                until = now if self.trail else past.first_until or now
                past = replace(past, first=past.numbers, first_until=until)
            past = replace(past, numbers=past.numbers | trail.numbers, renumbered=now if moved else past.renumbered)
        return replace(self, trail=trail, past=past)

    def placed(self, place: Place, config: Resource, now: float) -> "Claim":
        """With an answer of `locate`, under this config."""
        granted, past = self.granted, self.past
        match place:
            case OnDevice((device, *_)):
                granted = granted.completed(device, config)
                numbers = self.trail.numbers if self.trail else {}
                past = past or Past(resource=granted.resource, device=device, numbers=numbers)
                had, has = _paths(past.device), _paths(device)
                # No link follows the device, so the claim's own paths do not show it. An edit may add or drop nodes.
                if config.real_paths and had - has and has - had:
                    past = replace(past, renumbered=now)
                past = replace(past, device=device, lost=False, config=granted.origin and granted.origin.config)
            case Moved() | Away() if past:
                past = replace(past, lost=isinstance(place, Away))
        return replace(self, granted=granted, place=place, past=past)

    # What follows was released, and has no caller left.

    paths = property(lambda self: self.granted.paths)
    slot = property(lambda self: getattr(self.place, "slot", None))
    awaited = property(lambda self: isinstance(self.place, Awaited))
    seen = property(lambda self: self.present or bool(self.granted.reach))

    def hold(self, resource: str) -> Hold:
        return self.granted.hold


def _paths(device: Device) -> set[str]:
    return {node.entry.path for node in device.nodes}
