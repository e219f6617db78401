"""Takes a reading when somebody asks, and never otherwise. The HTTP server gets it as its `Addition`."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..ledger.feed import NodeFeed
from ..model.view import NodeView
from ..nvidia.monitor import UsageMonitor
from ..runtime.threads import aside
from ..runtime.wake import Wake, within
from ..status.hiding import Public, without_names
from ..status.rounds import Rounds
from . import metrics
from .accounts import SHORTEST, Accounts
from .survey import Survey, uuid_of
from .view import DeviceKey, GpuUse, Usage

# A driver that hangs must not cost a scrape its other series.
_PATIENCE = 3
_STUCK = "the GPUs' use is not known, as a driver does not answer; see the kernel's log"
# /usage tells how things are now, so it takes a reading of its own to begin with, unless one is this recent.
_RECENT = 5
_PUBLIC: Public = {GpuUse: ("gpu", "name", "load", "busy_seconds"), DeviceKey: ("resource", "id")}


class Meter:
    def __init__(self, feed: NodeFeed, host_root: str, proc_dir: str, nvidia_library: str) -> None:
        self._feed = feed
        self._survey = Survey(host_root, proc_dir or f"{host_root.rstrip('/')}/proc")
        self._nvidia, self._accounts = UsageMonitor(nvidia_library, host_root), Accounts()
        self._asked = Wake()
        # Set when the reading that has yet to begin is done.
        self._next = asyncio.Event()
        self._latest, self._latest_at = Usage(gpus=()), -float("inf")

    def routes(self, hides_names: bool) -> dict[str, tuple[str, Callable[[], Awaitable[bytes]]]]:
        async def document() -> bytes:
            usage = await self._recent()
            return msgspec.json.encode(_without_pods(usage) if hides_names else usage)

        return {
            "/usage": ("application/json", Rounds(document).body),
            "/load.js": ("text/javascript", lambda: aside(Path(__file__).with_name("load.js").read_bytes)),
        }

    async def run(self) -> None:
        """Only this task takes readings, so a driver that hangs holds one thread and no more."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._nvidia.run())
            while True:
                await self._asked.next()
                done, self._next = self._next, asyncio.Event()
                self._latest = await self._take(self._feed.latest())
                self._latest_at = time.monotonic()
                done.set()

    async def _take(self, view: NodeView) -> Usage:
        uuids = set(filter(None, map(uuid_of, view.devices)))
        nvml = await self._nvidia.gpus() if uuids else {}
        usage = await aside(lambda: self._accounts.add(self._survey.take(view, nvml)))
        if silent := sorted(uuids - nvml.keys()):
            return replace(usage, problems=(*usage.problems, f"NVML does not tell the use of {', '.join(silent)}"))
        return usage

    async def _read(self) -> bool:
        """Returns whether `_latest` is now a new reading."""
        self._asked.set()
        is_done = await within(_PATIENCE, self._next.wait())
        self._feed.warn("usage", "; ".join(self._latest.problems) if is_done else _STUCK)
        return is_done

    async def metrics(self, hides_names: bool) -> bytes:
        is_current = await self._read()
        return metrics.render(_without_pods(self._latest) if hides_names else self._latest, is_current)

    async def _recent(self) -> Usage:
        await self._feed.fresh()
        if time.monotonic() - self._latest_at > _RECENT and not await self._read():
            return Usage(gpus=(), problems=(_STUCK,))
        if self._latest.gpus and not SHORTEST <= self._latest.seconds <= _RECENT:
            await asyncio.sleep(self._latest_at + SHORTEST - time.monotonic())
        return self._latest if await self._read() else Usage(gpus=(), problems=(_STUCK,))


def _without_pods(usage: Usage) -> Usage:
    """Under one name the pods' counters would be added up, and the sum would fall whenever a pod is forgotten."""
    gpus = tuple(replace(gpu, pods=()) for gpu in usage.gpus)
    return without_names(replace(usage, gpus=gpus), _PUBLIC)
