"""The data that a pod has on this node, and that a successor on another node would lack.

An emptyDir or an ephemeral volume does not count: Kubernetes discards it with the pod, wherever the successor runs.
"""

from collections.abc import Iterable
from urllib.parse import quote

from msgspec import Struct

from ..cluster.api import Api
from ..cluster.objects import HostPath, Pod, Terms


class _Affinity(Struct, frozen=True):
    required: Terms | None = None


class _VolumeSpec(Struct, frozen=True, rename="camel"):
    volume_name: str = ""
    node_affinity: _Affinity = _Affinity()
    access_modes: tuple[str, ...] = ()
    host_path: HostPath | None = None
    local: HostPath | None = None


class _Volume(Struct, frozen=True):
    """A PersistentVolume, or a claim on one."""

    spec: _VolumeSpec = _VolumeSpec()


class Data(Struct, frozen=True):
    # What a successor on any other node would lack, in words. The scheduler does not know of these.
    left_behind: list[str]
    # By claim: the nodes on which its volume can be used. The scheduler keeps a successor to those.
    affinities: dict[str, Terms]


async def data_of(pod: Pod, neighbours: Iterable[Pod], api: Api) -> Data:
    """`neighbours` are the pods of this node. Raises ApiError."""
    data = Data([], {})
    for volume in pod.spec.volumes:
        is_written = pod.writes_to(volume)
        if is_written and volume.host_path and volume.host_path.may_hold_data:
            data.left_behind.append(f"the hostPath {volume.host_path.path}")
        claim = volume.persistent_volume_claim.claim_name
        if not claim:
            continue
        spec = await _bound_volume(api, pod.metadata.namespace, claim)
        if spec.node_affinity.required:
            data.affinities[claim] = spec.node_affinity.required
        folder = spec.host_path or spec.local
        if is_written and folder:
            data.left_behind.append(f"the claim {claim}, which is this node's {folder.path}")
        elif _serves_one_node(spec) and (user := _other_user(claim, pod, neighbours)):
            data.left_behind.append(f"the ReadWriteOnce claim {claim}, which {user} keeps on this node")
    return data


def _serves_one_node(spec: _VolumeSpec) -> bool:
    return spec.access_modes == ("ReadWriteOnce",)


def _other_user(claim: str, pod: Pod, neighbours: Iterable[Pod]) -> Pod | None:
    for neighbour in neighbours:
        is_same_pod = neighbour.metadata.uid == pod.metadata.uid
        if is_same_pod or neighbour.ended or neighbour.metadata.namespace != pod.metadata.namespace:
            continue
        if any(volume.persistent_volume_claim.claim_name == claim for volume in neighbour.spec.volumes):
            return neighbour
    return None


async def _bound_volume(api: Api, namespace: str, claim: str) -> _VolumeSpec:
    path = f"/api/v1/namespaces/{quote(namespace, safe='')}/persistentvolumeclaims/{quote(claim, safe='')}"
    name = (await api.read(path, _Volume)).spec.volume_name
    if not name:
        return _VolumeSpec()
    return (await api.read(f"/api/v1/persistentvolumes/{quote(name, safe='')}", _Volume)).spec
