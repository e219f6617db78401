"""Keeps the fences, and the files that grants name, in step with the ledger: plans them, and has them written."""

import asyncio
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from glob import escape, glob

from msgspec import Struct

from ..host.events import FolderWatch
from ..host.root import HostRoot
from ..host.sysfs import UDEV_DATA
from ..model.facts import Entry
from ..model.names import digest
from ..runtime.backoff import Backoff
from ..runtime.threads import aside
from ..runtime.wake import Wake, within
from .fence.plan import Fence
from .fence.task import Fences
from .grant import Grant
from .live.layout import HIDDEN
from .plan import FOLDER, File, Holding, Plan, Stamp
from .planner import OnHost, Part, parts_for, whole_plan
from .portable.pods import PortablePods, no_events
from .writer import Writer

# In seconds: how often the disk is read again, to mend what somebody else has changed.
_REVIEW = 300
# The kubelet admits no other pod while it waits for a reply.
_PATIENCE = 10
# By resource: why its files cannot be written, and the remedy.
Troubles = Mapping[str, tuple[str, str]]


class Places(Struct, frozen=True, kw_only=True):
    state_dir: str
    live_dir: str
    host_root: str
    proc_dir: str
    # Tells this agent from others that use the live folder, and know nothing of its holders.
    agent: str


class Held(Struct, frozen=True):
    """All that the ledger has."""

    holdings: Sequence[Holding]
    # As in Inventory.
    majors: Mapping[str, int]
    # The host's raw USB device files.
    usb: Sequence[Entry]
    # Whether no other pod has files here. Otherwise the files that no grant names may be somebody's.
    is_complete: bool
    # Whether some resource is both live and portable.
    may_send_events: bool
    # As `fences_for` gives them.
    fences: Mapping[str, Fence | None]


class GrantFiles:
    def __init__(self, places: Places, held: Callable[[], Held], report: Callable[[Troubles, list[str]], None]) -> None:
        """`report` is given the troubles and the warnings after each round."""
        self._places, self._held, self._report = places, held, report
        self._mark = f"of-{digest(places.agent, 16)}"
        self._writer, self._portable = Writer(), PortablePods(places.host_root, places.proc_dir)
        self.fences = Fences(places.host_root)
        self._parts: dict[object, Part] = {}
        # What `_folder_elsewhere` has said of each grant.
        self._elsewhere: dict[Grant, str | None] = {}
        self._troubles: dict[str, tuple[str, str]] = {}
        # The grants that could not be written. They are tried again, to learn when the next pod would not be refused.
        self._failed: list[Holding] = []
        # The files of the last plan, and the resources that had holders then.
        self._last_plan: Mapping[str, File] = {}
        self._resources: set[str] = set()
        # The device files of live grants are watched here, so that one which leaves does not wait for a scan.
        self._watch = FolderWatch(self._on_host_event, ignores=self._is_unrelated)
        self._live_files: set[Stamp] = set()
        self._gone: frozenset[Stamp] = frozenset()
        self._folders: set[str] = set()
        self._host_has_changed = False
        self._wake, self._hurry = Wake(), Wake()
        # Each is set after the next round.
        self._waiting: list[asyncio.Event] = []
        self._is_behind = True

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch.run())
            await self._write_forever()

    def on_change(self) -> None:
        self._is_behind = True
        self._wake.set()

    async def settle(self, seconds: float = 1) -> bool:
        """Waits until the files are as the ledger has them now. False if that takes too long."""
        if not self._is_behind:
            return True
        self._waiting.append(done := asyncio.Event())
        self._wake.set()
        self._hurry.set()
        return await within(seconds, done.wait())

    async def refusal(self, resource: str) -> str | None:
        """Waits until the files of the resource's grants are there. Returns why not, if they are not."""
        if not await self.settle(_PATIENCE):
            reason = f"{resource}: {self._places.live_dir} or {self._places.state_dir} does not answer"
            self._troubles[resource] = reason, "set --live-dir to a folder in the host's /dev, and check --state-dir"
            self._report(dict(self._troubles), [])
        return "; ".join(self._troubles[resource]) if resource in self._troubles else None

    async def fence_refusal(self, pod_uids: Collection[str]) -> str | None:
        """Sets the fences now. Returns why one of these pods must not start."""
        self.fences.starting.update(pod_uids)
        self.on_change()
        if not await self.settle(_PATIENCE):
            return "its fence could not be set in time"
        return self.fences.refusal(pod_uids)

    async def _write_forever(self) -> None:
        """One round at a time, so that a write which hangs is never joined by a second."""
        retry, review_at = Backoff(0.5, 5), 0.0
        while True:
            await self._wake.next(max(0, review_at - time.monotonic()))
            if not self._waiting and not self._last_plan:
                # While no pod has files, a round seldom has anything to do, so the kubelet's calls go first.
                await self._hurry.next(0.02)
            self._wake.clear()
            waiting, self._waiting = self._waiting, []
            had_failed, is_review = self._has_failed, time.monotonic() >= review_at
            await self._round(is_review)
            self._is_behind = self._wake.is_set()
            for done in waiting:
                done.set()
            if not self._has_failed:
                retry.reset()
            if is_review or (self._has_failed and not had_failed):
                review_at = time.monotonic() + (retry.next() if self._has_failed else _REVIEW)

    @property
    def _has_failed(self) -> bool:
        return bool(self._troubles or self.fences.warnings())

    async def _round(self, is_review: bool) -> None:
        held = self._held()
        # A device file that appears in a container can be opened at once.
        await self.fences.update(held.fences, is_review=is_review)
        self._elsewhere = {holding.grant: self._folder_elsewhere(holding.grant) for holding in held.holdings}
        holdings = [holding for holding in held.holdings if not self._elsewhere[holding.grant]]
        self._parts = parts_for(holdings, self._parts)
        await self._look_at_host(again=is_review)
        resources = {holding.grant.resource for holding in holdings}
        # A resource that has no holder left may have passed to another agent, which has then marked its folders.
        is_read_again = is_review or not resources >= self._resources
        if is_read_again:
            await aside(self._read_own_roots)
        self._resources = resources
        refused, troubles = await self._try_refused(held, is_review)
        plan, more_troubles = await self._write(self._parts.values(), held, afresh=is_read_again)
        self._troubles = troubles | more_troubles
        self._failed = [holding for holding in (*holdings, *refused) if holding.grant.resource in self._troubles]
        events = {folder: files for part in self._parts.values() for folder, files in part.events.items()}
        warnings = [*plan.warnings, *await self._portable.send_events(events), *self.fences.warnings()]
        warnings += (
            f"a pod of {grant.resource} has its files in {folder}, which is not in --live-dir or --state-dir, so they "
            "no longer follow its device; replace the pod"
            for grant, folder in self._elsewhere.items()
            if folder
        )
        if held.may_send_events and self._portable.lacking:
            warnings.append(no_events(self._portable.lacking))
        self._report(dict(self._troubles), warnings)

    async def _try_refused(self, held: Held, is_review: bool) -> tuple[list[Holding], dict[str, tuple[str, str]]]:
        """Returns the holdings whose pods were refused for want of their files, and their troubles now."""
        if not self._failed:
            return [], {}
        current = {(holding.grant.name, holding.grant.ids) for holding in held.holdings}
        refused = [holding for holding in self._failed if (holding.grant.name, holding.grant.ids) not in current]
        if is_review and refused:
            _, troubles = await self._write([*self._parts.values(), Part(refused)], held, afresh=True)
            return refused, troubles
        resources = {holding.grant.resource for holding in refused}
        return refused, {resource: trouble for resource, trouble in self._troubles.items() if resource in resources}

    async def _write(
        self, parts: Collection[Part], held: Held, *, afresh: bool
    ) -> tuple[Plan, dict[str, tuple[str, str]]]:
        plan = self._plan(parts, held, afresh=afresh)
        if new_roots := plan.roots.keys() - self._writer.roots:
            await aside(partial(self._writer.read_too, new_roots))
            if not new_roots.isdisjoint(self._writer.on_disk):
                plan = self._plan(parts, held, afresh=True)
        planned = plan.files.copy()
        wanted = plan.wanted(removable=plan.on_disk if held.is_complete else self._last_plan)
        self._last_plan = planned
        errors = await aside(partial(self._writer.write, wanted)) if wanted != plan.on_disk else {}
        troubles = {}
        for root, error in errors.items():
            kind = "live folders" if root.startswith(f"{self._places.live_dir}/") else "files"
            for resource in plan.roots.get(root, ()):
                troubles[resource] = (
                    f"cannot write the {kind} of {resource} in {root}: {error.strerror}",
                    "the agent needs room there, the right to write, CAP_MKNOD and CAP_CHOWN",
                )
        return plan, troubles

    def _plan(self, parts: Collection[Part], held: Held, *, afresh: bool) -> Plan:
        host = OnHost(held.majors, held.usb, self._gone, self._portable.facts)
        plan = whole_plan(parts, host, self._writer.on_disk, afresh=afresh)
        for root in plan.roots.keys() - self._shared_roots:
            plan.add(f"{root}/{self._mark}", FOLDER)
        return plan

    def _folder_elsewhere(self, grant: Grant) -> str | None:
        """One that the grant has files in, from a time when the agent had other settings."""
        if grant in self._elsewhere:
            return self._elsewhere[grant]
        paths = [file.path for file in grant.files if file.kind == "link"]
        paths += filter(None, (grant.bus, grant.gate))
        if grant.live:
            paths.append(grant.live.live.home)
        if grant.portable:
            paths.append(grant.portable.folder)
        own = f"{self._places.state_dir}/", f"{self._places.live_dir.rstrip('/')}/"
        return next((path.rpartition("/")[0] for path in paths if not path.startswith(own)), None)

    @property
    def _shared_roots(self) -> list[str]:
        return [f"{self._places.state_dir}/links", f"{self._places.state_dir}/bus"]

    def _read_own_roots(self) -> None:
        """Among them are those of holders that ended while no agent ran."""
        places = self._places
        parents = places.live_dir, f"{places.live_dir}/{HIDDEN}", f"{places.state_dir}/portable"
        marked = (os.path.dirname(mark) for parent in parents for mark in glob(f"{escape(parent)}/*/{self._mark}"))
        self._writer.read({*self._shared_roots, *marked})

    async def _look_at_host(self, *, again: bool) -> None:
        """At the held device files, where they or the host may have changed."""
        again, self._host_has_changed = again or self._host_has_changed, False
        parts = self._parts.values()
        stamps = {stamp for part in parts for stamp in part.live_files}
        entries = {stamp: entry for part in parts for stamp, entry in part.known_to_udev.items()}
        await self._portable.ask_udev(entries, again=again)
        folders = {path.rpartition("/")[0] for path, _ in stamps}
        if self._portable.facts:
            folders.add(UDEV_DATA)
        if (again and folders) or stamps != self._live_files or folders != self._folders:
            self._live_files, self._folders = stamps, folders
            self._gone = await aside(self._watch_and_find_gone)

    def _watch_and_find_gone(self) -> frozenset[Stamp]:
        root = HostRoot(self._places.host_root)
        self._watch.follow(map(root.local, self._folders))
        # The kernel has removed these, or made them again for another device.
        return frozenset((path, inode) for path, inode in self._live_files if root.entry(path).inode != inode)

    def _on_host_event(self, name: str | None) -> None:
        self._host_has_changed = True
        self.on_change()

    def _is_unrelated(self, folder: str, name: str) -> bool:
        if folder.endswith(UDEV_DATA):
            return not self._portable.reads(name)
        return not any(path.endswith(f"/{name}") for path, _ in self._live_files)
