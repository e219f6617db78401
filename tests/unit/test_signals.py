import asyncio
import signal
import subprocess
import sys

import pytest

from agent.model.wake import within
from agent.service import until_signalled


def test_signal_that_comes_as_a_timeout_expires_is_not_lost(monkeypatch):
    handlers, went_on = {}, []

    async def work():
        # The loop runs the timeout, then the handler, and only then this task again.
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.call_soon, handlers[signal.SIGTERM])
        await within(0, asyncio.Event().wait())
        went_on.append(True)

    async def main():
        monkeypatch.setattr(asyncio.get_running_loop(), "add_signal_handler", handlers.__setitem__)
        await until_signalled(work())

    asyncio.run(main())
    assert not went_on


_SIGNALLED_TWICE = """
import asyncio, signal, sys
from agent.service import run_process

async def work():
    signal.raise_signal(int(sys.argv[1]))
    await asyncio.Event().wait()

run_process(work())
signal.raise_signal(int(sys.argv[1]))
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_second_signal_does_not_spoil_the_exit(number):
    command = [sys.executable, "-c", _SIGNALLED_TWICE, str(number.value)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (result.returncode, result.stderr) == (0, "")
