"""--events: tells the Node and the pods what happens to their devices.

The last view that was told of is kept in the state folder. So a restart repeats nothing, and what changed while no
agent ran is told by the next one. The API server drops an Event after an hour, so trouble that lasts is told again.
"""

import asyncio
import time

from msgspec import Struct

from ..cluster.api import Api
from ..cluster.objects import Pod
from ..host.state_file import StateFile
from ..ledger.feed import NodeFeed
from ..model.view import NodeView
from ..runtime.backoff import Backoff
from ..runtime.threads import aside
from ..runtime.wake import Wake
from . import wording
from .outbox import Outbox

_REMIND_EVERY = 20 * 60
# For so many seconds a live USB device may be off the bus before it counts as lost.
_RECONNECT = 10


class _Told(Struct, frozen=True):
    view: NodeView = NodeView()
    # When its trouble began or was last told again, in seconds since 1970. None while it has none.
    reminded: float | None = None


class Events:
    def __init__(self, feed: NodeFeed, view: NodeView, state_dir: str) -> None:
        self._feed, self._view = feed, view
        self._outbox = Outbox(view.node)
        self._file = StateFile(f"{state_dir}/events.json", _Told, loss="a restart will repeat Events")
        self._changed = Wake()
        # By key: until when, on the monotonic clock, a device that has left is expected back.
        self._deadlines: dict[tuple[str, str], float] = {}

    async def run(self, api: Api) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._outbox.run(self._feed, api))
            tasks.create_task(self._tell())
            # Under DRA a pod can join a claim with no word to the agent, and must hear of its device too.
            async for view in self._feed.follow(holders=self._view.api == "dra"):
                self._view = view
                self._changed.set()

    def note_healed(self, pod: Pod, cause: str, message: str) -> None:
        subject = wording.Subject("Pod", pod.metadata.name, pod.metadata.uid, pod.metadata.namespace)
        self._outbox.add(wording.of_healing(self._view.node, subject, cause, message))

    async def _tell(self) -> None:
        told = await aside(self._file.read) or _Told()
        backoff = Backoff(0.5, 60)
        while True:
            self._feed.warn("events file", self._file.warning)
            pauses = [deadline - time.monotonic() for deadline in self._deadlines.values()]
            if (pause := backoff.next() if self._file.warning else _until_reminder(told)) is not None:
                pauses.append(pause)
            await self._changed.next(max(0, min(pauses)) if pauses else None)
            latest, notes = _next(told, self._settled(told.view))
            if any(note.subject.kind == "Pod" for note in notes):
                # The kubelet does not say when a pod ends, so the holder may have gone.
                self._view = await self._feed.fresh()
                latest, notes = _next(told, self._settled(told.view))
            told = latest
            # The file comes first, so that a restart in between repeats nothing.
            if await self._file.store(told):
                backoff.reset()
            self._outbox.add(notes)

    def _settled(self, told: NodeView) -> NodeView:
        now, away = time.monotonic(), wording.reconnecting(told, self._view)
        self._deadlines = {key: self._deadlines.get(key, now + _RECONNECT) for key in away}
        return wording.settled(told, self._view, {key for key in away if now < self._deadlines[key]})


def _until_reminder(told: _Told) -> float | None:
    if told.reminded is None:
        return None
    age = time.time() - told.reminded
    # A clock that was set back must not put it off.
    return _REMIND_EVERY - age if 0 <= age < _REMIND_EVERY else 0


def _next(told: _Told, view: NodeView) -> tuple[_Told, list[wording.Note]]:
    """`view` is settled."""
    news = [] if view == told.view else wording.between(told.view, view)
    if not (trouble := wording.standing(view)):
        return _Told(view), news
    if _until_reminder(told) == 0:
        return _Told(view, time.time()), wording.distinct([*trouble, *news])
    return _Told(view, told.reminded or time.time()), news
