"""What the other nodes have free, and which of them a pod may run on. Each method raises ApiError.

While a pod waits, what was read is used again, and the more there was to read, the longer. A deletion rests only on
what was read in its own round: see `confirm`.
"""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from typing import Any, Self

from msgspec.structs import replace

from ..cluster.api import Api, ApiError
from ..cluster.objects import Metadata, Node, Pod, Terms, amount
from ..cluster.placement import obstacle, selects
from ..cluster.watch import Watch, read_all
from ..model.view import NodeView
from . import notices
from .gains import Gains, Key
from .loads import Loads
from .picture import Picture
from .stays import Arrival
from .successor import Lot, Need, lots_here, needs_of

# What was read of N nodes is used again for N times this long.
SECONDS_PER_NODE = 0.5
# A node's notice of a device comes at most about this long after the device shows.
NOTICE_SECONDS = 0.5


class _Node(Node, frozen=True):
    def trimmed(self) -> Self:
        whole = self.metadata
        told = {key: text for key, text in whole.annotations.items() if key.startswith(notices.PREFIX)}
        return replace(self, metadata=Metadata(name=whole.name, uid=whole.uid, labels=whole.labels, annotations=told))


class Census:
    """The census under the device-plugin API, where a Node only counts its devices."""

    def __init__(self, api: Api, node: str, gains: Gains) -> None:
        self._api, self._node = api, node
        self._picture: Picture[Any] = Picture(Watch(api, _Node, "/api/v1/nodes"), self._amounts, gains)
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
            asyncio.get_running_loop().call_later(NOTICE_SECONDS, on_news)

        await self._picture.follow(on_change)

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
            free = amount(self._nodes[name].status.allocatable[need.name]) - load[need.name]
            lots[name] = [Lot((name, need.name, ""), max(0, free))]
        return lots

    def arrivals_on(self, node: str) -> list[Arrival] | None:
        """Returns None where that node's agent does not tell of them."""
        return notices.arrivals_in(self._nodes[node].metadata.annotations)

    def _note_changed(self, keys: set[Key]) -> None:
        for node, _, _ in keys:
            self._loads.forget(node)

    def _reuse(self, now: float) -> bool:
        """Returns whether this round can do without a list, given that the watch works."""
        self._nodes = {node.metadata.name: node for node in self._picture.watch.items.values()}
        return True

    async def _read_anew(self) -> None:
        self._forget()
        # Set first, as the read may lack a change that comes during it.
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
