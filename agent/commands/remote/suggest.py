"""`suggest`: the nodes' suggestions as one list, to append to the chart's values.

Each agent knows only its own node. So an entry is for all nodes only where it would take nothing else on any of them.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import product

from ...config.values import PART
from ...discovery.hardware.listing import (
    Item,
    Listing,
    Names,
    Suggestion,
    about,
    as_yaml,
    literal,
    under_devices,
    warning_of,
)
from ...model.facts import printable
from ...model.names import MAX_NAMES
from .report import Answer
from .terminal import at_most

_MOST_COMMENTS = 3
# Half of the limit is left to the names that are shared, and to those that probes add.
_MOST_OWN_NAMES = MAX_NAMES // 2
_KEYS = ("vendor", "product", "serial", "port")
_HEAD = "# Append this to your values. The chart adds it to the resources that they have."


def render(answers: Sequence[Answer[Listing]]) -> str:
    listings = [(answer.node, answer.view) for answer in answers if answer.view]
    unknown = [(answer.node, answer.error) for answer in answers if answer.silent]
    slow = "some of its hardware has yet to answer; ask again"
    unknown += [(node, slow) for node, listing in listings if not listing.complete]
    items = _by_node(listings)
    configured = {name for _, listing in listings for name in listing.configured}
    names, others = _ClusterNames(configured), _Others(items)
    entries = []
    for group in _by_meaning(items):
        first = group[0][1]
        entry = dict(first.suggestion or {})
        nodes = {node for node, _ in group}
        if "name" in entry:
            entry["name"] = names.take(entry["name"], nodes)
        is_taken = names.are_shared if "name" in entry else entry["preset"] in configured
        if unknown or first.risk or is_taken or others.may_fit(entry, nodes):
            entry["nodes"] = {"names": sorted(nodes)}
        comments = at_most(_MOST_COMMENTS, [f"{node}: {about(item)}" for node, item in group])
        # Pods may be asking for the pool that a device is in, so it is for the user to take it out.
        entries += as_yaml(entry, comments, f"{first.note or ''} {warning_of(first.risk)}".strip())
    # The file that this is appended to may not end its last line.
    lines = ["", *(printable(f"# Not known: {node}: {why}") for node, why in unknown)]
    if not entries:
        return "\n".join([*lines, "# Nothing to add: all the hardware that was found is offered."])
    if names.are_shared:
        lines.append("# A config cannot have so many names, so the later entries share theirs with other nodes.")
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


def _by_meaning(items: Sequence[tuple[str, Item]]) -> list[list[tuple[str, Item]]]:
    """Gathers the suggestions that differ only in their names. Those that will be commented out come last."""
    alike: dict[str, list[tuple[str, Item]]] = defaultdict(list)
    for node, item in sorted(items, key=lambda pair: (bool(pair[1].note), bool(pair[1].risk))):
        if item.suggestion:
            keys = {key: value for key, value in item.suggestion.items() if key != "name"}
            alike[str((item.risk, item.note, keys))].append((node, item))
    return list(alike.values())


class _ClusterNames:
    """Each entry gets a name of its own while a config has room. The later ones share names across nodes."""

    def __init__(self, configured: set[str]) -> None:
        self._names, self._own = Names(configured), set(configured)
        self._on_node: dict[str, set[str]] = defaultdict(set)
        self.are_shared = False

    def take(self, name: str, nodes: set[str]) -> str:
        if len(self._own) < _MOST_OWN_NAMES:
            name = self._names.take(name)
            self._own.add(name)
            return name
        self.are_shared = True
        name = Names(self._own.union(*(self._on_node[node] for node in nodes))).take(name)
        for node in nodes:
            self._on_node[node].add(name)
        return name


class _Others:
    """Tells whether an entry could mean hardware on a node that did not suggest it."""

    def __init__(self, items: Sequence[tuple[str, Item]]) -> None:
        self._with_preset: dict[str, set[str]] = defaultdict(set)
        # By each choice of a device's keys, as a match would have them: the nodes that have such a device.
        self._with_keys: dict[tuple[str | None, ...], set[str]] = defaultdict(set)
        for node, item in items:
            for preset in item.presets:
                self._with_preset[preset].add(node)
            for device in item.alike or (item,):
                values = (literal(device.attributes.get(key, "").strip()) for key in _KEYS)
                for keys in product(*((None, value) for value in values)):
                    self._with_keys[keys].add(node)

    def may_fit(self, entry: Suggestion, nodes: set[str]) -> bool:
        if "groups" not in entry:
            return not self._with_preset[entry["preset"]] <= nodes
        matches = [group.get("match", {}) for group in entry["groups"]]
        # The matches of one group differ only in their subsystems.
        return any(self._may_fit(match[0] if isinstance(match, list) else match, nodes) for match in matches)

    def _may_fit(self, match: dict[str, str], nodes: set[str]) -> bool:
        """A path always could. The subsystem does not count, since a raw USB file reaches all the device's others."""
        keys = tuple(match[key].strip() if key in match else None for key in _KEYS)
        return "vendor" not in match or not self._with_keys[keys] <= nodes
