"""What agents have left on one Node, and what only looks like it: a pure function of the Node and its pods.

A Node does not record who offered a name. But a name that anyone serves has an amount, unless all its devices are
away. So only names at 0 are cleared, and beside generic-device-plugin only those that it cannot have.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from ...cluster import labels
from ...cluster.objects import Node, amount
from ...cordons.annotations import CORDON, DRAIN
from ...heal import notices
from .agents import Plugin

_PEERS_NAME = re.compile(r"[^/]+/[a-z0-9-]+")


class Ownership(Struct, frozen=True):
    """The names that the user says were the agents'."""

    domains: tuple[str, ...]
    globs: tuple[str, ...] = ()

    def covers(self, name: str) -> bool:
        return name.partition("/")[0] in self.domains or any(fnmatchcase(name, glob) for glob in self.globs)


class Leftovers(Struct, frozen=True):
    labels: list[str]
    annotations: list[str]
    # The rest are resource names. These can be cleared.
    names: list[str]
    # The kubelet would put these back: it keeps a name for five minutes after its plugin has gone.
    remembered: list[str]
    # Something offers these now.
    served: list[str]
    # generic-device-plugin runs on the node, and these may be its own.
    peers: list[str]
    # At 0, and not said to be ours.
    foreign: list[str]
    # No pod on the node can be what serves a name, and an agent on the host would miss what is cleared.
    may_have_agent: bool


def on_node(node: Node, pods: Sequence[Plugin], ours: Ownership) -> Leftovers:
    """`pods` are those that run on it."""
    metadata, status = node.metadata, node.status
    # One whose value has been changed is the user's now.
    listed = metadata.annotations.get(labels.ANNOTATION, "").split(",")
    own_labels = sorted(name for name in listed if metadata.labels.get(name) == "true")
    cordons = sorted(key for key in metadata.annotations if key.startswith((CORDON, DRAIN)))
    told = sorted(key for key in metadata.annotations if key == labels.ANNOTATION or key.startswith(notices.PREFIX))

    names = sorted(name for name in status.capacity | status.allocatable if _is_extended(name))
    offered = {name for name in names if amount(status.allocatable.get(name, 0))}
    counted = offered | {name for name in names if amount(status.capacity.get(name, 0))}
    peers = [name for name in names if ours.covers(name) and _may_be_the_peers(name, pods)]
    mine = [name for name in names if ours.covers(name) and name not in peers]
    served = [name for name in mine if name in offered]
    is_in_use = bool(served and cordons) or not offered.isdisjoint(own_labels)
    return Leftovers(
        labels=own_labels,
        annotations=[*told, *cordons],
        names=[name for name in mine if name not in counted],
        remembered=[name for name in mine if name in counted - offered],
        served=served,
        peers=peers,
        foreign=[name for name in names if not ours.covers(name) and name not in counted],
        may_have_agent=is_in_use and not any(pod.is_plugin for pod in pods),
    )


def _is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


def _may_be_the_peers(name: str, pods: Sequence[Plugin]) -> bool:
    # With no flag, its domain is in its config file, or depends on its release.
    domains = {pod.peer.setting("domain") for pod in pods if pod.peer}
    return bool(_PEERS_NAME.fullmatch(name) and domains & {"", name.partition("/")[0]})
