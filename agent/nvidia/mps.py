"""Shares of an NVIDIA GPU that MPS enforces. The administrator runs its daemon; the agent leads containers to it."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from ..model.device import Device, Node, Skip
from ..model.facts import Entry, Facts
from ..model.spec import Mps, Probe
from .devices import PROGRAMS

CONTROL = "nvidia-cuda-mps-control"
PIPE_VARIABLE = "CUDA_MPS_PIPE_DIRECTORY"
_CONTROL_PATTERN = f"{PROGRAMS}/{CONTROL}"
# Where CUDA looks also in a process that has lost the variable.
_PIPES_INSIDE = "/tmp/nvidia-mps"
_DOUBT = "the GPU may be sound: it is MPS's daemon that does not answer"


class DaemonCheck(Probe, frozen=True):
    """The probe that the `mps` key adds. Its paths are the host's, with no links in them."""

    pipes: str = ""
    # Empty where the host's driver has none.
    program: str = ""

    def __post_init__(self) -> None:
        """Its name is none that a config can give."""


def patterns(mps: Mps) -> list[str]:
    """Returns what a scan must look for."""
    return [_CONTROL_PATTERN, mps.pipes, *([mps.shm] if mps.shm else [])]


def daemon_check(mps: Mps, facts: Facts) -> DaemonCheck:
    program = next((entry.resolved for entry in facts.paths[_CONTROL_PATTERN]), "")
    return DaemonCheck(name="mps", pipes=_folder(mps.pipes, facts).resolved, program=program)


def with_folders(mps: Mps, result: Device | Skip, facts: Facts) -> Device | Skip:
    if isinstance(result, Skip):
        return result
    if "migProfile" in result.attributes:
        reason = f"{result.attributes['uuid']} is a MIG instance, which is not shared through MPS"
        return Skip(result.group, reason, "offer it through a resource without mps")
    folders = [Node(_folder(mps.pipes, facts), _PIPES_INSIDE, mount=True)]
    if mps.shm:
        folders.append(Node(_folder(mps.shm, facts), "/dev/shm", mount=True))
    if mps.shm and folders[-1].entry.kind != "folder":
        remedy = "mount there the tmpfs that MPS's daemon has as its /dev/shm"
        result = replace(result, withheld=f"mps.shm names {mps.shm}, which is no folder", remedy=remedy)
    return replace(result, extras=(*result.extras, *folders))


def judged(device: Device) -> Device:
    """The device's last probe is the check. With no daemon, CUDA takes the whole GPU and says nothing."""
    check = device.probes[-1]
    if check.state == "pending" and not device.withheld:
        return replace(device, withheld="waiting for MPS's daemon to answer", remedy="wait: that takes seconds at most")
    if check.state == "failed" and not device.fault:
        fault = f"MPS's daemon does not answer; {check.remedy}. {check.error}"
        return replace(device, fault=fault, fault_code="mps", doubt=_DOUBT)
    return device


def limits(units: Sequence[Device]) -> dict[str, str]:
    """Returns the variables for a container. `units` has a device once for each unit of it."""
    counts = Counter(device.key for device in units)
    percent = min(100 * counts[device.key] // device.slots for device in units)
    mebibytes = min(_mebibytes(device, counts[device.key]) for device in units)
    env = {PIPE_VARIABLE: _PIPES_INSIDE, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": str(max(1, percent))}
    # A GPU that shares the system's memory reports none.
    if mebibytes:
        # CUDA numbers a container's GPUs in an order of its own, so each gets the smallest share.
        env["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] = ",".join(f"{number}={mebibytes}M" for number in range(len(counts)))
    return env


def _mebibytes(device: Device, units: int) -> int:
    share = int(device.attributes.get("memoryMiB", 0)) * units // device.slots
    return min(share, units * 1024) if device.units == "memory" else share


def _folder(path: str, facts: Facts) -> Entry:
    return next(iter(facts.paths[path]), Entry(path, path, "missing"))
