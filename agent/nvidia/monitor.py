"""Keeps the child processes running, and turns their silence into a reason."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from subprocess import Popen
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ..host.root import HostRoot
from ..model.facts import Nvml
from ..model.gpu_use import NvmlGpu
from ..runtime.backoff import Backoff
from ..runtime.blocking import NoRoomError, alone
from ..runtime.children import has_ended, supervise
from ..runtime.wake import within
from .driver import NVML, find_nvml
from .reading import REPORTED, Health, Reading

T = TypeVar("T")
_TIME_LIMIT = 10
# Longer than the usual intervals between scrapes, as what happens while no child runs is never counted.
_LINGER = 330


async def follow(library: str, root: str, health: Health, on_change: Callable[[Nvml], None]) -> None:
    """Follows the GPUs' health. Cancelling it ends the child."""
    retry = Backoff(1, 300)

    def on_reading(reading: Reading, on_host: str) -> None:
        if reading.gpus:
            retry.reset()
        on_change(replace(health.judge(reading, time.monotonic()), library=on_host))

    while True:
        if problem := await _run_child("health", library, root, Reading, on_reading):
            on_change(Nvml(problems=(problem,)))
        await asyncio.sleep(retry.next())


class UsageMonitor:
    """It follows the GPUs' use for as long as somebody keeps asking."""

    def __init__(self, library: str, root: str) -> None:
        self._library, self._root = library, root
        self._asked, self._answered = asyncio.Event(), asyncio.Event()
        self._asked_at = 0.0
        self._latest: dict[str, NvmlGpu] = {}

    async def gpus(self) -> dict[str, NvmlGpu]:
        """Returns them by UUID, or none while NVML does not answer."""
        self._asked_at = asyncio.get_running_loop().time()
        self._asked.set()
        await within(1.5, self._answered.wait())
        return self._latest

    async def run(self) -> None:
        while True:
            await self._asked.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER) as linger:
                    take = partial(self._take, linger)
                    await _run_child("usage", self._library, self._root, dict[str, NvmlGpu], take)
            self._latest = {}
            # Nobody waits for a child that has failed, and the next is not started at once.
            self._answered.set()
            await asyncio.sleep(_TIME_LIMIT)
            self._answered.clear()
            self._asked.clear()

    def _take(self, linger: asyncio.Timeout, gpus: dict[str, NvmlGpu], on_host: str) -> None:
        self._latest = gpus
        self._answered.set()
        if not linger.expired():
            linger.reschedule(self._asked_at + _LINGER)


def _find_library(named: str, root: HostRoot) -> tuple[str, str]:
    """Returns what to load, and the path of the driver's NVML on the host if there is one."""
    mount = root.local("/").removesuffix("/")
    if named.startswith(f"{mount}/"):
        # An absolute link in the host's tree means nothing to our own loader.
        found = root.entry(named.removeprefix(mount))
        return root.local(found.resolved) if found.kind == "file" else named, found.path
    if usual := find_nvml(root):
        return named or root.local(usual.resolved), usual.path
    return named or NVML, ""


async def _run_child(job: str, named: str, root: str, kind: type[T], on_reading: Callable[[T, str], None]) -> str:
    """Follows one child to its end, and returns what went wrong, unless the child has said so itself.

    `kind` is what it prints. `on_reading` gets each reading, with the path of the driver's NVML on the host.
    """
    loop = asyncio.get_running_loop()
    limit = asyncio.timeout(_TIME_LIMIT)
    listening = True

    def deliver(reading: T) -> None:
        if listening and not limit.expired():
            limit.reschedule(loop.time() + _TIME_LIMIT)
            on_reading(reading, on_host)

    def read(process: "Popen[bytes]") -> None:
        assert process.stdout
        for line in process.stdout:
            # The library prints warnings of its own.
            with suppress(ValueError, msgspec.DecodeError):
                loop.call_soon_threadsafe(deliver, msgspec.json.decode(line, type=kind))
        has_ended(process, wait=True)

    agent = [sys.executable] if getattr(sys, "frozen", False) else [sys.executable, "-P", "-m", "agent"]
    silence = f"the search for {NVML} did not end within {_TIME_LIMIT} s; a mount may be dead"
    try:
        async with asyncio.timeout(_TIME_LIMIT):
            search = partial(_find_library, named, HostRoot(root))
            library, on_host = await alone(NVML, f"the search for {NVML}", search)
        silence = f"NVML did not answer within {_TIME_LIMIT} s; the driver may be hung"
        async with limit:
            status = await supervise([*agent, "_nvml", job, library], os.environ, read, stderr=None)
    except TimeoutError:
        return silence
    except NoRoomError as error:
        return str(error)
    except (OSError, ValueError) as error:
        return f"cannot start the NVML reader: {error}"
    finally:
        listening = False
    return "" if status in (0, REPORTED) else f"NVML crashed (status {status}); see the agent's and the kernel's log"
