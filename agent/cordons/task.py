"""--cordons: follows the cordons on this Node, and keeps a copy for a start at which the API server is away."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from functools import partial

from msgspec import Struct

from ..host.state_file import StateFile
from ..model.view import CordonView
from ..runtime.activity import Activity
from .annotations import CORDON, DRAIN, cordons_in

log = logging.getLogger(__name__)
_Report = Callable[[Mapping[str, str] | None, str | None], None]
# A device may have been cordoned while the agent was down. So none is given out until the Node is read, or for so long.
_PATIENCE = 10


class _Copy(Struct):
    annotations: dict[str, str] = {}


class Cordons:
    def __init__(self, state_dir: str, activity: Activity, on_change: Callable[[], None]) -> None:
        self._activity, self._on_change = activity, on_change
        loss = "cordons do not hold after a start at which the API server is away"
        self._file = StateFile(f"{state_dir}/cordons.json", _Copy, loss=loss, durable=True)
        stored = self._file.read() or _Copy()
        self.current, _ = cordons_in(stored.annotations)
        self.unread = True

    async def run(self, follow_annotations: Callable[[_Report], Coroutine[None, None, None]]) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(follow_annotations(self._on_report))
            tasks.create_task(self._file.keep_stored(partial(self._activity.warn, "cordons file")))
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
        lasting = {key: value for key, value in ours.items() if key.startswith(CORDON)}
        self._file.store_soon(_Copy(lasting) if lasting else None)


def _log_changes(old: tuple[CordonView, ...], new: tuple[CordonView, ...]) -> None:
    old_keys, new_keys = {cordon.key for cordon in old}, {cordon.key for cordon in new}
    for cordon in new:
        if cordon.key not in old_keys:
            log.info("device cordoned", extra={"device": cordon.name})
    for cordon in old:
        if cordon.key not in new_keys:
            log.info("device uncordoned", extra={"device": cordon.name})
