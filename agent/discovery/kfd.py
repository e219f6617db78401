"""Reads KFD's topology from sysfs."""

import re

from ..host.root import HostRoot
from ..model.facts import DRM_MAJOR, KfdGpu, Topology

_NODES = "/sys/devices/virtual/kfd/kfd/topology/nodes"
# The targets that exist only inside a processor, from Kaveri on.
_APUS = (
    *(70000, 80001, 90002, 90009, 90012, 100103, 100303, 100305, 100306),
    *(110003, 110500, 110501, 110502, 110503, 110504, 110700, 110701),
)


def topology(root: HostRoot) -> Topology:
    names = sorted(root.names(_NODES), key=lambda name: (len(name), name))
    problem = None if names else f"{_NODES} lists nothing"
    gpus = []
    for name in names:
        folder = f"{_NODES}/{name}"
        try:
            numbers = _numbers(root.read(f"{folder}/properties"))
        except OSError as error:
            # The kernel refuses a process whose device cgroup lacks that GPU's render node.
            problem = f"cannot read {folder}/properties ({error.strerror})"
            continue
        # CPUs are listed too, with no render node.
        if minor := numbers.get("drm_render_minor"):
            uuid = f"GPU-{numbers['unique_id']:016x}" if numbers.get("unique_id") else None
            target, banks, vram = numbers.get("gfx_target_version", 0), _banks(root, folder), _vram(root, minor)
            gpus.append(KfdGpu(minor, target, uuid, banks or vram, _is_integrated(target, banks, vram)))
    return Topology(tuple(gpus), problem)


def _is_integrated(target: int, banks: int, vram: int) -> bool | None:
    """KFD counts the system's memory for an APU, unless the kernel is old or the firmware has set more aside."""
    if not target and not vram:
        return None
    return target in _APUS or 0 < vram < banks


def _banks(root: HostRoot, folder: str) -> int:
    """KFD's figure is a partition's own."""
    banks = (root.text(f"{folder}/mem_banks/{name}/properties") for name in root.names(f"{folder}/mem_banks"))
    return sum(_numbers(text).get("size_in_bytes", 0) for text in banks)


def _vram(root: HostRoot, minor: int) -> int:
    """The driver's figure is that of the whole GPU."""
    return root.number(root.resolve(f"/sys/dev/char/{DRM_MAJOR}:{minor}/../../mem_info_vram_total")) or 0


def _numbers(text: str) -> dict[str, int]:
    return {key: int(digits) for key, digits in re.findall(r"^(\w+) ([0-9]{1,20})$", text, re.MULTILINE)}
