"""What the pods of other nodes take of each resource. Listing pods is what costs the API server most."""

import time
from collections import Counter
from collections.abc import Collection
from urllib.parse import urlencode

from ..cluster.api import Api, ApiError
from ..cluster.objects import Pod
from ..cluster.watch import pages

# For more nodes than these, one list of the cluster's pods is cheaper than one for each.
_FEW_NODES = 16
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
Load = Counter[str]


class Loads:
    def __init__(self, api: Api) -> None:
        self._api = api
        # By node: when it was read, and what that showed.
        self._known: dict[str, tuple[float, Load]] = {}

    async def of(self, nodes: Collection[str]) -> dict[str, Load]:
        """Reads only the nodes that are not known. Raises ApiError."""
        loads = {node: self._known[node][1] for node in nodes if node in self._known}
        unknown = [node for node in nodes if node not in loads]
        if len(unknown) > _FEW_NODES:
            return loads | await self._read(unknown, _UNFINISHED)
        for node in unknown:
            loads |= await self._read([node], f"spec.nodeName={node}")
        return loads

    def forget(self, node: str) -> None:
        self._known.pop(node, None)

    def forget_before(self, moment: float) -> None:
        self._known = {node: (at, load) for node, (at, load) in self._known.items() if at >= moment}

    def __len__(self) -> int:
        return len(self._known)

    async def _read(self, nodes: list[str], selector: str) -> dict[str, Load]:
        began, loads = time.monotonic(), {node: Load() for node in nodes}
        # The server's cache finds one node's pods at once, but answers for all of them without pages.
        cached = {"resourceVersion": "0"} if len(nodes) == 1 else {}
        try:
            async for page in pages(self._api, f"/api/v1/pods?{urlencode({'fieldSelector': selector} | cached)}", Pod):
                for pod in page.items or ():
                    if pod.spec.node_name in loads and not pod.ended:
                        loads[pod.spec.node_name].update(pod.limits)
        except ApiError as error:
            # With --heal-as-node, a Node is taken at its word.
            if error.status != 403:
                raise
        self._known |= {node: (began, load) for node, load in loads.items()}
        return loads
