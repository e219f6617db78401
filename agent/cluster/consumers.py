"""Starts the consumers that are on. One that is off is not even imported."""

import asyncio
from collections.abc import Awaitable, Callable

from ..config.settings import Settings
from ..ledger.feed import NodeFeed
from ..model.view import DeviceView
from ..runtime.activity import Activity
from .api import Api


async def run(
    feed: NodeFeed,
    api: Api,
    activity: Activity,
    settings: Settings,
    examine: Callable[[DeviceView, bool], Awaitable[str | None]],
    *,
    capacity: bool,
    events: bool,
    labels: bool,
    heal: bool,
) -> None:
    # The kubelet's records are read first, so that no consumer starts from a view without holders.
    view = await feed.fresh()
    on_healed = None
    async with asyncio.TaskGroup() as tasks:
        if capacity:
            from ..capacity.task import run as run_capacity

            tasks.create_task(run_capacity(activity, api, settings.plugin_directory, view.node))
        if events:
            from ..events.task import Events

            reporter = Events(feed, view, settings.state_dir)
            on_healed = reporter.note_healed
            tasks.create_task(reporter.run(api))
        if labels:
            from .labels import run as run_labels

            tasks.create_task(run_labels(feed, api))
        if heal:
            from ..heal.healer import Healer

            tasks.create_task(Healer(feed, view, api, activity, settings, examine, on_healed).run())
