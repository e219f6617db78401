"""What a GPU's driver says of its use. Times count from whenever the driver began."""

from msgspec import Struct


class Client(Struct, frozen=True):
    """One opening of a GPU, which several descriptors and processes can share. Its tables are by engine."""

    id: str
    # Divided by the number of engines of the kind, so a second in a second is full load.
    seconds: dict[str, float] = {}
    # From a driver that has no seconds: the busy ticks, divided likewise, and the GPU's clock.
    ticks: dict[str, tuple[float, int]] = {}
    # Bytes, by region.
    memory: dict[str, int] = {}


class Sensors(Struct, frozen=True):
    """What the driver says of the GPU as a whole. Some drivers give a load, some count seconds, and most do neither."""

    asleep: bool = False
    load: dict[str, float] = {}
    seconds: dict[str, float] = {}
    # Whether its clients have times, so that it is idle while it has none.
    times_clients: bool = False
    # The driver was told to count no time.
    is_unprofiled: bool = False
    memory: int | None = None
    memory_size: int | None = None
    celsius: float | None = None
    watts: float | None = None
    joules: float | None = None
    note: str = ""


class NvmlGpu(Struct, frozen=True):
    """A GPU or a MIG instance."""

    sensors: Sensors
    # By process ID. None where NVML does not tell.
    clients: dict[int, Client] | None
