"""Further nodes for the cluster, which can lose power. A test gets them from the `workers` fixture.

    gpu, empty = workers.add(lambda node: node.gpu(128, ["VAProfileH264High"]), None)
    install(cluster)
    ready_agent(cluster, node=gpu.name)
    gpu.reboot()

The chart's DaemonSet runs on the first node too, unless its values have `nodeSelector=ON_WORKERS`.
"""

import os
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

from tests.e2e.image_chart import preload_images, uninstall
from tests.e2e.lab import SCRATCH, Cluster, Machine, call, child_of, until
from tests.support.host import Host

SCRIPT = Path(__file__).with_name("worker")
ON_WORKERS = {"lab.local/worker": "true"}
# An agent with this --host-root sees the worker's real /dev, and the sysfs that `Worker.host` makes up.
HOST_ROOT = f"{SCRATCH}/host"

Setup = Callable[["Worker"], object]


class Worker(Machine):
    """Only its disk outlasts a boot, with the kubelet's folder and the images. /dev and /run start afresh."""

    # For USB and PCI devices that can be plugged in and out. See HOST_ROOT.
    host: Host

    def __init__(self, cluster: Cluster, number: int, setup: Setup | None) -> None:
        super().__init__(f"w{number}", cluster.folder / f"w{number}", cluster.env)
        # Called at each boot before the kubelet starts, to plug in devices and start host services.
        self.setup = setup
        self._cluster, self._number = cluster, number
        self._boot: subprocess.Popen[bytes] | None = None

    def power_on(self) -> None:
        """Returns as the kubelet starts."""
        command = [*self._cluster.enter, SCRIPT, "boot", str(self._number)]
        with (self.folder / "node.log").open("ab") as log:
            self._boot = subprocess.Popen(command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        script = child_of(self._boot.pid)
        # The script has other children before it becomes unshare.
        until(lambda: Path(f"/proc/{script}/comm").read_text() == "unshare\n", f"{self.name} to start", every=0.02)
        self.pid = child_of(script)
        until(self.path("/run/booted").exists, f"{self.name} to boot; see {self.folder}/node.log", every=0.02)
        self.host = Host(self.path(SCRATCH))
        self.run("mount", "--bind", "/dev", f"{HOST_ROOT}/dev")
        self.adopt_sysfs(HOST_ROOT)
        if self.setup:
            self.setup(self)
        self.path("/run/start-kubelet").touch()

    def wait_ready(self) -> None:
        """Waits until the kubelet has reported this boot."""
        wanted = (self.folder / "boot_id").read_text().strip() + " True"
        shown = 'jsonpath={.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}'
        until(lambda: self._cluster.kubectl("get", "node", self.name, "-o", shown) == wanted, f"{self.name} Ready")

    def power_off(self) -> None:
        """Every process ends at once, with no chance to tidy up."""
        if self._boot and self._boot.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
            self._boot.wait(60)
        for agent in self.agents:
            agent.kill()

    def reboot(self) -> None:
        self.power_off()
        self.power_on()
        self.wait_ready()


class Workers:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._added: list[Worker] = []

    def add(self, *setups: Setup | None, images: bool = True) -> list[Worker]:
        """Boots a worker for each setup, and waits until all are Ready. Without `images` they cannot run the chart."""
        new = [Worker(self._cluster, number, setup) for number, setup in enumerate(setups, len(self._added) + 1)]
        for worker in new:
            self._added.append(worker)
            self._cluster.workers.append(worker)
            worker.folder.mkdir()
            if images:
                preload_images(self._cluster, worker)
            worker.power_on()
        for worker in new:
            worker.wait_ready()
            self._cluster.kubectl("label", "node", worker.name, *map("=".join, ON_WORKERS.items()))
        return new

    def close(self) -> None:
        """Removes the workers with their pods, and the chart."""
        cluster = self._cluster
        for worker in self._added:
            worker.power_off()
            cluster.workers.remove(worker)
            cluster.kubectl("delete", "node", worker.name, "--ignore-not-found")
            cluster.kubectl("delete", "pods", "-A", f"--field-selector=spec.nodeName={worker.name}", "--force")
            call("rm", "-rf", "--one-file-system", worker.folder)
        uninstall(cluster)
