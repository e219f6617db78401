"""Starts the agent as a copy of a Python that has imported it already, which saves most of a test's CPU time.

A copy is the test's own child, so signals, exit statuses and /proc are as after any start. But it cannot show what
is imported when. So a start with one of Python's own variables is a real one, and so is each under `make coverage`.
"""

import atexit
import ctypes
import json
import os
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support.host import REAL_NODES
from tests.support.node import AGENT, Node

_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl
_AGENT_IMPORTS = """
import importlib, pkgutil, agent.runtime.lean
agent.runtime.lean.keep_out_openssl_hashes()
for module in pkgutil.walk_packages(agent.__path__, "agent."):
    if not module.name.startswith(("agent.__main__", "agent.demo", "agent.commands.remote")):
        importlib.import_module(module.name)
"""
_OPTIONS = {"cwd", "text", "stdin", "stdout", "stderr"}
_AS_ROOT = "import sys; from agent.cli import main; sys.exit(main())"
_AS_USER = "from tests.support import as_user; as_user.run_agent()"


def may_fork(env):
    """`env` is from Node.environment. Python and the loader read these variables only as they start."""
    return not any(name.startswith(("PYTHON", "COVERAGE_", "LD_")) for name in env.keys() - {"PYTHONWARNINGS"})


@cache
def _server(imports):
    ours, its = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = [sys.executable, "-P", "-Wdefault", Path(__file__).with_name("fork_server.py"), imports]
    with its:
        server = subprocess.Popen(command, stdin=its, stdout=its, env={})
    # In reverse order: it ends when we hang up.
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


class Forked(subprocess.Popen):
    """Like `python -c IMPORTS;SCRIPT ARGUMENTS`, where the imports run once for all."""

    def __init__(self, imports, script, arguments, *, env, cwd=".", **options):
        self._server = _server(imports)
        self._request = {"script": script, "arguments": arguments, "env": env, "cwd": os.path.abspath(cwd)}
        super().__init__(arguments, **options)

    def _execute_child(self, *arguments):
        """Popen's own step from its pipes to a process. Each stream has two ends there, with -1 for none."""
        pipes = stdin, _, _, stdout, _, stderr = arguments[10:16]
        streams = [number if stream == -1 else stream for number, stream in enumerate((stdin, stdout, stderr))]
        # Only for this moment, as nobody here would reap other orphans.
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        try:
            socket.send_fds(self._server, [json.dumps(self._request).encode()], streams)
            pid, adopted = self._server.recv(100), self._server.recv(100)
        finally:
            _prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
        assert adopted == b"adopted", "the fork server has ended"
        self.pid, self._child_created = int(pid), True
        self._close_pipe_fds(*pipes)


class ForkingNode(Node):
    # A test clears this if the agent must load its own libraries, or inherit more than variables and streams.
    forks = True

    def spawn(self, command, *, env, **options):
        # A launcher, or an emulated Python, has another first word.
        is_plain = command[:3] == [sys.executable, *AGENT[1:]] and options.keys() <= _OPTIONS
        if not (self.forks and is_plain and may_fork(env)):
            return super().spawn(command, env=env, **options)
        return Forked(_AGENT_IMPORTS, _AS_ROOT if REAL_NODES else _AS_USER, command[3:], env=env, **options)
