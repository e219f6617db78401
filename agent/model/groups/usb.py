"""`usb` groups: as in generic-device-plugin, one device that holds the raw bus node of every match."""

from collections.abc import Iterator

from ..device import Device, Node, Skip, attributes_of
from ..facts import Facts
from ..spec import Group, UsbSpec


def find(number: int, group: Group, facts: Facts) -> Iterator[Device | Skip]:
    present = [(entry, entry.description) for entry in facts.usb]
    entries = [
        entry
        for spec in group.usb
        for entry, seen in present
        if _ids(seen) == (spec.vendor, spec.product) and spec.serial in ("", seen.get("serial"))
    ]
    if entries:
        nodes = tuple(Node(entry, entry.path, "rw") for entry in entries)
        seed = "".join(entry.path for entry in entries)
        yield Device(seed=seed, slots=group.count, group=number, nodes=nodes, attributes=attributes_of(nodes))
        return
    for spec in group.usb:
        wanted = f"{spec.vendor}:{spec.product}" + (f" with serial {spec.serial}" if spec.serial else "")
        hints = [hint for _, seen in present if (hint := _near_miss(spec, seen))]
        yield Skip(number, "; ".join([f"no USB device is {wanted}", *hints, *facts.problems]))


def decimal_hint(vendor: str, product: str, seen: dict[str, str]) -> str | None:
    """generic-device-plugin reads an unquoted id in a file as decimal, and a config may have been bent to suit that."""
    wanted, found = (vendor, product), _ids(seen)
    readings = [{text, f"{int(text):04x}"} if text.isdigit() else {text} for text in wanted]
    if found != wanted and all(text in options for text, options in zip(found, readings, strict=True)):
        return f"ids are hex, but read as decimal they fit {seen['port']}: for that device write {':'.join(found)}"
    return None


def _ids(seen: dict[str, str]) -> tuple[str, str]:
    return seen.get("vendor", ""), seen.get("product", "")


def _near_miss(spec: UsbSpec, seen: dict[str, str]) -> str | None:
    if _ids(seen) == (spec.vendor, spec.product):
        return f"{seen['port']} is {spec.vendor}:{spec.product} but its serial is {seen.get('serial', 'not set')}"
    return decimal_hint(spec.vendor, spec.product, seen)
