"""`nvidia` groups: the GPUs and MIG instances that NVML reports, named by UUID."""

from collections.abc import Iterator

from msgspec.structs import replace

from ..model.device import Device, Node, Skip
from ..model.facts import Facts, Gpu, Mig
from ..model.spec import Group

_UVM = "/dev/nvidia-uvm"
_DRM = ("/dev/dri/card*", "/dev/dri/renderD*")
NODES = ("/dev/nvidia[0-9]*", "/dev/nvidia-caps/nvidia-cap*", _UVM, *_DRM)
# In a path, these stand for the folders of the driver that NVML belongs to.
LIBRARIES, PROGRAMS = "/{nvidia-lib}", "/{nvidia-bin}"
# The folders below which the loaders of Vulkan, EGL and OpenCL find their files.
SHARED_FILES = "/{nvidia-share}"
# The libraries that those files name by an absolute path.
NAMED_LIBRARIES = "/{nvidia-named}"
_CUDA = f"{LIBRARIES}/libcuda.so*"
# Where the GPU operator shows the root of its driver's container.
OPERATOR_ROOT = "/run/nvidia/driver"
_GIB = 2**30
# By the words of NVML's problem. The first that fits counts.
_REMEDIES = {
    "no NVIDIA driver": "install the driver on the host; then mount the host's root (hostRoot: true in the chart), "
    "or set --nvidia-library",
    "Driver Not Loaded": "load the kernel module on the host (modprobe nvidia), and run the agent privileged",
    "Insufficient Permissions": "run the agent privileged, with the host's /dev mounted",
    "reboot": "reboot, so that the kernel module and the libraries are of one version",
    "a mount may be dead": "repair or unmount the file system that does not answer; the kernel's log names it",
    "cannot start": "check the limits on processes and memory of the agent's container",
}


def remedy_for(problem: str) -> str:
    otherwise = "run nvidia-smi on the host and read the kernel's log; a lost or hung GPU needs a reset or a reboot"
    return next((remedy for words, remedy in _REMEDIES.items() if words in problem), otherwise)


def gibibytes(memory: int) -> int:
    """This figure is for a GPU's name and its units alike. A card of 8 GiB reports a little less."""
    return round(memory / _GIB)


def find(number: int, group: Group, facts: Facts) -> Iterator[Device | Skip]:
    if facts.nvml is None:
        yield Skip(number, "waiting for NVML", "wait: it answers or fails within seconds")
        return
    yield from (Skip(number, problem, remedy_for(problem)) for problem in facts.nvml.problems)
    if facts.nvml.gpus:
        yield from _lacking_for_cuda(number, facts)
    for gpu in facts.nvml.gpus:
        if gpu.migs is None:
            yield _device(number, group, facts, gpu, None)
        elif group.nvidia == "memory":
            reason = f"{gpu.uuid} is in MIG mode, which already divides its memory"
            yield Skip(number, reason, "offer its instances with the nvidia preset, or turn MIG off")
        elif not gpu.migs:
            reason = f"{gpu.uuid} is in MIG mode and has no instances"
            yield Skip(number, reason, "create some with nvidia-smi mig, or turn MIG off")
        else:
            yield from (_device(number, group, facts, gpu, mig) for mig in gpu.migs)


def _lacking_for_cuda(number: int, facts: Facts) -> Iterator[Skip]:
    """The GPUs are offered all the same: they can still draw, and NVIDIA's runtime may bring what is missing."""
    if not any(entry.is_device for entry in facts.paths.get(_UVM, ())):
        yield Skip(
            number,
            f"{_UVM} does not exist, so CUDA fails in the pods that get a GPU now",
            "run `nvidia-modprobe -u -c0` on the host, and again at each boot",
        )
    # Only where the config's mounts ask for them.
    if facts.paths.get(_CUDA) == () and _CUDA not in facts.refused:
        yield Skip(
            number,
            "the driver's libraries were not found (no libcuda.so.1), so pods get none",
            "install the driver's CUDA library on the host, and mount the host's root (hostRoot: true in the chart); "
            "with NVIDIA's container runtime, set mounts: []",
        )


def _device(number: int, group: Group, facts: Facts, gpu: Gpu, mig: Mig | None) -> Device | Skip:
    unit = mig or gpu
    paths = [f"/dev/nvidia{gpu.minor}"]
    if mig:
        instance = f"gpu{gpu.minor}/gi{mig.gpu_instance}"
        for access in (f"{instance}/access", f"{instance}/ci{mig.compute_instance}/access"):
            paths.append(facts.mig_nodes.get(access, f"the node for {access} in /proc/driver/nvidia-caps/mig-minors"))
    entries = (entry for pattern in NODES for entry in facts.paths.get(pattern, ()) if entry.is_device)
    present = {entry.path.removeprefix(OPERATOR_ROOT): entry for entry in entries}
    if missing := [path for path in paths if path not in present]:
        return Skip(number, f"{unit.uuid}: {missing[0]} does not exist", "run nvidia-smi on the host, which creates it")
    # Of a MIG instance's device files, only the last is its alone.
    nodes = tuple(Node(present[path], path, group.permissions, shared=path != paths[-1]) for path in paths)
    attributes = {
        "vendor": "10de",
        "driver": "nvidia",
        "productName": gpu.model,
        "uuid": unit.uuid,
        "memoryMiB": str(unit.memory >> 20),
        "computeCapability": gpu.compute,
    }
    if_known = {"pciAddress": gpu.pci_address, "driverVersion": gpu.driver_version, "cudaVersion": gpu.cuda_version}
    attributes |= {key: value for key, value in if_known.items() if value}
    if mig:
        attributes["migProfile"] = mig.profile
    attributes |= replace(nodes[0].entry, chain=facts.gpu_chains.get(gpu.pci_address, ())).description
    device = Device(
        seed=f"nvidia:{unit.uuid}",
        slots=group.count,
        group=number,
        nodes=nodes,
        # They lead to the whole GPU.
        extras=() if mig else _drm_nodes(gpu, group, facts),
        attributes=attributes,
        env={"NVIDIA_VISIBLE_DEVICES": unit.uuid},
        fault=gpu.fault or unit.fault,
        doubt=gpu.doubt,
        units="devices",
        exclusive=unit.uuid,
    )
    if group.nvidia == "gpu":
        return device
    if not gibibytes(gpu.memory):
        return Skip(number, f"{gpu.uuid} has less than 1 GiB of memory", "offer it whole, with the nvidia preset")
    return replace(device, seed=f"nvidia-memory:{gpu.uuid}", slots=gibibytes(gpu.memory), units="memory")


def _drm_nodes(gpu: Gpu, group: Group, facts: Facts) -> tuple[Node, ...]:
    """GBM and Wayland need them. They exist while nvidia-drm is loaded."""
    entries = (entry for pattern in _DRM for entry in facts.paths.get(pattern, ()))
    own = (entry for entry in entries if entry.hardware and entry.hardware.name == gpu.pci_address)
    return tuple(Node(entry, entry.path, group.permissions) for entry in own)
