"""Runs the cluster commands as on a laptop without Linux, against a stand-in kubectl."""

import json
import re
import subprocess
import sys
from pathlib import Path

import msgspec

from tests.support import kubectl
from tests.support.forking import Forked, may_fork
from tests.support.sample_views import device, node_view, resource

# The plugin, on a Python that has none of what only Linux, or only Unix, has.
NO_LINUX = """
import os, select, signal, socket, sys
sys.modules.update(dict.fromkeys("fcntl resource termios pwd grp pyudev asyncinotify pynvml grpclib".split()))
del signal.SIGHUP, os.O_PATH, os.O_NOFOLLOW, os.mknod, os.makedev, socket.AF_NETLINK
"""
LAPTOP = f"""{NO_LINUX}
import sys
sys.argv[0] = "kubectl-devices"
from agent.commands.remote import main
sys.exit(main())
"""
IMPORTS = f"{NO_LINUX}import aiohttp, agent.commands.remote.run"
LAPTOP_AGENT = LAPTOP.replace("kubectl-devices", "device-agent").replace("agent.commands.remote", "agent.cli")


def view(**fields):
    defaults = {"version": "9", "resources": (resource("stick"),), "devices": (device(),)}
    return json.loads(msgspec.json.encode(node_view(**defaults | fields)))


class Cluster:
    def __init__(self, node):
        self._node, self._file = node, node.dir / "cluster.json"
        node.program("kubectl", f'exec {sys.executable} -S {kubectl.__file__} {self._file} "$@"')

    def has(self, agents, bare=(), objects=None, **more):
        """`agents` by node, which is their pod's name too. `bare` nodes have no pod."""
        pods = [
            {
                "metadata": {"name": name, "namespace": "agents"},
                "spec": {"nodeName": name},
                "status": {"phase": "Running"},
            }
            for name in agents
            if name not in bare
        ]
        nodes = [{"metadata": {"name": name}} for name in {*agents, *bare}]
        objects = {"/api/v1/pods": {"items": pods}, "/api/v1/nodes": {"items": nodes}} | (objects or {})
        self._file.write_text(json.dumps({"objects": objects, "agents": agents, **more}))

    def start(self, *arguments, program=("-c", LAPTOP), **variables):
        env = self._node.environment(variables)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        if program[1].startswith(NO_LINUX) and may_fork(env):
            return Forked(IMPORTS, program[1].removeprefix(NO_LINUX), arguments, env=env, **pipes)
        # Under nohup the command would inherit an ignored SIGHUP, which a terminal's does not.
        command = ["env", "--default-signal=HUP", sys.executable, *program, *arguments]
        return subprocess.Popen(command, env=env, **pipes)

    def run(self, *arguments, code=0, **options):
        """The output, or else the errors."""
        with self.start(*arguments, **options) as process:
            output, errors = process.communicate(timeout=60)
        assert process.returncode == code, errors
        assert "Traceback" not in errors
        assert code or not errors
        return errors if code else output

    def rows(self, *arguments):
        return [re.split("  +", line) for line in self.run("status", *arguments).split("\n\n")[0].splitlines()[1:]]

    def calls(self):
        log = Path(f"{self._file}.calls")
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
