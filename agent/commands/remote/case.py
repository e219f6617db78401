"""What `why` works from, and what it gives."""

from functools import cached_property
from typing import Literal

from msgspec import Struct

from ...cluster.objects import DeviceClass, Event, Node, Pod, ResourceClaim, amount
from ...cluster.restricted import LABEL_COMMAND
from ...cluster.verdicts import is_over_quota
from ...model.view import NodeView
from .report import Report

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
    """None unless what was said quotes the policy for restricted resources."""
    if not (command := LABEL_COMMAND.search(said)):
        return None
    text = f"{effect}: it asks for a restricted device, and its namespace lacks the label for that."
    remedy = f"Have an administrator run `{command[0]}`. Kubernetes then tries again, which can take some minutes."
    return Finding("restricted", text, remedy, (said,))


def of_refused_creation(what: str, said: str, namespace: str) -> Finding:
    """For a pod or a claim that the API server did not let a controller make."""
    if restricted := of_restriction(f"{what} cannot be made", said):
        return restricted
    if is_over_quota(said):
        remedy = f"Change the quota, or ask for what it allows. See `kubectl describe quota -n {namespace}`."
        return Finding("quota", f"{what} cannot be made: a ResourceQuota refuses it.", remedy, (said,))
    remedy = "Mend what it said: in the template, or in the policy or webhook that it names."
    return Finding("admission", f"{what} cannot be made: the API server refuses it.", remedy, (said,))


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
    def limits(self) -> dict[str, int]:
        """The extended resources that the pod needs of a node."""
        return self.pod.limits

    def allocatable(self, node: str, name: str) -> int | None:
        """What the scheduler believes. None where the Node does not list the name."""
        listed = next((each.status.allocatable for each in self.nodes if each.metadata.name == node), {})
        return amount(listed[name]) if name in listed else None
