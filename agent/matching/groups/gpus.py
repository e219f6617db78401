"""`gpu: true` beside a `match`: of the device files that fit, those of real GPUs. Much else has a render node too."""

import re
from collections.abc import Iterable, Iterator

from ...model.device import Skip
from ...model.facts import VIRTIO_FEATURES, Entry
from .kfd import gpu_of

# By the driver, or by the name in sysfs of a device that has none. That name may end in a number.
_NO_GPUS = {
    "a virtual display": re.compile(r"vmwgfx|qxl|vkms|evdi(\.[0-9]+)?"),
    "a source of buffers for software rendering": re.compile("vgem"),
    "a display controller": re.compile("rockchip-drm|exynos-drm|omapdrm"),
    "an NPU": re.compile("RKNPU|rknpu"),
    # It is there whether the partition is in use or not.
    "a partition of an AMD GPU, which amd-compute offers": re.compile(r"amdgpu_xcp[._][0-9]+"),
}
_VIRTIO_DRIVERS = ("virtio-pci", "virtio-mmio", "virtio_gpu")


def real(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if not _what_else(entry)]


def passed_over(number: int, fitting: Iterable[Entry]) -> Iterator[Skip]:
    """`fitting` is what the match selects."""
    for entry in fitting:
        if what := _what_else(entry):
            yield Skip(number, f"{entry.path} belongs to {what}", "to offer it, write a match without `gpu: true`")


def _what_else(entry: Entry) -> str | None:
    """Returns what the hardware is, if it is no GPU."""
    owner = next((folder for folder in entry.chain if folder.path == gpu_of(entry)), entry.chain[0])
    if owner.driver in _VIRTIO_DRIVERS:
        # With its first feature, VIRGL, the host's GPU does the work.
        has_3d = entry.chain[0].attributes.get(VIRTIO_FEATURES, "").startswith("1")
        return None if has_3d else "a virtual display without 3D"
    for what, names in _NO_GPUS.items():
        if names.fullmatch(owner.driver or "") or names.fullmatch(owner.name):
            return what
    return None
