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

    def note(self, source: str, amounts: Mapping[Key, int], at: float) -> None:
        """Takes a source's full snapshot. What its first one has was always there."""
        self.note_change(self._sources.get(source, {}), amounts, at if source in self._sources else -math.inf)
        self._sources[source] = dict(amounts)

    def note_change(self, before: Mapping[Key, int], after: Mapping[Key, int], at: float, lead: float = 0) -> set[Key]:
        """Returns the keys whose amounts differ. A rise counts as `lead` seconds later."""
        changed = {key for key in before.keys() | after.keys() if before.get(key, 0) != after.get(key, 0)}
        for key in changed:
            old, new = before.get(key, 0), after.get(key, 0)
            self._history[key].append((at + lead if new > old else at, new))
        return changed

    def keep_only(self, node: str) -> None:
        self._history = defaultdict(list, {key: history for key, history in self._history.items() if key[0] == node})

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
        changed = [(key, history) for key, history in self._history.items() if len(history) > 1 or not history[0][1]]
        for key, history in changed:
            self._history[key] = _from(history, oldest_loss - _MEMORY)
            if not any(amount for _, amount in self._history[key]):
                del self._history[key]


def _from(history: list[tuple[float, int]], moment: float) -> list[tuple[float, int]]:
    """The amount that held at that moment, and all later ones."""
    first = max((index for index, (at, _) in enumerate(history) if at <= moment), default=0)
    return history[first:]
