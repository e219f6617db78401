"""A scratch node: a host tree, a stand-in kubelet, and the agent as a child process."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from tests.support import as_user
from tests.support.host import REAL_NODES, Host
from tests.support.kubelet import Kubelet
from tests.support.waiting import until

AGENT = [sys.executable, "-m", "agent"] if REAL_NODES else [sys.executable, "-P", as_user.__file__]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def paths(name, *globs, count=1, **more):
    return {"name": name, "groups": [{"count": count, "paths": [{"path": glob} for glob in globs]}], **more}


def matching(name, count=1, **match):
    return {"name": name, "groups": [{"count": count, "match": match}]}


def free_address():
    """On a loopback address of its own, so that no other test takes the port before the agent binds it."""
    host = "127." + ".".join(str(byte % 250 + 2) for byte in os.urandom(3))
    with socket.socket() as probe:
        probe.bind((host, 0))
        return f"{host}:{probe.getsockname()[1]}"


class Node(Host):
    def __init__(self, kubelet=Kubelet):
        # pytest's own folders are too long for a Unix socket's path.
        self.dir = Path(tempfile.mkdtemp(prefix="da"))
        super().__init__(self.dir)
        self.state = self.dir / "state"
        self.kubelet = kubelet(self.dir / "k")
        self.kubelet.start()
        self.agent, self.address, self._started = None, None, []

    def command(self, *args):
        """A dict becomes one --device."""
        words = ["--host-root", self.root, "--kubelet-root", self.kubelet.root, "--state-dir", self.state]
        words += ["--plugin-directory", self.kubelet.plugins, "--live-dir", self.dir / "live"]
        for arg in args:
            words += ["--device", json.dumps(arg)] if isinstance(arg, dict) else [arg]
        return [*AGENT, *map(str, words)]

    def environment(self, env=None):
        measuring = {name: value for name, value in os.environ.items() if name.startswith("COVERAGE_")}
        # A scratch host has no cgroups.
        usual = {"PATH": f"{self.bin}:{os.environ['PATH']}", "PYTHONWARNINGS": "default", "DEVICE_AGENT_UNFENCED": "1"}
        return usual | measuring | (env or {})

    def spawn(self, command, **options):
        return subprocess.Popen(command, **options)

    def start(self, *args, env=None, launcher=(), **options):
        self.address = free_address()
        with open(self.dir / "log", "a") as log:
            command = [*launcher, *self.command("--listen", self.address, *args)]
            self.agent = self.spawn(command, stdout=log, stderr=log, cwd=self.bin, env=self.environment(env), **options)
        self._started.append(self.agent)
        return self.agent

    def run(self, *args, env=None, input=None, **options):
        options |= dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.spawn(self.command(*args), cwd=self.bin, env=self.environment(env), text=True, **options) as process:
            try:
                output, errors = process.communicate(input, timeout=60)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def discover(self, *args, env=None):
        result = self.run("discover", "--json", *args, env=env)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def get(self, route, method="GET"):
        """Status and body, once the agent answers."""

        def answer():
            request = urllib.request.Request(f"http://{self.address}{route}", method=method)
            try:
                with _DIRECT.open(request, timeout=20) as response:
                    return response.status, response.read().decode()
            except urllib.error.HTTPError as error:
                with error:
                    return error.code, error.read().decode()
            except OSError:
                return None

        return until(answer)

    def status(self):
        return json.loads(self.get("/devices")[1])

    def skipped(self):
        return "\n".join(skip["reason"] for skip in self.status()["skipped"])

    def warned(self, text):
        """Waits for a warning with this text, and returns it."""
        return until(lambda: [warning for warning in self.status()["warnings"] if text in warning])[0]

    def claims(self):
        return [claim for device in self.status()["devices"] for claim in device["claims"]]

    def offers(self, **wanted):
        """Waits until the kubelet has this many free IDs of each name. Pass odd names as **{...}."""

        def seen():
            lists = self.kubelet.lists
            return {n: len(self.kubelet.free(f"devic.es/{n}")) if f"devic.es/{n}" in lists else None for n in wanted}

        try:
            until(lambda: seen() == wanted)
        except AssertionError:
            raise AssertionError(f"free IDs are {seen()}, not {wanted}; the log ends {self.log()[-300:]!r}") from None

    def log(self):
        return (self.dir / "log").read_text() if self._started else ""

    def logs(self, text):
        """Waits for it, since a thread of the agent's writes the log some time after the event."""
        until(lambda: text in self.log(), what=f"{text!r} in the log")

    def kill(self):
        self.agent.kill()
        self.agent.wait()
        until(lambda: not self.kubelet.lists)

    def close(self):
        for agent in self._started:
            agent.terminate()
            try:
                agent.wait(10)
            except subprocess.TimeoutExpired:
                agent.kill()
                agent.wait()
        log = self.log()
        self.kubelet.stop()
        shutil.rmtree(self.dir)
        faults = [line for line in log.splitlines() if "Traceback" in line or "Warning:" in line]
        assert not faults, f"{faults}\n{log[log.index(faults[0]) :][:4000]}"
