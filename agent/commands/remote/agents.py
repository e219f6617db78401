"""Which pods are agents, and on which nodes there is meant to be one.

The chart's pods have a label. After a migration the agents run in generic-device-plugin's DaemonSet, whose labels
cannot change, so there the image tells.
"""

from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from urllib.parse import quote

from msgspec import Struct, field
from msgspec.structs import replace

from ...cluster import objects
from ...cluster.placement import lasting_obstacle
from .kubectl import Kubectl

_NAME, _OURS, _PEER = "app.kubernetes.io/name", "device-agent", "generic-device-plugin"
SELECTOR = f"{_NAME}={_OURS}"


class _Container(objects.Container, frozen=True):
    image: str = ""

    @property
    def program(self) -> str:
        """The last part of the image's name."""
        return self.image.partition("@")[0].rpartition("/")[2].partition(":")[0]

    def setting(self, name: str) -> str:
        """Reads a flag or a variable, which both programs take alike. A config file cannot be seen from here."""
        words = [part for word in (*self.command, *self.args) for part in word.split("=", 1)]
        given = [variable.value for variable in self.env if variable.name == name.upper()]
        given += [value for flag, value in pairwise(words) if flag == f"--{name}"]
        return given[-1] if given else ""


class _Spec(objects.PodSpec, frozen=True):
    containers: tuple[_Container, ...] = ()


class Plugin(objects.Pod, frozen=True):
    """A pod, or a template of one, that may be a device plugin."""

    spec: _Spec = _Spec()

    @property
    def peer(self) -> _Container | None:
        """Its container of generic-device-plugin."""
        return next((container for container in self.spec.containers if _PEER in container.program), None)

    @property
    def is_agent(self) -> bool:
        name = self.metadata.labels.get(_NAME)
        if name == _OURS:
            return True
        # Other products have an image that is called device-agent, too.
        has_image = any(_OURS in container.program for container in self.spec.containers)
        return self.is_plugin and (has_image or (name == _PEER and not self.peer))

    @property
    def is_on_duty(self) -> bool:
        """The chart's hooks have the agents' labels, and an evicted agent stays listed."""
        is_hook = any(owner.kind == "Job" for owner in self.metadata.owner_references)
        return bool(self.spec.node_name) and not is_hook and not self.ended

    @property
    def port(self) -> int:
        ours = [container for container in self.spec.containers if _OURS in container.program] or self.spec.containers
        listens = (container.setting("listen").rpartition(":")[2] for container in ours)
        ports = [int(text) for text in listens if text.isdecimal()]
        ports += [port.container_port for container in ours for port in container.ports if port.name == "http"]
        return ports[0] if ports else 8080


class _NodeInfo(Struct, frozen=True):
    machine_id: str = field(default="", name="machineID")


class _NodeStatus(objects.NodeStatus, frozen=True):
    node_info: _NodeInfo = _NodeInfo()


class Host(objects.Node, frozen=True):
    """A Node, on which an agent may run outside a pod."""

    status: _NodeStatus = _NodeStatus()

    @property
    def key(self) -> str:
        """What that agent wants to be sent before it tells pods' names."""
        return self.status.node_info.machine_id


class _DaemonSpec(objects._ControllerSpec, frozen=True):
    template: Plugin = Plugin()


class _DaemonSet(objects.Stored, frozen=True):
    spec: _DaemonSpec = _DaemonSpec()


class Fleet(Struct, frozen=True):
    pods: tuple[Plugin, ...]
    # Empty where the user may not list them.
    nodes: tuple[Host, ...]
    # Those of the agents' DaemonSets.
    templates: tuple[Plugin, ...]
    # All that the user may list, the agents' among them.
    daemon_sets: tuple[objects.Stored, ...] = ()

    def left_out(self, node: objects.Node) -> str | None:
        """Says why no agent is meant to run there. Returns None if one is, or if that is not known."""
        reasons = [lasting_obstacle(template, node, "the agents' DaemonSet") for template in self.templates]
        return reasons[0] if reasons and all(reasons) else None


def find(kubectl: Kubectl, options: Namespace) -> Fleet:
    """With --selector, the agents are the pods that have those labels, and no others."""
    scope = _scope(options.agent_namespace)
    # First and alone, so that a credential plugin asks its questions once.
    pods = list(kubectl.items(Plugin, f"/api/v1{scope}/pods", labelSelector=options.selector or SELECTOR))
    with ThreadPoolExecutor() as threads:
        nodes = threads.submit(kubectl.items_if_allowed, Host, "/api/v1/nodes")
        daemon_sets = kubectl.items_if_allowed(_DaemonSet, f"/apis/apps/v1{scope}/daemonsets")
        if not options.selector:
            for where, labels in _other_homes(daemon_sets, scope):
                candidates = kubectl.items_if_allowed(Plugin, f"/api/v1{where}/pods", labelSelector=labels) or ()
                pods += [pod for pod in candidates if pod.is_agent]
    agents = tuple({pod.title: pod for pod in pods if pod.is_on_duty}.values())
    if daemon_sets is None:
        return Fleet(agents, nodes.result() or (), _guessed_templates(agents))
    owners = {pod.controller.uid for pod in agents if pod.controller}
    templates = tuple(
        daemon_set.spec.template
        for daemon_set in daemon_sets
        if daemon_set.metadata.uid in owners or (daemon_set.spec.template.is_agent and not options.selector)
    )
    return Fleet(agents, nodes.result() or (), templates, daemon_sets)


def as_selector(selector: objects.LabelSelector) -> str:
    return ",".join(f"{key}={value}" for key, value in selector.match_labels.items())


def _scope(namespace: str | None) -> str:
    return f"/namespaces/{quote(namespace, safe='')}" if namespace else ""


def _other_homes(daemon_sets: Sequence[_DaemonSet] | None, scope: str) -> list[tuple[str, str]]:
    """Returns a scope and a selector for each place where agents may be that lack the chart's label."""
    if daemon_sets is None:
        return [(scope, f"{_NAME}={_PEER}")]
    homes = []
    for daemon_set in daemon_sets:
        template = daemon_set.spec.template
        # While a rollback is under way, the template is the peer's and some pods are still agents.
        if (template.is_agent or template.peer) and template.metadata.labels.get(_NAME) != _OURS:
            homes.append((_scope(daemon_set.metadata.namespace), as_selector(daemon_set.spec.selector)))
    return homes


def _guessed_templates(agents: Sequence[Plugin]) -> tuple[Plugin, ...]:
    """A DaemonSet's pod keeps its nodeSelector and tolerations, but its affinity is replaced by its node's name."""
    by_owner = {pod.controller.uid: pod for pod in agents if pod.controller and pod.controller.kind == "DaemonSet"}
    return tuple(replace(pod, spec=replace(pod.spec, affinity=objects.Affinity())) for pod in by_owner.values())
