"""The agent, printing on SIGUSR1 the longest that one callback has held its loop since the last time."""

import asyncio
import signal
import sys
import time

from agent.cli import main

longest = [0.0]
run = asyncio.Handle._run


def timed(handle):
    began = time.perf_counter()
    run(handle)
    longest[0] = max(longest[0], time.perf_counter() - began)


def report(*_):
    print("held", longest[0] * 1000, flush=True)
    longest[0] = 0.0


asyncio.Handle._run = timed
signal.signal(signal.SIGUSR1, report)
# The launcher is followed by the command that it stands in for.
del sys.argv[1:4]
sys.exit(main())
