"""Calls that the kernel may hold for good: a program on a dead mount, a device file whose driver hangs."""

import asyncio
from collections.abc import Callable, Hashable
from typing import TypeVar

from .threads import in_thread

T = TypeVar("T")
# Work that has not returned, even if nobody waits for it any more.
_underway: set[Hashable] = set()


class NoRoomError(Exception):
    """The agent could not start a thread or a process, which says nothing about any device."""

    def __init__(self, what: str) -> None:
        super().__init__(f"cannot start {what}: the agent is out of processes, open files or memory")


async def alone(key: Hashable, name: str, work: Callable[[], T]) -> T:
    """Runs `work` in a thread, after earlier work with the same key: a second thread would only hang beside it.

    The caller sets the time limit. Raises NoRoomError, with `name`, where no thread can be had.
    """

    def run() -> T:
        try:
            return work()
        finally:
            _underway.discard(key)

    await finished(key)
    _underway.add(key)
    try:
        outcome = in_thread(run)
    except RuntimeError:
        _underway.discard(key)
        raise NoRoomError(name) from None
    return await outcome


async def finished(key: Hashable) -> None:
    # An abandoned thread may outlive the loop, so it is looked at and does not call back.
    while key in _underway:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
