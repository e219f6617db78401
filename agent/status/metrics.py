"""/metrics, worked out from the ledger at each scrape, so that no series outlives its resource."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ..model.activity import BUCKETS, Activity, Timings
from ..model.ledger import Ledger
from ..model.report import report

TYPE = "text/plain; version=0.0.4; charset=utf-8"


def render(ledger: Ledger, activity: Activity) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Agent(ledger, activity))
    return generate_latest(registry)


class _Agent(Collector):
    def __init__(self, ledger: Ledger, activity: Activity) -> None:
        self._ledger, self._activity = ledger, activity

    def collect(self) -> Iterator[Metric]:
        activity = self._activity
        document = report(self._ledger, activity)
        resources = document["resources"]
        for name, key, text in (
            ("generic_device_plugin_devices", "capacity", "Devices of the resource, each counted `count` times."),
            ("device_agent_slots", "capacity", "Slots that the name can use."),
            ("device_agent_slots_free", "free", "Slots that a new pod can have through the name."),
            ("device_agent_registered", "registered", "Whether the kubelet knows the name."),
        ):
            yield _filled(GaugeMetricFamily(name, text, labels=["resource"]), {(r["name"],): r[key] for r in resources})
        for name, counts, text in (
            ("generic_device_plugin_allocations", activity.allocations, "Containers that were given devices."),
            ("generic_device_plugin_restarts", activity.restarts, "Registrations after the first."),
            ("device_agent_registrations", activity.registrations, "Registrations with the kubelet."),
            ("device_agent_refusals", activity.refusals, "Allocations that were refused."),
            ("device_agent_list_updates", activity.updates, "Device lists sent. Each costs the kubelet a disk write."),
        ):
            values = {(each["name"],): counts[each["name"]] for each in resources}
            yield _filled(CounterMetricFamily(name, text, labels=["resource"]), values)
        devices = {(device["resource"], device["id"]): device for device in document["devices"]}
        yield _filled(
            GaugeMetricFamily("device_agent_device_healthy", "Whether it is Healthy.", labels=["resource", "id"]),
            {key: device["health"] == "Healthy" for key, device in devices.items()},
        )
        yield _filled(
            GaugeMetricFamily("device_agent_device_claims", "Slots of it that are held.", labels=["resource", "id"]),
            {key: len(device["claims"]) for key, device in devices.items()},
        )
        yield GaugeMetricFamily("device_agent_warnings", "Warnings in /devices.", value=len(document["warnings"]))
        runs = CounterMetricFamily("device_agent_probe_runs", "Probe runs, by result.", labels=["probe", "result"])
        yield _filled(runs, dict(activity.probe_runs.items()))
        probes = HistogramMetricFamily("device_agent_probe_duration_seconds", "Time a probe ran.", labels=["probe"])
        for probe, timings in activity.probe_seconds.items():
            probes.add_metric([probe], _buckets(timings), timings.total)
        yield probes
        hotplug = activity.hotplug_seconds
        text = "Time from a device event to the new inventory."
        yield HistogramMetricFamily("device_agent_hotplug_delay_seconds", text, _buckets(hotplug), hotplug.total)


def _filled(metric: GaugeMetricFamily | CounterMetricFamily, values: Mapping[Any, float]) -> Metric:
    for labels, value in values.items():
        metric.add_metric(labels, value)
    return metric


def _buckets(timings: Timings) -> list[tuple[str, float]]:
    return list(zip([*map(str, BUCKETS), "+Inf"], accumulate(timings.counts), strict=True))
