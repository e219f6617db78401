"""What grants add to the records of which USB device is which. `matching/identity.py` describes those.

Boot loaders and firmware loaders come back in their socket with other ids, or on the socket's other bus. Such a device
goes by what it was, for every resource and until it leaves the socket, if all of this holds:

1. The hardware of some grant is away, and was last seen in that socket.
2. The grant's own config finds the newcomer, and no other resource is given it in place of the grant's.
3. No pod holds the newcomer, and it was not last seen in another socket.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from ..matching.identity import RETURN, Serial, Usb, is_commonplace, owner_of, return_of, steady_usb
from ..matching.matching import Found
from ..model.facts import Entry
from .describe import address_of
from .grant import Grant, UsbIdentity
from .inventory import Inventory
from .locate import usb_of_grant

# By the product id of a port's root hub: that of the controller's other bus.
_OTHER_BUS = {"0002": "0003", "0003": "0002"}


def with_held_twins(inventory: Inventory, grants: Collection[Grant]) -> tuple[Serial, ...]:
    """Where the records of a serial number were lost, the grants tell again which device goes by it."""
    recorded = {(record.model, record.serial) for record in inventory.known}
    unrecorded: dict[tuple[str, str], list[UsbIdentity]] = defaultdict(list)
    for grant in grants:
        if grant.usb and grant.usb.serial and (grant.usb.model, grant.usb.serial) not in recorded:
            unrecorded[grant.usb.model, grant.usb.serial].append(grant.usb)
    records = []
    for (model, serial), identities in unrecorded.items():
        twins = {identity.port for identity in identities if not identity.by_serial}
        by_serial = next((identity for identity in identities if identity.by_serial), None)
        owner = _port_of(by_serial, twins, inventory) if by_serial else None
        records.append(Serial(model, serial, owner, tuple(sorted(twins))))
    return (*inventory.known, *records) if records else inventory.known


def with_returns(
    before: tuple[Serial, ...],
    inventory: Inventory,
    offered: Sequence[Found],
    grants: Collection[Grant],
    peer_of: Callable[[Entry], str | None],
) -> tuple[Serial, ...]:
    """The records from `before` this scan, with those of the returns that hold now."""
    located = {grant: usb_of_grant(grant, inventory) for grant in grants if grant.usb}
    old = {record.serial: record for record in before if record.model == RETURN}
    if not old and all(located.values()):
        return before
    records = dict(_lasting(old, inventory))
    held = set(located.values())
    for grant in (grant for grant, usb in located.items() if not usb):
        was = _last_seen(grant, before)
        for usb, entry in _newcomers(grant, inventory, offered):
            if usb in held or usb.port in records:
                continue
            socket = _socket(usb.port, entry, peer_of)
            if was.port in socket and _may_have_become(was, usb, grant, offered):
                has_moved_here = not is_commonplace(usb) and owner_of(before, usb.model, usb.serial) not in (
                    None,
                    *socket,
                )
                # That is recorded too, since by the next scan it was last seen here.
                records[usb.port] = return_of(usb, was=usb if has_moved_here else was)
                break
    if records == old:
        return before
    return (*(record for record in before if record.model != RETURN), *records.values())


def _port_of(identity: UsbIdentity, twins: set[str], inventory: Inventory) -> str | None:
    """Of the device that goes by the serial number. None where that cannot be told."""
    candidates = [usb for usb, _ in inventory.usb_that_is(identity.model, identity.serial) if usb.port not in twins]
    if not candidates:
        # It is away, so any port will do that no twin has.
        return "unknown" if identity.port in twins else identity.port
    for usb in candidates:
        has_never_left = usb.port == identity.port and address_of(inventory.on_usb[usb][0]) == identity.address
        if has_never_left or len(candidates) == 1:
            return usb.port
    return None


def _lasting(records: dict[str, Serial], inventory: Inventory) -> Iterator[tuple[str, Serial]]:
    """Those whose device is still in its port, unless what it was has turned up as well."""
    plugged = {usb.port: usb for usb in inventory.on_usb}
    for port, record in records.items():
        usb, was = plugged.get(port), record.was
        if not usb or not was:
            # A device that has yet to answer is not known to have left.
            if not inventory.facts.complete:
                yield port, record
            continue
        alike = [other for other, _ in inventory.usb_that_is(was.model, was.serial) if other != usb]
        has_turned_up = any(other.port == was.port or not is_commonplace(was) for other in alike)
        renewed = return_of(usb, was=was)
        if record.owner in (None, renewed.owner) and not has_turned_up:
            yield port, renewed


def _last_seen(grant: Grant, known: tuple[Serial, ...]) -> Usb:
    assert grant.usb
    model, serial = grant.usb.model, grant.usb.serial
    port = owner_of(known, model, serial) if grant.usb.by_serial else grant.usb.port
    return Usb(model, serial, port or "")


def _newcomers(grant: Grant, inventory: Inventory, offered: Sequence[Found]) -> Iterator[tuple[Usb, Entry]]:
    """The USB devices that pass rule 2, each with one of its device files."""
    takers = defaultdict(set)
    for found in offered:
        for device in found.devices:
            for node in device.nodes:
                takers[node.entry.path].add(found.resource.name)
    for device in inventory.devices_of(grant.config) or ():
        entry = device.nodes[0].entry
        is_anothers = bool(takers[entry.path]) and grant.resource not in takers[entry.path]
        usb = steady_usb(entry, inventory.known)
        if usb and not is_anothers:
            yield usb, entry


def _socket(port: str, entry: Entry, peer_of: Callable[[Entry], str | None]) -> list[str]:
    """The port, and the same socket's port on the other bus."""
    controller, kind, _ = port.rsplit("/", 2)
    peer = peer_of(entry) if kind in _OTHER_BUS else None
    return [port, f"{controller}/{_OTHER_BUS[kind]}/{peer}"] if peer else [port]


def _may_have_become(was: Usb, now: Usb, grant: Grant, offered: Sequence[Found]) -> bool:
    if now.model == was.model:
        return now.serial == was.serial and now.port != was.port
    # With that probe, the pod may have asked for this very serial number.
    goes_by_serial = any(
        found.resource.has_probe("serial") for found in offered if found.resource.name == grant.resource
    )
    return not goes_by_serial or was.serial in ("", now.serial)
