"""The USB ids of a device's hardware."""

from functools import partial

from ..model.device import Device, ProbeResult
from ..model.facts import Facts
from . import Passive


def ids_on(bus: str, device: Device, facts: Facts) -> ProbeResult:
    found = set()
    for seen in (entry.description for entry in device.entries):
        if seen.get("bus") == bus and "vendor" in seen and "product" in seen:
            found |= {f"{bus}-{seen['vendor']}", f"{bus}-{seen['vendor']}-{seen['product']}"}
    return ProbeResult(bus, "ok", frozenset(found))


PROBE = Passive(partial(ids_on, "usb"), others="usb(-[0-9a-f]{4}){1,2}")
