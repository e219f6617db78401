"""What a container gets for the devices that it was allocated."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..matching.main_file import with_mount_path
from ..model.device import Device, Node
from ..model.names import env_name, fact_name
from ..model.spec import Resource
from ..nvidia import mps
from . import kubevirt
from .describe import grant_of
from .gate import gate_mount, with_gate
from .grant import Grant, LiveFolders
from .inventory import Inventory
from .live import layout
from .variables import about

# By whether it is a mount, and its path in the container.
_Given = dict[tuple[bool, str], Node]


class Reply(Struct, frozen=True):
    nodes: tuple[Node, ...] = ()
    env: dict[str, str] = {}
    grants: tuple[Grant, ...] = ()


def reply_for(resource: Resource, name: str, units: Mapping[str, Device], inventory: Inventory) -> Reply:
    """`units` has the device of each ID in the container's request."""
    units = {id: with_mount_path(resource, name, device) for id, device in units.items()}
    reply, grants = contents(resource, name, units), grants_for(resource, name, units, inventory)
    gates = {grant.gate: gate_mount(grant) for grant in grants if grant.gate}
    return Reply((*reply.nodes, *gates.values()), reply.env, grants)


def grants_for(resource: Resource, name: str, units: Mapping[str, Device], inventory: Inventory) -> tuple[Grant, ...]:
    """One for each device. Each ID of a live device has a name of its own in the folders, and so a grant."""
    folders = live_folders(units)
    ids_by_grant: dict[str, list[str]] = {}
    for id, device in units.items():
        ids_by_grant.setdefault(id if device.live else device.key, []).append(id)
    return tuple(
        replace(with_gate(grant_of(resource, name, ids, units[ids[0]], inventory)), live=folders.get(ids[0]))
        for ids in ids_by_grant.values()
    )


def contents(resource: Resource, name: str, units: Mapping[str, Device]) -> Reply:
    """The files and variables alone, for devices whose paths in the container have been chosen."""
    if not units:
        return Reply()
    given: _Given = {}
    placed = _place_devices(units, given)
    bound = tuple(f"{folder}/" for device in units.values() if device.live for folder in device.live.folders)
    for device, _ in placed:
        for node in device.extras:
            # A live folder has such a file already.
            if not node.container_path.startswith(bound):
                _give(node, given)
    return Reply(tuple(given.values()), _variables(resource, name, placed, list(units.values())))


def paths_inside(units: Mapping[str, Device]) -> list[str]:
    """Where the container finds the devices' own files."""
    return [path for _, paths in _place_devices(units, {}) for path in paths]


def is_renamed(node: Node) -> bool:
    """A match's file that has the mountPath. It is placed first, since another file's own name may be the same."""
    return bool(node.link) and node.container_path != node.entry.path


def place(wanted: str, is_anothers: Callable[[str], bool]) -> str:
    """A container keeps only one of two files at one path, so the second gets a number."""
    path, number = wanted, 1
    while is_anothers(path):
        number += 1
        path = f"{wanted}-{number}"
    return path


def live_folders(units: Mapping[str, Device]) -> dict[str, LiveFolders]:
    return layout.folders_for({id: device.live for id, device in units.items() if device.live})


def _place_devices(units: Mapping[str, Device], given: _Given) -> list[tuple[Device, list[str]]]:
    """Adds to `given`. Returns each device once, with the paths of its own files in the container."""
    paths: dict[str, list[str]] = {}
    for id, folders in sorted(live_folders(units).items()):
        given.update(((node.mount, node.container_path), node) for node in layout.given(folders))
        paths.setdefault(units[id].key, layout.paths_for_variables(folders, units[id]))
    devices = {device.key: device for device in units.values()}
    fixed = [device for device in devices.values() if not device.live]
    for node in (node for device in fixed for node in device.nodes if is_renamed(node)):
        _give(node, given)
    for device in fixed:
        paths[device.key] = [_give(node, given) for node in device.nodes]
    return [(device, paths[key]) for key, device in devices.items()]


def _give(node: Node, given: _Given) -> str:
    """Mounts and devices are apart: a config may bind a file, and list it as a device too for the right to open it."""
    if node.entry.kind == "interface":
        return node.entry.name
    path = place(node.container_path, lambda path: given.get((node.mount, path), node).host_path != node.host_path)
    given.setdefault((node.mount, path), node if path == node.container_path else replace(node, container_path=path))
    return path


def _variables(
    resource: Resource, name: str, placed: Sequence[tuple[Device, list[str]]], units: Sequence[Device]
) -> dict[str, str]:
    devices = [device for device, _ in placed]
    own_paths = dict.fromkeys(path for _, paths in placed for path in paths)
    env = dict.fromkeys((env_name(resource.name), env_name(name)), ",".join(own_paths))
    for word, value in about(resource, name, placed).items():
        env |= dict.fromkeys((fact_name(resource.name, word), fact_name(name, word)), value)
    for key in dict.fromkeys(key for device in devices for key in device.env):
        env[key] = ",".join(device.env[key] for device in devices if key in device.env)
    if devices[0].units == "memory":
        env |= {"GPU_MEMORY_GIB": str(len(units)), "GPU_MEMORY_TOTAL_GIB": str(devices[0].slots)}
    if resource.mps:
        env |= mps.limits(units)
    if resource.kubevirt:
        env |= kubevirt.variables((resource.name, name), devices)
    return env | resource.env
