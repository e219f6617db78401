"""Child processes. A thread starts, reads and reaps each, since even starting one can block."""

import asyncio
import errno
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from .blocking import NoRoomError, alone, finished
from .wake import within

_NO_ROOM = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
# Linux's __WNOTHREAD: leave out the children of other threads.
_THIS_THREAD_ONLY = 0x20000000

if sys.version_info < (3, 11, 5):
    # These hold the interpreter's lock from vfork until the program is loaded.
    subprocess._USE_VFORK = False  # type: ignore[misc]


async def supervise(
    command: Sequence[str],
    env: Mapping[str, str],
    read: Callable[["subprocess.Popen[bytes]"], None],
    stderr: int | None = subprocess.PIPE,
) -> int:
    """Returns the exit status. When `read` returns, or this is cancelled, the program's process group is killed.

    `read` runs in the thread. Raises OSError or ValueError if the program cannot be run, or NoRoomError.
    """
    started: list[subprocess.Popen[bytes]] = []
    abandoned = threading.Event()

    def work() -> int:
        with subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr, start_new_session=True
        ) as process:
            started.append(process)
            try:
                if not abandoned.is_set():
                    read(process)
            finally:
                _kill_group(process)
        return process.returncode

    key = (*command, *env.items())
    try:
        return await alone(key, command[0], work)
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise NoRoomError(command[0]) from None
        raise
    except asyncio.CancelledError:
        abandoned.set()
        for process in started:
            _kill_group(process)
        # A process stuck in a driver cannot be killed, so do not wait long for it.
        await within(0.3, finished(key))
        raise


def has_ended(process: "subprocess.Popen[bytes]", *, wait: bool) -> bool:
    """The process is not reaped, so that its number still names its group."""
    flags = os.WEXITED | os.WNOWAIT | (0 if wait else os.WNOHANG)
    return os.waitid(os.P_PID, process.pid, flags) is not None


def _kill_group(process: "subprocess.Popen[bytes]") -> None:
    if process.returncode is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


def adopt_orphans() -> None:
    """As a container's first process, the agent inherits what its probes leave behind, and must reap it."""
    if os.getpid() == 1:
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, _reap_orphans)


def _reap_orphans() -> None:
    # The kernel gives orphans to the main thread. Our own children are other threads', which need their status.
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG | _THIS_THREAD_ONLY)[0]:
            pass
