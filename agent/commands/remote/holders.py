"""Names the holders that an agent knows only by their UID, as one without the kubelet's pod-resources folder does."""

from collections.abc import Mapping, Set

from msgspec.structs import replace

from ...cluster.objects import Metadata, Pod
from ...model.view import HolderView, NodeView
from .kubectl import Kubectl
from .report import Report, kubelets_uid


def pods_on(kubectl: Kubectl, nodes: Set[str]) -> tuple[Pod, ...]:
    """For several nodes, it returns the pods of all. It returns none where the user may not list every namespace."""
    query = {"fieldSelector": f"spec.nodeName={min(nodes)}"} if len(nodes) == 1 else {}
    return (kubectl.items_if_allowed(Pod, "/api/v1/pods", **query) or ()) if nodes else ()


def named(kubectl: Kubectl, reports: list[Report]) -> list[Report]:
    nodes = {report.node for report in reports if report.view and _lacks_names(report.view)}
    if not nodes:
        return reports
    pods = {kubelets_uid(pod): pod.metadata for pod in pods_on(kubectl, nodes)}
    return [replace(report, view=_with_names(report.view, pods)) if report.view else report for report in reports]


def _lacks_names(view: NodeView) -> bool:
    holders = (holder for device in view.devices for holder in device.claims)
    return not view.holders_known and any(holder.pod_uid and not holder.pod for holder in holders)


def _with_names(view: NodeView, pods: Mapping[str, Metadata]) -> NodeView:
    def with_name(holder: HolderView) -> HolderView:
        pod = pods.get(holder.pod_uid or "")
        return replace(holder, namespace=pod.namespace, pod=pod.name) if pod else holder

    devices = (replace(device, claims=tuple(map(with_name, device.claims))) for device in view.devices)
    return replace(view, devices=tuple(devices))
