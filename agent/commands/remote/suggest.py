"""`suggest`: the nodes' suggestions as one list, to append to the chart's values.

Each agent knows only its own node. So an entry is for all nodes only where it would take nothing else on any of them.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from ...config.values import PART
from ...discovery.hardware.listing import Item, Listing, Suggestion, about, as_yaml, free_name, under_devices
from ...model import glob
from ...model.facts import printable
from .report import Answer
from .terminal import at_most

_MOST_COMMENTS = 3
_HEAD = "# Append this to your values. The chart adds it to the resources that they have."


def render(answers: Sequence[Answer[Listing]]) -> str:
    listings = [(answer.node, answer.view) for answer in answers if answer.view]
    unknown = [(answer.node, answer.error) for answer in answers if answer.silent]
    slow = "some of its hardware has yet to answer; ask again"
    unknown += [(node, slow) for node, listing in listings if not listing.complete]
    items = _by_node(listings)
    alike: dict[str, list[tuple[str, Item]]] = defaultdict(list)
    for node, item in items:
        if item.suggestion:
            alike[_meaning(item)].append((node, item))
    configured = {name for _, listing in listings for name in listing.configured}
    used = set(configured)
    entries = []
    for meaning, group in alike.items():
        first = group[0][1]
        entry = dict(first.suggestion or {})
        if "name" in entry:
            entry["name"] = free_name(str(entry["name"]), used)
            used.add(entry["name"])
        nodes = sorted({node for node, _ in group})
        others = (item for node, item in items if node not in nodes and _meaning(item) != meaning)
        if unknown or first.risk or entry.get("preset") in configured or _is_local(entry, list(others)):
            entry["nodes"] = {"names": nodes}
        comments = at_most(_MOST_COMMENTS, [f"{node}: {about(item)}" for node, item in group])
        entries += as_yaml(entry, comments, first.risk)
    # The file that this is appended to may not end its last line.
    lines = ["", *(printable(f"# Not known: {node}: {why}") for node, why in unknown)]
    if not entries:
        return "\n".join([*lines, "# Nothing to add: all the hardware that was found is offered."])
    devices = under_devices(entries)
    # Each run has a key of its own, since Helm keeps only the last of two that are the same.
    key = f"{PART}{datetime.now(UTC):%Y%m%d-%H%M%S}:"
    key = f"# {key}" if devices[0].startswith("#") else key
    return "\n".join([*lines, _HEAD, key, *(f"  {line}" for line in devices)])


def _by_node(listings: Sequence[tuple[str, Listing]]) -> list[tuple[str, Item]]:
    """Of two agents on one node, one may offer what the other suggests."""
    items = [(node, item) for node, listing in listings for item in listing.hardware]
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
