"""The live part of a grant, and the annotation by which the kubelet's checkpoint remembers it.

The annotation is a stored format. Its key has the version; its value is JSON with a `_Unit` for each ID.
"""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from ...model.device import Device, Lease, Live, Node, Origin
from ...model.names import LIVE_ANNOTATION, digest
from ...model.spec import Resource
from .layout import given, leases, paths_for_variables


class _Unit(Struct, frozen=True):
    live: Live
    # The links that the device would have been given by. Their names lead to its hardware, whatever the config.
    links: list[str]
    origin: Origin | None = None


def give(
    units: Mapping[str, Device], nodes: dict[tuple[bool, str], Node]
) -> tuple[dict[str, Lease], dict[str, list[str]]]:
    """Adds to `nodes`. Returns the leases by ID, and each device's paths in the container by its key."""
    by_id = leases({id: device.live for id, device in units.items() if device.live})
    paths: dict[str, list[str]] = {}
    for id in sorted(by_id):
        nodes.update(((node.mount, node.container_path), node) for node in given(by_id[id]))
        paths.setdefault(units[id].key, paths_for_variables(by_id[id], units[id]))
    return by_id, paths


def annotations(name: str, units: Mapping[str, Device], config: Resource | None = None) -> dict[str, str]:
    """The key differs by name, since the kubelet merges the annotations of all that a container gets."""
    stored = {
        id: _Unit(
            device.live, [node.host_path for node in device.nodes], Origin(config, device.seed) if config else None
        )
        for id, device in units.items()
        if device.live
    }
    return {LIVE_ANNOTATION + digest(name, 16): msgspec.json.encode(stored).decode()}


def origins(annotation: str) -> dict[str, Origin | None]:
    """By ID. Raises ValueError."""
    return {id: unit.origin for id, unit in msgspec.json.decode(annotation, type=dict[str, _Unit]).items()}


def recalled(annotation: str) -> dict[str, tuple[Lease, frozenset[str]]]:
    """Each ID's lease and links. Raises ValueError."""
    stored = msgspec.json.decode(annotation, type=dict[str, _Unit])
    by_id = leases({id: unit.live for id, unit in stored.items()})
    return {id: (by_id[id], frozenset(unit.links)) for id, unit in stored.items()}
