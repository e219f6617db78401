"""Tells the log what happens to devices. A consumer of the feed."""

import asyncio
import logging
from collections.abc import Iterator

from ..ledger.feed import NodeFeed
from ..model.changes import Found, HealthChanged, Lost, Replugged, diff
from ..model.view import NodeView

log = logging.getLogger(__name__)


async def run(feed: NodeFeed) -> None:
    last = NodeView()
    async for view in feed.follow(holders=False):
        for level, message, details in _lines(last, view):
            # Keeps a long log from holding the loop.
            await asyncio.sleep(0)
            log.log(level, message, extra=details)
        last = view


def _lines(old: NodeView, new: NodeView) -> Iterator[tuple[int, str, dict[str, object]]]:
    for change in diff(old, new):
        device = change.device
        paths = ", ".join(file.host_path for file in device.nodes)
        details: dict[str, object] = {"resource": device.resource, "device": paths or device.name, "id": device.id}
        if isinstance(change, Found):
            yield logging.INFO, "device found", details | {"slots": device.slots}
        elif isinstance(change, Lost):
            yield logging.INFO, "device lost", details
        elif isinstance(change, Replugged):
            yield logging.INFO, "device came back under other numbers", details
        elif isinstance(change, HealthChanged) and device.reason:
            yield logging.WARNING, "device unhealthy", details | {"reason": device.reason}
        elif isinstance(change, HealthChanged):
            yield logging.INFO, "device healthy again", details | {"reason": None}
    known = set(old.skipped)
    for skip in new.skipped:
        if skip not in known:
            yield logging.INFO, "skipped", {"resource": skip.resource, "reason": skip.reason, "remedy": skip.remedy}
