"""/metrics, worked out from the view at each scrape, so that no series outlives its resource or device."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ..model.activity import BUCKETS, Activity, Timings
from ..model.describe import view_of
from ..model.ledger import Ledger
from ..model.view import DeviceView, NodeView

TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Each series' value by its labels. Being keys, no two series can be the same, which would fail the scrape.
_Series = Mapping[Any, float]


def render(ledger: Ledger, activity: Activity) -> bytes:
    view = view_of(ledger, activity)
    return render_counters(view, activity) + render_view(view)


def render_view(view: NodeView) -> bytes:
    """The long part. It reads only the frozen view, so a thread can do it."""
    return generate_latest(_Families(_of_resources(view), _of_devices(view), _of_node(view)))


def render_counters(view: NodeView, activity: Activity, dropped_lines: int = 0) -> bytes:
    text = "Log lines that were dropped because nothing read them."
    dropped = _counter("device_agent_log_lines_dropped", text, [], {(): dropped_lines})
    process = ProcessCollector(registry=None).collect()
    return generate_latest(_Families(process, _of_activity(view, activity), [dropped]))


class _Families(Collector):
    def __init__(self, *parts: Iterable[Metric]) -> None:
        self._parts = parts

    def collect(self) -> Iterator[Metric]:
        for part in self._parts:
            yield from part


def _of_resources(view: NodeView) -> Iterator[Metric]:
    for name, field, text in (
        ("generic_device_plugin_devices", "capacity", "Devices of the resource, each counted `count` times."),
        ("device_agent_slots", "capacity", "Slots that the name can use."),
        ("device_agent_slots_free", "free", "Slots that a new pod can have through the name."),
        ("device_agent_registered", "registered", "Whether the kubelet knows the name."),
    ):
        yield _gauge(name, text, ["resource"], {(each.name,): getattr(each, field) for each in view.resources})


def _of_devices(view: NodeView) -> Iterator[Metric]:
    devices = {device.key: device for device in view.devices}
    labels = ["resource", "id"]
    healthy = {key: device.health == "Healthy" for key, device in devices.items()}
    yield _gauge("device_agent_device_healthy", "Whether it is Healthy.", labels, healthy)
    present = {key: device.present for key, device in devices.items()}
    yield _gauge("device_agent_device_present", "Whether its hardware is there.", labels, present)
    used = {key: device.used for key, device in devices.items()}
    yield _gauge("device_agent_device_claims", "Slots of it that are held.", labels, used)
    info = {(*key, *_description(device)): 1 for key, device in devices.items()}
    yield _gauge("device_agent_device_info", "What it is.", [*labels, "product_name", "port", "driver", "path"], info)
    holders = {
        (*key, holder.namespace or "", holder.pod): 1
        for key, device in devices.items()
        for holder in device.claims
        if holder.pod
    }
    yield _gauge("device_agent_device_holder", "A pod that holds it.", [*labels, "namespace", "pod"], holders)
    failing = {(each.resource, each.id, each.probe): 1 for each in view.failed_probes}
    yield _gauge("device_agent_probe_failing", "A probe whose last run on it failed.", [*labels, "probe"], failing)


def _description(device: DeviceView) -> list[str]:
    path = device.nodes[0].host_path if device.nodes else ""
    return [*(device.attributes.get(key, "") for key in ("productName", "port", "driver")), path]


def _of_node(view: NodeView) -> Iterator[Metric]:
    yield _gauge("device_agent_warnings", "Warnings in /devices.", [], {(): len(view.warnings)})
    text = "Whether the config file has an error, so that an earlier config is in use."
    yield _gauge("device_agent_config_rejected", text, [], {(): view.config_error is not None})


def _of_activity(view: NodeView, activity: Activity) -> Iterator[Metric]:
    for name, counts, text in (
        ("generic_device_plugin_allocations", activity.allocations, "Containers that were given devices."),
        ("generic_device_plugin_restarts", activity.restarts, "Registrations after the first."),
        ("device_agent_registrations", activity.registrations, "Registrations with the kubelet."),
        ("device_agent_refusals", activity.refusals, "Allocations that were refused."),
        ("device_agent_list_updates", activity.updates, "Device lists sent. Each costs the kubelet a disk write."),
    ):
        yield _counter(name, text, ["resource"], {(each.name,): counts[each.name] for each in view.resources})
    healed = {(cause,): count for cause, count in activity.healed.items()}
    yield _counter("device_agent_healed_pods", "Pods that --heal has deleted.", ["cause"], healed)
    yield _counter("device_agent_probe_runs", "Probe runs, by result.", ["probe", "result"], activity.probe_runs)
    probes = HistogramMetricFamily("device_agent_probe_duration_seconds", "Time a probe ran.", labels=["probe"])
    for probe, timings in activity.probe_seconds.items():
        probes.add_metric([probe], _buckets(timings), timings.total)
    yield probes
    hotplug = activity.hotplug_seconds
    text = "Time from a device event to the new inventory."
    yield HistogramMetricFamily("device_agent_hotplug_delay_seconds", text, _buckets(hotplug), hotplug.total)


def _gauge(name: str, text: str, labels: list[str], series: _Series) -> Metric:
    return _filled(GaugeMetricFamily(name, text, labels=labels), series)


def _counter(name: str, text: str, labels: list[str], series: _Series) -> Metric:
    return _filled(CounterMetricFamily(name, text, labels=labels), series)


def _filled(metric: GaugeMetricFamily | CounterMetricFamily, series: _Series) -> Metric:
    for labels, value in series.items():
        metric.add_metric(labels, value)
    return metric


def _buckets(timings: Timings) -> list[tuple[str, float]]:
    return list(zip([*map(str, BUCKETS), "+Inf"], accumulate(timings.counts), strict=True))
