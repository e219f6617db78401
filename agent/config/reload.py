"""Reads the config again on SIGHUP and when its file changes. A bad file leaves the old config running."""

import asyncio
import hashlib
import logging
import os
import signal
from argparse import Namespace
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from ..host.events import FolderWatch
from ..runtime.activity import Activity
from ..runtime.threads import aside
from ..runtime.wake import Wake
from .load import load, read_file, require_node_name
from .settings import Settings
from .tree import ConfigError

log = logging.getLogger(__name__)
_RELOADED = ("devices", "domain", "log_level", "log_format", "portable")
# Seconds until a read of the file that has not returned is worth a warning.
_PATIENCE = 2
T = TypeVar("T")


class Reloader:
    def __init__(self, options: Namespace, path: str | None, data: bytes, started_with: Settings) -> None:
        self._options, self._path, self._started_with = options, path, started_with
        self._data: bytes | None = data
        self._wake = Wake()

    async def run(self, activity: Activity, apply: Callable[[Settings], None], on_sighup: Callable[[], None]) -> None:
        """`on_sighup` is called at each SIGHUP, with or without a config file."""
        path = self._path
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._force, on_sighup)
        # A pipe gives its text once.
        if not path or not await _aside(activity, path, lambda: os.path.isfile(path)):
            return
        self._note_digest(activity)
        watch = FolderWatch(lambda _: self._wake.set(), "CLOSE_WRITE")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch.run())
            while True:
                if not await _aside(activity, path, lambda: watch.follow(_folders(path))):
                    await self._wake.next(60)
                # An editor saves in several steps.
                await asyncio.sleep(0.1)
                try:
                    await self._reload(path, activity, apply)
                except ConfigError as error:
                    activity.config_error = str(error)
                    activity.warn("reload", f"the config was not reloaded, and the old one keeps running: {error}")
                self._note_digest(activity)

    def _note_digest(self, activity: Activity) -> None:
        """By this `why` tells whether the kubelet has yet to bring a changed ConfigMap."""
        digest = hashlib.sha256(self._data).hexdigest() if self._data else ""
        if digest != activity.config_digest:
            activity.config_digest = digest
            activity.changed()

    def _force(self, on_sighup: Callable[[], None]) -> None:
        if not self._path:
            log.info("SIGHUP: there is no config file to reload")
        self._data = None
        self._wake.set()
        on_sighup()

    async def _reload(self, path: str, activity: Activity, apply: Callable[[Settings], None]) -> None:
        try:
            data = await _aside(activity, path, lambda: read_file(path))
        except ConfigError:
            self._data = None
            raise
        if data == self._data:
            return
        self._data = data
        config = await _aside(activity, path, lambda: load(self._options, os.environ, path, data))
        old, new = self._started_with, config.settings
        if old.api == "dra" and new.domain != old.domain:
            raise ConfigError(f"{path}: under DRA the domain is the driver's name, so a change of it takes a restart")
        require_node_name(replace(old, devices=new.devices))
        fixed = [
            key for key in new.__struct_fields__ if key not in _RELOADED and getattr(old, key) != getattr(new, key)
        ]
        activity.config_error = None
        activity.warn("reload", *(f"a change of {key.replace('_', '-')} takes a restart" for key in fixed))
        activity.warn("config", *config.warnings)
        apply(new)
        log.info("config reloaded", extra={"file": path})


def _folders(path: str) -> set[str]:
    # A ConfigMap's file is a link into a folder that is swapped whole.
    return {os.path.dirname(os.path.abspath(path)), os.path.dirname(os.path.realpath(path))}


async def _aside(activity: Activity, path: str, work: Callable[[], T]) -> T:
    """The file may be on a dead mount, which must hold up neither the loop nor the exit. One thread waits at most."""
    warning = f"{path} is slow to read, and the old config keeps running meanwhile; check the volume behind it"
    timer = asyncio.get_running_loop().call_later(_PATIENCE, activity.warn, "config file", warning)
    try:
        return await aside(work)
    finally:
        timer.cancel()
        activity.clear("config file")
