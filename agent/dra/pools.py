"""What the scheduler may choose from: one DRA device for each slot, or one for a GPU whose memory it can count."""

import math
from itertools import zip_longest

from msgspec import Struct

from ..cluster.api import Json
from ..ledger.book import Book
from . import attributes, naming

_PER_SLICE = 128
_WHOLE_GIB = {"default": "1Gi", "validRange": {"min": "1Gi", "step": "1Gi"}}


class Offer(Struct, frozen=True):
    attributes: Json
    ids: tuple[str, ...]
    memory: bool
    is_last_choice: bool = False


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
        # The scheduler does not know of a holder under another ID, so the device lists one slot less for each.
        if any(claim.slot is None or claim.devices[0] is not device for claim in book.holders(device)):
            spare = [id for id in ids if (book.name, id) not in book.claims]
            hidden = set(spare[book.free(device) :])
            ids = tuple(id for id in ids if id not in hidden)
        described, left_out = attributes.describe(driver, book.name, device, wanted)
        named = attributes.with_standard_names(device, described)
        is_last_choice = device.is_last_choice or (device.is_for_one and book.is_offered_elsewhere(device))
        offers.append(Offer(named, ids, device.units == "memory", is_last_choice))
        if left_out:
            warnings.append(
                f"{book.name}: {device.label} has more capabilities than {attributes.MAX_ATTRIBUTES} attributes hold, "
                f"so no claim can select by {len(left_out)} of them ({', '.join(left_out[:5])}...); "
                "list those that matter under expose, which go first"
            )
    return Pool(book.name, tuple(offers), family.resource.placement == "pack"), warnings


def slices_of(driver: str, pool: Pool, consumable: bool) -> list[list[Json]]:
    """The devices of each slice. `consumable` says whether the cluster can share one device by capacity.

    Where it can, the scheduler of 1.34 checks a request's nth device against the capacity of its slice's nth, and
    crashes if there is none. So a shared device has a slice to itself, and the others are split evenly.
    """
    shared, rows, last = [], [], []
    for offer in pool.offers:
        row = [
            {"name": naming.device_name(driver, pool.resource, id), "attributes": offer.attributes} for id in offer.ids
        ]
        if consumable and offer.memory and len(row) > 1:
            # It has the name of the first GiB, and is just that where the API server drops these fields.
            memory = {"value": f"{len(row)}Gi", "requestPolicy": _WHOLE_GIB}
            shared.append([{**row[0], "allowMultipleAllocations": True, "capacity": {"memory": memory}}])
        elif offer.is_last_choice:
            last += row
        else:
            rows.append(row)
    # One slot of each device in turn spreads pods over the devices.
    in_rows = pool.packs or any(offer.memory for offer in pool.offers)
    devices = [device for group in (rows if in_rows else zip_longest(*rows)) for device in group if device] + last
    count = math.ceil(len(devices) / _PER_SLICE)
    return shared + [devices[len(devices) * n // count : len(devices) * (n + 1) // count] for n in range(count)]
