"""/metrics, worked out from the view at each scrape, so that no series outlives its resource or device."""

from collections.abc import Iterator

from ..model.view import DeviceView, NodeView
from ..runtime.activity import Activity
from . import process
from .exposition import counter, gauge, histogram


def render_view(view: NodeView) -> bytes:
    """This is the long part. It reads only the frozen view, so a thread can do it."""
    return "".join([*_of_resources(view), *_of_devices(view), *_of_missing(view), *_of_node(view)]).encode()


def render_counters(view: NodeView, activity: Activity, dropped_lines: int) -> bytes:
    text = "Log lines that were dropped because nothing read them."
    dropped = counter("device_agent_log_lines_dropped", text, [], {(): dropped_lines})
    return "".join([process.render(), *_of_activity(view, activity), dropped]).encode()


def _of_resources(view: NodeView) -> Iterator[str]:
    for name, field, text in (
        ("generic_device_plugin_devices", "capacity", "Devices of the resource, each counted `count` times."),
        ("device_agent_slots", "capacity", "Slots that the name can use."),
        ("device_agent_slots_free", "free", "Slots that a new pod can have through the name."),
        ("device_agent_registered", "registered", "Whether the kubelet knows the name."),
    ):
        series = {(resource.name,): getattr(resource, field) for resource in view.resources}
        yield gauge(name, text, ["resource"], series)


def _of_devices(view: NodeView) -> Iterator[str]:
    devices = {device.key: device for device in view.devices}
    labels = ["resource", "id"]
    healthy = {key: device.health == "Healthy" for key, device in devices.items()}
    yield gauge("device_agent_device_healthy", "Whether it is Healthy.", labels, healthy)
    present = {key: device.present for key, device in devices.items()}
    yield gauge("device_agent_device_present", "Whether its hardware is there.", labels, present)
    cordoned = {key: bool(device.cordons) for key, device in devices.items()}
    yield gauge("device_agent_device_cordoned", "Whether it is cordoned.", labels, cordoned)
    # One that an earlier agent saw leave is lost, whatever this one has yet to learn.
    unknown = devices.keys() - {gone.key for gone in view.missing}
    awaited = {
        key: 1
        for key, device in devices.items()
        if key in unknown and not device.present and (device.awaited or device.resource in view.undecided)
    }
    yield gauge("device_agent_device_awaited", "It is not present, and not known to be gone.", labels, awaited)
    serials = {(*key, serial): 1 for key, device in devices.items() if (serial := device.attributes.get("serial"))}
    yield gauge("device_agent_device_serial", "Its serial number.", [*labels, "serial"], serials)
    used = {key: device.used for key, device in devices.items()}
    yield gauge("device_agent_device_claims", "Slots of it that are held.", labels, used)
    info = {(*key, *_description(device)): 1 for key, device in devices.items()}
    yield gauge("device_agent_device_info", "What it is.", [*labels, "product_name", "port", "driver", "path"], info)
    holders = {
        (*key, holder.namespace or "", holder.pod): 1
        for key, device in devices.items()
        for holder in device.claims
        if holder.pod
    }
    yield gauge("device_agent_device_holder", "A pod that holds it.", [*labels, "namespace", "pod"], holders)
    failing = {(failure.resource, failure.id, failure.probe): 1 for failure in view.failed_probes}
    yield gauge("device_agent_probe_failing", "A probe whose last run on it failed.", [*labels, "probe"], failing)


def _of_missing(view: NodeView) -> Iterator[str]:
    missing = {
        (*gone.key, *(gone.attributes.get(key, "") for key in ("productName", "serial")), gone.path, gone.holder): 1
        for gone in view.missing
    }
    labels = ["resource", "id", "product_name", "serial", "path", "holder"]
    yield gauge("device_agent_device_missing", "It was lost while a pod held it, and is not back.", labels, missing)


def _description(device: DeviceView) -> list[str]:
    path = device.nodes[0].host_path if device.nodes else ""
    return [*(device.attributes.get(key, "") for key in ("productName", "port", "driver")), path]


def _of_node(view: NodeView) -> Iterator[str]:
    yield gauge("device_agent_warnings", "Warnings in /devices.", [], {(): len(view.warnings)})
    text = "Whether the config file has an error, so that an earlier config is in use."
    yield gauge("device_agent_config_rejected", text, [], {(): view.config_error is not None})


def _of_activity(view: NodeView, activity: Activity) -> Iterator[str]:
    for name, counts, text in (
        ("generic_device_plugin_allocations", activity.allocations, "Containers that were given devices."),
        ("generic_device_plugin_restarts", activity.restarts, "Registrations after the first."),
        ("device_agent_registrations", activity.registrations, "Registrations with the kubelet."),
        ("device_agent_refusals", activity.refusals, "Allocations that were refused."),
        ("device_agent_list_updates", activity.updates, "Device lists sent. Each costs the kubelet a disk write."),
    ):
        series = {(resource.name,): counts[resource.name] for resource in view.resources}
        yield counter(name, text, ["resource"], series)
    healed = {(cause,): count for cause, count in activity.healed.items()}
    yield counter("device_agent_healed_pods", "Pods that --heal has deleted.", ["cause"], healed)
    yield counter("device_agent_probe_runs", "Probe runs, by result.", ["probe", "result"], activity.probe_runs)
    probes = {(probe,): timings for probe, timings in activity.probe_seconds.items()}
    yield histogram("device_agent_probe_duration_seconds", "Time a probe ran.", ["probe"], probes)
    text = "Time from a device event to the new inventory."
    yield histogram("device_agent_hotplug_delay_seconds", text, [], {(): activity.hotplug_seconds})
