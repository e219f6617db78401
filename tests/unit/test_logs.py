"""The log, in a process of its own, since its exit is under test."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

# Logs numbered lines, with a reload half-way. Then it tells how many were dropped, and ends when its input does.
PROGRAM = """
import logging, os, sys
from agent.runtime import logs

count = int(sys.argv[1])
os.set_blocking(1, sys.argv[2] == "True")
for number in range(count):
    if number in (0, count // 2):
        logs.set_up("info", "json", sys.stdout)
    logging.getLogger("agent").info("line", extra={"number": number, "padding": "x" * 1000})
print(logs.dropped_lines(), file=sys.stderr, flush=True)
sys.stdin.read()
"""


@contextmanager
def logging_program(count, blocking=True):
    """Yields it once it has logged everything, none of which has been read, and the number that it dropped."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", PROGRAM, str(count), str(blocking)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as program:
        try:
            yield program, int(program.stderr.readline())
        finally:
            program.kill()


@pytest.mark.parametrize("blocking", [True, False])
def test_exit_writes_what_still_waits(blocking):
    with logging_program(500, blocking) as (program, dropped):
        output, errors = program.communicate(timeout=30)
    assert [json.loads(line)["number"] for line in output.splitlines()] == list(range(500))
    assert (dropped, errors, program.returncode) == (0, b"", 0)


def test_log_that_nobody_reads_holds_up_neither_the_work_nor_the_exit():
    with logging_program(3000) as (program, dropped):
        program.stdin.close()
        assert program.wait(30) == 0
        assert dropped > 0


def test_log_that_flows_again_says_what_it_dropped():
    with logging_program(3000) as (program, dropped):
        *kept, notice = map(json.loads, program.communicate(timeout=30)[0].splitlines())
    assert (notice["level"], notice["msg"], notice["lines"]) == ("warn", "log lines dropped", dropped)
    assert len(kept) + dropped == 3000


def test_reader_that_leaves_is_no_error():
    with logging_program(500) as (program, _):
        program.stdout.close()
        program.stdin.close()
        assert (program.wait(30), program.stderr.read()) == (0, b"")


def test_a_name_that_is_not_utf8_is_written_as_an_escape():
    program = r"""
import logging, sys
from agent.runtime import logs
logs.set_up("info", "json", sys.stdout)
logging.getLogger("agent").info("caf\udce9", extra={"path": "/caf\udce9"})
"""
    line = json.loads(subprocess.check_output([sys.executable, "-c", program]))
    assert (line["msg"], line["path"]) == (r"caf\xe9", r"/caf\xe9")
