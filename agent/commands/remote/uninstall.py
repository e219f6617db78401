"""`uninstall`: clears what agents that are gone have left on the Nodes, and their ResourceSlices."""

import json
import re
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from ...cluster.objects import Node, ResourceSlice, Stored
from ...model.text import some
from . import agents, gather
from .kubectl import DRA, ClusterError, Kubectl
from .leftovers import Leftovers, Ownership, on_node
from .report import Unusable
from .terminal import say, warn

# As dra/naming.py makes them: NODE/RESOURCE-HASH.
_POOL = re.compile(r"[^/]+/[a-z0-9-]+-[0-9a-f]{8}")
# In seconds. The kubelet reports every 10.
_NEXT_REPORT = 12


class _Survey(Struct, frozen=True):
    by_node: dict[str, Leftovers]
    # Each as the words for the user.
    agents: list[str]
    # Pods are ending, or the kubelet has yet to report that they have.
    may_change: bool


def uninstall(kubectl: Kubectl, options: Namespace) -> None:
    ours = Ownership(tuple(options.domain or ["devic.es"]), tuple(options.also))
    deadline = time.monotonic() + options.wait
    survey = _survey(kubectl, options, ours)
    while survey.may_change and time.monotonic() < deadline:
        time.sleep(1)
        survey = _survey(kubectl, options, ours)
    if survey.agents and not options.force:
        raise ClusterError(
            f"agents still run: {some(survey.agents)}. Remove them first, as with `helm uninstall`, "
            "or choose other nodes with --node. Nothing was changed"
        )
    if survey.agents:
        warn(f"agents still run, and may put back what is cleared: {some(survey.agents)}")
    unsure = [] if options.force else [name for name, left in survey.by_node.items() if left.may_have_agent]
    by_node = {name: left for name, left in survey.by_node.items() if name not in unsure}
    eraser = _Eraser(kubectl, options.dry_run)
    for name, left in by_node.items():
        eraser.clear_node(name, left)
    eraser.clear_slices(by_node.keys(), ours)
    _tell_of_kept(by_node)
    remembered = {node: left.remembered for node, left in by_node.items() if left.remembered}
    for node, names in _put_back(kubectl, eraser.cleared_names, min(options.wait, _NEXT_REPORT)).items():
        remembered[node] = sorted([*remembered.get(node, []), *names])
    problems = [*eraser.problems(), *_unfinished(remembered, unsure)]
    if problems:
        raise ClusterError("not all is cleared:\n  " + "\n  ".join(problems))
    if not eraser.found_any:
        say("There is nothing to clear.")
    elif not options.dry_run:
        say("Done. Each node's state folder stays, so that a later install keeps its device IDs.")


def _survey(kubectl: Kubectl, options: Namespace, ours: Ownership) -> _Survey:
    try:
        nodes = kubectl.items(Node, "/api/v1/nodes")
        pods = [pod for pod in kubectl.items(agents.Plugin, "/api/v1/pods") if pod.is_on_duty]
    except ClusterError as error:
        raise ClusterError(f"{error}; uninstall must list nodes, and pods in all namespaces") from None
    chosen = gather.chosen_nodes([node.metadata.name for node in nodes], options.node)
    nodes = tuple(node for node in nodes if node.metadata.name in chosen)
    pods_on = defaultdict(list)
    for pod in pods:
        pods_on[pod.spec.node_name].append(pod)
    by_node = {node.metadata.name: on_node(node, pods_on[node.metadata.name], ours) for node in nodes}

    fleet = agents.find(kubectl, options)
    # Whatever the flags say of where to look: an agent that is missed would lose its cordons.
    found = {pod.title: pod for pod in (*fleet.pods, *(pod for pod in pods if pod.is_agent))}
    running = [pod for pod in found.values() if pod.spec.node_name in chosen]
    words = [f"{pod.title} on {pod.spec.node_name}" for pod in running]
    if not running and fleet.templates:
        words += [f"a DaemonSet is to start one on {node.metadata.name}" for node in nodes if not fleet.left_out(node)]
    if options.host_port:
        reports, _ = gather.reports(kubectl, options, options.node)
        answering = (report.agent for report in reports if report.view or isinstance(report, Unusable))
        words += [agent for agent in answering if agent and agent not in found]
    if words:
        # The pods of a DaemonSet that was deleted are themselves deleted a moment later.
        is_ending = bool(running) and all(
            pod.metadata.deletion_timestamp or (pod.controller and not fleet.templates) for pod in running
        )
        return _Survey(by_node, words, is_ending)
    return _Survey(by_node, [], any(left.served or left.may_have_agent for left in by_node.values()))


def _put_back(kubectl: Kubectl, cleared: dict[str, list[str]], seconds: float) -> dict[str, list[str]]:
    """Returns, by node, the names that the kubelet puts back. Of a name at 0, only its next report shows that."""
    if not cleared:
        return {}
    say("Waiting for the kubelets' next report.")
    time.sleep(seconds)
    now = {node.metadata.name: node.status.capacity for node in kubectl.items(Node, "/api/v1/nodes")}
    back = {node: [name for name in names if name in now.get(node, {})] for node, names in cleared.items()}
    return {node: names for node, names in back.items() if names}


class _Eraser:
    """The eraser goes on after a failure, so that one run tells of every right that is missing."""

    def __init__(self, kubectl: Kubectl, dry_run: bool) -> None:
        self._kubectl, self._dry_run = kubectl, dry_run
        self.found_any = False
        self.cleared_names: dict[str, list[str]] = {}
        # By the right that it takes: the node and the error.
        self._failures: dict[str, list[tuple[str, str]]] = defaultdict(list)

    def clear_node(self, node: str, left: Leftovers) -> None:
        patch = ["patch", "node", node, "--type=merge", "--patch"]
        if left.annotations:
            # In one request, as only the annotation says which labels are ours.
            metadata = {"labels": dict.fromkeys(left.labels), "annotations": dict.fromkeys(left.annotations)}
            what = [f"the label {key}" for key in left.labels] + [f"the annotation {key}" for key in left.annotations]
            self._remove(node, what, "patch nodes", *patch, json.dumps({"metadata": metadata}))
        if left.names:
            status = json.dumps({"status": dict.fromkeys(("capacity", "allocatable"), dict.fromkeys(left.names))})
            what = [f"the resource {name}" for name in left.names]
            if self._remove(node, what, "get and patch nodes/status", *patch, status, "--subresource=status"):
                self.cleared_names[node] = left.names

    def clear_slices(self, nodes: Iterable[str], ours: Ownership) -> None:
        """The kubelet deletes them itself, but not while its node is down."""
        slices = self._kubectl.items_if_allowed(ResourceSlice, f"{DRA}/resourceslices")
        # Anyone may ask whether the cluster has that API.
        if slices is None and self._kubectl.items_if_allowed(Stored, DRA) is not None:
            self._failures["list resourceslices"].append(("the cluster", "its ResourceSlices cannot be listed"))
        by_node = defaultdict(list)
        for published in slices or ():
            pool = published.spec.pool.name
            if published.spec.driver in ours.domains and _POOL.fullmatch(pool):
                by_node[pool.partition("/")[0]].append(published.metadata.name)
        for node in filter(by_node.__contains__, nodes):
            what = [f"the ResourceSlice {name}" for name in by_node[node]]
            delete = ["delete", "resourceslices", "--ignore-not-found", *by_node[node]]
            self._remove(node, what, "delete resourceslices", *delete)

    def _remove(self, node: str, what: list[str], right: str, *arguments: str) -> bool:
        """Returns whether it did."""
        self.found_any = True
        if not self._dry_run and (error := self._kubectl.write(*arguments)):
            self._failures[right].append((node, error))
            return False
        for leftover in what:
            say(f"{node}: {'would remove' if self._dry_run else 'removed'} {leftover}")
        return not self._dry_run

    def problems(self) -> list[str]:
        return [
            f"{some(node for node, _ in failures)}: {failures[0][1]}; this takes the right to {right}"
            for right, failures in self._failures.items()
        ]


def _tell_of_kept(by_node: dict[str, Leftovers]) -> None:
    for node, left in by_node.items():
        if left.served:
            say(f"{node}: kept {some(left.served)}, which another plugin or an agent on the host still offers")
        if left.peers:
            say(f"{node}: kept {some(left.peers)}, which may be generic-device-plugin's")
    if foreign := sorted({name for left in by_node.values() for name in left.foreign}):
        say(f"Also at 0: {some(foreign, 10)}. If the agents offered these, add --domain or --also.")


def _unfinished(waiting: dict[str, list[str]], unsure: list[str]) -> list[str]:
    problems = []
    if unsure:
        problems.append(
            f"{some(unsure)}: left alone, as the agents' names are still offered there, perhaps by a service on the "
            "host. Stop that; or, if the node is down or the plugin is another, pass --force"
        )
    if waiting:
        problems.append(
            f"{some(waiting)}: the kubelet still counts {some(name for names in waiting.values() for name in names)}, "
            "as it does for five minutes after an agent has gone. Run this again then"
        )
    return problems
