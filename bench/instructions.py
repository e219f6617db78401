"""The instructions of a start and of one Allocate, counted by Valgrind."""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.drop_in import allocate_ms, running

CALLS = 300
IDLE = 1_000_000


def dumps(pid, folder):
    """Each gives the instructions since the last."""
    for number in itertools.count(1):
        subprocess.run(["vgdb", f"--pid={pid}", "dump"], capture_output=True, check=True)
        yield int((folder / f"counts.{number}").read_text().rpartition("totals:")[2].split()[0])


def until_idle(counts):
    """Valgrind slows the agent and not its timers, so no earlier point is the same in each run."""
    total = 0
    while (instructions := next(counts)) >= IDLE:
        total += instructions
        time.sleep(2)
    return total


def count(folder):
    """Of all threads, in user space. With HTTP on, a start would include aiohttp, which comes after the lists."""
    launcher = ["env", "PYTHONHASHSEED=0"]
    launcher += ["valgrind", "-q", "--tool=callgrind", "--fair-sched=yes", f"--callgrind-out-file={folder}/counts"]
    program = Path(sys.executable).with_name("device-agent")
    with running(program, listen=False, launcher=launcher, patience=600) as (node, pid, _):
        counts = dumps(pid, folder)
        start = until_idle(counts)
        allocate_ms(node.kubelet, CALLS)
        return start, next(counts) / CALLS


def run():
    with tempfile.TemporaryDirectory() as folder:
        start, allocate = count(Path(folder))
    print("\n| Instructions of a start until idle, millions | Of one Allocate, thousands |\n|---|---|")
    print(f"| {start / 1e6:.0f} | {allocate / 1e3:.0f} |", flush=True)
