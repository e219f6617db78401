"""Decides each device's state, and what is wrong with it or with the node, from the other values of the view.

This is the only place that decides them. The page and `status` print them, and `why`, Events and the healer go by them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from .text import some
from .view import DeviceView, FailedProbeView, HolderView, NodeView, Repair, State, TroubleView, WaitView


def with_states(view: NodeView) -> NodeView:
    """Returns the view with each `state`, `troubles` and `repair` filled in."""
    failures, waits = defaultdict(list), defaultdict(list)
    for failure in view.failed_probes:
        failures[failure.resource, failure.id].append(failure)
    for wait in view.waits:
        waits[wait.resource, wait.id].append(wait)
    devices = (_with_state(device, failures[device.key], waits[device.key]) for device in view.devices)
    return replace(view, devices=tuple(devices), troubles=tuple(_troubles_of_node(view)))


def _with_state(device: DeviceView, failures: Sequence[FailedProbeView], waits: Sequence[WaitView]) -> DeviceView:
    if device.claims:
        holders = (replace(holder, repair=_repair_for(holder, device)) for holder in device.claims)
        device = replace(device, claims=tuple(holders))
    state = _state_of(device)
    troubles = (*_troubles_of_hardware(device, failures), *_troubles_of_holders(device, waits))
    # A sound and idle device stays the same object, by which `changes.diff` passes over it.
    if (state, troubles) == (device.state, device.troubles):
        return device
    return replace(device, state=state, troubles=troubles)


def _repair_for(holder: HolderView, device: DeviceView) -> Repair | None:
    if holder.outdated or holder.astray:
        return "new-pod"
    if not device.present or device.live or not device.renumbered:
        return None
    # An agent that has restarted since the replug knows its time, but not the first numbers.
    knows_first = any(claim.first_until for claim in device.claims)
    is_back_at_first = knows_first and all(path.numbers == path.first for path in holder.paths or ())
    return None if is_back_at_first else "restart"


def _state_of(device: DeviceView) -> State:
    if not device.present:
        return "Awaited" if device.awaited else "Missing"
    if device.health == "Unhealthy":
        return "Unhealthy"
    if any(holder.repair for holder in device.claims):
        return "Replugged"
    if device.cordons:
        return "Cordoned"
    if device.live == "all" and not device.nodes:
        return "Away"
    return "Healthy"


def _troubles_of_hardware(device: DeviceView, failures: Sequence[FailedProbeView]) -> Iterator[TroubleView]:
    if device.reason:
        yield TroubleView(code="unhealthy" if device.present else "missing", text=device.reason, remedy=device.remedy)
    if device.withheld and not device.cordons and device.withheld != device.reason:
        yield TroubleView(code="withheld", text=f"no free slot: {device.withheld}")
    for failure in failures:
        if not failure.in_reason:
            yield TroubleView(code="probe", text=f"probe {failure.probe}: {failure.error}", remedy=failure.remedy)


def _troubles_of_holders(device: DeviceView, waits: Sequence[WaitView]) -> Iterator[TroubleView]:
    if pods := [holder.title for holder in device.claims if holder.repair == "new-pod"]:
        text = f"the path that was given to {some(pods)} no longer leads to it"
        yield TroubleView(code="new-pod", text=text, remedy="delete the pod; a restart keeps the old path")
    if pods := [holder.title for holder in device.claims if holder.repair == "restart"]:
        text = (
            f"it came back under another device number, so a container of {some(pods)} that started before then "
            "may have a dead device node"
        )
        remedy = "restart it, unless it has started since"
        yield TroubleView(code="restart", text=text, remedy=remedy, at=device.renumbered)
    for reason in dict.fromkeys(wait.reason for wait in waits):
        pods = [f"{wait.namespace}/{wait.pod}" for wait in waits if wait.reason == reason]
        yield TroubleView(code="not-healed", text=f"--heal leaves {some(pods)}: {reason}")


def _troubles_of_node(view: NodeView) -> Iterator[TroubleView]:
    """A rejected config and a stuck scan are among the warnings. So is each wait, which its device has already."""
    wait_reasons = tuple(wait.reason for wait in view.waits)
    for warning in view.warnings:
        if view.config_error and view.config_error in warning:
            yield TroubleView(code="config", text=warning)
        elif not warning.endswith(wait_reasons):
            yield TroubleView(code="warning", text=warning)
    if not view.holders_known:
        text = "the holders are unknown: pods that ended may still show, and more slots may be free"
        yield TroubleView(code="holders", text=text)
