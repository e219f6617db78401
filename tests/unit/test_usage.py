"""From a made-up /proc and sysfs to counters and loads, on a clock of the test's own."""

import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from agent.model.view import NodeView
from agent.usage import metrics, processes
from agent.usage.accounts import Accounts
from agent.usage.survey import Survey
from tests.support.gpu_use import OTHER, UID, end, gpu, i915, process, series, write
from tests.support.host import REAL_NODES, Host
from tests.support.needs import need
from tests.support.sample_views import device, holder

MIB = 2**20
HOLDER = holder("jellyfin", namespace="media", pod_uid=UID)


def offered(*numbers, resource="devic.es/gpu", claims=(HOLDER,)):
    return replace(device(), resource=resource, numbers=numbers or ("226:128",), claims=claims)


class Rig(Host):
    def __init__(self, folder):
        super().__init__(folder)
        self.at("/proc/1/fd").mkdir()
        self.devices, self.now = [offered()], 0
        self.restart()

    def restart(self):
        self._survey, self._accounts = Survey(str(self.root), f"{self.root}/proc"), Accounts()

    def read(self, after=10):
        """Returns the first GPU."""
        self.now += after
        reading = self._survey.take(NodeView(devices=tuple(self.devices)), {})
        self.usage = self._accounts.add(replace(reading, at=self.now))
        return self.usage.gpus[0]

    def series(self, name, *by):
        return series(metrics.render(self.usage, is_current=True).decode(), name, *by)

    def busy(self):
        self.read()
        return self.series("busy_seconds_total", "pod")


@pytest.fixture
def rig(tmp_path):
    need(REAL_NODES, "the right to make device nodes")
    return Rig(tmp_path)


def keys(text):
    """ "a=1, b=2 ns" as the lines of fdinfo."""
    return "\n".join("drm-" + each.replace("=", ":\t") for each in f"client-id=7, {text}".split(", "))


@pytest.mark.parametrize(
    ("driver", "fdinfo", "seconds", "mib"),
    [
        (
            "i915",
            keys(
                "engine-render=1000000000 ns, engine-video=6000000000 ns, engine-capacity-video=2, "
                "total-system0=9 MiB, resident-system0=2048 KiB, shared-system0=1 MiB, resident-local0=1048576"
            ),
            {"render": 1, "video": 3},
            3,
        ),
        (
            "amdgpu",
            keys(
                "engine-gfx=1000000000 ns, engine-dec=2000000000 ns, engine-enc=3000000000 ns, engine-dma=0 ns, "
                "memory-vram=4096 KiB, resident-vram=4 MiB, memory-gtt=1024 KiB"
            ),
            {"render": 1, "video": 5, "copy": 0},
            5,
        ),
        (
            "v3d",
            keys("engine-bin=1000000000 ns, engine-render=2000000000 ns, engine-csd=0 ns, total-memory=2 MiB").replace(
                ":\t", ": \t"
            ),
            {"tiler": 1, "render": 2, "compute": 0},
            2,
        ),
        (
            "panfrost",
            keys("engine-fragment=2000000000 ns, cycles-fragment=99, engine-vertex-tiler=0 ns, resident-memory=1 MiB"),
            {"render": 2, "tiler": 0},
            1,
        ),
        ("panthor", keys("engine-panthor=2000000000 ns, resident-memory=1 MiB"), {"render": 2}, 1),
        ("msm", keys("engine-gpu=2000000000 ns, cycles-gpu=5, maxfreq-gpu=800 Hz"), {"render": 2}, None),
        ("i915", keys("engine-video=-1 ns, engine-copy=x, resident-system0=1 TiB, engine-\xff=1 ns"), {}, None),
        ("vgem", "", {}, None),
    ],
)
def test_each_drivers_words(rig, driver, fdinfo, seconds, mib):
    gpu(rig, driver)
    process(rig, 700, fdinfo)
    rig.read()
    assert rig.series("busy_seconds_total", "engine") == seconds
    assert rig.series("memory_bytes", "namespace", "pod") == ({"media/jellyfin": mib * MIB} if mib else {})
    assert rig.series("processes", "pod") == {"jellyfin": 1}
    assert rig.read().load == dict.fromkeys(seconds, 0)


def test_a_client_counts_once_and_a_counter_never_falls(rig):
    gpu(rig, "i915")
    process(rig, 700, i915(2), fds=(5, 6))
    process(rig, 701, i915(2))
    assert rig.busy() == {"jellyfin": 2}
    assert rig.series("memory_bytes", "pod") == {"jellyfin": 64 * MIB}
    end(rig, 700)
    for fdinfo, total in ((i915(1), 2), ("", 2), (i915(3), 3), (i915(4, client=8), 7)):
        process(rig, 701, fdinfo)
        assert rig.busy() == {"jellyfin": total}
    assert rig.usage.gpus[0].load == rig.usage.gpus[0].pods[0].load == {"video": 0.4}
    end(rig, 701)
    assert rig.busy() == {"jellyfin": 7}
    assert (rig.usage.gpus[0].load, rig.series("memory_bytes")) == ({"video": 0}, {})
    # A StatefulSet's next pod.
    rig.devices = [offered(claims=(replace(HOLDER, pod_uid=OTHER),))]
    process(rig, 702, i915(1, client=9), pod=OTHER)
    rig.read(after=3600)
    assert rig.busy() == {"jellyfin": 8}
    end(rig, 702)
    rig.devices = [offered(claims=())]
    assert rig.busy() == {"jellyfin": 8}
    assert rig.read(after=3600).pods == ()


def test_a_new_agent_does_not_count_again_what_came_before_it(rig):
    gpu(rig, "i915")
    process(rig, 700, i915(500))
    write(rig, "/proc/700/stat", "700 (a) b) S" + " 0" * 30)
    assert rig.busy() == {"jellyfin": 0}
    process(rig, 700, i915(503))
    assert rig.busy() == {"jellyfin": 3}


def test_xe_counts_cycles_and_is_left_asleep(rig):
    folder = gpu(rig, "xe")

    def at(cycles, clock):
        text = f"cycles-vcs={cycles}, total-cycles-vcs={clock}, engine-capacity-vcs=2, total-vram0=8 MiB"
        process(rig, 700, keys(text))
        return rig.busy()["jellyfin"]

    assert [at(900, 5000), at(1900, 6000)] == [0, 5]
    assert rig.series("memory_bytes", "pod") == {"jellyfin": 8 * MIB}
    write(rig, f"{folder}/power/runtime_status", "suspended")
    write(rig, f"{folder}/hwmon/hwmon2/temp2_input", 40000)
    assert at(2300, 7000) == 5
    assert (rig.usage.gpus[0].load, rig.usage.gpus[0].celsius) == ({"video": 0}, None)
    write(rig, f"{folder}/power/runtime_status", "active")
    # Its clock may begin again.
    assert [at(2300, 7000), at(2300, 100), at(2500, 1100)] == [7, 7, 8]
    assert rig.usage.gpus[0].celsius == 40


@pytest.mark.parametrize(("driver", "profiling", "advice"), [("panfrost", 0, 1), ("panthor", 0, 3), ("panthor", 1, 3)])
def test_mali_without_profiling_has_no_times(rig, driver, profiling, advice):
    folder = gpu(rig, driver, profiling=profiling)
    process(rig, 700, keys("engine-fragment=0 ns, resident-memory=1 MiB"))
    assert rig.busy() == {}
    use = rig.read()
    assert (use.load, use.memory_bytes) == ({}, MIB)
    assert f"write {advice} to {folder}/profiling" in use.note


def test_what_sysfs_says_of_the_device(rig):
    chip = {"hwmon__hwmon3__temp1_input": 54000, "hwmon__hwmon3__power1_average": 31_000_000}
    gpu(rig, "amdgpu", gpu_busy_percent=37, mem_info_vram_used=MIB, mem_info_vram_total=8 * MIB, **chip)
    arc = gpu(rig, "i915", 1, hwmon__hwmon4__energy1_input=5_000_000)
    pi = gpu(rig, "v3d", 2, gpu_stats="queue\ttimestamp\tjobs\truntime\nrender\t1\t1\t7000000000")
    gpu(rig, "vgem", 3)
    npu = rig.pci("0000:09:0b.0", "8086:7d1d", "intel_vpu")
    rig.child(npu, "accel", "accel/accel0", numbers=(261, 0))
    write(rig, f"{npu}/npu_busy_time_us", 4_000_000)
    rig.devices = [offered("226:128", "226:129", "226:130", "226:131"), offered("261:0", resource="devic.es/npu")]
    rig.read()
    write(rig, f"{arc}/hwmon/hwmon4/energy1_input", 205_000_000)
    write(rig, f"{pi}/gpu_stats", "queue\ttimestamp\tjobs\truntime\nrender\t2\t2\t9000000000")
    write(rig, f"{npu}/npu_busy_time_us", 9_000_000)
    rig.read()
    assert [(each.load, each.memory_bytes, each.celsius, each.watts) for each in rig.usage.gpus] == [
        ({"render": 0.37}, MIB, 54, 31),
        ({"render": 0}, None, None, 20),
        ({"render": 0.2}, None, None, None),
        ({}, None, None, None),
        ({"compute": 0.5}, None, None, None),
    ]
    assert rig.series("device_busy_seconds_total", "gpu") == {"0000:02:02.0": 2, "0000:09:0b.0": 5}
    assert rig.series("device_memory_size_bytes", "gpu") == {"0000:00:02.0": 8 * MIB}


@pytest.mark.parametrize("in_fdinfo", [0, 100])
def test_rocm_memory_counts_once(rig, in_fdinfo):
    gpu(rig, "amdgpu")
    rig.kfd(128)
    write(rig, "/sys/class/kfd/kfd/topology/nodes/1/gpu_id", 1001)
    write(rig, "/sys/class/kfd/kfd/proc/700/vram_1001", 100 * MIB)
    process(rig, 700, keys(f"resident-vram={in_fdinfo} MiB, resident-gtt=2 MiB"))
    assert rig.read().pods[0].memory_bytes == 102 * MIB


def test_whose_process_it_is(rig):
    gpu(rig, "i915")
    rig.devices = [offered(resource="devic.es/a", claims=()), offered()]
    rig.at(f"/proc/1/root/var/log/pods/home_frigate_{OTHER}").mkdir()
    static = "ab" * 16
    for pid in range(1, 6):
        process(rig, pid, i915(pid, client=pid), pod="", node="/dev/dri/card0")
    write(rig, "/proc/2/cgroup", f"3:cpu:/kubepods/burstable/pod{UID}/1f\n0::/")
    write(rig, "/proc/3/mountinfo", f"9 8 8:1 /var/lib/kubelet/pods/{OTHER}/etc-hosts /etc/hosts rw - ext4 /dev/a rw")
    write(rig, "/proc/4/cgroup", f"0::/../../pod{static}/1f")
    rig.read()
    assert rig.series("busy_seconds_total", "resource", "namespace", "pod") == {
        "devic.es/gpu/media/jellyfin": 2,
        "devic.es/a/home/frigate": 3,
        f"devic.es/a//{static}": 4,
        "devic.es/a//(host)": 6,
    }


def test_on_a_busy_node_holders_are_seen_at_once_and_others_in_turn(rig, monkeypatch):
    monkeypatch.setattr(processes, "_BUDGET", 20)
    gpu(rig, "i915")
    rig.mknod("/dev/null", 1, 3)
    for pid in range(10, 30):
        process(rig, pid, pod=UID if pid == 29 else "", node="/dev/null")
    rig.read()
    for pid in (28, 29):
        process(rig, pid, i915(1, client=pid), pod=UID if pid == 29 else "", fds=(6,))
    assert rig.busy() == {"jellyfin": 1}
    assert [rig.busy() for _ in range(8)][-1] == {"jellyfin": 1, "(host)": 1}


def test_without_the_hosts_processes_the_load_is_not_zero_but_unknown(rig):
    gpu(rig, "i915")
    rig.at("/proc/self").symlink_to("1")
    rig.read()
    assert (rig.read().load, rig.series("processes")) == ({}, {})
    assert "--proc-dir" in rig.usage.problems[0]


def test_a_real_process_with_the_node_at_a_path_of_its_own(rig):
    rig.mknod("/graphics", 226, 200)
    node = os.open(rig.at("/graphics"), os.O_PATH)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, pass_fds=[node]) as child:
        os.close(node)
        found = processes.Processes("/proc").with_gpus((), {str(rig.at("/graphics"))})
        child.communicate(b"\n")
    assert found[child.pid] == {str(node): "226:200"}
