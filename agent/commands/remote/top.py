"""The table of `top`."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ...usage.view import HOST, GpuUse, PodUse, Usage
from .report import name_fits
from .terminal import table

_HEADING = ("NODE", "DEVICE", "POD", "LOAD", "MEMORY", "TEMP", "POWER", "ENGINES", "NOTE")


class NodeUse(Struct, frozen=True):
    """`top --json` prints these. One has `usage`, or else an `error`."""

    node: str
    agent: str | None = None
    usage: Usage | None = None
    error: str | None = None


def narrowed(node: NodeUse, globs: Sequence[str]) -> NodeUse:
    """Keeps the GPUs that --resource asks for."""
    if not node.usage:
        return node
    gpus = (gpu for gpu in node.usage.gpus if any(name_fits(device.resource, globs) for device in gpu.devices))
    return replace(node, usage=replace(node.usage, gpus=tuple(gpus)))


def render(nodes: Sequence[NodeUse]) -> str:
    return table(_HEADING, [(node.node, *row) for node in nodes for row in _of_node(node)])


def _of_node(node: NodeUse) -> Iterator[tuple[str, ...]]:
    blank = ("",) * 6
    if not node.usage:
        yield "", *blank, node.error or ""
        return
    for gpu in node.usage.gpus:
        yield _of_gpu(gpu)
        pods = (pod for pod in gpu.pods if pod.holds or pod.processes)
        for pod in sorted(pods, key=lambda pod: -max(pod.load.values(), default=0)):
            yield _of_pod(gpu, pod)
    if not node.usage.gpus and not node.usage.problems:
        yield "none", *blank, ""
    for problem in node.usage.problems:
        yield "", *blank, problem


def _of_gpu(gpu: GpuUse) -> tuple[str, ...]:
    memory = _size(gpu.memory_bytes) + (f"/{_size(gpu.memory_size_bytes)}" if gpu.memory_size_bytes else "")
    celsius = "" if gpu.celsius is None else f"{gpu.celsius:.0f}C"
    watts = "" if gpu.watts is None else f"{gpu.watts:.0f}W"
    note = "asleep" if gpu.asleep else gpu.note
    return gpu.name, "(all)", _busiest(gpu.load), memory, celsius, watts, _engines(gpu.load), note


def _of_pod(gpu: GpuUse, pod: PodUse) -> tuple[str, ...]:
    note = ""
    if pod.processes == 0:
        note = "holds it, but does not have it open"
    elif not pod.holds and pod.pod != HOST:
        note = "uses it without holding it"
    name = f"{pod.namespace}/{pod.pod}" if pod.namespace else pod.pod
    return gpu.name, name, _busiest(pod.load), _size(pod.memory_bytes), "", "", _engines(pod.load), note


def _busiest(load: dict[str, float]) -> str:
    return f"{max(load.values()):.0%}" if load else ""


def _engines(load: dict[str, float]) -> str:
    return ",".join(f"{engine}={share:.0%}" for engine, share in sorted(load.items()) if share >= 0.005)


def _size(size: int | None) -> str:
    if size is None:
        return "-"
    return f"{size / 2**20:.0f}Mi" if size < 2**30 else f"{size / 2**30:.1f}Gi"
