"""What the other nodes have free, and which of them a pod may run on. Each method raises ApiError."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from ..cluster.api import Api, ApiError
from ..cluster.objects import Items, Node, Pod, Terms, amount
from ..cluster.placement import obstacle, selects
from ..cluster.watch import Watch
from ..model.view import NodeView
from ..runtime.backoff import Backoff
from .arrivals import Arrivals, Key
from .successor import Lot, Need, lots_here, needs_of

# A stick that is moved may show on its new node before the agent on the old one has noticed the loss.
_LEAD_SECONDS = 1


class Census:
    """The census under the device-plugin API, where a Node only counts its devices. Answers last until `begin`."""

    def __init__(self, api: Api, node: str, arrivals: Arrivals) -> None:
        self._api, self._node, self._arrivals = api, node, arrivals
        self._watch: Watch[Any] = Watch(api, Node, "/api/v1/nodes", cached=True)
        self._nodes: dict[str, Node] = {}
        self._taken: dict[str, Counter[str]] = {}
        self._last_look = 0.0
        # This node's devices that have been there since the agent started.
        self.seen: set[tuple[str, str]] = set()

    def note(self, view: NodeView) -> None:
        self.seen = {device.key for device in view.devices if device.present or device.key in self.seen}

    async def follow(self, on_news: Callable[[], None]) -> None:
        """Notes what the nodes have all along, since what was there before a loss cannot be read afterwards."""

        async def on_change() -> None:
            # What came while the watch was failing may be as old as the last look.
            at = self._last_look if self._watch.failures else time.monotonic()
            self._last_look = time.monotonic()
            if self._arrivals.note("cluster", self._amounts(list(self._watch.items.values())), at, _LEAD_SECONDS):
                on_news()

        # A failure is told where it keeps a pod waiting.
        await self._watch.follow(on_change, lambda error: None, Backoff(0.5, 60))

    async def begin(self) -> None:
        self._nodes, self._taken = {}, {}
        listed = await self._api.read("/api/v1/nodes", Items[Node])
        self._nodes = {node.metadata.name: node for node in listed.items or ()}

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

    async def lots(self, need: Need, node: str) -> list[Lot]:
        if not (offered := amount(self._nodes[node].status.allocatable.get(need.name, 0))):
            return []
        if node not in self._taken:
            self._taken[node] = await self._taken_on(node)
        return [Lot((node, need.name, ""), max(0, offered - self._taken[node][need.name]))]

    def _amounts(self, nodes: list[Any]) -> dict[Key, int]:
        """Goes by capacity, which unlike what is allocatable stays as it is while an agent restarts."""
        return {
            (node.metadata.name, name, ""): amount(quantity)
            for node in nodes
            if node.metadata.name != self._node
            for name, quantity in (node.status.allocatable | node.status.capacity).items()
            if "/" in name
        }

    async def _taken_on(self, node: str) -> Counter[str]:
        query = urlencode({"fieldSelector": f"spec.nodeName={node}", "resourceVersion": "0"})
        try:
            pods = (await self._api.read(f"/api/v1/pods?{query}", Items[Pod])).items or ()
        except ApiError as error:
            if error.status != 403:
                raise
            # With --heal-as-node, a Node is taken at its word.
            return Counter()
        return sum((Counter(pod.limits) for pod in pods if not pod.ended), Counter())
