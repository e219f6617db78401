"""From a ResourceClaim as the scheduler left it to the slots and container paths that it stands for."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal

from msgspec.structs import replace

from ..cluster import objects
from ..cluster.objects import Result
from ..grants.describe import grant_of
from ..grants.gate import with_gate
from ..grants.portable.reply import without_links
from ..grants.reply import is_renamed, live_folders, place
from ..ledger.admission import Refused
from ..ledger.book import Book
from ..matching.main_file import with_mount_path
from ..model.device import Device
from . import naming
from .portable import portable_of
from .record import Prepared, Share

_EXTENDED = "resource.kubernetes.io/extended-resource-claim"
_FROM_TEMPLATE = "resource.kubernetes.io/pod-claim-name"
_QUANTITY = re.compile(r"([0-9]+(?:\.[0-9]+)?(?:[eE][0-9]{1,2})?)(?:([KMGTPE])i|([kMGTPE]))?")


class ResourceClaim(objects.ResourceClaim, frozen=True):
    """One that the driver may keep a record of."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9-]{1,64}", self.metadata.uid):
            raise ValueError(f"the claim's UID {self.metadata.uid!r} cannot be a file's name")

    @property
    def is_private(self) -> bool:
        """Whether Kubernetes made it for one pod, from a template or from extended resources."""
        return not {_FROM_TEMPLATE, _EXTENDED}.isdisjoint(self.metadata.annotations)

    def results(self, driver: str) -> list[Result]:
        allocation = self.status.allocation
        return [result for result in allocation.devices.results if result.driver == driver] if allocation else []

    def is_recorded_in(self, record: Prepared, driver: str) -> bool:
        """A claim keeps its UID when it is given up and allocated again."""
        allocated = [(_request(result), result.pool, result.device, result.share_id) for result in self.results(driver)]
        recorded = [(share.request, share.pool, share.device, share.share_id) for share in record.shares]
        return self.metadata.uid == record.uid and allocated == recorded


def resolve(claim: ResourceClaim, driver: str, pools: Mapping[str, Book], portable_dir: str) -> Prepared:
    """Raises Refused. Whether the slots are free is for the ledger to say."""
    metadata = claim.metadata
    classes = {
        request.name: ask.device_class_name for request in claim.spec.devices.requests if (ask := request.exactly)
    }
    for request in claim.spec.devices.requests:
        classes |= {f"{request.name}/{choice.name}": choice.device_class_name for choice in request.first_available}
    units: list[tuple[Share, Device, Book]] = []
    placed: dict[str | None, dict[str, str]] = defaultdict(dict)
    for result in claim.results(driver):
        book, device = _locate(result, pools)
        resource = book.family.resource
        container = _container(result.request) if _EXTENDED in metadata.annotations else None
        asked = (name for name in book.family.names if naming.class_name(driver, name) == classes.get(result.request))
        name = next(asked, book.name)
        ids = _ids(result, book, device, {id for share, _, _ in units if not share.admin for id in share.grant.ids})
        pinned = _with_free_paths(with_mount_path(resource, name, device), placed[container])
        grant = grant_of(resource, book.name, ids, pinned, book.shared.inventory)
        # The agent keeps no files for admin access. Under realPaths a device has no link to put the gate beside.
        if not result.admin_access:
            grant = with_gate(grant, f"{os.path.dirname(portable_dir)}/links" if resource.real_paths else "")
        share = Share(
            request=_request(result),
            pool=result.pool,
            device=result.device,
            share_id=result.share_id,
            name=name,
            admin=bool(result.admin_access),
            container=container,
            # A CDI spec has the numbers themselves.
            grant=without_links(grant),
        )
        units.append((share, device, book))
    if not units:
        raise Refused(f"the claim has been allocated no device of {driver}")
    pod = next((consumer for consumer in claim.status.reserved_for if consumer.resource == "pods"), None)
    return Prepared(
        uid=metadata.uid,
        namespace=metadata.namespace,
        name=metadata.name,
        pod=pod.name if pod else None,
        pod_uid=pod.uid if pod else None,
        shares=tuple(_with_folders(share, book, units, metadata.uid, portable_dir) for share, _, book in units),
    )


def _with_folders(
    share: Share, book: Book, units: list[tuple[Share, Device, Book]], uid: str, portable_dir: str
) -> Share:
    """The devices of one request share them. They last as long as a slot is held, and admin access takes none."""
    if share.admin:
        return share
    together = share.request, share.resource, False
    peers = {peer.id: device for peer, device, _ in units if (peer.request, peer.resource, peer.admin) == together}
    resource = book.family.resource
    portable = portable_of(uid, resource, peers, portable_dir) if resource.portable else None
    return replace(share, grant=replace(share.grant, live=live_folders(peers).get(share.id), portable=portable))


def _container(request: str) -> str | None:
    """The container that the scheduler made this request for, so that each container can have the same paths.

    The form of the name is no part of the API. With any other, the claim counts as one that a user wrote.
    """
    parts = re.fullmatch(r"(container-[0-9]+)-request-[0-9]+", request)
    return parts[1] if parts else None


def _request(result: Result) -> str:
    """A container names a request, never one of its alternatives."""
    return result.request.partition("/")[0]


def _locate(result: Result, pools: Mapping[str, Book]) -> tuple[Book, Device]:
    if not (book := pools.get(result.pool)):
        raise Refused(f"the pool {result.pool} is of another node, or of a resource that has left the config")
    id = naming.id_of(result.device)
    if found := book.devices.by_id(book.name, id):
        return book, found[0]
    gone = book.departed(id)
    raise Refused(f"{book.name}: device {id} " + (f"({gone.label}) was unplugged" if gone else "is not on this node"))


def _ids(result: Result, book: Book, device: Device, taken: set[str]) -> tuple[str, ...]:
    # A capacity's name may be written with the driver's before it.
    share = result.consumed_capacity.get("memory") or result.consumed_capacity.get(f"{result.driver}/memory")
    if result.admin_access or not share:
        return (naming.id_of(result.device),)
    size = _gib(share)
    free = [id for id in device.ids if id not in taken and (book.name, id) not in book.claims]
    if not 0 < size <= len(free):
        raise Refused(f"{book.name}: the claim was given {size} GiB of {device.label}, which has {len(free)} GiB free")
    return tuple(free[:size])


def _gib(quantity: str) -> int:
    if not (parts := _QUANTITY.fullmatch(quantity)):
        raise Refused(f"cannot read the claim's share of memory, {quantity!r}; ask for whole GiB, such as 4Gi")
    number, binary, decimal = parts.groups()
    power = " KMGTPE".index((binary or decimal or " ").upper())
    return math.ceil(Decimal(number) * Decimal(1024 if binary else 1000) ** power / 2**30)


def _with_free_paths(device: Device, taken: dict[str, str]) -> Device:
    """`taken` has the host's device file for each path that the container has so far."""

    def take(wanted: str, source: str) -> str:
        return place(wanted, lambda path: taken.setdefault(path, source) != source)

    paths: dict[str, str] = {}
    for node in sorted(device.nodes, key=is_renamed, reverse=True):
        paths.setdefault(node.host_path, take(node.container_path, node.entry.resolved))
    return replace(device, nodes=tuple(replace(node, container_path=paths[node.host_path]) for node in device.nodes))
