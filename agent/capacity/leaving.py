"""--publish-capacity, as the agent ends: takes its amounts off the Node first.

The kubelet refuses every pod that reaches it while no agent is registered, and takes up to 10 s to tell the scheduler.
So the scheduler is told first, and the pods that it has sent already are still served.

Each of the kubelet's reports puts the amounts back, and the scheduler then sends all the pods that wait. So on a node
where pods are coming, the agent stays for one report, and leaves well before the next.
"""

import asyncio
import logging
import time

from ..cluster.api import Api, ApiError, Json, node_status_path
from ..runtime.activity import Activity
from ..runtime.wake import within

log = logging.getLogger(__name__)
# In seconds: the longest wait for a good moment, and for the API server. A pod has 30 s to end.
_LONGEST, _ANSWER = 22, 5
# How long no pod must have come. On its way a pod takes a few requests, so a slow API server adds to that.
_CALM, _LONGEST_CALM, _HOPS = 1, 3, 4
# After a report, the next does not come before the first of these. If none has come by the second, none will.
_NEXT_REPORT, _NO_REPORT = 7, 12
# Pods count as coming for at least this long after an allocation.
_BUSY = 30


class Leaving:
    def __init__(self, activity: Activity, api: Api, node: str) -> None:
        self._activity, self._api = activity, api
        self._path = node_status_path(node)
        self._names: set[str] = set()

    async def drain_when_cancelled(self, publisher: asyncio.Task[None]) -> None:
        """Await it in the task that owns the plugins' tasks: those are cancelled only once this has ended."""
        earlier = latest = 0
        try:
            while True:
                await asyncio.sleep(_BUSY)
                earlier, latest = latest, self._activity.allocations.total()
        finally:
            publisher.cancel()
            # Names that another agent serves are not registered, and stay as they are.
            self._names = self._activity.registered - self._activity.retired
            await within(_LONGEST, self._until_calm(earlier))

    async def confirm(self) -> None:
        """Call it once the plugins have ended. Until then, a report of the kubelet's could put the amounts back."""
        if await self._withdraw() is not None:
            log.info("amounts taken off the Node")

    async def _until_calm(self, earlier_allocations: int) -> None:
        began = stirred = time.monotonic()
        heartbeat, allocations, reported, slowest = None, earlier_allocations, None, 0.0
        while True:
            asked = time.monotonic()
            if (node := await self._withdraw()) is None:
                return
            now = time.monotonic()
            slowest = max(slowest, now - asked)
            before, heartbeat = heartbeat, _heartbeat(node)
            if before is not None and heartbeat != before:
                reported = now
            if heartbeat != before or allocations != self._activity.allocations.total():
                stirred, allocations = now, self._activity.allocations.total()
            calm = now - stirred >= min(_CALM + _HOPS * slowest, _LONGEST_CALM)
            no_report_due = now - reported < _NEXT_REPORT if reported else now - began > _NO_REPORT
            if calm and (allocations == earlier_allocations or no_report_due):
                return
            await asyncio.sleep(_CALM / 4)

    async def _withdraw(self) -> Json | None:
        """Returns the Node. After one failure there is no further try, as the agent's exit waits for this."""
        if not self._names:
            return None
        patch = {"status": {"allocatable": dict.fromkeys(self._names, "0")}}
        try:
            async with asyncio.timeout(_ANSWER):
                return await self._api.request("PATCH", self._path, patch)
        except (ApiError, TimeoutError) as error:
            why = str(error) or "the API server does not answer"
            log.warning("leaving with the amounts still on the Node, so new pods may fail", extra={"error": why})
            self._names = set()
            return None


def _heartbeat(node: Json) -> str:
    """Changes with each of the kubelet's reports, and not when somebody else writes to the Node."""
    conditions = node.get("status", {}).get("conditions") or ()
    for condition in conditions:
        if condition.get("type") == "Ready":
            return condition.get("lastHeartbeatTime") or ""
    return ""
