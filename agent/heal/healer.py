"""--heal: deletes the pods that rules.py finds stuck, where their successors would fare better."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Struct

from ..cluster.api import Api, ApiError
from ..cluster.objects import Pod
from ..cluster.watch import Watch
from ..config.settings import Settings
from ..host.state_file import StateFile
from ..ledger.feed import NodeFeed
from ..model.view import DeviceView, NodeView, WaitView
from ..runtime.activity import Activity
from ..runtime.backoff import Backoff
from ..runtime.threads import aside
from ..runtime.wake import Wake
from .notices import Notices
from .prospects import Prospects, wait_for, warnings_of
from .rules import Timetable, Trouble, is_settled
from .starts import Start
from .waking import Waker

log = logging.getLogger(__name__)
# For how long one scan and probe of a device serves its further holders.
_FRESH_SECONDS = 2
# The kubelet is asked for the holders this long after a pod has changed, which also gathers a burst of changes.
_LOOK_AFTER_SECONDS = 3


class _StartsFile(Struct):
    """An entry names its pod and its start, so one that is out of date does no harm."""

    starts: dict[str, Start]


class Healer:
    def __init__(
        self,
        feed: NodeFeed,
        view: NodeView,
        api: Api,
        activity: Activity,
        settings: Settings,
        examine: Callable[[DeviceView, bool], Awaitable[str | None]],
        on_healed: Callable[[Pod, str, str], None] | None,
    ) -> None:
        """`examine` is `Discovery.examine`. `on_healed` takes the pod, the cause, and a message for people."""
        self._feed, self._view, self._api, self._activity = feed, view, api, activity
        self._examine_device, self._on_healed = examine, on_healed
        self._changed, self._for_waker, self._pods_changed = Wake(), Wake(), Wake()
        reader = api.as_node(view.node) if settings.heal_as_node else api
        self._watch = Watch(reader, Pod, "/api/v1/pods", cached=True, fieldSelector=f"spec.nodeName={view.node}")
        self._timetable = Timetable()
        self._notices = Notices(api, view.node, activity, settings)
        self._prospects = Prospects(api, view, settings.domain, self._notices.stays)
        loss = "a restart forgets which device numbers the containers have"
        self._file = StateFile(f"{settings.state_dir}/starts.json", _StartsFile, loss=loss)
        self._retry = Backoff(1, 60)
        # The UID of the pod whose deletion failed last.
        self._undeleted: str | None = None
        # By UID: the version that a DELETE was answered for. Asking again is no use until the watch has another.
        self._answered: dict[str, str] = {}
        # By UID: why a pod that is due stays. Those are judged again after news, and ever more seldom without.
        self._waits: dict[str, WaitView] = {}
        self._patience = Backoff(1, 30)
        self._last_round = self._next_round = -math.inf
        # By device: when it was last examined, and the outcome.
        self._examined: dict[tuple[str, str], tuple[float, str | None]] = {}

    async def run(self) -> None:
        if stored := await aside(self._file.read):
            self._timetable.starts.known = stored.starts.copy()
        await self._notices.recall()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._notices.run(self._feed.warn))
            tasks.create_task(self._watch.follow(self._on_pods, self._on_pods_unreadable, Backoff(0.5, 15)))
            tasks.create_task(self._prospects.follow(self._on_news))
            tasks.create_task(self._file.keep_stored(partial(self._feed.warn, "heal file")))
            tasks.create_task(self._heal())
            tasks.create_task(self._follow_holders())
            if self._view.api == "dra":
                tasks.create_task(self._wake_pods())
            async for view in self._feed.follow(holders=False):
                self._view = view
                # Also while a deletion is under way, so that a device's short return restarts its clock.
                self._due()
                self._on_news()

    async def _on_pods(self) -> None:
        if self._watch.current:
            self._feed.warn("heal pods", None)
            lasting = (pod for pod in self._watch.items.values() if not (pod.ended or pod.metadata.deletion_timestamp))
            self._activity.note_pods(frozenset(pod.metadata.uid for pod in lasting))
            self._pods_changed.set()
            self._on_change()

    async def _follow_holders(self) -> None:
        """The kubelet does not say when a pod has come or gone, but the watch does. So nothing needs to poll."""
        while True:
            await self._pods_changed.next()
            await asyncio.sleep(_LOOK_AFTER_SECONDS)
            await self._feed.fresh()

    def _on_pods_unreadable(self, error: ApiError) -> None:
        self._activity.note_pods(None)
        self._feed.warn("heal pods", f"no pod is healed while this node's pods cannot be read: {error}")

    def _on_change(self) -> None:
        self._changed.set()
        self._for_waker.set()

    def _on_news(self) -> None:
        self._patience.reset()
        self._next_round = self._last_round + 1
        self._on_change()

    def _due(self) -> list[Trouble]:
        now, pods = time.monotonic(), self._watch.items
        due = self._timetable.due(self._view, pods.values(), now)
        self._prospects.note(self._view, is_calm=self._timetable.is_calm)
        self._notices.note(self._view)
        if not self._watch.current:
            return []
        self._timetable.starts.keep(pods)
        self._file.store_soon(_StartsFile(self._timetable.starts.known.copy()))
        self._answered = {uid: version for uid, version in self._answered.items() if uid in pods}
        return [trouble for trouble in due if self._answered.get(trouble.uid) != trouble.pod.metadata.resource_version]

    async def _heal(self) -> None:
        while True:
            began = time.monotonic()
            due = self._due()
            cost = time.monotonic() - began
            stuck = [trouble.uid for trouble in due if trouble.cause != "refused"]
            if len(stuck) < len(due):
                await self._clear_refused()
            elif stuck and (began >= self._next_round or not self._waits.keys() >= set(stuck)):
                await self._replace(stuck)
            else:
                self._tell()
                self._prospects.rest()
                moment = min(self._timetable.next_look or math.inf, self._next_round if stuck else math.inf)
                await self._changed.next(None if moment == math.inf else max(0, moment - time.monotonic()))
            # Among thousands of pods, judging them takes a tenth of the time at most.
            await asyncio.sleep(9 * cost)

    async def _clear_refused(self) -> None:
        """Refused pods come by the thousand and hold nothing, so one look at the kubelet's records serves all."""
        self._view = await self._feed.fresh()
        deleted = []
        for trouble in self._due():
            is_unchanged = self._watch.items.get(trouble.uid) is trouble.pod and self._watch.current
            is_due = trouble.cause == "refused" and is_unchanged and is_settled(self._view, trouble.resource)
            if is_due and await self._delete(trouble):
                deleted.append(trouble)
        self._timetable.note_deleted(deleted, time.monotonic())

    async def _replace(self, uids: list[str]) -> None:
        self._last_round = time.monotonic()
        self._next_round = self._last_round + self._patience.next()
        await self._prospects.look()
        self._view = await self._feed.fresh()
        deleted = []
        for uid in uids:
            trouble = await self._confirmed(uid)
            if trouble and await self._delete(trouble):
                self._prospects.note_deleted(trouble, time.monotonic())
                deleted.append(trouble)
        self._timetable.note_deleted(deleted, time.monotonic())

    async def _confirmed(self, uid: str) -> Trouble | None:
        """The pod's trouble, if deleting it helps: before and after a new look at the hardware and the cluster."""
        if not (trouble := await self._helped(uid)):
            return None
        doubt = await self._examine(trouble)
        if doubt and not trouble.reaches_another:
            self._waits[uid] = wait_for(trouble, "doubt", doubt)
            return None
        await self._prospects.confirm()
        self._view = await self._feed.fresh()
        again = await self._helped(uid)
        return again if again and (again.key, again.cause) == (trouble.key, trouble.cause) else None

    async def _helped(self, uid: str) -> Trouble | None:
        trouble = next((trouble for trouble in self._due() if trouble.uid == uid), None)
        if not trouble:
            return None
        neighbours = list(self._watch.items.values())
        if wait := await self._prospects.obstacle(trouble, self._view, self._timetable.since(uid), neighbours):
            self._waits[uid] = wait
            return None
        return trouble

    async def _examine(self, trouble: Trouble) -> str | None:
        assert trouble.device
        key, now = trouble.device.key, time.monotonic()
        self._examined = {key: (at, doubt) for key, (at, doubt) in self._examined.items() if now < at + _FRESH_SECONDS}
        if key not in self._examined:
            doubt = await self._examine_device(trouble.device, self._prospects.has_seen(trouble.device))
            self._examined[key] = time.monotonic(), doubt
        _, doubt = self._examined[key]
        return doubt

    async def _delete(self, trouble: Trouble) -> bool:
        pod = trouble.pod.metadata
        self._waits.pop(pod.uid, None)
        # Only the very pod that was judged, and as it was then: a StatefulSet's next pod has the same name.
        preconditions = {"uid": pod.uid, "resourceVersion": pod.resource_version}
        try:
            await self._api.request("DELETE", trouble.pod.path, {"preconditions": preconditions})
        except ApiError as error:
            if error.status in (404, 409):
                self._answered[pod.uid] = pod.resource_version
            else:
                self._undeleted = pod.uid
                self._feed.warn("heal", f"cannot delete the stuck pod {trouble.pod}, as {error}")
                self._timetable.postpone(pod.uid, time.monotonic() + self._retry.next(error.retry_after))
            return False
        self._answered[pod.uid] = pod.resource_version
        self._retry.reset()
        log.warning("pod deleted", extra={"pod": str(trouble.pod), "cause": trouble.cause, "reason": trouble.message})
        self._activity.healed[trouble.cause] += 1
        if self._on_healed:
            self._on_healed(trouble.pod, trouble.cause, trouble.message)
        return True

    def _tell(self) -> None:
        """Shows the waits and the failure that still stand."""
        if self._undeleted and not self._timetable.is_troubled(self._undeleted):
            self._undeleted = None
            self._feed.warn("heal", None)
        self._waits = {uid: wait for uid, wait in self._waits.items() if self._timetable.is_troubled(uid)}
        activity, waits = self._activity, tuple(self._waits.values())
        if waits != activity.waits:
            activity.waits = waits
            activity.warn("heal waits", *warnings_of(waits))
            activity.changed()

    async def _wake_pods(self) -> None:
        waker, backoff = Waker(self._api), Backoff(0.5, 30)
        while True:
            await self._for_waker.next()
            if not self._watch.current:
                continue
            try:
                await waker.step(self._view, list(self._watch.items.values()))
            except ApiError as error:
                self._feed.warn("heal waking", f"pods wait for the kubelet's next try, as {error}")
                await asyncio.sleep(backoff.next(error.retry_after))
                self._for_waker.set()
            else:
                self._feed.warn("heal waking", None)
                backoff.reset()
