"""--node-labels: each resource name that the node has hardware for is a label with the value "true".

A label is ours only if we made it, and nobody has changed it since. An annotation on the Node lists those, and changes
in the same request as they do. So it holds through restarts and config changes, and the chart's policy can read it.
"""

import asyncio
import time
from urllib.parse import quote

from msgspec import Struct

from ..model import names
from ..model.view import DeviceView, Feed, NodeView
from ..runtime.backoff import Backoff
from ..runtime.wake import Wake
from . import objects
from .api import Api, ApiError, Json

ANNOTATION = "device-agent/labels"
# A Coral leaves the bus while its firmware loads. Without its label, a DaemonSet would end the pod that loads it.
_LINGER = 5
# Someone may delete a label, or the Node and with it all of them.
_RECHECK = 60


class Hardware(Struct, frozen=True):
    offered: frozenset[str]
    # The configured resources of which a missing name is not known to be gone.
    unsure: frozenset[str]
    # The names that a holder may have selected. A restarted kubelet fails a pod whose node has lost such a label.
    held: frozenset[str] = frozenset()
    holders_known: bool = True

    def lacks(self, name: str) -> bool:
        if name in self.offered or name in self.held or not self.holders_known:
            return False
        return not any(name == parent or name.startswith(names.sub_prefix(parent)) for parent in self.unsure)


def _ours(node: objects.Metadata) -> set[str]:
    return {name for name in node.annotations.get(ANNOTATION, "").split(",") if node.labels.get(name) == "true"}


def hardware_of(view: NodeView) -> Hardware:
    unsure = {
        resource.parent or resource.name for resource in view.every_resource if resource.pending or resource.waiting
    }
    unsure |= {*view.undecided, *(probe.resource for probe in view.failed_probes)}
    # A live holder goes on without its device, whose capabilities cannot be told meanwhile.
    unsure |= {device.resource for device in view.devices if device.awaited or (device.live and not device.present)}
    # `live: all` has capacity without hardware.
    vacant = {device.resource for device in view.devices if device.live == "all"}
    vacant -= {device.resource for device in view.devices if device.nodes and device.present}
    return Hardware(
        offered=frozenset(resource.name for resource in view.resources if resource.capacity and not resource.counter)
        - vacant,
        unsure=frozenset(unsure),
        held=frozenset(name for device in view.devices for name in _held_names(device)),
        holders_known=view.holders_known,
    )


def _held_names(device: DeviceView) -> set[str]:
    """A lost device holds no name: a restarted kubelet refuses its holder anyway, and a DaemonSet should end it."""
    if not device.claims or device.lost:
        return set()
    by_capability = (names.sub_name(device.resource, capability) for capability in device.capabilities)
    return {device.resource, *by_capability, *(holder.resource for holder in device.claims)}


def patch_for(node: objects.Metadata, offered: frozenset[str], remove: set[str]) -> Json | None:
    """Returns None where the Node is as it should be."""
    add, remove = offered - node.labels.keys(), remove & _ours(node)
    listed = ",".join(sorted((_ours(node) | add) - remove))
    if not add and listed == node.annotations.get(ANNOTATION, ""):
        return None
    return {
        "metadata": {
            # The patch is refused if anyone has set one of these labels since we read them.
            "resourceVersion": node.resource_version,
            "labels": dict.fromkeys(sorted(add), "true") | dict.fromkeys(sorted(remove)),
            "annotations": {ANNOTATION: listed or None},
        }
    }


async def run(feed: Feed, api: Api) -> None:
    view = await feed.fresh()
    writer = _Writer(view.node, hardware_of(view))
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(writer.run(feed, api))
        async for view in feed.follow():
            writer.want(hardware_of(view))


class _Writer:
    def __init__(self, node: str, hardware: Hardware) -> None:
        self._path = f"/api/v1/nodes/{quote(node, safe='')}"
        self._hardware = hardware
        # When each label whose hardware is gone is to be removed, on the monotonic clock.
        self._leaving: dict[str, float] = {}
        self._wake = Wake()

    def want(self, hardware: Hardware) -> None:
        if hardware != self._hardware:
            self._hardware = hardware
            self._leaving = {name: due for name, due in self._leaving.items() if hardware.lacks(name)}
            self._wake.set()

    async def run(self, feed: Feed, api: Api) -> None:
        backoff = Backoff(0.5, 60)
        while True:
            try:
                await self._sync(api)
            except ApiError as error:
                # A conflict only means that someone else wrote to the Node.
                if error.status != 409:
                    feed.warn("labels", f"the Node's labels are not updated, as {error}")
                await asyncio.sleep(backoff.next(error.retry_after))
                continue
            feed.warn("labels", None)
            backoff.reset()
            # However fast a device flaps, the Node is read twice a second at most.
            await asyncio.sleep(0.5)
            await self._wake.next(min((due - time.monotonic() for due in self._leaving.values()), default=_RECHECK))

    async def _sync(self, api: Api) -> None:
        node = (await api.read(self._path, objects.Node)).metadata
        now = time.monotonic()
        gone = filter(self._hardware.lacks, _ours(node))
        self._leaving = {name: self._leaving.get(name, now + _LINGER) for name in gone}
        remove = {name for name, due in self._leaving.items() if due <= now}
        if patch := patch_for(node, self._hardware.offered, remove):
            await api.request("PATCH", self._path, patch)
