"""The real nvidia-ml-py against the test library."""

import ast
import ctypes
import inspect
import re
import shutil
from pathlib import Path

import pynvml
import pytest

from agent.host.root import HostRoot
from agent.model.facts import Gpu
from agent.nvidia import driver
from agent.nvidia.reading import Health, Reading
from tests.support.host import Host
from tests.support.kubelet import grpc
from tests.support.needs import need
from tests.support.node import paths
from tests.support.nvml import SOURCE, Nvml, gpu, mig
from tests.support.processes import children_of
from tests.support.waiting import until

WHOLE, MEMORY = "devic.es/nvidia", "devic.es/nvidia-mem"
LADDER = [f"min-{step}GiB" for step in (4, 6, 8, 10, 12, 16, 20, 24)]
OPERATOR = "/run/nvidia/driver"


@pytest.fixture
def nvml(node):
    need(shutil.which("gcc"), "gcc")
    for name in ("nvidia0", "nvidia1", "nvidiactl", "nvidia-uvm", "fuse"):
        node.mknod(f"/dev/{name}")
    node.pci("0000:02:00.0", "10de:27b8", numa_node=1)
    return Nvml(node.dir, gpu(0, "Tesla T4", 16), gpu(1, "NVIDIA L4", 24, nvenc=3, cc_major=8, cc_minor=9))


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
    layout += [event.gpuInstanceId.offset, event.computeInstanceId.offset]
    field = pynvml.c_nvmlFieldValue_t
    layout += [ctypes.sizeof(field), field.nvmlReturn.offset, field.value.offset]
    assert list((ctypes.c_size_t * len(layout)).in_dll(ctypes.CDLL(nvml.library), "test_layout")) == layout


def test_whole_gpus_under_the_usual_name(node, nvml):
    node.at("/usr/lib/x86_64-linux-gnu/libcuda.so.1").touch()
    shutil.copy(nvml.library, node.at("/usr/lib64/libnvidia-ml.so.1"))
    node.start({"name": "nvidia.com/gpu", "preset": "nvidia"})
    until(lambda: len(node.kubelet.healthy("nvidia.com/gpu")) == 2 and node.kubelet.healthy("nvidia.com/gpu-nvenc"))
    second = node.status()["devices"][1]
    at_least = [*LADDER, "cuda-11", "cuda-12", *(f"min-cc-{step}" for step in (6.0, 7.0, 7.5, 8.0, 8.6, 8.9))]
    encoders = ["nvenc", "nvenc-h264", "nvenc-hevc", "nvenc-av1"]
    assert second["capabilities"] == sorted(["24GiB", "L4", "cc-8.9", "whole", *at_least, *encoders])
    assert second["attributes"].items() >= {"driverVersion": "570.1", "cudaVersion": "12.8"}.items()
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
    nvml.change(0, remap_pending=1)
    nvml.xid(0, 94, instance=3)
    until(lambda: [bool(reason) for reason in reasons(node)] == [False, True])
    nvml.xid(0, 95)
    until(lambda: all("Xid 95" in str(reason) for reason in reasons(node)))


@pytest.mark.slow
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
    ("code", "reason", "remedy"),
    [
        (9, "Driver Not Loaded", "modprobe"),
        (18, "mismatch", "reboot"),
        (None, "no NVIDIA driver", "hostRoot"),
        (0, "no GPU", "nvidia-smi"),
    ],
)
def test_failure_is_a_reason_under_skipped(node, nvml, code, reason, remedy):
    Nvml(node.dir).set(init_error=code or 0)
    library = node.dir / "absent.so" if code is None else nvml.library
    status = node.discover("--nvidia-library", library, "--preset=nvidia", "--preset=fuse")
    assert reason in status["skipped"][0]["reason"]
    assert remedy in status["skipped"][0]["remedy"]
    assert [device["resource"] for device in status["devices"]] == ["devic.es/fuse"]


@pytest.mark.slow
def test_hang_affects_nothing_else_and_is_recovered_from(node, nvml):
    nvml.set(hang=1)
    start(node, nvml, "--preset=nvidia", paths("late", "/dev/late"))
    node.mknod("/dev/late")
    node.offers(nvidia=0, late=1)
    until(lambda: "did not answer" in node.skipped(), 40)
    nvml.set(hang=0)
    node.offers(nvidia=2)


@pytest.mark.parametrize("held", [False, True])
def test_child_ends_when_a_reload_removes_nvidia_and_no_pod_holds_a_gpu(node, nvml, held):
    config = node.dir / "config.yaml"
    config.write_text("presets: [fuse, nvidia]")
    start(node, nvml, "--config", config)
    node.offers(nvidia=2)
    (reader,) = (pid for pid in children_of(node.agent.pid) if "_nvml" in Path(f"/proc/{pid}/cmdline").read_text())
    if held:
        node.kubelet.admit("a", WHOLE)
    else:
        nvml.set(hang=1)
    config.write_text("presets: [fuse]")
    if held:
        until(lambda: "removed from the config" in node.skipped())
        assert reader in children_of(node.agent.pid)
        node.kubelet.finished.add("a")
    node.offers(nvidia=None)
    until(lambda: not children_of(node.agent.pid))
    nvml.set(hang=0)
    config.write_text("presets: [fuse, nvidia]")
    node.offers(nvidia=2)


def install(node, nvml, folder, version="570.1", names=("libnvidia-ml", "libcuda")):
    for name in names:
        shutil.copy(nvml.library, node.at(f"{folder}/{name}.so.{version}"))
        node.at(f"{folder}/{name}.so.1").symlink_to(f"{name}.so.{version}")


def given(node, *args):
    """The host path of each file and node that a pod gets, by its path in the container."""
    node.start("--preset=nvidia", *args)
    node.offers(nvidia=2)
    reply = node.kubelet.admit("a", WHOLE)
    return {each["container_path"]: each["host_path"] for each in reply["mounts"] + reply["devices"]}


@pytest.mark.parametrize(
    ("libraries", "programs"),
    [
        pytest.param("/usr/lib/x86_64-linux-gnu", "/usr/bin", id="Ubuntu"),
        pytest.param("/usr/lib64", "/usr/bin", id="Fedora"),
        pytest.param("/usr/local/lib", "/usr/local/bin", id="Talos"),
        pytest.param("/usr/local/glibc/usr/lib", "/usr/local/bin", id="older Talos"),
        pytest.param("/home/kubernetes/bin/nvidia/lib64", "/home/kubernetes/bin/nvidia/bin", id="GKE"),
        pytest.param(f"{OPERATOR}/usr/lib64", f"{OPERATOR}/usr/bin", id="GPU operator"),
    ],
)
def test_everything_comes_from_the_one_driver_and_nothing_is_32_bit(node, nvml, libraries, programs):
    install(node, nvml, libraries)
    node.at(f"{programs}/nvidia-smi").touch()
    for name in ("libnvidia-ml.so.1", "libcuda.so.1", "libnvcuvid.so.1"):
        node.at(f"/usr/lib/i386-linux-gnu/{name}").write_bytes(b"\x7fELF\x01\x01\x01".ljust(64, b"\0"))
    files = {inner: outer for inner, outer in given(node).items() if not inner.startswith("/dev/")}
    names = [f"{name}.so.{version}" for name in ("libcuda", "libnvidia-ml") for version in ("1", "570.1")]
    wanted = {
        f"{folder}/{name}": f"{libraries}/{name}"
        for folder in ("/usr/local/nvidia/lib64", "/usr/lib")
        for name in names
    }
    assert files == wanted | {"/usr/local/nvidia/bin/nvidia-smi": f"{programs}/nvidia-smi"}
    assert node.skipped() == ""


def test_debians_alternatives_lead_to_the_rest(node, nvml):
    current = "/usr/lib/x86_64-linux-gnu/nvidia/current"
    install(node, nvml, current)
    node.link("/etc/alternatives/nvidia--libnvidia-ml.so.1", f"{current}/libnvidia-ml.so.1")
    node.at("/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1").symlink_to("/etc/alternatives/nvidia--libnvidia-ml.so.1")
    assert given(node)["/usr/lib/libcuda.so.1"] == f"{current}/libcuda.so.1"


def test_of_two_installs_the_loaded_one_is_taken_with_its_nodes(node, nvml):
    install(node, nvml, "/usr/lib64", "535.2")
    install(node, nvml, f"{OPERATOR}/usr/lib64")
    node.at("/sys/module/nvidia/version").write_text("570.1\n")
    for name in ("nvidia0", "nvidia1", "nvidia-uvm"):
        node.at(f"/dev/{name}").rename(node.at(f"{OPERATOR}/dev/{name}"))
    files = given(node)
    assert {inner for inner, outer in files.items() if not outer.startswith(OPERATOR)} == {"/dev/nvidiactl"}
    assert {"/dev/nvidia-uvm", "/usr/lib/libcuda.so.570.1"} < files.keys()


def test_named_library_brings_the_files_beside_it(node, nvml):
    install(node, nvml, "/usr/lib64", "535.2")
    install(node, nvml, "/var/lib/nvidia/lib64")
    node.at("/var/lib/nvidia/bin/nvidia-smi").touch()
    files = given(node, "--nvidia-library", node.at("/var/lib/nvidia/lib64/libnvidia-ml.so.1"))
    assert files["/usr/lib/libcuda.so.1"] == "/var/lib/nvidia/lib64/libcuda.so.1"
    assert files["/usr/local/nvidia/bin/nvidia-smi"] == "/var/lib/nvidia/bin/nvidia-smi"


def test_what_cuda_lacks_is_said_until_it_is_there(node, nvml):
    def remedies():
        return " ".join(skip["remedy"] for skip in node.status()["skipped"])

    install(node, nvml, "/usr/lib64", names=["libnvidia-ml"])
    node.at("/dev/nvidia-uvm").unlink()
    node.start("--preset=nvidia")
    node.offers(nvidia=2)
    until(lambda: "nvidia-modprobe -u -c0" in remedies() and "mounts: []" in remedies())
    node.mknod("/dev/nvidia-uvm")
    install(node, nvml, "/usr/lib64", names=["libcuda"])
    until(lambda: not remedies())


def test_with_nvidias_runtime_no_libraries_are_given_or_missed(node, nvml):
    install(node, nvml, "/usr/lib64", names=["libnvidia-ml"])
    assert all(path.startswith("/dev/") for path in given(node, {"name": "nvidia", "mounts": []}))
    assert node.skipped() == ""


def test_gpu_that_is_not_on_pci(node, nvml):
    nvml = Nvml(node.dir, gpu(0, "Orin (nvgpu)", 0, soc=1, cc_major=8, cc_minor=7))
    (device,) = node.discover("--nvidia-library", nvml.library, "--preset=nvidia")["devices"]
    assert [name for name in device["capabilities"] if not name.startswith(("min-cc", "cuda"))] == [
        "Orin-nvgpu",
        "cc-8.7",
        "whole",
    ]
    assert "pciAddress" not in device["attributes"]


def test_graphics_come_with_their_loaders_files_and_the_gpus_own_drm_nodes(node, nvml):
    """As on an RPM host, whose files name their library with its folder."""
    install(node, nvml, "/usr/lib64", names=("libnvidia-ml", "libcuda", "libGLX_nvidia", "libnvidia-allocator"))
    for machine, folder in (("x86_64", "lib64"), ("i686", "lib")):
        text = f'{{"ICD": {{"library_path": "/usr/{folder}/libGLX_nvidia.so.1"}}}}'
        node.at(f"/usr/share/vulkan/icd.d/nvidia_icd.{machine}.json").write_text(text)
    for path in ("/etc/OpenCL/vendors/nvidia.icd", "/usr/share/glvnd/egl_vendor.d/50_mesa.json"):
        node.at(path).touch()
    node.drm(node.pci("0000:01:00.0", "10de:1eb8"), 1)
    node.drm("/sys/devices/pci0000:00/0000:02:00.0", 2)
    files = given(node)
    assert {inner for inner in files if inner.endswith((".json", ".icd")) or "/dri/" in inner} == {
        "/etc/vulkan/icd.d/nvidia_icd.x86_64.json",
        "/etc/OpenCL/vendors/nvidia.icd",
        "/dev/dri/card1",
        "/dev/dri/renderD129",
    }
    assert files["/usr/lib/libGLX_nvidia.so.1"] == files["/usr/lib64/libGLX_nvidia.so.1"]
    assert files["/usr/lib64/gbm/nvidia-drm_gbm.so"] == "/usr/lib64/libnvidia-allocator.so.1"


@pytest.mark.parametrize(
    ("libraries", "shared"),
    [
        ("/usr/lib/x86_64-linux-gnu", "/etc"),
        ("/home/kubernetes/bin/nvidia/lib64", "/home/kubernetes/bin/nvidia"),
        ("/run/opengl-driver/lib", "/run/opengl-driver/share"),
        (f"{OPERATOR}/usr/lib64", f"{OPERATOR}/etc"),
    ],
)
def test_the_loaders_file_is_that_of_the_driver_in_use(tmp_path, libraries, shared):
    host, file = Host(tmp_path), "vulkan/icd.d/nvidia_icd.json"
    for folder in (shared, "/usr/share"):
        host.at(f"{folder}/{file}").touch()
    found = driver.glob(HostRoot(str(host.root)), "/{nvidia-share}/" + file, f"{libraries}/{driver.NVML}")
    assert [entry.path for entry in found] == [f"{shared}/{file}"]


def test_marked_gpu_is_unhealthy_with_no_xid_and_names_fit_units_and_hardware(node, nvml):
    nvml = Nvml(
        node.dir,
        gpu(0, "RTX 4060", 0, mib=8188, action=1),
        gpu(1, "Tesla T4", 15, nvenc=3, action=-1, marked=1),
    )
    start(node, nvml, "--preset=nvidia-mem")
    until(lambda: ["marked it for a reset" in str(reason) for reason in reasons(node)] == [True, True])
    first, second = node.status()["devices"]
    assert not first.get("doubt")
    assert "8GiB" in first["capabilities"]
    assert [name for name in second["capabilities"] if "nvenc-" in name] == ["nvenc-h264", "nvenc-hevc"]
    nvml.change(0, action=0)
    node.offers(**{"nvidia-mem": 8})
    nvml.change(0, action=6)
    until(lambda: "a reset of its PCIe bus" in str(reasons(node)[0]))
    nvml.change(0, action=-1, draining=1)
    until(lambda: "nvidia-smi --gpu-reset" in str(reasons(node)[0]))


def test_mark_outlasts_the_recovery_time_and_a_query_that_fails():
    health, gpus = Health((), 60), (Gpu("GPU-0", 0, "L4", 0, "8.9", ""),)

    def fault(now, **reading):
        return health.judge(Reading(gpus, **reading), now).gpus[0].fault

    assert "Xid 119" in fault(0, xids=(("GPU-0", 119),), recoveries={"GPU-0": "reboot"})
    assert "reboot the node" in fault(100)
    assert fault(200, recoveries={"GPU-0": "none"}) is None


def test_mps_limits_follow_the_units_and_a_silent_daemon_is_not_the_gpus_fault(node, nvml):
    pipes, shm = node.at("/run/mps/pipes"), node.at("/run/mps/shm")
    for folder in (pipes, shm):
        folder.mkdir()
    node.program("nvidia-cuda-mps-control", '[ -e "$CUDA_MPS_PIPE_DIRECTORY/control" ]')
    mps = {"pipes": "/run/mps/pipes", "shm": "/run/mps/shm"}
    start(node, nvml, {"preset": "nvidia-mem", "mps": mps}, {"preset": "nvidia", "count": 3, "mps": mps["pipes"]})
    until(lambda: sum("nvidia-cuda-mps-control -d" in str(reason) for reason in reasons(node)) == 4)
    assert all(device["doubt"] for device in node.status()["devices"])
    node.offers(nvidia=0, **{"nvidia-mem": 0})
    (pipes / "control").touch()
    node.offers(nvidia=6, **{"nvidia-mem": 40})

    def share(reply):
        return [reply["envs"][f"CUDA_MPS_{name}"] for name in ("PINNED_DEVICE_MEM_LIMIT", "ACTIVE_THREAD_PERCENTAGE")]

    reply = node.kubelet.admit("a", MEMORY, size=6)
    assert share(reply) == ["0=6144M", "37"]
    writable = {each["container_path"]: each["host_path"] for each in reply["mounts"] if not each.get("read_only")}
    assert writable == {reply["envs"]["CUDA_MPS_PIPE_DIRECTORY"]: mps["pipes"], "/dev/shm": mps["shm"]}
    node.offers(nvidia=3)
    assert share(node.kubelet.admit("b", WHOLE)) == ["0=8192M", "33"]


@pytest.mark.parametrize(
    ("resource", "words"),
    [({"preset": "dri", "mps": "/run/mps"}, "shares NVIDIA GPUs"), ({"preset": "nvidia", "mps": "/*"}, "no wildcard")],
)
def test_mps_that_cannot_work_is_refused(node, resource, words):
    result = node.run("discover", resource)
    assert result.returncode
    assert words in result.stderr
