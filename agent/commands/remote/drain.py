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

from ...cluster.objects import Pod
from ...cordons.annotations import CORDON, DRAIN
from ...model.text import some
from ...model.view import HolderView, NodeView
from .cordon import Target, wait_until
from .kubectl import ClusterError, Kubectl
from .report import MIRROR, is_holder
from .terminal import say, warn

# The kubelet reports every 10 s.
_REPORT = 15
_RETRY = 5
# In kubectl's words: a budget's refusal, a pod whose name has passed to another, and a namespace that deletes its pods.
_PASSING_REFUSALS = ("(TooManyRequests)", "(Conflict)", "because it is being terminated")


def drain(kubectl: Kubectl, options: Namespace) -> None:
    deadline = time.monotonic() + (options.give_up or math.inf)
    target = Target(kubectl, options)
    key, hardware = target.begin_cordon(draining=True)
    try:
        target.confirm_cordon(key, hardware, draining=True)
        _empty(target, key, options, deadline)
    finally:
        target.annotate({DRAIN + key: None})
    say(f"{target.name}: drained {hardware.name}")


def _empty(target: Target, key: str, options: Namespace, deadline: float) -> None:
    told: set[str] = set()
    # By UID: when each pod is to be asked for next. And the pods that were waited for, by the same.
    due: dict[str, float] = {}
    seen: dict[str, Pod] = {}

    def tell(how: Callable[[str], None], text: str) -> None:
        if text not in told:
            told.add(text)
            how(text)

    def wait_briefly(condition: Callable[[], bool]) -> None:
        """What only spares a successor a refusal is not worth failing for."""
        wait_until(min(deadline, time.monotonic() + _REPORT), condition)

    while True:
        holders = target.holders(key)
        pods = [pod for pod in _pods_on(target) if pod.metadata.uid in seen or _holds(pod, holders)]
        evicted, ignored = _sort_out([pod for pod in pods if not pod.ended], options)
        for text in ignored:
            tell(warn, text)
        if evicted and not seen:
            wait_briefly(lambda: _scheduler_knows(target, key))
        if CORDON + key not in target.node().metadata.annotations:
            raise ClusterError("the device was uncordoned meanwhile, so no more pods are evicted")
        seen |= {pod.metadata.uid: pod for pod in evicted}
        # An agent that is silent, or cannot ask the kubelet, may know of more.
        is_sure = target.views and all(view.holders_known for view in target.views)
        if not evicted and is_sure and all(holder.pod or holder.pod_uid for holder in holders):
            break
        for pod in evicted:
            if not pod.metadata.deletion_timestamp and due.get(pod.metadata.uid, 0) <= time.monotonic():
                refusal = _evict(target, pod, options.grace_period)
                due[pod.metadata.uid] = time.monotonic() + _RETRY if refusal else math.inf
                tell(say, f"cannot evict {pod} yet, and will try again: {refusal}" if refusal else f"evicting {pod}")
        if not evicted:
            tell(say, "waiting for the agent to say who holds the device")
        if time.monotonic() > deadline:
            left = some(map(str, evicted), 10) or "its agent"
            raise ClusterError(f"gave up after {options.give_up:g} s, waiting for {left}. The device stays cordoned")
        time.sleep(1)
        target.look()

    def is_released() -> bool:
        target.look()
        return not any(_holds(pod, target.holders(key)) for pod in seen.values())

    # Or the agent would list their IDs again for a moment.
    if seen:
        wait_briefly(is_released)


def _pods_on(target: Target) -> Sequence[Pod]:
    return target.kubectl.items(Pod, "/api/v1/pods", fieldSelector=f"spec.nodeName={target.name}")


def _holds(pod: Pod, holders: Sequence[HolderView]) -> bool:
    return any(is_holder(pod, holder) for holder in holders)


def _sort_out(pods: Sequence[Pod], options: Namespace) -> tuple[list[Pod], list[str]]:
    """Returns the pods to evict, and why each of the others stays. Raises ClusterError where a flag must decide."""
    evicted, ignored, obstacles = [], [], []
    for pod in pods:
        is_daemon = pod.controller and pod.controller.kind == "DaemonSet"
        if MIRROR in pod.metadata.annotations:
            ignored.append(f"{pod} keeps the device: it is a static pod, which only its node can end")
        elif is_daemon and options.ignore_daemonsets:
            ignored.append(f"{pod} keeps the device: it belongs to a DaemonSet")
        elif is_daemon:
            obstacles.append(f"{pod}, which belongs to a DaemonSet (--ignore-daemonsets leaves it)")
        else:
            evicted.append(pod)
            if not pod.controller and not options.force:
                obstacles.append(f"{pod}, which no controller would replace (--force evicts it)")
            if any(volume.empty_dir is not None for volume in pod.spec.volumes) and not options.delete_emptydir_data:
                obstacles.append(f"{pod}, whose emptyDir would be lost (--delete-emptydir-data evicts it)")
    if obstacles:
        raise ClusterError(f"cannot evict {some(obstacles, 10)}. The device stays cordoned")
    return evicted, ignored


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
    """Counts the IDs that each name lists while the device is drained."""
    in_service = (device for device in view.devices if key not in device.cordons)
    held = {(holder.resource, holder.id) for device in in_service for holder in device.claims}
    free = Counter({resource.name: resource.free for resource in view.resources})
    return free + Counter(name for name, _ in held)


def _evict(target: Target, pod: Pod, grace_period: int) -> str:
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
        if all(listed.metadata.uid != about.uid for listed in _pods_on(target)):
            return ""
        error += "; yet the pod is there. Where the server's URL has a path, use kubectl 1.34 or later"
    if error and not any(refusal in error for refusal in _PASSING_REFUSALS):
        raise ClusterError(f"cannot evict {pod}: {error}. The device stays cordoned")
    return error
