"""Asks the agents side by side."""

import asyncio
from argparse import Namespace
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

import aiohttp
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ... import __version__
from ...cluster.objects import Event, Node
from ...model.text import some
from . import holders
from .agents import SELECTOR, Fleet, Host, Plugin, find
from .kubectl import ClusterError, Kubectl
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
    answers, fleet = ask_fleet(kubectl, options, globs, "devices", decode)
    return holders.named(kubectl, answers), fleet.nodes


def of_agents(
    kubectl: Kubectl, options: Namespace, route: str, kind: type[View], globs: Sequence[str] = ()
) -> list[Answer[View]]:
    """Returns the answer on another route of each agent whose node fits `globs`."""
    answers, _ = ask_fleet(kubectl, options, globs, route, msgspec.json.Decoder(kind).decode)
    return [answer for answer in answers if answer.agent]


def with_absent(report: Report) -> Report:
    """A resource with `auto` has no name where it has no hardware. To explain that, it is read as any empty one."""
    view = report.view
    if not view or not view.absent:
        return report
    skipped = (*view.skipped, *(skip for absent in view.absent for skip in absent.skipped))
    return replace(report, view=replace(view, resources=view.every_resource, skipped=skipped, absent=()))


def ask_fleet(
    kubectl: Kubectl, options: Namespace, globs: Sequence[str], route: str, read: Callable[[bytes], View]
) -> tuple[list[Answer[View]], Fleet]:
    """`read` decodes an answer. It raises TooOldError or ValueError."""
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
