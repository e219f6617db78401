"""Reads the config again on SIGHUP and when its file changes. A bad file leaves the old config running."""

import asyncio
import logging
import os
import signal
from argparse import Namespace
from collections.abc import Callable

import aiofiles

from .config.load import load, unreadable
from .config.settings import Settings
from .config.tree import MAX_BYTES, ConfigError
from .host.events import FolderWatch
from .model.activity import Activity
from .model.wake import Wake

log = logging.getLogger(__name__)
_RELOADED = ("devices", "domain", "log_level", "log_format")


class Reloader:
    def __init__(self, options: Namespace, path: str | None, data: bytes, started_with: Settings) -> None:
        self._options, self._path, self._started_with = options, path, started_with
        self._data: bytes | None = data
        self._wake = Wake()

    async def run(
        self, activity: Activity, apply: Callable[[Settings], None], on_sighup: Callable[[], None] | None = None
    ) -> None:
        """`on_sighup` is called at each SIGHUP, with or without a config file."""
        path = self._path
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._force, on_sighup)
        # A pipe gives its text once.
        if not path or not os.path.isfile(path):
            return
        watch = FolderWatch(lambda _: self._wake.set(), "CLOSE_WRITE")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch.run())
            while True:
                # A ConfigMap's file is a link into a folder that is swapped whole.
                if not watch.follow({os.path.dirname(os.path.abspath(path)), os.path.dirname(os.path.realpath(path))}):
                    await self._wake.next(60)
                # An editor saves in several steps.
                await asyncio.sleep(0.1)
                try:
                    await self._reload(path, activity, apply)
                except ConfigError as error:
                    activity.config_error = str(error)
                    activity.warn("reload", f"the config was not reloaded, and the old one keeps running: {error}")

    def _force(self, on_sighup: Callable[[], None] | None) -> None:
        if not self._path:
            log.info("SIGHUP: there is no config file to reload")
        self._data = None
        self._wake.set()
        if on_sighup:
            on_sighup()

    async def _reload(self, path: str, activity: Activity, apply: Callable[[Settings], None]) -> None:
        try:
            async with aiofiles.open(path, "rb") as file:
                data = await file.read(MAX_BYTES + 1)
        except OSError as error:
            self._data = None
            raise unreadable(path, error) from None
        if data == self._data:
            return
        self._data = data
        config = await asyncio.to_thread(load, self._options, os.environ, path, data)
        old, new = self._started_with, config.settings
        if old.api == "dra" and new.domain != old.domain:
            raise ConfigError(f"{path}: under DRA the domain is the driver's name, so a change of it takes a restart")
        fixed = [
            key for key in new.__struct_fields__ if key not in _RELOADED and getattr(old, key) != getattr(new, key)
        ]
        activity.config_error = None
        activity.warn("reload", *(f"a change of {key.replace('_', '-')} takes a restart" for key in fixed))
        activity.warn("config", *config.warnings)
        apply(new)
        log.info("config reloaded", extra={"file": path})
