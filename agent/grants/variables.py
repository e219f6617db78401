"""The variables that tell a container which hardware it got: DEVICE_<NAME>_PATH and the like."""

from collections.abc import Sequence
from string import digits

from msgspec.structs import replace

from ..matching.groups import vfio
from ..model.device import Device, Node
from ..model.facts import Entry
from ..model.names import sub_name
from ..model.spec import Resource

# What a node is good for, by its name without the number; lower is better. A program is seldom pointed at the last
# ones, which come with a device. A raw USB node's name is only a number.
_KINDS = {"renderD": 0, "ttyUSB": 1, "ttyACM": 1, "video": 2, "frontend": 3, "controlC": 4, "nst": 4}
_KINDS |= dict.fromkeys(("card", "media", "v4l-subdev", "i2c-", "drm_dp_aux", "fb", ""), 6)
_OTHER_NODE, _NO_NODE = 5, 7


def about(resource: Resource, name: str, devices: Sequence[tuple[Device, Sequence[str]]]) -> dict[str, str]:
    """By the variable's last word. `devices` has each with the container paths of its nodes.

    A value has one item for each device, empty where that device lacks the fact, so that the lists line up.
    """
    rows = [_facts(resource, name, device, paths) for device, paths in devices]
    words = dict.fromkeys(word for row in rows for word in row if row[word])
    return {word: ",".join(row.get(word, "") for row in rows) for word in words}


def main_node(resource: Resource, name: str, device: Device) -> Node:
    """The one that a program wants."""
    return min(device.nodes, key=lambda node: _rank(resource, name, device, node.entry))


def name_inside(node: Node) -> str:
    """An interface is in no container, and has the name that it has on the host."""
    return node.entry.name if node.entry.kind == "interface" else node.container_path


def with_mount_path(resource: Resource, name: str, device: Device) -> Device:
    """A file beside a match names the main node. The others keep their own names."""
    if not (file := _file_of(resource, device)) or device.live or resource.real_paths or not device.nodes:
        return device
    main = main_node(resource, name, device)
    nodes = tuple(replace(node, container_path=file if node is main else node.entry.path) for node in device.nodes)
    return device if nodes == device.nodes else replace(device, nodes=nodes)


def _file_of(resource: Resource, device: Device) -> str:
    """The mountPath beside its match, unless that is a folder."""
    if not device.seed.startswith("match:") or device.group >= len(resource.groups):
        return ""
    path = resource.groups[device.group].mount_path
    return "" if path.endswith("/") else path


def _facts(resource: Resource, name: str, device: Device, paths: Sequence[str]) -> dict[str, str]:
    if not device.nodes:
        return {"PATH": paths[0]}
    choices = [
        (entry, path + entry.path.removeprefix(node.entry.path))
        for node, path in zip(device.nodes, paths, strict=True)
        for entry in _render_nodes_in(node.entry) or (node.entry,)
    ]
    entry, path = min(choices, key=lambda choice: _rank(resource, name, device, choice[0]))
    seen = device.attributes
    is_node = entry.kind != "interface"
    return {
        "PATH": path if is_node else "",
        "INTERFACE": next((each.name for each in device.entries if each.kind == "interface"), ""),
        "SERIAL": seen.get("serial", "").strip(),
        "PORT": seen.get("port") or seen.get("pciAddress", ""),
        "VENDOR": seen.get("vendor", ""),
        "PRODUCT": seen.get("product", ""),
        "GID": str(entry.gid) if is_node else "",
    }


def _render_nodes_in(folder: Entry) -> list[Entry]:
    return [entry for entry in folder.below if entry.name.startswith("renderD")]


def _rank(resource: Resource, name: str, device: Device, entry: Entry) -> tuple[bool, bool, bool, int]:
    """Lowest for the node that a program wants. Among equals the first counts."""
    own = {each for result in device.probes for each in result.by_node.get(entry.path, ())}
    # A Raspberry Pi's codec decodes on one node and encodes on another.
    is_asked_for = any(sub_name(resource.name, capability) == name for capability in own)
    stem = entry.name.rstrip(digits)
    kind = _KINDS.get(stem, _OTHER_NODE) if entry.is_device else _NO_NODE
    if vfio.is_group(entry):
        kind = 0
    # Who writes /dev/dri/card0 or /dev/st0 means a node of that kind.
    is_meant = bool(stem) and _file_of(resource, device).rpartition("/")[2].rstrip(digits) == stem
    return not is_meant, not is_asked_for, own.isdisjoint(resource.require), kind
