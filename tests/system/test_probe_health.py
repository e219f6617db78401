"""A device that stops working after its first probe, and what makes the agent look again."""

import errno
import fcntl
import signal
import socket
import subprocess
import sys

import pytest

from agent.discovery import wedges
from agent.discovery.reads import TimedReads
from agent.host.root import HostRoot
from agent.model.device import Device, Node
from agent.model.facts import Entry, SysDir
from tests.support.host import Host, vainfo_output
from tests.support.needs import need_root
from tests.support.node import paths
from tests.support.waiting import until

DRI, DECODE = "devic.es/dri", "devic.es/dri-VAProfileH264High-decode"
# The kernel passes what is sent to it as a uevent on to the listeners in the sender's network namespace alone.
SEND_UEVENT = """
import socket, struct, sys
text = "".join(f"{word}\\0" for word in sys.argv[1:]).encode()
with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15) as kernel:
    kernel.sendto(struct.pack("=IHHII", 16 + len(text), 16, 1, 0, 0) + text, (0, 0))
"""


class Gpu:
    """Its vainfo counts its runs, and fails while `broken` exists."""

    def __init__(self, node, number=0):
        self.broken, self._runs = node.dir / f"broken{number}", node.dir / f"runs{number}"
        self._runs.touch()
        fail = f"[ ! -e {self.broken} ] || {{ echo vaInitialize failed >&2; exit 3; }}"
        node.vainfo(128 + number, script=f"echo >>{self._runs}\n{fail}\necho '{vainfo_output('H264High:VLD')}'")
        self.folder = node.pci(f"0000:0{number + 1}:00.0", "8086:56a5", "i915")
        node.drm(self.folder, number)

    @property
    def runs(self):
        return len(self._runs.read_text())


def dri(**probe):
    return paths("dri", "/dev/dri/renderD*", count=2, probes=[{"name": "vaapi", **probe}], require=["vaapi"])


def send_uevent(node, action, folder, *properties):
    path = folder.removeprefix("/sys")
    words = [f"{action}@{path}", f"ACTION={action}", f"DEVPATH={path}", *properties]
    enter = ["nsenter", "--net", "--target", str(node.agent.pid)]
    subprocess.run([*enter, sys.executable, "-c", SEND_UEVENT, *words], check=True)


def healths(node, name=DRI):
    return sorted(node.kubelet.lists.get(name, {}).values())


def test_gpu_that_breaks_is_unhealthy_with_the_error_and_returns_by_itself(node):
    gpu = Gpu(node)
    node.start(dri(every=1))
    node.offers(dri=2)
    ids = node.kubelet.healthy(DRI)
    node.kubelet.admit("a", DRI)
    gpu.broken.touch()
    until(lambda: healths(node) == ["Unhealthy"] * 2 and set(healths(node, DECODE)) == {"Unhealthy"})
    (device,) = node.status()["devices"]
    assert device["health"] == "Unhealthy"
    assert "vaInitialize failed" in device["reason"]
    gpu.broken.unlink()
    until(lambda: node.kubelet.healthy(DRI) == ids)
    until(lambda: [claim["pod"] for claim in node.claims()], equals=["a"])


def test_one_failed_run_sends_the_kubelet_nothing(node):
    gpu = Gpu(node)
    node.start(dri(every=1))
    node.offers(dri=2, **{"dri-VAProfileH264High-decode": 2})
    updates, runs = node.kubelet.updates[DRI], gpu.runs
    works = node.program("works", (node.bin / "renderD128").read_text())
    node.vainfo(128, script=f"mkdir {node.dir}/failed 2>/dev/null && exit 3; exec {works}")
    until(lambda: (node.dir / "failed").exists() and gpu.runs >= runs + 3)
    assert node.kubelet.updates[DRI] == updates


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.slow
def test_broken_gpu_stays_unhealthy_when_its_pod_is_deleted(node, restart):
    gpu = Gpu(node)
    node.start(dri(every=1))
    node.offers(dri=2)
    node.kubelet.admit("a", DRI)
    if restart:
        node.kill()
    gpu.broken.touch()
    if restart:
        node.start(dri(every=1))
    until(lambda: set(healths(node)) == {"Unhealthy"})
    node.kubelet.finished.add("a")
    until(lambda: not node.claims())
    runs = gpu.runs
    until(lambda: node.kubelet.healthy(DRI) or gpu.runs >= runs + 2)
    assert not node.kubelet.healthy(DRI)
    gpu.broken.unlink()
    node.offers(dri=2)


def test_sighup_probes_again(node):
    gpu = Gpu(node)
    node.start(dri(every=0))
    node.offers(dri=2)
    node.status()
    gpu.broken.touch()
    node.agent.send_signal(signal.SIGHUP)
    until(lambda: healths(node) == ["Unhealthy"] * 2)


@pytest.mark.parametrize(
    ("action", "below", "properties"),
    [
        pytest.param("bind", "", ["SUBSYSTEM=pci", "DRIVER=i915"], id="rebind"),
        # The kernel names the card node, which this resource does not have.
        pytest.param("change", "/drm/card0", ["SUBSYSTEM=drm", "DEVNAME=dri/card0", "WEDGED=rebind"], id="wedged"),
    ],
)
def test_drivers_uevent_probes_that_gpu_again(node, action, below, properties):
    need_root()
    gpu, other = Gpu(node), Gpu(node, 1)
    node.start(dri(every=0), "--listen=", launcher=["unshare", "--net"])
    node.offers(dri=4)
    gpu.broken.touch()

    def is_probed_after_uevent():
        """The agent may not be listening yet."""
        send_uevent(node, action, gpu.folder + below, *properties)
        return gpu.runs > 1

    until(is_probed_after_uevent)
    node.offers(dri=2)
    assert other.runs == 1


def test_wedge_lasts_until_the_next_bind_also_with_no_probe(node):
    need_root()
    first, second = Gpu(node), Gpu(node, 1)
    resources = paths("dri", "/dev/dri/renderD*"), paths("all", "/dev/dri")
    node.start(*resources, "--listen=", launcher=["unshare", "--net"])
    node.offers(dri=2, all=1)

    def wedge(gpu, card, methods):
        send_uevent(node, "change", f"{gpu.folder}/drm/card{card}", "SUBSYSTEM=drm", f"WEDGED={methods}")

    # The agent may not be listening yet.
    until(lambda: wedge(second, 1, "none") or wedge(first, 0, "rebind,bus-reset") or "Unhealthy" in healths(node))
    node.offers(dri=1, all=1)
    wedge(second, 1, "unknown")
    node.offers(dri=0, all=0)
    send_uevent(node, "bind", first.folder, "SUBSYSTEM=pci")
    node.offers(dri=1, all=1)


@pytest.mark.parametrize(
    ("driver", "error", "is_wedged"),
    [
        ("i915", errno.EIO, True),
        ("xe", errno.ECANCELED, True),
        ("i915", errno.EACCES, False),
        ("amdgpu", errno.EIO, False),
    ],
)
def test_only_the_drivers_own_word_for_it_is_a_wedge(tmp_path, monkeypatch, driver, error, is_wedged):
    asked = []

    def refuse(*request):
        asked.append(request)
        raise OSError(error, "refused")

    monkeypatch.setattr(fcntl, "ioctl", refuse)
    host, reads = Host(tmp_path), TimedReads()
    host.at("/dev/renderD128").touch()
    host.at("/sys/gpu/power/runtime_status").write_text("suspended\n")
    chain = (SysDir("/sys/gpu/drm/renderD128"), SysDir("/sys/gpu", driver=driver))
    nodes = (Node(Entry("/dev/renderD128", "/dev/renderD128", "char", chain=chain), "/dev/renderD128"),)
    monkeypatch.setattr(wedges, "_SECONDS_IF_ASLEEP", float("inf"))
    for _ in range(2):
        reads.begin(afresh=True)
        device = Device(seed="", slots=1, group=0, nodes=nodes)
        device = wedges.with_wedges(device, HostRoot(str(host.root)), {}, reads)
        assert (bool(device.fault), device.doubt) == (is_wedged, "")
    # A GPU that sleeps is not woken again, and other drivers have other meanings for these requests.
    assert len(asked) == (driver != "amdgpu")


def test_systemd_is_told_after_the_probes_with_no_kubelet_yet(node):
    node.kubelet.stop()
    started, release = node.dir / "started", node.dir / "release"
    node.gpu(128, script=f"touch {started}; until [ -e {release} ]; do sleep 0.05; done")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(node.dir / "notify"))
        systemd.settimeout(15)
        node.start(dri(), env={"NOTIFY_SOCKET": systemd.getsockname(), "WATCHDOG_USEC": "300000"})
        until(started.exists)
        # The watchdog's messages show that the agent is in touch meanwhile.
        assert {systemd.recv(100) for _ in range(5)} == {b"WATCHDOG=1"}
        release.touch()
        until(lambda: systemd.recv(100) == b"READY=1", 10)


def test_holder_keeps_a_device_that_a_new_agent_no_longer_counts(node):
    """As when a scaler, once offered as a codec, is held through an upgrade."""
    node.mknod("/dev/video0")
    node.start(paths("codec", "/dev/video*", count=2, probes=[{"command": ["echo", "m2m"]}], require=["m2m"]))
    node.offers(codec=2)
    before = node.kubelet.admit("a", "devic.es/codec")
    node.kill()
    node.start(paths("codec", "/dev/video*", count=2, probes=[{"command": ["echo", "m2m"]}], require=["codec"]))
    until(lambda: "lacks the required codec" in node.skipped())
    until(lambda: node.kubelet.lists.get("devic.es/codec") == {before["ids"][0]: "Healthy"})
    until(lambda: [claim["pod"] for claim in node.claims()], equals=["a"])
    node.kubelet.finished.add("a")
    until(lambda: not node.kubelet.healthy("devic.es/codec"))
