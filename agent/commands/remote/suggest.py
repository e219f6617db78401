"""`suggest`: the nodes' suggestions as one list, to append to the chart's values.

Each agent knows only its own node. So an entry is for all nodes only where it would take nothing else on any of them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from ...config.values import PART
from ...discovery.hardware.listing import Item, Listing, Suggestion, about, as_yaml, free_name, under_devices
from ...model import glob
from ...model.facts import printable
from .terminal import at_most

_MOST_COMMENTS = 3
_HEAD = "# Append this to your values. The chart adds it to the resources that they have."


class NodeListing(Struct, frozen=True):
    node: str
    agent: str
    listing: Listing


def render(listings: Sequence[NodeListing], silent: Mapping[str, str]) -> str:
    """`silent` has the error of each node whose agent gave none."""
    items = _by_node(listings)
    alike: dict[str, list[tuple[str, Item]]] = defaultdict(list)
    for node, item in items:
        if item.suggestion:
            alike[_meaning(item)].append((node, item))
    configured = {name for answer in listings for name in answer.listing.configured}
    used = set(configured)
    is_whole = not silent and all(answer.listing.complete for answer in listings)
    entries = []
    for meaning, group in alike.items():
        first = group[0][1]
        entry = dict(first.suggestion or {})
        if "name" in entry:
            entry["name"] = free_name(str(entry["name"]), used)
            used.add(entry["name"])
        nodes = sorted({node for node, _ in group})
        others = (item for node, item in items if node not in nodes and _meaning(item) != meaning)
        if not is_whole or first.risk or entry.get("preset") in configured or _is_local(entry, list(others)):
            entry["nodes"] = {"names": nodes}
        comments = at_most(_MOST_COMMENTS, [f"{node}: {about(item)}" for node, item in group])
        entries += as_yaml(entry, comments, first.risk)
    lines = [printable(f"# Not known: {node}: {error}") for node, error in silent.items()]
    slow = (answer.node for answer in listings if not answer.listing.complete)
    lines += (printable(f"# Not known: {node}: some of its hardware has yet to answer; ask again") for node in slow)
    # The file that this is appended to may not end its last line.
    lines.insert(0, "")
    if not entries:
        return "\n".join([*lines, "# Nothing to add: all the hardware that was found is offered."])
    devices = under_devices(entries)
    # Each run has a key of its own, since Helm keeps only the last of two that are the same.
    key = f"{PART}{datetime.now(UTC):%Y%m%d-%H%M%S}:"
    key = f"# {key}" if devices[0].startswith("#") else key
    return "\n".join([*lines, _HEAD, key, *(f"  {line}" for line in devices)])


def _by_node(listings: Sequence[NodeListing]) -> list[tuple[str, Item]]:
    """Of two agents on one node, one may offer what the other suggests."""
    items = [(answer.node, item) for answer in listings for item in answer.listing.hardware]
    offered = {(node, path) for node, item in items if item.resources for path in item.nodes}
    return [
        (node, item)
        for node, item in items
        if item.resources or offered.isdisjoint((node, path) for path in item.nodes)
    ]


def _meaning(item: Item) -> str:
    """The result is the same for suggestions that differ only in their names."""
    return str([item.risk, *(pair for pair in (item.suggestion or {}).items() if pair[0] != "name")])


def _is_local(entry: Suggestion, others: list[Item]) -> bool:
    """Whether it could mean other hardware on another node, as a path always can."""
    if "preset" in entry:
        return any(entry["preset"] in item.presets for item in others)
    matches = [group.get("match", {}) for group in entry.get("groups", ())]
    return any("vendor" not in match or any(_may_fit(match, item) for item in others) for match in matches)


def _may_fit(match: dict[str, str], item: Item) -> bool:
    """The subsystem does not count, since a raw USB file reaches all the device's others."""
    keys = match.keys() & {"vendor", "product", "serial", "port"}
    return all(glob.matches(match[key], item.attributes.get(key, "")) for key in keys)
