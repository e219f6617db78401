"""Chooses the entries of a config that count on one node."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..model import glob
from ..model.spec import Nodes, Resource


class Choice(Struct, frozen=True):
    resources: tuple[Resource, ...]
    # The names that are left out, since which entry counts depends on what is unknown.
    undecided: tuple[str, ...]


def choose(entries: Sequence[Resource], node: str, labels: Mapping[str, str] | None) -> Choice:
    """Takes the first entry of each name that fits. An empty `node` and `labels` of None are unknown."""
    first: dict[str, Resource | None] = {}
    for entry in entries:
        if entry.name in first:
            continue
        fits = _fits(entry.nodes, node, labels) if entry.nodes else True
        if fits is None:
            first[entry.name] = None
        elif fits:
            # Without its `nodes` it equals itself after an edit of them, and so stays untouched.
            first[entry.name] = replace(entry, nodes=None)
    return Choice(
        resources=tuple(entry for entry in first.values() if entry),
        undecided=tuple(name for name, entry in first.items() if not entry),
    )


def _fits(wanted: Nodes, node: str, labels: Mapping[str, str] | None) -> bool | None:
    """Returns None where that cannot be told."""
    if wanted.names and node and not any(glob.matches(pattern.lower(), node) for pattern in wanted.names):
        return False
    if labels is not None and not wanted.labels.items() <= labels.items():
        return False
    if (wanted.names and not node) or (wanted.labels and labels is None):
        return None
    return True
