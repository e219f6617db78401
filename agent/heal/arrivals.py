"""Which units were plugged in since a loss. One that was there beside the lost device is certainly other hardware."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

# A node, a resource's name, and a device of it. The last is empty where a Node only counts.
Key = tuple[str, str, str]
# A node that restarts offers nothing for a while. What it offered this long before a loss is not new when it returns.
_MEMORY = 600


class Arrivals:
    def __init__(self) -> None:
        # Each amount, with the moment from which it held.
        self._history: dict[Key, list[tuple[float, int]]] = defaultdict(list)
        self._sources: dict[str, dict[Key, int]] = {}

    def note(self, source: str, amounts: Mapping[Key, int], at: float, lead: float = 0) -> bool:
        """Takes a source's full snapshot, and says whether it is news. What its first one has was always there.

        A rise counts as `lead` seconds later.
        """
        is_first = source not in self._sources
        before = self._sources.get(source, {})
        self._sources[source] = dict(amounts)
        for key in amounts.keys() | before.keys():
            old, new = before.get(key, 0), amounts.get(key, 0)
            if new > old:
                self._history[key].append((-math.inf if is_first else at + lead, new))
            elif new < old:
                self._history[key].append((at, new))
        return is_first or before != amounts

    def gained(self, key: Key, since: float, counted_from: float) -> int:
        """How many more it has than it had at `since`, or shortly before that and after `counted_from`."""
        history = self._history.get(key)
        if not history:
            return 0
        before = [(at, amount) for at, amount in history if at < since]
        earlier = _from(before, max(since - _MEMORY, counted_from))
        _, latest = history[-1]
        return max(0, latest - max((amount for _, amount in earlier), default=0))

    def arrived_at(self, key: Key) -> float:
        """When its amount last rose."""
        steps = pairwise([(-math.inf, 0), *self._history.get(key, ())])
        return max((at for (_, before), (at, after) in steps if after > before), default=-math.inf)

    def forget(self, oldest_loss: float) -> None:
        for key, history in list(self._history.items()):
            self._history[key] = _from(history, oldest_loss - _MEMORY)
            if not any(amount for _, amount in self._history[key]):
                del self._history[key]


def _from(history: list[tuple[float, int]], moment: float) -> list[tuple[float, int]]:
    """The amount that held at that moment, and all later ones."""
    first = max((index for index, (at, _) in enumerate(history) if at <= moment), default=0)
    return history[first:]
