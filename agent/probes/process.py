"""Runs a probe's program within limits on time and output, and leaves nothing of it running."""

import asyncio
import os
import selectors
import signal
from collections.abc import Mapping, Sequence
from subprocess import Popen

from ..model.facts import printable
from ..runtime.children import has_ended, supervise
from . import TIME_LIMIT, ProbeError

_OUTPUT_LIMIT = 2**20
_SHOWN = 2000
# A shell or the loader could not run it, or the kernel ended it for lack of memory.
_COULD_NOT_RUN = (126, 127, -signal.SIGKILL, 128 + signal.SIGKILL)


class _Output:
    def __init__(self) -> None:
        self.streams = (bytearray(), bytearray())
        self.flooded = False

    def read(self, process: "Popen[bytes]") -> None:
        """Reads until the program ends. Its output may never end, as a child of its own can hold the pipes open."""
        with selectors.PollSelector() as pipes:
            for pipe, stream in zip((process.stdout, process.stderr), self.streams, strict=True):
                assert pipe
                pipes.register(pipe, selectors.EVENT_READ, stream)
            while not self.flooded:
                ended = has_ended(process, wait=not pipes.get_map())
                for key, _ in pipes.select(0 if ended else 0.1):
                    # One read empties a pipe.
                    if data := os.read(key.fd, _OUTPUT_LIMIT):
                        key.data.extend(data)
                    else:
                        pipes.unregister(key.fileobj)
                self.flooded = sum(map(len, self.streams)) > _OUTPUT_LIMIT
                if ended:
                    return


def _child_environment() -> dict[str, str]:
    """The single binary points the loader at its own libraries, which must not reach the system's programs."""
    env = dict(os.environ)
    if "_PYI_ARCHIVE_FILE" in env:
        env["LD_LIBRARY_PATH"] = env.get("LD_LIBRARY_PATH_ORIG", "")
    return env


async def output_of(command: Sequence[str], env: Mapping[str, str] | None = None) -> str:
    """Returns its standard output. Raises ProbeError, with both streams, unless it exits with 0."""
    program, output = command[0], _Output()
    try:
        async with asyncio.timeout(TIME_LIMIT):
            status = await supervise(command, {**_child_environment(), **(env or {})}, output.read)
    except TimeoutError:
        status = None
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ProbeError(
            f"cannot run {printable(program)}: {reason}; is it installed in the agent's image?",
            remedy=f"put {printable(program)} into the agent's image or mount it there, and make it executable",
            is_ours=True,
        ) from None
    out, err = (stream.decode(errors="backslashreplace") for stream in output.streams)
    if output.flooded:
        raise ProbeError(
            f"{program} printed more than the output limit of 1 MiB",
            remedy="make it print one capability a line, and nothing else",
            is_ours=True,
        )
    if status == 0:
        return out
    if status is None:
        outcome = f"timed out: it did not finish within the time limit of {TIME_LIMIT} s"
        remedy = f"look in the kernel's log for a hung driver or a dead mount, and time {program} on the node"
    else:
        outcome = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        remedy = f"run {program} in the agent's container to see why it fails; it must exit with 0"
    lines = (printable(line.expandtabs(1)) for text in (out, err) for line in text.strip()[-_SHOWN:].splitlines())
    raise ProbeError("\n".join([f"{program} {outcome}", *lines]), remedy=remedy, is_ours=status in _COULD_NOT_RUN)
