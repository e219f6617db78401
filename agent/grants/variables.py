"""The variables that tell a container which hardware it got: DEVICE_<NAME>_PATH and the like."""

from collections.abc import Sequence

from ..matching.main_file import rank
from ..model.device import Device
from ..model.facts import Entry
from ..model.spec import Resource


def about(resource: Resource, name: str, devices: Sequence[tuple[Device, Sequence[str]]]) -> dict[str, str]:
    """By the variable's last word. `devices` has each with the container paths of its nodes.

    A value has one item for each device, empty where that device lacks the fact, so that the lists line up.
    """
    rows = [_facts(resource, name, device, paths) for device, paths in devices]
    words = dict.fromkeys(word for row in rows for word in row if row[word])
    return {word: ",".join(row.get(word, "") for row in rows) for word in words}


def _facts(resource: Resource, name: str, device: Device, paths: Sequence[str]) -> dict[str, str]:
    if not device.nodes:
        return {"PATH": paths[0]}
    choices = [
        (entry, path + entry.path.removeprefix(node.entry.path))
        for node, path in zip(device.nodes, paths, strict=True)
        for entry in _render_nodes_in(node.entry) or (node.entry,)
    ]
    entry, path = min(choices, key=lambda choice: rank(resource, name, device, choice[0]))
    seen = device.attributes
    is_node = entry.kind != "interface"
    return {
        "PATH": path if is_node else "",
        "INTERFACE": next((entry.name for entry in device.entries if entry.kind == "interface"), ""),
        "SERIAL": seen.get("serial", "").strip(),
        "PORT": seen.get("port") or seen.get("pciAddress", ""),
        "VENDOR": seen.get("vendor", ""),
        "PRODUCT": seen.get("product", ""),
        "GID": str(entry.gid) if is_node else "",
    }


def _render_nodes_in(folder: Entry) -> list[Entry]:
    return [entry for entry in folder.below if entry.name.startswith("renderD")]
