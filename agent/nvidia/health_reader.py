"""Asks NVML for the GPUs and their health every few seconds, and at once after an Xid."""

import ctypes
import time
from collections.abc import Callable, Iterator
from typing import Any

import pynvml

from ..model.facts import Gpu, Mig, printable
from .reading import Reading, Recovery

_INTERVAL = 2
# NVML looks for GPUs only when it starts, so one that was lost may come back only to a new process.
_READINGS_WITH_PROBLEMS = 15
# These go by their numbers in nvml.h, since older bindings lack most of the names.
_CODECS = {"h264": 0, "hevc": 1, "av1": 2}
_RESET_STATUS, _DRAIN_AND_RESET_STATUS, _RECOVERY_ACTION = 226, 227, 230
# The other actions concern only the links between GPUs.
_RECOVERIES: dict[int, Recovery] = {
    1: "reset",  # GPU_RESET
    2: "reboot",  # NODE_REBOOT
    4: "reset",  # DRAIN_AND_RESET
    6: "bus-reset",  # BUS_RESET
    7: "reboot",  # SYSTEM_REBOOT
}
# In an event, for no MIG instance in particular.
_ANY_INSTANCE = 0xFFFFFFFF


def readings() -> Iterator[Reading]:
    events = _optional(pynvml.nvmlEventSetCreate)
    uuids: dict[int | None, str] = {}
    xids: tuple[tuple[str, int], ...] = ()
    bad_readings = 0
    while bad_readings < _READINGS_WITH_PROBLEMS:
        gpus, problems, need_reset = [], [], []
        recoveries: dict[str, Recovery] = {}
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                gpu = _gpu(handle, index)
                if _needs_reset(handle):
                    need_reset.append(gpu.uuid)
                if recovery := _recovery(handle):
                    recoveries[gpu.uuid] = recovery
                if events and _address(handle) not in uuids:
                    _optional(pynvml.nvmlDeviceRegisterEvents, handle, pynvml.nvmlEventTypeXidCriticalError, events)
                    uuids[_address(handle)] = gpu.uuid
                gpus.append(gpu)
            except pynvml.NVMLError as error:
                problems.append(f"NVML cannot read GPU {index}: {error}")
        yield Reading(tuple(gpus), tuple(problems), xids, tuple(need_reset), recoveries=recoveries)
        bad_readings = bad_readings + 1 if problems or not gpus else 0
        xids = _wait(events, uuids, gpus)


def _wait(events: Any, uuids: dict[int | None, str], gpus: list[Gpu]) -> tuple[tuple[str, int], ...]:
    began = time.monotonic()
    try:
        if events:
            event = pynvml.nvmlEventSetWait_v2(events, _INTERVAL * 1000)
            # An event that names no GPU concerns them all.
            hit = list(uuids.values())
            if uuid := uuids.get(_address(event.device)):
                migs = (mig for gpu in gpus if gpu.uuid == uuid for mig in gpu.migs or ())
                hit = [mig.uuid for mig in migs if _names(event, mig)] or [uuid]
            return tuple((uuid, event.eventData) for uuid in hit)
    except pynvml.NVMLError:
        # Mostly the time limit. With a lost GPU it fails at once, and the next reading says so.
        pass
    time.sleep(max(0, began + _INTERVAL - time.monotonic()))
    return ()


def _names(event: Any, mig: Mig) -> bool:
    return event.gpuInstanceId == mig.gpu_instance and event.computeInstanceId in (mig.compute_instance, _ANY_INSTANCE)


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


def _optional(call: Callable[..., Any], *arguments: Any) -> Any:
    """Returns None where this GPU or this driver lacks the feature."""
    try:
        return call(*arguments)
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
            raise
        return None


def _if_supported(call: Callable[..., Any], handle: Any) -> Any:
    """This is for an answer that is not to be guessed after a passing error."""
    try:
        return call(handle)
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
            raise
        return None


def _gpu(handle: Any, index: int) -> Gpu:
    # A Jetson's GPU is part of its processor, and answers few questions.
    pci = _optional(pynvml.nvmlDeviceGetPciInfo, handle)
    minor = _if_supported(pynvml.nvmlDeviceGetMinorNumber, handle)
    # GPUs that share the system's memory report none of their own.
    memory = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
    mig_mode = _optional(pynvml.nvmlDeviceGetMigMode, handle)
    # The answer is how much is free, which is 0 for a busy encoder. Without one, the call fails.
    free = {name: _optional(pynvml.nvmlDeviceGetEncoderCapacity, handle, codec) for name, codec in _CODECS.items()}
    cuda = _optional(pynvml.nvmlSystemGetCudaDriverVersion_v2) or _optional(pynvml.nvmlSystemGetCudaDriverVersion)
    return Gpu(
        uuid=printable(pynvml.nvmlDeviceGetUUID(handle)),
        minor=index if minor is None else minor,
        model=printable(pynvml.nvmlDeviceGetName(handle)),
        memory=memory.total if memory else 0,
        compute="{}.{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(handle)),
        pci_address=f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0" if pci else "",
        migs=_migs(handle) if mig_mode and mig_mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE else None,
        encoders=tuple(name for name in free if free[name] is not None),
        driver_version=printable(_optional(pynvml.nvmlSystemGetDriverVersion) or ""),
        cuda_version=f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else "",
    )


def _migs(gpu: Any) -> tuple[Mig, ...]:
    places = range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu))
    handles = (_optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, place) for place in places)
    return tuple(
        Mig(
            uuid=printable(pynvml.nvmlDeviceGetUUID(handle)),
            # An instance's name is its GPU's, then "MIG" and the profile.
            profile=printable(pynvml.nvmlDeviceGetName(handle).rpartition("MIG ")[2]),
            memory=pynvml.nvmlDeviceGetMemoryInfo(handle).total,
            gpu_instance=pynvml.nvmlDeviceGetGpuInstanceId(handle),
            compute_instance=pynvml.nvmlDeviceGetComputeInstanceId(handle),
        )
        for handle in filter(None, handles)
    )


def _recovery(handle: Any) -> Recovery | None:
    """Returns what the driver has marked the GPU for, or None where it does not say."""
    action = _field(handle, _RECOVERY_ACTION)
    if action is not None:
        return _RECOVERIES.get(action, "none")
    # Drivers before 570 have only these.
    marks = [_field(handle, field) for field in (_RESET_STATUS, _DRAIN_AND_RESET_STATUS)]
    if marks == [None, None]:
        return None
    return "reset" if any(marks) else "none"


def _field(handle: Any, field: int) -> int | None:
    values = _optional(pynvml.nvmlDeviceGetFieldValues, handle, [field])
    return values[0].value.uiVal if values and values[0].nvmlReturn == pynvml.NVML_SUCCESS else None


def _needs_reset(handle: Any) -> bool:
    _, _, pending, failed = _optional(pynvml.nvmlDeviceGetRemappedRows, handle) or (0, 0, 0, 0)
    return bool(pending or failed or _optional(pynvml.nvmlDeviceGetRetiredPagesPendingStatus, handle))
