"""What the kubelet and the scheduler say of a pod in words alone. The healer and `why` read those only through this."""

import re

from ..model.names import NO_SLOT
from .objects import Pod

_RESOURCE_NAME = re.compile(r"[a-z0-9.-]+/[A-Za-z0-9._-]*[A-Za-z0-9]")
# How the kubelet says that a call to a plugin failed, or that it lost the plugin meanwhile. It does not say which.
_CALL_FAILED = re.compile(r"rpc error|endpoint .* has been stopped")


def refused_names(pod: Pod) -> set[str]:
    """The resources for which the kubelet did not admit the pod."""
    status = pod.status
    if status.reason.startswith("OutOf"):
        return {status.reason.removeprefix("OutOf")}
    if not pod.was_refused:
        return set()
    asked = {name for container in pod.containers for name in container.resources.limits if "/" in name}
    named = asked.intersection(_RESOURCE_NAME.findall(status.message))
    return asked if not named and _CALL_FAILED.search(status.message) else named


def found_no_slot(pod: Pod) -> bool:
    return bool(re.search(f"{NO_SLOT}|number of devices unavailable|didn't have enough resource", pod.status.message))


def found_no_id(pod: Pod) -> bool:
    """The kubelet had no Healthy ID: the agent was not there, or the slots were held under other names."""
    return bool(re.search("cannot allocate (unhealthy|unregistered) device", pod.status.message))


def is_over_quota(refusal: str) -> bool:
    """`refusal` is what the API server told a controller. A quota "fails" where a pod does not state what it counts."""
    return bool(re.search("(exceeded|failed|insufficient|status unknown for) quota", refusal))


def why_unscheduled(pod: Pod) -> str:
    """Leaves out the scheduler's remarks on preemption and on freeing claims, which it adds whatever the cause."""
    for condition in pod.status.conditions:
        if condition.type == "PodScheduled" and condition.status != "True":
            return re.split(" (?:preemption:|no new claims to deallocate|still not schedulable)", condition.message)[0]
    return ""


def waits_for_claim(pod: Pod) -> bool:
    return "claim" in why_unscheduled(pod)
