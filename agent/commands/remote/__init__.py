"""The commands that work on a whole cluster. They are also the plugin `kubectl devices`.

They run on the user's own machine, so nothing that they import may need Linux.

    run.py, terminal.py               from the options to each command, and what is printed
    gather.py, kubectl.py             asking the agents and the cluster
    agents.py, holders.py             which pods are agents and which nodes they leave out; the holders' names
    report.py                         what they say, as plain values, with cluster/objects.py
    status.py, top.py, suggest.py     the output of those commands
    offered.py, asking.py             `names`, and what the cluster's policies want of a pod that asks for one
    adopt/                            from a hostPath of a device to a limit
    why/                              the diagnosis of a pod or a controller
    host_mounts.py, owners.py         what a pod mounts by hostPath, and which workload it belongs to
    cordon.py, drain.py, naming.py    taking a device out of service, and which device the user means
    uninstall.py, leftovers.py        clearing what agents have left in the cluster, and what that is

The commands print the states and troubles that an agent has decided (model/states.py), and decide none themselves.
"""

import argparse
import math
import posixpath
import re
import sys
from pathlib import Path

COMMANDS = {
    "status": "show every node's devices, their holders and their trouble",
    "names": "list the names that a pod can ask for",
    "adopt": "give a workload a device limit in place of its hostPath and its privileges",
    "top": "show each GPU's load and memory, and each pod's part in them",
    "why": "say why a pod is Pending, failed or stuck, and what to do",
    "suggest": "print what to add to the chart's values, to offer the hardware that nothing offers",
    "cordon": "give a device to no new pod; its holders keep it",
    "uncordon": "put a cordoned device back in service",
    "drain": "cordon a device, and evict its holders",
    "uninstall": "clear the labels, cordons, resource names and slices that agents which are gone have left",
}
# The kinds that `adopt` can patch.
SHORT_KINDS = {"Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "CronJob": "cj"}


def main(arguments: list[str] | None = None) -> int:
    """`arguments` start with the command."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.command == "adopt" and options.apply and not options.workload:
        parser.error("adopt --apply changes one workload; name it, as in deploy/NAME")
    if options.command == "adopt" and len(options.filename or ()) > 1:
        parser.error("adopt -f reads one file; join several with lines of ---")
    # The agent imports this file for the commands' names, and must not load the rest.
    from .run import run

    return run(options)


def kind_of(spelled: str, short_names: dict[str, str]) -> str | None:
    """Returns the kind that kubectl would take the word for. It may have the group too, as in deployment.apps."""
    word = spelled.lower().partition(".")[0]
    fitting = (kind for kind, short in short_names.items() if word in (short, kind.lower(), f"{kind.lower()}s"))
    return next(fitting, None)


def _parser() -> argparse.ArgumentParser:
    program = "kubectl devices" if Path(sys.argv[0]).stem == "kubectl-devices" else "device-agent"
    parser = argparse.ArgumentParser(prog=program, description="Asks a cluster's device agents, through your kubectl.")
    commands = parser.add_subparsers(dest="command", required=True)
    status, names, adopt, top, why, suggest, cordon, uncordon, drain, uninstall = (
        commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.", allow_abbrev=False)
        for name, text in COMMANDS.items()
    )
    for flag, text in (("--node", "Only these nodes."), ("--resource", "Only the devices behind these names.")):
        for command in (status, top):
            command.add_argument(flag, action="append", default=[], metavar="GLOB", help=f"{text} Repeatable.")
    status.add_argument("--all", action="store_true", help="Also what is not offered, and why.")
    why.add_argument("pod", metavar="POD", help="A pod's name, or a controller as in deploy/NAME.")
    why.add_argument("-n", "--namespace", help="Its namespace. Default: that of the context.")
    for command in (cordon, uncordon, drain):
        add = command.add_argument
        add("node", metavar="NODE", type=_node, help="The Node's name.")
        add("device", metavar="DEVICE", type=_device, help="A serial, a port such as 1-2, or a path on the host.")
        add("--wait", type=_seconds, default=30, metavar="SECONDS", help="For the agent to show it. Default: 30")
    names.add_argument("globs", nargs="*", metavar="GLOB", help="Only these names, as in 'dri-*hevc*'.")
    _add_adopt_flags(adopt)
    _add_drain_flags(drain)
    _add_uninstall_flags(uninstall)
    for command in (status, names, top, why):
        command.add_argument("--json", action="store_true", help="Print JSON.")
    for command in (status, names, adopt, top, why, suggest, cordon, uncordon, uninstall):
        text = "For each agent. Default: %(default)s"
        command.add_argument("--timeout", type=_seconds, default=3, metavar="SECONDS", help=text)
    # An agent measures for a second.
    top.set_defaults(timeout=10)
    # An agent scans its whole host.
    suggest.set_defaults(timeout=10)
    adopt.set_defaults(timeout=10)
    for command in commands.choices.values():
        add = command.add_argument
        add("--context", help="As for kubectl.")
        add("--kubeconfig", metavar="FILE", help="As for kubectl.")
        add("--agent-namespace", metavar="NAMESPACE", help="Where the agents' pods are. Default: any namespace.")
        add("-l", "--selector", help="The labels of the agents' pods. Default: know them by label or by image.")
        add("--host-port", type=_port, metavar="PORT", help="Where a node has no such pod, ask this port of the node.")
    return parser


def _add_adopt_flags(adopt: argparse.ArgumentParser) -> None:
    what = adopt.add_mutually_exclusive_group().add_argument
    what("workload", nargs="?", type=_workload, metavar="KIND/NAME", help="Print its patch. Without it, list them all.")
    text = "Print these manifests converted. With -, read the standard input."
    what("-f", "--filename", action="append", metavar="FILE", help=text)
    what("-A", "--all-namespaces", action="store_true", help="List the workloads of every namespace.")
    add = adopt.add_argument
    add("-n", "--namespace", help="Default: that of the context.")
    add("--apply", action="store_true", help="Apply the patch, and print how to undo it.")
    text = "Of a mounted folder, the program uses only this, by its path in the container. Repeatable."
    add("--device", action="append", default=[], type=_absolute_path, metavar="PATH", help=text)


def _add_drain_flags(drain: argparse.ArgumentParser) -> None:
    """As for `kubectl drain`, --timeout is for the whole command. So each agent has a fixed time."""
    add = drain.add_argument
    add("--force", action="store_true", help="Also evict pods that no controller replaces.")
    add("--ignore-daemonsets", action="store_true", help="Go on, and leave the device with DaemonSets' pods.")
    add("--delete-emptydir-data", action="store_true", help="Also evict pods whose emptyDir is then lost.")
    add("--grace-period", type=int, default=-1, metavar="SECONDS", help="For each pod. Default: its own.")
    add("--timeout", dest="give_up", type=_duration, metavar="TIME", help="Give up after 90s, 5m, ... Default: never.")
    drain.set_defaults(timeout=10)


def _add_uninstall_flags(uninstall: argparse.ArgumentParser) -> None:
    add = uninstall.add_argument
    add("--dry-run", action="store_true", help="Only say what would be removed.")
    add("--node", action="append", default=[], metavar="GLOB", help="Only these nodes. Repeatable.")
    add("--domain", action="append", type=_domain, help="The agents' domain. Repeatable. Default: devic.es")
    text = "Names of theirs in another domain, such as 'nvidia.com/gpu*'. Repeatable."
    add("--also", action="append", default=[], metavar="GLOB", help=text)
    add("--force", action="store_true", help="Also where an agent runs, or may. A name that is offered still stays.")
    # The kubelet reports every 10 s.
    add("--wait", type=_seconds, default=30, metavar="SECONDS", help="For agents that are just ending. Default: 30")


def _domain(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", text):
        raise argparse.ArgumentTypeError(f"expected a domain such as squat.ai, got {text!r}; a name goes with --also")
    return text


def _workload(text: str) -> tuple[str, str]:
    """Returns a kind and a name."""
    spelled, _, name = text.partition("/")
    if not (kind := kind_of(spelled, SHORT_KINDS)) or not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
        expected = ", ".join(f"{short}/NAME" for short in SHORT_KINDS.values())
        raise argparse.ArgumentTypeError(f"expected one of {expected}, got {text!r}; a Pod or a Job takes -f FILE")
    return kind, name


def _absolute_path(text: str) -> str:
    if not text.startswith("/"):
        raise argparse.ArgumentTypeError(f"expected a path in the container, such as /dev/ttyUSB0, got {text!r}")
    return posixpath.normpath(text)


def _node(text: str) -> str:
    name = text.removeprefix("node/").removeprefix("nodes/")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
        raise argparse.ArgumentTypeError(f"expected a Node's name, got {text!r}; the node comes before the device")
    return name


def _device(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("expected a serial, a port or a path, got nothing")
    return text.strip()


def _duration(text: str) -> int:
    """Returns seconds, of which 0 is for never."""
    parts = re.fullmatch(r"(?:([0-9]{1,6})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,9})s?)?", text)
    if not text or not parts:
        raise argparse.ArgumentTypeError(f"expected a time such as 90s, 5m or 1h30m, got {text!r}")
    hours, minutes, seconds = (int(part or 0) for part in parts.groups())
    return 3600 * hours + 60 * minutes + seconds


def _port(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 65536:
        raise argparse.ArgumentTypeError(f"expected a port from 1 to 65535, got {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"expected seconds above 0, such as 10, got {text!r}")
    return seconds
