"""The parts of Kubernetes' objects that the commands read."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")


class _Object(Struct, frozen=True, rename="camel"):
    pass


class Items(_Object, Generic[T], frozen=True):
    items: tuple[T, ...] = ()


class Owner(_Object, frozen=True):
    kind: str = ""


class Metadata(_Object, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()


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
    limits: dict[str, str | int] = {}


class Container(_Object, frozen=True):
    name: str = ""
    args: tuple[str, ...] = ()
    ports: tuple[Port, ...] = ()
    resources: Resources = Resources()
    # "Always" makes an init container a sidecar.
    restart_policy: str = ""


class PodClaim(_Object, frozen=True):
    name: str = ""
    resource_claim_name: str = ""


class PodSpec(_Object, frozen=True):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()


class Phase(_Object, frozen=True):
    reason: str = ""
    message: str = ""
    started_at: datetime | None = None


class State(_Object, frozen=True):
    waiting: Phase | None = None
    running: Phase | None = None
    terminated: Phase | None = None


class ContainerStatus(_Object, frozen=True):
    name: str = ""
    state: State = State()


class PodStatus(_Object, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] = ()


class Pod(_Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def title(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def statuses(self) -> tuple[ContainerStatus, ...]:
        return self.status.init_container_statuses + self.status.container_statuses

    @property
    def waiting(self) -> Phase | None:
        """Why the first container that waits does so."""
        return next((each.state.waiting for each in self.statuses if each.state.waiting), None)

    @property
    def state(self) -> str:
        """Much as `kubectl get pods` shows it."""
        return self.status.reason or (self.waiting and self.waiting.reason) or self.status.phase


class NodeSpec(_Object, frozen=True):
    taints: tuple[Taint, ...] = ()


class NodeStatus(_Object, frozen=True):
    allocatable: dict[str, str | int] = {}


class Node(_Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class Event(_Object, frozen=True):
    type: str = ""
    reason: str = ""
    message: str = ""


class Ask(_Object, frozen=True):
    device_class_name: str = ""
    count: int = 1
    admin_access: bool = False
    selectors: tuple[object, ...] = ()
    capacity: object = None


class Request(_Object, frozen=True):
    exactly: Ask | None = None
    first_available: tuple[Ask, ...] = ()


class Devices(_Object, frozen=True):
    requests: tuple[Request, ...] = ()
    constraints: tuple[object, ...] = ()


class ClaimSpec(_Object, frozen=True):
    devices: Devices = Devices()


class ClaimStatus(_Object, frozen=True):
    allocation: object = None


class ResourceClaim(_Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class ClassSpec(_Object, frozen=True):
    # The API server drops it while the DRAExtendedResource gate is off.
    extended_resource_name: str = ""


class DeviceClass(_Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: ClassSpec = ClassSpec()
