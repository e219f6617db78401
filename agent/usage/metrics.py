"""The series of a Usage."""

from collections import defaultdict
from collections.abc import Iterator

from ..status.exposition import counter, gauge
from .view import Usage

_OF_POD, _OF_GPU = ["resource", "id", "namespace", "pod"], ["resource", "id", "gpu"]


def render(usage: Usage, is_current: bool) -> bytes:
    """Counters that are not current still hold. Gauges do not."""
    gauges = _gauges(usage) if is_current else ()
    return "".join([*_counters(usage), *gauges]).encode()


def _counters(usage: Usage) -> Iterator[str]:
    # Added up, since one device can have several GPUs.
    of_pods: dict[tuple[str, ...], float] = defaultdict(float)
    for pod in (pod for gpu in usage.gpus for pod in gpu.pods):
        for engine, seconds in pod.busy_seconds.items():
            of_pods[pod.device.resource, pod.device.id, pod.namespace, pod.pod, engine] += seconds
    yield counter("device_agent_gpu_busy_seconds", "Time the engine worked for the pod.", [*_OF_POD, "engine"], of_pods)
    of_gpus = {
        (device.resource, device.id, gpu.gpu, engine): seconds
        for gpu in usage.gpus
        for device in gpu.devices
        for engine, seconds in gpu.busy_seconds.items()
    }
    yield counter("device_agent_gpu_device_busy_seconds", "Time the engine worked.", [*_OF_GPU, "engine"], of_gpus)


def _gauges(usage: Usage) -> Iterator[str]:
    for field, text in (
        ("memory_bytes", "GPU memory that the pod has."),
        ("processes", "The pod's processes that have the GPU open."),
    ):
        of_pods: dict[tuple[str, ...], int] = defaultdict(int)
        for pod in (pod for gpu in usage.gpus for pod in gpu.pods):
            if (value := getattr(pod, field)) is not None:
                of_pods[pod.device.resource, pod.device.id, pod.namespace, pod.pod] += value
        yield gauge(f"device_agent_gpu_{field}", text, _OF_POD, of_pods)
    gpus = {(device.resource, device.id, gpu.gpu): gpu for gpu in usage.gpus for device in gpu.devices}
    loads = {(*key, engine): load for key, gpu in gpus.items() for engine, load in gpu.load.items()}
    yield gauge("device_agent_gpu_device_load_ratio", "The engine's load, from 0 to 1.", [*_OF_GPU, "engine"], loads)
    for name, field, text in (
        ("memory_used_bytes", "memory_bytes", "The GPU's memory that is in use."),
        ("memory_size_bytes", "memory_size_bytes", "The size of the GPU's own memory."),
        ("temperature_celsius", "celsius", "The GPU's temperature."),
        ("power_watts", "watts", "The power that the GPU draws."),
    ):
        known = {key: value for key, gpu in gpus.items() if (value := getattr(gpu, field)) is not None}
        yield gauge(f"device_agent_gpu_device_{name}", text, _OF_GPU, known)
