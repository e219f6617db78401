"""What tells one USB device from the others, so that a pod can ask for that one, or for one of its serial ports.

sn-A50285BI                by its serial number, on whichever node it is
usb-1a86-7523              by its model, where it has no serial number of its own
usb-1a86-7523-at-1-3       and by its socket, for one of several such
usb-2c7c-0125-if02         any of those with the interface, where it has several serial ports
sn-A50285BI-if00-port1     and with the port's position, where one interface has several
"""

from ..model.device import Device, ProbeResult
from ..model.facts import Entry, Facts, is_commonplace_serial
from . import Passive


def inspect(device: Device, facts: Facts) -> ProbeResult:
    found = set()
    for entry in device.entries:
        port = _port(entry, facts)
        for label in _labels(entry):
            found.add(label + port)
            # A serial number also stands for any port of its adapter.
            if label.startswith("sn-"):
                found.add(label)
    return ProbeResult("serial", "ok", frozenset(found))


def _labels(entry: Entry) -> list[str]:
    seen = entry.description
    if seen.get("bus") != "usb":
        return []
    # Some devices pad it with blanks.
    serial = seen.get("serial", "").strip()
    labels = [f"sn-{serial}"] if serial else []
    vendor, product = seen.get("vendor"), seen.get("product")
    if is_commonplace_serial(serial, f"{vendor}:{product}"):
        labels += [f"usb-{vendor}-{product}", f"usb-{vendor}-{product}-at-{seen['port']}"]
    return labels


def _port(entry: Entry, facts: Facts) -> str:
    """Returns what a label needs to name this serial port among those of its hardware: nothing, if it is alone."""
    ports = facts.ttys_by_hardware.get(entry.hardware.path, []) if entry.hardware else []
    interface = entry.description.get("interface")
    alike = [port.path for port in ports if port.description.get("interface") == interface]
    # ttyUSB9 comes before ttyUSB10.
    alike.sort(key=lambda path: (len(path), path))
    if len(ports) < 2 or not interface or entry.resolved not in alike:
        return ""
    return f"-if{interface}" if len(alike) == 1 else f"-if{interface}-port{alike.index(entry.resolved)}"


PROBE = Passive(inspect, others="sn-.+|usb(-[0-9a-f]{4}){2}(-.+)?")
