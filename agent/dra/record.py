"""What is kept of a prepared claim. It is all that Unprepare and a restart have, as the claim may be gone by then."""

from typing import Any

import msgspec
from msgspec import Struct

from ..grants import migrate
from ..grants.grant import Grant

_VERSION = 2


class Share(Struct, frozen=True, kw_only=True, rename="camel"):
    """One allocated DRA device."""

    request: str
    pool: str
    device: str
    share_id: str | None = None
    # The resource or sub-resource whose DeviceClass was asked for.
    name: str
    # With admin access a pod gets the device beside its holders, and takes no slot.
    admin: bool = False
    # Known only of the claim that the scheduler makes from a pod's extended resources.
    container: str | None = None
    # It has one ID, or one for each GiB of a share of memory.
    grant: Grant

    @property
    def resource(self) -> str:
        return self.grant.resource

    @property
    def id(self) -> str:
        return self.grant.ids[0]


class Prepared(Struct, frozen=True, kw_only=True, rename="camel"):
    version: int = _VERSION
    uid: str
    namespace: str
    name: str
    pod: str | None = None
    pod_uid: str | None = None
    shares: tuple[Share, ...]
    # The UIDs of the pods that have joined the first. They keep their fences across a restart of the agent.
    joined: tuple[str, ...] = ()

    @property
    def needs_fence(self) -> bool:
        return any(share.grant.needs_fence for share in self.booked)

    @property
    def moves_interface(self) -> bool:
        return any(share.grant.moves_interface for share in self.booked)

    @property
    def booked(self) -> list[Share]:
        return [share for share in self.shares if not share.admin]


def decode(data: bytes) -> Prepared:
    """Raises ValueError, also for the file of a later release."""
    document = migrate.claim_record(msgspec.json.decode(data, type=dict[str, Any]))
    if document.get("version") != _VERSION:
        raise ValueError(f"it has version {document.get('version')}, and this release reads {_VERSION}")
    record = msgspec.convert(document, Prepared)
    if not all(share.grant.ids for share in record.shares):
        raise ValueError("a device in it has no ID")
    return record
