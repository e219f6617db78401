"""What `why` works from, and what it gives."""

from functools import cached_property
from typing import Literal

from msgspec import Struct

from ...cluster.objects import DeviceClass, Event, Node, Pod, ResourceClaim, amount
from ...cluster.restricted import LABEL_COMMAND
from ...cluster.verdicts import is_over_quota
from ...model.view import DeviceView, HolderView, NodeView
from .report import Report, is_holder
from .spelling import Vocabulary

# `why --json` prints these, and docs/commands.md explains each.
Cause = Literal[
    "mistyped",
    "unknown-name",
    "no-capability",
    "not-exposed",
    "skipped",
    "unhealthy",
    "full",
    "cordoned",
    "too-many",
    "starting",
    "no-slots-line",
    "no-counter",
    "placement",
    "split",
    "claim",
    "refused",
    "restart",
    "replugged",
    "permission",
    "given-twice",
    "quota",
    "restricted",
    "admission",
    "no-answer",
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

    @cached_property
    def views(self) -> list[NodeView]:
        return [report.view for report in self.reports if report.view]

    @cached_property
    def views_here(self) -> list[NodeView]:
        """The views of the pod's node."""
        return [report.view for report in self.reports if report.view and report.node == self.pod.spec.node_name]

    @cached_property
    def silent_here(self) -> list[Report]:
        return [report for report in self.reports if report.silent and report.node == self.pod.spec.node_name]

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

    def allocatable(self, node: str, name: str) -> int | None:
        """Returns what the scheduler believes, or None where the Node does not list the name."""
        listed = next((known.status.allocatable for known in self.nodes if known.metadata.name == node), {})
        return amount(listed[name]) if name in listed else None
