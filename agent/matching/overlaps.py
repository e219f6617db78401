"""Configs that give one piece of hardware out twice. They are obeyed, as the IDs must stay, and warned of."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..model.device import Device, Family
from ..model.facts import printable


def overlaps(families: Sequence[Family]) -> list[str]:
    return _between(families) + [warning for family in families for warning in _within(family)]


def _within(family: Family) -> Iterator[str]:
    """Warns of devices of one resource that are the same files under other paths."""
    same: dict[frozenset[tuple[str, int, int]], dict[str, Device]] = defaultdict(dict)
    for device in family.devices:
        entries = [node.entry for node in device.nodes if not node.mount and node.entry.is_device]
        if entries and not device.withheld and not device.exclusive:
            same[frozenset((entry.kind, entry.major, entry.minor) for entry in entries)][device.seed] = device
    for devices in same.values():
        if len(devices) > 1:
            labels = printable(" and ".join(device.label for device in devices.values()))
            yield (
                f"{family.name} finds one device more than once ({labels}), so it has more holders than its count; "
                "narrow the glob to one of the paths, or use match"
            )


def _between(families: Sequence[Family]) -> list[str]:
    """Warns of hardware that one resource has for one container, and another for several.

    Where each has a count of 1, the ledger has them take turns.
    """
    users: dict[tuple[str, int, int] | str, dict[str, tuple[str, Device]]] = defaultdict(dict)
    raw_usb = set()
    for family in families:
        for device in family.devices:
            # Devices that take turns cannot be booked twice.
            if device.withheld or device.exclusive:
                continue
            for node in device.nodes:
                entry, hardware = node.entry, node.entry.hardware
                if node.shared or node.mount:
                    continue
                key = (entry.kind, entry.major, entry.minor) if entry.is_device else entry.resolved
                users[key][family.name] = entry.resolved, device
                # Whoever has the raw USB file can take the device away from the driver behind its other files.
                if hardware and hardware.bus == "usb":
                    users[hardware.path].setdefault(family.name, (entry.resolved, device))
                    if hardware is entry.chain[0]:
                        raw_usb.add(hardware.path)
    warnings: dict[tuple[tuple[str, str], ...], str] = {}
    for place, uses in users.items():
        if isinstance(place, str) and place.startswith("/sys/") and place not in raw_usb:
            continue
        if {device.is_for_one for _, device in uses.values()} == {True, False}:
            paths = printable(" and ".join(dict.fromkeys(path for path, _ in uses.values())))
            warnings.setdefault(
                tuple((name, device.seed) for name, (_, device) in uses.items()),
                f"{' and '.join(uses)} hand out the same exclusive device ({paths}), so two pods can hold it at once; "
                "give it a count of 1 in each, or offer it through one resource",
            )
    return list(warnings.values())
