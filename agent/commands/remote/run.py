"""From the options to what is printed."""

import os
import shutil
import signal
import sys
from argparse import Namespace

import msgspec

from ...discovery.hardware.listing import Listing
from ...model.facts import printable
from ...usage.view import Usage
from . import controllers, cordon, drain, gather, status, suggest, top, uninstall, why
from .kubectl import ClusterError, Kubectl
from .report import LeftOut
from .terminal import without_backticks, write


def run(options: Namespace) -> int:
    # By way of an exception, so that kubectl's proxy is ended too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        # A drain can take long, and must clear its mark when the terminal closes.
        signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))
    try:
        _COMMANDS[options.command](Kubectl(options.kubeconfig, options.context), options)
    except ClusterError as error:
        lines = map(printable, str(error).split("\n"))
        print("device-agent:", without_backticks("\n".join(lines)), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Or Python would try again at the exit, and complain.
        sys.stdout = None
        return 1
    return 0


def _status(kubectl: Kubectl, options: Namespace) -> None:
    reports, _ = gather.reports(kubectl, options, options.node)
    left_out = [report for report in reports if isinstance(report, LeftOut)]
    reports = [report for report in reports if not isinstance(report, LeftOut)]
    with_empty = options.all or bool(options.resource)
    if with_empty and not options.json:
        reports = list(map(gather.with_absent, reports))
    if options.resource:
        reports = status.narrowed(reports, options.resource)
    if options.json:
        write(_json(nodes=reports, leftOut=[{"node": report.node, "reason": report.error} for report in left_out]))
        return
    # A pipe gets each row as one line, for grep.
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() or "COLUMNS" in os.environ else None
    below = "\n".join(filter(None, [status.totals(reports), status.of_left_out(left_out, width)]))
    write(f"{status.render(reports, with_empty, width)}\n\n{below}".rstrip())


def _top(kubectl: Kubectl, options: Namespace) -> None:
    nodes = gather.of_agents(kubectl, options, "usage", Usage, options.node)
    if options.resource:
        nodes = [top.narrowed(node, options.resource) for node in nodes]
    entries = [{"node": node.node, "agent": node.agent, "usage": node.view, "error": node.error} for node in nodes]
    write(_json(nodes=entries) if options.json else top.render(nodes))


def _why(kubectl: Kubectl, options: Namespace) -> None:
    subject = gather.subject(kubectl, options)
    if isinstance(subject, controllers.Workload):
        findings = controllers.diagnose(subject)
        about = {"controller": subject.title, "state": subject.state}
        text = controllers.render(subject, findings)
    else:
        findings = why.diagnose(subject)
        about = {"pod": subject.pod.title, "state": subject.pod.state}
        text = why.render(subject, findings)
    write(_json(**about, findings=findings) if options.json else without_backticks(text))


def _suggest(kubectl: Kubectl, options: Namespace) -> None:
    answers = gather.of_agents(kubectl, options, "hardware", Listing)
    if all(answer.silent for answer in answers):
        errors = [answer.error or "" for answer in answers]
        raise ClusterError("no agent has listed its hardware: " + "; ".join(errors[:3]))
    write(suggest.render(answers))


def _json(**fields: object) -> str:
    return msgspec.json.format(msgspec.json.encode(fields)).decode()


_COMMANDS = {
    "status": _status,
    "top": _top,
    "why": _why,
    "suggest": _suggest,
    "cordon": cordon.cordon,
    "uncordon": cordon.uncordon,
    "drain": drain.drain,
    "uninstall": uninstall.uninstall,
}
