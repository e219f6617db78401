"""PCI functions and mediated devices under VFIO. Only one program can have an IOMMU group, so the group is the device.

A group's device file has no parent in sysfs. So the scan lists it once for each function, as if it lay below that one.
A mediated device, such as a virtual GPU, is the one function of its group, and lies below the card that it is part of.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from ...model.device import Device, Node
from ...model.facts import FIRST_FUNCTION, HOST_FUNCTIONS, Entry, Facts, SysDir

# A program opens this before its group.
CONTAINER = "/dev/vfio/vfio"


def is_group(entry: Entry) -> bool:
    return bool(entry.chain) and FIRST_FUNCTION in entry.chain[0].attributes


def mediated_device(entry: Entry) -> SysDir | None:
    """Returns the one that a device file belongs to. Its folder is named for its UUID."""
    return next((folder for folder in entry.chain if folder.subsystem == "mdev"), None)


def views_of(entry: Entry, facts: Facts) -> Iterator[Entry]:
    """Yields a group's device file as each of its functions has it."""
    return (view for view in facts.nodes if view.path == entry.path)


def by_group(units: Mapping[str, list[Entry]]) -> dict[str, list[Entry]]:
    """Joins the units of a group's functions under the name of its first. The group's file comes first, and once."""
    units = _without_parts_of_cards(units)
    groups = [entry for members in units.values() for entry in members if is_group(entry)]
    groups.sort(key=_function)
    names = {_function(entry): entry.chain[0].attributes[FIRST_FUNCTION] for entry in groups}
    joined: dict[str, list[Entry]] = {}
    for entry in groups:
        joined.setdefault(names[_function(entry)], [entry])
    for unit, members in units.items():
        for entry in members:
            if not is_group(entry):
                joined.setdefault(names.get(_function(entry), unit), []).append(entry)
    return joined


def completed(device: Device, facts: Facts) -> Device:
    """Adds the file that each user of a group needs. The kernel refuses a group that the host uses a part of."""
    group = device.nodes[0]
    if not is_group(group.entry):
        return device
    container = (Node(entry, CONTAINER) for entry in facts.nodes if entry.path == CONTAINER and entry.is_device)
    device = replace(device, extras=tuple(container))
    if others := group.entry.chain[0].attributes.get(HOST_FUNCTIONS):
        remedy = "bind each function of the group to vfio-pci, or move the card to a slot with a group of its own"
        return replace(device, withheld=f"its IOMMU group also has {others}", remedy=remedy)
    return device


def _without_parts_of_cards(units: Mapping[str, list[Entry]]) -> dict[str, list[Entry]]:
    """A match that fits a card's own device files means the card, though its mediated devices have the same ids."""
    entries = (entry for members in units.values() for entry in members)
    cards = {entry.hardware.path for entry in entries if entry.hardware and not mediated_device(entry)}

    def is_part(entry: Entry) -> bool:
        return entry.hardware is not None and entry.hardware.path in cards and mediated_device(entry) is not None

    return {unit: [entry for entry in members if not is_part(entry)] for unit, members in units.items()}


def _function(entry: Entry) -> str:
    function = mediated_device(entry) or entry.hardware
    return function.path if function else ""
