"""Intel's real VA driver in the agent's image, and NVIDIA's libraries in a pod. Neither needs a GPU."""

import json
import shutil

from tests.e2e.gpu_shims import compile_library, pretend_intel_gpu
from tests.e2e.image_chart import IMAGE, load_images
from tests.e2e.lab import REPOSITORY, SCRATCH, container, pod
from tests.support.nvml import Nvml, gpu

# The rows of the manual's table, with what steers the shim.
INTEL = {
    "Coffee Lake": "GPU_ID=0x3e92",
    "Coffee Lake, no HuC": "GPU_ID=0x3e92 HUC=0",
    "Jasper Lake": "GPU_ID=0x4e61",
    "Jasper Lake, no HuC": "GPU_ID=0x4e61 HUC=0",
    "N100": "GPU_ID=0x46d1",
    "N100, no HuC": "GPU_ID=0x46d1 HUC=0",
    "Arc A380": "GPU_ID=0x56a5 VRAM=1",
    "Arc A380, no HuC": "GPU_ID=0x56a5 VRAM=1 HUC=0",
}


def manual_row(first):
    lines = (REPOSITORY / "docs/probes.md").read_text().splitlines()
    (line,) = (line for line in lines if line.startswith(f"| {first} |"))
    return [cell.strip(" `") for cell in line.split("|")[2:-1]]


def test_intel_gpus_offer_what_the_manual_says(cluster):
    pretend_intel_gpu(cluster)
    cluster.write("intel/renderD128", "")
    load_images(cluster)
    mounts = [{"name": "intel", "mountPath": "/intel"}]
    app = container(script="exec sleep 600", image=f"{IMAGE}:full", volumeMounts=mounts)
    cluster.apply(pod("intel", containers=[app], volumes=[{"name": "intel", "hostPath": {"path": f"{SCRATCH}/intel"}}]))
    cluster.wait_phase("intel")
    resource = "{name: dri, preset: dri, groups: [{paths: [{path: /intel/renderD128, type: Mount}]}]}"
    profiles = manual_row("GPU")
    assert len(profiles) == 5
    for model, variables in INTEL.items():
        script = f"PATH=/intel:$PATH {variables} device-agent discover --json --device '{resource}'"
        status = json.loads(cluster.shell("intel", script))
        (device,) = status["devices"]
        uses = ("decode", "encode", "encode-cqp")
        row = [
            ", ".join(use for use in uses if f"VAProfile{name}-{use}" in device["capabilities"]) for name in profiles
        ]
        assert row == manual_row(model), model
        if "encode-cqp" in row[0]:
            assert "HuC" in status["skipped"][0]["remedy"]


def test_debian_image_loads_libcuda_with_no_nvidia_runtime(cluster, tmp_path):
    """The driver lies where the GPU operator puts it. The slim image is Debian with Python, and knows nothing of it."""
    root = "/run/nvidia/driver"
    folder = cluster.path(f"{root}/usr/lib64")
    compiler, cuda = folder / "libnvidia-ptxjitcompiler.so.570.1", folder / "libcuda.so.570.1"
    try:
        source = ("-x", "c", "-", "-x", "none")
        compile_library(compiler, f"-Wl,-soname,{compiler.name}", *source, input="int version(void) { return 570; }")
        compile_library(cuda, *source, compiler, input="int version(void); int cuInit(int f) { return version(); }")
        (folder / "libcuda.so.1").symlink_to(cuda.name)
        shutil.copy(Nvml(tmp_path, gpu(0, "Tesla T4", 16)).library, folder)
        for name, minor in (("0", 0), ("ctl", 255), ("-uvm", 254)):
            cluster.mknod(f"{root}/dev/nvidia{name}", 195, minor)
        load_images(cluster)
        cluster.start_agent("--preset=nvidia", "--publish-capacity", "--kubeconfig", cluster.kubeconfig)
        script = """echo /dev/nvidia*; python3 -c 'import ctypes; print(ctypes.CDLL("libcuda.so.1").cuInit(0))'"""
        context = {"readOnlyRootFilesystem": True, "runAsUser": 1000}
        app = container({"devic.es/nvidia": 1}, script, image=f"{IMAGE}:slim", securityContext=context)
        cluster.apply(pod("cuda", containers=[app]))
        cluster.wait_phase("cuda", "Succeeded")
        assert cluster.kubectl("logs", "cuda").split() == ["/dev/nvidia-uvm", "/dev/nvidia0", "/dev/nvidiactl", "570"]
    finally:
        cluster.run("rm", "-rf", "/run/nvidia")
