"""Why a pod that has its node was refused there, or cannot use its device."""

from collections.abc import Iterator

from msgspec.structs import replace

from ....cluster.objects import Container
from ....cluster.verdicts import found_no_id, found_no_slot, refused_names
from ....model import names
from ....model.device import RETIRED
from ....model.text import some
from ....model.view import HolderView
from . import away, mounted, permission, rollouts, twice
from .case import Case, Finding, Hold
from .ruling_out import OTHER_STATES
from .spelling import parent_among, probed_in
from .supply import explain, occupancy, shortage_on, shortages
from .unplaced import Want, misnamed, name_trouble

_REPLACE = "A failed pod is never tried again: delete it, and let its controller make another."


def findings(case: Case) -> list[Finding]:
    """Returns none where nothing of ours stands in the way."""
    pod = case.pod
    if pod.was_refused:
        blamed = sorted(refused_names(pod) & pod.limits.keys())
        refusals = (_of_refusal(case, name) for name in blamed)
        return list(filter(None, refusals))[:1]
    if pod.ended:
        # With a reason, it was Kubernetes that ended it, as by an eviction.
        return [*mounted.of_own_mounts(case), *_of_failed(case)] if pod.state == "Failed" else []
    return [
        *(finding for hold in case.holds for finding in _of_hold(case, hold)),
        *(finding for hold in case.holds for finding in _of_removal(case, hold)),
        *(mounted.of_own_mounts(case) if pod.state not in OTHER_STATES else ()),
        *mounted.of_rivals(case),
        *twice.findings(case),
        *(finding for finding in permissions(case) if finding.cause != "none"),
        # The kubelet admits a pod that was given its node by hand, and ignores the names that it does not know.
        *misnamed(case),
    ] or [*_of_start(case), *_not_given(case)][:1]


def _of_refusal(case: Case, name: str) -> Finding | None:
    pod = case.pod
    node, amount = pod.spec.node_name, pod.limits[name]
    if unknown := name_trouble(case, Want(name, amount)):
        return unknown
    if not case.is_ours(name) and not case.silent_here:
        return None
    shortage = shortage_on(case, node, name, amount)
    now = explain(name, {node: shortage}) if shortage else None
    # A template with a nodeName passes the scheduler by, so there it is the kubelet that holds a rollout up.
    if now and shortage and shortage.holders:
        now = rollouts.explained(case, now, shortage.holders)
    finding = _cause_of_refusal(case, name, now)
    return replace(finding, details=(*finding.details, f"the kubelet said: {pod.status.message}"))


def _cause_of_refusal(case: Case, name: str, now: Finding | None) -> Finding:
    """`now` is why the node could not give the name at present."""
    pod, node = case.pod, case.pod.spec.node_name
    if now:
        now = replace(now, remedy=f"{now.remedy} {_REPLACE}")
    if now and now.cause != "full":
        return now
    # A pod that is refused on arrival has no containers yet.
    if found_no_id(pod) and pod.statuses:
        text = f"{node} or its kubelet restarted, and took the pod in again before {name} was back."
        return Finding("restart", text, f"{_REPLACE} With --heal the agent does that.")
    if not found_no_slot(pod) and not found_no_id(pod):
        return Finding("refused", f"The agent on {node} did not give the pod {name}.", f"Mend what it said. {_REPLACE}")
    if cause := _uncounted(case, name, is_certain=bool(now) or found_no_slot(pod)) or now:
        return cause
    text = f"{node} had no {name} to give when the pod arrived. It has now."
    return Finding("refused", text, f"{_REPLACE} --publish-capacity makes this rarer.")


def _uncounted(case: Case, name: str, is_certain: bool) -> Finding | None:
    """Finds out whether the scheduler sent the pod to a full device because some pod lacks its `.slots` line."""
    limits = case.pod.limits
    for view in case.views_here:
        resource = view.resource_named(name)
        parent = (resource.parent or name) if resource else parent_among(probed_in(view), name)
        counter = view.resource_named(names.slots_name(parent)) if parent else None
        if not parent or not counter:
            continue
        family = [member for member in view.resources if parent in (member.name, member.parent)]
        needed = sum(limits.get(member.name, 0) for member in family if not member.counter)
        devices = view.devices_of(parent)
        lines = tuple(f"{case.pod.spec.node_name}: {occupancy(device)}" for device in devices)
        policy = "or install the .slots policy (the chart's slotsPolicy), which adds it"
        if limits.get(counter.name, 0) < needed:
            sure = "so" if is_certain else "which is probably why"
            text = f"The pod does not ask for {counter.name}, {sure} the scheduler sent it to a full device."
            return Finding("no-slots-line", text, f"Add `{counter.name}: {needed}` to its limits, {policy}.", lines)
        if counter.capacity - counter.free < sum(device.used for device in devices):
            text = f"Some holders do not ask for {counter.name}, so the scheduler took the device to be free."
            return Finding("no-slots-line", text, f"Add that line to every pod that uses {parent}, {policy}.", lines)
    return None


def _of_hold(case: Case, hold: Hold) -> Iterator[Finding]:
    """The agent has decided the device's state, and what a replug asks of the pod. Only the starts are added here."""
    device, node = hold.device, case.pod.spec.node_name
    repairs = {holder.repair for holder in hold.holders}
    stays = hold.waits(case.pod)
    if device.state in ("Unhealthy", "Missing"):
        yield away.of_fault(case, hold)
    elif device.live == "all" and not device.nodes:
        yield away.of_no_match(case, hold)
    elif device.state == "Awaited":
        yield Finding("starting", f"The agent on {node} has just started, and has yet to see {device.name}.", "Wait.")
    elif "new-pod" in repairs:
        text = f"{device.name} came back under another name than the pod was given."
        remedy = "Delete the pod: a restart keeps the old name."
        yield Finding("replugged", text, remedy if stays else f"{remedy} With --heal the agent does that.", stays)
    elif stays:
        text = f"{device.name} was plugged in again, and a container still has the old device file."
        yield Finding("replugged", text, "Restart the container.", stays)
    elif "restart" in repairs and device.renumbered:
        for container in case.pod.containers:
            started = case.pod.running_since(container)
            is_user = any(_is_user(container, holder) for holder in hold.holders)
            # Kubernetes gives the time in whole seconds.
            if is_user and started is not None and started + 1 < device.renumbered:
                text = f"{device.name} was plugged in again, and {container.name} still has the old device file."
                yield Finding("replugged", text, "Restart that container, or delete the pod.")


def _of_removal(case: Case, hold: Hold) -> Iterator[Finding]:
    """Finds what the pod keeps only because it holds it. It works, and so shows no other sign of that."""
    device, node = hold.device, case.pod.spec.node_name
    resource = hold.view.resource_named(hold.holders[0].resource)
    if not resource or resource.pending or resource.waiting or not device.in_service:
        return
    if device.withheld == RETIRED:
        why, remedy = f"{device.resource} has left the agent's config", "Put it back in the config"
    elif device.withheld:
        why, remedy = f"{device.name} is no longer offered: {device.withheld}", "Have it offered again"
    elif resource.parent and not resource.needs and not resource.counter:
        why, remedy = f"no device is exposed as {resource.name} any more", f"Check `expose` of {resource.parent}"
    else:
        return
    supply = shortages(case, resource.name, 1)
    if free_on := [other for other, shortage in supply.items() if not shortage and other not in case.barred]:
        text = f"The pod keeps its device, but its successor will get another, on {some(free_on)}."
    else:
        text = "The pod keeps its device while it runs, but once it is replaced it will not start again."
    yield Finding("removed", text, f"{remedy}, or have the pod ask for another name.", (f"{node}: {why}",))


def _not_given(case: Case) -> Iterator[Finding]:
    """Finds the names that the pod asks for and does not hold, as when it was given its node by hand."""
    node = case.pod.spec.node_name
    held = {holder.resource for hold in case.holds for holder in hold.holders}
    for name, amount in case.pod.limits.items():
        if case.is_ours(name) and name not in held | case.vocabulary.counters:
            shortage = shortage_on(case, node, name, amount)
            # A holder may be this very pod, whose name the agent has yet to learn.
            if shortage and shortage.cause != "full" and not case.silent_here:
                yield explain(name, {node: shortage})


def permissions(case: Case) -> list[Finding]:
    """The cause is "none" for what may stand in the way, depending on the pod's image."""
    found = []
    for hold in case.holds:
        for container in _that_have_run(case):
            is_user = any(_is_user(container, holder) and not holder.portable for holder in hold.holders)
            if is_user and hold.device.present:
                found.append(permission.check(case.pod, container, hold.view, hold.device))
    return list(dict.fromkeys(filter(None, found)))


def _is_user(container: Container, holder: HolderView) -> bool:
    """The agent does not know the container of a DRA claim, nor the name of an init container."""
    if holder.container:
        return holder.container == container.name
    return holder.resource in container.resources.limits or bool(container.resources.claims)


def _that_have_run(case: Case) -> Iterator[Container]:
    """A container that cannot even start has another trouble, and one that has done its work has none."""
    states = {status.name: status.state for status in case.pod.statuses}
    for container in case.pod.containers:
        state = states.get(container.name)
        if not state or (state.terminated and state.terminated.exit_code == 0):
            continue
        if not state.waiting or state.waiting.reason == "CrashLoopBackOff":
            yield container


def _of_failed(case: Case) -> Iterator[Finding]:
    """A failed pod holds nothing. So this tells only of a name whose devices are all closed to it."""
    for view in case.views_here:
        for container in _that_have_run(case):
            for resource in view.resources:
                if resource.name in container.resources.limits and not resource.counter:
                    devices = [device for device in view.devices_behind(resource) if not device.portable]
                    found = [permission.check(case.pod, container, view, device) for device in devices]
                    if all(finding and finding.cause == "permission" for finding in found):
                        yield from filter(None, found[:1])


def _of_start(case: Case) -> list[Finding]:
    """Explains a pod whose containers cannot be made."""
    waiting = case.pod.waiting
    # The kubelet quotes the agent's answer to PreStartContainer, which names the resource.
    if waiting and any(name in waiting.message and case.is_ours(name) for name in case.pod.limits):
        remedy = "Mend what it said. The kubelet then tries again by itself."
        return [Finding("refused", "The agent did not let the pod's container start.", remedy, (waiting.message,))]
    failures = [event.message for event in case.events if event.reason == "FailedPrepareDynamicResources"]
    if not failures or not waiting or waiting.reason not in ("ContainerCreating", "PodInitializing"):
        return []
    if case.silent_here:
        text = "The pod's claim waits for an agent that does not answer."
        return [
            Finding("no-answer", text, "Look at its log.", tuple(report.error or "" for report in case.silent_here))
        ]
    if any(domain in failures[-1] for domain in case.vocabulary.domains):
        remedy = "Mend what it said. The kubelet tries again about once a minute."
        return [Finding("refused", "The agent did not prepare the pod's claim.", remedy, (failures[-1],))]
    return []
