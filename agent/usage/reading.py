"""What one look at the host found, as plain values."""

from msgspec import Struct

from ..model.gpu_use import Client, Sensors
from ..model.view import DeviceView


class User(Struct, frozen=True):
    """A process that has a GPU open."""

    pid: int
    # Its pod's UID. Empty outside a pod.
    pod: str
    # None where they were not read this time.
    clients: tuple[Client, ...] | None
    # It ran before the agent did, so an earlier agent may have counted its time.
    is_older: bool = False


class Gpu(Struct, frozen=True):
    id: str
    name: str
    devices: tuple[DeviceView, ...]
    sensors: Sensors
    users: tuple[User, ...]
    # False where some may have been missed.
    has_all_users: bool


class Reading(Struct, frozen=True):
    at: float
    gpus: tuple[Gpu, ...]
    # The namespace and name of the node's pods, by UID.
    pods: dict[str, tuple[str, str]] = {}
    problems: tuple[str, ...] = ()
