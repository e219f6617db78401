"""What a device is called."""

import pytest

from tests.support.finding import found_by
from tests.support.node import matching

IN_DATABASE = "E:ID_VENDOR_FROM_DATABASE=Acme Corp.\nE:ID_MODEL_FROM_DATABASE=Anvil\n"


@pytest.mark.parametrize(
    ("ids", "strings", "record", "name"),
    [
        ("1234:0001", {"product": "Meter "}, IN_DATABASE, "Meter"),
        ("1a6e:089a", {}, IN_DATABASE, "Coral USB Accelerator"),
        ("1234:0001", {}, IN_DATABASE, "Anvil"),
        ("1234:0001", {}, "E:ID_VENDOR_FROM_DATABASE=Acme Corp.\n", "Acme Corp. 1234:0001"),
        ("1234:0001", {}, "", "USB device 1234:0001"),
    ],
)
def test_a_usb_device_goes_by_the_best_name_that_there_is(host, ids, strings, record, name):
    host.plug("1-1", ids, 4, **strings)
    host.at("/run/udev/data/c189:3").write_text(record)
    (device,) = found_by(host, matching("it", subsystem="usb")).devices
    assert device.title == f"{name} (/dev/bus/usb/001/004, port 1-1)"


def test_a_card_goes_by_udevs_name_and_else_by_its_driver(host):
    for number in range(2):
        host.child(host.pci(f"0000:0{number}:00.0", "1f9d:1100", "metis"), "metis", f"metis{number}")
    host.at("/run/udev/data/+pci:0000:00:00.0").write_text(IN_DATABASE)
    titles = [device.title for device in found_by(host, matching("it", subsystem="metis")).devices]
    assert titles == ["Anvil (/dev/metis0, port 0000:00:00.0)", "metis 1f9d:1100 (/dev/metis1, port 0000:01:00.0)"]
