"""An AMD GPU's ROCm target and memory, from what KFD lists in sysfs."""

from ..model.device import Device, ProbeResult
from ..model.facts import Facts, Topology
from ..model.gpu_memory import LADDER, steps_reached
from . import Passive


def inspect(device: Device, facts: Facts) -> ProbeResult:
    kfd = facts.kfd or Topology()
    file_names = {entry.name for entry in device.entries}
    gpus = [gpu for gpu in kfd.gpus if gpu.render_name in file_names]
    if not gpus and kfd.problem:
        remedy = "load the amdgpu driver with KFD on the host, and run the agent privileged"
        return ProbeResult("rocm", "failed", error=kfd.problem, remedy=remedy)
    found: set[str] = set()
    for gpu in gpus:
        found |= steps_reached(gpu.memory)
        if gpu.integrated is not None:
            found.add("integrated" if gpu.integrated else "discrete")
        # Older kernels do not say.
        if gpu.target:
            found.add(_target_name(gpu.target))
    return ProbeResult("rocm", "ok", frozenset(found))


def _target_name(version: int) -> str:
    """The minor version and the stepping have two decimal digits each, and are hex in the name: 90010 is gfx90a."""
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"


PROBE = Passive(inspect, (*LADDER, "integrated", "discrete"), others="gfx[0-9a-f]+")
