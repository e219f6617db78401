"""Runs a probe's program within limits on time and output, and leaves nothing of it running."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..model.facts import printable
from ..model.wake import within
from . import TIME_LIMIT, ProbeError

_OUTPUT_LIMIT = 2**20
_SHOWN = 2000


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.streams = {1: bytearray(), 2: bytearray()}
        self.flooded = False
        # Not the end of its output: a child that it left behind may hold the pipes open.
        self.over = asyncio.Event()
        self.closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.flooded |= sum(map(len, self.streams.values())) + len(data) > _OUTPUT_LIMIT
        if self.flooded:
            self.over.set()
        else:
            self.streams[fd] += data

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


def child_environment() -> dict[str, str]:
    """The single binary points the loader at its own libraries, which must not reach the system's programs."""
    env = dict(os.environ)
    if "_PYI_ARCHIVE_FILE" in env:
        env["LD_LIBRARY_PATH"] = env.get("LD_LIBRARY_PATH_ORIG", "")
    return env


async def output_of(command: Sequence[str], env: Mapping[str, str] | None = None) -> str:
    """Its standard output. Raises ProbeError, with both streams, unless it exits with 0."""
    program = command[0]
    try:
        process, output = await asyncio.get_running_loop().subprocess_exec(
            _Output,
            *command,
            stdin=subprocess.DEVNULL,
            env={**child_environment(), **(env or {})},
            start_new_session=True,
        )
    except OSError as error:
        raise ProbeError(f"cannot run {program}: {error.strerror}; is it installed in the agent's image?") from None
    try:
        await within(TIME_LIMIT, output.over.wait())
        status = process.get_returncode()
    finally:
        with suppress(OSError):
            os.killpg(process.get_pid(), signal.SIGKILL)
        try:
            # A process stuck in a driver cannot be killed, so do not wait for it.
            await within(0.3, output.closed.wait())
        finally:
            process.close()
    out, err = (stream.decode(errors="backslashreplace") for stream in output.streams.values())
    if output.flooded:
        raise ProbeError(f"{program} printed more than the output limit of 1 MiB")
    if status == 0:
        return out
    if status is None:
        outcome = f"timed out: it did not finish within the time limit of {TIME_LIMIT} s"
    else:
        outcome = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    lines = (printable(line.expandtabs(1)) for text in (out, err) for line in text.strip()[-_SHOWN:].splitlines())
    raise ProbeError("\n".join([f"{program} {outcome}", *lines]))
