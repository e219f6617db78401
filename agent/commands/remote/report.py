"""What one agent said."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from ...cluster.objects import Pod
from ...model import names
from ...model.view import HolderView, NodeView

# On a static pod, this annotation has the UID by which the kubelet knows it.
MIRROR = "kubernetes.io/config.mirror"
View = TypeVar("View")


class Answer(Struct, Generic[View], frozen=True):
    """An agent's answer on one route. It has a `view`, or else an `error`."""

    node: str
    # The agent's pod as NAMESPACE/NAME, or its port as NODE:PORT. None where the node has no agent.
    agent: str | None = None
    view: View | None = None
    error: str | None = None

    @property
    def silent(self) -> bool:
        return bool(self.agent) and not self.view


# The answer on /devices. `status --json` prints these.
Report = Answer[NodeView]


class LeftOut(Answer[View], frozen=True):
    """A node on which no agent is meant to run. `error` says why, and is no trouble."""


class Unusable(Answer[View], frozen=True):
    """An agent that runs, but whose answer is of no use. `error` says why."""


class TooOldError(Exception):
    """The agent is of a release that does not state what the commands print."""


class _Outline(Struct):
    """A NodeView has a default for every field, so any JSON object would pass for one."""

    resources: msgspec.Raw
    troubles: list[object] | None = None


def decode(body: bytes) -> NodeView:
    """Reads /devices. Raises TooOldError, or ValueError for what is no view."""
    if msgspec.json.decode(body, type=_Outline).troubles is None:
        raise TooOldError
    return msgspec.json.decode(body, type=NodeView)


def kubelets_uid(pod: Pod) -> str:
    return pod.metadata.annotations.get(MIRROR, pod.metadata.uid)


def is_holder(pod: Pod, holder: HolderView) -> bool:
    """The name counts only where the agent has no UID, since a StatefulSet's next pod has the same name."""
    if holder.pod_uid:
        return holder.pod_uid == kubelets_uid(pod)
    return (holder.namespace, holder.pod) == (pod.metadata.namespace, pod.metadata.name)


def name_fits(name: str, globs: Iterable[str]) -> bool:
    """Whether --resource means this name, which it may give with or without the domain."""
    return any(fnmatchcase(name, glob) or fnmatchcase(names.local(name), glob) for glob in globs)
