"""Whether a request can be met, and with what. It changes nothing: the ledger commits the claims."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ..grants.grant import Grant
from ..grants.portable.reply import made_portable
from ..grants.reply import Reply, reply_for
from ..grants.sound import with_sound_folder
from ..model.device import Device
from ..model.names import NO_SLOT
from .book import Book
from .claim import Claim, Holder


class Refused(Exception):
    """The text reaches the pod's events."""


def admit(
    book: Book, name: str, containers: Sequence[Sequence[str]], now: float, portable_dir: str
) -> tuple[list[Reply], list[Claim]]:
    """Each container's reply, and the claims that they stand on. Raises Refused."""
    if name == book.slots_name:
        return [Reply() for _ in containers], [_token(book, id, now) for ids in containers for id in ids]
    resource, inventory, replies = book.family.resource, book.shared.inventory, []
    for units in check_room(book, name, containers):
        reply = reply_for(resource, name, units, inventory)
        if resource.portable and units:
            reply = made_portable(reply, resource, units, portable_dir)
        replies.append(with_sound_folder(reply) if inventory.can_mknod else reply)
    claims: dict[str, Claim] = {}
    for grant in (grant for reply in replies for grant in reply.grants):
        for id in grant.ids:
            # The ID's earlier holder may be an init container of the same pod, which has yet to run.
            earlier = claims.get(id) or book.claims.get((name, id))
            others = [other for other in earlier.recorded if other != grant] if earlier else []
            claims[id] = Claim(id=id, grant=grant, recorded=(*others, grant), renewed=now)
    return replies, list(claims.values())


def check_room(book: Book, name: str, containers: Sequence[Sequence[str]]) -> list[dict[str, Device]]:
    """For each container, the device of each of its IDs. Raises Refused."""
    requests = [{id: _resolve(book, name, id) for id in ids} for ids in containers]
    for request in requests:
        _check_units(book, name, list(request.values()))
    _check_slots(book, name, {id: device for request in requests for id, device in request.items()})
    return requests


def _token(book: Book, id: str, now: float) -> Claim:
    if not id.startswith("slot-"):
        raise Refused(f"unknown device ID {id!r} for {book.slots_name}")
    earlier = book.claims.get((book.slots_name, id))
    grant = Grant(resource=book.name, name=book.slots_name, ids=(id,))
    former = earlier.last_known_holder if earlier else Holder()
    return Claim(id=id, grant=grant, recorded=(grant,), renewed=now, former=former)


def _resolve(book: Book, name: str, id: str) -> Device:
    claim, device = book.claims.get((name, id)), book.device_for(name, id)
    if not device and (gone := book.departed(id)):
        raise Refused(f"{name}: device {id} ({gone.label}) was unplugged")
    if not device and claim:
        raise Refused(f"{name}: device {id} was unplugged, or the config no longer describes it")
    if not device:
        raise Refused(f"unknown device ID {id!r} for {name}")
    if device.fault:
        raise Refused(f"{name}: {device.label} is unhealthy: {device.fault}")
    if device.cordoned:
        raise Refused(f"{name}: {device.label} is cordoned")
    if not book.family.offers(name, device) and not (claim and device.pending):
        raise Refused(f"{device.label} is not offered as {name}: {device.withheld or 'it lacks that capability'}")
    return device


def _check_slots(book: Book, name: str, devices: Mapping[str, Device]) -> None:
    """A renewal takes no further slot, unless it passes to another device."""
    new: Counter[str] = Counter()
    arriving: Counter[str] = Counter()
    for id, device in devices.items():
        earlier = book.claims.get((name, id))
        new[device.key] += not earlier
        arriving[device.key] += not earlier or device not in earlier.devices
    for device in devices.values():
        if other := book.blocked.get(device.key):
            raise Refused(f"{name}: {device.label} is in use through {other}; a pod can have it under only one of them")
        # After `count` was lowered, renewals would keep the surplus for ever.
        if new[device.key] > book.free(device) or book.used(device) + arriving[device.key] > device.slots:
            raise Refused(f"{name}: {_why_full(book, device)}")


def _check_units(book: Book, name: str, units: list[Device]) -> None:
    most, distinct = book.family.resource.max_per_container, len({device.key for device in units})
    if most and len(units) > most:
        raise Refused(f"{name}: the container asks for {len(units)} units, and maxPerContainer is {most}")
    if distinct < len(units) and any(device.units == "devices" for device in units):
        raise Refused(
            f"{name}: {len(units)} units would be the same time-shared GPU twice, which gives no more of it; "
            "ask for 1, or for no more than there are GPUs with a free share"
        )
    if distinct > 1 and any(device.units == "memory" for device in units):
        raise Refused(
            f"{name}: a container's memory must come from one GPU, and these {len(units)} GiB do not fit on one"
        )


def _why_full(book: Book, device: Device) -> str:
    holders = dict.fromkeys(f"{claim.holder} (as {claim.name})" for claim in book.holders(device))
    return (
        f"{device.label} has {book.free(device)} of {device.slots} {NO_SLOT}; held by {', '.join(list(holders)[:10])}"
    )
