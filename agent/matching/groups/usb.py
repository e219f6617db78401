"""`usb` groups: as in generic-device-plugin, one device that holds the raw USB file of every match."""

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


def ids_of(seen: dict[str, str]) -> tuple[str, str]:
    return seen.get("vendor", ""), seen.get("product", "")
