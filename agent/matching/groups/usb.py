"""`usb` groups: as in generic-device-plugin, one device that holds the raw bus node of every match."""

from collections.abc import Iterator, Sequence

from ...model.device import Device, Node, Skip, attributes_of
from ...model.facts import Entry, Facts
from ...model.spec import Group


def select(group: Group, facts: Facts) -> list[Entry]:
    return [
        entry
        for spec in group.usb
        for entry in facts.usb
        if ids_of(entry.description) == (spec.vendor, spec.product)
        and spec.serial in ("", entry.description.get("serial"))
    ]


def find(number: int, group: Group, facts: Facts) -> Iterator[Device | Skip]:
    if entries := select(group, facts):
        yield bundle(number, group, entries)


def bundle(number: int, group: Group, entries: Sequence[Entry]) -> Device:
    nodes = tuple(Node(entry, entry.path, "rw") for entry in entries)
    seed = "".join(entry.path for entry in entries)
    return Device(seed=seed, slots=group.count, group=number, nodes=nodes, attributes=attributes_of(nodes))


def decimal_hint(vendor: str, product: str, seen: dict[str, str]) -> str | None:
    """generic-device-plugin reads an unquoted id in a file as decimal, and a config may have been bent to suit that."""
    wanted, found = (vendor, product), ids_of(seen)
    if found != wanted and all(text in readings(written) for text, written in zip(found, wanted, strict=True)):
        return f"ids are hex, but read as decimal they fit {seen['port']}: for that device write {':'.join(found)}"
    return None


def readings(written: str) -> set[str]:
    """An id as it is, and in hex if it was meant as decimal."""
    return {written, f"{int(written):04x}"} if written.isdigit() else {written}


def ids_of(seen: dict[str, str]) -> tuple[str, str]:
    return seen.get("vendor", ""), seen.get("product", "")
