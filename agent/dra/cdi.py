"""A prepared claim's CDI spec, from its devices as they are now. Each request is one CDI device."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from ..cluster.api import Json
from ..grants.reply import Grant, grant
from ..grants.variables import name_inside
from ..ledger.book import Book
from ..model.device import Device, Node
from ..model.names import env_name
from . import naming
from .record import Prepared, Share

# The oldest that runtimes read. hostPath, a mount's type and additionalGids would each need a later one.
_VERSION = "0.3.0"
_Unit = tuple[Share, Device]


def spec(driver: str, record: Prepared, books: Mapping[str, Book], others: Iterable[Prepared] = ()) -> Json | None:
    """A request whose device is unplugged is left out, since its numbers may pass to other hardware.

    Its container then cannot start until the device is back, unless that is live. None where that leaves nothing.
    `others` are the node's prepared claims, whose paths an alias must leave alone.
    """
    found = [(share, _device(share, books[share.resource])) for share in record.shares]
    broken = {share.request for share, device in found if not device}
    whole = ((share, device) for share, device in found if device and share.request not in broken)
    units = [(share, _pinned(share, device, books[share.resource])) for share, device in whole]
    devices = []
    for request, container in {share.request: share.container for share, _ in units}.items():
        own = [unit for unit in units if unit[0].request == request]
        given = (node for each in _grants(own, books) for node in each.nodes)
        nodes = list({(node.mount, node.container_path): node for node in given}.values())
        # Of two values for a variable a container gets the last, so its requests all state what they give together.
        # But each only of its own resource, as an init container may be given some of them and not the others.
        together = container, own[0][0].resource
        peers = [unit for unit in units if (unit[0].container, unit[0].resource) == together] if container else own
        env = {key: value for each in _grants(peers, books) for key, value in each.env.items()}
        # A container may take several requests, and this is the one variable that they cannot clash on.
        env[env_name(f"request-{request}")] = ",".join(_paths(own))
        if any(share.kit for share, _ in own):
            from . import portable

            nodes = portable.nodes_of(own, nodes, books, portable.paths_beside(record, own[0][0], others))
            env = portable.variables(peers) | env
        edits = {
            "env": [f"{key}={value}" for key, value in env.items()],
            "deviceNodes": [_device_node(node) for node in nodes if not node.mount],
            "mounts": [_mount(node) for node in nodes if node.mount],
        }
        devices.append({"name": naming.cdi_device(record.uid, request), "containerEdits": edits})
    return {"cdiVersion": _VERSION, "kind": naming.cdi_kind(driver), "devices": devices} if devices else None


def _device(share: Share, book: Book) -> Device | None:
    device = share.device_in(book)
    if device and not share.live and any(entry.in_setup for entry in device.entries):
        return None
    # Without its driver's major, a container would start with no right to the nodes that come later.
    if share.live and any(name not in book.family.majors for name, _, _ in share.live.dynamic):
        return None
    if device or not share.live:
        return device
    claim = book.claims.get((book.name, share.ids[0]))
    return claim.past.device if claim and claim.past else Device(seed=share.ids[0], slots=1, group=0, nodes=())


def _paths(units: Sequence[_Unit]) -> Iterable[str]:
    inside: dict[str, list[str]] = {}
    if live := {share.ids[0]: device for share, device in units if device.live}:
        from ..grants.live.reply import give

        _, inside = give(live, {})
    each = (inside.get(device.key) or list(map(name_inside, device.nodes)) for _, device in units)
    return dict.fromkeys(path for paths in each for path in paths)


def _pinned(share: Share, device: Device, book: Book) -> Device:
    """ttyUSB0 may come back as ttyUSB1, and keeps its path in the container. libusb opens only the new address."""
    # So it is with a VFIO group's number, and with ALSA where the agent chooses its card.
    by_name = ("/dev/bus/usb/", "/dev/vfio/", *(["/dev/snd/"] if share.kit else []))
    nodes = (
        node
        if node.container_path.startswith(by_name)
        else replace(node, container_path=share.paths.get(node.host_path, node.container_path))
        for node in device.nodes
    )
    if not share.live:
        return replace(device, nodes=tuple(nodes), live=None)
    from ..grants.live.layout import in_this_boot

    return replace(device, nodes=tuple(nodes), live=in_this_boot(share.live, book.family.majors))


def _grants(units: Sequence[_Unit], books: Mapping[str, Book]) -> list[Grant]:
    """One for each sub-resource that was asked for, then one for each resource, whose variables count."""
    asked = dict.fromkeys((share.resource, share.name) for share, _ in units if share.name != share.resource)
    asked |= dict.fromkeys((share.resource, share.resource) for share, _ in units)
    grants = []
    for resource, name in asked:
        own = [(id, device) for share, device in units if name in (share.name, share.resource) for id in share.ids]
        config = books[resource].family.resource
        grants.append(grant(config, name, [each for _, each in own], [id for id, _ in own], pinned=True))
    return grants


def _device_node(node: Node) -> Json:
    # With no uid the runtime gives the node to the container's user. The host's group is for one that changes user.
    entry = node.entry
    return {
        "path": node.container_path,
        "type": "b" if entry.kind == "block" else "c",
        "major": entry.major,
        "minor": entry.minor,
        "fileMode": entry.mode,
        "gid": entry.gid,
        "permissions": node.permissions,
    }


def _mount(node: Node) -> Json:
    options = ["rbind", "rprivate", "ro" if node.read_only else "rw"]
    return {"hostPath": node.host_path, "containerPath": node.container_path, "options": options}
