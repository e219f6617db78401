"""An object that has a pod's template, from the cluster or from a manifest. No I/O."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ....cluster.objects import Metadata, Pod
from .. import SHORT_KINDS
from ..host_mounts import HostMount, host_mounts
from ..owners import Key, owner_key

Document = dict[str, Any]
# The keys that lead to the pod's template in each kind.
_TEMPLATES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"), ("spec", "template")),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    "Pod": (),
}


class _RollingUpdate(Struct, frozen=True, rename="camel"):
    # The defaults are a Deployment's for the first, and a DaemonSet's for the second.
    max_unavailable: int | str = "25%"
    max_surge: int | str = 0


class _Strategy(Struct, frozen=True, rename="camel"):
    type: str = "RollingUpdate"
    rolling_update: _RollingUpdate = _RollingUpdate()


class Rollout(Struct, frozen=True, rename="camel"):
    """The workload's own spec."""

    replicas: int = 1
    strategy: _Strategy = _Strategy()
    update_strategy: _Strategy = _Strategy()


class Workload(Struct, frozen=True, dict=True):
    document: Document
    kind: str
    # As its template would make it, but with the workload's own metadata.
    pod: Pod
    rollout: Rollout

    @property
    def metadata(self) -> Metadata:
        return self.pod.metadata

    @property
    def key(self) -> Key:
        return self.metadata.namespace, self.kind, self.metadata.name

    @property
    def title(self) -> str:
        return f"{SHORT_KINDS.get(self.kind, self.kind.lower())}/{self.metadata.name}"

    @cached_property
    def mounts(self) -> list[HostMount]:
        """A device plugin, such as the agent, must see the host's devices, so its mounts do not count."""
        return [] if self.pod.is_plugin else host_mounts(self.pod.spec)

    @property
    def replicas(self) -> int:
        """How many pods it runs at once. One that is scaled to zero is converted for its next start."""
        return max(self.rollout.replicas, 1)

    @property
    def operator(self) -> str:
        """The object whose controller would undo a patch."""
        owner = self.pod.controller
        return f"{owner.kind} {owner.name}" if owner else ""

    @property
    def manager(self) -> str:
        """What would undo a patch at its next upgrade or sync."""
        marks = self.metadata.labels | self.metadata.annotations
        if release := marks.get("meta.helm.sh/release-name"):
            return f"the Helm release {release}"
        if tracked := marks.get("argocd.argoproj.io/tracking-id") or marks.get("argocd.argoproj.io/instance"):
            return f"the Argo CD application {tracked.partition(':')[0]}"
        if kustomization := marks.get("kustomize.toolkit.fluxcd.io/name"):
            return f"the Flux Kustomization {kustomization}"
        tool = marks.get("app.kubernetes.io/managed-by", "")
        return "a Helm chart" if tool == "Helm" or "helm.sh/chart" in marks else tool


def template_of(document: Any) -> Document | None:
    """Returns None for any other kind, also for a custom one that shares a name with Kubernetes' own."""
    if not isinstance(document, dict) or (keys := _TEMPLATES.get(str(document.get("kind")))) is None:
        return None
    if "." in str(document.get("apiVersion")):
        return None
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else None


def workload_of(document: Any, namespace: str) -> Workload | None:
    """`namespace` is for a manifest that names none. Raises ValueError for what the API server would refuse."""
    if (template := template_of(document)) is None:
        return None
    whole = _without_nulls(document)
    metadata = msgspec.convert(whole.get("metadata", {}), Metadata)
    metadata = replace(metadata, namespace=metadata.namespace or namespace)
    pod = msgspec.convert(_without_nulls({"spec": template.get("spec"), "status": template.get("status")}), Pod)
    pod = replace(pod, metadata=metadata)
    if not pod.spec.containers or len({container.name for container in pod.containers}) < len(pod.containers):
        raise ValueError("it needs at least one container, each with a name of its own")
    for name, units in (limit for container in pod.containers for limit in container.resources.limits.items()):
        if "/" in name and not re.fullmatch(r"[0-9]+(\.[0-9]+)?([mkKMGTPE]i?|e[0-9])?", str(units)):
            raise ValueError(f"the limit {name} is {units!r}, and must be a number")
    return Workload(document, document["kind"], pod, msgspec.convert(whole["spec"], Rollout))


def _without_nulls(value: Any) -> Any:
    """Charts leave keys with no value, which Kubernetes takes as absent."""
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [_without_nulls(inner) for inner in value if inner is not None] if isinstance(value, list) else value


def by_owner(pods: Iterable[Workload]) -> dict[Key, list[Workload]]:
    """Leaves out the pods that have ended."""
    owned: dict[Key, list[Workload]] = {}
    for pod in pods:
        if not pod.pod.ended:
            owned.setdefault(owner_key(pod.pod), []).append(pod)
    return owned
