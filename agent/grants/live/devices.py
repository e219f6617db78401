"""`live` beside a match: the devices that it found, with how they are given."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from ...matching.groups.match import USB_MAJOR
from ...matching.matching import Found, with_extras
from ...model.device import Device, Live
from ...model.facts import Facts
from ...model.spec import Group, Resource
from .layout import DEFAULT_FOLDER, HIDDEN, KINDS, LAST_DYNAMIC, Kind, Range, all_ranges, entries_of, home_of, may_open

# A device may move to a controller that is added later.
_LEAST_BUSES = 4
# A range leaves room for at least this many more nodes than the host has.
_ROOM = 32
# Those of printers and scanners, for a whole device that may be off when its pod is admitted.
_OFTEN_OFF = ("usb", "usbmisc", "tty")


def made_live(found: Found, facts: Facts, live_dir: str, majors: Mapping[str, int]) -> Found:
    """`majors` are as in Inventory."""
    resource = found.resource
    devices = [device for device in found.devices if resource.groups[device.group].live != "all"]
    devices += _standing(found, facts)
    return replace(found, devices=tuple(_with_live(resource, device, facts, live_dir, majors) for device in devices))


def standing_groups(resource: Resource) -> dict[str, int]:
    """The number of each group that has `live: all`, by the seed of its one device."""
    alike: Counter[str] = Counter()
    numbers = {}
    for number, group in enumerate(resource.groups):
        if group.live == "all":
            subsystems = group.subsystems
            alike[subsystems] += 1
            numbers[f"live:{subsystems}:{alike[subsystems]}"] = number
    return numbers


def _standing(found: Found, facts: Facts) -> Iterator[Device]:
    resource = found.resource
    for seed, number in standing_groups(resource).items():
        nodes = tuple(node for device in found.devices if device.group == number for node in device.nodes)
        device = Device(seed=seed, slots=resource.groups[number].count, group=number, nodes=nodes)
        yield from with_extras(resource, (device,), facts)


def _with_live(resource: Resource, device: Device, facts: Facts, live_dir: str, majors: Mapping[str, int]) -> Device:
    group = resource.groups[device.group]
    if not group.live:
        return device
    subsystems = _subsystems(group, device)
    nodes = tuple(node for node in device.nodes if node.entry.chain[0].subsystem in subsystems)
    if not nodes and group.live != "all":
        reason = "none of its device files is of a subsystem that can be live"
        return replace(device, withheld=reason, remedy="remove live from its group")
    device = replace(device, nodes=nodes)
    kinds = [KINDS[subsystem] for subsystem in subsystems]
    files = [kind.file for kind in kinds if not kind.folder]
    dynamic = [name for name in subsystems if KINDS[name].driver]
    # Only some of usbmisc's nodes need a folder beside /dev/usb.
    is_direct = group.live == "all" or any(node.entry.path.count("/") == 2 for node in device.nodes)
    needs_folder = files or ("usbmisc" in subsystems and (is_direct or group.mount_path))
    default = f"{DEFAULT_FOLDER}/{resource.name.rpartition('/')[2]}/{files[0] if len(files) == 1 else ''}"
    live = Live(
        home=home_of(f"{live_dir.rstrip('/')}/{HIDDEN}", resource.name),
        folders=tuple(kind.folder for kind in kinds if kind.folder),
        mount_path=(group.mount_path or default) if needs_folder else "",
        ranges=(*(numbers for kind in kinds for numbers in _narrowed(kind, facts)), *_buses(subsystems, facts)),
        permissions=group.permissions,
        standing=group.live == "all",
        dynamic=tuple((name, majors[name], LAST_DYNAMIC) for name in dynamic if name in majors),
    )
    if unknown := next((name for name in dynamic if name not in majors), None):
        reason = f"{unknown} has no major number yet, since its driver is not loaded"
        remedy = "load its kernel module at boot, by a file in /etc/modules-load.d; that of hidraw is hid"
        device = replace(device, withheld=reason, remedy=remedy)
    # Such as a UART, whose number is its own for good.
    entries = entries_of(device, live)
    beyond = ((entry.major, entry.minor, entry.minor) for entry in entries if not may_open(all_ranges(live), entry))
    return replace(device, live=replace(live, ranges=(*live.ranges, *beyond)))


def _subsystems(group: Group, device: Device) -> list[str]:
    """A match on a whole device has those that the device has files in, as far as they can be live."""
    subsystems = {match.subsystem for match in group.match}
    if None in subsystems:
        subsystems |= {entry.chain[0].subsystem for entry in device.entries}
        subsystems |= set(_OFTEN_OFF if group.live == "all" else ())
    return sorted(KINDS.keys() & subsystems)


def _narrowed(kind: Kind, facts: Facts) -> Iterator[Range]:
    """Under crun and systemd, a container's rules cost the square of their number."""
    for major, first, last in kind.ranges:
        minors = (entry.minor for entry in facts.nodes if entry.major == major and first <= entry.minor <= last)
        used = max(minors, default=first - 1) + 1 - first
        # In whole steps, so that it seldom changes.
        size = (math.ceil(used / _ROOM) + 1) * _ROOM
        yield major, first, min(last, first + size - 1) if first in kind.packed else last


def _buses(subsystems: list[str], facts: Facts) -> Iterator[Range]:
    if "usb" in subsystems:
        count = max((entry.minor // 128 + 1 for entry in facts.usb if entry.major == USB_MAJOR), default=0)
        for bus in range(max(count, _LEAST_BUSES)):
            yield USB_MAJOR, bus * 128, bus * 128 + 126
