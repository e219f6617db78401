"""Change events. Each only means "look again", so one that is lost costs time and nothing else."""

import asyncio
import errno
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from asyncinotify import Inotify, Watch

log = logging.getLogger(__name__)


class FolderWatch:
    """inotify on a changing set of folders. Where the kernel will not give a watch, it falls back on a short timer."""

    def __init__(
        self, on_event: Callable[[str | None], None], also: Literal["ATTRIB", "CLOSE_WRITE", "CREATE"] = "CREATE"
    ) -> None:
        """`on_event` gets the file's name, or None where anything may have changed.

        It is told of files that come and go, and of the kind of event in `also`.
        """
        self._on_event, self._also = on_event, also
        self._watches: set[Watch] = set()
        self._blind = asyncio.Event()
        self._inotify: Inotify | None = None

    def follow(self, folders: Iterable[str]) -> bool:
        """Watches these, or the nearest parent of a missing one. True if a watch is new: look again, then."""
        if not self._inotify:
            return False
        before, self._watches = self._watches, set()
        for folder in folders:
            if watch := self._add(self._inotify, folder):
                self._watches.add(watch)
        for watch in before - self._watches:
            # The kernel has already dropped the watch of a deleted folder.
            with suppress(OSError):
                self._inotify.rm_watch(watch)
        return not self._watches <= before

    async def run(self) -> None:
        """Until this starts, `follow` does nothing. So it begins with an event, which has the owner call that again."""
        from asyncinotify import Inotify, Mask

        self._mask = Mask.CREATE | Mask.DELETE | Mask.MOVE | Mask.DELETE_SELF | Mask.MOVE_SELF | Mask.ONLYDIR
        self._mask |= Mask[self._also]
        try:
            self._inotify = Inotify(cache_size=64)
        except OSError as error:
            self._give_up(error)
        self._on_event(None)
        with self._inotify or nullcontext():
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._poll())
                while self._inotify:
                    event = await self._inotify.get()
                    if Mask.IGNORED not in event.mask:
                        self._on_event(None if event.name is None or Mask.ISDIR in event.mask else str(event.name))

    def _add(self, inotify: "Inotify", folder: str) -> "Watch | None":
        try:
            return inotify.add_watch(folder, self._mask)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                self._give_up(error)
                return None
        parent = os.path.dirname(folder)
        return self._add(inotify, parent) if parent != folder else None

    def _give_up(self, error: OSError) -> None:
        if not self._blind.is_set():
            remedy = "raise the sysctls fs.inotify.max_user_instances and max_user_watches"
            log.warning("no inotify (%s), so changes take up to 2 s to notice; %s", error.strerror, remedy)
        self._blind.set()

    async def _poll(self) -> None:
        await self._blind.wait()
        while True:
            await asyncio.sleep(2)
            self._on_event(None)


async def follow_uevents(on_event: Callable[[], None]) -> None:
    """The kernel's events reach a pod; udevd's, which come once its links exist, only the host's network."""
    loop = asyncio.get_running_loop()
    try:
        import pyudev

        context = pyudev.Context()
        monitors = [pyudev.Monitor.from_netlink(context, source) for source in ("kernel", "udev")]
        for monitor in monitors:
            monitor.start()
    except (ImportError, OSError) as error:
        log.info("no udev events (%s); following devices through inotify alone", error)
        return

    def receive(monitor: pyudev.Monitor) -> None:
        try:
            device = monitor.poll(0)
            # Every pod that starts raises events for its network devices.
            if device and "DEVNAME" not in device.properties and device.action not in ("bind", "unbind"):
                return
        except (OSError, UnicodeError):
            # The queue overflowed, so events were lost.
            pass
        on_event()

    for monitor in monitors:
        loop.add_reader(monitor.fileno(), receive, monitor)
    try:
        await loop.create_future()
    finally:
        for monitor in monitors:
            loop.remove_reader(monitor.fileno())
