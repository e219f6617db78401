"""Runs the consumers that are turned on, over one API session. One that is off is not even imported."""

import asyncio

from ..model.activity import Activity
from ..model.view import Feed
from .api import connect


async def run(
    feed: Feed,
    activity: Activity,
    *,
    kubeconfig: str,
    plugin_folder: str | None,
    events: bool,
    labels: bool,
    heal: bool,
    state_dir: str,
) -> None:
    """With a `plugin_folder`, capacity is published."""
    node = (await feed.fresh()).node
    async with connect(kubeconfig) as api, asyncio.TaskGroup() as tasks:
        if plugin_folder:
            from . import capacity

            tasks.create_task(capacity.run(activity, api, plugin_folder, node))
        outbox = None
        if events:
            from .events import run as tell
            from .outbox import Outbox

            outbox = Outbox(node)
            tasks.create_task(tell(feed, api, outbox, state_dir))
        if labels:
            from .labels import run as label

            tasks.create_task(label(feed, api))
