"""The real nvidia-ml-py against the test library."""

import ast
import ctypes
import inspect
import re
import shutil

import pynvml
import pytest

from tests.support.kubelet import grpc
from tests.support.node import need, paths
from tests.support.nvml import SOURCE, Nvml, gpu, mig
from tests.support.waiting import until

WHOLE, MEMORY = "devic.es/nvidia", "devic.es/nvidia-mem"


@pytest.fixture
def nvml(node):
    need(shutil.which("gcc"), "gcc")
    for name in ("nvidia0", "nvidia1", "nvidiactl", "nvidia-uvm", "fuse"):
        node.mknod(f"/dev/{name}")
    node.pci("0000:02:00.0", "10de:27b8", numa_node=1)
    return Nvml(node.dir, gpu(0, "Tesla T4", 16), gpu(1, "NVIDIA L4", 24, nvenc=1, cc_major=8, cc_minor=9))


def start(node, nvml, *args):
    node.start("--nvidia-library", nvml.library, "--nvidia-recovery-seconds", "1", *args)


def reasons(node):
    return [device["reason"] for device in node.status()["devices"]]


def test_library_has_the_signatures_that_the_binding_calls(nvml):
    calls = {}
    for function in ast.parse(inspect.getsource(pynvml)).body:
        inner = [each for each in ast.walk(function) if isinstance(each, ast.Call) and isinstance(each.func, ast.Name)]
        names = [each.args[0].value for each in inner if each.func.id == "_nvmlGetFunctionPointer"]
        for name in names:
            calls.setdefault(name, set()).update(len(each.args) for each in inner if each.func.id == "fn")
    ours = {
        name: {text.count(",") + 1} for name, text in re.findall(r"^int (nvml\w+)\((.*?)\)", SOURCE.read_text(), re.M)
    }
    assert len(ours) > 15
    assert ours == {name: calls[name] for name in ours}
    memory, pci, event = pynvml.c_nvmlMemory_t, pynvml.nvmlPciInfo_t, pynvml.c_nvmlEventData_t
    layout = [ctypes.sizeof(memory), memory.total.offset]
    layout += [ctypes.sizeof(pci), pci.domain.offset, pci.bus.offset, pci.device.offset]
    layout += [ctypes.sizeof(event), event.device.offset, event.eventData.offset]
    assert list((ctypes.c_size_t * len(layout)).in_dll(ctypes.CDLL(nvml.library), "test_layout")) == layout


def test_whole_gpus_under_the_usual_name(node, nvml):
    node.at("/usr/lib/x86_64-linux-gnu/libcuda.so.1").touch()
    shutil.copy(nvml.library, node.at("/usr/lib64/libnvidia-ml.so.1"))
    node.start({"name": "nvidia.com/gpu", "preset": "nvidia"})
    until(lambda: len(node.kubelet.healthy("nvidia.com/gpu")) == 2 and node.kubelet.healthy("nvidia.com/gpu-nvenc"))
    second = node.status()["devices"][1]
    assert second["capabilities"] == ["24GiB", "L4", "cc-8.9", "nvenc", "whole"]
    assert second["attributes"].items() >= {"uuid": "GPU-1", "memoryMiB": "24576", "numaNode": "1"}.items()
    assert sorted(node.kubelet.numa["nvidia.com/gpu"].values()) == [[], [1]]
    reply = node.kubelet.admit("a", "nvidia.com/gpu-nvenc")
    assert [each["host_path"] for each in reply["devices"]] == ["/dev/nvidia1", "/dev/nvidiactl", "/dev/nvidia-uvm"]
    assert reply["mounts"][0]["container_path"] == "/usr/local/nvidia/lib64/libcuda.so.1"
    assert reply["envs"]["NVIDIA_VISIBLE_DEVICES"] == "GPU-1"


def test_shared_units_are_never_one_gpu_twice(node, nvml):
    start(node, nvml, {"preset": "nvidia", "count": 3})
    node.offers(nvidia=6)
    with pytest.raises(grpc.RpcError, match="same time-shared GPU twice"):
        node.kubelet.admit("a", WHOLE, size=3)
    assert node.kubelet.admit("b", WHOLE, size=2)["envs"]["NVIDIA_VISIBLE_DEVICES"] == "GPU-0,GPU-1"


def test_memory_comes_from_the_tightest_gpu_and_excludes_whole_use(node, nvml):
    kubelet = node.kubelet
    start(node, nvml, "--preset=nvidia", "--preset=nvidia-mem")
    node.offers(nvidia=2, **{"nvidia-mem": 40})
    whole_ids = kubelet.healthy(WHOLE)
    with pytest.raises(grpc.RpcError, match="must come from one GPU"):
        kubelet.admit("big", MEMORY, size=30)
    env = kubelet.admit("a", MEMORY, size=10)["envs"]
    assert (env["NVIDIA_VISIBLE_DEVICES"], env["GPU_MEMORY_GIB"], env["GPU_MEMORY_TOTAL_GIB"]) == ("GPU-0", "10", "16")
    node.offers(nvidia=1)
    with pytest.raises(grpc.RpcError, match=f"in use through {MEMORY}"):
        kubelet.allocate(WHOLE, *whole_ids - kubelet.healthy(WHOLE))
    assert kubelet.admit("b", WHOLE)["envs"]["NVIDIA_VISIBLE_DEVICES"] == "GPU-1"
    node.offers(nvidia=0, **{"nvidia-mem": 6})
    node.kill()
    start(node, nvml, "--preset=nvidia", "--preset=nvidia-mem")
    node.offers(nvidia=0, **{"nvidia-mem": 6})
    kubelet.finished.add("a")
    node.offers(nvidia=1, **{"nvidia-mem": 16})


def test_mig_instances_are_devices_of_their_own(node, nvml):
    nvml = Nvml(node.dir, gpu(0, "NVIDIA A30", 24, mig_mode=1), mig(0, 1, "1g.6gb", 6), mig(0, 3, "2g.12gb", 12))
    minors = {"gi1/access": 12, "gi1/ci0/access": 13, "gi3/access": 30, "gi3/ci0/access": 31}
    node.at("/proc/driver/nvidia-caps/mig-minors").write_text("".join(f"gpu0/{k} {v}\n" for k, v in minors.items()))
    for minor in minors.values():
        node.mknod(f"/dev/nvidia-caps/nvidia-cap{minor}")
    start(node, nvml, "--preset=nvidia", "--preset=nvidia-mem")
    node.offers(nvidia=2, **{"nvidia-mig-2g.12gb": 1, "nvidia-mem": 0})
    reply = node.kubelet.admit("a", "devic.es/nvidia-mig-2g.12gb")
    assert reply["envs"]["NVIDIA_VISIBLE_DEVICES"] == "MIG-0-3"
    assert reply["envs"]["DEVICES_NVIDIA"] == "/dev/nvidia0,/dev/nvidia-caps/nvidia-cap30,/dev/nvidia-caps/nvidia-cap31"
    node.offers(nvidia=1)


def test_xid_and_loss_affect_one_gpu_and_it_recovers(node, nvml):
    start(node, nvml, "--preset=nvidia")
    node.offers(nvidia=2)
    nvml.change(1, remap_pending=1)
    nvml.xid(1, 48)
    node.offers(nvidia=1)
    assert reasons(node)[0] is None
    assert "Xid 48" in reasons(node)[1]
    nvml.change(1, remap_pending=0)
    node.offers(nvidia=2)
    nvml.change(0, lost=1)
    node.offers(nvidia=1)
    assert "GPU is lost" in reasons(node)[0]
    nvml.change(0, lost=0)
    node.offers(nvidia=2)


@pytest.mark.parametrize(
    ("code", "reason"), [(9, "Driver Not Loaded"), (18, "reboot"), (None, "no NVIDIA driver"), (0, "no GPU")]
)
def test_failure_is_a_reason_under_skipped(node, nvml, code, reason):
    Nvml(node.dir).set(init_error=code or 0)
    library = node.dir / "absent.so" if code is None else nvml.library
    status = node.discover("--nvidia-library", library, "--preset=nvidia", "--preset=fuse")
    assert reason in status["skipped"][0]["reason"]
    assert [device["resource"] for device in status["devices"]] == ["devic.es/fuse"]


def test_hang_affects_nothing_else_and_is_recovered_from(node, nvml):
    nvml.set(hang=1)
    start(node, nvml, "--preset=nvidia", paths("late", "/dev/late"))
    node.mknod("/dev/late")
    node.offers(nvidia=0, late=1)
    until(lambda: "did not answer" in node.skipped(), 40)
    nvml.set(hang=0)
    node.offers(nvidia=2)
