"""Whether the nodes can give a name now, and what stands in the way where they cannot."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from ....model import names
from ....model.device import RETIRED
from ....model.text import some
from ....model.view import DeviceView, HolderView, NodeView, ResourceView
from ..report import LeftOut, Report
from ..terminal import at_most
from .case import Case, Cause, Finding
from .spelling import capability_names, missing_probe, parent_among, probed_in

_MOST_LINES = 6
# The headline and the remedy of each shortage. Of several, the first is the nearest to working, and so is the cause.
_SHORTAGES: dict[Cause, tuple[str, str]] = {
    "starting": ("{name} is not ready yet.", "Wait a few seconds. If it lasts, see `device-agent status`."),
    "held-up": ("The agent has {name}, but cannot offer it to Kubernetes.", "Do what the agent says above."),
    "full": ("{name} is full.", "End one of the holders, or raise the resource's `count` if the device can be shared."),
    "cordoned": (
        "The device behind {name} is cordoned.",
        "Once it is fit for use: `device-agent uncordon NODE DEVICE`.",
    ),
    "unhealthy": ("The device behind {name} is unhealthy or missing.", "Plug it in again, or mend the fault above."),
    "too-many": ("The pod asks for more of {name} than one node has.", "Ask for less, or raise `count`."),
    "no-answer": ("An agent that may have {name} does not answer.", "Look at that agent's pod and its log."),
    "not-exposed": (
        "A device has the capability behind {name}, but it is not exposed.",
        "Add it to the resource's `expose` in the agent's config.",
    ),
    "no-counter": ("No node counts {name}.", "Remove that line from the pod, and any .slots policy that adds it."),
    "no-probe": ("The probe that reports {name} is not turned on.", "Add it to the resource's `probes`."),
    "no-capability": (
        "No node has a device with the capability behind {name}.",
        "Ask for one that a device has: `kubectl devices names` lists them.",
    ),
    "removed": (
        "{name} has left the agents' config, and stays only for the pods that hold it.",
        "Put it back in the config, or have the pod ask for another name.",
    ),
    "skipped": ("No node has a usable device for {name}.", "Plug one in, or mend what is said above."),
    "unknown-name": ("{name} is not configured where the pod may run.", "Add it to the agent's config for that node."),
}


class Shortage(Struct, frozen=True):
    cause: Cause
    lines: tuple[str, ...]
    # Where the agent has a better one than that of the cause.
    remedy: str = ""
    # There is hardware, and its probe fails.
    is_broken: bool = False
    # Those that make it full.
    holders: tuple[HolderView, ...] = ()


def shortages(case: Case, name: str, amount: int) -> dict[str, Shortage | None]:
    """Returns the shortage of each node, or None where the node has enough."""
    return {report.node: shortage_on(case, report.node, name, amount) for report in case.reports}


def shortage_on(case: Case, node: str, name: str, amount: int) -> Shortage | None:
    reports = case.reports_of(node)
    return _on_node(reports, name, amount, case.allocatable(node, name)) if reports else None


def explain(name: str, by_node: Mapping[str, Shortage]) -> Finding:
    """Makes one finding of the shortages of several nodes."""
    ranked = sorted(by_node.items(), key=lambda pair: _rank(pair[1]))
    first = ranked[0][1]
    nodes_by_line = defaultdict(list)
    for node, shortage in ranked:
        # That other nodes lack the resource is no news where one has it.
        if shortage.cause == first.cause or shortage.cause != "unknown-name":
            for line in shortage.lines:
                nodes_by_line[line].append(node)
    lines = [f"{some(nodes, 3)}: {line}" for line, nodes in nodes_by_line.items()]
    details = at_most(_MOST_LINES, lines, "; see `device-agent status --all`")
    text, remedy = _SHORTAGES[first.cause]
    return Finding(first.cause, text.format(name=name), first.remedy or remedy, details)


def _rank(shortage: Shortage) -> tuple[int, bool]:
    """Hardware that is there and fails goes before hardware that never was."""
    return list(_SHORTAGES).index(shortage.cause), not shortage.is_broken


def _on_node(reports: list[Report], name: str, amount: int, allocatable: int | None) -> Shortage | None:
    """A node can have several agents, each with its own resources."""
    views = [report.view for report in reports if report.view]
    for view in views:
        if resource := view.resource_named(name):
            return _of_listed(view, resource, amount)
    silent = tuple(report.error or "" for report in reports if report.silent)
    if silent and allocatable is not None:
        return Shortage("no-answer", silent)
    if allocatable:
        # Another plugin offers it here, or an agent that is not in a pod.
        return None
    if isinstance(reports[0], LeftOut):
        remedy = "Let the agents onto that node, by the chart's nodeSelector, affinity and tolerations."
        return Shortage("unknown-name", (f"it is left out: {reports[0].error}",), remedy)
    found = filter(None, (_of_unlisted(view, name) for view in views))
    elsewise = tuple(report.error or "its agent has no such resource" for report in reports)
    return min(found, key=_rank, default=Shortage("unknown-name", elsewise))


def _of_listed(view: NodeView, resource: ResourceView, amount: int) -> Shortage | None:
    devices = view.devices_behind(resource)
    healthy = [device for device in devices if device.in_service and not device.withheld]
    if any(device.withheld == RETIRED for device in devices):
        return Shortage("removed", tuple(f"{device.name} is held by {_holders_of(device)}" for device in devices))
    if not resource.registered and not view.hold_ups:
        return Shortage("starting", ("the kubelet does not know the name yet",))
    if not resource.registered and devices:
        return Shortage("held-up", view.hold_ups)
    # The name itself stays only for its holders.
    if resource.parent and not resource.counter and not resource.needs and healthy:
        return _of_unlisted(view, resource.name)
    # A counter counts the slots of unhealthy devices too.
    if resource.free >= amount and healthy:
        return None
    cordoned = [f"{device.name} is cordoned" for device in devices if device.cordons]
    if sum(device.slots for device in healthy) >= amount:
        lines = [occupancy(device) for device in healthy] + cordoned + _faults(devices)
        if not view.holders_known:
            lines.append("the agent cannot ask the kubelet, so some of these pods may have ended")
        return Shortage("full", tuple(lines), holders=tuple(holder for device in healthy for holder in device.claims))
    if cordoned:
        return Shortage("cordoned", (*cordoned, *_faults(devices)))
    if faults := _faults(devices):
        return Shortage("unhealthy", tuple(faults))
    if healthy and not resource.pending:
        return Shortage("too-many", (f"it has {resource.capacity}, and the pod asks for {amount}",))
    if not devices and resource.parent and not resource.counter:
        return _without_capability(view, resource.parent)
    return _without_device(view, resource.parent or resource.name)


def _of_unlisted(view: NodeView, name: str) -> Shortage | None:
    """Returns None where the name has nothing to do with this agent."""
    if any(name == names.slots_name(resource.name) for resource in view.resources):
        why = "under DRA there is no .slots" if view.api == "dra" else "only a resource with probes has a .slots"
        return Shortage("no-counter", (why,))
    if able := [device for device in view.devices if name in capability_names(device)]:
        return _not_exposed(view, name, able)
    if lacking := missing_probe(view, name):
        resource, probe = lacking
        if not view.devices_of(resource):
            return _without_device(view, resource)
        remedy = f"Add {probe} to the `probes` of {resource} in the agents' config, and keep those that it has."
        return Shortage("no-probe", (f"{resource} has no {probe} probe",), remedy)
    parent = parent_among(probed_in(view), name)
    return _without_capability(view, parent) if parent else None


def _without_capability(view: NodeView, parent: str) -> Shortage:
    devices = view.devices_of(parent)
    if not devices or _pending(view, parent):
        return _without_device(view, parent)
    # What a device that is away or whose probe fails can do is not known.
    if faults := _faults(device for device in devices if not device.capabilities):
        return Shortage("unhealthy", tuple(faults))
    failures = [
        f"probe {failure.probe} fails on {failure.device}: {failure.error}"
        for failure in view.failed_probes
        if failure.resource == parent
    ]
    lines = failures or [f"{some((device.name for device in devices), 2)} lacks it"]
    # Such as that a GPU would encode with its firmware loaded.
    keys = {device.key for device in devices}
    for skip in view.skipped:
        if (skip.resource, skip.id) in keys:
            lines.append(f"{skip.reason}; {skip.remedy}" if skip.remedy else skip.reason)
    return Shortage("no-capability", tuple(lines), is_broken=bool(failures))


def _not_exposed(view: NodeView, name: str, able: list[DeviceView]) -> Shortage:
    # A name goes with the last device that can serve it, whatever the config exposes.
    if all(device.reason for device in able):
        return Shortage("unhealthy", tuple(_faults(able)))
    parent, capability = able[0].resource, capability_names(able[0])[name]
    line = f"{some((device.name for device in able), 2)} has {capability}"
    if withheld := next((skip for skip in view.skipped if name in skip.names), None):
        return Shortage("not-exposed", (line, withheld.reason), _sentence(withheld.remedy))
    return Shortage("not-exposed", (line,), f"Add {capability} to `expose` of {parent} in the agent's config.")


def _without_device(view: NodeView, parent: str) -> Shortage:
    if pending := _pending(view, parent):
        return Shortage("starting", (pending,))
    skips = [skip for skip in view.skipped if skip.resource == parent]
    remedy = next((skip.remedy for skip in skips if skip.remedy), "")
    withheld = (f"{device.name}: {device.withheld}" for device in view.devices_of(parent) if device.withheld)
    lines = tuple(skip.reason for skip in skips) or tuple(withheld) or ("it has no such device",)
    is_broken = any(failure.resource == parent for failure in view.failed_probes)
    return Shortage("skipped", lines, _sentence(remedy), is_broken)


def _pending(view: NodeView, parent: str) -> str | None:
    """Says why a device of the resource may yet come."""
    resource = view.resource_named(parent)
    if resource and resource.waiting:
        return f"its scan is stuck: {resource.waiting}"
    return "a scan or probe has yet to end" if resource and resource.pending else None


def _faults(devices: Iterable[DeviceView]) -> list[str]:
    return [fault_of(device) for device in devices if device.reason]


def fault_of(device: DeviceView) -> str:
    return f"{device.name} is {device.state.lower()}: {device.reason}"


def occupancy(device: DeviceView) -> str:
    if device.withheld:
        return f"{device.name} has no free slot: {device.withheld}"
    line = f"{device.name} has {device.free} of {device.slots} free"
    if device.claims:
        return f"{line}; held by {_holders_of(device)}"
    return f"{line}; in use through another resource" if device.free < device.slots else line


def _holders_of(device: DeviceView) -> str:
    return some(holder.title for holder in device.claims)


def _sentence(text: str) -> str:
    return text and f"{text[0].upper()}{text[1:].rstrip('.')}."
