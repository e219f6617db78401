"""From the options to what is printed."""

import signal
import sys
from argparse import Namespace

import msgspec

from ...discovery.hardware.listing import Listing
from ...model.facts import printable
from ...model.text import some
from ...usage.view import Usage
from . import cordon, drain, gather, holders, offered, status, suggest, top, uninstall
from .adopt.command import adopt
from .asking import fetch_rules
from .host_mounts import Mounters
from .kubectl import ClusterError, Kubectl
from .report import LeftOut
from .terminal import say, terminal_width, warn, without_backticks, write
from .why import controllers, diagnosis, fetch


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
    if options.resource and not options.json:
        reports = list(map(gather.with_absent, reports))
    if options.resource:
        reports = status.narrowed(reports, options.resource)
    with_devices = {report.node for report in reports if report.view and report.view.devices}
    mounters = Mounters(pod for pod in holders.pods_on(kubectl, with_devices) if pod.spec.node_name in with_devices)
    if options.json:
        reasons = [{"node": report.node, "reason": report.error} for report in left_out]
        write(_json(nodes=reports, leftOut=reasons, hostPaths=status.mounts(reports, mounters)))
        return
    listings = []
    if options.all and not options.resource:
        # An agent scans its whole host.
        patient = Namespace(**vars(options) | {"timeout": max(options.timeout, 10)})
        listings = gather.of_agents(kubectl, patient, "hardware", Listing, options.node)
    width = terminal_width()
    table = status.render(reports, options.all or bool(options.resource), width, mounters, listings)
    below = status.totals(reports), status.of_all_dev(mounters, width), status.of_left_out(left_out, width)
    write("\n".join([table, "", *filter(None, below)]).rstrip())


def _names(kubectl: Kubectl, options: Namespace) -> None:
    reports, _ = gather.reports(kubectl, options)
    silent = {report.node: report.error for report in reports if report.silent}
    if not any(report.view for report in reports):
        raise ClusterError("no agent has answered: " + some(filter(None, silent.values()), 3))
    names = offered.summed(reports, fetch_rules(kubectl), options.globs)
    if options.json:
        write(_json(names=names, unknown=[{"node": node, "error": error} for node, error in silent.items()]))
        return
    if silent:
        warn(f"the names of {some(silent)} are left out: {next(iter(silent.values()))}")
    if not names:
        what = f"no name fits {some(options.globs)}" if options.globs else "no name has a device"
        raise ClusterError(f"{what}; `kubectl devices status --all` says what is not offered, and why")
    for line in offered.render(names):
        say(line)


def _top(kubectl: Kubectl, options: Namespace) -> None:
    nodes = gather.of_agents(kubectl, options, "usage", Usage, options.node)
    if options.resource:
        nodes = [top.narrowed(node, options.resource) for node in nodes]
    entries = [{"node": node.node, "agent": node.agent, "usage": node.view, "error": node.error} for node in nodes]
    write(_json(nodes=entries) if options.json else top.render(nodes))


def _why(kubectl: Kubectl, options: Namespace) -> None:
    subject = fetch.subject(kubectl, options)
    if isinstance(subject, controllers.Workload):
        findings = controllers.diagnose(subject)
        about = {"controller": subject.title, "state": subject.state}
        text = controllers.render(subject, findings)
    else:
        findings = diagnosis.diagnose(subject)
        about = {"pod": subject.pod.title, "state": subject.pod.state}
        text = diagnosis.render(subject, findings)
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
    "names": _names,
    "adopt": adopt,
    "top": _top,
    "why": _why,
    "suggest": _suggest,
    "cordon": cordon.cordon,
    "uncordon": cordon.uncordon,
    "drain": drain.drain,
    "uninstall": uninstall.uninstall,
}
