"""Fetches what `why` must know of a pod or a controller."""

import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgspec.structs import replace

from ....cluster.objects import Controller, DeviceClass, Event, Items, Pod, ResourceClaim, Stored
from ....model.text import some
from .. import SHORT_KINDS, gather, holders, kind_of
from ..agents import as_selector
from ..kubectl import DRA, ClusterError, Kubectl
from ..report import decode
from . import config_lag
from .case import Case
from .controllers import Workload

# What `why` takes, with kubectl's short names.
_KINDS = {"Pod": "po", **SHORT_KINDS, "ReplicaSet": "rs", "Job": "job"}
# These make their pods by way of other controllers.
_CHILDREN = {"Deployment": "/apis/apps/v1{}/replicasets", "CronJob": "/apis/batch/v1{}/jobs"}
# Only the managed fields tell whether a pod's template names its node.
_WHOLE = ("--output=json", "--show-managed-fields")
_Stored = TypeVar("_Stored", bound=Stored)


def subject(kubectl: Kubectl, options: Namespace) -> Case | Workload:
    """Fetches the pod or the controller that `why` is asked about, with all that its diagnosis needs."""
    spelled, slash, name = options.pod.partition("/")
    if not slash:
        spelled, name = "pod", spelled
    kind = kind_of(spelled, _KINDS)
    if not kind or not name or name.startswith("-") or "/" in name:
        raise ClusterError(
            f"expected a pod's name or KIND/NAME, got {options.pod!r}; "
            f"the kinds are {some(map(str.lower, _KINDS), 10)}; give the namespace with -n"
        )
    namespace = [f"--namespace={options.namespace}"] if options.namespace else []
    if kind != "Pod":
        return _workload(kubectl, options, kind, kubectl.get(Controller, spelled, name, *namespace, "--output=json"))
    pod = kubectl.get(Pod, "pod", name, *namespace, *_WHOLE)
    path, own = f"/api/v1/namespaces/{pod.metadata.namespace}/events", f"involvedObject.uid={pod.metadata.uid}"
    with ThreadPoolExecutor() as threads:
        events = threads.submit(kubectl.items_if_allowed, Event, path, fieldSelector=own)
        neighbours = threads.submit(_neighbours, kubectl, [pod])
        common = _surroundings(kubectl, options, [pod])
        return common.about(pod, events.result() or (), neighbours.result()[0])


def _neighbours(kubectl: Kubectl, pods: Sequence[Pod]) -> list[tuple[Pod, ...]]:
    """Returns each pod's, as in `Case`. The pods share a namespace."""
    by_node = defaultdict(list)
    for other in holders.pods_on(kubectl, {pod.spec.node_name for pod in pods} - {""}):
        by_node[other.spec.node_name].append(other)
    if any(not pod.spec.node_name for pod in pods):
        path = f"/api/v1/namespaces/{pods[0].metadata.namespace}/pods"
        by_node[""] = list(kubectl.items_if_allowed(Pod, path) or ())
    return [tuple(other for other in by_node[pod.spec.node_name] if other.title != pod.title) for pod in pods]


def _surroundings(kubectl: Kubectl, options: Namespace, pods: Sequence[Pod]) -> Case:
    """Returns the first pod's case, but for its events and neighbours. It holds for the other pods too."""
    read = kubectl.items_if_allowed
    path = f"{DRA}/namespaces/{pods[0].metadata.namespace}/resourceclaims"
    with ThreadPoolExecutor() as threads:
        classes = threads.submit(read, DeviceClass, f"{DRA}/deviceclasses")
        claims = read(ResourceClaim, path) if any(pod.spec.resource_claims for pod in pods) else ()
        answers, fleet = gather.ask_fleet(kubectl, options, (), "devices", decode)
        lags = threads.submit(config_lag.find, kubectl, fleet, answers)
        named = tuple(map(gather.with_absent, holders.named(kubectl, answers)))
        return Case(pods[0], named, fleet.nodes, (), claims, classes.result(), lags=lags.result(), now=time.time())


def _workload(kubectl: Kubectl, options: Namespace, kind: str, controller: Controller) -> Workload:
    home = f"/namespaces/{controller.metadata.namespace}"
    labels = as_selector(controller.spec.selector)
    children: tuple[Controller, ...] = ()
    if kind in _CHILDREN:
        listed = kubectl.items(Controller, _CHILDREN[kind].format(home), labelSelector=labels)
        children = _owned(listed, [controller])
    chosen = f"--namespace={controller.metadata.namespace}", f"--selector={labels}"
    pods = _owned(kubectl.get(Items[Pod], "pods", *chosen, *_WHOLE).items or (), [controller, *children])
    events = kubectl.items_if_allowed(Event, f"/api/v1{home}/events") or ()
    template = (controller.spec.job_template or controller).spec.template
    template = replace(template, metadata=controller.metadata)
    try:
        common = _surroundings(kubectl, options, [template, *pods])
    except ClusterError:
        if pods:
            raise
        # A refusal needs no agent to explain it, and the pods that are refused may be the agents' own.
        common = Case(template, ())
    cases, by_object = [], defaultdict(list)
    for event in events:
        by_object[event.involved_object.uid].append(event)
    for pod, neighbours in zip(pods, _neighbours(kubectl, pods), strict=True):
        cases.append(common.about(pod, tuple(by_object[pod.metadata.uid]), neighbours))
    return Workload(controller, children, tuple(cases), common, events)


def _owned(objects: Sequence[_Stored], owners: Sequence[Controller]) -> tuple[_Stored, ...]:
    """Labels alone can fit another controller's."""
    uids = {owner.metadata.uid for owner in owners}
    return tuple(child for child in objects if any(owner.uid in uids for owner in child.metadata.owner_references))
