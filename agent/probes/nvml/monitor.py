"""Keeps the child process running, and turns its silence into a reason."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from subprocess import Popen

import msgspec

from ...host.root import HostRoot
from ...model.backoff import Backoff
from ...model.facts import Nvml
from .. import TIME_LIMIT, NoRoomError
from ..blocking import alone
from ..child import has_ended, supervise
from .reading import REPORTED, Health, Reading

_LIBRARY = "libnvidia-ml.so.1"
_FOLDERS = (
    "/usr/lib/*-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/nvidia/lib64",
    "/usr/local/glibc/usr/lib",
    "/home/kubernetes/bin/nvidia/lib64",
    "/run/nvidia/driver/usr/lib/*-linux-gnu",
)


async def follow(library: str, root: str, health: Health, on_change: Callable[[Nvml], None]) -> None:
    """Cancelling it ends the child."""
    retry = Backoff(1, 300)

    def on_reading(reading: Reading) -> None:
        if reading.gpus:
            retry.reset()
        on_change(health.judge(reading, time.monotonic()))

    while True:
        if problem := await _attempt(library, root, on_reading):
            on_change(Nvml(problems=(problem,)))
        await asyncio.sleep(retry.next())


def _find(root: HostRoot) -> str:
    found = (entry for folder in _FOLDERS for entry in root.glob(f"{folder}/{_LIBRARY}") if entry.kind == "file")
    return next((root.local(entry.resolved) for entry in found), _LIBRARY)


async def _attempt(library: str, root: str, on_reading: Callable[[Reading], None]) -> str | None:
    """Follows one child to its end. Returns what went wrong, unless the child has said so itself."""
    silence = f"the search for {_LIBRARY} did not end within {TIME_LIMIT} s; a mount may be dead"
    try:
        async with asyncio.timeout(TIME_LIMIT):
            library = library or await alone(_LIBRARY, f"the search for {_LIBRARY}", lambda: _find(HostRoot(root)))
        silence = f"NVML did not answer within {TIME_LIMIT} s; the driver may be hung"
        status = await _run(library, on_reading)
    except TimeoutError:
        return silence
    except NoRoomError as error:
        return str(error)
    except (OSError, ValueError) as error:
        return f"cannot start the NVML reader: {error}"
    if status not in (0, REPORTED):
        return f"NVML crashed (status {status}); see the agent's and the kernel's log"
    return None


async def _run(library: str, on_reading: Callable[[Reading], None]) -> int:
    """Returns the child's exit status. Raises TimeoutError when it falls silent."""
    loop = asyncio.get_running_loop()
    limit = asyncio.timeout(TIME_LIMIT)
    listening = True

    def deliver(reading: Reading) -> None:
        if listening and not limit.expired():
            limit.reschedule(loop.time() + TIME_LIMIT)
            on_reading(reading)

    def read(process: "Popen[bytes]") -> None:
        assert process.stdout
        for line in process.stdout:
            # The library prints warnings of its own.
            with suppress(ValueError, msgspec.DecodeError):
                loop.call_soon_threadsafe(deliver, msgspec.json.decode(line, type=Reading))
        has_ended(process, wait=True)

    command = [sys.executable] if getattr(sys, "frozen", False) else [sys.executable, "-P", "-m", "agent"]
    try:
        async with limit:
            return await supervise([*command, "_nvml", library], os.environ, read, stderr=None)
    finally:
        listening = False
