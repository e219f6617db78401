"""Work that the kernel may hold for minutes: a dead NFS server, a USB device that does not answer, a hung driver.

Unlike the loop's own threads, these do not hold up the exit, and one that is stuck never makes other work wait.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from importlib import import_module
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
# A few stay, so that scans go on while a probe has used up the limit on processes.
_KEPT = 3
_idle: list[_Inbox] = []


def submit(work: Callable[[], T]) -> Future[T]:
    """Starts the work at once. Raises RuntimeError where the limit on processes allows no thread."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put((work, future))
    return future


def in_thread(work: Callable[[], T]) -> "asyncio.Future[T]":
    """Submits the work from the loop. Cancelling only ends the wait."""
    return asyncio.wrap_future(submit(work))


async def aside(work: Callable[[], T], on_wait: Callable[[], None] = lambda: None) -> T:
    """Does the work in a thread. While the limit on processes allows none, it waits, and calls `on_wait`."""
    while True:
        try:
            running = in_thread(work)
        except RuntimeError:
            on_wait()
            await asyncio.sleep(0.5)
        else:
            return await running


async def preload(module: str) -> None:
    """Imports in a thread, so that the kubelet's calls do not wait the fifth of a second that aiohttp takes."""
    await aside(lambda: import_module(module))


def _serve(inbox: _Inbox) -> None:
    while _do_next(inbox):
        pass


def _do_next(inbox: _Inbox) -> bool:
    """Returns whether the thread stays."""
    work, future = inbox.get()
    result, failure = None, None
    try:
        result = work()
    except Exception as error:
        failure = error
    # Before the answer, so that the caller's next work finds this thread idle.
    stays = len(_idle) < _KEPT
    if stays:
        _idle.append(inbox)
    if failure:
        future.set_exception(failure)
    else:
        future.set_result(result)
    return stays
