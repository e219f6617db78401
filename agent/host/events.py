"""Changes in folders. An event only says where to look again, so one that is lost costs only time.

`uevents.py` has the other sources. None is enough alone: a pod gets no events from udevd, the kernel's come before
udev's links exist, and sysfs raises no inotify events.
"""

import asyncio
import errno
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from typing import Literal

from asyncinotify import Inotify, Mask, Watch

log = logging.getLogger(__name__)
_COMING_AND_GOING = Mask.CREATE | Mask.DELETE | Mask.MOVE | Mask.DELETE_SELF | Mask.MOVE_SELF
# Beyond so many changes, looking at everything costs no more.
_MOST_CHANGES = 100


class FolderWatch:
    """inotify on a changing set of folders. Where the kernel will not give a watch, it falls back on a short timer."""

    def __init__(
        self,
        on_event: Callable[[str | None], None],
        also: Literal["ATTRIB", "CLOSE_WRITE", "CREATE"] = "CREATE",
        ignores: Callable[[str, str], bool] = lambda folder, name: False,
    ) -> None:
        """`on_event` gets the file's name, or None where anything may have changed.

        It is told of files that come and go, and of the kind of event in `also`, unless `ignores` says so
        of the folder and the name.
        """
        self._on_event, self._ignores = on_event, ignores
        self._mask = _COMING_AND_GOING | Mask[also] | Mask.ONLYDIR
        self._watches: set[Watch] = set()
        # Those that `add` has made since the last `keep_added`.
        self._added: set[Watch] = set()
        self._polling = asyncio.Event()
        self._inotify: Inotify | None = None
        self._changes: set[tuple[str, str]] | None = None

    def take_changes(self) -> set[tuple[str, str]] | None:
        """Returns the folder and name of each file that has changed since the last call, or None if any may have."""
        changes, self._changes = self._changes, set()
        return changes if self._inotify and not self._polling.is_set() else None

    def follow(self, folders: Iterable[str]) -> bool:
        """Watches these, or the nearest parent of a missing one. Look again if it returns True: a watch is new."""
        before = set(self._watches)
        for folder in folders:
            self.add(folder)
        self.keep_added()
        return not self._watches <= before

    def add(self, folder: str) -> None:
        """Any thread may call this. It walks the path, so it blocks on a dead mount."""
        if self._inotify and (watch := self._add(self._inotify, folder)):
            self._added.add(watch)
            self._watches.add(watch)

    def keep_added(self) -> None:
        """Ends the watches that have not been added again since the last call."""
        added, self._added = self._added, set()
        for watch in self._watches - added:
            self._watches.discard(watch)
            # The kernel has already dropped the watch of a deleted folder.
            with suppress(OSError):
                if self._inotify:
                    self._inotify.rm_watch(watch)

    async def run(self) -> None:
        """Until this starts, `follow` does nothing. So it begins with an event, which has the owner call that again."""
        self._loop = asyncio.get_running_loop()
        try:
            self._inotify = Inotify(cache_size=64)
        except OSError as error:
            self._give_up(error)
        self._on_any_change()
        with self._inotify or nullcontext():
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._poll())
                while self._inotify:
                    event = await self._inotify.get()
                    if Mask.IGNORED in event.mask:
                        continue
                    if event.name is None or event.watch is None or Mask.ISDIR in event.mask:
                        self._on_any_change()
                    else:
                        self._on_change(str(event.watch.path), str(event.name))

    def _on_any_change(self) -> None:
        self._changes = None
        self._on_event(None)

    def _on_change(self, folder: str, name: str) -> None:
        if self._changes is not None and len(self._changes) < _MOST_CHANGES:
            self._changes.add((folder, name))
        else:
            self._changes = None
        if not self._ignores(folder, name):
            self._on_event(name)

    def _add(self, inotify: Inotify, folder: str) -> Watch | None:
        try:
            return inotify.add_watch(folder, self._mask)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                self._loop.call_soon_threadsafe(self._give_up, error)
                return None
        except ValueError:
            # The path has a NUL, or the watch has ended while this thread was held up.
            return None
        parent = os.path.dirname(folder)
        return self._add(inotify, parent) if parent != folder else None

    def _give_up(self, error: OSError) -> None:
        if not self._polling.is_set():
            remedy = "raise the sysctls fs.inotify.max_user_instances and max_user_watches"
            log.warning("no inotify (%s), so changes take up to 2 s to notice; %s", error.strerror, remedy)
        self._polling.set()

    async def _poll(self) -> None:
        await self._polling.wait()
        while True:
            await asyncio.sleep(2)
            self._on_event(None)
