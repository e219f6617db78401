"""The latest view of the node. It is built only when something reads it, and at most once for each change."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable

from msgspec.structs import replace

from ..model.view import NodeView
from ..runtime.activity import Activity
from ..runtime.wake import Wake
from .describe import Kept, view_of
from .ledger import Ledger

# The kubelet does not say when a pod ends, so it is asked this often while something follows the holders.
_LOOK_EVERY = 5


class NodeFeed:
    def __init__(self, ledger: Ledger, activity: Activity, about: NodeView) -> None:
        """`about` has what never changes: the node's name, the version and the API."""
        # Brings the holders up to date. The API that is served sets it.
        self.look: Callable[[], Awaitable[None]] | None = None
        self._ledger, self._activity, self._about = ledger, activity, about
        self._latest: NodeView | None = None
        self._kept: Kept = {}
        # How long the latest took to build.
        self._cost = 0.0
        self._followers: set[Wake] = set()
        ledger.readers.append(self._on_change)
        activity.readers.append(self._on_change)

    def latest(self) -> NodeView:
        if self._latest is None:
            began = time.monotonic()
            about = replace(self._about, missing=self._activity.missing, undecided=self._undecided())
            about = replace(about, fenced=self._activity.fenced)
            self._latest = view_of(self._ledger, self._activity, about, self._kept)
            self._cost = time.monotonic() - began
        return self._latest

    async def fresh(self) -> NodeView:
        if self.look:
            await self.look()
        return self.latest()

    async def follow(self, *, holders: bool = True) -> AsyncGenerator[NodeView, None]:
        """Without `holders` the kubelet is not asked on this reader's behalf, so an idle agent stays idle."""
        wake, last, due = Wake(), None, time.monotonic() + _LOOK_EVERY
        self._followers.add(wake)
        try:
            while True:
                wake.clear()
                if (view := self.latest()) != last:
                    yield (last := view)
                await wake.next(max(0, due - time.monotonic()) if holders else None)
                # The kubelet's lists and replies go first, and in a storm views take a tenth of the time at most.
                await asyncio.sleep(max(0.02, 9 * self._cost))
                if holders and time.monotonic() >= due:
                    due = time.monotonic() + _LOOK_EVERY
                    await self.fresh()
        finally:
            self._followers.remove(wake)

    def warn(self, source: str, warning: str | None) -> None:
        if warning:
            self._activity.warn(source, warning)
        else:
            self._activity.clear(source)

    def _undecided(self) -> tuple[str, ...]:
        """This goes by the books, as a resource's first scan ends some time after the labels have chosen it."""
        scanned = {name for name, book in self._ledger.books.items() if not book.family.retired}
        scanned.update(absent.name for absent in self._activity.absent)
        return tuple(name for name in self._activity.expected if name not in scanned)

    def _on_change(self) -> None:
        self._latest = None
        for wake in self._followers:
            wake.set()
