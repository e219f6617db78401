"""What the scheduler may choose from: one DRA device for each slot, or one for a GPU whose memory it can count."""

from itertools import zip_longest

from msgspec import Struct

from ...model.book import Book
from ..api import Json
from . import attributes, naming

_PER_SLICE = 128


class Offer(Struct, frozen=True):
    attributes: Json
    ids: tuple[str, ...]
    memory: bool


class Pool(Struct, frozen=True):
    resource: str
    offers: tuple[Offer, ...]
    packs: bool


def pool_of(driver: str, book: Book) -> tuple[Pool, list[str]]:
    """Also returns warnings. A device that nobody new may have is left out: its holders do not need it listed."""
    family = book.family
    wanted = frozenset[str]().union(*family.names.values())
    offers, warnings = [], []
    # The scheduler takes the first that fits, so the least capable and the smallest come first.
    for device in sorted(family.devices, key=lambda one: (one.units == "memory" and one.slots, len(one.capabilities))):
        if device.withheld or device.fault or device.key in book.blocked:
            continue
        ids = device.ids
        # The scheduler does not count a stray against this device, so the device lists one slot less for each.
        if any(claim.slot is None for claim in book.charges.get(device.key, ())):
            spare = [id for id in ids if (book.name, id) not in book.claims]
            hidden = set(spare[book.free(device) :])
            ids = tuple(id for id in ids if id not in hidden)
        described, left_out = attributes.describe(driver, book.name, device, wanted)
        offers.append(Offer(described, ids, device.units == "memory"))
        if left_out:
            warnings.append(
                f"{book.name}: {device.label} has more capabilities than {attributes.MAX_ATTRIBUTES} attributes hold, "
                f"so no claim can select by {len(left_out)} of them ({', '.join(left_out[:5])}...); "
                "list those that matter under expose, which go first"
            )
    return Pool(book.name, tuple(offers), family.resource.placement == "pack"), warnings


def slices_of(driver: str, pool: Pool, consumable: bool) -> list[list[Json]]:
    """The devices of each slice. `consumable` says whether the cluster can share one device by capacity."""
    rows = [_devices(driver, pool.resource, offer, consumable) for offer in pool.offers]
    # One slot of each device in turn spreads pods over the devices.
    in_rows = pool.packs or any(offer.memory for offer in pool.offers)
    devices = [device for group in (rows if in_rows else zip_longest(*rows)) for device in group if device]
    return [devices[at : at + _PER_SLICE] for at in range(0, len(devices), _PER_SLICE)]


def _devices(driver: str, resource: str, offer: Offer, consumable: bool) -> list[Json]:
    devices = [{"name": naming.device_name(driver, resource, id), "attributes": offer.attributes} for id in offer.ids]
    if not (consumable and offer.memory and len(devices) > 1):
        return devices
    # It has the name of the first GiB, and is just that where the API server drops these fields.
    policy = {"default": "1Gi", "validRange": {"min": "1Gi", "step": "1Gi"}}
    memory = {"value": f"{len(devices)}Gi", "requestPolicy": policy}
    return [{**devices[0], "allowMultipleAllocations": True, "capacity": {"memory": memory}}]
