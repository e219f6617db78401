"""Agents that do not run on the config which the cluster has for them: it has yet to reach them, or they reject it."""

import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ....model.text import some
from ..agents import Fleet, Plugin
from ..kubectl import ClusterError, Kubectl
from ..report import Report
from ..terminal import at_most
from .case import Case, Finding, Lag

# Another config could end each of these.
_OF_THE_CONFIG = frozenset(
    {"mistyped", "unknown-name", "removed", "no-probe", "no-capability", "not-exposed", "no-counter"}
    | {"skipped", "full", "too-many"}
)


class _ConfigMap(Struct, frozen=True):
    data: dict[str, str] = {}


class _Source(Struct, frozen=True):
    """Where an agent's config file comes from."""

    namespace: str
    config_map: str
    key: str
    # The kubelet never updates a file that is mounted by subPath.
    is_updated: bool


def find(kubectl: Kubectl, fleet: Fleet, reports: Sequence[Report]) -> tuple[Lag, ...]:
    """Compares each agent's file with its ConfigMap, where the user may read that."""
    digests = {report.agent: report.view.config_digest for report in reports if report.view}
    by_source = defaultdict(list)
    for pod in fleet.pods:
        if digests.get(pod.title) and (source := _source_of(pod)):
            by_source[source].append(pod)
    lags = list(_of_rollouts(fleet))
    for source, pods in by_source.items():
        wanted = _digest_of(kubectl, source)
        if behind := [pod for pod in pods if wanted and digests[pod.title] != wanted]:
            what = f"has yet to load the changed ConfigMap {source.namespace}/{source.config_map}"
            lags.append(Lag(_nodes_of(behind), what, _remedy(source, behind, wanted)))
    return tuple(lags)


def _source_of(pod: Plugin) -> _Source | None:
    config_maps = {volume.name: volume.config_map.name for volume in pod.spec.volumes if volume.config_map}
    for container in pod.spec.containers:
        path = container.setting("config")
        folder, file = posixpath.split(path)
        for mount in container.volume_mounts:
            if mount.name in config_maps and mount.mount_path.rstrip("/") == (path if mount.sub_path else folder):
                return _Source(
                    pod.metadata.namespace, config_maps[mount.name], mount.sub_path or file, not mount.sub_path
                )
    return None


def _digest_of(kubectl: Kubectl, source: _Source) -> str:
    arguments = "configmap", source.config_map, f"--namespace={source.namespace}", "--output=json"
    try:
        text = kubectl.get(_ConfigMap, *arguments, quiet=True).data.get(source.key)
    except ClusterError:
        return ""
    return hashlib.sha256(text.encode()).hexdigest() if text else ""


def _remedy(source: _Source, pods: Sequence[Plugin], digest: str) -> str:
    name = pods[0].metadata.labels.get("app.kubernetes.io/name")
    chosen = f"-l app.kubernetes.io/name={name}" if name else " ".join(pod.metadata.name for pod in pods)
    which = f"pods -n {source.namespace} {chosen}"
    if not source.is_updated:
        return f"A file that is mounted by subPath never changes, so replace the agents: kubectl delete {which}"
    # Any change to a pod makes the kubelet bring its volumes up to date.
    command = f"kubectl annotate {which} --overwrite device-agent/config={digest[:8]}"
    return f"Wait a minute or two for the kubelet to bring the file, or hasten that: {command}"


def _of_rollouts(fleet: Fleet) -> Iterator[Lag]:
    """Values that change the agents' flags, mounts or rights take new pods."""
    for daemon_set in fleet.daemon_sets:
        about = daemon_set.metadata
        own = [pod for pod in fleet.pods if pod.controller and pod.controller.uid == about.uid]
        newest = about.annotations.get("deprecated.daemonset.template.generation")
        if old := [pod for pod in own if newest and pod.metadata.labels.get("pod-template-generation") != newest]:
            remedy = f"Wait for the new agents: kubectl rollout status -n {about.namespace} daemonset/{about.name}"
            yield Lag(_nodes_of(old), "has yet to be replaced, since its DaemonSet has changed", remedy)


def _nodes_of(pods: Sequence[Plugin]) -> tuple[str, ...]:
    return tuple(sorted(pod.spec.node_name for pod in pods))


def explained(case: Case, findings: list[Finding]) -> list[Finding]:
    """Advice to edit the config is wrong where the user has done so, and the agents do not run on that yet."""
    doubtful = [finding for finding in findings if finding.cause in _OF_THE_CONFIG]
    if not doubtful:
        return findings
    lags = [lag for lag in case.lags if any(map(case.may_run_on, lag.nodes))]
    if not lags:
        return [*_of_rejection(case), *findings]
    lines = [f"the agent on {some(lag.nodes)} {lag.what}" for lag in lags]
    for finding in doubtful:
        lines += (f"by the old values: {finding.text}", *finding.details)
    text = "The agents' values have changed, and are not in force yet."
    lagging = Finding("config-pending", text, lags[-1].remedy, tuple(lines))
    return [lagging, *(finding for finding in findings if finding not in doubtful)]


def _of_rejection(case: Case) -> Iterator[Finding]:
    by_error = defaultdict(list)
    for report in case.reports:
        if report.view and report.view.config_error and case.may_run_on(report.node):
            by_error[report.view.config_error].append(report.node)
    if by_error:
        lines = at_most(3, [f"{some(nodes)}: {error}" for error, nodes in by_error.items()])
        text = "The agents have rejected their changed config, so what follows is about the last good one."
        yield Finding("config-rejected", text, "Correct the config. The agents then load it by themselves.", lines)
