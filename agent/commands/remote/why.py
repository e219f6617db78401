"""The diagnosis of one pod: a pure function of what the cluster and the agents say."""

from collections.abc import Sequence

from msgspec.structs import replace

from ...cluster.verdicts import why_unscheduled
from ...model.facts import printable
from ...model.text import some
from . import placed, stopped, unplaced
from .case import Case, Finding
from .report import Unusable


def diagnose(case: Case) -> list[Finding]:
    """Returns at least one finding."""
    return stopped.explained(case, _findings(case))


def _findings(case: Case) -> list[Finding]:
    pod = case.pod
    if not pod.limits and not pod.spec.resource_claims:
        return [_otherwise(case, "It asks for no device.")]
    if not case.views:
        return [_without_answers(case)]
    if not pod.spec.node_name:
        return unplaced.findings(case) or [_otherwise(case, "The agents do not hold it back.")]
    if found := placed.findings(case):
        return found
    devices = some(hold.device.name for hold in case.holds)
    holding = f"It holds {devices}, which is healthy." if devices else "It holds no device of the agents that answered."
    otherwise = _otherwise(case, holding)
    doubts = [finding for finding in placed.permissions(case) if finding.cause == "none"]
    lines = tuple(line for doubt in doubts for line in (doubt.text, *doubt.details))
    remedies = dict.fromkeys(finding.remedy for finding in (otherwise, *doubts) if finding.remedy)
    return [replace(otherwise, details=otherwise.details + lines, remedy=" ".join(remedies))]


def _without_answers(case: Case) -> Finding:
    silent = [report for report in case.reports if report.silent]
    errors = tuple(f"{report.node}: {report.error}" for report in silent[:3])
    if all(isinstance(report, Unusable) for report in silent):
        return Finding("no-answer", "No agent gives an answer that can be used.", "Do what is said above.", errors)
    remedy = "Check that the agents run, that you may get pods/proxy, and that the API server can reach pods."
    return Finding("no-answer", "No agent answers.", remedy, errors)


def _otherwise(case: Case, ours: str) -> Finding:
    """Quotes what Kubernetes itself says, where nothing of ours stands in the way."""
    pod = case.pod
    if pod.state in ("Running", "Succeeded"):
        return Finding("none", f"Nothing is known to be wrong. {ours}")
    warnings = [event.message for event in case.events if event.type == "Warning"]
    if not pod.spec.node_name:
        said = f"the scheduler says: {why_unscheduled(pod) or 'nothing yet'}"
    else:
        said = pod.status.message or (pod.waiting and pod.waiting.message) or "".join(warnings[-1:])
    remedy = f"See `kubectl describe pod -n {pod.metadata.namespace} {pod.metadata.name}`."
    return Finding("not-ours", f"The cause is not device-agent's. {ours}", remedy, (said,) if said else ())


def render(case: Case, findings: list[Finding]) -> str:
    pod = case.pod
    where = f" on {pod.spec.node_name}" if pod.spec.node_name else ""
    return as_text(f"{pod.title}: {pod.state}{where}", [case], findings)


def as_text(heading: str, cases: Sequence[Case], findings: list[Finding]) -> str:
    """`cases` are those of one pod, or of a controller's pods."""
    lines = [heading]
    for finding in findings:
        lines += ["", f"Cause:   {finding.text}" if finding.cause != "none" else finding.text]
        lines += (f"           {line}" for line in finding.details)
        if finding.pods:
            lines.append(f"Pods:    {some(finding.pods)}")
        if finding.remedy:
            lines.append(f"Remedy:  {finding.remedy}")
    silent = [
        report
        for case in cases
        for report in case.reports
        if case.views and report.silent and case.pod.spec.node_name in ("", report.node)
    ]
    if nodes := [report.node for report in silent if not isinstance(report, Unusable)]:
        lines += ["", f"This may be incomplete: the agent on {some(nodes)} did not answer."]
    if unusable := [report for report in silent if isinstance(report, Unusable)]:
        nodes = [report.node for report in unusable]
        lines += ["", f"This may be incomplete, as it leaves out {some(nodes)}: {unusable[0].error}."]
    return "\n".join(map(printable, lines))
