"""What the other nodes offer: a picture that is taken when a pod's trouble begins, and each change after it.

Whatever the picture shows counts as having always been there.
"""

import math
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from ..cluster.objects import Stored
from ..cluster.watch import Watch
from ..runtime.backoff import Backoff
from .gains import Gains, Key

T = TypeVar("T", bound=Stored)


class Picture(Generic[T]):
    def __init__(self, watch: Watch[T], amounts_of: Callable[[T], dict[Key, int]], gains: Gains) -> None:
        self.watch = watch
        self._amounts_of, self._gains = amounts_of, gains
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
            self._gains.clear()
            self._latest, self._last_look = {}, -math.inf

    def _note_changes(self) -> set[Key]:
        items, now = self.watch.items, time.monotonic()
        # What came before the first look, or while the watch was failing, may be as old as the last look.
        at = self._last_look if self.watch.failures or self._last_look == -math.inf else now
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
        return self._gains.note_change(before, after, at)
