"""Runs nvml_child.py for as long as somebody keeps asking.

It is not the child that reads the GPUs' health, so that a call that hangs here makes no GPU Unhealthy.
"""

import asyncio
from contextlib import suppress
from functools import partial

from ..host.root import HostRoot
from ..nvidia.monitor import find_library, run_child
from ..probes import TIME_LIMIT, NoRoomError
from ..probes.blocking import alone
from ..runtime.wake import within
from .reading import NvmlGpu

# Longer than the usual intervals between scrapes, as what happens while no child runs is never counted.
_LINGER = 330


class Nvidia:
    def __init__(self, library: str, host_root: str) -> None:
        self._library, self._host_root = library, host_root
        self._asked, self._answered = asyncio.Event(), asyncio.Event()
        self._asked_at = 0.0
        self._latest: dict[str, NvmlGpu] = {}

    async def gpus(self) -> dict[str, NvmlGpu]:
        """By UUID. Empty while NVML does not answer."""
        self._asked_at = asyncio.get_running_loop().time()
        self._asked.set()
        await within(1.5, self._answered.wait())
        return self._latest

    async def run(self) -> None:
        while True:
            await self._asked.wait()
            self._answered.clear()
            with suppress(OSError, ValueError, NoRoomError):
                await self._follow_child()
            self._latest = {}
            # Nobody waits for a child that has failed, and the next is not started at once.
            self._answered.set()
            await asyncio.sleep(TIME_LIMIT)
            self._answered.clear()
            self._asked.clear()

    async def _follow_child(self) -> None:
        """Raises TimeoutError, which is an OSError, when it falls silent or nobody asks any more."""
        async with asyncio.timeout(TIME_LIMIT) as limit:

            def take(gpus: dict[str, NvmlGpu]) -> None:
                self._latest = gpus
                self._answered.set()
                if not limit.expired():
                    limit.reschedule(self._asked_at + _LINGER)

            search = partial(find_library, self._library, HostRoot(self._host_root))
            library, _ = await alone(__name__, "the search for NVML", search)
            await run_child("_nvml_usage", library, dict[str, NvmlGpu], take)
