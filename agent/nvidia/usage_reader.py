"""Asks NVML for each GPU's use every second.

NVML gives a process's load, and forgets it within seconds. So this adds it up, to times like those of DRM's clients.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import pynvml

from ..model.facts import printable
from ..model.gpu_use import Client, NvmlGpu, Sensors

_INTERVAL = 1
_NO_PROCESSES = "NVML lists no processes; run the agent in the host's PID namespace (hostPID)"


def readings() -> Iterator[dict[str, NvmlGpu]]:
    watched: dict[str, _Watched] = defaultdict(_Watched)
    while True:
        yield {uuid: watched[uuid].look(handle, whole) for uuid, handle, whole in _handles()}
        time.sleep(_INTERVAL)


def _ask(call: Callable[..., Any], *arguments: Any) -> Any:
    """Returns None where there is no answer."""
    try:
        return call(*arguments)
    except pynvml.NVMLError:
        return None


def _handles() -> Iterator[tuple[str, Any, Any]]:
    """Yields for each GPU and MIG instance its UUID, its handle, and that of the whole GPU."""
    for index in range(pynvml.nvmlDeviceGetCount()):
        if whole := _ask(pynvml.nvmlDeviceGetHandleByIndex, index):
            places = range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, whole) or 0)
            instances = (_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, whole, place) for place in places)
            for handle in (whole, *filter(None, instances)):
                if uuid := _ask(pynvml.nvmlDeviceGetUUID, handle):
                    yield printable(uuid), handle, whole


class _Watched:
    def __init__(self) -> None:
        self._seconds: dict[int, dict[str, float]] = {}
        self._looked_at = time.monotonic()
        # NVML's timestamp of the last sample that was counted.
        self._counted = 0

    def look(self, handle: Any, whole: Any) -> NvmlGpu:
        clients = self._clients(handle)
        rates = _ask(pynvml.nvmlDeviceGetUtilizationRates, handle)
        load = {"compute": rates.gpu / 100} if rates else {}
        codecs = (pynvml.nvmlDeviceGetEncoderUtilization, pynvml.nvmlDeviceGetDecoderUtilization)
        if video := [answer[0] for call in codecs if (answer := _ask(call, handle))]:
            load["video"] = max(video) / 100
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
        milliwatts = _ask(pynvml.nvmlDeviceGetPowerUsage, whole)
        sensors = Sensors(
            load=load,
            memory=memory.used if memory else None,
            memory_size=memory.total if memory else None,
            celsius=_ask(pynvml.nvmlDeviceGetTemperature, whole, pynvml.NVML_TEMPERATURE_GPU),
            watts=None if milliwatts is None else milliwatts / 1000,
            note=_NO_PROCESSES if clients is None else "",
        )
        return NvmlGpu(sensors, clients)

    def _clients(self, handle: Any) -> dict[int, Client] | None:
        computing = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses_v3, handle)
        drawing = _ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses_v3, handle)
        if computing is None and drawing is None:
            return None
        # One that does both is in both lists, with all its memory in each.
        sizes = {process.pid: process.usedGpuMemory for process in (*(drawing or ()), *(computing or ()))}
        self._seconds = {pid: self._seconds.get(pid, {}) for pid in sizes}
        self._count(handle, {process.pid for process in computing or ()})
        return {
            # A later child begins at zero again, so its clients are others.
            pid: Client(f"{os.getpid()} {pid}", self._seconds[pid], memory={} if size is None else {"vram": size})
            for pid, size in sizes.items()
        }

    def _count(self, handle: Any, computing: set[int]) -> None:
        now = time.monotonic()
        passed, self._looked_at = now - self._looked_at, now
        try:
            samples = pynvml.nvmlDeviceGetProcessUtilization(handle, self._counted)
        except pynvml.NVMLError as error:
            # That one means idle. Under MIG there are no samples at all.
            if error.value != pynvml.NVML_ERROR_NOT_FOUND:
                return
            samples = []
        self._counted = max((sample.timeStamp for sample in samples), default=self._counted)
        for pid, seconds in self._seconds.items():
            own = [sample for sample in samples if sample.pid == pid]
            seconds_per_percent = passed / 100 / max(1, len(own))
            # NVML has one figure for the cores, whatever they do.
            cores = "compute" if pid in computing else "render"
            percents = {
                cores: sum(sample.smUtil for sample in own),
                "video": sum(sample.encUtil + sample.decUtil for sample in own),
            }
            for engine, percent in percents.items():
                seconds[engine] = seconds.get(engine, 0) + percent * seconds_per_percent
