"""`drain`: cordons a device, evicts its holders as `kubectl drain` would, and waits for them to go.

A holder's ID stays on the kubelet's list, or a reboot would cost the pod its place. But once the pod has gone, the
scheduler would send its successor to that ID, only to be refused. So while a drain runs, the agent lists no such ID.
"""

import json
import math
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct

from ...cluster import objects
from ...cordons.annotations import CORDON, DRAIN
from ...model.view import HolderView, NodeView
from .cordon import Target, confirm, find, mark, say, warn
from .kubectl import ClusterError
from .report import some

# The kubelet reports every 10 s.
_REPORT = 15
_RETRY = 5
# In kubectl's words: a budget's refusal, a pod whose name has passed to another, and a namespace that deletes its pods.
_PASSING_REFUSALS = ("(TooManyRequests)", "(Conflict)", "because it is being terminated")


class _Pod(objects.Pod, frozen=True):
    @property
    def is_static(self) -> bool:
        return "kubernetes.io/config.mirror" in self.metadata.annotations

    @property
    def is_daemon(self) -> bool:
        return bool(self.controller and self.controller.kind == "DaemonSet")


class _Plan(Struct, frozen=True):
    evicted: list[_Pod]
    # Each with why it stays.
    ignored: list[str]
    # Each with the flag that overrides it.
    obstacles: list[str]


def drain(target: Target, options: Namespace) -> None:
    deadline = time.monotonic() + (options.give_up or math.inf)
    key, hardware = find(target, options.device)
    mark(target, key, hardware, draining=True)
    try:
        confirm(target, key, hardware, draining=True)
        _empty(target, key, options, deadline)
    finally:
        target.annotate({DRAIN + key: None})
    say(f"{target.name}: drained {hardware.name}")


def _empty(target: Target, key: str, options: Namespace, deadline: float) -> None:
    told: set[str] = set()
    # By UID: when each pod is to be asked for next. And the pods that were waited for, by the same.
    due: dict[str, float] = {}
    seen: dict[str, _Pod] = {}

    def tell(how: Callable[[str], None], text: str) -> None:
        if text not in told:
            told.add(text)
            how(text)

    while True:
        holders = _holders(target, key)
        plan = _plan([pod for pod in _pods_on(target) if pod.metadata.uid in seen or _holds(pod, holders)], options)
        if plan.obstacles:
            raise ClusterError(f"cannot evict {some(plan.obstacles, 10)}. The device stays cordoned")
        for text in plan.ignored:
            tell(warn, text)
        if plan.evicted and not seen:
            _within(_REPORT, deadline, lambda: _scheduler_knows(target, key))
        if CORDON + key not in target.node().metadata.annotations:
            raise ClusterError("the device was uncordoned meanwhile, so no more pods are evicted")
        seen |= {pod.metadata.uid: pod for pod in plan.evicted}
        # An agent that is silent, or cannot ask the kubelet, may know of more.
        is_sure = target.views and all(view.holders_known for view in target.views)
        if not plan.evicted and is_sure and all(each.pod or each.pod_uid for each in holders):
            break
        for pod in plan.evicted:
            if not pod.metadata.deletion_timestamp and due.get(pod.metadata.uid, 0) <= time.monotonic():
                refusal = _evict(target, pod, options.grace_period)
                due[pod.metadata.uid] = time.monotonic() + _RETRY if refusal else math.inf
                tell(say, f"cannot evict {pod} yet, and will try again: {refusal}" if refusal else f"evicting {pod}")
        if not plan.evicted:
            tell(say, "waiting for the agent to say who holds the device")
        if time.monotonic() > deadline:
            left = some(map(str, plan.evicted), 10) or "its agent"
            raise ClusterError(f"gave up after {options.give_up:g} s, waiting for {left}. The device stays cordoned")
        time.sleep(1)
        target.look()

    def is_released() -> bool:
        target.look()
        return not any(_holds(pod, _holders(target, key)) for pod in seen.values())

    # Or the agent would list their IDs again for a moment.
    if seen:
        _within(_REPORT, deadline, is_released)


def _pods_on(target: Target) -> Sequence[_Pod]:
    return target.kubectl.items(_Pod, "/api/v1/pods", fieldSelector=f"spec.nodeName={target.name}")


def _holders(target: Target, key: str) -> list[HolderView]:
    return [holder for device in target.devices(key) for holder in device.claims]


def _holds(pod: _Pod, holders: Sequence[HolderView]) -> bool:
    """A StatefulSet's next pod has the same name. The kubelet has a UID of its own for a static pod."""
    about = pod.metadata
    return any(
        each.pod_uid == about.uid
        or ((pod.is_static or not each.pod_uid) and (each.namespace, each.pod) == (about.namespace, about.name))
        for each in holders
    )


def _plan(pods: Sequence[_Pod], options: Namespace) -> _Plan:
    plan = _Plan([], [], [])
    for pod in pods:
        if pod.ended:
            continue
        if pod.is_static:
            plan.ignored.append(f"{pod} keeps the device: it is a static pod, which only its node can end")
        elif pod.is_daemon and options.ignore_daemonsets:
            plan.ignored.append(f"{pod} keeps the device: it belongs to a DaemonSet")
        elif pod.is_daemon:
            plan.obstacles.append(f"{pod}, which belongs to a DaemonSet (--ignore-daemonsets leaves it)")
        else:
            plan.evicted.append(pod)
            if not pod.controller and not options.force:
                plan.obstacles.append(f"{pod}, which no controller would replace (--force evicts it)")
            if any(volume.empty_dir is not None for volume in pod.spec.volumes) and not options.delete_emptydir_data:
                plan.obstacles.append(f"{pod}, whose emptyDir would be lost (--delete-emptydir-data evicts it)")
    return plan


def _scheduler_knows(target: Target, key: str) -> bool:
    """Whether the Node offers no more of the holders' names than its other devices have."""
    allocatable = target.node().status.allocatable
    for view in target.views:
        names = {holder.resource for device in view.devices if key in device.cordons for holder in device.claims}
        listed = _listed(view, key)
        amounts = {name: str(allocatable.get(name, 0)) for name in names}
        # A thousand is written as 1k. Among so many, one ID does not matter.
        if any(amount.isdecimal() and int(amount) > listed[name] for name, amount in amounts.items()):
            return False
    return True


def _listed(view: NodeView, key: str) -> Counter[str]:
    held = {(each.resource, each.id) for device in view.devices if key not in device.cordons for each in device.claims}
    return Counter({each.name: each.free for each in view.resources}) + Counter(name for name, _ in held)


def _within(seconds: float, deadline: float, condition: Callable[[], bool]) -> None:
    """For what only spares a successor a refusal, and so is not worth failing for."""
    end = min(deadline, time.monotonic() + seconds)
    while not condition() and time.monotonic() < end:
        time.sleep(0.5)


def _evict(target: Target, pod: _Pod, grace_period: int) -> str:
    """Returns a refusal that may pass, such as a PodDisruptionBudget's. Raises ClusterError for any other."""
    about = pod.metadata
    how = {"preconditions": {"uid": about.uid}} | ({"gracePeriodSeconds": grace_period} if grace_period >= 0 else {})
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": about.name, "namespace": about.namespace},
        "deleteOptions": how,
    }
    error = target.kubectl.write("create", "--raw", f"{pod.path}/eviction", "-f", "-", body=json.dumps(eviction))
    if "(NotFound)" in error:
        if all(other.metadata.uid != about.uid for other in _pods_on(target)):
            return ""
        error += "; yet the pod is there. Where the server's URL has a path, use kubectl 1.34 or later"
    if error and not any(refusal in error for refusal in _PASSING_REFUSALS):
        raise ClusterError(f"cannot evict {pod}: {error}. The device stays cordoned")
    return error
