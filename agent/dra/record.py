"""What is kept of a prepared claim. It is all that Unprepare and a restart have, as the claim may be gone by then."""

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from ..ledger.book import Book
from ..ledger.granted import Kit
from ..ledger.holds import Trail
from ..ledger.locate import Moved
from ..model.device import Device, Live, Origin

_VERSION = 1


class Share(Struct, frozen=True, kw_only=True, rename="camel"):
    """One allocated DRA device."""

    request: str
    pool: str
    device: str
    share_id: str | None = None
    resource: str
    # The resource or sub-resource whose DeviceClass was asked for.
    name: str
    # One slot, or one for each GiB of a share of memory.
    ids: tuple[str, ...]
    # With admin access a pod gets the device beside its holders, and takes no slot.
    admin: bool = False
    # Known only of the claim that the scheduler makes from a pod's extended resources.
    container: str | None = None
    # The container path of each node, by its host path, which for a match is a link that outlasts a replug.
    paths: dict[str, str] = {}
    # How a live device was given, and what found it. They are left out for others.
    live: Live | UnsetType = UNSET
    origin: Origin | UnsetType = UNSET
    # What `portable` gave its request. It is left out for others.
    kit: Kit | UnsetType = UNSET

    def device_in(self, book: Book) -> Device | None:
        claim = book.claims.get((book.name, self.ids[0]))
        if claim and not self.admin and isinstance(claim.place, Moved):
            return self._as_given(claim.devices[0], claim.trail) if len(claim.devices) == 1 else None
        found = book.locate(book.name, self.ids[0])
        return found[0] if found else None

    def _as_given(self, device: Device, trail: Trail | None) -> Device:
        """With the nodes that its links lead to, which may be fewer than the device that now has them."""
        if self.live or not trail or not trail.beyond or trail.numbers.keys() != self.paths.keys():
            return device
        by_numbers = {(node.entry.major, node.entry.minor): node for node in device.nodes}
        if not by_numbers.keys() >= set(trail.numbers.values()):
            return device
        return replace(device, nodes=tuple(replace(by_numbers[trail.numbers[link]], link=link) for link in self.paths))


class Prepared(Struct, frozen=True, kw_only=True, rename="camel"):
    version: int = _VERSION
    uid: str
    namespace: str
    name: str
    pod: str | None = None
    pod_uid: str | None = None
    shares: tuple[Share, ...]

    @property
    def booked(self) -> list[Share]:
        return [share for share in self.shares if not share.admin]


class _Header(Struct):
    version: int


def decode(data: bytes) -> Prepared:
    """Raises ValueError, also for the file of a later release."""
    if (version := msgspec.json.decode(data, type=_Header).version) != _VERSION:
        raise ValueError(f"it has version {version}, and this release reads {_VERSION}")
    record = msgspec.json.decode(data, type=Prepared)
    if not all(share.ids for share in record.shares):
        raise ValueError("a device in it has no ID")
    return record
