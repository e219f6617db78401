"""--heal under DRA: has the kubelet try a waiting pod again now.

A pod whose claim could not be prepared, because the driver or the device was not there yet, is next tried after 60 to
90 s, or as soon as it changes. So each time that the driver can do more than before, such pods get an annotation.
"""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import quote

from ..cluster.api import Api, ApiError
from ..cluster.objects import Pod, ResourceClaim
from ..dra import naming
from ..model.view import NodeView
from .rules import is_settled

log = logging.getLogger(__name__)
ANNOTATION = "device-agent/woken"


def usable(view: NodeView) -> set[tuple[str, str]]:
    """The devices that a claim can be prepared for."""
    configured = [resource.name for resource in view.every_resource if resource.parent is None]
    settled = {name for name in configured if is_settled(view, name)}
    healthy = [device for device in view.devices if device.present and device.health == "Healthy"]
    return {device.key for device in healthy if device.resource in settled}


def is_waiting(pod: Pod) -> bool:
    """The kubelet prepares a pod's claims before it makes the sandbox, and reports that under this condition."""
    conditions = {condition.type: condition.status for condition in pod.status.conditions}
    return not pod.ended and not pod.hands_off and conditions.get("PodReadyToStartContainers") != "True"


class Waker:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._usable: set[tuple[str, str]] = set()
        # The UIDs of pods that may have been tried too early. After a reboot, it takes a moment for that to show.
        self._early: set[str] = set()

    async def step(self, view: NodeView, pods: Sequence[Pod]) -> None:
        """After an ApiError, the next step goes on with the pods that are left."""
        before, self._usable = self._usable, usable(view)
        with_claims = {pod.metadata.uid for pod in pods if pod.claim_names}
        self._early = with_claims if self._usable - before else self._early & with_claims
        failure = None
        for pod in pods:
            if pod.metadata.uid in self._early and is_waiting(pod):
                try:
                    await self._wake(view, pod)
                except ApiError as error:
                    # With these two, the pod or its claim has gone.
                    if error.status not in (404, 409):
                        failure = error
                        continue
                self._early.remove(pod.metadata.uid)
        if failure:
            raise failure

    async def _wake(self, view: NodeView, pod: Pod) -> None:
        if await self._is_ours(view, pod):
            metadata = {"uid": pod.metadata.uid, "annotations": {ANNOTATION: datetime.now(UTC).isoformat()}}
            await self._api.request("PATCH", pod.path, {"metadata": metadata})
            log.info("pod woken", extra={"pod": str(pod)})

    async def _is_ours(self, view: NodeView, pod: Pod) -> bool:
        folder = f"/apis/resource.k8s.io/v1/namespaces/{quote(pod.metadata.namespace, safe='')}/resourceclaims"
        resources = {resource for resource, _ in self._usable}
        for name in pod.claim_names:
            claim = await self._api.read(f"{folder}/{quote(name, safe='')}", ResourceClaim)
            if not claim.status.allocation:
                continue
            for result in claim.status.allocation.devices.results:
                if any(result.pool == naming.pool_name(result.driver, view.node, resource) for resource in resources):
                    return True
        return False
