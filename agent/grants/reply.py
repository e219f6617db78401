"""What a container gets for the devices that it was allocated."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..ledger.granted import Kit
from ..matching.main_file import with_mount_path
from ..model.device import Device, Lease, Node
from ..model.names import INTERFACES_ANNOTATION, digest, env_name, fact_name
from ..model.spec import Resource
from ..nvidia import mps
from .variables import about


class Grant(Struct, frozen=True):
    nodes: tuple[Node, ...] = ()
    env: dict[str, str] = {}
    # For live devices, by ID.
    leases: dict[str, Lease] = {}
    # For the kubelet's checkpoint to keep.
    annotations: dict[str, str] = {}
    kit: Kit | None = None


def grant(
    resource: Resource, name: str, units: Sequence[Device], ids: Sequence[str] = (), *, pinned: bool = False
) -> Grant:
    """`units` has a device once for each of the `ids` in the request. Only live devices need those.

    With `pinned`, the nodes' container paths were chosen before.
    """
    if not units:
        return Grant()
    devices = list({device.key: device for device in units}.values())
    if not pinned:
        devices = [with_mount_path(resource, name, device) for device in devices]
    given: dict[tuple[bool, str], Node] = {}
    live = {id: device for id, device in zip(ids, units, strict=False) if device.live}
    leases: dict[str, Lease] = {}
    annotations: dict[str, str] = {}
    inside: dict[str, list[str]] = {}
    if live:
        from .live import reply as live_grant

        leases, inside = live_grant.give(live, given)
        annotations = live_grant.annotations(name, live, resource)
    for node in (node for device in devices if not device.live for node in device.nodes if is_renamed(node)):
        _give(node, given)
    placed = [(device, inside.get(device.key) or [_give(node, given) for node in device.nodes]) for device in devices]
    bound = tuple(f"{folder}/" for lease in leases.values() for folder in lease.live.folders)
    for device in devices:
        for node in device.extras:
            # A live folder has such a node already.
            if not node.container_path.startswith(bound):
                _give(node, given)
    own = dict.fromkeys(path for _, paths in placed for path in paths)
    env = dict.fromkeys((env_name(resource.name), env_name(name)), ",".join(own))
    for word, value in about(resource, name, placed).items():
        env |= dict.fromkeys((fact_name(resource.name, word), fact_name(name, word)), value)
    for key in dict.fromkeys(key for device in devices for key in device.env):
        env[key] = ",".join(device.env[key] for device in devices if key in device.env)
    if devices[0].units == "memory":
        env |= {"GPU_MEMORY_GIB": str(len(units)), "GPU_MEMORY_TOTAL_GIB": str(devices[0].slots)}
    if resource.mps:
        env |= mps.limits(units)
    if resource.kubevirt:
        from . import kubevirt

        env |= kubevirt.variables((resource.name, name), devices)
    if interfaces := [entry.path for device in devices for entry in device.entries if entry.kind == "interface"]:
        annotations[INTERFACES_ANNOTATION + digest(name, 16)] = " ".join(interfaces)
    return Grant(tuple(given.values()), env | resource.env, leases, annotations)


def is_renamed(node: Node) -> bool:
    """A match's node that has the mountPath. It is placed first, since another node's own name may be the same."""
    return bool(node.link) and node.container_path != node.entry.path


def place(wanted: str, is_anothers: Callable[[str], bool]) -> str:
    """A container keeps only one of two nodes at one path, so the second gets a number."""
    path, number = wanted, 1
    while is_anothers(path):
        number += 1
        path = f"{wanted}-{number}"
    return path


def _give(node: Node, given: dict[tuple[bool, str], Node]) -> str:
    """Mounts and devices are apart: a config may bind a node, and list it as a device too for the right to open it."""
    if node.entry.kind == "interface":
        return node.entry.name
    path = place(node.container_path, lambda path: given.get((node.mount, path), node).host_path != node.host_path)
    given.setdefault((node.mount, path), node if path == node.container_path else replace(node, container_path=path))
    return path
