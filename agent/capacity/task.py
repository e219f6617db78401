"""--publish-capacity: tells the scheduler of a change at once, where the kubelet waits for its 10 s tick."""

import asyncio
import time

from ..cluster.api import Api, ApiError, node_status_path
from ..kubelet import checkpoint
from ..runtime.activity import Activity
from ..runtime.backoff import Backoff
from .sweeping import Sweeper


async def run(activity: Activity, api: Api, plugin_folder: str, node: str) -> None:
    path = node_status_path(node)
    backoff, sweeper = Backoff(0.5, 60), Sweeper(activity)

    async def remove(names: set[str]) -> None:
        if names:
            nothing = dict.fromkeys(sorted(names))
            await api.request("PATCH", path, {"status": {"capacity": nothing, "allocatable": nothing}})

    while True:
        if not activity.new_lists:
            await activity.list_sent.next(sweeper.seconds_to_next)
        lists = await _taken_in(activity, plugin_folder)
        status = {
            "capacity": {name: str(listed) for name, (listed, _) in lists.items()},
            "allocatable": {name: str(healthy) for name, (_, healthy) in lists.items()},
        }
        try:
            if lists:
                await remove(sweeper.piled_up(await api.request("PATCH", path, {"status": status})))
            await remove(sweeper.due_again())
        except ApiError as error:
            activity.warn("capacity", f"capacity changes wait for the kubelet, as {error}")
            activity.new_lists = lists | activity.new_lists
            await asyncio.sleep(backoff.next(error.retry_after))
        else:
            activity.clear("capacity")
            backoff.reset()


async def _taken_in(activity: Activity, plugin_folder: str) -> dict[str, tuple[int, int]]:
    """Takes the new lists that the kubelet's checkpoint shows: a pod sent for a device it lacks would be refused."""
    deadline, backoff = time.monotonic() + 2, Backoff(0.005, 2)
    while activity.new_lists and time.monotonic() < deadline:
        await asyncio.sleep(backoff.next())
        ours = activity.served.keys() - activity.retired
        activity.new_lists = {name: new for name, new in activity.new_lists.items() if name in ours}
        try:
            stored = await checkpoint.read(plugin_folder)
        except (OSError, ValueError, RuntimeError):
            # RuntimeError: the limit on processes allows no thread to read in.
            continue
        # The kubelet does not record a name that has never had a device.
        shown = [name for name, (_, healthy) in activity.new_lists.items() if (stored.healthy(name) or 0) == healthy]
        if shown or not activity.new_lists:
            return {name: activity.new_lists.pop(name) for name in shown}
    # The kubelet will publish these itself.
    activity.new_lists.clear()
    return {}
