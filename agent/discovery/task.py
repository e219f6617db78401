"""Keeps the ledger's inventory current: surveys the host whenever an event, a probe or a timer says to look."""

import asyncio
import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..config.settings import Settings
from ..grants.grant import Grant
from ..grants.task import Troubles
from ..host.events import FolderWatch
from ..host.sysfs import UDEV_DATA
from ..ledger.book import Book
from ..ledger.ledger import Ledger
from ..matching.auto import Presence, has_hardware
from ..model.device import Device, Family
from ..model.facts import Nvml
from ..model.names import MAX_NAMES
from ..model.spec import Resource
from ..model.view import DeviceView
from ..probes import TIME_LIMIT
from ..probes.runner import Prober
from ..runtime.activity import Activity
from ..runtime.threads import aside
from ..runtime.wake import Wake, within
from .blind_spots import blind_spot
from .identities import Identities
from .memory import Memory
from .reads import TimedReads
from .scope import RESCAN, Scope
from .survey import Request, Survey, survey

if TYPE_CHECKING:
    from ..cordons.task import Cordons

# A new device file is not offered before udev has written its record, so a scan waits this long for one.
_UDEV_SECONDS = 0.02
# Scans may follow each other at once for this long, as they must for the steps of one hotplug.
_BURST = 0.1
# sysfs and udev's database settle after the node does, and raise no event that a pod can see.
_SETTLE = 0.5
# How long a part of the scan that hangs can hold up the other resources.
_PATIENCE = 0.5


class Discovery:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        activity: Activity,
        tasks: asyncio.TaskGroup,
        *,
        serving: bool,
        max_names: int = MAX_NAMES,
    ) -> None:
        """Unless `serving`, it writes nothing and does not depend on a kubelet."""
        self.wake = Wake()
        # Those of the last survey. The ledger lacks the ones that have `auto` and no hardware.
        self.families: Sequence[Family] = ()
        self._settings, self._ledger, self._activity, self._tasks = settings, ledger, activity, tasks
        self._serving, self._max_names = serving, max_names
        self._loop = asyncio.get_running_loop()
        self._identities = Identities(settings.state_dir)
        self.state_folder = self._identities.folder
        self._reads = TimedReads(self._on_late_answer, _PATIENCE) if serving else TimedReads()
        self._memory = Memory()
        self._watch = FolderWatch(self.on_event, "ATTRIB", self._is_unrelated)
        self._scope = Scope(settings.host_root, self._watch, self._memory, self._reads)
        self.read_anew = self._scope.read_anew
        self._prober = Prober(tasks, settings.host_root, activity, self.wake.set)
        self._turn = asyncio.Lock()
        self._resources: list[Resource] = []
        self._presence = Presence()
        self._has_nvidia = False
        self._nvml: Nvml | None = None
        self._nvml_task: asyncio.Task[None] | None = None
        # Whether the host may have changed since the last scan, and when the first event since then came.
        self._stale = False
        self._first_event: float | None = None
        # When to scan the host again, and when to go over the last scan's answers again.
        self._next_scan = self._next_review = math.inf
        self._has_new_record = asyncio.Event()
        self._last: Survey | None = None
        # Those that the last survey was asked about.
        self._grants: set[Grant] = set()
        self._troubles: Troubles = {}
        self._wedges: dict[str, str] = {}
        self.cordons: Cordons | None = None
        if serving and settings.cordons:
            from ..cordons import task as cordons

            self.cordons = cordons.Cordons(settings.state_dir, activity, self.wake.set)
        ledger.observers.append(self._on_ledger_change)
        self.configure(settings.devices)
        # The books open before the first scan, so that it knows of the holders.
        ledger.update([_unscanned(resource) for resource in self._resources], ledger.inventory)

    def configure(self, resources: Sequence[Resource]) -> None:
        self._resources = (
            [_expanded(resource) for resource in resources] if self._settings.api == "dra" else list(resources)
        )
        self._follow_nvml()
        self._scope.distrust_events()
        self._stale = True
        self.wake.set()

    def on_event(self, name: str | None = None) -> None:
        self._first_event = self._first_event or time.monotonic()
        self._stale = True
        self.wake.set()

    def on_wedge(self, folder: str, methods: str) -> None:
        """The driver has given up on the GPU at or above this folder of sysfs. With no `methods`, that is over."""
        gpu = _above_drm(folder)
        if methods:
            self._wedges[gpu] = methods
        else:
            self._wedges.pop(gpu, None)

    def note_troubles(self, troubles: Troubles) -> None:
        """Takes all the resources whose files cannot be written."""
        if troubles != self._troubles:
            self._troubles = troubles
            self.wake.set()

    def probe_again(self, folder: str | None = None) -> None:
        """All devices, or those at or below a folder of sysfs."""
        hardware = _above_drm(folder or "")

        def is_there(device: Device) -> bool:
            return any(above.path == hardware for entry in device.entries for above in entry.chain)

        self._prober.again(is_there if folder else None)
        self.read_anew(folder)
        # A scan asks the kernel which GPUs are wedged.
        self._stale = True
        self.wake.set()

    async def examine(self, device: DeviceView, was_seen: bool) -> str | None:
        """Scans and probes a device that is in trouble. Returns why the outcome proves nothing, if that is so."""
        await self.refresh()
        if device.lost:
            numbers = {path.numbers for holder in device.claims for path in holder.paths or ()}
            root, in_sysfs = self._settings.host_root, bool(device.attributes)
            return await aside(lambda: blind_spot(root, numbers, in_sysfs=in_sysfs, was_seen=was_seen))
        # A run may be under way, or waiting for its turn.
        if device.reason and not await within(
            3 * TIME_LIMIT, self._prober.afresh(lambda probed: probed.key == device.id)
        ):
            return "its probe has yet to answer"
        await self._refresh(afresh=False)
        return None

    async def run(self) -> None:
        self._tasks.create_task(self._watch.run())
        rested_at = 0.0
        try:
            while True:
                is_woken = await self.wake.next(max(0, min(self._next_scan, self._next_review) - time.monotonic()))
                if self._first_event and self._ledger.inventory.facts.has_udev:
                    await within(_UDEV_SECONDS, self._has_new_record.wait())
                began = time.monotonic()
                await self._refresh(afresh=self._stale or began >= self._next_scan, is_routine=not is_woken)
                # In a storm, scans take half the time at most.
                now = time.monotonic()
                rested_at = max(rested_at, began - _BURST) + 2 * (now - began)
                await asyncio.sleep(min(rested_at - now, now - began))
        finally:
            self.state_folder.release()

    async def refresh(self) -> None:
        """Looks at the host now, and relies on no event."""
        self._scope.distrust_events()
        await self._refresh(afresh=True)

    async def _refresh(self, *, afresh: bool, is_routine: bool = False) -> None:
        """Unless `afresh`, the host is asked only what it was not asked by the last scan.

        A scan `is_routine` where only a timer has called for it. It ends early if it finds the host as it was.
        """
        async with self._turn:
            is_routine &= not self.wake.is_set() and self._grants == self._ledger.grants()
            self.wake.clear()
            stale, event = self._stale, self._first_event
            changed: frozenset[str] | None = frozenset()
            if afresh:
                self._stale, self._first_event = False, None
                self._has_new_record.clear()
                changed = self._scope.begin_scan(after_event=stale)
            request = self._request(changed, self._last if is_routine else None)
            result = self._last = await self._survey(request, afresh)
            now = time.monotonic()
            if afresh:
                self._next_scan = now + (_SETTLE if stale else RESCAN)
            if changed is None and result.inventory.facts.complete:
                self._watch.keep_added()
            self.families, self._has_nvidia = result.families, result.has_nvidia
            families = self._served(result, now)
            review_at = now if self._presence.lingering else result.review_at
            self._next_review = max(now + _SETTLE, review_at)
            self._ledger.update(families, result.inventory, time.time())
            if request.cordons != self._activity.cordons:
                # Only now, as the commands take a cordon that the view shows to be in force.
                self._activity.cordons = request.cordons
                self._activity.changed()
            self._prober.want_by_resource(result.jobs)
            self._activity.warn("survey", *result.warnings)
            self._follow_nvml()
            if afresh and event and any(family is not request.before.get(family.name) for family in families):
                self._activity.hotplug_seconds.add(time.monotonic() - event)

    def _served(self, result: Survey, now: float) -> list[Family]:
        """A command that only looks gets all, so that it waits for their probes and can say why they are empty."""
        if not self._serving:
            return result.families
        held = {name for name, book in self._ledger.books.items() if book.claims}
        families, absent = self._presence.sort_out(result.families, held, now, has_nvidia=result.has_nvidia)
        self._activity.note_absent(absent, all_are=bool(absent) and not families)
        return families

    def _is_unrelated(self, folder: str, name: str) -> bool:
        is_unrelated = self._memory.is_unrelated(folder, name)
        is_devices_record = folder.endswith(UDEV_DATA) and name.startswith(("b", "c"))
        # The record of a device file that no scan has seen yet counts as unrelated.
        if is_devices_record and (self._first_event or not is_unrelated):
            self._has_new_record.set()
        return is_unrelated

    def _request(self, changed: frozenset[str] | None, last: Survey | None) -> Request:
        settings, books = self._settings, self._ledger.books
        configured = {resource.name for resource in self._resources}
        pod_resources = f"{settings.kubelet_root}/pod-resources"
        no_sub_resources = None
        if self._serving and settings.api == "device-plugin" and not os.path.isdir(pod_resources):
            self._watch.add(pod_resources)
            no_sub_resources = (
                f"sub-resources are withheld, since without {pod_resources} the agent cannot tell when their pods end"
            )
        self._grants = self._ledger.grants()
        return Request(
            resources=self._resources,
            retired=[book.family.resource for book in books.values() if book.claims and book.name not in configured],
            host_root=settings.host_root,
            probed=dict(self._prober.done),
            nvml=self._nvml,
            no_sub_resources=no_sub_resources,
            max_names=self._max_names,
            serving=self._serving,
            before={name: book.family for name, book in books.items()},
            grants=self._grants,
            reads=self._reads,
            memory=self._memory,
            changed=changed,
            last=last,
            watch=self._watch.add,
            live_dir=settings.live_dir,
            troubles=self._troubles,
            unfenced=settings.unfenced,
            wedges=dict(self._wedges),
            cordons=self.cordons.current if self.cordons else None,
            cordons_unread=bool(self.cordons and self.cordons.unread),
        )

    async def _survey(self, request: Request, afresh: bool) -> Survey:
        def look() -> Survey:
            self._reads.begin(afresh=afresh)
            return survey(request, self._identities)

        warning = "the scan waits for a thread; raise the agent's limit on processes"
        result = await aside(look, lambda: self._activity.warn("threads", warning))
        self._activity.clear("threads")
        return result

    def _follow_nvml(self) -> None:
        """Runs NVML's reader for as long as some resource needs it."""
        held = (book.family.resource for book in self._ledger.books.values() if book.claims)
        configured = (resource for resource in self._resources if self._has_nvidia or not resource.auto)
        needed = any(resource.uses_nvml for resource in (*configured, *held))
        if self._nvml_task and not needed:
            self._nvml_task.cancel()
            self._nvml_task = self._nvml = None
        elif needed and not self._nvml_task:
            from ..nvidia import monitor, reading

            settings = self._settings
            health = reading.Health(settings.nvidia_ignore_xids, settings.nvidia_recovery_seconds)
            follow = monitor.follow(settings.nvidia_library, settings.host_root, health, self._on_nvml)
            self._nvml_task = self._tasks.create_task(follow)

    def _on_nvml(self, nvml: Nvml) -> None:
        if nvml != self._nvml:
            self._nvml, self._stale = nvml, True
            self._scope.distrust_events()
            self.wake.set()

    def _on_late_answer(self) -> None:
        # The loop is closed once the agent is ending.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self.wake.set)

    def _on_ledger_change(self, book: Book, urgent: bool) -> None:
        family = book.family
        has_ended = not book.claims and (family.retired or (family.resource.auto and not has_hardware(family)))
        # A grant that was not made from the last survey may have a config which that survey did not look for.
        own = (claim for claim in book.claims.values() if claim.name != book.slots_name)
        unanswered = (claim.grant for claim in own if not claim.location or not claim.location.device)
        if has_ended or not self._grants.issuperset(unanswered):
            self.wake.set()


def _above_drm(folder: str) -> str:
    """A GPU says that it is wedged through its card node, and a resource may have only its render node."""
    return folder.partition("/drm/")[0]


def _unscanned(resource: Resource) -> Family:
    return Family(resource=resource, names={resource.name: frozenset()}, pending=True)


def _expanded(resource: Resource) -> Resource:
    """CDI takes no folders."""
    return replace(
        resource,
        groups=tuple(replace(g, paths=tuple(replace(spec, expand=True) for spec in g.paths)) for g in resource.groups),
        extra_devices=tuple(replace(spec, expand=True) for spec in resource.extra_devices),
    )
