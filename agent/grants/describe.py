"""From a device that is being given out to the grant that records it."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ..matching.identity import owner_of, steady_usb
from ..model.device import Device, Node
from ..model.facts import Entry
from ..model.spec import Resource
from .can.plan import is_movable
from .grant import Grant, GrantedFile, UsbIdentity, config_for
from .inventory import Inventory, kind_of


def grant_of(resource: Resource, name: str, ids: Sequence[str], device: Device, inventory: Inventory) -> Grant:
    """Without what `live` and `portable` add, which depends on the container's other devices."""
    grant = Grant(
        resource=resource.name,
        name=name,
        ids=tuple(ids),
        seed=device.seed,
        attributes=device.attributes,
        config=config_for(resource, device.group),
        moves_interface=is_movable(resource, device, inventory.facts),
    )
    if device.live and device.live.standing:
        return grant
    files = [_file_of(node, device) for node in device.nodes]
    if not grant.names_hardware:
        return replace(grant, files=tuple(files))
    return with_hardware(grant, list(zip(files, device.entries, strict=True)), inventory)


def with_hardware(grant: Grant, files: Sequence[tuple[GrantedFile, Entry]], inventory: Inventory) -> Grant:
    """With the identity of the hardware that each of these files now stands for."""
    own = {entry.path for _, entry in files}
    identified = tuple(_identified(file, entry, own, inventory) for file, entry in files)
    return replace(grant, files=identified, usb=_usb_identity(files[0][1], inventory))


def address_of(entry: Entry) -> str:
    return f"{entry.inherited('busnum')}:{entry.inherited('devnum')}"


def _file_of(node: Node, device: Device) -> GrantedFile:
    file = GrantedFile(path=node.host_path, container_path=node.container_path)
    if device.live:
        return replace(file, kind="unused")
    return replace(file, kind="link") if node.link else file


def _identified(file: GrantedFile, entry: Entry, own: Collection[str], inventory: Inventory) -> GrantedFile:
    role, place = kind_of(entry), inventory.place_of(entry)
    siblings = [sibling.path for sibling in inventory.siblings(steady_usb(entry, inventory.known), place, role)]
    has_foreign_sibling = any(path not in own for path in siblings)
    among = len(siblings) if has_foreign_sibling else 0
    return replace(file, role=role, place=place, index=siblings.index(entry.path), among=among)


def _usb_identity(entry: Entry, inventory: Inventory) -> UsbIdentity | None:
    usb = steady_usb(entry, inventory.known)
    if not usb:
        return None
    by_serial = owner_of(inventory.known, usb.model, usb.serial) == usb.port
    return UsbIdentity(
        model=usb.model, serial=usb.serial, port=usb.port, by_serial=by_serial, address=address_of(entry)
    )
