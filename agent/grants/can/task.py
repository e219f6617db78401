"""Keeps each held CAN interface in its pod, and says whether a container may start.

Nothing tells the agent that a pod's sandbox has started, or that its namespace has ended. So it looks: for a sandbox
at growing intervals, and each second for an interface that has come back.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import partial

from ...host.state_folder import StateFolder
from ...runtime.activity import Activity
from ...runtime.backoff import Backoff
from ...runtime.threads import aside
from ...runtime.wake import Wake
from ..fence.plan import PodGrant
from ..task import Places
from .moved import Moved
from .mover import Mover, Outcome, still_in_pod
from .plan import HeldInterface, held_interfaces

# In seconds: how long a pod may go without a process before its containers start all the same.
_SANDBOX_PATIENCE = 120


class Interfaces:
    def __init__(
        self, places: Places, state: StateFolder, activity: Activity, grants: Callable[[], Iterable[PodGrant]]
    ) -> None:
        self._state, self._activity, self._grants = state, activity, grants
        self._mover = Mover(places.host_root, places.proc_dir, places.state_dir)
        # Set this after each change of the grants.
        self.wake = Wake()
        # Each is called when `is_awaited` may give another answer.
        self.readers: list[Callable[[], None]] = []
        self._scan: Callable[[], Awaitable[None]] | None = None
        self._turn = asyncio.Lock()
        self._has_recalled = False
        self._outcomes: dict[tuple[str, str], Outcome] = {}
        # By key: since when each has been outside of its pod.
        self._outside: dict[tuple[str, str], float] = {}
        self._pauses, self._next_search = Backoff(0.02, 30, factor=1.15), math.inf

    async def run(self, scan: Callable[[], Awaitable[None]]) -> None:
        """`scan` looks at the host again, and returns once the ledger has the result."""
        self._scan = scan
        while True:
            await self.look()
            pause = min(self._next_search - time.monotonic(), 1 if self._mover.moved else math.inf)
            await self.wake.next(None if pause == math.inf else max(0, pause))
            # The kubelet's calls go first.
            await asyncio.sleep(0.01)

    async def look(self, *, at_all_pods: bool = False) -> None:
        """Restores what has come back, and moves what is due. A pod with its interface may have a new sandbox."""
        async with self._turn:
            # The interfaces in the state folder of another agent are that one's.
            if not self._state.is_ours or not self._scan:
                self._next_search = math.inf
                return
            if not self._has_recalled:
                await aside(self._mover.recall)
                self._has_recalled = True
            if self._mover.moved:
                await self._restore(self._scan)
            await self._move(self._scan, at_all_pods)

    def refusal(self, pod_uids: Collection[str]) -> str | None:
        """Returns why a container of these pods must not start."""
        for held in self._held_by(pod_uids):
            outcome, moved = self._outcomes.get(held.key), self._moved(held)
            if moved and moved.key != held.key:
                return still_in_pod(moved)
            if outcome and outcome.state == "failed":
                return outcome.text
        return None

    def is_awaited(self, pod_uids: Collection[str]) -> bool:
        """Whether an interface has yet to reach one of these pods, as before its sandbox has started."""
        now = time.monotonic()
        for held in self._held_by(pod_uids):
            if held.moves and not self._moved(held) and self._state.is_ours:
                stays = held.key in self._outcomes and self._outcomes[held.key].state == "stays"
                if not stays and now - self._outside.get(held.key, now) < _SANDBOX_PATIENCE:
                    return True
        return self.refusal(pod_uids) is not None

    async def _restore(self, scan: Callable[[], Awaitable[None]]) -> None:
        keys = {held.key for held in held_interfaces(self._grants())}
        if returned := await aside(partial(self._mover.restore, keys)):
            # A scan that began while it was away needs its record.
            await scan()
            await aside(partial(self._mover.forget, returned))

    async def _move(self, scan: Callable[[], Awaitable[None]], at_all_pods: bool) -> None:
        wanted = [held for held in held_interfaces(self._grants()) if held.moves and held.entry]
        outside = {held.key for held in wanted if not self._has_arrived(held)}
        now = time.monotonic()
        if at_all_pods or not outside <= self._outside.keys():
            self._pauses.reset()
            self._next_search = now
        elif not outside:
            self._next_search = math.inf
        self._outside = {key: self._outside.get(key, now) for key in outside}
        self._outcomes = {held.key: self._outcomes[held.key] for held in wanted if held.key in self._outcomes}
        if now >= self._next_search:
            await self._search(wanted, scan)
        self._activity.warn("interfaces", *(outcome.text for outcome in self._outcomes.values()))

    async def _search(self, wanted: list[HeldInterface], scan: Callable[[], Awaitable[None]]) -> None:
        before = self._mover.moved
        self._outcomes = await aside(partial(self._mover.move, wanted))
        self._next_search = time.monotonic() + self._pauses.next()
        if self._mover.moved != before or any(outcome.state == "failed" for outcome in self._outcomes.values()):
            await scan()
        # `run` may be waiting for a later time.
        self.wake.set()
        for reader in self.readers:
            reader()

    def _has_arrived(self, held: HeldInterface) -> bool:
        moved = self._moved(held)
        return moved is not None and moved.key == held.key and not self.refusal([held.pod_uid])

    def _held_by(self, pod_uids: Collection[str]) -> list[HeldInterface]:
        return [held for held in held_interfaces(self._grants()) if held.pod_uid in pod_uids and held.entry]

    def _moved(self, held: HeldInterface) -> Moved | None:
        """Returns the interface's record, if the last scan found it in some pod."""
        return next((moved for moved in self._mover.moved if held.entry and moved.entry.path == held.entry.path), None)
