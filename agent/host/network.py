"""Other network namespaces than the agent's own: the host's, and those of pods. It blocks."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
_CLONE_NEWNET = 0x40000000
_CAPABILITIES = {"NET_ADMIN": 12, "SYS_PTRACE": 19, "SYS_ADMIN": 21}
REMEDY = "run the agent privileged, with the host's /proc at --proc-dir"


def lacking(proc: str) -> str | None:
    """What the agent lacks to reach them. `proc` is the host's /proc."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    if missing := [name for name, bit in _CAPABILITIES.items() if not int(status["CapEff"], 16) >> bit & 1]:
        return f"the agent lacks CAP_{', CAP_'.join(missing)}"
    with suppress(OSError):
        # In a container's own /proc, the agent is the first process.
        if os.readlink(f"{proc}/self") != "1":
            return None
    return f"{proc} does not show the host's processes"


def run_in(namespace: int, work: Callable[[], T]) -> T:
    """Does the work in the namespace that this descriptor is open on. Raises OSError."""

    def enter_and_work() -> T:
        if ctypes.CDLL(None, use_errno=True).setns(namespace, _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return work()

    # A thread of its own, as it stays in that namespace.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter_and_work).result()
