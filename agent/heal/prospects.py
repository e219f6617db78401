"""What would become of a pod's successor: gathers what successor.py judges by, and puts its verdict into words."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from ..cluster.api import Api, ApiError
from ..cluster.objects import Pod
from ..model.view import DeviceView, NodeView, WaitCode, WaitView
from ..runtime.wake import within
from .budgets import Budgets
from .census import Census
from .data import data_of
from .gains import Gains
from .newness import Newness
from .rules import Trouble
from .slices import SliceCensus
from .stays import Stays
from .successor import Need, Successors, Verdict, possible_nodes

# By then the scheduler has placed a successor, also one that is made only after its predecessor's grace period.
_PLACED_SECONDS = 90
# The other nodes are followed for this long after the last trouble, or a loose cable would have them listed on and on.
_LINGER_SECONDS = 20


class Prospects:
    def __init__(self, api: Api, view: NodeView, driver: str, stays: Stays) -> None:
        self._api, self._budgets, gains = api, Budgets(api), Gains()
        self._census = Census(api, view.node, gains)
        if view.api == "dra":
            self._census = SliceCensus(api, view.node, gains, driver)
        newness = Newness(view.node, stays, gains, self._census.arrivals_on)
        self._successors = Successors(newness.count, agents_choose=view.api != "dra")
        # Exactly one is set: whether some pod has trouble with its device.
        self._troubled, self._calm = asyncio.Event(), asyncio.Event()
        self._view: NodeView | None = None
        # Why the last look at the cluster failed.
        self._error: ApiError | None = None
        # By UID: where the last verdict put the successor, and what it needs.
        self._plans: dict[str, tuple[list[Need], str]] = {}

    async def follow(self, on_news: Callable[[], None]) -> None:
        """Follows the other nodes, but only while a pod has trouble with its device."""
        while True:
            await self._troubled.wait()
            async with asyncio.TaskGroup() as tasks:
                following = tasks.create_task(self._census.follow(on_news))
                while await within(_LINGER_SECONDS, self._troubled.wait()):
                    await self._calm.wait()
                following.cancel()

    def note(self, view: NodeView, *, is_calm: bool) -> None:
        """It must see every view. `is_calm` says that no pod has trouble with its device."""
        if is_calm:
            self._successors.forget()
            self._troubled.clear()
            self._calm.set()
        else:
            self._calm.clear()
            self._troubled.set()
        if view is not self._view:
            self._view = view
            self._census.note(view)

    def has_seen(self, device: DeviceView) -> bool:
        """Whether it has been there since the agent started."""
        return device.key in self._census.seen

    async def look(self) -> None:
        """Reads the cluster, for the verdicts that follow."""
        self._error, self._plans, self._budgets = None, {}, Budgets(self._api)
        try:
            await self._census.begin()
        except ApiError as error:
            self._error = error

    def rest(self) -> None:
        """Call it between rounds. It frees what they have read, once no pod is in trouble."""
        if self._calm.is_set():
            self._census.rest()

    async def confirm(self) -> None:
        """Has the verdicts that follow rest only on what was read since `look`."""
        try:
            await self._census.confirm()
        except ApiError as error:
            self._error = error

    async def obstacle(
        self, trouble: Trouble, view: NodeView, since: Mapping[str, float], neighbours: Collection[Pod]
    ) -> WaitView | None:
        """Returns None where deleting the pod helps. `since` has when its troubles began, by resource."""
        if trouble.reaches_another_pods:
            return None
        if trouble.doubt:
            return wait_for(trouble, "doubt", trouble.doubt)
        try:
            if wait := await self._successors_obstacle(trouble, view, since, neighbours):
                return wait
            if budget := await self._budgets.protecting(trouble.pod):
                return wait_for(trouble, "budget", f"the PodDisruptionBudget {budget} allows no disruption")
        except ApiError as error:
            return wait_for(trouble, "unknown", f"the cluster cannot be read: {error}")
        return None

    def note_deleted(self, trouble: Trouble, now: float) -> None:
        self._budgets.note_deleted(trouble.pod)
        if trouble.cause != "renumbered" and (plan := self._plans.get(trouble.uid)):
            self._successors.note_deleted(*plan, now + _PLACED_SECONDS)

    async def _successors_obstacle(
        self, trouble: Trouble, view: NodeView, since: Mapping[str, float], neighbours: Collection[Pod]
    ) -> WaitView | None:
        """Raises ApiError where the verdict depends on what cannot be read."""
        pod, error, census = trouble.pod, self._error, self._census
        data = await data_of(pod, neighbours, self._api)
        if trouble.reaches_another and not data.left_behind:
            return None
        if error and data.left_behind:
            raise error
        allowed = census.nodes_for(pod)
        # The scheduler sends the successor only where its volumes can be used.
        nodes = [node for node in allowed if all(census.is_among(node, terms) for terms in data.affinities.values())]
        needs = census.needs(pod, view)
        if needs is None:
            if trouble.cause == "renumbered":
                # A successor can at least have the device that has come back.
                return _wait_for_data(trouble, data.left_behind, nodes)
            if error:
                raise error
            return wait_for(trouble, "unknown", "it cannot tell what its ResourceClaim would get")
        supply = [(need, {view.node: census.lots_here(need, pod, view)}) for need in needs]
        try:
            for need, lots in supply:
                lots.update(await census.lots(need, [node for node in allowed if node != view.node]))
        except ApiError as failure:
            nodes, error = [view.node], failure
        verdict = self._successors.judge(supply, nodes, since, time.monotonic())
        # A node that cannot be read may have other hardware to give.
        is_risky = trouble.cause != "renumbered" and any(need.is_particular for need in needs)
        if error and (is_risky or data.left_behind or not verdict.node):
            raise error
        if wait := _wait_for_data(trouble, data.left_behind, possible_nodes(supply, nodes)):
            return wait
        if verdict.lacking:
            claims = data.left_behind or [f"the claim {claim}" for claim in data.affinities]
            ruled_out = possible_nodes(supply, sorted(set(allowed) - set(nodes)))
            if wait := _wait_for_data(trouble, claims, ruled_out):
                return wait
        self._plans[trouble.uid] = needs, verdict.node
        return _in_words(trouble, verdict, has_nodes=bool(nodes))


def wait_for(trouble: Trouble, code: WaitCode, why: str) -> WaitView:
    pod, device = trouble.pod.metadata, trouble.device
    assert device
    state = {"lost": "is away", "unhealthy": "is Unhealthy", "renumbered": "has come back as another node"}
    but = "the hardware may be sound: " if code == "doubt" else ""
    reason = f"its {device.resource}, {device.name}, {state['lost' if device.lost else trouble.cause]}, but {but}{why}"
    names = {"namespace": pod.namespace, "pod": pod.name, "pod_uid": pod.uid}
    return WaitView(**names, resource=device.resource, id=device.id, code=code, reason=reason)


def warnings_of(waits: Iterable[WaitView]) -> list[str]:
    pods = defaultdict(list)
    for wait in waits:
        pods[wait.reason].append(f"{wait.namespace}/{wait.pod}")
    return [f"--heal leaves {', '.join(sorted(names))}: {reason}" for reason, names in pods.items()]


def _wait_for_data(trouble: Trouble, data: Sequence[str], nodes: Sequence[str]) -> WaitView | None:
    """`nodes` are those that have what a successor asks for."""
    others = [node for node in nodes if node != trouble.pod.spec.node_name]
    if not data or not others:
        return None
    why = (
        f"a new pod on {others[0]} would not have its data: {' and '.join(data)}. Keep the device and the pod on this "
        "node, with a nodeSelector, or move the data and delete the pod"
    )
    return wait_for(trouble, "data", why)


def _in_words(trouble: Trouble, verdict: Verdict, has_nodes: bool) -> WaitView | None:
    if verdict.node:
        return None
    if verdict.risk:
        need, node = verdict.risk
        why = (
            f"a new pod could get another {need.resource} on {node}. Plug the device in on any node or, if another "
            "will do, delete the pod or set interchangeable: true"
        )
        return wait_for(trouble, "other-hardware", why)
    wanted = " and ".join(need.name for need in verdict.lacking if need.held) or "all that it asks for"
    why = f"no node that it may run on has {wanted} free" if has_nodes else "no node would take a new pod"
    return wait_for(trouble, "no-room", f"{why}. It waits for the device, or for room")
