"""A prepared claim's CDI spec, from its devices as they are now. Each request is one CDI device."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from ..cluster.api import Json
from ..grants.gate import gate_mount
from ..grants.live.layout import in_this_boot
from ..grants.locate import Location
from ..grants.reply import Reply, contents, paths_inside
from ..grants.whole_bus import other_addresses
from ..ledger.book import Book
from ..ledger.claim import Claim
from ..model.device import Device, Node
from ..model.names import env_name
from . import naming, portable
from .record import Prepared, Share

# The oldest that runtimes read. hostPath, a mount's type and additionalGids would each need a later one.
_VERSION = "0.3.0"
_Unit = tuple[Share, Device]


def spec(driver: str, record: Prepared, books: Mapping[str, Book], others: Iterable[Prepared]) -> Json | None:
    """A request whose device is unplugged is left out, since its numbers may pass to other hardware.

    Its container then cannot start until the device is back, unless that is live. None where that leaves nothing.
    `others` are the node's prepared claims, whose paths an alias must leave alone.
    """
    found = [(share, _usable_device(share, books[share.resource])) for share in record.shares]
    broken = {share.request for share, device in found if not device}
    units = [(share, device) for share, device in found if device and share.request not in broken]
    devices = []
    for request, container in {share.request: share.container for share, _ in units}.items():
        own = [(share, device) for share, device in units if share.request == request]
        first = own[0][0]
        given = (node for reply in _replies(own, books) for node in reply.nodes)
        nodes = list({(node.mount, node.container_path): node for node in given}.values())
        # Of two values for a variable a container gets the last, so its requests all state what they give together.
        # But each only of its own resource, as an init container may be given some of them and not the others.
        peers = own
        if container:
            peers = [unit for unit in units if (unit[0].container, unit[0].resource) == (container, first.resource)]
        env = {key: value for reply in _replies(peers, books) for key, value in reply.env.items()}
        # A container may take several requests, and this is the one variable that they cannot clash on.
        own_paths = dict.fromkeys(paths_inside({share.id: device for share, device in own}))
        env[env_name(f"request-{request}")] = ",".join(own_paths)
        if any(share.grant.portable for share, _ in own):
            nodes = portable.nodes_of(own, nodes, books, portable.paths_beside(record, first, others))
            env = portable.variables(peers) | env
        nodes += _gates(own, books)
        edits = {
            "env": [f"{key}={value}" for key, value in env.items()],
            "deviceNodes": [_device_node(node) for node in nodes if not node.mount],
            "mounts": [_mount(node) for node in nodes if node.mount],
        }
        devices.append({"name": naming.cdi_device(record.uid, request), "containerEdits": edits})
    return {"cdiVersion": _VERSION, "kind": naming.cdi_kind(driver), "devices": devices} if devices else None


def is_unknown(share: Share, book: Book | None) -> bool:
    """Whether the spec that is there says more than could be said now, as before the first scan."""
    if not book:
        return True
    claim = claim_of(share, book)
    if not claim:
        return book.family.pending
    if not claim.location:
        return claim.slot is None
    # Its files are there, but what comes with them is not known, as while NVML has yet to answer.
    return claim.present and not claim.grant.live and device_of(share, book) is None


def claim_of(share: Share, book: Book) -> Claim | None:
    return None if share.admin else book.claims.get((book.name, share.id))


def device_of(share: Share, book: Book) -> Device | None:
    """The device that has the share's hardware now, if that is there."""
    claim = claim_of(share, book)
    if not claim:
        found = book.devices.by_id(book.name, share.id)
        return found[0] if found else None
    if claim.slot is not None:
        return claim.devices[0]
    if not claim.location or not claim.location.present:
        return None
    return _as_granted(claim.location) if claim.grant.names_hardware else claim.location.device


def _as_granted(location: Location) -> Device:
    """With the files that were granted, which may be fewer than those of the device that has them now."""
    grant = location.grant
    permissions = grant.config.groups[0].permissions if grant.config else "mrw"
    files = [(file, location.files[file.path]) for file in grant.files if file.path in location.files]
    nodes = tuple(Node(entry, file.container_path or entry.path, permissions, link=file.path) for file, entry in files)
    device = location.device or Device(seed=grant.seed, slots=1, group=0, nodes=(), attributes=grant.attributes)
    return replace(device, nodes=nodes)


def _usable_device(share: Share, book: Book) -> Device | None:
    """With the paths and the folders that its container was given."""
    device, claim = device_of(share, book), claim_of(share, book)
    if not share.grant.live:
        if not device or any(entry.in_setup for entry in device.entries):
            return None
        is_pinned = not book.family.resource.real_paths
        nodes = _pinned(share, device, claim) if is_pinned else device.nodes
        extras = (*device.extras, *other_addresses(share.grant, device.entries))
        return replace(device, nodes=nodes, extras=extras, live=None)
    live = in_this_boot(share.grant.live.live, book.shared.inventory.majors)
    # Without its driver's major, a container would start with no right to the device files that come later.
    if len(live.dynamic) < len(share.grant.live.live.dynamic):
        return None
    last_seen = claim.last_seen.device if claim and claim.last_seen else None
    return replace(device or last_seen or Device(seed=share.id, slots=1, group=0, nodes=()), live=live)


def _pinned(share: Share, device: Device, claim: Claim | None) -> tuple[Node, ...]:
    """ttyUSB0 may come back as ttyUSB1, and keeps its path in the container. libusb opens only the new address."""
    # So it is with a VFIO group's number, and with ALSA.
    by_name = ("/dev/bus/usb/", "/dev/vfio/", "/dev/snd/")
    paths = {file.path: file.container_path for file in share.grant.files}
    located = claim.location.files if claim and claim.location else {}
    paths |= {entry.path: paths[path] for path, entry in located.items() if path in paths}
    nodes = []
    for node in device.nodes:
        pinned = paths.get(node.entry.path) or paths.get(node.host_path) or node.container_path
        is_by_name = node.container_path.startswith(by_name) and node.entry.path.startswith(by_name)
        nodes.append(replace(node, container_path=node.entry.path if is_by_name and node.link else pinned))
    return tuple(nodes)


def _replies(units: Sequence[_Unit], books: Mapping[str, Book]) -> list[Reply]:
    """One for each sub-resource that was asked for, then one for each resource, whose variables count."""
    asked = dict.fromkeys((share.resource, share.name) for share, _ in units if share.name != share.resource)
    asked |= dict.fromkeys((share.resource, share.resource) for share, _ in units)
    replies = []
    for resource, name in asked:
        own = [(share, device) for share, device in units if name in (share.name, share.resource)]
        by_id = {id: device for share, device in own for id in share.grant.ids}
        replies.append(contents(books[resource].family.resource, name, by_id))
    return replies


def _gates(units: Sequence[_Unit], books: Mapping[str, Book]) -> list[Node]:
    gates = {}
    for share, _ in units:
        if share.grant.gate:
            claim = claim_of(share, books[share.resource])
            gates[share.grant.gate] = gate_mount(share.grant, claim.location if claim else None)
    return list(gates.values())


def _device_node(node: Node) -> Json:
    # With no uid the runtime gives the file to the container's user. The host's group is for one that changes user.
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
