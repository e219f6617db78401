"""The fields of a workload that only `adopt` reads. A manifest has not met the API server, so these check its types."""

from msgspec import Struct, field

from ....cluster import objects


class _Object(Struct, frozen=True, rename="camel"):
    pass


class _Variable(_Object, frozen=True):
    value: object = ""


class _Action(_Object, frozen=True):
    command: tuple[str, ...] = ()


class _Hook(_Object, frozen=True):
    exec: _Action = _Action()


class _Lifecycle(_Object, frozen=True):
    post_start: _Hook = _Hook()
    pre_stop: _Hook = _Hook()


class _Capabilities(_Object, frozen=True):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class _SecurityContext(objects.SecurityContext, frozen=True):
    capabilities: _Capabilities = _Capabilities()


class _VolumeMount(objects.VolumeMount, frozen=True):
    mount_propagation: str = ""


class _Resources(objects.Resources, frozen=True):
    requests: dict[str, object] = field(default_factory=dict)


class Container(objects.Container, frozen=True):
    command: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    lifecycle: _Lifecycle = _Lifecycle()
    resources: _Resources = _Resources()
    security_context: _SecurityContext = _SecurityContext()
    volume_mounts: tuple[_VolumeMount, ...] = ()

    @property
    def words(self) -> tuple[str, ...]:
        """All that it is told to run."""
        return self.command + self.args + self.lifecycle.post_start.exec.command + self.lifecycle.pre_stop.exec.command


class PodSpec(objects.PodSpec, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    host_pid: bool = field(default=False, name="hostPID")


class Pod(objects.Pod, frozen=True):
    spec: PodSpec = PodSpec()

    @property
    def containers(self) -> tuple[Container, ...]:
        return self.spec.init_containers + self.spec.containers


class _RollingUpdate(_Object, frozen=True):
    # The defaults are a Deployment's for the first, and a DaemonSet's for the second.
    max_unavailable: int | str = "25%"
    max_surge: int | str = 0


class _Strategy(_Object, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: _RollingUpdate = _RollingUpdate()


class Rollout(_Object, frozen=True):
    """The workload's own spec."""

    replicas: int = 1
    strategy: _Strategy = _Strategy()
    update_strategy: _Strategy = _Strategy()
