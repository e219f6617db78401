"""Keeps the ledger in step with the kubelet's two records: pod-resources and the checkpoint.

It looks every second while a device with several names is full, and every 10 s while a shared, live or portable one is
held. Otherwise it looks only after a start or an allocation, and when somebody reads the holders.
With --heal the API server tells when a pod ends, so those regular looks begin only then.
Kubelets before 1.34 go on listing finished pods, so there a slot can take 30 s to return.
"""

import asyncio
import logging
import math
import os
import time
from collections.abc import Callable, Collection

from ..ledger.admission import Refused
from ..ledger.claim import Claim, Holder
from ..ledger.deleted_pods import DeletedPods
from ..ledger.ledger import GRACE, Ledger, Record
from ..runtime.activity import Activity
from ..runtime.backoff import Backoff
from ..runtime.wake import Wake, within
from . import checkpoint, rpc
from .generated import v1 as api

log = logging.getLogger(__name__)
# In seconds: how long a kubelet may take to admit its pods again, and when to ask again where it has yet to begin.
_START_SECONDS, _START_UNKNOWN = 30, 2
# Seconds between two looks while the API server has every holder as running, in case its watch has died in silence.
_WATCHED = 120


class Holders:
    def __init__(
        self, ledger: Ledger, activity: Activity, plugin_folder: str, kubelet_root: str, resend: Callable[[], bool]
    ) -> None:
        """`resend` sends the kubelet one list again, which makes it write its checkpoint. False if it cannot."""
        self.wake = Wake()
        self._ledger, self._activity, self._resend = ledger, activity, resend
        self._plugin_folder, self._pod_resources = plugin_folder, f"{kubelet_root}/pod-resources"
        # Whether both records have been read since the last recovery.
        self._complete = True
        # Whether the last read of the checkpoint worked.
        self._is_readable = True
        self._round = asyncio.Lock()
        self._last_round = 0.0
        self._waiting: float | None = None
        self._deleted = DeletedPods()
        self._kubelet_socket = f"{plugin_folder}/kubelet.sock"
        self._started_kubelet: object = None
        # The run of the kubelet that last listed a pod, and whether the present one has yet to.
        self._kubelet_with_pods: object = None
        self._waits_for_pods = False
        # What the last refresh that freed nothing was about, and how long to leave it.
        self._suspects: object = None
        self._patience, self._not_before = Backoff(0.5, 300, factor=3), 0.0
        activity.pod_readers.append(self.reconsider)

    async def recover(self) -> None:
        """Rebuilds the claims. Registration waits for this, so it is brief; what it misses, `run` keeps trying."""
        listed, stored = await asyncio.gather(self._list(0.5), self._read())
        self._complete = listed is not None and stored is not None
        records = listed[0] if listed else []
        self._ledger.keep_for_holders([*(stored or ()), *records])
        self._ledger.adopt(records, stored or [], time.monotonic())
        self._note_knowledge(self._complete)
        self.wake.set()

    async def run(self) -> None:
        while True:
            self._waiting = self._interval()
            if await self.wake.next(self._waiting):
                # Lets a burst end, and the kubelet record it.
                await asyncio.sleep(0.3)
            if not self._complete or self._ledger.claims():
                await self._check()
            elif not self._activity.holders_known:
                self._note_knowledge(True)

    def reconsider(self) -> None:
        """For a change in the ledger or among the pods, which may call for looking sooner than planned."""
        if (self._interval() or math.inf) < (self._waiting or math.inf):
            self.wake.set()

    async def look(self) -> None:
        """Brings the holders up to date for somebody who is about to read them."""
        claims = self._ledger.claims()
        age = time.monotonic() - self._last_round
        if (
            claims
            and not self._round.locked()
            and age > (1 if all(claim.holder.container for claim in claims) else 0.1)
        ):
            await within(1, self._check())

    async def listed_ids(self, name: str) -> set[str]:
        """The IDs of a name that pod-resources has as held just now."""
        listed, _ = await self._list(0.5) or ([], None)
        return {record.id for record in listed if record.name == name}

    async def claims_with_pods(self, name: str, ids: Collection[str]) -> list[Claim]:
        """The claims of a container that is about to start, once they name its pod. Raises Refused."""
        stored = await self._read() or []
        pods = {record.holder.uid for record in stored if record.name == name and record.id in ids}
        if not pods:
            raise Refused(f"{name}: the kubelet's checkpoint does not tell which pod this is")
        self._ledger.adopt([], [record for record in stored if record.holder.uid in pods], time.monotonic())
        return [claim for claim in self._ledger.claims() if claim.holder.uid in pods]

    def note_allocation(self) -> None:
        """A kubelet turns to new pods only after it has admitted the old ones again."""
        self._started_kubelet = rpc.signature(self._kubelet_socket)
        self._ledger.set_kubelet_starting(False)
        self.wake.set()

    def rest_of_kubelets_start(self) -> float:
        """For how many more seconds it may be admitting its pods again, as far as is known now."""
        kubelet = rpc.signature(self._kubelet_socket)
        if kubelet is None:
            return _START_UNKNOWN
        if kubelet == self._started_kubelet:
            return 0
        _, made_ns, _ = kubelet
        age = time.time() - made_ns / 1e9
        if 0 <= age < _START_SECONDS:
            return _START_SECONDS - age
        # The API server may be late too, as after a power cut.
        return _START_UNKNOWN if self._waits_for_pods and self._ledger.claims() else 0

    def _interval(self) -> float | None:
        ledger = self._ledger
        if not self._complete or not all(claim.confirmed for claim in ledger.claims()):
            return 1
        # The last round could not release a claim this young, such as one that was just recovered.
        if any(claim.renewed > self._last_round - GRACE for claim in ledger.claims()):
            return 1
        if self._are_all_running():
            return _WATCHED
        if ledger.is_contended():
            return 1
        # Elsewhere a holder that has ended costs nothing until somebody looks.
        has_shared = any(book.claims and book.is_shared() for book in ledger.books.values())
        return 10 if has_shared or any(claim.grant.live or claim.grant.portable for claim in ledger.claims()) else None

    def _are_all_running(self) -> bool:
        """Whether the API server says so of the holders, and this run of the kubelet has listed its pods."""
        pods, claims = self._activity.lasting_pods, self._ledger.claims()
        if pods is None or not claims or not self._activity.holders_known:
            return False
        has_listed = self._kubelet_with_pods == rpc.signature(f"{self._pod_resources}/kubelet.sock")
        return has_listed and all(claim.holder.uid in pods for claim in claims)

    async def _check(self) -> None:
        """One round. An error releases nothing."""
        async with self._round:
            answered = await self._compare()
            self._note_knowledge(answered and self._complete and self._is_readable)

    async def _compare(self) -> bool:
        """Returns whether pod-resources answered."""
        ledger = self._ledger
        began = self._last_round = time.monotonic()
        answer = await self._list(2)
        listed, pods = answer or ([], None)
        ledger.adopt(listed, [], began)
        if not self._complete or not all(claim.holder.uid and claim.confirmed for claim in ledger.claims()):
            stored = await self._read()
            if not self._complete:
                ledger.keep_for_holders([*(stored or ()), *listed])
            ledger.adopt(listed, stored or [], began)
            self._complete |= answer is not None and stored is not None
        self._deleted.note_holders(ledger.claims(), listed)
        suspects = ledger.unconfirmed(listed, began)
        if answer is None or not suspects or not self._is_due(suspects, pods):
            return answer is not None
        if (stored := await self._refresh()) is None:
            self._not_before = min(self._not_before, began + 1.5)
            return True
        ledger.adopt(listed, stored, began)
        for claim in ledger.settle(listed, stored, began):
            log.info("device released", extra={"resource": claim.name, "id": claim.id})
        return True

    def _note_knowledge(self, records_read: bool) -> None:
        activity = self._activity
        unsure = bool(self._ledger.claims()) and not os.path.isdir(self._pod_resources)
        if unsure:
            activity.warn(
                "holders",
                f"without {self._pod_resources} it is unknown whether holders have ended, so pods that were deleted "
                "may be shown, and free slots be too few; mount that folder, or set --kubelet-root",
            )
        else:
            activity.clear("holders")
        if activity.holders_known != (known := records_read and not unsure):
            activity.holders_known = known
            activity.changed()

    def _is_due(self, suspects: list[Claim], pods: frozenset[str] | None) -> bool:
        """A refresh is a disk write, and an init container's claim is missing from List for as long as its pod runs."""
        now = time.monotonic()
        if (situation := ({(claim.name, claim.id, claim.renewed) for claim in suspects}, pods)) != self._suspects:
            self._suspects, self._not_before = situation, 0
            self._patience.reset()
        if now < self._not_before:
            return False
        # A kubelet that lists no pod at all is starting, and its first real answer may look no different.
        longest = 300 if not self._ledger.is_contended() else 1.5 if pods == frozenset() else 30
        self._not_before = now + min(self._patience.next(), longest)
        return True

    async def _refresh(self) -> list[Record] | None:
        path = f"{self._plugin_folder}/{checkpoint.FILE}"
        before, deadline = rpc.signature(path), time.monotonic() + 1
        if not self._resend():
            return None
        while rpc.signature(path) == before:
            if time.monotonic() > deadline:
                return None
            await asyncio.sleep(0.01)
        return await self._read(absent_is_empty=False)

    async def _read(self, absent_is_empty: bool = True) -> list[Record] | None:
        try:
            records = (await checkpoint.read(self._plugin_folder)).records()
        except FileNotFoundError:
            return [] if absent_is_empty else None
        # The last is for want of a thread.
        except (OSError, ValueError, RuntimeError) as error:
            self._is_readable = False
            self._activity.warn(
                "checkpoint", f"no slot is released while the kubelet's checkpoint is unreadable: {error}"
            )
            return None
        self._is_readable = True
        self._activity.clear("checkpoint")
        return self._deleted.without(records)

    async def _list(self, seconds: float) -> tuple[list[Record], frozenset[str] | None] | None:
        """The held IDs, and the pods. The call also makes the kubelet forget the devices of ended pods."""
        # Where the folder is not mounted, as in generic-device-plugin's DaemonSet, the checkpoint alone decides.
        if not os.path.isdir(self._pod_resources):
            return [], None
        socket, request = f"{self._pod_resources}/kubelet.sock", api.ListRequest()
        kubelet = rpc.signature(socket)
        try:
            pods = (await rpc.call(socket, lambda to: api.PodResourcesListerStub(to).list(request), seconds)).pods
        except rpc.CALL_ERRORS as error:
            log.debug("pod-resources did not answer", extra={"error": rpc.explain(error)})
            return None
        if rpc.signature(socket) != kubelet:
            return None
        names = frozenset(f"{pod.namespace}/{pod.name}" for pod in pods)
        self._deleted.note_pods(kubelet, names)
        if names:
            self._kubelet_with_pods = kubelet
        self._waits_for_pods = kubelet != self._kubelet_with_pods
        records = [
            Record(held.resource_name, id, Holder(container.name, pod.name, pod.namespace))
            for pod in pods
            for container in pod.containers
            for held in container.devices
            for id in held.ids
            if id
        ]
        return records, names
