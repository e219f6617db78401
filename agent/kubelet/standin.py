"""Just enough of a kubelet for the demo: it takes registrations, follows lists and admits pods."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ..host.files import write_whole
from . import checkpoint, rpc
from .generated import v1, v1beta1


class StandIn(v1beta1.RegistrationBase):
    def __init__(self, folder: str, tasks: asyncio.TaskGroup) -> None:
        # The Healthy IDs of each name.
        self.healthy: dict[str, set[str]] = {}
        # Each pod's resource name and ID.
        self.pods: dict[str, tuple[str, str]] = {}
        self._folder, self._tasks = folder, tasks
        self._plugins: dict[str, v1beta1.DevicePluginStub] = {}

    def free(self, name: str) -> set[str]:
        return self.healthy.get(name, set()) - {id for _, id in self.pods.values()}

    async def admit(self, pod: str, name: str) -> dict[str, str]:
        """Returns the container's environment."""
        plugin, candidates = self._plugins[name], v1beta1.Candidates(sorted(self.free(name)), [], 1)
        choice = await plugin.get_preferred_allocation(v1beta1.PreferenceRequest([candidates]))
        reply = await plugin.allocate(v1beta1.AllocateRequest(choice.containers))
        self.pods[pod] = name, choice.containers[0].ids[0]
        return reply.containers[0].envs

    async def register(self, message: v1beta1.RegisterRequest) -> v1beta1.Empty:
        self._tasks.create_task(self._follow(message.resource_name, f"{self._folder}/{message.endpoint}"))
        return v1beta1.Empty()

    async def _follow(self, name: str, socket: str) -> None:
        with suppress(*rpc.CALL_ERRORS):
            async with rpc.connect(socket) as channel:
                self._plugins[name] = plugin = v1beta1.DevicePluginStub(channel)
                async for update in plugin.list_and_watch(v1beta1.Empty()):
                    self.healthy[name] = {device.id for device in update.devices if device.health == "Healthy"}
                    self._write_checkpoint()

    def _write_checkpoint(self) -> None:
        entries = [
            {"PodUID": pod, "ContainerName": "app", "ResourceName": name, "DeviceIDs": [id]}
            for pod, (name, id) in self.pods.items()
        ]
        path = f"{self._folder}/{checkpoint.FILE}"
        text = json.dumps({"Data": {"PodDeviceEntries": entries}})
        write_whole(path, text.encode(), draft=f"{path}.new", durable=False)


class _PodResources(v1.PodResourcesListerBase):
    def __init__(self, kubelet: StandIn) -> None:
        self._kubelet = kubelet

    async def list(self, message: v1.ListRequest) -> v1.PodList:
        pods = self._kubelet.pods.items()
        return v1.PodList(
            [v1.Pod(pod, "demo", [v1.Container("app", [v1.HeldDevices(name, [id])])]) for pod, (name, id) in pods]
        )


@asynccontextmanager
async def stand_in(root: str, tasks: asyncio.TaskGroup) -> AsyncIterator[StandIn]:
    """Serves in `root`/device-plugins and `root`/pod-resources."""
    kubelet = StandIn(f"{root}/device-plugins", tasks)
    for folder in ("device-plugins", "pod-resources"):
        os.makedirs(f"{root}/{folder}")
    async with (
        rpc.serve(f"{root}/device-plugins/kubelet.sock", kubelet),
        rpc.serve(f"{root}/pod-resources/kubelet.sock", _PodResources(kubelet)),
    ):
        yield kubelet
