"""Keeps the view's `missing` current, and stores it for the next agent. A person ends it by deleting the file."""

import asyncio
import logging
import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from ..host.files import write_whole
from ..ledger.feed import NodeFeed
from ..model.view import NodeView
from ..runtime.activity import Activity
from ..runtime.threads import aside
from ..runtime.wake import Wake
from .rules import Missing, newly_lost, updated

log = logging.getLogger(__name__)
_VERSION = 1
# While something is missing: how often to look whether the file was deleted, or the time is over.
_RECHECK = 5


class _File(Struct):
    version: int
    missing: Missing


class MissingDevices:
    def __init__(self, state_dir: str, feed: NodeFeed, activity: Activity) -> None:
        self._path, self._feed, self._activity = Path(state_dir, "missing.json"), feed, activity
        self._stored: Missing = ()
        self._wake = Wake()

    async def recall(self) -> None:
        """Before anything reads the view, or a restart would seem to end the trouble."""
        self._stored = await aside(partial(_read, self._path))
        self._show(self._stored)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_current())
            async for _ in self._feed.follow(holders=False):
                self._wake.set()

    async def _keep_current(self) -> None:
        old = NodeView()
        while True:
            await self._wake.next(_RECHECK if self._activity.missing or self._stored else None)
            known = self._activity.missing
            if self._stored and not await aside(partial(os.path.exists, self._path)):
                known = self._stored = ()
            view = self._feed.latest()
            if newly_lost(known, view):
                # The kubelet does not say when a pod ends, so the holder may have gone before the device.
                view = await self._feed.fresh()
            self._show(updated(known, old, view, time.time()))
            old = view
            await self._store(self._activity.missing)

    def _show(self, missing: Missing) -> None:
        if missing != self._activity.missing:
            self._activity.missing = missing
            self._activity.changed()

    async def _store(self, missing: Missing) -> None:
        try:
            if missing != self._stored:
                await aside(partial(_write, self._path, missing))
        except OSError as error:
            text = f"cannot write {self._path} ({error.strerror}), so a restart forgets what is missing"
            self._activity.warn("missing", f"{text}; check --state-dir")
        else:
            self._stored = missing
            self._activity.clear("missing")


def _read(path: Path) -> Missing:
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_File)
        if stored.version != _VERSION:
            raise ValueError(f"it has version {stored.version}, and this release reads {_VERSION}")
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except (OSError, ValueError, RecursionError) as error:
        log.warning(f"cannot read {path} ({error}), so a device that went missing earlier is not told of; delete it")
        return ()
    return stored.missing


def _write(path: Path, missing: Missing) -> None:
    if not missing:
        with suppress(FileNotFoundError):
            path.unlink()
        return
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    write_whole(str(path), msgspec.json.encode(_File(_VERSION, missing)), draft=f"{path}.new", durable=False)
