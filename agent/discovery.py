"""Keeps the ledger's inventory current: surveys the host whenever an event, a probe or a timer says to look."""

import asyncio
import logging
import os
import time
from collections.abc import Sequence

from msgspec.structs import replace

from .config.settings import Settings
from .host.events import FolderWatch
from .host.root import HostRoot
from .host.state import State
from .model.activity import Activity
from .model.book import Book
from .model.device import Family
from .model.facts import Nvml
from .model.ledger import Ledger
from .model.names import MAX_NAMES
from .model.spec import Resource
from .model.wake import Wake
from .probes.runner import Prober
from .survey import Request, survey

log = logging.getLogger(__name__)
# Behind the events, in case one is lost or none can be had.
_RESCAN = 30
# sysfs and udev's database settle after the node does, and raise no event that a pod can see.
_SETTLE = 0.5


def new_ledger(settings: Settings) -> Ledger:
    def exists(path: str) -> bool:
        if path.startswith(f"{settings.state_dir}/"):
            return os.path.lexists(path)
        return HostRoot(settings.host_root).entry("/" + path.lstrip("/")).kind != "missing"

    return Ledger(exists)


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
        self._settings, self._ledger, self._activity, self._tasks = settings, ledger, activity, tasks
        self._serving, self._max_names = serving, max_names
        self._state = State(settings.state_dir)
        self._prober = Prober(tasks, settings.host_root, activity, self.wake.set)
        self._resources: Sequence[Resource] = ()
        self._retired: list[Resource] = []
        self._nvml: Nvml | None = None
        self._nvml_task: asyncio.Task[None] | None = None
        self._folders: list[str] = []
        self._first_event: float | None = None
        ledger.observers.append(self._on_ledger_change)
        self.configure(settings.devices)

    def configure(self, resources: Sequence[Resource]) -> None:
        self._resources = [_expanded(each) for each in resources] if self._settings.api == "dra" else resources
        if not self._nvml_task and any(resource.uses_nvml for resource in resources):
            from .probes.nvml import monitor, reading

            settings = self._settings
            health = reading.Health(settings.nvidia_ignore_xids, settings.nvidia_recovery_seconds)
            follow = monitor.follow(settings.nvidia_library, settings.host_root, health, self._on_nvml)
            self._nvml_task = self._tasks.create_task(follow)
        self.wake.set()

    def on_event(self, name: str | None = None) -> None:
        self._first_event = self._first_event or time.monotonic()
        self.wake.set()

    async def run(self) -> None:
        watch = FolderWatch(self.on_event, "ATTRIB")
        self._tasks.create_task(watch.run())
        woken = False
        try:
            while True:
                # What happened in a folder before its watch began is unknown.
                if not watch.follow(self._folders):
                    woken = await self.wake.next(_SETTLE if woken else _RESCAN)
                began = time.monotonic()
                await self.refresh()
                # The first event of a burst was handled at once. In a storm, scans take half the time at most.
                await asyncio.sleep(max(0.005, time.monotonic() - began))
        finally:
            self._state.close()

    async def refresh(self) -> None:
        self.wake.clear()
        event, self._first_event = self._first_event, None
        books, settings = self._ledger.books, self._settings
        configured = {resource.name for resource in self._resources}
        self._retired = [book.family.resource for book in books.values() if book.claims and book.name not in configured]
        pod_resources = f"{settings.kubelet_root}/pod-resources"
        blind = self._serving and settings.api == "device-plugin" and not os.path.isdir(pod_resources)
        request = Request(
            resources=self._resources,
            retired=self._retired,
            host_root=settings.host_root,
            probed=dict(self._prober.done),
            nvml=self._nvml,
            no_sub_resources=f"sub-resources are withheld, since without {pod_resources} the agent cannot tell when "
            "their pods end; mount that folder, or set --kubelet-root"
            if blind
            else None,
            max_names=self._max_names,
            write_state=self._serving,
            before={name: book.family for name, book in books.items()},
        )
        result = await asyncio.to_thread(survey, request, self._state)
        self._folders = result.folders + [pod_resources] * blind
        self._ledger.update(result.families)
        self._prober.want(result.jobs)
        self._activity.warn("survey", *result.warnings)
        changed = [family for family in result.families if family is not request.before.get(family.name)]
        if changed and event:
            self._activity.hotplug_seconds.add(time.monotonic() - event)
        for family in changed if self._serving else ():
            await _log_changes(request.before.get(family.name), family)

    def _on_nvml(self, nvml: Nvml) -> None:
        if nvml != self._nvml:
            self._nvml = nvml
            self.wake.set()

    def _on_ledger_change(self, book: Book, urgent: bool) -> None:
        if not book.claims and book.family.resource in self._retired:
            self.wake.set()


def _expanded(resource: Resource) -> Resource:
    """CDI takes no folders."""
    return replace(
        resource,
        groups=tuple(replace(g, paths=tuple(replace(spec, expand=True) for spec in g.paths)) for g in resource.groups),
        extra_devices=tuple(replace(spec, expand=True) for spec in resource.extra_devices),
    )


async def _log_changes(before: Family | None, now: Family) -> None:
    old, new = ({one.key: one for one in each.devices if not one.withheld} if each else {} for each in (before, now))
    lines: list[tuple[int, str, dict[str, object]]] = []
    for key, device in (old | new).items():
        if old.get(key) is new.get(key):
            continue
        details: dict[str, object] = {"device": device.label, "id": key}
        if key not in new:
            lines.append((logging.INFO, "device lost", details))
        elif key not in old:
            lines.append((logging.INFO, "device found", details | {"slots": device.slots}))
        elif device.fault != old[key].fault:
            change = (logging.WARNING, "device unhealthy") if device.fault else (logging.INFO, "device healthy again")
            lines.append((*change, details | {"reason": device.fault}))
    known = set(before.skipped if before else ())
    lines += [(logging.INFO, "skipped", {"reason": skip.reason}) for skip in now.skipped if skip not in known]
    for level, message, details in lines:
        # Lets the new list go out first, and keeps a long log from holding the loop.
        await asyncio.sleep(0)
        log.log(level, message, extra={"resource": now.name} | details)
