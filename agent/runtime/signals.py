"""Runs the agent until SIGTERM or SIGINT."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def run_process(work: Coroutine[Any, Any, None]) -> None:
    """Calls `until_signalled` in a loop of its own, for a process that exits afterwards."""

    async def run() -> None:
        if await until_signalled(work):
            # Another signal would print a traceback while the loop closes, and cut the exit short after that.
            loop = asyncio.get_running_loop()
            for number in (*_STOP_SIGNALS, signal.SIGHUP):
                loop.remove_signal_handler(number)
                signal.signal(number, signal.SIG_IGN)
            # This one does nothing by default, and ignoring it would discard the status of a probe that still ends.
            loop.remove_signal_handler(signal.SIGCHLD)

    asyncio.run(run())


async def until_signalled(work: Coroutine[Any, Any, None]) -> bool:
    """Runs `work` until it ends, or until SIGTERM or SIGINT. Returns whether a signal came."""
    task = asyncio.create_task(work)
    signalled = False

    def stop() -> None:
        # The task cannot tell: it also counts as cancelling while one of its own timeouts expires.
        nonlocal signalled
        if not signalled:
            signalled = True
            task.cancel()

    for number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        await task
    return signalled
