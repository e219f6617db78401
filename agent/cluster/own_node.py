"""Reads the agent's own Node: its labels, for a config whose `nodes` have some, and its annotations, for cordons."""

from collections.abc import Callable
from typing import Literal

from ..runtime.backoff import Backoff
from .api import Api, ApiError, connect
from .objects import Metadata, Node
from .watch import Watch


async def read_labels(kubeconfig: str, node: str) -> dict[str, str]:
    """Raises ApiError."""
    async with connect(kubeconfig) as api:
        watch = _watch(api, node)
        await watch.read()
    return _metadata(watch, node).labels


async def follow(
    api: Api,
    node: str,
    part: Literal["labels", "annotations"],
    report: Callable[[dict[str, str] | None, str | None], None],
) -> None:
    """Runs until cancelled. `report` gets that part as last read, None before that, and what is wrong now."""
    watch = _watch(api, node)
    last: dict[str, str] | None = None

    async def on_change() -> None:
        nonlocal last
        last = getattr(_metadata(watch, node), part)
        report(last, None)

    await watch.follow(on_change, lambda error: report(last, describe(error)), Backoff(0.5, 30))


def describe(error: ApiError) -> str:
    return f"{error}; let the agent list and watch nodes" if error.status == 403 else str(error)


def _watch(api: Api, node: str) -> Watch[Node]:
    return Watch(api, Node, "/api/v1/nodes", fieldSelector=f"metadata.name={node}")


def _metadata(watch: Watch[Node], node: str) -> Metadata:
    for found in watch.items.values():
        return found.metadata
    raise ApiError(f"the cluster has no Node {node}; check --node-name")
