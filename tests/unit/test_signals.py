import asyncio
import signal
import subprocess
import sys

import pytest

from agent.runtime.signals import until_signalled
from agent.runtime.wake import within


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


def outcome(script, number):
    command = [sys.executable, "-c", script, str(number.value)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    return result.returncode, result.stderr


_SIGNALLED_TWICE = """
import asyncio, signal, sys
from agent.runtime.signals import run_process

async def work():
    signal.raise_signal(int(sys.argv[1]))
    await asyncio.Event().wait()

run_process(work())
signal.raise_signal(int(sys.argv[1]))
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_second_signal_does_not_spoil_the_exit(number):
    assert outcome(_SIGNALLED_TWICE, number) == (0, "")


_SIGNALLED_AS_THE_LOOP_CLOSES = """
import asyncio, signal, sys
from agent.runtime.signals import run_process

async def work():
    number, loop = int(sys.argv[1]), asyncio.get_running_loop()
    loop.add_signal_handler(number, lambda: None)
    # The loop closes the pipe that signals are written to before it removes their handlers.
    close_pipe = loop._close_self_pipe
    loop._close_self_pipe = lambda: (close_pipe(), signal.raise_signal(number))
    signal.raise_signal(signal.SIGTERM)
    await asyncio.Event().wait()

run_process(work())
signal.raise_signal(int(sys.argv[1]))
"""


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGCHLD])
def test_other_signal_of_the_loop_does_not_spoil_the_exit(number):
    assert outcome(_SIGNALLED_AS_THE_LOOP_CLOSES, number) == (0, "")
