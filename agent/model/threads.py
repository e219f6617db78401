"""Work that the kernel may hold for minutes: a dead NFS server, a USB device that does not answer, a hung driver."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> "asyncio.Future[T]":
    """Unlike the loop's own threads, this one does not hold up the exit. Cancelling only ends the wait for it.

    Raises RuntimeError where the limit on processes allows no thread.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)
