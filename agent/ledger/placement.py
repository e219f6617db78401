"""Which of the kubelet's candidates a container should get."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from ..model.device import Device
from .book import Book


class _Rank(NamedTuple):
    """The device with the lowest goes first."""

    is_in_request: bool
    turn: int
    is_last_choice: bool
    is_offered_elsewhere: bool
    names_served: int
    load: float
    capabilities: int
    label: str


def prefer(
    book: Book, name: str, available: Sequence[str], must_include: Sequence[str], size: int, first: Sequence[str] = ()
) -> list[str]:
    """Never fails, since an error here fails the pod. Where nothing suits, Allocate is the one to say why.

    `first` has the keys of devices that go before all others, in that order.
    """
    chosen = dict.fromkeys(must_include)
    begun = {place[0].key for id in chosen if (place := book.devices.by_id(name, id))}
    devices: dict[str, Device] = {}
    ended: dict[str, list[str]] = defaultdict(list)
    fresh: dict[str, list[str]] = defaultdict(list)
    for id in available:
        if id not in chosen and (place := book.devices.by_id(name, id)) and book.family.offers(name, place[0]):
            devices[place[0].key] = place[0]
            # The kubelet offers a claimed ID only when its holder has ended. Renewing it takes no further slot.
            (ended if (name, id) in book.claims else fresh)[place[0].key].append(id)
    room = {
        key: ended[key] + fresh[key][: book.free(device)] if book.can_pass_on(device) else []
        for key, device in devices.items()
    }

    def rank(device: Device) -> _Rank:
        load = (book.used(device) - len(ended[device.key])) / device.slots
        return _Rank(
            is_in_request=device.key in begun,
            turn=first.index(device.key) if device.key in first else len(first),
            is_last_choice=device.is_last_choice,
            is_offered_elsewhere=device.is_for_one and book.is_offered_elsewhere(device),
            names_served=sum(needs <= device.capabilities for needs in book.family.names.values()),
            load=-load if book.family.resource.placement == "pack" else load,
            capabilities=len(device.capabilities),
            label=device.label,
        )

    if any(device.units == "memory" for device in devices.values()):
        fits = [key for key in room if len(room[key]) >= size - len(chosen) and (not begun or key in begun)]
        best = min((room[key] for key in fits), key=len, default=[])
    else:
        # One from each device in turn, so that two units are two devices where they can be.
        turns = zip_longest(*(room[device.key] for device in sorted(devices.values(), key=rank)))
        best = [id for turn in turns for id in turn if id]
    return list(chosen | dict.fromkeys([*best, *available]))[: max(size, len(chosen))]
