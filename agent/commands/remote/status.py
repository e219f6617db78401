"""The tables of `status`: the devices with their troubles, and the totals by resource."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from ...discovery.hardware.listing import Listing
from ...model import names
from ...model.facts import printable
from ...model.text import some
from ...model.view import DeviceView, NodeView, ResourceView, SkipView, TroubleView
from .host_mounts import Mounters
from .kubectl import ClusterError
from .report import Answer, Report, name_fits
from .terminal import table, without_backticks, wrapped

_HEADING = ("NODE", "RESOURCE", "DEVICE", "HEALTH", "FREE", "HOLDERS", "TROUBLE")
_TOTALS_HEADING = ("RESOURCE", "NODES", "DEVICES", "HEALTHY", "SLOTS", "USED", "FREE")
_SUGGEST = "no resource offers it; `kubectl devices suggest` prints an entry for the values"


class _Row(NamedTuple):
    """The columns after NODE."""

    resource: str = ""
    device: str = ""
    health: str = ""
    free: str = ""
    holders: str = ""
    trouble: str = ""


def narrowed(reports: Sequence[Report], globs: Sequence[str]) -> list[Report]:
    """Keeps what --resource asks for."""
    listed = sorted({resource.name for report in reports if report.view for resource in report.view.resources})
    # An agent that did not answer may have any name.
    if not any(report.silent for report in reports):
        for glob in globs:
            if not any(name_fits(name, [glob]) for name in listed):
                raise ClusterError(f"--resource: no name fits {glob!r}; the names are {some(listed, 10)}")
    kept = [replace(report, view=report.view and _narrowed(report.view, globs)) for report in reports]
    return [report for report in kept if report.silent or (report.view and report.view.resources)]


def _narrowed(view: NodeView, globs: Sequence[str]) -> NodeView:
    chosen = {resource for resource in view.resources if name_fits(resource.name, globs)}
    parents = {resource.parent or resource.name for resource in chosen}
    behind = {device.key for resource in chosen for device in view.devices_behind(resource)}
    devices = tuple(device for device in view.devices if device.key in behind)
    cordons = {key for device in devices for key in device.cordons}
    return replace(
        view,
        resources=tuple(resource for resource in view.resources if resource in chosen or resource.name in parents),
        devices=devices,
        skipped=tuple(skip for skip in view.skipped if skip.resource in parents),
        failed_probes=tuple(failure for failure in view.failed_probes if failure.resource in parents),
        cordons=view.cordons and tuple(cordon for cordon in view.cordons if cordon.key in cordons),
        missing=tuple(gone for gone in view.missing if gone.resource in parents),
    )


def render(
    reports: Sequence[Report],
    with_empty: bool,
    width: int | None = None,
    mounters: Mounters | None = None,
    listings: Sequence[Answer[Listing]] = (),
) -> str:
    """`with_empty` adds the resources that have no device, and `listings` the hardware that has no resource.

    No line is longer than `width`.
    """
    mounters, unoffered = mounters or Mounters(()), _unoffered(listings)
    # An agent cannot know that the device which it misses is on another node now.
    plugged_in = {
        (device.resource, device.attributes["serial"])
        for _, device in _all_devices(reports)
        if device.present and device.attributes.get("serial")
    }
    rows = []
    for report in reports:
        if view := report.view:
            missing = (
                gone for gone in view.missing if (gone.resource, gone.attributes.get("serial")) not in plugged_in
            )
            own = _of_node(report.node, replace(view, missing=tuple(missing)), with_empty, mounters)
            own += unoffered.pop(report.node, ())
            own = [*(own or [_Row(device="none")]), *(_Row(trouble=_told(trouble)) for trouble in view.troubles)]
        else:
            own = [_Row(health="Unknown" if report.agent else "", trouble=_line(report.error or ""))]
        rows += [(report.node, *row) for row in own]
    return table(_HEADING, rows, width)


def _unoffered(listings: Sequence[Answer[Listing]]) -> dict[str, list[_Row]]:
    """Returns the rows by node. Of two agents on one node, one may offer what the other does not."""
    items = [(answer.node, item) for answer in listings if answer.view for item in answer.view.hardware]
    offered = {(node, path) for node, item in items if item.resources for path in item.nodes}
    rows = defaultdict(list)
    for node, name in dict.fromkeys(
        (node, item.name)
        for node, item in items
        if item.suggestion and offered.isdisjoint((node, path) for path in item.nodes)
    ):
        rows[node].append(_Row(device=name, health="Unoffered", trouble=_line(_SUGGEST)))
    for answer in listings:
        if not answer.view or not answer.view.complete:
            why = answer.error or "some of it has yet to answer"
            rows[answer.node].append(_Row(trouble=_line(f"its other hardware is not known: {why}")))
    return rows


def _all_devices(reports: Sequence[Report]) -> list[tuple[str, DeviceView]]:
    return [(report.node, device) for report in reports if report.view for device in report.view.devices]


def totals(reports: Sequence[Report]) -> str:
    """Returns nothing where no node has a device."""
    devices, nodes = defaultdict(list), defaultdict(set)
    for node, device in _all_devices(reports):
        devices[device.resource].append(device)
        nodes[device.resource].add(node)
    if not devices:
        return ""
    text = table(_TOTALS_HEADING, [(name, len(nodes[name]), *_counts(devices[name])) for name in sorted(devices)])
    silent = [report.node for report in reports if report.silent]
    return f"{text}\nNot counted: {printable(some(silent))}" if silent else text


def _counts(devices: list[DeviceView]) -> tuple[int, ...]:
    return (
        len(devices),
        sum(device.in_service for device in devices),
        sum(device.slots for device in devices),
        sum(device.used for device in devices),
        # The kubelet gives out no slot of an Unhealthy device.
        sum(device.free for device in devices if device.health == "Healthy"),
    )


def of_left_out(reports: Sequence[Report], width: int | None) -> str:
    """Returns a line for each reason."""
    by_reason = defaultdict(list)
    for report in reports:
        by_reason[report.error].append(report.node)
    lines = [printable(f"Left out: {some(nodes)} ({reason})") for reason, nodes in by_reason.items()]
    return "\n".join(part for line in lines for part in wrapped(line, width or len(line)))


def of_all_dev(mounters: Mounters, width: int | None) -> str:
    if not mounters.of_all_dev:
        return ""
    line = printable(f"All of /dev is mounted by hostPath in {some(pod.title for pod in mounters.of_all_dev)}")
    return "\n".join(wrapped(line, width or len(line)))


def mounts(reports: Sequence[Report], mounters: Mounters) -> list[dict[str, str]]:
    """For --json."""
    return [
        {"node": node, "resource": device.resource, "id": device.id, "pod": pod.title, "hostPath": mount.host_path}
        for node, device in _all_devices(reports)
        for pod, mount in mounters.of(node, device)
    ]


def _of_node(node: str, view: NodeView, with_empty: bool, mounters: Mounters) -> list[_Row]:
    parents = sorted((resource for resource in view.resources if not resource.parent), key=lambda parent: parent.name)
    rows = [row for parent in parents for row in _of_resource(node, view, parent, with_empty, mounters)]
    shown = {key for device in view.devices for key in device.cordons}
    for cordon in view.cordons or ():
        if cordon.key not in shown:
            is_there = any(hardware.present and hardware.is_under(cordon.key) for hardware in view.hardware)
            rows.append(_Row(device=cordon.name, health="Cordoned" if is_there else "Cordoned,Away"))
    return [*rows, *_of_absent(view)] if with_empty else rows


def _of_absent(view: NodeView) -> Iterator[_Row]:
    """Most of `auto`'s presets find nothing on most nodes. Those share one row, unless there is more to tell."""
    without_hardware = []
    for absent in view.absent:
        skips = [skip for skip in absent.skipped if skip.code not in ("none-found", "auto")]
        for trouble in _skip_lines(skips):
            yield _Row(absent.name, "none", "Skipped", trouble=trouble)
        if not skips:
            without_hardware.append(names.local(absent.name))
    if without_hardware:
        yield _Row(trouble=f"no hardware for {some(without_hardware)}; --resource NAME tells of one")


def _of_resource(
    node: str, view: NodeView, parent: ResourceView, with_empty: bool, mounters: Mounters
) -> Iterator[_Row]:
    devices = sorted(view.devices_of(parent.name), key=lambda device: device.name)
    shown = {device.id for device in devices}
    for device in devices:
        name = device.name + (", live" if device.live else "")
        mounting = some((f"{pod.title} (hostPath)" for pod, _ in mounters.of(node, device)), 2)
        holders = ", ".join(filter(None, [some((holder.title for holder in device.claims), 2), mounting]))
        troubles = "; ".join(map(_told, device.troubles))
        yield _Row(parent.name, name, _health(view, device), f"{device.free}/{device.slots}", holders, troubles)
    for gone in view.missing:
        if gone.resource == parent.name and gone.id not in shown:
            trouble = f"it was unplugged while {gone.holder} held it; plug it in again"
            yield _Row(parent.name, gone.name, "Missing", trouble=trouble)
    for failure in view.failed_probes:
        if failure.resource == parent.name and failure.id not in shown:
            trouble = _line(f"probe {failure.probe}: {failure.error}", failure.remedy)
            yield _Row(parent.name, failure.device, "Skipped", trouble=trouble)
    if with_empty:
        skips = (skip for skip in view.skipped if skip.resource == parent.name and not _has_a_row(view, skip))
        for trouble in _skip_lines(skips):
            yield _Row(parent.name, "" if devices else "none", "Skipped", trouble=trouble)
    family = (resource for resource in view.resources if parent.name in (resource.name, resource.parent))
    if unregistered := [resource.name for resource in family if not resource.registered]:
        yield _Row(parent.name, trouble=f"not registered: {some(unregistered)}")


def _health(view: NodeView, device: DeviceView) -> str:
    """Returns the state and any cordon, as kubectl has "NotReady,SchedulingDisabled"."""
    if not device.cordons:
        return device.state
    is_draining = any(cordon.draining for cordon in view.cordons or () if cordon.key in device.cordons)
    word = "Draining" if is_draining else "Cordoned"
    return word if device.state == "Cordoned" else f"{device.state},{word}"


def _skip_lines(skipped: Iterable[SkipView]) -> Iterator[str]:
    """Neighbours that have the same remedy give it once, after the last."""
    skips = list({skip.reason: skip for skip in skipped}.values())
    for skip, following in zip(skips, [*skips[1:], None], strict=False):
        yield _line(skip.reason, "" if following and following.remedy == skip.remedy else skip.remedy)


def _has_a_row(view: NodeView, skip: SkipView) -> bool:
    """Whether the row of a device or of a failed probe tells it better."""
    devices = view.devices_of(skip.resource)
    if skip.code == "none-found":
        return bool(devices) and not any(device.present for device in devices)
    failed = (failure.id for failure in view.failed_probes if failure.resource == skip.resource)
    return skip.code == "require" and skip.id in {*failed, *(device.id for device in devices)}


def _told(trouble: TroubleView) -> str:
    when = f" (that was on {datetime.fromtimestamp(trouble.at, UTC):%Y-%m-%d %H:%M:%S} UTC)" if trouble.at else ""
    return _line(trouble.text + when, trouble.remedy)


def _line(text: str, remedy: str = "") -> str:
    """The further lines of `text` are a program's log."""
    line, _, log = text.partition("\n")
    if log:
        line += " (--json has the log)"
    return without_backticks(f"{line}; {remedy}" if remedy else line)
