"""Change events. But for a GPU's wedge, each only says where to look again, so one that is lost costs only time.

No source is enough alone: a pod gets no events from udevd, the kernel's come before udev's links exist, and sysfs
raises no inotify events.
"""

import asyncio
import errno
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from typing import Literal

import pyudev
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


def _is_adapter(device: pyudev.Device) -> bool:
    """An adapter is a network interface that has hardware, or a Bluetooth adapter and not one of its connections."""
    if device.subsystem == "bluetooth":
        return ":" not in device.sys_name
    return bool(device.subsystem == "net" and not device.device_path.startswith("/devices/virtual/"))


async def follow_uevents(
    on_event: Callable[[], None],
    read_anew: Callable[[str | None], None],
    on_driver_event: Callable[[str], None],
    on_wedge: Callable[[str, str], None],
) -> None:
    """The kernel's events reach a pod; udevd's, which come once its links exist, only the host's network.

    `read_anew` gets the sysfs folder of a device that has changed, or None where events were lost.
    `on_driver_event` gets that folder for a device whose driver was bound or unbound, or has given up on it.
    `on_wedge` gets that folder and the ways to recover that the driver names, or none once it is bound anew.
    """
    loop = asyncio.get_running_loop()
    try:
        context = pyudev.Context()
        monitors = [pyudev.Monitor.from_netlink(context, source) for source in ("kernel", "udev")]
        for monitor in monitors:
            monitor.start()
    except (ImportError, OSError) as error:
        log.info("no udev events (%s); following devices through inotify alone", error)
        return

    def handle(device: pyudev.Device) -> None:
        folder, methods = f"/sys{device.device_path}", device.properties.get("WEDGED")
        if device.action == "bind":
            on_wedge(folder, "")
        # With "none", the driver tells of a hang that it has mended itself.
        elif methods not in (None, "none"):
            on_wedge(folder, methods or "unknown")
        if device.action in ("bind", "unbind") or methods is not None:
            on_driver_event(folder)
            on_event()
        # Every pod that starts raises events for its network devices.
        elif "DEVNAME" in device.properties or _is_adapter(device):
            read_anew(folder)
            on_event()

    def receive(monitor: pyudev.Monitor) -> None:
        try:
            device = monitor.poll(0)
            if device is None:
                on_event()
            else:
                handle(device)
        except (OSError, UnicodeError):
            # The queue overflowed, so events were lost.
            read_anew(None)
            on_event()

    for monitor in monitors:
        loop.add_reader(monitor.fileno(), receive, monitor)
    try:
        await loop.create_future()
    finally:
        for monitor in monitors:
            loop.remove_reader(monitor.fileno())
