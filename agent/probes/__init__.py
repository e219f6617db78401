"""One module per probe: a device in, capabilities out. Each is imported when a config first names it.

A probe that needs only what the scan found has `inspect(device, facts)`. One that must open the device has
`async run(spec, device, root)`, and raises ProbeError. `KNOWN` lists what it can report, where that is a closed set.
"""

from importlib import import_module
from types import ModuleType

from ..model.spec import Probe

TIME_LIMIT = 10


class ProbeError(Exception):
    """The text is shown in /devices."""


def module_of(spec: Probe) -> ModuleType:
    return import_module(f"{__name__}.{'command' if spec.command else spec.name}")
