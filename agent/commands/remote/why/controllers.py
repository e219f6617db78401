"""The diagnosis of a Deployment or the like: why it cannot make its pods, and what is wrong with those that it has."""

from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from ....cluster.objects import Controller, Event
from ..terminal import at_most
from . import config_lag, diagnosis
from .case import Case, Finding, of_refused_creation
from .unplaced import misnamed, missing_labels

_MOST_LINES = 8


class Workload(Struct, frozen=True):
    controller: Controller
    # A Deployment's ReplicaSets, or a CronJob's Jobs.
    children: tuple[Controller, ...]
    cases: tuple[Case, ...]
    # For a pod as its template would make it.
    template: Case
    # Those of its namespace.
    events: tuple[Event, ...] = ()

    @property
    def title(self) -> str:
        metadata = self.controller.metadata
        return f"{self.controller.kind} {metadata.namespace}/{metadata.name}"

    @property
    def state(self) -> str:
        states = [case.pod.state for case in self.cases]
        return ", ".join(f"{states.count(state)} {state}" for state in sorted(set(states))) or "no pods"


def diagnose(workload: Workload) -> list[Finding]:
    """Returns at least one finding."""
    found = []
    for maker in (workload.controller, *workload.children):
        if said := _refusal(maker, workload.events):
            what = "A Job" if maker.kind == "CronJob" else "A pod"
            found.append(of_refused_creation(what, said, workload.controller.metadata.namespace))
            # One is enough: a Deployment repeats what its ReplicaSet says.
            break
    if not workload.cases:
        # A wrong name would hold a pod back as soon as there was one.
        template = workload.template
        found += config_lag.explained(template, misnamed(template))
        # A DaemonSet makes no pod for a node that its template does not select.
        if workload.controller.kind == "DaemonSet":
            found += missing_labels(template)
        return found or [_without_pods(workload.controller)]
    of_pods = _merged(workload.cases)
    return found + [finding for finding in of_pods if finding.cause != "none"] or of_pods


def _refusal(controller: Controller, events: tuple[Event, ...]) -> str:
    """Returns what the API server said, if the controller is still trying. An Event outlasts its cause by an hour."""
    for condition in controller.status.conditions:
        if (condition.type, condition.status, condition.reason) == ("ReplicaFailure", "True", "FailedCreate"):
            return condition.message
    if controller.kind in ("Deployment", "ReplicaSet") or not _lacks_pods(controller):
        return ""
    own = (event for event in events if event.involved_object.uid == controller.metadata.uid)
    tries = [event for event in own if event.reason in ("FailedCreate", "SuccessfulCreate")]
    # Times are in whole seconds, and a controller makes pods until one is refused.
    last = max(tries, key=lambda event: (event.last_timestamp or "", event.reason == "FailedCreate"), default=Event())
    return last.message if last.reason == "FailedCreate" else ""


def _lacks_pods(controller: Controller) -> bool:
    spec, status = controller.spec, controller.status
    if spec.suspend:
        return False
    match controller.kind:
        case "CronJob":
            return True
        case "DaemonSet":
            return status.current_number_scheduled < status.desired_number_scheduled
        case "Job":
            if {"Complete", "Failed"} & {met.type for met in status.conditions if met.status == "True"}:
                return False
            left = spec.parallelism if spec.completions is None else spec.completions - status.succeeded
            return isinstance(status.active, int) and status.active < min(spec.parallelism, left)
    return status.replicas < spec.replicas


def _without_pods(controller: Controller) -> Finding:
    if controller.kind == "CronJob" and not controller.spec.suspend:
        return Finding("none", "Nothing is known to be wrong. It has no pod until its next run.")
    if not _lacks_pods(controller):
        return Finding("none", "It wants no pod: it is scaled to 0, is suspended, has ended or fits no node.")
    where = f"{controller.kind.lower()} -n {controller.metadata.namespace} {controller.metadata.name}"
    return Finding("unknown", "It has made no pod, and no refusal is on record.", f"See `kubectl describe {where}`.")


def _merged(cases: tuple[Case, ...]) -> list[Finding]:
    """What several pods have in common is said once."""
    alike: dict[tuple[str, ...], list[Finding]] = defaultdict(list)
    for case in cases:
        for finding in diagnosis.diagnose(case):
            # The text would name each pod's own device.
            text = "Nothing is known to be wrong." if finding.cause == "none" else finding.text
            # That remedy names the pod, and one example will do.
            remedy = "" if finding.cause in ("not-ours", "unknown") else finding.remedy
            alike[finding.cause, text, remedy].append(replace(finding, text=text, pods=(case.pod.metadata.name,)))
    return [_as_one(findings) for findings in alike.values()]


def _as_one(findings: list[Finding]) -> Finding:
    lines = dict.fromkeys(line for finding in findings for line in finding.details)
    pods = dict.fromkeys(pod for finding in findings for pod in finding.pods)
    return replace(findings[0], details=at_most(_MOST_LINES, list(lines), "; ask about one pod"), pods=tuple(pods))


def render(workload: Workload, findings: list[Finding]) -> str:
    return diagnosis.as_text(f"{workload.title}: {workload.state}", workload.cases, findings)
