"""A pod that waits for a device which another pod of its own workload holds.

The usual advice for a full device would do harm here: a higher `count` lets two copies of a program open one stick.
"""

import json
from collections.abc import Iterable

from msgspec.structs import replace

from ....cluster.objects import Pod
from ....model.text import some
from ....model.view import HolderView
from ..owners import owner_key
from .case import Case, Finding

_RECREATE = {"strategy": {"type": "Recreate", "rollingUpdate": None}}
_NO_SURGE = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}


def explained(case: Case, full: Finding, holders: Iterable[HolderView]) -> Finding:
    """`holders` have the slots that the pod could use. Returns `full` itself where none is of the pod's workload."""
    pod = case.pod
    holding = [case.pod_of(holder) for holder in holders]
    own = [other for other in holding if other and owner_key(other) == owner_key(pod)]
    if not own:
        return full
    _, kind, name = owner_key(pod)
    if ending := [other.title for other in own if other.metadata.deletion_timestamp]:
        text = f"The pod waits for its device until {some(ending)}, of the same {kind}, has ended."
        remedy = "Wait. If that pod stays Terminating, look at its finalizers and its node."
        return Finding("rollout", text, remedy, full.details)
    if old := [other.title for other in own if _revision_of(other) != _revision_of(pod) and _can_surge(kind)]:
        text = (
            f"The pod waits for a device that its own old pod holds: {some(old)}. "
            "A rolling update ends the old pod only once the new one runs."
        )
        return Finding("rollout", text, _end_the_old_first(case, kind, name), full.details)
    if len(own) < len(holding):
        return full
    remedy = f"The holders are pods of the same {kind}, so run fewer at once, or add a device."
    return replace(full, remedy=f"{remedy} Raise the resource's `count` only if they can share one.")


def _revision_of(pod: Pod) -> str:
    labels = pod.metadata.labels
    return labels.get("pod-template-hash") or labels.get("controller-revision-hash", "")


def _can_surge(kind: str) -> bool:
    """A StatefulSet always ends a pod before it makes its successor, so its pods wait only for each other."""
    return kind in ("Deployment", "DaemonSet")


def _end_the_old_first(case: Case, kind: str, name: str) -> str:
    pod = case.pod
    siblings = [other for other in case.neighbours if owner_key(other) == owner_key(pod)]
    running = [other for other in siblings if other.spec.node_name and not other.ended]
    spec: object
    if kind == "DaemonSet":
        setting, spec = "maxSurge: 0", {"updateStrategy": _NO_SURGE}
    elif len(running) > 1:
        # Recreate would stop all the replicas at once.
        setting, spec = "maxSurge: 0 and maxUnavailable: 1", {"strategy": _NO_SURGE}
    else:
        setting, spec = "the strategy Recreate", _RECREATE
    patch = json.dumps({"spec": spec}, separators=(",", ":"))
    command = f"kubectl patch {kind.lower()} -n {pod.metadata.namespace} {name} -p '{patch}'"
    return f"Have the old pod end first, by {setting}. Put that in the {kind}'s manifest or chart, or run: {command}"
