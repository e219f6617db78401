"""Runs inside the guest: holds the stand-in kubelet and the agent, and answers machine.py's calls."""

import json
import os
import shutil
import subprocess
import sys
import traceback
from pathlib import Path

from tests.support.kubelet import Kubelet

ROOT = Path("/run/node")
CONFIGS = Path(__file__).parents[1] / "configs"
ADDRESS = "127.0.0.1:8080"
# As in a pod without hostNetwork or a /run/udev volume: the kernel's events arrive, and udevd's do not.
LIKE_A_POD = [
    *("/busybox", "unshare", "--net", "--mount", "/busybox", "sh", "-ec"),
    'ip link set lo up; mkdir -p /run/udev; mount -t tmpfs empty /run/udev; exec "$@"',
    "sh",
]


class ScriptError(Exception):
    pass


class Node:
    def sh(self, script):
        result = subprocess.run(["/busybox", "sh", "-ec", script], capture_output=True, text=True, check=False)
        if result.returncode:
            raise ScriptError(f"exit status {result.returncode}\n{result.stdout}{result.stderr}")
        return result.stdout.strip()

    def start(self, config, like_a_pod):
        self.kubelet = Kubelet(ROOT / "kubelet")
        self.kubelet.start()
        command = [Path(sys.executable).with_name("device-agent"), "--config", CONFIGS / config, "--listen", ADDRESS]
        command += ["--kubelet-root", ROOT / "kubelet", "--plugin-directory", ROOT / "kubelet/device-plugins"]
        command += ["--state-dir", ROOT / "state"]
        environment = {"PATH": os.environ["PATH"], "LIBVA_DRIVERS_PATH": "/va", "DEVICE_AGENT_UNFENCED": "1"}
        self.agent = subprocess.Popen([*LIKE_A_POD, *command] if like_a_pod else command, env=environment)

    def stop(self):
        """Returns the agent's exit status."""
        try:
            self.agent.terminate()
            return self.agent.wait(60)
        finally:
            self.agent.kill()
            self.kubelet.stop()
            shutil.rmtree(ROOT)

    def is_ready(self):
        try:
            self._get("/readyz")
        except ScriptError:
            return False
        return True

    def lists(self):
        self._require_agent()
        return dict(self.kubelet.lists)

    def admit(self, pod, resource, id):
        reply = self.kubelet.admit(pod, resource, id)
        folders = [mount for mount in reply["mounts"] if not mount["container_path"].startswith("/dev/.gate/")]
        return {given["container_path"]: given["host_path"] for given in folders or reply["devices"]}

    def end(self, pod):
        self.kubelet.finished.add(pod)

    def status(self):
        return json.loads(self._get("/devices"))

    def numbers(self, paths):
        """The major and minor number of the character device that each path leads to, or None."""
        numbers = (Path(path).stat().st_rdev if Path(path).is_char_device() else None for path in paths)
        return [number and (os.major(number), os.minor(number)) for number in numbers]

    def leads_to(self, path):
        """The file that the kernel finds at the end of a link; None if there is no link, or it is broken."""
        return os.path.realpath(path) if os.path.islink(path) and os.path.exists(path) else None

    def read(self, path, size):
        with open(path, "rb", buffering=0) as file:
            return file.read(size).hex()

    def _get(self, route):
        self._require_agent()
        return self.sh(f"nsenter -t {self.agent.pid} -n /busybox wget -qO- http://{ADDRESS}{route}")

    def _require_agent(self):
        if self.agent.poll() is not None:
            raise RuntimeError(f"the agent exited with status {self.agent.returncode}")


def serve():
    node = Node()
    (port,) = Path("/dev").glob("vport*p1")
    # A port can be opened only once.
    descriptor = os.open(port, os.O_RDWR)
    with open(descriptor) as calls, open(os.dup(descriptor), "w") as replies:
        print(json.dumps("ready"), file=replies, flush=True)
        for line in calls:
            function, arguments = json.loads(line)
            try:
                reply = json.dumps({"return": getattr(node, function)(*arguments)})
            except Exception:
                reply = json.dumps({"error": traceback.format_exc()})
            print(reply, file=replies, flush=True)


if __name__ == "__main__":
    serve()
