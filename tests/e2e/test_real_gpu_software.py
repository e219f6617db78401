"""Intel's and NVIDIA's own programs and libraries, with made-up hardware behind them."""

import json
import platform
import shutil

import pytest

from tests.e2e.gpu_shims import pretend_intel_gpu
from tests.e2e.image_chart import IMAGE, load_images
from tests.e2e.lab import SCRATCH, TOOLS, call, container, pod, until
from tests.support.host import Host
from tests.support.needs import need
from tests.support.nvml import Nvml, gpu

DRIVER = "/run/nvidia/driver"
LIBRARIES = "usr/lib/x86_64-linux-gnu"
# From Debian 13, as the image is: what a host has, and what an image for graphics would have installed.
PACKAGES = {
    "host": "libglx-nvidia0 libegl-nvidia0 libgles-nvidia2 libnvidia-glcore libnvidia-eglcore libnvidia-glvkspirv "
    "libnvidia-gpucomp libnvidia-allocator1 nvidia-vulkan-common nvidia-egl-common nvidia-opencl-common "
    "nvidia-opencl-icd nvidia-cuda-mps",
    "image": "vulkan-tools libvulkan1 libegl1 libglvnd0 ocl-icd-libopencl1 libx11-6 libxext6 libxcb1 libxau6 libxdmcp6 "
    "libwayland-client0",
}


@pytest.fixture(scope="session")
def unpacked(tools):
    """A folder for each key of PACKAGES. NVIDIA's licence keeps them out of the repository."""
    need(platform.machine() == "x86_64", "amd64", in_ci=False)
    folder, draft = TOOLS / "nvidia", TOOLS / "nvidia.new"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        (draft / "apt/lists/partial").mkdir(parents=True)
        (draft / "apt/sources.list").write_text((TOOLS / "apt/sources.list").read_text().strip() + " non-free\n")
        apt = ["apt-get", f"-oDir::Etc::SourceList={draft}/apt/sources.list", "-oDir::Etc::SourceParts=/nonexistent"]
        apt += [f"-oDir::State::Lists={draft}/apt/lists", f"-oDir::Cache={draft}/apt", "-oDir::State::status=/dev/null"]
        call(*apt, "--error-on=any", "update", timeout=300)
        for name, packages in PACKAGES.items():
            call(*apt, "download", *packages.split(), cwd=draft, timeout=300)
            for package in list(draft.glob("*.deb")):
                call("dpkg", "--extract", package, draft / name)
                package.unlink()
        shutil.rmtree(draft / "apt")
        draft.rename(folder)
    return folder


@pytest.fixture
def driver(cluster, unpacked, tmp_path):
    """Debian's driver, where the GPU operator would have it. Only NVML is the test library."""
    cluster.run("mkdir", "-p", "/run/nvidia")
    cluster.run("cp", "-as", unpacked / "host", DRIVER)
    folder = cluster.path(f"{DRIVER}/{LIBRARIES}")
    shutil.copy(Nvml(tmp_path, gpu(0, "Tesla T4", 16)).library, folder / "nvidia/current")
    (folder / "libnvidia-ml.so.1").symlink_to("nvidia/current/libnvidia-ml.so.1")
    for name, minor in (("0", 0), ("ctl", 255)):
        cluster.mknod(f"{DRIVER}/dev/nvidia{name}", 195, minor)
    load_images(cluster)
    yield
    cluster.run("rm", "-rf", "/run/nvidia")


def start_agent(cluster, resource):
    cluster.start_agent("--device", json.dumps(resource), "--publish-capacity", "--kubeconfig", cluster.kubeconfig)


def start_pod(cluster, name, host_folder, limits=None, script="exec sleep 600", image="slim", **fields):
    """It has the host's folder as /extra."""
    mounts = [{"name": "extra", "mountPath": "/extra"}]
    app = container(limits, script, image=f"{IMAGE}:{image}", volumeMounts=mounts, **fields)
    cluster.apply(pod(name, containers=[app], volumes=[{"name": "extra", "hostPath": {"path": str(host_folder)}}]))
    cluster.wait_phase(name)


def test_the_loaders_of_vulkan_egl_and_opencl_find_nvidias_libraries(cluster, driver, unpacked):
    start_agent(cluster, {"preset": "nvidia"})
    context = {"readOnlyRootFilesystem": True, "runAsUser": 1000}
    start_pod(cluster, "draw", unpacked / "image", {"devic.es/nvidia": 1}, securityContext=context)

    def output(command):
        return cluster.shell("draw", f"LD_LIBRARY_PATH=/extra/{LIBRARIES} {command} 2>&1; true")

    def started_by(call):
        return output(f"LD_DEBUG=libs python3 -c 'from ctypes import *; {call}'")

    vulkan = output("LD_DEBUG=libs /extra/usr/bin/vulkaninfo --summary")
    assert "calling init: /lib/libGLX_nvidia.so.0" in vulkan
    # That is the library's own answer where it finds no kernel driver.
    assert "Could not get 'vkCreateInstance' via 'vk_icdGetInstanceProcAddr' for ICD libGLX_nvidia.so.0" in vulkan
    assert "calling init: /lib/libEGL_nvidia.so.0" in started_by('CDLL("libEGL.so.1").eglGetDisplay(None)')
    opencl = started_by('CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, byref(c_uint()))')
    assert "calling init: /lib/libnvidia-opencl.so.1" in opencl
    links = output(f"ldd /usr/lib/lib*nvidia*.so.* /{LIBRARIES}/gbm/nvidia-drm_gbm.so")
    assert "libnvidia-glcore" in links
    assert "not found" not in links
    assert "No such file" not in links


def test_pod_reaches_nvidias_mps_daemon_and_the_gpu_is_unhealthy_without_it(cluster, driver, unpacked):
    name, pipes = "devic.es/nvidia-mem", "/run/nvidia/mps"
    control = f"CUDA_MPS_PIPE_DIRECTORY={pipes} CUDA_MPS_LOG_DIRECTORY={pipes} {DRIVER}/usr/bin/nvidia-cuda-mps-control"
    start_agent(cluster, {"preset": "nvidia-mem", "mps": pipes})
    until(lambda: "nvidia-cuda-mps-control -d" in str([each["reason"] for each in cluster.status()["devices"]]))
    cluster.run("sh", "-c", f"mkdir {pipes}; {control} -d >/dev/null 2>&1")
    try:
        cluster.wait_allocatable({name: 16})
        start_pod(cluster, "share", unpacked / "host", {name: 4}, securityContext={"runAsUser": 1000})
        ask = "echo get_default_active_thread_percentage | /extra/usr/bin/nvidia-cuda-mps-control"
        limits = "echo $CUDA_MPS_PINNED_DEVICE_MEM_LIMIT $CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
        assert cluster.shell("share", f"{ask}; {limits}").split() == ["100.0", "0=4096M", "25"]
    finally:
        cluster.run("sh", "-c", f"echo quit | {control}")
    cluster.wait_allocatable({name: 0})
    assert [device["health"] for device in cluster.status()["devices"]] == ["Unhealthy"]


def test_wedged_intel_gpu_is_unhealthy_though_its_driver_still_lists_its_codecs(cluster):
    pretend_intel_gpu(cluster)
    host = Host(cluster.path(f"{SCRATCH}/intel"))
    # It has the numbers of /dev/null, so that it opens.
    host.child(host.pci("0000:00:02.0", "8086:46d1", "i915"), "drm", "dri/renderD128", numbers=(1, 3))
    load_images(cluster)
    resource = {"preset": "dri", "probes": [{"name": "vaapi", "every": 2}]}
    settings = {"LD_PRELOAD": "/extra/shim.so", "GPU_ID": "0x46d1", "WEDGED": "/extra/wedged"}
    folders = {"extra": (f"{SCRATCH}/intel", "/extra"), "kubelet": ("/var/lib/kubelet", "/var/lib/kubelet")}
    app = container(
        script=f"exec device-agent --host-root /extra/host --device '{json.dumps(resource)}'",
        image=f"{IMAGE}:full",
        env=[{"name": name, "value": value} for name, value in settings.items()],
        volumeMounts=[{"name": name, "mountPath": inside} for name, (_, inside) in folders.items()],
    )
    volumes = [{"name": name, "hostPath": {"path": outside}} for name, (outside, _) in folders.items()]
    cluster.apply(pod("agent", containers=[app], volumes=volumes, hostNetwork=True))
    names = ("devic.es/dri", "devic.es/dri-VAProfileHEVCMain10-encode")
    cluster.wait_allocatable(dict.fromkeys(names, 10))
    assert cluster.status()["skipped"] == []

    cluster.write("intel/wedged", "")
    assert "VAProfileHEVCMain10" in cluster.shell("agent", "vainfo --display drm --device /extra/host/dev/dri/render*")
    cluster.wait_allocatable(dict.fromkeys(names, 0))
    (device,) = cluster.status()["devices"]
    assert (device["health"], device.get("doubt")) == ("Unhealthy", None)
    assert "wedged" in device["reason"]
