"""A node as users have it: Debian 13 in QEMU under software emulation, joined to the cluster of tests/e2e.

It has what a worker there lacks: its own kernel, systemd, udev, cgroup v2 with the systemd driver, AppArmor, and USB
devices that really come and go. `sh` and `qmp` are those of tests/guest, so that suite's `Hardware` plugs them in.
"""

import json
import shlex
import socket
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from tests.e2e import lab
from tests.e2e.lab import Cluster, Failed
from tests.stock.disk import make_disk, part

T = TypeVar("T")

# Its host name is "Stock". The addresses are those in etc/.
NAME, ADDRESS, PODS = "stock", "10.244.0.250", "10.244.10.0/24"
# Seconds. What takes the node 30 on a core of its own can take ten times that on a busy machine.
PATIENCE = 900

_TAP = f"""
    mkdir -p /dev/net && mknod /dev/net/tun c 10 200
    ip tuntap add {NAME} mode tap && ip link set {NAME} master cni0 up
    echo 1 >/proc/sys/net/ipv4/ip_forward
    ip route replace {PODS} via {ADDRESS}
"""
# One virtual CPU is faster than two. The IOMMU and the test card are for VFIO. The two CAN cards share a bus.
_QEMU = f"""
    qemu-system-x86_64 -accel tcg -cpu qemu64 -smp 1 -m 3072 -nodefaults -display none
    -machine q35 -device intel-iommu,intremap=on
    -device pci-testdev,addr=10.0,multifunction=on -device pci-testdev,addr=10.1
    -object can-bus,id=can -device kvaser_pci,canbus=can,addr=11.0 -device kvaser_pci,canbus=can,addr=12.0
    -drive file=disk,format=raw,if=virtio,cache=unsafe -device virtio-rng-pci
    -netdev tap,id=net,ifname={NAME},script=no,downscript=no -device virtio-net-pci,netdev=net,romfile=
    -device qemu-xhci,p2=8,p3=8 -audiodev wav,id=sound,path=sound.wav,out.frequency=48000
    -serial stdio -qmp unix:qmp,server=on,wait=off
"""
# Setting a timer is costly here, and Python's threads set one each millisecond that they wait for each other: hence
# highres=off. Without autosuspend=-1, a hub that is falling asleep can miss the device that QEMU plugs into it.
_KERNEL_ARGUMENTS = (
    "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 usbcore.autosuspend=-1 "
    "mitigations=off cryptomgr.notests highres=off tsc=reliable no_timer_check intel_iommu=on iommu=pt"
)
# One connection serves all commands, as a handshake takes the node seconds.
_SSH = """
    ssh -F none -i key -o LogLevel=error -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null
    -o ControlMaster=auto -o ControlPath=ssh -o ControlPersist=yes
"""


def until(condition: Callable[[], T], what: str) -> T:
    return lab.until(condition, what, PATIENCE, every=2)


class Stock:
    name = NAME

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.folder = cluster, cluster.folder / NAME
        # Put before a command, runs it in that folder on the first node, whose bridge the stock node is plugged into.
        self._beside = [*cluster.enter, "env", "-C", str(self.folder)]
        self._ssh = [*self._beside, *_SSH.split(), f"root@{ADDRESS}"]

    def sh(self, script: str, stdin: str = "") -> str:
        """Runs a script as root, and stops it at the first error."""
        return lab.call(*self._ssh, f"bash -ec {shlex.quote(script)}", input=stdin, timeout=PATIENCE).strip()

    def qmp(self, command: str, **arguments: Any) -> Any:
        with socket.socket(socket.AF_UNIX) as client, client.makefile() as lines:
            client.connect(str(self.folder / "qmp"))
            answers = (each for each in map(json.loads, lines) if "return" in each or "error" in each)
            for request in {"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments}:
                client.sendall(json.dumps(request).encode())
                answer = next(answers)
        if "error" in answer:
            raise Failed(f"QEMU refused {command} {arguments}: {answer['error']['desc']}")
        return answer["return"]

    def reboot(self) -> None:
        """In good order. QEMU's USB devices stay plugged in."""
        before = self._wait_ready()
        self.sh("systemd-run -q --on-active=1 --timer-property=AccuracySec=1 systemctl reboot")
        lab.call(*self._ssh, "-O", "exit")
        self._wait_ready(after=before)

    def logs(self) -> list[str]:
        """For `Cluster.report`."""
        journal = lab.call(*self._ssh, "journalctl -n 60 -o short-monotonic", check=False, timeout=PATIENCE)
        console = (self.folder / "console.log").read_text(errors="replace")
        return [f"the console of {NAME}:\n{console[-3000:]}", f"its journal:\n{journal}"]

    def _power_on(self) -> subprocess.Popen[bytes]:
        self.cluster.run("sh", "-ec", _TAP)
        system = part(self.cluster, "system")
        linux = ["-kernel", system / "vmlinuz", "-initrd", system / "initrd.img", "-append", _KERNEL_ARGUMENTS]
        with (self.folder / "console.log").open("wb") as log:
            command = [*self._beside, *_QEMU.split(), *linux]
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _wait_ready(self, after: str = "") -> str:
        """Waits until the node is Ready under another boot ID than this one, and returns the new one."""

        def ready() -> str:
            status = self.cluster.read(f"/api/v1/nodes/{NAME}")["status"]
            assert {"type": "Ready", "status": "True"}.items() <= status["conditions"][-1].items(), status["conditions"]
            assert status["nodeInfo"]["bootID"] != after, "still the last boot"
            return status["nodeInfo"]["bootID"]

        return until(ready, f"{NAME} to be Ready")


@contextmanager
def stock_node(cluster: Cluster, images: Iterable[str] = ()) -> Iterator[Stock]:
    """Boots the node, with these images of `install`'s beside the agent's slim one and busybox."""
    node = Stock(cluster)
    make_disk(cluster, node.folder, images)
    with node._power_on() as nsenter:
        qemu = lab.child_of(nsenter.pid)
        cluster.workers.append(node)
        try:
            node._wait_ready()
            yield node
        finally:
            cluster.workers.remove(node)
            lab.call("kill", "-KILL", str(qemu), check=False)
