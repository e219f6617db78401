"""Which device numbers each running container has.

A container keeps those that its paths led to when it started. So each start is noted as it is first seen, and
"renumbered" is a comparison of numbers. The clock decides only for a container whose earlier starts were all missed.
"""

from collections.abc import Collection

from msgspec import Struct

from ..cluster.objects import Container, Pod
from ..model.view import HolderView

# A container often restarts because of a replug, and the agent may hear of the restart first.
_SETTLING_SECONDS = 2


class Start(Struct, frozen=True):
    # As `Pod.start_of` gives it.
    id: str
    # By host path.
    numbers: dict[str, str]


class Starts:
    def __init__(self) -> None:
        # By the pod's UID, the container's name, the resource and the ID, with spaces between.
        self.known: dict[str, Start] = {}
        self._settled_at: dict[str, float] = {}

    def lost_numbers(self, pod: Pod, container: Container, holder: HolderView, now: float) -> set[str]:
        """Returns the numbers that a running container has, and its paths no longer lead to. Notes a new start."""
        id, since = pod.start_of(container), pod.running_since(container)
        if id is None or since is None or not holder.paths:
            return set()
        key = f"{pod.metadata.uid} {container.name} {holder.resource} {holder.id}"
        current = {held.path: held.numbers for held in holder.paths}
        if key not in self.known:
            # Kubernetes gives whole seconds.
            is_older = holder.first_until is not None and since + 1 <= holder.first_until
            self.known[key] = Start(id, {held.path: held.first for held in holder.paths} if is_older else current)
        elif self.known[key].id != id:
            self._settled_at[key] = now + _SETTLING_SECONDS
        if now < self._settled_at.get(key, now):
            self.known[key] = Start(id, current)
        gone = {held.path for held in holder.paths if not held.present}
        return {had for path, had in self.known[key].numbers.items() if path in gone or current.get(path, had) != had}

    def keep(self, uids: Collection[str]) -> None:
        """Forgets all other pods."""
        self.known = {key: start for key, start in self.known.items() if key.partition(" ")[0] in uids}
        self._settled_at = {key: moment for key, moment in self._settled_at.items() if key in self.known}
