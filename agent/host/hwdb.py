"""The names that udev has looked up for a USB or PCI device in its hardware database."""

from msgspec.structs import replace

from ..model import properties
from ..model.facts import SysDir, printable
from ..model.titles import UDEV_MODEL, UDEV_VENDOR
from .root import HostRoot
from .sysfs import UDEV_DATA


def with_udev_names(root: HostRoot, hardware: SysDir) -> SysDir:
    """A USB device that names itself needs none."""
    if hardware.attributes.get("product", "").strip():
        return hardware
    lines = root.text(f"{UDEV_DATA}/{_record(hardware)}").split("\n")
    recorded = properties.in_record(lines)
    names = {key: printable(recorded[key]) for key in (UDEV_MODEL, UDEV_VENDOR) if key in recorded}
    return replace(hardware, attributes=hardware.attributes | names) if names else hardware


def _record(hardware: SysDir) -> str:
    bus, address = hardware.attributes.get("busnum", ""), hardware.attributes.get("devnum", "")
    if bus.isdecimal() and address.isdecimal():
        # That of its raw file.
        return f"c189:{(int(bus) - 1) * 128 + int(address) - 1}"
    return f"+{hardware.bus}:{hardware.name}"
