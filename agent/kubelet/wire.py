"""Lists and replies as protobuf. betterproto2 takes 14 microseconds a device, so repeated parts are encoded once.

betterproto 1.2.5 is no alternative: it drops empty repeated elements, such as NUMA node 0.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from ..grants.grant import annotation_of
from ..grants.reply import Reply
from ..ledger.book import Run
from .generated import v1beta1 as api

_Pairs = tuple[tuple[str, str], ...]


class EncodedList(api.DeviceList):
    def __init__(self, data: bytes) -> None:
        self.data = data

    def SerializeToString(self) -> bytes:
        return self.data


class EncodedReply(api.AllocateReply):
    def __init__(self, data: bytes) -> None:
        self.data = data

    def SerializeToString(self) -> bytes:
        return self.data


def device_list(runs: Iterable[Run]) -> bytes:
    """Protobuf messages merge by concatenation, and two entries of one run differ only in the ID's characters."""
    parts = []
    for run in runs:
        # A held ID that no device has comes from the kubelet's records, and could be any text.
        if not (run.ids[0].isascii() and 0 < len(run.ids[0]) < 64):
            parts.append(_entry(run.ids[0] + run.suffix, run.healthy, run.numa))
            continue
        for length, ids in groupby(run.ids, len):
            head, tail = _template(length, run.suffix, run.healthy, run.numa)
            parts.append(head + (tail + head).join(ids) + tail)
    return "".join(parts).encode("latin-1")


@lru_cache(maxsize=4096)
def _template(length: int, suffix: str, healthy: bool, numa: int | None) -> tuple[str, str]:
    head, _, tail = _entry("~" * length + suffix, healthy, numa).partition("~" * length)
    return head, tail


def _entry(id: str, healthy: bool, numa: int | None) -> str:
    """In Latin-1, which holds any byte, so that IDs can be joined as the strings that they are."""
    topology = None if numa is None else api.Topology([api.NumaNode(numa)])
    return bytes(api.DeviceList([api.Device(id, "Healthy" if healthy else "Unhealthy", topology)])).decode("latin-1")


def allocate_reply(replies: Iterable[Reply]) -> EncodedReply:
    parts = []
    for reply in replies:
        files = tuple(
            (node.container_path, node.host_path, None if node.mount else node.permissions, node.read_only)
            for node in reply.nodes
        )
        parts.append(_container(files, tuple(reply.env.items()), tuple(annotation_of(reply.grants).items())))
    return EncodedReply(b"".join(parts))


@lru_cache(maxsize=64)
def _container(nodes: tuple[tuple[str, str, str | None, bool], ...], env: _Pairs, annotations: _Pairs) -> bytes:
    mounts = [api.Mount(inside, host, read_only) for inside, host, permissions, read_only in nodes if not permissions]
    devices = [api.DeviceSpec(inside, host, permissions) for inside, host, permissions, _ in nodes if permissions]
    return bytes(api.AllocateReply([api.ContainerGrant(dict(env), mounts, devices, dict(annotations))]))
