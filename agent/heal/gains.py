"""How many units a node has gained since a loss. It is all there is to go by where its agent tells of no arrivals."""

import math
from collections import defaultdict
from collections.abc import Mapping

# A node, a resource's name, and a device of it. The last is empty where a Node only counts.
Key = tuple[str, str, str]
# A stick that is moved may show on its new node before the agent on the old one has noticed the loss.
_LEAD_SECONDS = 1


class Gains:
    def __init__(self) -> None:
        self._latest: dict[Key, int] = {}
        # Each amount that was higher than all before it, with its moment. A node that restarts offers nothing for a
        # while, and has gained nothing when it is back.
        self._peaks: dict[Key, list[tuple[float, int]]] = defaultdict(lambda: [(-math.inf, 0)])

    def note_change(self, before: Mapping[Key, int], after: Mapping[Key, int], at: float) -> set[Key]:
        """Returns the keys whose amounts differ."""
        changed = {key for key in before.keys() | after.keys() if before.get(key, 0) != after.get(key, 0)}
        for key in changed:
            amount = self._latest[key] = after.get(key, 0)
            _, highest = self._peaks[key][-1]
            if amount > highest:
                self._peaks[key].append((at + _LEAD_SECONDS, amount))
        return changed

    def since(self, key: Key, moment: float) -> int:
        had = max(amount for at, amount in self._peaks[key] if at < moment)
        return max(0, self._latest.get(key, 0) - had)

    def last_at(self, key: Key) -> float:
        at, _ = self._peaks[key][-1]
        return at

    def clear(self) -> None:
        self._latest.clear()
        self._peaks.clear()
