"""The table of `top`."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...usage.view import HOST, GpuUse, PodUse, Usage
from .report import Answer, name_fits
from .terminal import table

_HEADING = ("NODE", "DEVICE", "POD", "LOAD", "MEMORY", "TEMP", "POWER", "ENGINES", "NOTE")


def narrowed(node: Answer[Usage], globs: Sequence[str]) -> Answer[Usage]:
    """Keeps the GPUs that --resource asks for."""
    if not node.view:
        return node
    gpus = (gpu for gpu in node.view.gpus if any(name_fits(device.resource, globs) for device in gpu.devices))
    return replace(node, view=replace(node.view, gpus=tuple(gpus)))


def render(nodes: Sequence[Answer[Usage]]) -> str:
    return table(_HEADING, [(node.node, *row) for node in nodes for row in _of_node(node)])


def _of_node(node: Answer[Usage]) -> Iterator[tuple[str, ...]]:
    blank = ("",) * 6
    if not node.view:
        yield "", *blank, node.error or ""
        return
    for gpu in node.view.gpus:
        yield _of_gpu(gpu)
        pods = (pod for pod in gpu.pods if pod.holds or pod.processes)
        for pod in sorted(pods, key=lambda pod: -max(pod.load.values(), default=0)):
            yield _of_pod(gpu, pod)
    if not node.view.gpus and not node.view.problems:
        yield "none", *blank, ""
    for problem in node.view.problems:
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
