"""A pod whose device is away or at fault: where the hardware is now, and what will become of the pod."""

from collections.abc import Iterator

from ....heal import rules
from ....heal.starts import Starts
from ....model.text import some
from ....model.view import DeviceView
from ..host_mounts import local_data
from .case import Case, Finding, Hold
from .spelling import capability_names
from .supply import fault_of

_IDENTITY = ("vendor", "product", "serial")


def of_fault(case: Case, hold: Hold) -> Finding:
    """Explains a held device that is Missing or Unhealthy."""
    device, node = hold.device, case.pod.spec.node_name
    if not device.present and (places := list(_free_twins(case, device))):
        return _of_move(case, hold, places)
    remedy = "Mend the fault" if device.present else "Plug it in again"
    remedy += "." if hold.waits(case.pod) or _data_here(case) else ", or delete the pod to have it placed anew."
    lines = f"{node}: {fault_of(device)}", *(_why_it_stays(case, hold) or [_when_it_goes(case, hold)])
    return Finding("unhealthy", f"The device that the pod holds is {device.state.lower()}.", remedy, lines)


def of_no_match(case: Case, hold: Hold) -> Finding:
    """Explains a pod with `live: all` that runs where nothing fits. Every node offers such a resource."""
    name, node = hold.device.resource, case.pod.spec.node_name
    text = f"Nothing that fits {name} is plugged in on {node}, where the pod runs."
    places = [
        (other, file.host_path)
        for other, device in _devices(case)
        if other != node and device.resource == name and device.present
        for file in device.nodes[:1]
    ]
    if not places:
        return Finding("away", text, "Plug it in there, or switch it on. The pod then sees it without a restart.")
    target = places[0][0]
    labels = next((known.metadata.labels for known in case.nodes if known.metadata.name == target), {})
    selector = f"kubernetes.io/hostname: {labels.get('kubernetes.io/hostname', target)}"
    remedy = f"Give the pod the nodeSelector `{selector}`, or plug the device in on {node}."
    lines = tuple(f"{other} has {path}" for other, path in places[:3])
    return Finding(
        "elsewhere", f"{text} It is on {some(other for other, _ in places)}.", remedy, lines + _data_here(case)
    )


def _of_move(case: Case, hold: Hold, places: list[tuple[str, DeviceView]]) -> Finding:
    node = case.pod.spec.node_name
    target, found = min(places, key=lambda place: place[0] in case.barred)
    if hold.device.attributes.get("serial") and len(places) == 1:
        text = f"The pod's device has moved: it is now {found.name} on {target}."
    else:
        # Without a serial number of its own, it cannot be told from another of its model.
        text = f"The pod's device is missing, and may have moved: {found.name} on {target} is of its model, and free."
    back = f"Plug it back in where it was on {node}"
    if lines := hold.waits(case.pod):
        remedy = f"{back}. Or mend what --heal waits for."
    elif (name := hold.holders[0].resource) not in (found.resource, *capability_names(found)):
        lines = (f"the pod asks for {name}, which is not a name of the device where it is now",)
        remedy = f"{back}. Or ask for one of its new names, which `kubectl devices names` lists."
    elif target != node and case.pod.is_pinned:
        lines = (f"a successor cannot run on {target}: the pod's nodeName is {node}", *_data_here(case))
        remedy = f"{back}. Or change that nodeName."
    elif target != node and target in case.barred:
        lines = (f"a successor cannot run on {target}: {case.barred[target]}", *_data_here(case))
        remedy = f"{back}. Or let the pod onto {target}, and then delete it."
    elif target != node and (lines := _data_here(case)):
        remedy = f"{back}. Or copy the pod's data to {target}, and then delete the pod."
    elif lines := _why_it_stays(case, hold):
        again = "its successor gets" if case.pod.controller else "make it again, to get"
        remedy = f"Delete the pod, and {again} the device on {target}."
        if target != node and any(volume.persistent_volume_claim.claim_name for volume in case.pod.spec.volumes):
            remedy += f" First check that its volumes can follow: a local one keeps the successor on {node}."
    else:
        lines = (_when_it_goes(case, hold),)
        remedy = f"Wait: --heal replaces the pod, and its successor gets the device on {target}."
    return Finding("elsewhere", text, remedy, (f"{node}: {fault_of(hold.device)}", *lines))


def _devices(case: Case) -> Iterator[tuple[str, DeviceView]]:
    return ((report.node, device) for report in case.reports if report.view for device in report.view.devices)


def _free_twins(case: Case, lost: DeviceView) -> Iterator[tuple[str, DeviceView]]:
    """Yields the free devices that could be this very one. Where any would do, as of GPUs, that is no news."""
    if lost.interchangeable and not lost.attributes.get("serial"):
        return
    identity = [lost.attributes.get(key) for key in _IDENTITY]
    for node, device in _devices(case):
        is_alike = any(identity) and identity == [device.attributes.get(key) for key in _IDENTITY]
        if is_alike and device.resource == lost.resource and device.in_service and device.free:
            yield node, device


def _why_it_stays(case: Case, hold: Hold) -> tuple[str, ...]:
    """Returns no line where --heal is yet to judge the pod."""
    if waits := hold.waits(case.pod):
        return waits
    if not hold.view.heal:
        return ("the agent has no --heal, so nothing replaces the pod by itself",)
    if hold.device.heal_after is None:
        return ("--heal leaves the pod: its resource has `healAfter: never`, or has left the config",)
    if not any(trouble.device is hold.device for trouble in rules.troubles(hold.view, [case.pod], Starts(), case.now)):
        return ("--heal leaves the pod: it has opted out, or no controller would replace it",)
    return ()


def _when_it_goes(case: Case, hold: Hold) -> str:
    seconds = hold.device.heal_after or 0
    when = f"once this has lasted {seconds} s"
    if lost_at := next((gone.since for gone in hold.view.missing if gone.key == hold.device.key), None):
        left = round(lost_at + seconds - case.now)
        when = f"in about {left} s" if left > 0 else "at its next look"
    return f"--heal deletes the pod {when}, if a successor can get a device and would have the pod's data"


def _data_here(case: Case) -> tuple[str, ...]:
    """A claim's volume cannot be seen from here, so this tells only of hostPaths."""
    paths = local_data(case.pod)
    return (f"a pod on another node would lack its data in the hostPath {some(paths)}",) if paths else ()
