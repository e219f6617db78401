"""What the other nodes have free, and which of them a pod may run on. Each method raises ApiError.

While a pod waits, what was read is used again, and the more there was to read, the longer. A deletion rests only on
what was read in its own round: see `confirm`.
"""

import math
import time
from collections.abc import Callable, Collection
from typing import Any, Self

from msgspec.structs import replace

from ..cluster.api import Api, ApiError
from ..cluster.objects import Metadata, Node, Pod, Terms, amount
from ..cluster.placement import obstacle, selects
from ..cluster.watch import Watch, read_all
from ..model import stick_names
from ..model.view import NodeView
from .arrivals import Arrivals, Key
from .loads import Load, Loads
from .picture import Picture
from .successor import Lot, Need, lots_here, needs_of

# What was read of N nodes is used again for N times this long.
SECONDS_PER_NODE = 0.5
# How soon after its start an agent's devices show at the earliest, and at the latest.
_SHOWN_SOONEST, _SHOWN_LATEST = 5, 120


class _Node(Node, frozen=True):
    def trimmed(self) -> Self:
        metadata = self.metadata
        return replace(self, metadata=Metadata(name=metadata.name, uid=metadata.uid, labels=metadata.labels))


class Census:
    """The census under the device-plugin API, where a Node only counts its devices."""

    def __init__(self, api: Api, node: str, arrivals: Arrivals) -> None:
        self._api, self._node, self._arrivals = api, node, arrivals
        self._picture: Picture[Any] = Picture(Watch(api, _Node, "/api/v1/nodes"), self._amounts, arrivals)
        self._nodes: dict[str, Node] = {}
        self._loads = Loads(api)
        self._round_began = self._read_at = -math.inf
        # This node's devices that have been there since the agent started.
        self.seen: set[tuple[str, str]] = set()

    def note(self, view: NodeView) -> None:
        self.seen = {device.key for device in view.devices if device.present or device.key in self.seen}

    async def follow(self, on_news: Callable[[], None]) -> None:
        """Run it from the moment that a pod is in trouble, since what was there then cannot be read afterwards."""

        def on_change(keys: set[Key]) -> None:
            self._note_changed(keys)
            on_news()

        try:
            await self._picture.follow(on_change)
        finally:
            self._arrivals.keep_only(self._node)

    def rest(self) -> None:
        self._loads.forget_before(math.inf)
        self._forget()

    async def begin(self) -> None:
        """Begins a round of verdicts."""
        now = self._round_began = time.monotonic()
        self._loads.forget_before(now - len(self._loads) * SECONDS_PER_NODE)
        if not self._picture.watch.current or not self._reuse(now):
            await self._read_anew()

    async def confirm(self) -> None:
        """Drops all that was read before this round."""
        self._loads.forget_before(self._round_began)
        if self._read_at < self._round_began:
            await self._read_anew()

    def needs(self, pod: Pod, view: NodeView) -> list[Need] | None:
        """Returns None where the agent cannot tell what a successor would be given."""
        return needs_of(pod, view)

    def nodes_for(self, pod: Pod) -> list[str]:
        """This node comes first. It counts unless its Node says otherwise: its kubelet is known to run."""
        own = self._nodes.get(self._node)
        here = [] if own and obstacle(pod, own) else [self._node]
        if pod.is_pinned:
            return here
        others = [node for node in self._nodes.values() if node is not own and node.is_ready]
        return here + [node.metadata.name for node in others if not obstacle(pod, node)]

    def is_among(self, node: str, terms: Terms) -> bool:
        return node == self._node or selects(terms, self._nodes[node])

    def lots_here(self, need: Need, pod: Pod, view: NodeView) -> list[Lot]:
        return list(lots_here(need, pod, view))

    async def lots(self, need: Need, nodes: Collection[str]) -> dict[str, list[Lot]]:
        """Returns the free units of these other nodes, by node."""
        offering = [node for node in nodes if amount(self._nodes[node].status.allocatable.get(need.name, 0))]
        lots = {}
        for name, load in (await self._loads.of(offering)).items():
            node = self._nodes[name]
            free = max(0, amount(node.status.allocatable[need.name]) - load.taken[need.name])
            lots[name] = [Lot((name, need.name, ""), free, returned=self._returned(need, node, load))]
        return lots

    def _returned(self, need: Need, node: Node, load: Load) -> int:
        """How many of the node's units it may have had before the picture, though they were away just then.

        A Node keeps each name that it has had, at 0. So it still has the name of a stick that is away.
        """
        if not (pictured := self._picture.first.get(node.metadata.uid or node.metadata.name)):
            return 0
        then, now = _capacity(pictured), _capacity(node)
        sticks = [name for name in now if stick_names.is_for_a_stick(name, need.resource)]
        is_from_restart = not pictured.is_ready or self._came_with_restart((node.metadata.name, need.name, ""), load)
        if then.get(need.name) == 0 and is_from_restart:
            # An agent that has just started puts no stick first, so all of the units must be those of a new one.
            is_all_new = any(name not in then and now[name] >= now[need.name] for name in sticks)
            return 0 if is_all_new else now[need.name]

        def is_own(name: str) -> bool:
            return any(stick_names.could_be_for(name, need.resource, device.attributes) for device in need.held)

        return sum(now[name] for name in sticks if then.get(name) == 0 and not is_own(name))

    def _came_with_restart(self, key: Key, load: Load) -> bool:
        """Whether the picture lacks these units only because their node's agent had yet to start."""
        arrived = time.time() - (time.monotonic() - self._arrivals.arrived_at(key))
        return load.plugins_started > max(self._picture.taken_at - _SHOWN_SOONEST, arrived - _SHOWN_LATEST)

    def _note_changed(self, keys: set[Key]) -> None:
        for node, _, _ in keys:
            self._loads.forget(node)

    def _reuse(self, now: float) -> bool:
        """Returns whether this round can do without a list, given that the watch works."""
        self._nodes = {node.metadata.name: node for node in self._picture.watch.items.values()}
        return True

    async def _read_anew(self) -> None:
        self._forget()
        # Set first, so that a change during the read can take it back.
        self._read_at = time.monotonic()
        try:
            await self._read()
        except ApiError:
            self._read_at = -math.inf
            raise

    async def _read(self) -> None:
        self._nodes = {node.metadata.name: node for node in await read_all(self._api, "/api/v1/nodes?", _Node)}

    def _forget(self) -> None:
        self._nodes, self._read_at = {}, -math.inf

    def _amounts(self, node: Any) -> dict[Key, int]:
        if node.metadata.name == self._node:
            return {}
        return {(node.metadata.name, name, ""): count for name, count in _capacity(node).items()}


def _capacity(node: Node) -> dict[str, int]:
    """Unlike what is allocatable, it stays as it is while an agent restarts."""
    quantities = node.status.allocatable | node.status.capacity
    return {name: amount(quantity) for name, quantity in quantities.items() if "/" in name}
