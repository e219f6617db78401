"""What one holder was given for one ID. A running container keeps that, so no hotplug and no edit changes it."""

from msgspec import Struct
from msgspec.structs import replace

from ..model.device import Device, Lease, Origin
from ..model.names import ID_LENGTH
from ..model.spec import Resource
from .holds import Hold


class Given(Struct, frozen=True, array_like=True):
    """One device node of a portable reply."""

    path: str
    # The host path that the reply would have without `portable`.
    source: str
    # It is a further name, which gives way to another node's own.
    alias: bool = False
    # Those of a placeholder, which no device need have.
    numbers: tuple[int, int] | None = None


class Kit(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """What `portable` gave one container. It is stored with the allocation; see `portable/reply.py`."""

    folder: str
    given: tuple[Given, ...]
    # Each bound path in the container, and on the host.
    bound: tuple[tuple[str, str], ...]
    # Whether the runtime was told of copies of the nodes in `folder`. Under DRA and realPaths it was not.
    copies: bool = False
    # The ID of the default sound card, and its value of ALSA_CARD.
    card: tuple[str, str] | None = None


class Granted(Struct, frozen=True, kw_only=True):
    """After a restart the kubelet's records may give only a part of it. The rest is filled in once, as it is learnt."""

    resource: str
    name: str
    id: str
    # The host paths in the reply. For a live device, the links that it would have been given by.
    paths: frozenset[str] = frozenset()
    # The hardware: its device's seed and attributes, and what its nodes reached. A survey's trail knows that better.
    seed: str | None = None
    attributes: dict[str, str] = {}
    reach: frozenset[str] = frozenset()
    # For a live device: a lease for each container that was given the ID, as an init container can be too.
    leases: frozenset[Lease] = frozenset()
    origin: Origin | None = None
    # Under `portable`: a kit for each container, like the leases.
    kits: frozenset[Kit] = frozenset()

    @property
    def is_standing(self) -> bool:
        """Under `live: all` it holds a match, and so has a reach while nothing is plugged in."""
        return bool(self.origin and self.origin.is_standing)

    @property
    def hold(self) -> Hold:
        """What a survey is asked about it."""
        paths = frozenset() if self.is_standing else self.paths
        copied = frozenset(each.source for kit in self.kits for each in kit.given if not each.numbers)
        return Hold(self.resource, paths, self.seed, "" if self.seed else self.id[:ID_LENGTH], self.origin, copied)

    def completed(self, device: Device, config: Resource) -> "Granted":
        """With what it lacks of the device that it is on."""
        if self.seed and self.reach and (self.origin or not self.leases):
            return self
        return replace(
            self,
            seed=self.seed or device.seed,
            attributes=self.attributes or device.attributes,
            reach=self.reach or frozenset[str]().union(*(node.entry.reach for node in device.nodes)),
            origin=(self.origin or Origin(config, device.seed)) if self.leases else None,
        )
