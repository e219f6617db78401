"""The PCI ids of a device's hardware."""

from functools import partial

from . import Passive
from .usb import ids_on

PROBE = Passive(partial(ids_on, "pci"), others="pci(-[0-9a-f]{4}){1,2}")
