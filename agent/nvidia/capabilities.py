"""What an NVIDIA GPU can do, from what NVML last reported."""

import re

from ..model.device import Device, ProbeResult
from ..model.facts import Facts, Gpu
from ..model.gpu_memory import steps_reached
from .devices import gibibytes, remedy_for

# Those that programs are built for.
_COMPUTE_STEPS = ((6, 0), (7, 0), (7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0))
_OLDEST_CUDA = 11


def inspect(device: Device, facts: Facts) -> ProbeResult:
    if facts.nvml is None:
        return ProbeResult("nvidia", "pending")
    file_names = {entry.name for entry in device.entries}
    found = set()
    for gpu in (gpu for gpu in facts.nvml.gpus if f"nvidia{gpu.minor}" in file_names):
        mig = next((mig for mig in gpu.migs or () if mig.uuid == device.attributes.get("uuid")), None)
        found |= {_slug(gpu.model.removeprefix("NVIDIA ")), f"cc-{gpu.compute}", *_at_least(gpu)}
        # A GPU that shares the system's memory reports none.
        if memory := (mig or gpu).memory:
            found |= {f"{gibibytes(memory)}GiB", *steps_reached(memory)}
        found |= {"mig", f"mig-{_slug(mig.profile)}"} if mig else {"whole", *_encoders(gpu)}
    if not found and facts.nvml.problems:
        problems = facts.nvml.problems
        return ProbeResult("nvidia", "failed", error="; ".join(problems), remedy=remedy_for(problems[0]))
    return ProbeResult("nvidia", "ok", frozenset(found - {""}))


def _at_least(gpu: Gpu) -> set[str]:
    """A driver runs the programs of its own major version of CUDA, and of all before it."""
    names = {f"min-cc-{major}.{minor}" for major, minor in _COMPUTE_STEPS if _compute(gpu) >= (major, minor)}
    newest = int(gpu.cuda_version.partition(".")[0] or 0)
    return names | {f"cuda-{major}" for major in range(_OLDEST_CUDA, newest + 1)}


def _encoders(gpu: Gpu) -> set[str]:
    if "h264" not in gpu.encoders:
        return set()
    # No GPU before Ada encodes AV1, whatever its driver answers.
    return {"nvenc", *(f"nvenc-{codec}" for codec in gpu.encoders if codec != "av1" or _compute(gpu) >= (8, 9))}


def _compute(gpu: Gpu) -> tuple[int, ...]:
    return tuple(map(int, gpu.compute.split(".")))


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", text).strip("-.")
