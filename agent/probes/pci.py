"""The PCI ids of a device's hardware."""

from ..model.device import Device, ProbeResult
from ..model.facts import Facts
from . import Passive
from .usb import ids_on


def inspect(device: Device, facts: Facts) -> ProbeResult:
    return ids_on("pci", device)


PROBE = Passive(inspect, others="pci(-[0-9a-f]{4}){1,2}")
