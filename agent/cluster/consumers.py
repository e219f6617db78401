"""Runs the consumers that are turned on, over one API session. One that is off is not even imported."""

import asyncio
from typing import TYPE_CHECKING

from ..model.view import Feed
from ..runtime.activity import Activity
from .api import connect

if TYPE_CHECKING:
    from ..heal.healer import Surroundings


async def run(
    feed: Feed,
    activity: Activity,
    *,
    kubeconfig: str,
    plugin_folder: str | None,
    events: bool,
    labels: bool,
    heal: bool,
    state_dir: str = "",
    for_healer: "Surroundings | None" = None,
) -> None:
    """With a `plugin_folder`, capacity is published."""
    node = (await feed.fresh()).node
    outbox = None

    def on_healed(namespace: str, pod: str, uid: str, cause: str, message: str) -> None:
        activity.healed[cause] += 1
        if outbox:
            from ..events.wording import Subject, of_healing

            outbox.add(of_healing(node, Subject("Pod", pod, uid, namespace), cause, message))

    async with connect(kubeconfig) as api, asyncio.TaskGroup() as tasks:
        if plugin_folder:
            from . import capacity

            tasks.create_task(capacity.run(activity, api, plugin_folder, node))
        if events and state_dir:
            from ..events.outbox import Outbox
            from ..events.teller import run as run_events

            outbox = Outbox(node)
            tasks.create_task(run_events(feed, api, outbox, state_dir))
        if labels:
            from .labels import run as run_labels

            tasks.create_task(run_labels(feed, api))
        if heal:
            from ..heal.healer import run as run_heal

            tasks.create_task(run_heal(feed, api, on_healed, for_healer))
