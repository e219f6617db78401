"""What the other nodes offer: a picture that is taken when a pod's trouble begins, and each change after it.

An agent with nothing to heal reads no other node. So it cannot know what a node had before the picture, and whatever
the picture shows counts as having always been there.
"""

import math
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from ..cluster.objects import Stored
from ..cluster.watch import Watch
from ..runtime.backoff import Backoff
from .arrivals import Arrivals, Key

T = TypeVar("T", bound=Stored)
# A stick that is moved may show on its new node before the agent on the old one has noticed the loss.
_LEAD_SECONDS = 1


class Picture(Generic[T]):
    def __init__(self, watch: Watch[T], amounts_of: Callable[[T], dict[Key, int]], arrivals: Arrivals) -> None:
        self.watch = watch
        # The objects as they were then, by UID, and that time in seconds since 1970. Infinite while there is none.
        self.first: dict[str, T] = {}
        self.taken_at = math.inf
        self._amounts_of, self._arrivals = amounts_of, arrivals
        self._latest: dict[str, T] = {}
        self._last_look = -math.inf

    async def follow(self, on_change: Callable[[set[Key]], None]) -> None:
        """Takes a new picture, and tells which amounts change. All is forgotten when this is cancelled."""

        async def on_event() -> None:
            if changed := self._note_changes():
                on_change(changed)

        try:
            # A failure is told where it keeps a pod waiting.
            await self.watch.follow(on_event, lambda error: None, Backoff(0.5, 60))
        finally:
            self.watch.items.clear()
            self.first, self._latest, self.taken_at = {}, {}, math.inf

    def _note_changes(self) -> set[Key]:
        items, now = self.watch.items, time.monotonic()
        if self.taken_at == math.inf:
            self.first, self.taken_at, at = items.copy(), time.time(), -math.inf
        else:
            # What came while the watch was failing may be as old as the last look.
            at = self._last_look if self.watch.failures else now
        self._last_look = now
        before: dict[Key, int] = {}
        after: dict[Key, int] = {}
        # A heartbeat of one Node must not cost a look at them all.
        for uid in [self.watch.changed] if self.watch.changed else items.keys() | self._latest.keys():
            if uid in self._latest:
                before |= self._amounts_of(self._latest.pop(uid))
            if uid in items:
                self._latest[uid] = items[uid]
                after |= self._amounts_of(items[uid])
        return self._arrivals.note_change(before, after, at, _LEAD_SECONDS)
