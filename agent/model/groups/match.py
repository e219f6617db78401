"""`match` groups: the nodes that fit, gathered by the hardware that they belong to."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from ..device import Device, Node, Skip, attributes_of, container_path
from ..facts import Entry, Facts
from ..identity import Serial, identify, usb_of
from ..names import digest
from ..spec import Group
from .criteria import differences, near_misses, wanted

USB_MAJOR = 189
_SHOWN = 5


def select(group: Group, facts: Facts) -> list[Entry]:
    entries = [
        entry
        for entry in facts.nodes
        if any(differences(match, entry) == {} for match in group.match) and not _is_companion(entry)
    ]
    # By length first, so that ttyUSB9 stays ahead of ttyUSB10.
    return sorted(entries, key=lambda entry: (len(entry.path), entry.path))


def find(
    number: int, group: Group, entries: list[Entry], facts: Facts, known: tuple[Serial, ...], state: str, resource: str
) -> Iterator[Device | Skip]:
    """`entries` come from `select`; `state` is the folder for links."""
    subsystems = ",".join(sorted({match.subsystem or "" for match in group.match}))
    units: dict[str, list[Entry]] = defaultdict(list)
    ports: Counter[str] = Counter()
    for entry in entries:
        unit = _identity(entry, group, known)
        if subsystems == "tty":
            # Each port of an adapter serves another program.
            unit += f":{entry.inherited('bInterfaceNumber') or entry.name}"
            ports[unit] += 1
            unit += f":{ports[unit]}"
        units[unit].append(entry)
    for unit, members in units.items():
        if problem := _problem(members):
            yield Skip(number, problem)
            continue
        seed = f"match:{subsystems}:{unit}"
        nodes = _linked(members, group, f"{state}/links/{digest(f'{resource} {seed}', 16)}")
        extras: tuple[Node, ...] = ()
        if group.whole_bus and usb_of(members[0]):
            # The kubelet keeps its first answer, so the device must not be offered before its bus is known.
            if not (raw := _raw_node(members[0], facts)):
                yield Skip(number, f"{members[0].description['port']} has no node under /dev/bus/usb yet")
                continue
            extras = _bus(raw.path.rpartition("/")[0], raw.minor // 128, raw.mode, raw.gid, group.permissions, state)
            # A link would follow the device to its next address, while its path in the container stays the old one.
            own = extras[raw.minor % 128]
            nodes = tuple(replace(own, entry=node.entry) if node.entry.path == raw.path else node for node in nodes)
        yield Device(
            seed=seed, slots=group.count, group=number, nodes=nodes, extras=extras, attributes=attributes_of(nodes)
        )
    taken = {(entry.hardware or entry.chain[0]).path for entry in entries}
    reasons = list(dict.fromkeys(reason for match in group.match for reason in near_misses(match, facts, taken)))
    if not entries:
        more = f" or {len(group.match) - 1} more" if len(group.match) > 1 else ""
        reasons.insert(0, f"no device matches {wanted(group.match[0])}{more}")
        if not facts.has_udev and any(match.properties for match in group.match):
            reasons.insert(1, "properties need the host's /run/udev, which is not mounted")
        reasons += facts.problems
    yield from (Skip(number, reason) for reason in reasons[: _SHOWN + 1])


def _is_companion(entry: Entry) -> bool:
    """Nodes that would pass for a device, and are none."""
    own = entry.chain[0]
    if own.subsystem == "sound":
        return entry.name in ("timer", "seq")
    if own.subsystem != "video4linux":
        return False
    # uvcvideo follows each capture node with one for metadata. Only an ioctl is sure, and a scan opens nothing.
    uvc = usb_of(entry) and entry.description.get("driver") in (None, "usb", "uvcvideo")
    odd = own.attributes.get("index", "").endswith(tuple("13579"))
    return bool(uvc and odd) or re.search(r"\bmeta(data)?\b", own.attributes.get("name", ""), re.I) is not None


def _identity(entry: Entry, group: Group, known: tuple[Serial, ...]) -> str:
    if usb := usb_of(entry):
        # wholeBus is for devices that come back as something else.
        return f"usb:port:{usb.port}" if group.whole_bus else identify(usb, known)
    own = entry.chain[0]
    # The kernel puts a class's devices in a folder of that name below their parent.
    parent = own.path.rpartition(f"/{own.subsystem}/")[0] or own.path.rpartition("/")[0]
    if parent in ("/sys/devices/virtual", "/sys/devices", "/sys/devices/platform"):
        return own.path.rpartition("/")[0] if own.subsystem == "sound" else own.path
    return parent


def _problem(members: list[Entry]) -> str | None:
    hardware = members[0].hardware
    for key in ("idVendor", "idProduct", "serial"):
        if hardware and key in hardware.unreadable:
            return f"cannot tell which device {hardware.name} is: its {key} is unreadable ({hardware.unreadable[key]})"
    missing = next((entry for entry in members if not entry.is_device), None)
    return f"{missing.path} is in sysfs, but is not a device node; is the host's /dev mounted?" if missing else None


def _linked(members: list[Entry], group: Group, prefix: str) -> tuple[Node, ...]:
    """A link is named for its node's role, since the node's own number changes with each replug."""
    nodes = []
    roles: Counter[str] = Counter()
    for entry in members:
        stem = "disk" if entry.kind == "block" else re.sub(r"[0-9]+", "", entry.name, count=1)
        role = re.sub(r"[^A-Za-z0-9]", "_", stem)[:32] or "node"
        link = f"{prefix}-{role}-{roles[role]}"
        roles[role] += 1
        nodes.append(Node(entry, container_path(group.mount_path, entry.path), group.permissions, link=link))
    return tuple(nodes)


def _raw_node(entry: Entry, facts: Facts) -> Entry | None:
    place = entry.hardware and entry.hardware.path
    usable = (raw for raw in facts.usb if raw.is_device and raw.minor % 128 < 127)
    return next((raw for raw in usable if raw.chain[0].path == place), None)


@lru_cache(maxsize=16)
def _bus(folder: str, index: int, mode: int, gid: int, permissions: str, state: str) -> tuple[Node, ...]:
    """A container's nodes are fixed when it starts, so it gets one for each address that the device could move to."""
    nodes = []
    for address in range(1, 128):
        path = f"{folder}/{address:03}"
        entry = Entry(path, path, "char", USB_MAJOR, index * 128 + address - 1, mode, gid)
        link = f"{state}/bus/{index + 1:03}-{address:03}"
        nodes.append(Node(entry, path, permissions, link=link, placeholder=True))
    return tuple(nodes)
