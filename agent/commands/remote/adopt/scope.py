"""The nodes on which a workload may run, and what they offer. No I/O.

Workloads with the same placement share one Scope, which keeps its answers. A workload that is tied to a few nodes finds
them by an index. So the time grows with the nodes plus the workloads, and not with their product.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

import msgspec

from ....cluster.objects import Metadata, Node, Pod, Term, amount
from ....cluster.placement import lasting_obstacle, obstacle
from ....discovery.hardware.listing import Listing
from ....model.view import NodeView
from ..asking import Rules
from ..report import Answer, Report
from .hardware import NodeHardware, Unit

_NAME = "metadata.name"


class Site:
    """All that the cluster and its agents have said of the nodes."""

    def __init__(
        self, reports: Sequence[Report], listings: Sequence[Answer[Listing]], nodes: Sequence[Node], rules: Rules
    ) -> None:
        self.rules = rules
        self.nodes = {node.metadata.name: node for node in nodes}
        self.knows_labels = bool(nodes)
        # Why nothing is known of a node's hardware.
        self.errors = {answer.node: answer.error or "" for answer in listings if not answer.view}
        self.errors |= {report.node: report.error or "" for report in reports if not report.view}
        views: dict[str, list[NodeView]] = defaultdict(list)
        listed: dict[str, list[Listing]] = defaultdict(list)
        for report in reports:
            self.nodes.setdefault(report.node, Node(Metadata(report.node)))
            views[report.node] += [report.view] if report.view else []
        for answer in listings:
            listed[answer.node] += [answer.view] if answer.view else []
            if answer.view and not answer.view.complete:
                self.errors[answer.node] = "some of its hardware has yet to answer"
        self.hardware = {
            name: NodeHardware(name, views[name], listed[name], rules) for name in views if name not in self.errors
        }
        self.configured = {name for node in self.hardware.values() for name in node.configured}
        self.with_name: dict[str, set[str]] = defaultdict(set)
        self.with_path: dict[str, set[str]] = defaultdict(set)
        # The node and the port of each piece of hardware.
        self.with_serial: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._with_label: dict[tuple[str, str], set[str]] = defaultdict(set)
        for name, node in self.nodes.items():
            self._index(name, node)
        self._scopes: dict[bytes, Scope] = {}

    def _index(self, name: str, node: Node) -> None:
        for label in (*node.metadata.labels.items(), (_NAME, name)):
            self._with_label[label].add(name)
        known = self.hardware.get(name)
        # The scheduler also sends pods to a node whose agent is silent, or that another plugin serves.
        allocatable = (
            offered for offered, units in node.status.allocatable.items() if "/" in offered and amount(units)
        )
        for offered in known.offers if known else allocatable:
            self.with_name[offered].add(name)
        for path in known.below if known else ():
            self.with_path[path].add(name)
        for item in known.items.values() if known else ():
            if serial := item.attributes.get("serial"):
                self.with_serial[serial].add((name, item.attributes.get("port", "")))

    def scope_of(self, pod: Pod) -> "Scope":
        spec = pod.spec
        key = msgspec.json.encode((spec.node_name, spec.node_selector, spec.affinity, spec.tolerations))
        if key not in self._scopes:
            allowed = (name for name in self._candidates(pod) if self._allows(pod, self.nodes[name]))
            self._scopes[key] = Scope(self, frozenset(allowed))
        return self._scopes[key]

    def obstacle(self, pod: Pod, node: str) -> str | None:
        """Says what keeps a new pod off the node now."""
        if pod.spec.node_name:
            return None if pod.spec.node_name == node else f"its nodeName is {pod.spec.node_name}"
        return obstacle(pod, self.nodes[node]) if self.knows_labels else None

    def _allows(self, pod: Pod, node: Node) -> bool:
        is_judged = self.knows_labels and not pod.spec.node_name
        return not is_judged or not lasting_obstacle(pod, node)

    def _candidates(self, pod: Pod) -> Collection[str]:
        """Returns a small set that has all the nodes which the pod allows."""
        if pod.spec.node_name:
            return self._with_label[_NAME, pod.spec.node_name]
        sets: list[Collection[str]] = [self.nodes]
        if self.knows_labels:
            sets += (self._with_label[label] for label in pod.spec.node_selector.items())
            if required := pod.spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution:
                sets.append({name for term in required.node_selector_terms for name in self._of_term(term)})
        return min(sets, key=len)

    def _of_term(self, term: Term) -> Collection[str]:
        listing = (wanted for wanted in (*term.match_fields, *term.match_expressions) if wanted.operator == "In")
        options = [[self._with_label[wanted.key, value] for value in wanted.values] for wanted in listing]
        return set().union(*min(options, key=lambda sets: sum(map(len, sets)))) if options else self.nodes


class Scope:
    def __init__(self, site: Site, nodes: frozenset[str]) -> None:
        self.site, self.nodes = site, nodes
        self._narrowed: dict[str, Scope] = {}
        self._samples: dict[str, list[Unit]] = {}
        self._free: dict[str, int] = {}
        self._having: dict[frozenset[str], frozenset[str]] = {}
        self.unknown = sorted(node for node in nodes if node in site.errors)

    def offering(self, name: str) -> "Scope":
        """Returns where a pod that asks for the name can go."""
        if name not in self._narrowed:
            self._narrowed[name] = Scope(self.site, self.nodes & self.site.with_name[name])
        return self._narrowed[name]

    def having(self, paths: frozenset[str]) -> frozenset[str]:
        """Returns the nodes that have hardware at all of those paths."""
        if paths not in self._having:
            sets = sorted([self.nodes, *(self.site.with_path[path] for path in paths)], key=len)
            self._having[paths] = frozenset(sets[0]).intersection(*sets[1:])
        return self._having[paths]

    def units(self, name: str) -> list[Unit]:
        known = (self.site.hardware.get(node) for node in sorted(self.offering(name).nodes))
        return [unit for node in known if node for unit in node.offers[name].units]

    def samples(self, name: str) -> list[Unit]:
        """Returns the devices behind the name, with one standing for those that nothing tells apart."""
        if name not in self._samples:
            self._samples[name] = list({_likeness(unit): unit for unit in reversed(self.units(name))}.values())
        return self._samples[name]

    def free(self, name: str) -> int:
        if name not in self._free:
            self._free[name] = sum(unit.device.free for unit in self.units(name))
        return self._free[name]


def _likeness(unit: Unit) -> object:
    device = unit.device
    if not device.interchangeable:
        return unit
    make = tuple(device.attributes.get(key) for key in ("bus", "vendor", "driver"))
    return make, device.capabilities, frozenset(path for path in unit.files if path.count("/") < 4)
