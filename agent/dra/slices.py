"""Keeps this node's ResourceSlices as the pools say. Each round lists them, mends what differs, and waits."""

import logging
import re
from collections import defaultdict
from urllib.parse import quote

from msgspec import Struct

from ..cluster.api import Api, ApiError, Json
from ..cluster.objects import ResourceSlice
from ..cluster.watch import Watch
from ..runtime.activity import Activity
from ..runtime.backoff import Backoff
from ..runtime.wake import Wake
from .pools import Pool, slices_of

log = logging.getLogger(__name__)
_PATH = "/apis/resource.k8s.io/v1/resourceslices"
# These deadlock once their connection to a driver has idled for 30 minutes (kubernetes/kubernetes#133920).
_HANGING_KUBELET = re.compile(r"v1\.34\.[01]\b")
# It has CDI off unless its config says otherwise, and nothing on the Node tells which.
_OLD_CONTAINERD = re.compile(r"containerd://v?1\.")


class _Written(Struct):
    pool: Pool | None = None
    generation: int = 0
    # The UID and metadata.generation of each slice, as the API server answered.
    slices: set[tuple[str, int]] = set()


class Publisher:
    def __init__(
        self, api: Api, activity: Activity, driver: str, node: str, on_change: Wake, *, assume_cdi: bool = False
    ) -> None:
        """Sets `on_change` when `published` has changed."""
        # The names of the pools whose slices were right when last seen.
        self.published: set[str] = set()
        self._api, self._activity, self._driver, self._node, self._on_change = api, activity, driver, node, on_change
        ours = f"spec.nodeName={node},spec.driver={driver}"
        self._watch = Watch(api, ResourceSlice, _PATH, seconds=240, fieldSelector=ours)
        self._pools: dict[str, Pool] | None = None
        self._written: dict[str, _Written] = defaultdict(_Written)
        self._consumable = True
        self._kubelet_hangs = False
        self._assume_cdi = assume_cdi
        # Whether the container runtime can be relied on to read CDI specs. None until the Node has told its version.
        self._has_cdi = True if assume_cdi else None
        self._wake = Wake()

    def want(self, pools: dict[str, Pool] | None) -> None:
        """Takes a full snapshot. With None, the slices are left as they are."""
        if pools != self._pools:
            self._pools = pools
            self._wake.set()

    async def run(self) -> None:
        """A round follows each change of a slice or a pool. The kubelet deletes a node's slices when it starts."""
        await self._watch.follow(self._mend, self._on_error, Backoff(0.1, 15), relist=self._wake)

    def _on_error(self, error: ApiError) -> None:
        if not self._watch.listed:
            self._note_published(set())
            if error.status == 404:
                error = ApiError(
                    "this cluster does not serve resource.k8s.io/v1, which came with Kubernetes 1.34; "
                    "upgrade it, or use --api device-plugin"
                )
        # A write that lost a race is routine, unless it keeps happening.
        if error.status not in (404, 409) or self._watch.keeps_failing:
            self._activity.hold_up("slices", f"cannot publish ResourceSlices: {error}; retrying")

    def _note_published(self, published: set[str]) -> None:
        if published != self.published:
            self.published = published
            self._on_change.set()

    async def _mend(self) -> None:
        """A pool that is refused does not hold up the others."""
        published, errors = set(), []
        try:
            if self._kubelet_hangs or not self._has_cdi:
                # The kubelet or the runtime may have been upgraded.
                await self._read_node()
            found = defaultdict(list)
            for stored in self._watch.items.values():
                found[stored.spec.pool.name].append(stored)
            wanted = {} if self._pools is None else dict.fromkeys(found) | self._pools
            if self._has_cdi is False:
                wanted = dict.fromkeys(found)
            for name, pool in wanted.items():
                try:
                    await self._mend_pool(name, pool, found[name])
                    if pool:
                        published.add(name)
                except ApiError as error:
                    if error.status is None or error.status == 429:
                        raise
                    errors.append(error)
        finally:
            self._note_published(published)
        if errors:
            raise errors[0]
        self._activity.clear("slices")

    async def _mend_pool(self, name: str, pool: Pool | None, found: list[ResourceSlice]) -> None:
        written = self._written[name]
        if pool == written.pool and written.slices == {(one.metadata.uid, one.metadata.generation) for one in found}:
            return
        parts = slices_of(self._driver, pool, self._consumable) if pool else []
        # The scheduler reads only a pool's highest generation, and only once it has all its slices.
        generation = 1 + max([written.generation, *(one.spec.pool.generation for one in found)])
        stamp = {"name": name, "generation": generation, "resourceSliceCount": len(parts)}
        owner = await self._owner() if parts else None
        slices = set()
        unused = list(found)
        for number, devices in enumerate(parts):
            spec = {"driver": self._driver, "nodeName": self._node, "pool": stamp, "devices": devices}
            old = next((one for one in unused if one.metadata.name.startswith(_rank(number))), None)
            if old:
                unused.remove(old)
            stored = await self._write(number, old, spec, owner)
            slices.add((stored["metadata"]["uid"], stored["metadata"]["generation"]))
            if _shared(devices) and not _shared(stored["spec"]["devices"]):
                log.info("the cluster has no consumable capacity, so GPU memory is listed as one device per GiB")
                # The next round follows at once, as the watch sees this write.
                self._consumable = False
                return
        for surplus in unused:
            await self._api.request("DELETE", f"{_PATH}/{surplus.metadata.name}")
        self._written[name] = _Written(pool, generation, slices)
        if pool:
            self._activity.updates[pool.resource] += 1

    async def _owner(self) -> Json:
        """The Node, so that its slices go with it. Asked each time, since a Node that is made again has a new UID."""
        node = await self._read_node()
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "name": self._node,
            "uid": node["metadata"]["uid"],
            "controller": True,
        }

    async def _read_node(self) -> Json:
        node = await self._api.request("GET", f"/api/v1/nodes/{quote(self._node, safe='')}")
        info = node.get("status", {}).get("nodeInfo", {})
        self._note_kubelet(info.get("kubeletVersion", ""))
        self._note_runtime(info.get("containerRuntimeVersion", ""))
        return node

    def _note_runtime(self, version: str) -> None:
        # The kubelet writes "Unknown" while the runtime does not answer.
        if self._assume_cdi or version.endswith("Unknown"):
            return
        self._has_cdi = not _OLD_CONTAINERD.match(version)
        if self._has_cdi:
            self._activity.clear("runtime version")
        else:
            self._activity.hold_up(
                "runtime version",
                f"no devices are published, since {version.replace('://', ' ')} has CDI off by default and would start "
                "pods without them; upgrade to containerd 2, or set enable_cdi = true in its config and pass "
                "--assume-cdi (the chart's assumeCdi), or use --api device-plugin",
            )

    def _note_kubelet(self, version: str) -> None:
        self._kubelet_hangs = bool(_HANGING_KUBELET.match(version))
        if self._kubelet_hangs:
            self._activity.warn(
                "kubelet version",
                f"kubelet {version} stops calling a DRA driver after 30 idle minutes, and pods then hang in "
                "ContainerCreating until it restarts; upgrade to 1.34.2 or later, or use --api device-plugin",
            )
        else:
            self._activity.clear("kubelet version")

    async def _write(self, number: int, old: ResourceSlice | None, spec: Json, owner: Json | None) -> Json:
        metadata: Json = {"ownerReferences": [owner]}
        body = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": metadata, "spec": spec}
        if not old:
            metadata["generateName"] = f"{_rank(number)}{self._node}-{self._driver}-"
            return await self._api.request("POST", _PATH, body)
        metadata |= {"name": old.metadata.name, "resourceVersion": old.metadata.resource_version}
        return await self._api.request("PUT", f"{_PATH}/{old.metadata.name}", body)


def _rank(number: int) -> str:
    """How a slice's name starts. From 1.36 the scheduler tries a pool's slices in the order of their names.

    It comes first because the API server cuts a long `generateName` short.
    """
    return f"{number:05}-"


def _shared(devices: list[Json]) -> bool:
    return any(device.get("allowMultipleAllocations") for device in devices)
