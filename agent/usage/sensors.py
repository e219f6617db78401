"""What sysfs says of a GPU or an NPU. `folder` is that of the hardware, which has `drm/` or `accel/` in it."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from ..host.root import HostRoot
from ..model.gpu_use import Sensors
from .fdinfo import plain_name

_TIME_CLIENTS = (
    *("i915", "xe", "amdgpu", "v3d", "panfrost", "panthor"),
    *("msm", "msm_dpu", "msm-mdss", "msm_mdp", "mdp4", "adreno"),
)
_AMD_LOADS = {"render": "gpu_busy_percent", "video": "vcn_busy_percent"}
# v3d's gpu_stats: the queue, a timestamp, its jobs, and its nanoseconds.
_QUEUE = re.compile(r"^(\w+)\s+[0-9]+\s+[0-9]+\s+([0-9]{1,20})$", re.MULTILINE | re.ASCII)
_KFD = "/sys/devices/virtual/kfd/kfd"


def read(root: HostRoot, folder: str) -> Sensors:
    driver, profiling = root.link_name(f"{folder}/driver"), root.number(f"{folder}/profiling")
    # panfrost has a switch. panthor has a bit mask, in which 1 counts cycles and 2 counts time.
    time_bit, all_on = (2, 3) if driver == "panthor" else (1, 1)
    is_unprofiled = profiling is not None and not profiling & time_bit
    # None of these wakes it.
    sensors = Sensors(
        asleep=root.text(f"{folder}/power/runtime_status") == "suspended",
        seconds=_seconds(root, folder),
        times_clients=driver in _TIME_CLIENTS and not is_unprofiled,
        is_unprofiled=is_unprofiled,
        memory=root.number(f"{folder}/mem_info_vram_used", f"{folder}/npu_memory_utilization"),
        memory_size=root.number(f"{folder}/mem_info_vram_total"),
        note=f"its driver counts no time; write {all_on} to {folder}/profiling" if is_unprofiled else "",
    )
    if sensors.asleep:
        return sensors

    def hwmon(scale: float, *files: str) -> float | None:
        chips = root.names(f"{folder}/hwmon")
        value = root.number(*(f"{folder}/hwmon/{chip}/{file}" for file in files for chip in chips))
        return None if value is None else value / scale

    return replace(
        sensors,
        load=dict(_loads(root, folder)),
        # xe has no temp1.
        celsius=hwmon(1e3, "temp1_input", "temp2_input"),
        watts=hwmon(1e6, "power1_average", "power1_input"),
        joules=hwmon(1e6, "energy1_input", "energy2_input"),
    )


def _loads(root: HostRoot, folder: str) -> Iterator[tuple[str, float]]:
    for engine, file in _AMD_LOADS.items():
        try:
            yield engine, int(root.read(f"{folder}/{file}")) / 100
        except PermissionError:
            # It has fallen asleep.
            yield engine, 0
        except (OSError, ValueError):
            pass


def _seconds(root: HostRoot, folder: str) -> dict[str, float]:
    if (microseconds := root.number(f"{folder}/npu_busy_time_us")) is not None:
        return {"compute": microseconds / 1e6}
    return {plain_name(queue): int(spent) / 1e9 for queue, spent in _QUEUE.findall(root.text(f"{folder}/gpu_stats"))}


def rocm_memory(root: HostRoot) -> Iterator[tuple[str, int, int]]:
    """Yields the render node's numbers, the process and its bytes of VRAM, wherever ROCm has given some."""
    pids = [name for name in root.names(f"{_KFD}/proc") if name.isdecimal()]
    if not pids:
        return
    for name in root.names(f"{_KFD}/topology/nodes"):
        node = f"{_KFD}/topology/nodes/{name}"
        minor = re.search(r"^drm_render_minor ([0-9]+)$", root.text(f"{node}/properties"), re.MULTILINE)
        gpu_id = root.number(f"{node}/gpu_id")
        if minor and gpu_id:
            for pid in pids:
                if size := root.number(f"{_KFD}/proc/{pid}/vram_{gpu_id}"):
                    yield f"226:{minor[1]}", int(pid), size
