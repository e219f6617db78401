"""Asks the agents side by side, and fetches what `why` must know of a pod or a controller."""

import asyncio
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TypeVar

import aiohttp
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ... import __version__
from ...cluster.objects import Controller, DeviceClass, Event, Node, Pod, ResourceClaim, Stored
from ...model.text import some
from . import config_lag, holders
from .agents import SELECTOR, Fleet, Host, Plugin, as_selector, find
from .case import Case
from .controllers import Workload
from .kubectl import DRA, ClusterError, Kubectl
from .report import Answer, LeftOut, Report, TooOldError, Unusable, View, decode, kubelets_uid

# macOS allows a process 256 open files.
_AT_ONCE = 128
_HIDES_NAMES = (
    "hides pods' names, as it does not know the pod's UID or the Node's machine ID that it was sent; "
    "remove any mount on its /etc/hosts, give a host an /etc/machine-id, or pass --public-pod-names"
)
_TOO_OLD = f"is too old for this program ({__version__}); upgrade the agents, or use the commands of their release"
_WITHOUT_ROUTE = {
    "usage": "does not measure use; set usage=true in the chart, or give it --usage",
    "hardware": _TOO_OLD,
}
# What `why` takes, with kubectl's short names.
_KINDS = {
    "pod": "po",
    "deployment": "deploy",
    "replicaset": "rs",
    "statefulset": "sts",
    "daemonset": "ds",
    "job": "job",
    "cronjob": "cj",
}
# These make their pods by way of other controllers.
_CHILDREN = {"deployment": "/apis/apps/v1{}/replicasets", "cronjob": "/apis/batch/v1{}/jobs"}
_Stored = TypeVar("_Stored", bound=Stored)


class _Agent(Struct, frozen=True):
    node: str
    title: str
    # What it is asked for, by way of the API server.
    path: str
    # It tells pods' names to a caller that sends this.
    key: str
    # The state of a pod that is not running, which says more than a refused connection does.
    down: str = ""


def reports(kubectl: Kubectl, options: Namespace, globs: Sequence[str] = ()) -> tuple[list[Report], tuple[Node, ...]]:
    """Returns one for each agent, and each node without one, that fits `globs`. Also the Nodes, if allowed."""
    answers, fleet = _gather(kubectl, options, globs, "devices", decode)
    return holders.named(kubectl, answers), fleet.nodes


def of_agents(
    kubectl: Kubectl, options: Namespace, route: str, kind: type[View], globs: Sequence[str] = ()
) -> list[Answer[View]]:
    """Returns the answer on another route of each agent whose node fits `globs`."""
    answers, _ = _gather(kubectl, options, globs, route, msgspec.json.Decoder(kind).decode)
    return [answer for answer in answers if answer.agent]


def with_absent(report: Report) -> Report:
    """A resource with `auto` has no name where it has no hardware. To explain that, it is read as any empty one."""
    view = report.view
    if not view or not view.absent:
        return report
    skipped = (*view.skipped, *(skip for absent in view.absent for skip in absent.skipped))
    return replace(report, view=replace(view, resources=view.every_resource, skipped=skipped, absent=()))


def _gather(
    kubectl: Kubectl, options: Namespace, globs: Sequence[str], route: str, read: Callable[[bytes], View]
) -> tuple[list[Answer[View]], Fleet]:
    fleet = find(kubectl, options)
    agents, nodes = [_in_pod(pod, route) for pod in fleet.pods], fleet.nodes
    bare = {node.metadata.name for node in nodes} - {agent.node for agent in agents}
    if port := options.host_port:
        agents += [_on_host(node, port, route) for node in nodes if node.metadata.name in bare]
        bare = set()
    if not agents:
        raise ClusterError(
            f"no agent's pod has the labels {options.selector or SELECTOR}; check the context, give their labels with "
            "--selector, or give --host-port for agents that run on the hosts"
        )
    chosen = chosen_nodes(bare | {agent.node for agent in agents}, globs)
    agents = [agent for agent in agents if agent.node in chosen]
    with kubectl.proxy(["/version", *{_pattern_of(agent.path) for agent in agents}]) as url:
        answers = asyncio.run(_ask_all(url, agents, options.timeout, read))
    for node in nodes:
        name = node.metadata.name
        if name in bare and name in chosen:
            why = fleet.left_out(node)
            answers.append(LeftOut(name, error=why) if why else Answer(name, error="no agent's pod is on this node"))
    return sorted(answers, key=lambda answer: (answer.node, answer.agent or "")), fleet


def chosen_nodes(known: Collection[str], globs: Sequence[str]) -> set[str]:
    """Returns those that fit --node."""
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in known):
            raise ClusterError(f"--node: no node fits {glob!r}; the nodes are {some(sorted(known), 10)}")
    return {name for name in known if not globs or any(fnmatchcase(name, glob) for glob in globs)}


def _in_pod(pod: Plugin, route: str) -> _Agent:
    path = f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.metadata.name}:{pod.port}/proxy/{route}"
    return _Agent(pod.spec.node_name, pod.title, path, kubelets_uid(pod), "" if pod.state == "Running" else pod.state)


def _on_host(node: Host, port: int, route: str) -> _Agent:
    name = node.metadata.name
    return _Agent(name, f"{name}:{port}", f"/api/v1/nodes/{name}:{port}/proxy/{route}", node.key)


def _pattern_of(path: str) -> str:
    """The pattern fits the same port of any pod in the namespace, or of any node. A list of all would be too long."""
    before, _, after = path.rpartition(":")
    return f"{before.rpartition('/')[0]}/[^/]+:{after}"


async def _ask_all(url: str, agents: list[_Agent], seconds: float, read: Callable[[bytes], View]) -> list[Answer[View]]:
    turns = asyncio.Semaphore(_AT_ONCE)
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
        # The proxy logs in at its first request. That is not the agents' time.
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(60), session.get("/version"):
                pass

        async def ask(agent: _Agent) -> Answer[View]:
            async with turns:
                return await _ask(session, agent, seconds, read)

        return await asyncio.gather(*map(ask, agents))


async def _ask(
    session: aiohttp.ClientSession, agent: _Agent, seconds: float, read: Callable[[bytes], View]
) -> Answer[View]:
    query = {"key": agent.key}
    try:
        async with asyncio.timeout(seconds), session.get(agent.path, params=query, allow_redirects=False) as response:
            body = await response.read()
        # Without its holders' names, `why` and `drain` would take a device for one that their pod does not hold.
        if response.headers.get("Pod-Names") == "hidden":
            return Unusable(agent.node, agent.title, error=f"{agent.title} {_HIDES_NAMES}")
        if response.status == 200:
            return Answer(agent.node, agent.title, read(body))
        error = f"does not answer: {_refusal(response.status, body)}"
        # The API server's own refusals are JSON.
        if response.status == 404 and response.content_type == "text/plain":
            error = _WITHOUT_ROUTE.get(agent.path.rpartition("/")[2], error)
    except TooOldError:
        return Unusable(agent.node, agent.title, error=f"{agent.title} {_TOO_OLD}")
    except TimeoutError:
        error = f"did not answer in {seconds:g} s"
    except aiohttp.ClientError as trouble:
        error = f"does not answer: {trouble}"
    except ValueError as trouble:
        error = f"gave an answer that is not a device agent's, or is too new for this program: {trouble}"
    return Answer(agent.node, agent.title, error=f"{agent.title} " + (f"is {agent.down}" if agent.down else error))


def _refusal(status: int, body: bytes) -> str:
    """The API server explains its own. Like an Event, its Status has a `message`."""
    with suppress(ValueError):
        if message := msgspec.json.decode(body, type=Event).message:
            return message
    return f"HTTP {status}"


def subject(kubectl: Kubectl, options: Namespace) -> Case | Workload:
    """Fetches the pod or the controller that `why` is asked about, with all that its diagnosis needs."""
    spelled, slash, name = options.pod.partition("/")
    if not slash:
        spelled, name = "pod", spelled
    # kubectl also takes the group, as in deployment.apps, and prints names so.
    word = spelled.lower().partition(".")[0]
    kind = next((kind for kind, short in _KINDS.items() if word in (kind, f"{kind}s", short)), None)
    if not kind or not name or name.startswith("-") or "/" in name:
        raise ClusterError(
            f"expected a pod's name or KIND/NAME, got {options.pod!r}; the kinds are {some(_KINDS, 10)}; "
            "give the namespace with -n"
        )
    namespace = [f"--namespace={options.namespace}"] if options.namespace else []
    if kind != "pod":
        return _workload(kubectl, options, kind, kubectl.get(Controller, spelled, name, *namespace, "--output=json"))
    pod = kubectl.get(Pod, kind, name, *namespace, "--output=json")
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
        answers, fleet = _gather(kubectl, options, (), "devices", decode)
        lags = threads.submit(config_lag.find, kubectl, fleet, answers)
        named = tuple(map(with_absent, holders.named(kubectl, answers)))
        return Case(pods[0], named, fleet.nodes, (), claims, classes.result(), lags=lags.result(), now=time.time())


def _workload(kubectl: Kubectl, options: Namespace, kind: str, controller: Controller) -> Workload:
    home = f"/namespaces/{controller.metadata.namespace}"
    labels = as_selector(controller.spec.selector)
    children: tuple[Controller, ...] = ()
    if kind in _CHILDREN:
        listed = kubectl.items(Controller, _CHILDREN[kind].format(home), labelSelector=labels)
        children = _owned(listed, [controller])
    pods = _owned(kubectl.items(Pod, f"/api/v1{home}/pods", labelSelector=labels), [controller, *children])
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
