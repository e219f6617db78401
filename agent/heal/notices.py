"""Keeps the stays of this node's devices, and tells the other agents of new ones in an annotation of its Node.

An agent with nothing to heal reads no other node. So at a loss it cannot know what a node had before.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import partial

import msgspec

from ..cluster.api import Api, ApiError, node_status_path
from ..config.settings import Settings
from ..host.state_file import StateFile
from ..model.names import digest
from ..model.view import NodeView
from ..runtime.activity import Activity
from ..runtime.backoff import Backoff
from ..runtime.threads import aside
from ..runtime.wake import Wake
from .stays import Arrival, Record, Stays

PREFIX = "device-agent/arrivals.v1."
# For this long, a node's agent gives out the device that was last plugged in before its others.
NEWCOMER_SECONDS = 900
# Someone may delete the annotation, or the Node.
_REPEAT_SECONDS = 600


def arrivals_in(annotations: Mapping[str, str]) -> list[Arrival] | None:
    """Returns a Node's arrivals, the newest first, or None if no agent there tells of them."""
    texts = [text for key, text in annotations.items() if key.startswith(PREFIX)]
    if not texts:
        return None
    try:
        arrivals = [arrival for text in texts for arrival in msgspec.json.decode(text, type=list[Arrival])]
    except msgspec.DecodeError:
        return []
    return sorted(arrivals, key=lambda arrival: arrival.stay.came, reverse=True)


class Notices:
    def __init__(self, api: Api, node: str, activity: Activity, settings: Settings) -> None:
        self.stays = Stays(time.time())
        self._api, self._activity = api, activity
        self._path = node_status_path(node)
        # A node may have several agents.
        self._key = PREFIX + digest(f"{settings.state_dir} {settings.domain}")
        loss = "a restart forgets which devices this node has had"
        self._file = StateFile(f"{settings.state_dir}/stays.json", Record, loss=loss)
        self._view: NodeView | None = None
        # None while there is no device to tell of, not even one that was always here.
        self._told: list[Arrival] | None = None
        self._changed = Wake()

    async def recall(self) -> None:
        if stored := await aside(self._file.read):
            self.stays.record = stored

    async def run(self, warn: Callable[[str, str | None], None]) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._file.keep_stored(partial(warn, "heal stays")))
            tasks.create_task(self._keep_told(partial(warn, "heal notices")))

    def note(self, view: NodeView) -> None:
        """It must see every view."""
        if view is self._view:
            return
        self._view, stays = view, self.stays
        stays.note(view, time.time())
        self._file.store_soon(stays.record)
        self._activity.newcomers = [(new.stay.came + NEWCOMER_SECONDS, *new.stay.key) for new in stays.arrivals]
        if (stays.record.current or stays.record.ended) and stays.arrivals != self._told:
            self._told = stays.arrivals
            self._changed.set()

    async def _keep_told(self, warn: Callable[[str | None], None]) -> None:
        backoff = Backoff(0.5, 60)
        await self._changed.next()
        while True:
            annotations = {self._key: msgspec.json.encode(self._told).decode()}
            try:
                await self._api.request("PATCH", self._path, {"metadata": {"annotations": annotations}, "status": {}})
            except ApiError as error:
                remedy = "; let the agent patch nodes/status" if error.status == 403 else ""
                warn(f"other nodes cannot tell which of this node's devices are new, as {error}{remedy}")
                await asyncio.sleep(backoff.next(error.retry_after))
                continue
            warn(None)
            backoff.reset()
            # However fast a device flaps, the Node is written four times a second at most.
            await asyncio.sleep(0.25)
            await self._changed.next(_REPEAT_SECONDS)
