"""Which CAN interface belongs in which pod. There is no I/O here."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from ...model import interfaces
from ...model.device import Device
from ...model.facts import Entry, Facts
from ...model.spec import Resource
from ..fence.plan import PodGrant

_ARPHRD_CAN = "280"


class HeldInterface(Struct, frozen=True):
    pod_uid: str
    # The name that the pod was told. It has the interface under that name, whatever the host calls it by now.
    name: str
    # None while the adapter is away.
    entry: Entry | None
    # Whether it belongs in the pod, provided that the pod has a network of its own.
    moves: bool

    @property
    def key(self) -> tuple[str, str]:
        return self.pod_uid, self.name


def may_move(resource: Resource) -> bool:
    """Whether the resource can have a device that moves."""
    return any(group.subsystems == "net" and group.count == 1 for group in resource.groups)


def is_movable(resource: Resource, device: Device, facts: Facts) -> bool:
    """Whether a new grant of the device takes its interface into the pod."""
    if resource.real_paths or not may_move(resource) or not device.is_for_one or len(device.entries) != 1:
        return False
    (entry,) = device.entries
    is_can = entry.kind == "interface" and entry.chain[0].attributes.get("type") == _ARPHRD_CAN
    # The kernel destroys a virtual interface with its namespace. And a move can change an interface's index, which is
    # all that tells the ports of an adapter apart where its driver does not number them.
    return is_can and not interfaces.is_virtual(entry) and len(interfaces.on_same_port(entry, facts)) == 1


def held_interfaces(grants: Iterable[PodGrant]) -> list[HeldInterface]:
    """An interface that several pods hold, as they can through two resources or a shared DRA claim, does not move."""
    found = [
        (held, file.path.rpartition("/")[2], held.location.files.get(file.path) if held.location else None)
        for held in grants
        for file in held.grant.files
        if file.role == "net"
    ]
    pods_by_path = defaultdict(set)
    for held, _, entry in found:
        if entry:
            pods_by_path[entry.path].add(held.pod_uid)
    shared = {path for path, pods in pods_by_path.items() if len(pods) > 1}
    return [
        HeldInterface(held.pod_uid, name, entry, held.grant.moves_interface and not (entry and entry.path in shared))
        for held, name, entry in found
    ]
