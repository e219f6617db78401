"""Takes the names of sticks that have long left off the Node. The kubelet would keep each of them there for good."""

import time

from ..cluster.api import Json
from ..model.names import is_for_a_stick
from ..runtime.activity import Activity

# A few stay: the kubelet refuses a pod that asks for a name at 0, but starts it with no device if the Node lacks it.
_TOLERATED = 10
# For five minutes after its plugin has gone, the kubelet puts a name back.
_FORGOTTEN_SECONDS = 360


class Sweeper:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        # What was taken off, and when to do so once more.
        self._swept: set[str] = set()
        self._again_at = 0.0

    @property
    def seconds_to_next(self) -> float | None:
        return max(0, self._again_at - time.monotonic()) if self._swept else None

    def piled_up(self, node: Json) -> set[str]:
        """Returns the names to take off this Node now."""
        capacity = node.get("status", {}).get("capacity") or {}
        left = self._not_served({name for name, amount in capacity.items() if amount == "0"})
        if len(left) <= _TOLERATED:
            return set()
        self._swept, self._again_at = left, time.monotonic() + _FORGOTTEN_SECONDS
        return left

    def due_again(self) -> set[str]:
        """Returns the names that were taken off a while ago, and that the kubelet has forgotten by now."""
        if self.seconds_to_next != 0:
            return set()
        swept, self._swept = self._swept, set()
        return self._not_served(swept)

    def _not_served(self, candidates: set[str]) -> set[str]:
        """A name that a pod holds is served, once the kubelet's records have been read."""
        activity = self._activity
        if not activity.holders_known:
            return set()
        resources = (activity.owned - activity.retired) | {absent.name for absent in activity.absent}
        unserved = candidates - activity.served.keys()
        return {name for name in unserved if any(is_for_a_stick(name, resource) for resource in resources)}
