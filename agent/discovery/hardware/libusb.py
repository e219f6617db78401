"""Which USB devices programs open through libusb, and so need the raw USB file of. No I/O.

libusb takes a device from the kernel's driver, so the raw file is not suggested for one that the host itself uses.
"""

import re
from collections.abc import Sequence

from ...grants.live.layout import KINDS
from ...model.facts import Entry
from .look import UsbUse

# The kernel binds these to printers, instruments, radios, card readers and the like, whose programs detach them.
_DETACHED = {
    *("usblp", "usbtmc", "kinect", "pn533_usb", "port100", "usb_serial_simple", "suunto"),
    *("airspy", "hackrf", "msi2500", "dvb_usb_rtl28xxu"),
}
_MEDIA = {"drm", "dvb", "sound", "video4linux"}
# FTDI's other chips are JTAG and SPI adapters, for libftdi. So are these where they drive lights or relays.
_FTDI_UARTS = ("0403:6001", "0403:6011", "0403:6015")
_FOR_LIBFTDI = re.compile("dmx|relay|jtag|245", re.I)
_UPS = re.compile(r"\bups\b", re.I)
# With more, it is a modem, whose ports each have their own program.
_MOST_PORTS = 2


def is_opened_raw(entries: Sequence[Entry], use: UsbUse, *, has_preset: bool) -> bool:
    """`entries` are all the device's files. With `has_preset`, a preset knows what some of them are for."""
    kinds, seen = [entry.chain[0].subsystem for entry in entries], entries[0].description
    if use.drivers & _DETACHED:
        return True
    if has_preset or _MEDIA.intersection(kinds):
        return False
    if "tty" in kinds and (seen.get("vendor") == "0403" or "ftdi_sio" in use.drivers):
        is_uart = f"{seen.get('vendor')}:{seen.get('product')}" in _FTDI_UARTS
        return not is_uart or _FOR_LIBFTDI.search(seen.get("productName", "")) is not None
    if use.has_free_interface:
        return kinds.count("tty") <= _MOST_PORTS
    return {"usb", "hidraw", "input", "usbmisc"}.issuperset(kinds)


def should_be_live(entries: Sequence[Entry], use: UsbUse) -> bool:
    """The raw file moves at each reset, so it should be, unless programs also need a file that would then be lost."""
    if use.drivers & _DETACHED or _UPS.search(entries[0].description.get("productName", "")):
        return True
    # A live hidraw file has another path than the one by which most HID programs open it.
    return all(entry.chain[0].subsystem in KINDS.keys() - {"hidraw"} for entry in entries)


def hosts_drivers(use: UsbUse) -> list[str]:
    """Returns the drivers that the host may be using the device through."""
    return sorted(use.drivers - _DETACHED - {"usbhid"})
