"""The parts of Kubernetes' objects that we read. `status` and `why` load this on laptops, so it must not need Linux.

Every field has a default, as the API leaves out what is empty.
"""

from collections import Counter
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any, Generic, Self, TypeVar
from urllib.parse import quote

from msgspec import Struct, field
from msgspec.structs import replace

_HEAL = "device-agent/heal"
_HELD_BACK = ("CreateContainerConfigError", "CreateContainerError")
# Every node has its own of these, and no program keeps its data there.
_SYSTEM_PATHS = ("/proc", "/sys", "/run", "/var/run", "/etc/localtime", "/etc/timezone")
T = TypeVar("T")


class _Object(Struct, frozen=True, rename="camel"):
    pass


class Owner(_Object, frozen=True):
    kind: str = ""
    api_version: str = ""
    uid: str = ""
    controller: bool | None = None
    name: str = ""


class _SetInSpec(_Object, frozen=True):
    node_name: _Object | None = field(default=None, name="f:nodeName")


class _SetFields(_Object, frozen=True):
    spec: _SetInSpec = field(default=_SetInSpec(), name="f:spec")


class _Manager(_Object, frozen=True):
    fields_v1: _SetFields = _SetFields()


class Metadata(_Object, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    annotations: dict[str, str] = {}
    resource_version: str = ""
    # Counts the changes to the spec.
    generation: int = 0
    deletion_timestamp: str | None = None
    managed_fields: tuple[_Manager, ...] = ()


class Stored(_Object, frozen=True):
    """What can be listed and watched."""

    metadata: Metadata = Metadata()

    def trimmed(self) -> Self:
        """What a watch keeps of it."""
        return self


class Items(_Object, Generic[T], frozen=True):
    items: tuple[T, ...] | None = ()
    metadata: Metadata = Metadata()


class Condition(_Object, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class Requirement(_Object, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class Term(_Object, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class Terms(_Object, frozen=True):
    node_selector_terms: tuple[Term, ...] = ()


class LabelSelector(_Object, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class NodeAffinity(_Object, frozen=True):
    required_during_scheduling_ignored_during_execution: Terms | None = None


class Affinity(_Object, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()


class Taint(_Object, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class Toleration(Taint, frozen=True):
    operator: str = "Equal"


class Port(_Object, frozen=True):
    name: str = ""
    container_port: int = 0


class Resources(_Object, frozen=True):
    limits: dict[str, Any] = {}
    requests: dict[str, Any] = {}
    claims: tuple[_Object, ...] = ()


class _Capabilities(_Object, frozen=True):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class SecurityContext(_Object, frozen=True):
    """A pod's or a container's. Only a container's has the first two, and only a pod's the last three."""

    privileged: bool = False
    capabilities: _Capabilities = _Capabilities()
    run_as_user: int | None = None
    run_as_group: int | None = None
    run_as_non_root: bool | None = None
    supplemental_groups: tuple[int, ...] = ()
    supplemental_groups_policy: str = "Merge"
    fs_group: int | None = None


class VolumeMount(_Object, frozen=True):
    name: str = ""
    read_only: bool = False
    mount_path: str = ""
    sub_path: str = ""
    # It has variables, so only the kubelet knows where it leads.
    sub_path_expr: str = ""
    mount_propagation: str = ""


class _Variable(_Object, frozen=True):
    name: str = ""
    value: Any = ""


class _Action(_Object, frozen=True):
    command: tuple[str, ...] = ()


class _Hook(_Object, frozen=True):
    exec: _Action = _Action()


class _Lifecycle(_Object, frozen=True):
    post_start: _Hook = _Hook()
    pre_stop: _Hook = _Hook()


class Container(_Object, frozen=True):
    name: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    lifecycle: _Lifecycle = _Lifecycle()
    ports: tuple[Port, ...] = ()
    resources: Resources = Resources()
    # "Always" makes an init container a sidecar.
    restart_policy: str = ""
    security_context: SecurityContext = SecurityContext()
    volume_mounts: tuple[VolumeMount, ...] = ()
    volume_devices: tuple[VolumeMount, ...] = ()

    @property
    def words(self) -> tuple[str, ...]:
        """All that it is told to run."""
        return self.command + self.args + self.lifecycle.post_start.exec.command + self.lifecycle.pre_stop.exec.command

    def trimmed(self) -> Self:
        return replace(self, command=(), args=(), env=(), lifecycle=_Lifecycle())


class PodClaim(_Object, frozen=True):
    name: str = ""
    resource_claim_name: str = ""


class _VolumeClaim(_Object, frozen=True):
    claim_name: str = ""
    read_only: bool = False


class HostPath(_Object, frozen=True):
    path: str = ""
    type: str = ""

    @property
    def may_hold_data(self) -> bool:
        path = PurePosixPath(self.path)
        is_of_the_system = any(path.is_relative_to(system_path) for system_path in _SYSTEM_PATHS)
        return not is_of_the_system and self.type not in ("CharDevice", "Socket")


class _Named(_Object, frozen=True):
    name: str = ""


class Volume(_Object, frozen=True):
    name: str = ""
    host_path: HostPath | None = None
    persistent_volume_claim: _VolumeClaim = _VolumeClaim()
    empty_dir: _Object | None = None
    config_map: _Named | None = None


class PodSpec(_Object, frozen=True):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    restart_policy: str = "Always"
    volumes: tuple[Volume, ...] = ()
    security_context: SecurityContext = SecurityContext()
    host_users: bool = True
    host_pid: bool = field(default=False, name="hostPID")


class Phase(_Object, frozen=True):
    reason: str = ""
    message: str = ""
    started_at: datetime | None = None
    exit_code: int | None = None


class State(_Object, frozen=True):
    waiting: Phase | None = None
    running: Phase | None = None
    terminated: Phase | None = None


class _LinuxUser(_Object, frozen=True):
    uid: int = 0
    gid: int = 0
    supplemental_groups: tuple[int, ...] = ()


class _ContainerUser(_Object, frozen=True):
    # Reported from Kubernetes 1.33, with containerd 2 or CRI-O 1.31.
    linux: _LinuxUser | None = None


class ContainerStatus(_Object, frozen=True):
    name: str = ""
    state: State = State()
    container_id: str = field(default="", name="containerID")
    user: _ContainerUser = _ContainerUser()


class PodStatus(_Object, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    extended_resource_claim_status: PodClaim = PodClaim()


class Pod(Stored, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    def __str__(self) -> str:
        return self.title

    @property
    def title(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def path(self) -> str:
        namespace, name = quote(self.metadata.namespace, safe=""), quote(self.metadata.name, safe="")
        return f"/api/v1/namespaces/{namespace}/pods/{name}"

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.metadata.owner_references if owner.controller), None)

    @property
    def hands_off(self) -> bool:
        """It is on its way out, or has opted out. A mistyped value opts out too, which is the harmless reading."""
        pod = self.metadata
        # Without all three, a request could hit another pod, or every pod of the namespace.
        is_named = pod.namespace and pod.name and pod.uid
        return not is_named or pod.deletion_timestamp is not None or pod.annotations.get(_HEAL, "true") != "true"

    @property
    def ended(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def is_ready(self) -> bool:
        return _is_ready(self.status.conditions)

    @property
    def was_refused(self) -> bool:
        """The kubelet did not admit it."""
        return self.status.reason == "UnexpectedAdmissionError" or self.status.reason.startswith("OutOf")

    @property
    def containers(self) -> tuple[Container, ...]:
        return self.spec.init_containers + self.spec.containers

    @property
    def limits(self) -> dict[str, int]:
        """The extended resources that it needs of a node."""
        lasting: Counter[str] = Counter()
        peak: Counter[str] = Counter()
        for container in self.spec.init_containers:
            peak |= lasting + _limits_of(container)
            if container.restart_policy == "Always":
                lasting += _limits_of(container)
        return peak | sum(map(_limits_of, self.spec.containers), lasting)

    @property
    def is_pinned(self) -> bool:
        """Its template names its node. The scheduler's binding leaves no manager of that field."""
        return any(manager.fields_v1.spec.node_name is not None for manager in self.metadata.managed_fields)

    @property
    def is_plugin(self) -> bool:
        """Whether it can reach the kubelet's socket for device plugins."""
        return any(volume.host_path and "/device-plugins" in volume.host_path.path for volume in self.spec.volumes)

    @property
    def claim_names(self) -> list[str]:
        status = self.status
        claims = (*self.spec.resource_claims, *status.resource_claim_statuses, status.extended_resource_claim_status)
        return [claim.resource_claim_name for claim in claims if claim.resource_claim_name]

    @property
    def statuses(self) -> tuple[ContainerStatus, ...]:
        return self.status.init_container_statuses + self.status.container_statuses

    @property
    def waiting(self) -> Phase | None:
        """Why the first container that waits does so."""
        return next((status.state.waiting for status in self.statuses if status.state.waiting), None)

    @property
    def state(self) -> str:
        """The pod's state, much as `kubectl get pods` shows it."""
        return self.status.reason or (self.waiting and self.waiting.reason) or self.status.phase

    def writes_to(self, volume: Volume) -> bool:
        """Whether some container may write to the volume."""
        uses = [use for container in self.containers for use in container.volume_mounts + container.volume_devices]
        is_writable = any(use.name == volume.name and not use.read_only for use in uses)
        return is_writable and not volume.persistent_volume_claim.read_only

    def running_since(self, container: Container) -> float | None:
        """When the container started, in seconds since 1970, rounded down."""
        running = self._state(container).running
        return running.started_at.timestamp() if running and running.started_at else None

    def start_of(self, container: Container) -> str | None:
        """Tells a running container from its earlier and later starts."""
        since = self.running_since(container)
        if since is None:
            return None
        return next(status.container_id for status in self.statuses if status.name == container.name) or str(since)

    def is_held_back(self, container: Container) -> bool:
        """It cannot be made, as when a device plugin refuses its start, or a device's path is missing."""
        return (self._state(container).waiting or Phase()).reason in _HELD_BACK

    def has_finished(self, container: Container) -> bool:
        """Whether it has ended, and will not start again."""
        if not (ended := self._state(container).terminated):
            return False
        if container in self.spec.init_containers:
            return container.restart_policy != "Always" and ended.exit_code == 0
        policy = container.restart_policy or self.spec.restart_policy
        return policy == "Never" or (policy == "OnFailure" and ended.exit_code == 0)

    def trimmed(self) -> Self:
        """Annotations, commands and variables can be large, and the healer keeps every pod of its node."""
        ours = {key: value for key, value in self.metadata.annotations.items() if key == _HEAL}
        spec = replace(
            self.spec,
            containers=tuple(container.trimmed() for container in self.spec.containers),
            init_containers=tuple(container.trimmed() for container in self.spec.init_containers),
        )
        return replace(self, metadata=replace(self.metadata, annotations=ours), spec=spec)

    def _state(self, container: Container) -> State:
        return next((status.state for status in self.statuses if status.name == container.name), State())


def amount(quantity: str | int) -> int:
    """An extended resource's quantity is whole, but the API server writes 1000 as 1k."""
    text = str(quantity)
    for power, letter in enumerate("KMGTPE", 1):
        if text.endswith(f"{letter}i"):
            return int(float(text[:-2]) * 1024**power)
        if text.upper().endswith(letter):
            return int(float(text[:-1]) * 1000**power)
    return int(float(text))


def _limits_of(container: Container) -> Counter[str]:
    limits = container.resources.limits
    return Counter({name: amount(limits[name]) for name in limits if "/" in name and "kubernetes.io/" not in name})


def _is_ready(conditions: tuple[Condition, ...]) -> bool:
    return any(condition.type == "Ready" and condition.status == "True" for condition in conditions)


class _ControllerSpec(_Object, frozen=True):
    selector: LabelSelector = LabelSelector()
    template: Pod = Pod()
    replicas: int = 1
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    job_template: "Controller | None" = None


class _ControllerStatus(_Object, frozen=True):
    conditions: tuple[Condition, ...] = ()
    replicas: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    # A Job counts its pods here, and a CronJob lists its Jobs.
    active: int | tuple[_Object, ...] = 0
    succeeded: int = 0


class Controller(Stored, frozen=True):
    """A Deployment, ReplicaSet, StatefulSet, DaemonSet, Job or CronJob. Each has only some of the fields."""

    kind: str = ""
    spec: _ControllerSpec = _ControllerSpec()
    status: _ControllerStatus = _ControllerStatus()


class NodeSpec(_Object, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class NodeStatus(_Object, frozen=True):
    allocatable: dict[str, str | int] = {}
    conditions: tuple[Condition, ...] = ()
    capacity: dict[str, str | int] = {}


class Node(Stored, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def is_ready(self) -> bool:
        return _is_ready(self.status.conditions)


class Event(_Object, frozen=True):
    type: str = ""
    reason: str = ""
    message: str = ""
    involved_object: Owner = Owner()
    last_timestamp: str | None = None


class Ask(_Object, frozen=True):
    device_class_name: str = ""
    count: int = 1
    admin_access: bool = False
    selectors: tuple[object, ...] = ()
    capacity: object = None
    tolerations: tuple[Toleration, ...] = ()
    name: str = ""


class Request(_Object, frozen=True):
    exactly: Ask | None = None
    first_available: tuple[Ask, ...] = ()
    name: str = ""


class Result(_Object, frozen=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool | None = None
    share_id: str | None = field(default=None, name="shareID")
    consumed_capacity: dict[str, str] = {}


class Devices(_Object, frozen=True):
    # Unlike other lists, the API server writes this one as null where it is empty.
    requests_or_null: tuple[Request, ...] | None = field(default=None, name="requests")
    constraints: tuple[object, ...] = ()
    results: tuple[Result, ...] = ()

    @property
    def requests(self) -> tuple[Request, ...]:
        return self.requests_or_null or ()


class ClaimSpec(_Object, frozen=True):
    devices: Devices = Devices()


class _Consumer(_Object, frozen=True):
    resource: str = ""
    name: str = ""
    uid: str = ""


class ClaimStatus(_Object, frozen=True):
    # It has the shape of the spec, with `results` in place of `requests`.
    allocation: ClaimSpec | None = None
    reserved_for: tuple[_Consumer, ...] = ()


class ResourceClaim(Stored, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class ClassSpec(_Object, frozen=True):
    # The API server drops it while the DRAExtendedResource gate is off.
    extended_resource_name: str = ""


class DeviceClass(Stored, frozen=True):
    spec: ClassSpec = ClassSpec()


class _Pool(_Object, frozen=True):
    name: str = ""
    generation: int = 0


class _SliceSpec(_Object, frozen=True):
    pool: _Pool = _Pool()
    driver: str = ""


class ResourceSlice(Stored, frozen=True):
    """A slice without its devices, which can take megabytes."""

    spec: _SliceSpec = _SliceSpec()
