"""The diagnosis of one pod: a pure function of what the cluster and the agents say."""

from collections.abc import Sequence

from msgspec.structs import replace

from ....model.facts import printable
from ....model.text import some
from ..report import Unusable
from . import config_lag, placed, stopped, unplaced
from .case import Case, Finding
from .ruling_out import conclusion


def diagnose(case: Case) -> list[Finding]:
    """Returns at least one finding."""
    return config_lag.explained(case, stopped.explained(case, _findings(case)))


def _findings(case: Case) -> list[Finding]:
    pod = case.pod
    if not case.views and (pod.limits or pod.spec.resource_claims):
        return [_without_answers(case)]
    if not pod.spec.node_name:
        return unplaced.findings(case) or [conclusion(case)]
    if found := placed.findings(case):
        return found
    otherwise = conclusion(case)
    doubts = [finding for finding in placed.permissions(case) if finding.cause == "none"]
    lines = tuple(line for doubt in doubts for line in (doubt.text, *doubt.details))
    remedies = dict.fromkeys(finding.remedy for finding in (otherwise, *doubts) if finding.remedy)
    return [replace(otherwise, details=otherwise.details + lines, remedy=" ".join(remedies))]


def _without_answers(case: Case) -> Finding:
    errors = tuple(f"{report.node}: {report.error}" for report in case.silent[:3])
    if all(isinstance(report, Unusable) for report in case.silent):
        return Finding("no-answer", "No agent gives an answer that can be used.", "Do what is said above.", errors)
    remedy = "Check that the agents run, that you may get pods/proxy, and that the API server can reach pods."
    return Finding("no-answer", "No agent answers.", remedy, errors)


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
        for report in case.silent
        if case.views and case.pod.spec.node_name in ("", report.node)
    ]
    if nodes := [report.node for report in silent if not isinstance(report, Unusable)]:
        lines += ["", f"This may be incomplete: the agent on {some(nodes)} did not answer."]
    if unusable := [report for report in silent if isinstance(report, Unusable)]:
        nodes = [report.node for report in unusable]
        lines += ["", f"This may be incomplete, as it leaves out {some(nodes)}: {unusable[0].error}."]
    return "\n".join(map(printable, lines))
