"""`match` groups: the nodes that fit, gathered by the hardware that they belong to."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

from ...model import interfaces
from ...model.device import Device, Node, Skip, attributes_of, container_path
from ...model.facts import Entry, Facts
from ...model.names import digest
from ...model.spec import Group
from ..identity import SAME_MODEL, Serial, former_self, identify, steady, steady_usb, usb_of
from ..places import lasting_place, numbered_place
from . import vfio
from .index import BUSES_WITHOUT_NODES, Index
from .reasons import MOUNT_DEV

USB_MAJOR = 189
# The role of a raw USB node, whose name is all digits.
RAW_USB = "node"
# Ends the role of a node for metadata. Counted apart, those leave the other nodes' links as they are.
META = "_meta"


def select(group: Group, facts: Facts, *, asking: bool = False, index: Index | None = None) -> list[Entry]:
    """With `asking`, a probe will tell which V4L2 nodes are for metadata, so none is left out on a guess."""
    guess = not asking and not wants_all_nodes(group)
    index = index or Index(facts.nodes, facts)
    fitting = (index.entries[number] for number in set[int]().union(*map(index.fitting, group.match)))
    entries = [
        entry for entry in fitting if not _is_sound_service(entry) and not (guess and looks_like_metadata(entry))
    ]
    return sorted(entries, key=lambda entry: (in_kernel_order(entry.path), entry.chain[0].path))


def find(
    number: int, group: Group, entries: list[Entry], facts: Facts, known: tuple[Serial, ...], state: str, resource: str
) -> Iterator[Device | Skip]:
    """`entries` come from `select`; `state` is the folder for links."""
    subsystems = group.subsystems
    units: dict[str, list[Entry]] = defaultdict(list)
    ports: Counter[str] = Counter()
    for entry in entries:
        unit = _identity(entry, group, known)
        if subsystems == "tty":
            # Each port of an adapter serves another program.
            unit += f":{entry.inherited('bInterfaceNumber') or entry.name}"
            ports[unit] += 1
            unit += f":{ports[unit]}"
        elif subsystems in interfaces.INTERFACE_SUBSYSTEMS and not interfaces.is_virtual(entry):
            unit += f":{interfaces.channel_of(entry, facts)}"
        units[unit].append(entry)
    if group.split or subsystems == "sound":
        units = split_parts(units)
    elif all(match.names_hardware for match in group.match):
        units = _joined(units, known)
    for unit, members in vfio.by_group(units).items():
        if group.live == "all":
            # A node that is only half there must not take the others out of a running container's folder.
            members[:] = [entry for entry in members if entry.is_device] or members
        if problem := _problem(number, members):
            yield problem
            continue
        seed = f"match:{subsystems}:{unit}"
        nodes = _linked(members, group, f"{state}/links/{digest(f'{resource} {seed}', 16)}")
        device = Device(seed=seed, slots=group.count, group=number, nodes=nodes, attributes=attributes_of(nodes))
        yield vfio.completed(device, facts)


def wants_all_nodes(group: Group) -> bool:
    return any(match.subsystem in (None, *BUSES_WITHOUT_NODES) for match in group.match)


def looks_like_metadata(entry: Entry) -> bool:
    """A guess, since only an ioctl is sure and a scan opens nothing."""
    own = entry.chain[0]
    if own.subsystem != "video4linux":
        return False
    # uvcvideo follows each capture node with one for metadata.
    uvc = usb_of(entry) and entry.description.get("driver") in (None, "usb", "uvcvideo")
    odd = own.attributes.get("index", "").endswith(tuple("13579"))
    return bool(uvc and odd) or re.search(r"\bmeta(data)?\b", own.attributes.get("name", ""), re.I) is not None


def _is_sound_service(entry: Entry) -> bool:
    """These would pass for a card."""
    return entry.chain[0].subsystem == "sound" and entry.name in ("timer", "seq")


def in_kernel_order(path: str) -> tuple[int, str]:
    """By length first, so that ttyUSB9 stays ahead of ttyUSB10."""
    return len(path), path


def _identity(entry: Entry, group: Group, known: tuple[Serial, ...]) -> str:
    if usb := steady_usb(entry, known):
        was = former_self(usb, known)
        is_coral = group.subsystems == "usb" and was.model in SAME_MODEL.values()
        return f"usb:port:{was.port}" if is_coral else identify(usb, known)
    return steady(lasting_place(entry), known)


def split_parts(units: dict[str, list[Entry]]) -> dict[str, list[Entry]]:
    """Hardware with several cards, adapters or chips is one device for each. With one, it keeps its identity."""
    result = {}
    for unit, members in units.items():
        parts: dict[str, list[Entry]] = defaultdict(list)
        for entry in members:
            parts[_part(entry)].append(entry)
        # The kernel's numbers change with what else is plugged in, but a driver makes its own parts in one order.
        for position, part in enumerate(sorted(parts, key=in_kernel_order)):
            result[f"{unit}:part:{position}" if len(parts) > 1 else unit] = parts[part]
    return result


def _part(entry: Entry) -> str:
    own = entry.chain[0]
    if own.subsystem == "sound":
        return own.path.rpartition("/")[0]
    return entry.path.rpartition("/")[0] if own.subsystem == "dvb" else entry.path


def _joined(units: dict[str, list[Entry]], known: tuple[Serial, ...]) -> dict[str, list[Entry]]:
    """A PCI device's nodes lie at several depths: a GPU has some below each connector and each I2C bus."""
    by_hardware: dict[str, list[str]] = defaultdict(list)
    for unit, members in units.items():
        hardware = members[0].hardware
        by_hardware[steady(hardware.path, known) if hardware and hardware.bus == "pci" else unit].append(unit)
    # The nodes directly below the device come first, so that their links do not depend on the others.
    for names in by_hardware.values():
        names.sort(key=lambda name: numbered_place(units[name][0]))
    return {
        place if len(names) > 1 else names[0]: [entry for name in names for entry in units[name]]
        for place, names in by_hardware.items()
    }


def _problem(number: int, members: list[Entry]) -> Skip | None:
    hardware = members[0].hardware
    for key in ("idVendor", "idProduct", "serial"):
        if hardware and key in hardware.unreadable:
            why = f"its {key} is unreadable ({hardware.unreadable[key]})"
            remedy = "plug it in again, and look for USB errors in the kernel's log"
            return Skip(number, f"cannot tell which device {hardware.name} is: {why}", remedy)
    if missing := next((entry for entry in members if not entry.is_device and entry.kind != "interface"), None):
        return Skip(number, f"{missing.path} is in sysfs, but is not a device node", MOUNT_DEV)
    return None


def role_of(entry: Entry) -> str:
    """A link is named for its node's role, since the node's own number changes with each replug."""
    if entry.kind == "block":
        return "disk"
    return role_by_name(entry.name) + (META if looks_like_metadata(entry) else "")


@lru_cache(maxsize=1024)
def role_by_name(name: str) -> str:
    """Of a character device: its name without the number."""
    stem = re.sub(r"[0-9]+", "", name, count=1)
    return re.sub(r"[^A-Za-z0-9]", "_", stem)[:32] or RAW_USB


def _linked(members: list[Entry], group: Group, prefix: str) -> tuple[Node, ...]:
    nodes = []
    roles: Counter[str] = Counter()
    for entry in members:
        if entry.kind == "interface":
            nodes.append(Node(entry, entry.name))
            continue
        role = role_of(entry)
        link = f"{prefix}-{role}-{roles[role]}"
        roles[role] += 1
        nodes.append(Node(entry, container_path(group.mount_path, entry.path), group.permissions, link=link))
    return tuple(nodes)
