"""The text of /proc/PID/fdinfo/FD for a DRM or accel file. The kernel's drm-usage-stats.rst has the format."""

import re
from collections import defaultdict

from ..model.gpu_use import Client

_LINE = re.compile(r"^drm-([\w-]{1,64}):[ \t]*([0-9]{1,20})[ \t]*(ns|KiB|MiB|)[ \t]*$", re.MULTILINE | re.ASCII)
_UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20}
# The drivers' own names for each job. Any other engine keeps its name.
_JOBS = {
    "render": ("rcs", "gfx", "fragment", "panthor", "gpu"),
    "video": ("vcs", "dec", "enc", "enc_1", "jpeg"),
    "compute": ("ccs", "csd", "npu"),
    "copy": ("bcs", "dma", "tfu"),
    "video-enhance": ("vecs", "vpe"),
    # It runs beside `render`, so their sum would pass for twice the load.
    "tiler": ("bin", "vertex-tiler"),
}
_PLAIN = {own: job for job, names in _JOBS.items() for own in names}


def plain_name(engine: str) -> str:
    return _PLAIN.get(engine, engine)


def parse(text: str) -> Client | None:
    """Returns None where the driver tells nothing."""
    values = {key: int(number) * _UNITS.get(unit, 1) for key, number, unit in _LINE.findall(text)}
    if "client-id" not in values:
        return None

    def take(prefix: str) -> dict[str, int]:
        return {key.removeprefix(prefix): values.pop(key) for key in list(values) if key.startswith(prefix)}

    # These two first, as they begin like an engine and like a region.
    capacities, clocks = take("engine-capacity-"), take("total-cycles-")
    seconds: dict[str, float] = defaultdict(float)
    for engine, nanoseconds in take("engine-").items():
        seconds[plain_name(engine)] += nanoseconds / 1e9 / (capacities.get(engine) or 1)
    ticks = {
        plain_name(engine): (busy / (capacities.get(engine) or 1), clocks[engine])
        for engine, busy in take("cycles-").items()
        if engine in clocks and plain_name(engine) not in seconds
    }
    # A region can have all three. `memory` is amdgpu's older word for `resident`.
    memory = take("total-") | take("memory-") | take("resident-")
    return Client(str(values["client-id"]), dict(seconds), ticks, memory)
