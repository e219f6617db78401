"""Keeps the child process running, and turns its silence into a reason."""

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
from ..probes import TIME_LIMIT, NoRoomError
from ..probes.blocking import alone
from ..probes.child import has_ended, supervise
from ..runtime.backoff import Backoff
from .driver import NVML, find_nvml
from .reading import REPORTED, Health, Reading

T = TypeVar("T")


async def follow(library: str, root: str, health: Health, on_change: Callable[[Nvml], None]) -> None:
    """Cancelling it ends the child."""
    retry = Backoff(1, 300)

    def on_reading(on_host: str, reading: Reading) -> None:
        if reading.gpus:
            retry.reset()
        on_change(replace(health.judge(reading, time.monotonic()), library=on_host))

    while True:
        if problem := await _attempt(library, root, on_reading):
            on_change(Nvml(problems=(problem,)))
        await asyncio.sleep(retry.next())


def find_library(named: str, root: HostRoot) -> tuple[str, str]:
    """What to load, and the path of the driver's NVML on the host if there is one."""
    mount = root.local("/").removesuffix("/")
    if named.startswith(f"{mount}/"):
        # An absolute link in the host's tree means nothing to our own loader.
        found = root.entry(named.removeprefix(mount))
        return root.local(found.resolved) if found.kind == "file" else named, found.path
    if usual := find_nvml(root):
        return named or root.local(usual.resolved), usual.path
    return named or NVML, ""


async def _attempt(named: str, root: str, on_reading: Callable[[str, Reading], None]) -> str | None:
    """Follows one child to its end. Returns what went wrong, unless the child has said so itself."""
    silence = f"the search for {NVML} did not end within {TIME_LIMIT} s; a mount may be dead"
    try:
        async with asyncio.timeout(TIME_LIMIT):
            library, on_host = await alone(NVML, f"the search for {NVML}", partial(find_library, named, HostRoot(root)))
        silence = f"NVML did not answer within {TIME_LIMIT} s; the driver may be hung"
        status = await run_child("_nvml", library, Reading, partial(on_reading, on_host))
    except TimeoutError:
        return silence
    except NoRoomError as error:
        return str(error)
    except (OSError, ValueError) as error:
        return f"cannot start the NVML reader: {error}"
    if status not in (0, REPORTED):
        return f"NVML crashed (status {status}); see the agent's and the kernel's log"
    return None


async def run_child(entry: str, library: str, kind: type[T], on_reading: Callable[[T], None]) -> int:
    """`entry` is its word in cli.py, and `kind` what it prints. Returns its exit status.

    Raises TimeoutError when it falls silent.
    """
    loop = asyncio.get_running_loop()
    limit = asyncio.timeout(TIME_LIMIT)
    listening = True

    def deliver(reading: T) -> None:
        if listening and not limit.expired():
            limit.reschedule(loop.time() + TIME_LIMIT)
            on_reading(reading)

    def read(process: "Popen[bytes]") -> None:
        assert process.stdout
        for line in process.stdout:
            # The library prints warnings of its own.
            with suppress(ValueError, msgspec.DecodeError):
                loop.call_soon_threadsafe(deliver, msgspec.json.decode(line, type=kind))
        has_ended(process, wait=True)

    command = [sys.executable] if getattr(sys, "frozen", False) else [sys.executable, "-P", "-m", "agent"]
    try:
        async with limit:
            return await supervise([*command, entry, library], os.environ, read, stderr=None)
    finally:
        listening = False
