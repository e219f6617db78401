"""What `why` says where it has found no cause. It clears the agents only where it can rule them out."""

import re

from ....cluster.verdicts import refused_names, waits_for_claim, why_unscheduled
from ....model.text import some
from . import mounted
from .case import Case, Finding
from .supply import shortages

# No device has a part in these: the states of a pod, and the reasons of its Events.
OTHER_STATES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "Evicted")
_OTHER_EVENTS = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
_NO_SUCH_CONFIG = re.compile(r'(secret|configmap) ".*" not found|couldn\'t find key')


def conclusion(case: Case) -> Finding:
    pod = case.pod
    said = _what_kubernetes_says(case)
    lines = (*filter(None, [said]), *mounted.remarks(case))
    describe = f"`kubectl describe pod -n {pod.metadata.namespace} {pod.metadata.name}`"
    is_clear = pod.state == "Succeeded" or not _may_ask_us(case) or _has_another_cause(case, said)
    if not is_clear and (silent := case.silent_here if pod.spec.node_name else case.silent):
        text = f"It cannot be told, since the agent on {some(report.node for report in silent)} gives no answer."
        errors = (f"{report.node}: {report.error}" for report in silent[:3])
        return Finding("no-answer", text, "Look at that agent's pod and its log.", (*lines, *errors))
    if pod.state == "Succeeded" or (pod.state == "Running" and (case.holds or is_clear)):
        return Finding("none", f"Nothing is known to be wrong. {_holdings(case)}", details=lines)
    if is_clear:
        return Finding("not-ours", f"The cause is not device-agent's. {_holdings(case)}", f"See {describe}.", lines)
    troubles = (f"{pod.spec.node_name}: {trouble.text}" for view in case.views_here for trouble in view.troubles)
    text = f"No cause was found, but device-agent is not ruled out. {_holdings(case)}"
    remedy = f"See {describe}, and " + ("the pod's log." if pod.statuses else "`kubectl devices status`.")
    return Finding("unknown", text, remedy, (*lines, *troubles))


def _holdings(case: Case) -> str:
    if not case.pod.limits and not case.pod.spec.resource_claims:
        return "It asks for no device."
    if not case.pod.spec.node_name:
        return "The agents know of nothing that holds it back."
    devices = some(hold.device.name for hold in case.holds)
    return f"It holds {devices}, which is healthy." if devices else "It holds no device of the agents that answered."


def _what_kubernetes_says(case: Case) -> str:
    pod = case.pod
    if not pod.spec.node_name:
        return f"the scheduler says: {why_unscheduled(pod) or 'nothing yet'}"
    if pod.state in ("Running", "Succeeded"):
        return ""
    warnings = [event.message for event in case.events if event.type == "Warning"]
    return pod.status.message or (pod.waiting and pod.waiting.message) or "".join(warnings[-1:])


def _may_ask_us(case: Case) -> bool:
    """An agent that does not answer may have any name, and a DeviceClass of any name may lead to our driver."""
    pod = case.pod
    is_unheard = bool(case.silent_here if pod.spec.node_name else case.silent)
    if pod.spec.resource_claims and (is_unheard or any(view.api == "dra" for view in case.views)):
        return True
    return bool(case.own_labels) or any(is_unheard or case.is_ours(name) for name in pod.limits)


def _has_another_cause(case: Case, said: str) -> bool:
    pod = case.pod
    if not pod.spec.node_name:
        return _scheduler_has_another_cause(case)
    if pod.was_refused:
        names = refused_names(pod)
        return bool(names) and not any(
            name in pod.limits and (case.silent_here or case.is_ours(name)) for name in names
        )
    if pod.state in ("ContainerCreating", "PodInitializing"):
        warnings = [event.reason for event in case.events if event.type == "Warning"]
        return bool(warnings) and warnings[-1] in _OTHER_EVENTS
    return pod.state in OTHER_STATES or bool(_NO_SUCH_CONFIG.search(said))


def _scheduler_has_another_cause(case: Case) -> bool:
    """It has if some node has the devices free, and the scheduler finds them lacking on no more nodes than we do."""
    pod = case.pod
    if waits_for_claim(pod) or (case.own_labels and not case.nodes):
        return False
    for name, amount in pod.limits.items():
        if (blamed := _times_insufficient(why_unscheduled(pod), name)) and (case.silent or case.is_ours(name)):
            open_to_it = [short for node, short in shortages(case, name, amount).items() if node not in case.barred]
            if all(open_to_it) or blamed > sum(map(bool, open_to_it)):
                return False
    return True


def _times_insufficient(said: str, name: str) -> int:
    """Returns on how many nodes the scheduler finds too little of the resource."""
    found = re.search(rf"([0-9]+) Insufficient {re.escape(name)}(,|\.?$|\. )", said)
    return int(found[1]) if found else 0
