"""Which of a node's free units were plugged in since a loss."""

import time
from collections.abc import Callable, Sequence
from itertools import takewhile

from .gains import Gains
from .notices import NEWCOMER_SECONDS
from .stays import Arrival, Stays
from .successor import Lot, Need, New

# A successor takes a while to come, so the healer counts on only this much of a newcomer's time.
_FIRST_SECONDS = NEWCOMER_SECONDS * 2 / 3


class Newness:
    def __init__(
        self, node: str, stays: Stays, gains: Gains, arrivals_on: Callable[[str], list[Arrival] | None]
    ) -> None:
        self._node, self._stays, self._gains, self._arrivals_on = node, stays, gains, arrivals_on

    def count(self, need: Need, node: str, lots: Sequence[Lot], since: float) -> New:
        """`since` is on the monotonic clock."""
        arrivals = self._stays.arrivals if node == self._node else self._arrivals_on(node)
        if arrivals is None:
            return self._by_amounts(lots, since)
        now = time.time()
        lost_at = now - (time.monotonic() - since)
        held = [self._stays.latest_of(device) for device in need.held]
        free = (arrival for arrival in arrivals if arrival.free and arrival.stay.resource == need.resource)
        able = (arrival for arrival in free if set(need.capabilities) <= set(arrival.capabilities))
        # That node's agent gives out the newest first, so one that will not do hides all that came before it.
        new = list(takewhile(lambda arrival: any(arrival.can_replace(stay, lost_at) for stay in held), able))
        by_lot = {lot.key: min(lot.free, sum(one.free for one in new if lot.id in ("", one.stay.id))) for lot in lots}
        return New(by_lot, sum(one.free for one in new if now < one.stay.came + _FIRST_SECONDS), has_taken=False)

    def _by_amounts(self, lots: Sequence[Lot], since: float) -> New:
        by_lot = {lot.key: self._gains.since(lot.key, since) for lot in lots}
        recent = (key for key in by_lot if time.monotonic() < self._gains.last_at(key) + _FIRST_SECONDS)
        return New(by_lot, sum(by_lot[key] for key in recent), has_taken=True)
