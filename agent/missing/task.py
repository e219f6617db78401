"""Keeps the view's `missing` current, and stores it for the next agent. A person ends it by deleting the file."""

import asyncio
import os
import time
from functools import partial

from msgspec import Struct

from ..host.state_file import StateFile
from ..ledger.feed import NodeFeed
from ..model.view import NodeView
from ..runtime.activity import Activity
from ..runtime.threads import aside
from ..runtime.wake import Wake
from .rules import Missing, newly_lost, updated

# While something is missing: how often to look whether the file was deleted, or the time is over.
_RECHECK = 5


class _File(Struct):
    missing: Missing


class MissingDevices:
    def __init__(self, state_dir: str, feed: NodeFeed, activity: Activity) -> None:
        self._feed, self._activity = feed, activity
        self._file = StateFile(f"{state_dir}/missing.json", _File, loss="a restart forgets what is missing")
        self._wake = Wake()

    async def recall(self) -> None:
        """Call it before anything reads the view, or a restart would seem to end the trouble."""
        if stored := await aside(self._file.read):
            self._show(stored.missing)
        self._activity.warn("missing", self._file.warning)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_current())
            async for _ in self._feed.follow(holders=False):
                self._wake.set()

    async def _keep_current(self) -> None:
        old = NodeView()
        while True:
            await self._wake.next(_RECHECK if self._activity.missing or self._file.warning else None)
            known = self._activity.missing
            if self._file.stored and not await aside(partial(os.path.exists, self._file.path)):
                known = ()
            view = self._feed.latest()
            if newly_lost(known, view):
                # The kubelet does not say when a pod ends, so the holder may have gone before the device.
                view = await self._feed.fresh()
            missing = updated(known, old, view, time.time())
            old = view
            self._show(missing)
            await self._file.store(_File(missing) if missing else None)
            self._activity.warn("missing", self._file.warning)

    def _show(self, missing: Missing) -> None:
        if missing != self._activity.missing:
            self._activity.missing = missing
            self._activity.changed()
