"""Runs each active probe when its device appears, again when it is due, and again on request."""

import asyncio
import logging
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec import Struct

from ..model.device import Device, ProbeResult
from ..model.facts import Facts
from ..model.spec import Probe
from ..runtime.activity import Activity
from ..runtime.blocking import NoRoomError, alone
from ..runtime.children import adopt_orphans
from ..runtime.wake import Wake
from . import Active, Passive, ProbeError, declaration_of
from .history import History
from .turns import Turns

log = logging.getLogger(__name__)
_CANNOT_RUN = "its probe cannot run"
_MAKE_ROOM = "look for a probe that starts many processes, or raise the limits of the agent's container"


class Job(Struct, frozen=True):
    """A job is the same for as long as the same device files stay in place, also across resources."""

    spec: Probe
    # The path, inode, major and minor of each.
    files: tuple[tuple[str, int, int, int], ...]


def results_for(
    specs: tuple[Probe, ...], device: Device, facts: Facts, done: Mapping[Job, ProbeResult], jobs: dict[Job, Device]
) -> tuple[ProbeResult, ...]:
    """Returns what is known now. Probes that must run are added to `jobs`."""
    results = []
    for spec in specs:
        probe = declaration_of(spec)
        if isinstance(probe, Passive):
            results.append(probe.inspect(device, facts))
        else:
            job = Job(spec, tuple((entry.resolved, entry.inode, entry.major, entry.minor) for entry in device.entries))
            jobs[job] = device
            results.append(done.get(job) or ProbeResult(spec.name, "pending"))
    return tuple(results)


class _Wanted(Struct):
    # The device as each resource that wants the job has it.
    devices: dict[str, Device]
    run_now: Wake
    # It is set once the run that has yet to begin is over.
    next_end: asyncio.Event


class Prober:
    def __init__(self, tasks: asyncio.TaskGroup, root: str, activity: Activity, on_result: Callable[[], None]) -> None:
        self.done: dict[Job, ProbeResult] = {}
        self._tasks, self._root, self._activity, self._on_result = tasks, root, activity, on_result
        self._wanted: dict[Job, _Wanted] = {}
        self._running: dict[Job, asyncio.Task[None]] = {}
        self._turns = Turns()
        adopt_orphans()

    def want_by_resource(self, jobs: Mapping[str, Mapping[Job, Device]]) -> None:
        """Takes a full snapshot: starts the new jobs, and forgets those of devices that left."""
        wanted: dict[Job, dict[str, Device]] = defaultdict(dict)
        for resource, resource_jobs in jobs.items():
            for job, device in resource_jobs.items():
                wanted[job][resource] = device
        for job in self._running.keys() - wanted.keys():
            self._running.pop(job).cancel()
            del self._wanted[job]
            self.done.pop(job, None)
        for job, devices in wanted.items():
            if job in self._wanted:
                self._wanted[job].devices = devices
            else:
                self._wanted[job] = _Wanted(devices, Wake(), asyncio.Event())
                self._running[job] = self._tasks.create_task(self._follow(job, self._wanted[job]))

    def again(self, device_filter: Callable[[Device], bool] | None = None) -> list[_Wanted]:
        """Probes these devices, or all, at once. A run that is under way is followed by another."""
        chosen = list(self._wanted.values())
        if device_filter:
            chosen = [wanted for wanted in chosen if any(map(device_filter, wanted.devices.values()))]
        for wanted in chosen:
            wanted.run_now.set()
        return chosen

    async def afresh(self, device_filter: Callable[[Device], bool]) -> None:
        """This is `again`, and returns once the results are in `done`: never, if the device leaves meanwhile."""
        ends = [wanted.next_end for wanted in self.again(device_filter)]
        for end in ends:
            await end.wait()

    async def _follow(self, job: Job, wanted: _Wanted) -> None:
        probe = declaration_of(job.spec)
        assert isinstance(probe, Active)
        history = History(probe.every if job.spec.every is None else job.spec.every)
        paths = frozenset(path for path, *_ in job.files)
        while True:
            async with self._turns.take(tuple(wanted.devices), paths):
                wanted.run_now.clear()
                end, wanted.next_end = wanted.next_end, asyncio.Event()
                device = next(iter(wanted.devices.values()))
                pause = await self._once(probe, job.spec, device, history)
            assert history.result
            self._publish(job, device, history.result)
            end.set()
            if await wanted.run_now.next(pause):
                history.hurry()

    async def _once(self, probe: Active, spec: Probe, device: Device, history: History) -> float | None:
        """Returns the pause until the next run."""
        began = time.monotonic()
        program = await _stamp(spec.command[0] if spec.command else probe.program)
        try:
            found = await probe.run(spec, device, self._root)
            result = ProbeResult(
                spec.name, "ok", frozenset(found), note=found.note, remedy=found.remedy, by_node=found.by_node
            )
            pause = history.add(result, found.outdone, program)
        except ProbeError as error:
            doubt = _CANNOT_RUN if error.is_ours else ""
            result = ProbeResult(spec.name, "failed", error=str(error), remedy=error.remedy, doubt=doubt)
            pause = history.add(result, program=program)
        except NoRoomError as error:
            result = ProbeResult(spec.name, "failed", error=str(error), remedy=_MAKE_ROOM, doubt=_CANNOT_RUN)
            pause = history.add_unstarted(result)
        self._activity.probe_runs[spec.name, result.state] += 1
        self._activity.probe_seconds[spec.name].add(time.monotonic() - began)
        return pause

    def _publish(self, job: Job, device: Device, result: ProbeResult) -> None:
        before, self.done[job] = self.done.get(job), result
        if result.error and not (before and before.error):
            log.warning("probe failed", extra={"probe": result.name, "device": device.label, "error": result.error})
        if result != before:
            self._on_result()


async def _stamp(program: str) -> object:
    """The stamp differs once the program has been replaced or edited. It is None where there is none to be seen."""

    def look() -> object:
        info = os.stat(shutil.which(program) or "")
        return info.st_size, info.st_mtime_ns

    if program:
        # The program may lie on a dead mount.
        with suppress(OSError, ValueError, NoRoomError):
            async with asyncio.timeout(1):
                return await alone(("stamp", program), program, look)
    return None
