"""Keeps the child process running, and turns its silence into a reason."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from ...host.root import HostRoot
from ...model.facts import Nvml
from ...model.wake import within
from .. import TIME_LIMIT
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
    delay = 1.0
    while True:
        if await _run(library or _find(HostRoot(root)), health, on_change):
            delay = 1.0
        await asyncio.sleep(delay)
        delay = min(delay * 2, 300)


def _find(root: HostRoot) -> str:
    found = (entry for folder in _FOLDERS for entry in root.glob(f"{folder}/{_LIBRARY}") if entry.kind == "file")
    return next((root.local(entry.resolved) for entry in found), _LIBRARY)


async def _run(library: str, health: Health, on_change: Callable[[Nvml], None]) -> bool:
    """True if it saw a GPU."""
    command = [sys.executable] if getattr(sys, "frozen", False) else [sys.executable, "-P", "-m", "agent"]
    try:
        child = await asyncio.create_subprocess_exec(
            *command, "_nvml", library, stdout=asyncio.subprocess.PIPE, start_new_session=True
        )
    except OSError as error:
        on_change(Nvml(problems=(f"cannot start the NVML reader: {error}",)))
        return False
    assert child.stdout
    saw_gpu = False
    try:
        async with asyncio.timeout(TIME_LIMIT) as limit:
            async for line in child.stdout:
                # The library prints warnings of its own.
                with suppress(msgspec.DecodeError):
                    reading = msgspec.json.decode(line, type=Reading)
                    limit.reschedule(asyncio.get_running_loop().time() + TIME_LIMIT)
                    saw_gpu |= bool(reading.gpus)
                    on_change(health.judge(reading, time.monotonic()))
            status = await child.wait()
        if status not in (0, REPORTED):
            on_change(Nvml(problems=(f"NVML crashed (status {status}); see the agent's and the kernel's log",)))
    except (TimeoutError, ValueError):
        on_change(Nvml(problems=(f"NVML did not answer within {TIME_LIMIT} s; the driver may be hung",)))
        _kill(child.pid)
        # If it is stuck in the kernel, another would only get stuck beside it.
        await child.wait()
    finally:
        if child.returncode is None:
            _kill(child.pid)
            await within(0.3, child.wait())
    return saw_gpu


def _kill(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
