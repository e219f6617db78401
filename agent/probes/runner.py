"""Runs each probe once per appearance of a device, a few at a time, and retries failures with back-off."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec import Struct

from ..model.activity import Activity
from ..model.device import Device, ProbeResult
from ..model.facts import Facts
from ..model.spec import Probe
from . import ProbeError, module_of

log = logging.getLogger(__name__)
_AT_ONCE = 4


class Job(Struct, frozen=True):
    """Equal for as long as the same nodes stay in place, also across resources."""

    spec: Probe
    nodes: tuple[tuple[str, int, int, int], ...]


def results_for(
    specs: tuple[Probe, ...], device: Device, facts: Facts, done: Mapping[Job, ProbeResult], jobs: dict[Job, Device]
) -> tuple[ProbeResult, ...]:
    """What is known now. Probes that must run are added to `jobs`."""
    results = []
    for spec in specs:
        if inspect := getattr(module_of(spec), "inspect", None):
            results.append(inspect(device, facts))
        else:
            job = Job(spec, tuple((one.resolved, one.inode, one.major, one.minor) for one in device.entries))
            jobs[job] = device
            results.append(done.get(job) or ProbeResult(spec.name, "pending"))
    return tuple(results)


class Prober:
    def __init__(self, tasks: asyncio.TaskGroup, root: str, activity: Activity, on_result: Callable[[], None]) -> None:
        self.done: dict[Job, ProbeResult] = {}
        self._tasks, self._root, self._activity, self._on_result = tasks, root, activity, on_result
        self._running: dict[Job, asyncio.Task[None]] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._busy = 0

    def want(self, jobs: Mapping[Job, Device]) -> None:
        """Takes a full snapshot: starts the new jobs, and forgets those of devices that left."""
        for job in self._running.keys() - jobs.keys():
            self._running.pop(job).cancel()
            self.done.pop(job, None)
        for job, device in jobs.items():
            if job not in self._running:
                self._running[job] = self._tasks.create_task(self._until_ok(job, device))

    async def _until_ok(self, job: Job, device: Device) -> None:
        delay = 1.0
        while True:
            async with self._turns:
                result = await self._once(job.spec, device)
            before, self.done[job] = self.done.get(job), result
            if result != before:
                if result.error and not before:
                    log.warning(
                        "probe failed", extra={"probe": result.name, "device": device.label, "error": result.error}
                    )
                self._on_result()
            if result.state == "ok":
                return
            await asyncio.sleep(delay)
            delay = min(delay * 2, 600)

    async def _once(self, spec: Probe, device: Device) -> ProbeResult:
        began = time.monotonic()
        self._busy += 1
        try:
            result = ProbeResult(spec.name, "ok", frozenset(await module_of(spec).run(spec, device, self._root)))
        except ProbeError as error:
            result = ProbeResult(spec.name, "failed", error=str(error))
        finally:
            self._busy -= 1
        self._activity.probe_runs[spec.name, result.state] += 1
        self._activity.probe_seconds[spec.name].add(time.monotonic() - began)
        if not self._busy:
            _reap_orphans()
        return result


def _reap_orphans() -> None:
    """As a container's first process, the agent inherits what its probes leave behind."""
    with suppress(ChildProcessError):
        while os.getpid() == 1 and os.waitpid(-1, os.WNOHANG)[0]:
            pass
