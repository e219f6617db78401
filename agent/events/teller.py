"""--events: tells the Node and the pods what happens to their devices.

The last view that was told of is kept in the state folder. So a restart repeats nothing, and what changed while no
agent ran is told by the next one. The API server drops an Event after an hour, so trouble that lasts is told again.
"""

import asyncio
import json
import logging
import os
import time
from functools import partial

import msgspec
from msgspec import Struct

from ..cluster.api import Api
from ..host.files import write_whole
from ..model.view import Feed, NodeView
from ..runtime.backoff import Backoff
from ..runtime.threads import aside
from ..runtime.wake import Wake
from . import wording
from .outbox import Outbox

log = logging.getLogger(__name__)
_VERSION = 1
_REMIND_EVERY = 20 * 60


class _Told(Struct, frozen=True):
    view: NodeView = NodeView()
    # When its trouble began or was last told again, in seconds since 1970. None while it has none.
    reminded: float | None = None


async def run(feed: Feed, api: Api, outbox: Outbox, state_dir: str) -> None:
    path, changed = f"{state_dir}/events.json", Wake()
    latest = await feed.fresh()

    async def tell() -> None:
        told = saved = await aside(partial(_read, path))
        backoff = Backoff(0.5, 60)
        while True:
            await changed.next(_until_reminder(told) if told == saved else backoff.next())
            now, notes = _next(told, latest)
            if now == saved or await _save(feed, path, now):
                saved = now
                feed.warn("events file", None)
                backoff.reset()
            outbox.add(notes)
            told = now

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(outbox.run(feed, api))
        tasks.create_task(tell())
        async for view in feed.follow():
            latest = view
            changed.set()


def _until_reminder(told: _Told) -> float | None:
    if told.reminded is None:
        return None
    age = time.time() - told.reminded
    # A clock that was set back must not put it off.
    return _REMIND_EVERY - age if 0 <= age < _REMIND_EVERY else 0


def _next(told: _Told, latest: NodeView) -> tuple[_Told, list[wording.Note]]:
    view = wording.settled(told.view, latest)
    news = [] if view == told.view else wording.between(told.view, view)
    if not (trouble := wording.standing(view)):
        return _Told(view), news
    if _until_reminder(told) == 0:
        return _Told(view, time.time()), wording.distinct([*trouble, *news])
    return _Told(view, told.reminded or time.time()), news


async def _save(feed: Feed, path: str, told: _Told) -> bool:
    try:
        await aside(partial(_write, path, told))
    except OSError as error:
        text = f"cannot write {path} ({error.strerror}), so a restart will repeat Events; check --state-dir"
        feed.warn("events file", text)
        return False
    return True


def _read(path: str) -> _Told:
    try:
        with open(path, "rb") as file:
            stored = json.load(file)
        if stored["version"] != _VERSION:
            raise ValueError(f"it has version {stored['version']}, and this release reads {_VERSION}")
        return msgspec.convert(stored, _Told)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        log.warning(f"cannot read {path} ({error}), so some Events may be repeated")
    return _Told()


def _write(path: str, told: _Told) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    # msgspec's own encoder refuses the name of a file that is not UTF-8.
    text = json.dumps({"version": _VERSION, **msgspec.to_builtins(told)})
    write_whole(path, text.encode(), draft=f"{path}.new", durable=False)
