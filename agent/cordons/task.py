"""--cordons: follows the cordons on this Node, and keeps a copy for a start at which the API server is away."""

import asyncio
import logging
import os
from collections.abc import Callable, Mapping
from functools import partial

import msgspec
from msgspec import Struct

from ..config.settings import Settings
from ..host.files import write_whole
from ..model.view import CordonView
from ..runtime.activity import Activity
from ..runtime.threads import aside, preload
from ..runtime.wake import Wake
from .annotations import CORDON, DRAIN, cordons_in

log = logging.getLogger(__name__)
_VERSION = 1
# A device may have been cordoned while the agent was down. So none is given out until the Node is read, or for so long.
_PATIENCE = 10


class _Copy(Struct):
    version: int
    annotations: dict[str, str] = {}


class Cordons:
    def __init__(self, settings: Settings, activity: Activity, on_change: Callable[[], None]) -> None:
        self._settings, self._activity, self._on_change = settings, activity, on_change
        self._path = f"{settings.state_dir}/cordons.json"
        self._stored = self._wanted = self._recall()
        self._store = Wake()
        self.current: tuple[CordonView, ...] = cordons_in(self._stored or {})[0]
        self.unread = True

    async def run(self) -> None:
        """Until cancelled."""
        await preload("agent.cluster.own_node")
        from ..cluster.own_node import follow_annotations

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(follow_annotations(self._settings.kubeconfig, self._settings.node_name, self._on_report))
            tasks.create_task(self._keep_copy())
            await asyncio.sleep(_PATIENCE)
            if self.unread:
                if "cordons" not in self._activity.warnings:
                    self._on_report(None, "the API server has yet to answer")
                self.unread = False
                self._on_change()

    def _on_report(self, annotations: Mapping[str, str] | None, trouble: str | None) -> None:
        if annotations is None or trouble:
            self._activity.warn("cordons", f"cannot follow this Node's cordons, so those last read count: {trouble}")
            return
        ours = {key: value for key, value in annotations.items() if key.startswith((CORDON, DRAIN))}
        cordons, warnings = cordons_in(ours)
        self._activity.warn("cordons", *warnings)
        if self.unread or cordons != self.current:
            _log_changes(self.current, cordons)
            self.current, self.unread = cordons, False
            self._on_change()
        # Without the drains: at a start, one that has long ended would cost the holders their place.
        self._wanted = {key: value for key, value in ours.items() if key.startswith(CORDON)}
        self._store.set()

    def _recall(self) -> dict[str, str] | None:
        """None where the file cannot be read."""
        try:
            with open(self._path, "rb") as file:
                copy = msgspec.json.decode(file.read(), type=_Copy)
            if copy.version != _VERSION:
                raise ValueError(f"it has version {copy.version}, and this release reads {_VERSION}")
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, RecursionError) as error:
            warning = f"cannot read {self._path} ({error}); it is made anew once the Node has been read"
            self._activity.warn("cordons file", warning)
            return None
        return copy.annotations

    async def _keep_copy(self) -> None:
        while True:
            await self._store.next(None if self._wanted == self._stored else 60)
            wanted = self._wanted
            if wanted is None:
                continue
            try:
                if wanted != self._stored:
                    await aside(partial(self._write, wanted))
            except OSError as error:
                self._activity.warn(
                    "cordons file",
                    f"cannot write {self._path} ({error.strerror}), so cordons do not hold after a start at which the "
                    "API server is away; check --state-dir",
                )
            else:
                self._stored = wanted
                self._activity.clear("cordons file")

    def _write(self, annotations: dict[str, str]) -> None:
        os.makedirs(self._settings.state_dir, 0o700, exist_ok=True)
        data = msgspec.json.encode(_Copy(_VERSION, annotations))
        write_whole(self._path, data, draft=f"{self._path}.new", durable=True)


def _log_changes(old: tuple[CordonView, ...], new: tuple[CordonView, ...]) -> None:
    for message, these, those in (("device cordoned", new, old), ("device uncordoned", old, new)):
        for cordon in these:
            if all(cordon.key != other.key for other in those):
                log.info(message, extra={"device": cordon.name})
