"""What health_reader.py reports, and the health that follows from a series of reports."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..model.facts import Gpu, Nvml

# The exit status of a child that gave up, and has said why.
REPORTED = 3
Recovery = Literal["none", "reset", "bus-reset", "reboot"]
_MARKED = {
    "reset": "the driver has marked it for a reset; end its users, stop the agent and run nvidia-smi --gpu-reset",
    "bus-reset": "the driver has marked it for a reset of its PCIe bus; end its users, stop the agent and reset that",
    "reboot": "the driver has marked it as in need of a reboot; reboot the node",
}


class Reading(Struct, frozen=True):
    gpus: tuple[Gpu, ...] = ()
    problems: tuple[str, ...] = ()
    # Since the last reading, by the UUID of the GPU, or of the one MIG instance that it concerns.
    xids: tuple[tuple[str, int], ...] = ()
    # GPUs with memory faults that only a reset repairs.
    need_reset: tuple[str, ...] = ()
    # NVML itself does not work, as after an upgrade of the driver's packages.
    is_blind: bool = False
    # By UUID, where the driver has answered.
    recoveries: dict[str, Recovery] = {}


class Health:
    def __init__(self, ignored_xids: Collection[int], recovery_seconds: float) -> None:
        self._ignored, self._recovery = ignored_xids, recovery_seconds
        self._known: dict[str, Gpu] = {}
        self._last_xid: dict[str, tuple[int, float]] = {}
        # The last answers, so that a query which fails once does not clear a mark.
        self._recoveries: dict[str, Recovery] = {}

    def judge(self, reading: Reading, now: float) -> Nvml:
        self._last_xid |= {uuid: (xid, now) for uuid, xid in reading.xids if xid not in self._ignored}
        self._recoveries |= reading.recoveries
        # A GPU that has fallen off the bus no longer says who it is, so it is known by its absence.
        fault = f"the GPU is lost: {'; '.join(reading.problems)}"
        gpus = {uuid: _lost(gpu, fault, reading) for uuid, gpu in self._known.items()} if reading.problems else {}
        for gpu in reading.gpus:
            needs_reset = gpu.uuid in reading.need_reset
            migs = gpu.migs and tuple(replace(mig, fault=self._fault(mig.uuid, needs_reset, now)) for mig in gpu.migs)
            gpus[gpu.uuid] = replace(gpu, fault=self._fault(gpu.uuid, needs_reset, now), migs=migs)
        self._known = gpus
        if not gpus and not reading.problems:
            return Nvml(problems=("NVML reports no GPU",))
        return Nvml(tuple(gpus.values()), reading.problems)

    def _fault(self, uuid: str, needs_reset: bool, now: float) -> str | None:
        if marked := _MARKED.get(self._recoveries.get(uuid, "none")):
            return f"Xid {self._last_xid[uuid][0]}; {marked}" if uuid in self._last_xid else marked
        if uuid not in self._last_xid:
            return None
        xid, when = self._last_xid[uuid]
        if needs_reset:
            return f"Xid {xid}; its memory is repaired only by a reset (nvidia-smi --gpu-reset)"
        if now - when <= self._recovery:
            return f"Xid {xid}; it is Healthy again after {self._recovery:g} s without another"
        del self._last_xid[uuid]
        return None


def _lost(gpu: Gpu, fault: str, reading: Reading) -> Gpu:
    """NVML often fails to start once a GPU has fallen off the bus, which does not undo what it has said."""
    was_broken = gpu.fault and not gpu.doubt
    return replace(gpu, fault=fault, doubt="NVML does not work" if reading.is_blind and not was_broken else "")
