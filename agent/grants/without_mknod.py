"""What a node can still give where no device file can be made, as in an unprivileged LXC container. It blocks.

`portable` and `live` both make device files. And in a user namespace runc makes none either: it binds what the node has
at the container's path, so that any other path than the node's own would bring another device, or none. What works
there, and is safe, is `realPaths`.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ..model.device import Family
from ..model.facts import Facts
from ..model.interfaces import INTERFACE_SUBSYSTEMS
from ..model.spec import Resource
from .can.plan import may_move


class Limits(Struct, frozen=True):
    # As they can be given here.
    resources: Sequence[Resource]
    # By name: those that had to change, as they were configured.
    changed: dict[str, Resource] = {}
    # By name: why a resource cannot be given at all, and the remedy.
    troubles: dict[str, tuple[str, str]] = {}

    def as_handed_over(self, facts: Facts) -> Facts:
        """A container's sysfs shows all of the machine's GPU, though it is often given only the render node."""
        if not self.changed:
            return facts
        kept = (entry for entry in facts.nodes if entry.is_device or not entry.path.startswith("/dev/dri/card"))
        return replace(facts, nodes=tuple(kept))

    def warnings(self, families: Iterable[Family]) -> Iterator[str]:
        for family in families:
            resource = self.changed.get(family.name)
            if resource and family.devices and (lacks := _lacks(resource)):
                yield f"{family.name}: {_cause()}, so its pods {'; they '.join(lacks)}"


def limits_for(resources: Sequence[Resource], state_dir: str) -> Limits:
    affected = [resource for resource in resources if _needs_mknod(resource)]
    if not affected or can_mknod(state_dir):
        return Limits(resources)
    # It promises every match, whenever that comes, and nothing less would be the same resource.
    impossible = {resource.name for resource in affected if any(group.live == "all" for group in resource.groups)}
    changed = {resource.name: resource for resource in affected if resource.name not in impossible}
    trouble = f"{_cause()}, which `live: all` needs", "leave out `live` for this node, and a pod gets one fixed device"
    given = [_by_real_paths(resource) if resource.name in changed else resource for resource in resources]
    return Limits(given, changed, dict.fromkeys(impossible, trouble))


def _needs_mknod(resource: Resource) -> bool:
    """The agent's for `portable` and `live`, and the runtime's for the link that a match gives."""
    has_links = any(group.match for group in resource.groups)
    return not resource.real_paths and (resource.portable or resource.is_live or (has_links and _in_user_namespace()))


def _by_real_paths(resource: Resource) -> Resource:
    groups = tuple(replace(group, live=False) for group in resource.groups)
    return replace(resource, groups=groups, live=False, real_paths=True)


def _lacks(resource: Resource) -> list[str]:
    if may_move(resource):
        return ["need hostNetwork"]
    if all(group.subsystems in INTERFACE_SUBSYSTEMS for group in resource.groups):
        return []
    lacks = ["find each device file only at the node's own path"]
    if resource.portable:
        lacks.append("need the file's group, unless its mode on the node is 0666")
    if resource.is_live:
        lacks.append("must be replaced after a replug")
    return lacks


def _cause() -> str:
    if _in_user_namespace():
        return "this node is a user namespace, such as an unprivileged LXC container, where no device file can be made"
    return "the agent may not make device files (CAP_MKNOD)"


@cache
def can_mknod(state_dir: str) -> bool:
    path = f"{state_dir}/.mknod-{os.urandom(4).hex()}"
    # Any other trouble with the folder is reported by those who use it.
    with suppress(OSError):
        os.makedirs(state_dir, 0o700, exist_ok=True)
        try:
            # No driver has this major. LXC can be set to allow a few harmless devices, such as /dev/null.
            os.mknod(path, stat.S_IFCHR, os.makedev(60, 0))
        except PermissionError:
            return not os.access(state_dir, os.W_OK)
        os.unlink(path)
    return True


@cache
def _in_user_namespace() -> bool:
    # A kernel without user namespaces has no such file.
    uid_map = Path("/proc/self/uid_map")
    return uid_map.exists() and uid_map.read_text().split() != ["0", "0", "4294967295"]
