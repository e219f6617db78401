"""Which nodes a pod may run on, by the scheduler's rules for labels and taints."""

from collections.abc import Iterable

from msgspec.structs import replace

from .objects import LabelSelector, Node, NodeSpec, Pod, Requirement, Taint, Term, Terms, Toleration

# A controller adds it a moment after the cordon.
_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
# Kubernetes sets these on a node that is new, down, short of something or cordoned. That is nobody's choice of nodes.
_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")


def obstacle(pod: Pod, node: Node, who: str = "the pod") -> str | None:
    """What keeps the pod off the node. A cordon and a node that is not ready are taints too."""
    spec = pod.spec
    if not spec.node_selector.items() <= node.metadata.labels.items():
        return f"{who}'s nodeSelector rules it out"
    required = spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
    if not selects(required, node):
        return f"{who}'s node affinity rules it out"
    taints = (*node.spec.taints, _CORDON) if node.spec.unschedulable else node.spec.taints
    for taint in taints:
        if taint.effect != "PreferNoSchedule" and not is_tolerated(taint, spec.tolerations):
            return f"{who} does not tolerate its taint {taint.key}"
    return None


def lasting_obstacle(pod: Pod, node: Node, who: str = "the pod") -> str | None:
    """What keeps the pod off the node even when that is ready and open."""
    taints = tuple(taint for taint in node.spec.taints if not taint.key.startswith(_PASSING_TAINTS))
    return obstacle(pod, replace(node, spec=NodeSpec(taints)), who)


def selects(terms: Terms | None, node: Node) -> bool:
    return not terms or any(_fits(term, node) for term in terms.node_selector_terms)


def has_labels(pod: Pod, selector: LabelSelector) -> bool:
    labels = pod.metadata.labels
    if not selector.match_labels.items() <= labels.items():
        return False
    return all(_holds(requirement, labels.get(requirement.key)) for requirement in selector.match_expressions)


def is_tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(_tolerates(toleration, taint) for toleration in tolerations)


def _fits(term: Term, node: Node) -> bool:
    results = [_holds(wanted, node.metadata.labels.get(wanted.key)) for wanted in term.match_expressions]
    # The name is the only field that a term can test.
    results += [_holds(wanted, node.metadata.name) for wanted in term.match_fields]
    return bool(results) and all(results)


def _holds(requirement: Requirement, value: str | None) -> bool:
    operator, values = requirement.operator, requirement.values
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        has, bound = int(value or ""), int(values[0])
    except (ValueError, IndexError):
        return False
    return has > bound if operator == "Gt" else has < bound


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("Gt", "Lt"):
        return _holds(Requirement(taint.key, toleration.operator, (toleration.value,)), taint.value)
    return toleration.operator == "Exists" or toleration.value == taint.value
