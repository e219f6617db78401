"""/usage is a Usage as JSON. What is not known is None, or is left out of its table.

`top` imports this file, so it must not need Linux.
"""

from msgspec import Struct

# In place of a pod's name, for the processes that belong to none.
HOST = "(host)"


class _View(Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class DeviceKey(_View, frozen=True, kw_only=True):
    """A device of /devices."""

    resource: str
    id: str


class PodUse(_View, frozen=True, kw_only=True):
    # The one that it holds, or else the GPU's first.
    device: DeviceKey
    # Where the pod's name cannot be had, the namespace is empty and `pod` is its UID.
    namespace: str
    pod: str
    holds: bool
    # Those that have the GPU open.
    processes: int | None
    memory_bytes: int | None
    # By engine, from 0 to 1.
    load: dict[str, float]
    busy_seconds: dict[str, float]


class GpuUse(_View, frozen=True, kw_only=True):
    # Its PCI address, its platform name or its UUID.
    gpu: str
    name: str
    # Several resources can offer one GPU, and one device can have several GPUs.
    devices: tuple[DeviceKey, ...]
    asleep: bool
    load: dict[str, float]
    busy_seconds: dict[str, float]
    memory_bytes: int | None
    memory_size_bytes: int | None
    celsius: float | None
    watts: float | None
    pods: tuple[PodUse, ...]
    # Why a figure is missing, with the remedy.
    note: str = ""


class Usage(_View, frozen=True, kw_only=True):
    gpus: tuple[GpuUse, ...]
    # The time that loads are an average of. 0 after a first reading.
    seconds: float = 0
    problems: tuple[str, ...] = ()
