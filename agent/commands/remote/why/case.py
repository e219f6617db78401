"""What `why` works from, and what it gives."""

from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ....cluster.objects import DeviceClass, Event, Node, Pod, ResourceClaim, amount
from ....cluster.placement import obstacle
from ....cluster.restricted import LABEL_COMMAND
from ....cluster.verdicts import is_over_quota
from ....model.view import DeviceView, HolderView, NodeView
from ..report import Report, is_holder
from .spelling import Vocabulary

# `why --json` prints these, and docs/commands.md explains each.
Cause = Literal[
    "mistyped",
    "unknown-name",
    "removed",
    "config-pending",
    "config-rejected",
    "no-probe",
    "no-capability",
    "not-exposed",
    "skipped",
    "unhealthy",
    "elsewhere",
    "away",
    "full",
    "rollout",
    "cordoned",
    "too-many",
    "starting",
    "held-up",
    "no-slots-line",
    "no-counter",
    "placement",
    "split",
    "claim",
    "refused",
    "restart",
    "replugged",
    "permission",
    "host-path",
    "given-twice",
    "quota",
    "restricted",
    "admission",
    "no-answer",
    "unknown",
    "not-ours",
    "none",
]


class Finding(Struct, frozen=True):
    cause: Cause
    text: str
    remedy: str = ""
    # The evidence, a line for each piece.
    details: tuple[str, ...] = ()
    # Which of a controller's pods it is about.
    pods: tuple[str, ...] = ()


def of_restriction(effect: str, said: str) -> Finding | None:
    """Returns None unless what was said quotes the policy for restricted resources."""
    if not (command := LABEL_COMMAND.search(said)):
        return None
    text = f"{effect}: it asks for a restricted device, and its namespace lacks the label for that."
    remedy = f"Have an administrator run `{command[0]}`. Kubernetes then tries again, which can take some minutes."
    return Finding("restricted", text, remedy, (said,))


def of_refused_creation(what: str, said: str, namespace: str) -> Finding:
    """Explains a pod or a claim that the API server did not let a controller make."""
    if restricted := of_restriction(f"{what} cannot be made", said):
        return restricted
    if is_over_quota(said):
        remedy = f"Change the quota, or ask for what it allows. See `kubectl describe quota -n {namespace}`."
        return Finding("quota", f"{what} cannot be made: a ResourceQuota refuses it.", remedy, (said,))
    remedy = "Mend what it said: in the template, or in the policy or webhook that it names."
    return Finding("admission", f"{what} cannot be made: the API server refuses it.", remedy, (said,))


class Hold(Struct, frozen=True):
    """A device that the pod holds."""

    view: NodeView
    device: DeviceView
    # The pod's own, one for each slot.
    holders: tuple[HolderView, ...]

    def waits(self, pod: Pod) -> tuple[str, ...]:
        """Returns a line for each reason why --heal leaves the pod as it is."""
        own = (wait for wait in self.view.waits if wait.pod_uid == pod.metadata.uid)
        return tuple(
            f"--heal leaves the pod: {wait.reason}" for wait in own if (wait.resource, wait.id) == self.device.key
        )


class Lag(Struct, frozen=True):
    """Agents that have yet to take on changed values."""

    nodes: tuple[str, ...]
    # It follows "the agent on NODE".
    what: str
    remedy: str


class Case(Struct, frozen=True, dict=True):
    pod: Pod
    reports: tuple[Report, ...]
    # Empty where the user may not list them.
    nodes: tuple[Node, ...] = ()
    # The pod's, oldest first.
    events: tuple[Event, ...] = ()
    # Those of the pod's namespace. These two are None where they cannot be read.
    claims: tuple[ResourceClaim, ...] | None = ()
    classes: tuple[DeviceClass, ...] | None = None
    # The other pods of its node, or of its namespace while it has no node. Empty where the user may not list them.
    neighbours: tuple[Pod, ...] = ()
    lags: tuple[Lag, ...] = ()
    # In seconds since 1970.
    now: float = 0

    def about(self, pod: Pod, events: tuple[Event, ...], neighbours: tuple[Pod, ...]) -> "Case":
        """Returns the case of another pod. What holds for the whole cluster is worked out once for all of them."""
        other = replace(self, pod=pod, events=events, neighbours=neighbours)
        shared = "views", "silent", "vocabulary", "_reports_by_node", "_allocatable"
        vars(other).update({name: getattr(self, name) for name in shared})
        return other

    @cached_property
    def views(self) -> list[NodeView]:
        return [report.view for report in self.reports if report.view]

    @cached_property
    def views_here(self) -> list[NodeView]:
        """The views of the pod's node."""
        return [report.view for report in self.reports_of(self.pod.spec.node_name) if report.view]

    @cached_property
    def silent(self) -> list[Report]:
        return [report for report in self.reports if report.silent]

    @cached_property
    def silent_here(self) -> list[Report]:
        return [report for report in self.reports_of(self.pod.spec.node_name) if report.silent]

    @cached_property
    def barred(self) -> dict[str, str]:
        """The nodes on which the scheduler would not put the pod, each with the reason."""
        obstacles = {node.metadata.name: obstacle(self.pod, node) for node in self.nodes}
        return {node: why for node, why in obstacles.items() if why}

    @cached_property
    def own_labels(self) -> list[str]:
        """The labels by which the pod selects its node, and that the agents would set."""
        spec = self.pod.spec
        required = spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
        terms = required.node_selector_terms if required else ()
        keys = (
            wanted.key for term in terms for wanted in term.match_expressions if wanted.operator in ("In", "Exists")
        )
        return [key for key in (*spec.node_selector, *keys) if self.is_ours(key)]

    @cached_property
    def holds(self) -> list[Hold]:
        found = []
        for view in self.views_here:
            for device in view.devices:
                if holders := tuple(holder for holder in device.claims if is_holder(self.pod, holder)):
                    found.append(Hold(view, device, holders))
        return found

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.views)

    @cached_property
    def _reports_by_node(self) -> dict[str, list[Report]]:
        by_node: dict[str, list[Report]] = {}
        for report in self.reports:
            by_node.setdefault(report.node, []).append(report)
        return by_node

    @cached_property
    def _allocatable(self) -> dict[str, dict[str, str | int]]:
        return {node.metadata.name: node.status.allocatable for node in self.nodes}

    @cached_property
    def _neighbours_by_title(self) -> dict[str, Pod]:
        return {pod.title: pod for pod in self.neighbours}

    def reports_of(self, node: str) -> list[Report]:
        return self._reports_by_node.get(node, [])

    def is_ours(self, name: str) -> bool:
        """Whether some agent has the name, or would have it with other hardware."""
        return self.vocabulary.knows(name) or bool(self.vocabulary.parent_of(name))

    def may_run_on(self, node: str) -> bool:
        return node == self.pod.spec.node_name if self.pod.spec.node_name else node not in self.barred

    def pod_of(self, holder: HolderView) -> Pod | None:
        pod = self._neighbours_by_title.get(holder.title)
        return pod if pod and is_holder(pod, holder) else None

    def allocatable(self, node: str, name: str) -> int | None:
        """Returns what the scheduler believes, or None where the Node does not list the name."""
        listed = self._allocatable.get(node, {})
        return amount(listed[name]) if name in listed else None
