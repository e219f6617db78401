"""Which pods are in trouble, and when --heal may delete them. There is no I/O here, and the time is an argument.

A pod is deleted only if it is on this node, has not opted out, and has a controller that is known to replace it; and
only for one of these causes:

    refused      the kubelet did not admit it, for one of our names
    lost         its device has been away for the resource's healAfter
    unhealthy    its device has been Unhealthy for as long
    renumbered   its device came back as a device file that a running container lacks, or that a waiting one cannot
                 get; or a running container has a number that has passed to other hardware, even while its own is away

The view has each device's state, and what a replug asks of its holders. The containers' starts are added here.

Nothing is due on the word of a view that may be out of date for the resource. For all but `refused`, being due is not
enough: see successor.py.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..cluster.objects import Container, Pod
from ..cluster.verdicts import refused_names
from ..model import names
from ..model.view import DeviceView, HolderView, NodeView
from ..runtime.backoff import Backoff
from .starts import Starts

# By API group and kind. Another controller may take the deletion of its pod for the end of the work, or of its data.
_REPLACERS = {
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("", "ReplicationController"),
    ("batch", "Job"),
}
# A program that exits on a replug gets the new device file by restarting, which the API server hears a moment later.
_RESTART_SECONDS = 3
# The pause after deleting a workload's pods doubles between these, and starts afresh after a quiet spell.
_FIRST_REST, _LONGEST_REST, _QUIET_SPELL = 5, 600, 1800
_Key = tuple[str, str, str, bool]


class Trouble(Struct, frozen=True):
    """A reason to delete a pod, once it has lasted `patience` seconds."""

    pod: Pod
    cause: str
    message: str
    # The configured resource that it is about.
    resource: str
    patience: float = 0
    # The held device ID.
    id: str = ""
    device: DeviceView | None = None
    # Its container can open another device. Only its data or its budget can then keep it.
    reaches_another: bool = False
    # That device is another pod's, so nothing keeps it.
    reaches_another_pods: bool = False

    @property
    def uid(self) -> str:
        return self.pod.metadata.uid

    @property
    def doubt(self) -> str | None:
        """Why the hardware may not be at fault."""
        return self.device.doubt if self.device and self.cause != "renumbered" else None

    @property
    def key(self) -> _Key:
        """The same for as long as it lasts. A device that goes from Unhealthy to lost has been no use throughout."""
        return self.pod.metadata.uid, self.resource, self.id, self.cause == "renumbered"

    @property
    def workload(self) -> tuple[str, str]:
        """What backs off together."""
        assert self.pod.controller
        return self.pod.controller.uid, self.cause


def troubles(view: NodeView, pods: Iterable[Pod], starts: Starts, now: float) -> Iterator[Trouble]:
    holds = defaultdict(list)
    for device in view.devices:
        for holder in device.claims:
            holds[holder.pod_uid].append((device, holder))
    for pod in pods:
        owner = pod.controller
        if pod.spec.node_name != view.node or pod.hands_off or not owner:
            continue
        if (owner.api_version.rpartition("/")[0], owner.kind) not in _REPLACERS:
            continue
        if not pod.ended:
            for device, holder in holds[pod.metadata.uid]:
                yield from _of_holder(pod, device, holder, view, starts, now)
        # A Job keeps its failed pods as its record, and has counted this one already.
        elif owner.kind != "Job" and (resource := _refused_for(view, pod)):
            yield Trouble(pod, "refused", f"the kubelet did not admit it: {pod.status.message}", resource)


def is_settled(view: NodeView, resource: str) -> bool:
    """Whether the view can be trusted about a resource. Without a kubelet, the pods' statuses are old too."""
    if not view.holders_known or resource in view.undecided:
        return False
    listed = next((listed for listed in view.every_resource if listed.name == resource), None)
    return listed is not None and listed.registered and not listed.pending and not listed.waiting


def _refused_for(view: NodeView, pod: Pod) -> str | None:
    resources = [_resource_of(view, name) for name in sorted(refused_names(pod))]
    return resources[0] if resources and all(resources) else None


def _resource_of(view: NodeView, name: str) -> str | None:
    """Returns the configured resource behind one of our names."""
    for resource in view.every_resource:
        if resource.name == name:
            return resource.parent or name
    # A capability that no device has any more is not listed. Only a resource that has a counter has capabilities.
    parents = (resource.parent for resource in view.every_resource if resource.counter and resource.parent)
    return next((parent for parent in parents if name.startswith(names.sub_prefix(parent))), None)


def _of_holder(
    pod: Pod, device: DeviceView, holder: HolderView, view: NodeView, starts: Starts, now: float
) -> Iterator[Trouble]:
    users = _users(pod, holder)
    # Also while the device is away or Unhealthy, so that no start is missed.
    stale = [(container, starts.lost_numbers(pod, container, holder, now)) for container in users]
    is_faulty = device.state in ("Missing", "Unhealthy")
    if users and is_faulty and device.heal_after is not None:
        cause, state = ("lost", "away") if device.state == "Missing" else ("unhealthy", "Unhealthy")
        message = f"its {holder.resource}, {device.name}, has been {state} for {device.heal_after} s: {device.reason}"
        yield Trouble(pod, cause, message, device.resource, device.heal_after, holder.id, device)
    for container, numbers in stale:
        others = _others_with(numbers, device, view)
        if holder.astray == "passed":
            others += _others_with({held.numbers for held in holder.paths or ()}, None, view)
        has_another = (bool(others) or holder.astray == "passed") and not view.fenced
        is_running = pod.running_since(container) is not None
        if has_another and (is_running or not is_faulty):
            message = f"the node that container {container.name} has for its {holder.resource} is another device's"
            trouble = Trouble(pod, "renumbered", message, device.resource, _RESTART_SECONDS, holder.id, device)
            is_held = any(claim.pod_uid != holder.pod_uid for reached in others for claim in reached.claims)
            yield replace(trouble, reaches_another=True, reaches_another_pods=is_held)
            return
        if device.present and not is_faulty and (numbers or _needs_new_pod(pod, container, holder)):
            message = f"its {holder.resource} came back as {device.name}, a node that container {container.name} lacks"
            yield Trouble(pod, "renumbered", message, device.resource, _RESTART_SECONDS, holder.id, device)
            return


def _others_with(numbers: set[str], own: DeviceView | None, view: NodeView) -> list[DeviceView]:
    """Returns the devices that have one of these numbers now, except `own`, which a second resource may list too."""
    if not numbers:
        return []
    others = (device for device in view.devices if not own or set(device.numbers).isdisjoint(own.numbers))
    return [device for device in others if numbers.intersection(device.numbers)]


def _needs_new_pod(pod: Pod, container: Container, holder: HolderView) -> bool:
    """Whether the container already suffers from paths that only a new pod mends."""
    if holder.repair != "new-pod":
        return False
    # Nothing holds a portable holder's container back, and its program fails there.
    if holder.portable and holder.outdated:
        return True
    if pod.running_since(container) is None:
        return pod.is_held_back(container)
    return bool(holder.astray)


def _users(pod: Pod, holder: HolderView) -> list[Container]:
    """Returns the containers that still need the held device."""
    unfinished = [container for container in pod.containers if not pod.has_finished(container)]
    if named := [container for container in unfinished if container.name == holder.container]:
        return named
    if holder.container:
        # The kubelet passes an init container's device on to a later one that asks for the same name.
        return [container for container in unfinished if holder.resource in container.resources.limits]
    # Under DRA the pod holds the claim, and a container has it by either way of asking.
    return [
        container
        for container in unfinished
        if container.resources.claims or any("/" in name for name in container.resources.limits)
    ]


def _urgency(trouble: Trouble) -> tuple[bool, bool, bool]:
    return trouble.reaches_another_pods, trouble.reaches_another, not trouble.doubt


class _Rest(Struct):
    backoff: Backoff
    until: float = 0


class Timetable:
    """How long each trouble has lasted, and which workloads are left alone for now."""

    def __init__(self) -> None:
        # When `due` may answer differently though nothing else has changed.
        self.next_look: float | None = None
        self.starts = Starts()
        self._since: dict[_Key, float] = {}
        self._rests: dict[tuple[str, str], _Rest] = {}
        self._postponed: dict[str, float] = {}

    def due(self, view: NodeView, pods: Iterable[Pod], now: float) -> list[Trouble]:
        """Returns the pods to delete now, each once. It must see every view, to notice a device that came back."""
        self._rests = {key: rest for key, rest in self._rests.items() if now < rest.until + _QUIET_SPELL}
        self._postponed = {uid: until for uid, until in self._postponed.items() if now < until}
        known, self._since = self._since, {}
        due: dict[str, Trouble] = {}
        later = []
        for trouble in troubles(view, pods, self.starts, now):
            if not is_settled(view, trouble.resource):
                # The clock does not start on a doubtful view, and does not stop for one either.
                if trouble.key in known:
                    self._since[trouble.key] = known[trouble.key]
                continue
            since = self._since[trouble.key] = known.get(trouble.key, now)
            uid, rest = trouble.pod.metadata.uid, self._rests.get(trouble.workload)
            moment = max(since + trouble.patience, rest.until if rest else now, self._postponed.get(uid, now))
            if moment > now:
                later.append(moment)
            elif uid not in due or _urgency(trouble) > _urgency(due[uid]):
                due[uid] = trouble
        self.next_look = min(later, default=None)
        return list(due.values())

    @property
    def is_calm(self) -> bool:
        """Whether no pod has trouble with a device. A refused pod has none."""
        return not any(device_id for _, _, device_id, _ in self._since)

    def since(self, uid: str) -> dict[str, float]:
        """When the pod's troubles began, by resource."""
        return {key[1]: moment for key, moment in self._since.items() if key[0] == uid}

    def is_troubled(self, uid: str) -> bool:
        return any(key[0] == uid for key in self._since)

    def note_deleted(self, deleted: Sequence[Trouble], now: float) -> None:
        """A workload's pods that were due together count as one failure."""
        for workload in {trouble.workload for trouble in deleted}:
            rest = self._rests.setdefault(workload, _Rest(Backoff(_FIRST_REST, _LONGEST_REST)))
            rest.until = now + rest.backoff.next()

    def postpone(self, uid: str, until: float) -> None:
        """For one pod that could not be deleted. The others go ahead."""
        self._postponed[uid] = until
