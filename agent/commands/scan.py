"""Scans once, with the probes and with no kubelet. It writes nothing."""

import asyncio

from ..config.settings import Settings
from ..discovery.task import Discovery
from ..ledger.ledger import Ledger
from ..model.device import Family
from ..runtime.activity import Activity


class _Finished(Exception):
    """Ends the task group, with the probes that are waiting to retry."""


async def scan_once(settings: Settings, activity: Activity) -> Ledger:
    ledger = Ledger()
    try:
        async with asyncio.TaskGroup() as tasks:
            discovery = Discovery(settings, ledger, activity, tasks, serving=False)
            await discovery.refresh()
            while any(_is_pending(book.family) for book in ledger.books.values()):
                # Nothing tells of the end of a wait for udev.
                await discovery.wake.next(0.5)
                await discovery.refresh()
            raise _Finished
    except* _Finished:
        pass
    return ledger


def _is_pending(family: Family) -> bool:
    return bool(family.pending) or any(device.pending for device in family.devices)
