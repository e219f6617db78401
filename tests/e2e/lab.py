"""Drives the cluster that the `cluster` script starts. A test gets a clean one as the `cluster` fixture."""

import ctypes
import http.client
import json
import os
import re
import shutil
import signal
import socket
import ssl
import stat
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

from agent.status.access import find_key
from tests.support import waiting
from tests.support.needs import need

T = TypeVar("T")
Object = dict[str, Any]

REPOSITORY = Path(__file__).parents[2]
SCRIPT = Path(__file__).with_name("cluster")
# Another release of Kubernetes than the usual one, such as 1.30.3. It has a folder of tools to itself.
RELEASE = os.environ.get("LAB_K8S", "")
TOOLS = Path(os.environ.get("LAB_TOOLS") or Path(os.environ.get("TMPDIR") or "/var/tmp", "lab-tools"), RELEASE)
AGENT = os.environ.get("DEVICE_AGENT") or str(Path(sys.executable).with_name("device-agent"))
BUSYBOX = "lab.local/busybox:1"
NODE = "node"
# On the node, and emptied after each test. Its bin/ is first on the agent's PATH.
SCRATCH = "/run/lab"

_CLONE_NEWNET = 0x40000000
_DRM_MAJOR = 226
_VAINFO = f"""#!/bin/sh
for word; do case $word in */renderD*) answer={SCRATCH}/vainfo/${{word##*/}} ;; esac; done
[ -e "$answer" ] || {{ echo "Failed to open the given device!"; exit 1; }}
cat "$answer"
"""
_MUTATING = "mutatingadmissionpolicybindings,mutatingadmissionpolicies"
_CONTROLLERS = "deployments,replicasets,statefulsets,daemonsets,jobs"
_CLAIMS = "resourceclaims,resourceclaimtemplates,deviceclasses,resourceslices"


def call(*command: str | Path, check: bool = True, timeout: float = 120, **options: Any) -> str:
    """Runs a program and returns its standard output. With `check`, a failure raises Failed with both streams."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False, **options)
    if check and done.returncode:
        raise Failed(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


class Failed(AssertionError):
    """A program or a request ended with an error."""


def until(condition: Callable[[], T], what: str = "", timeout: float = 90, every: float = 0.5) -> T:
    """At a cluster's pace, as each kubectl takes a tenth of a second of CPU.

    A failed assertion, program or connection in the condition means "not yet".
    """
    return waiting.until(condition, timeout, what=what, every=every, not_yet=(AssertionError, ConnectionError))


def child_of(parent: int) -> int:
    return int(until(lambda: call("pgrep", "-P", str(parent)), f"a child of {parent}", timeout=10, every=0.01))


def container(limits: Mapping[str, Any] | None = None, script: str = "", name: str = "app", **fields: Any) -> Object:
    """A busybox container that runs a shell script, or else idles until it is told to stop."""
    spec = {"name": name, "image": BUSYBOX, "resources": {"limits": dict(limits or {})}, **fields}
    return spec | ({"command": ["sh", "-c", script]} if script else {})


def pod(name: str, limits: Mapping[str, Any] | None = None, script: str = "", **spec: Any) -> Object:
    """A pod with one container called `app`, and the label app=NAME. Keywords are fields of the pod's spec."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {
            "containers": [container(limits, script)],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            **spec,
        },
    }


def _controller(api: str, kind: str, template: Object, **spec: Any) -> Object:
    metadata = template["metadata"]
    spec["template"] = {"metadata": {"labels": metadata["labels"]}, "spec": template["spec"]}
    return {"apiVersion": api, "kind": kind, "metadata": {"name": metadata["name"]}, "spec": spec}


def deployment(name: str, limits: Mapping[str, Any], replicas: int = 1, script: str = "", **spec: Any) -> Object:
    template = pod(name, limits, script, restartPolicy="Always", **spec)
    return _controller("apps/v1", "Deployment", template, replicas=replicas, selector={"matchLabels": {"app": name}})


def stateful_set(name: str, limits: Mapping[str, Any], **spec: Any) -> Object:
    return deployment(name, limits, **spec) | {"kind": "StatefulSet"}


def job(name: str, limits: Mapping[str, Any], script: str, backoff_limit: int = 6, **spec: Any) -> Object:
    return _controller("batch/v1", "Job", pod(name, limits, script, **spec), backoffLimit=backoff_limit)


class Agent:
    """device-agent as a plain process on the node. `pid` is its number as the tests see it."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], log: Path) -> None:
        self._log = log
        with log.open("wb") as output:
            self._nsenter = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        # nsenter forks to enter the PID namespace, then passes on its child's exit status but no signals.
        self.pid = child_of(self._nsenter.pid)

    @property
    def running(self) -> bool:
        return self._nsenter.poll() is None

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def send_signal(self, number: int) -> None:
        if self.running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def stop(self, number: int = signal.SIGTERM) -> int:
        """Returns the exit status."""
        self.send_signal(number)
        return self._nsenter.wait(30)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)


class Machine:
    """What a test can do on any node: the cluster's first, or a worker."""

    # The node's first process, as the tests see it.
    pid: int

    def __init__(self, name: str, folder: Path, env: Mapping[str, str]) -> None:
        self.name, self.folder = name, folder
        self.kubeconfig = str(folder / "kubeconfig")
        self.env = {**env, "KUBECONFIG": self.kubeconfig}
        self.agents: list[Agent] = []

    @property
    def enter(self) -> list[str]:
        """Put before a command, runs it on the node."""
        return ["nsenter", "-t", str(self.pid), "-m", "-n", "-p", "-u", "-C", f"--wdns={REPOSITORY}"]

    def run(self, *command: str | Path, stdin: str = "", check: bool = True, timeout: float = 120) -> str:
        """Runs a program on the node, where kubectl, helm and ctr are set up."""
        return call(*self.enter, *command, env=self.env, input=stdin, check=check, timeout=timeout)

    @contextmanager
    def running(self, *command: str) -> Iterator[None]:
        """Keeps a program running on the node."""
        with subprocess.Popen([*self.enter, *command], env=self.env, stdin=subprocess.DEVNULL) as nsenter:
            pid = child_of(nsenter.pid)
            try:
                yield
            finally:
                if nsenter.poll() is None:
                    os.kill(pid, signal.SIGKILL)

    def path(self, on_node: str) -> Path:
        """Where the tests reach a file of the node. Only its /dev, /run, /var/log and kubelet folder are its own."""
        return Path(f"/proc/{self.pid}/root", on_node.lstrip("/"))

    def write(self, on_node: str, text: str, mode: int = 0o644) -> str:
        """Replaces a file in one step and returns its path on the node. A relative path is below SCRATCH."""
        on_node = os.path.join(SCRATCH, on_node)
        path = self.path(on_node)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.new")
        draft.write_text(text)
        draft.chmod(mode)
        draft.replace(path)
        return on_node

    def mknod(self, on_node: str, major: int, minor: int, mode: int = 0o666, gid: int = 0) -> str:
        path = self.path(on_node)
        path.parent.mkdir(parents=True, exist_ok=True)
        os.mknod(path, stat.S_IFCHR | mode, os.makedev(major, minor))
        os.chown(path, 0, gid)
        path.chmod(mode)
        return on_node

    def gpu(self, minor: int, profiles: Iterable[str]) -> str:
        """Plugs in /dev/dri/renderD<minor>, with no driver behind it, and has a stand-in vainfo describe it."""
        self.describe_gpu(minor, profiles)
        return self.mknod(f"/dev/dri/renderD{minor}", _DRM_MAJOR, minor)

    def describe_gpu(self, minor: int, profiles: Iterable[str]) -> None:
        """Sets what the stand-in vainfo says of a render node.

        "VAProfileH264High" decodes and encodes; with "-decode" or "-encode" appended it does only that.
        """
        lines = ["vainfo: Driver version: Stand-in 1.0", "vainfo: Supported profile and entrypoints"]
        for text in profiles:
            profile, _, only = text.partition("-")
            for way, entry_point in (("decode", "VAEntrypointVLD"), ("encode", "VAEntrypointEncSlice")):
                if only in ("", way):
                    lines.append(f"      {profile:<32}:\t{entry_point}")
        self.write("bin/vainfo", _VAINFO, 0o755)
        self.write(f"vainfo/renderD{minor}", "\n".join(lines) + "\n")

    def unplug(self, device: int | str) -> None:
        """Removes a GPU by its minor number, or any node by its path."""
        self.path(f"/dev/dri/renderD{device}" if isinstance(device, int) else device).unlink()

    def adopt_sysfs(self, host_root: str) -> None:
        """Shows the runtime the devices of a made-up sysfs, as the agent's links lead through their folders."""
        self.run(Path(__file__).with_name("adopt-sysfs"), host_root)

    def connect(self, host: str, port: int) -> socket.socket:
        """A TCP connection from the node."""

        def connect() -> socket.socket:
            # A namespace is a property of the thread, and the socket stays in it after the thread has ended.
            with open(f"/proc/{self.pid}/ns/net") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), "cannot enter the node's network namespace")
            return socket.create_connection((host, port), timeout=20)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(connect).result()

    def http(self, path: str, host: str = "127.0.0.1", port: int = 8080) -> tuple[int, str]:
        """A GET from the node: the status and the body."""
        with closing(http.client.HTTPConnection(host, port)) as connection:
            connection.sock = self.connect(host, port)
            connection.request("GET", path)
            with connection.getresponse() as response:
                return response.status, response.read().decode()

    # The agent

    def start_agent(
        self,
        *args: str,
        env: Mapping[str, str] | None = None,
        config: Object | None = None,
        program: Sequence[str] = (AGENT,),
    ) -> Agent:
        """Starts the agent without waiting for it. `config` is written to SCRATCH/config/config.yaml and passed."""
        if config is not None:
            args = (*args, "--config", self.write("config/config.yaml", json.dumps(config)))
        host_root = re.search(r"--host-root[= ](/\S+)", " ".join(args))
        if host_root:
            self.adopt_sysfs(host_root[1])
        log = self.folder / f"agent-{len(self.agents)}.log"
        # These nodes have cgroup v1, and a containerd with CDI on.
        runtime = {"DEVICE_AGENT_UNFENCED": "true", "DEVICE_AGENT_ASSUME_CDI": "true"}
        env = {**self.env, "NODE_NAME": self.name, **runtime, **(env or {})}
        # --host-port sends the machine ID, which is no key where the tests run in a pod, or in a container without one.
        if len(find_key("/")) != 32:
            env["DEVICE_AGENT_PUBLIC_POD_NAMES"] = "true"
        self.agents.append(Agent([*self.enter, *program, *args], env, log))
        return self.agents[-1]

    def status(self, host: str = "127.0.0.1", port: int = 8080) -> Object:
        """The agent's /devices document, with pods' names."""
        code, body = self.http(f"/devices?key={self.key_of(host)}", host, port)
        assert code == 200, body
        return json.loads(body)

    def key_of(self, host: str) -> str:
        """The UID of the pod at that address. Loopback needs no key."""
        if host == "127.0.0.1":
            return ""
        running = f"--field-selector=status.podIP={host},status.phase=Running"
        return self.run("kubectl", "get", "pods", "-A", running, "-o", "jsonpath={.items[0].metadata.uid}")

    def logs(self) -> list[str]:
        parts = [f"agent {agent.pid} on {self.name}:\n{agent.log()[-6000:]}" for agent in self.agents]
        if (kubelet := self.folder / "kubelet.log").exists():
            parts.append(f"kubelet on {self.name}:\n{kubelet.read_text(errors='replace')[-3000:]}")
        return parts


class Cluster(Machine):
    """The control plane, and the first node."""

    def __init__(self, folder: Path) -> None:
        # With COLUMNS, which a parallel run of pytest sets, `status` wraps its rows.
        env = {name: value for name, value in os.environ.items() if name != "COLUMNS"} | {
            "LAB_DIR": str(folder),
            "LAB_TOOLS": str(TOOLS),
            "KUBECACHEDIR": str(folder / "cache"),
            "PATH": f"{SCRATCH}/bin:{TOOLS}/containerd/usr/bin:{TOOLS}/k8s/bin:{os.environ['PATH']}",
        }
        super().__init__(NODE, folder, env)
        self.workers: list[Machine] = []

    def script(self, *args: str | Path) -> str:
        return call(SCRIPT, *args, env=self.env, timeout=300)

    def up(self) -> None:
        self.script("up")
        self.pid = int(self.script("pid"))
        self._own_devices = set(self.path("/dev").iterdir())
        self._kinds = {name.partition(".")[0] for name in self.kubectl("api-resources", "-o", "name").split()}

    def down(self) -> None:
        self.script("down")

    def reset(self) -> None:
        """Removes what a test left behind."""
        # The kubectl of 1.30 takes an empty list of these for one object with no name.
        for kind in ("validatingadmissionpolicybindings", "validatingadmissionpolicies"):
            self.kubectl("delete", "--raw", f"/apis/admissionregistration.k8s.io/v1/{kind}")
        self._delete_all(f"{_MUTATING},{_CONTROLLERS}")
        # The agents outlive the pods, because the kubelet cannot finish a DRA pod without its driver.
        try:
            self.kubectl("delete", "pods", "--all", "-A", "--grace-period=1", "--timeout=30s", check=False)
            self.kubectl("delete", "pods", "--all", "-A", "--force")
        finally:
            while self.agents:
                self.agents.pop().kill()
        self._delete_all(_CLAIMS)
        self.run("umount", "--lazy", "--quiet", "/sys/dev", "/sys/devices", check=False)
        self.kubectl("delete", "--raw", "/api/v1/namespaces/default/events")
        made = set(self.path("/dev").iterdir()) - self._own_devices
        made |= {self.path(SCRATCH), self.path("/var/lib/kubelet/device-plugins/device-agent")}
        # It still names this test's pods, whose IDs the next agent would list as held.
        made.add(self.path("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"))
        self.run("rm", "-rf", *("/" + str(path.relative_to(self.path("/"))) for path in made))
        # Until the kubelet's next report, the scheduler would place the next test's pods on this test's devices.
        # One that has restarted and forgotten a name offers its old capacity for good, with no device behind it.
        node = self.read(f"/api/v1/nodes/{NODE}")
        if stale := {name: "0" for name, amount in node["status"]["capacity"].items() if "/" in name and amount != "0"}:
            patch = json.dumps({"status": {"capacity": stale, "allocatable": stale}})
            self.kubectl("patch", "node", NODE, "--subresource=status", "--type=merge", "-p", patch)
        if told := [key for key in node["metadata"].get("annotations", {}) if key.startswith("device-agent/arrivals.")]:
            self.kubectl("annotate", "node", NODE, *(f"{key}-" for key in told))

    def _delete_all(self, kinds: str) -> None:
        """An older Kubernetes lacks some kinds."""
        if served := [kind for kind in kinds.split(",") if kind in self._kinds]:
            self.kubectl("delete", ",".join(served), "--all", "-A", "--wait=false")

    def restart_kubelet(self) -> None:
        """Returns once a new kubelet answers its health check, which is a moment before it knows its pods."""
        pid_file = self.path("/run/kubelet.pid")
        old = pid_file.read_text()
        self.script("restart-kubelet")
        until(lambda: pid_file.read_text() not in ("", old), "a new kubelet", every=0.05)
        until(lambda: self.http("/healthz", port=10248)[0] == 200, "the kubelet's health check", every=0.05)

    # The API server

    def kubectl(self, *args: str, stdin: str = "", check: bool = True) -> str:
        return self.run("kubectl", *args, stdin=stdin, check=check)

    def merge_patch(self, path: str, body: Object, token: str) -> Object:
        return self.request("PATCH", path, body, token)

    def request(self, method: str, path: str, body: Object | None, token: str) -> Object:
        """A request with someone's token and, unlike kubectl's, no GET before it. A refusal raises Failed."""
        trust = ssl.create_default_context(cafile=self.folder / "cert.pem")
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": kind}
        with closing(http.client.HTTPConnection("127.0.0.1", 443)) as connection:
            connection.sock = trust.wrap_socket(self.connect("127.0.0.1", 443), server_hostname="127.0.0.1")
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            with connection.getresponse() as response:
                answer = json.load(response)
        if response.status >= 300:
            raise Failed(answer["message"])
        return answer

    def read(self, path: str) -> Object:
        """A GET as the administrator. For what is polled, as starting kubectl costs far more than the request."""
        token = (self.folder / "tokens.csv").read_text().partition(",")[0]
        try:
            return self.request("GET", path, None, token)
        except (OSError, http.client.HTTPException) as error:
            raise Failed(f"GET {path}: {error!r}") from error

    def get(self, *args: str) -> Object:
        return json.loads(self.kubectl("get", *args, "-o", "json"))

    def apply(self, *objects: Object | str) -> None:
        """Takes objects, or YAML text."""
        documents = (each if isinstance(each, str) else json.dumps(each) for each in objects)
        self.kubectl("apply", "--validate=strict", "-f", "-", stdin="---\n" + "\n---\n".join(documents))

    def pods(self, namespace: str = "default", *, labels: str = "", fields: str = "") -> list[Object]:
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        return self.read(f"/api/v1/namespaces/{namespace}/pods?{query}")["items"]

    def phases(self, fields: str = "") -> dict[str, str]:
        return {each["metadata"]["name"]: each["status"]["phase"] for each in self.pods(fields=fields)}

    def wait_phase(self, name: str, phase: str = "Running", timeout: float = 60) -> Object:
        """Returns the pod once it is in that phase, and fails at once if it ends in another."""

        def settled() -> Object:
            found = self.read(f"/api/v1/namespaces/default/pods/{name}")
            assert found["status"]["phase"] in (phase, "Failed", "Succeeded"), found["status"]
            return found

        found = until(settled, f"pod {name} to be {phase}", timeout)
        assert found["status"]["phase"] == phase, (found["status"], self.kubectl("logs", name, check=False))
        return found

    def shell(self, name: str, script: str) -> str:
        """Runs a script in a pod's first container."""
        return self.kubectl("exec", name, "--", "sh", "-c", script)

    def allocatable(self, node: str = NODE) -> dict[str, int]:
        """The Node's extended resources, less those at zero: a name that was once registered stays there for good."""
        offered = self.read(f"/api/v1/nodes/{node}")["status"]["allocatable"]
        return {name: int(text.replace("k", "000")) for name, text in offered.items() if "/" in name and text != "0"}

    def wait_allocatable(self, wanted: Mapping[str, int], node: str = NODE) -> None:
        """The kubelet reports every 10 s. Names that are not mentioned may have any amount."""

        def reported() -> bool:
            offered = self.allocatable(node)
            assert {name: offered.get(name, 0) for name in wanted} == wanted, offered
            return True

        until(reported, f"{node} to offer {wanted}", every=0.4)

    def report(self) -> str:
        """What someone who reads a failure wants to know."""
        parts = [self.kubectl("get", "pods", "-A", "-o", "wide", check=False)]
        warnings = self.kubectl("get", "events", "-A", "--field-selector=type=Warning", check=False)
        parts += [line for line in warnings.splitlines() if "MissingClusterDNS" not in line]
        agents = ("-n", "device-agent", "-l", "app.kubernetes.io/name=device-agent")
        parts.append(self.kubectl("logs", *agents, "--prefix", "--tail=40", "--ignore-errors", check=False))
        for machine in (self, *self.workers):
            parts += machine.logs()
        return "\n".join(parts)


def install_tools() -> None:
    need(sys.platform == "linux" and os.geteuid() == 0, "root on Linux")
    has_tools = shutil.which("micromamba") or (TOOLS / "done").exists()
    need(shutil.which("apt-get") and has_tools, "Debian's apt-get and micromamba, to install the cluster's programs")
    trial = subprocess.run(["unshare", "-m", "-n", "-p", "-C", "-f", "true"], capture_output=True, check=False)
    need(trial.returncode == 0, "the right to create namespaces")
    call(SCRIPT, "install", env=os.environ | {"LAB_TOOLS": str(TOOLS)}, timeout=900)
