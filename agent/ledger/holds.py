"""What pods hold, as a survey is asked about it, and where the survey finds that it leads."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..matching.groups.match import META, RAW_USB
from ..matching.identity import Serial
from ..model.device import Device, Node, Origin
from ..model.facts import Entry, Facts
from ..model.spec import Group
from .trace import Tracer, parse_link, roles_like, subsystems_in


class Hold(Struct, frozen=True):
    resource: str
    # The host paths that the holder was given.
    paths: frozenset[str]
    # The seed of its device, where that is known, and else its ID.
    seed: str | None
    id: str = ""
    origin: Origin | None = None
    # The host paths that its kits follow. They have no say in where it is.
    copied: frozenset[str] = frozenset()


class Trail(Struct, frozen=True):
    # Whether all that it was given is there.
    present: bool
    # To compare with the `marks` of devices.
    reach: frozenset[str]
    # The part of the reach that comes from links which the config no longer makes.
    beyond: frozenset[str] = frozenset()
    # The major and minor number that each path now leads to.
    numbers: dict[str, tuple[int, int]] = {}
    # The nodes that its paths lead to beyond doubt.
    entries: tuple[Entry, ...] = ()
    # The node that each of its `copied` paths leads to, where there is one.
    leads: dict[str, Entry] = {}


class Trails(Struct, frozen=True):
    # A hold about which the scan has yet to answer is left out.
    of: dict[Hold, Trail]
    # The links that only holders need.
    nodes: list[Node]
    warnings: list[str]


class Holds:
    """All the holds of one survey."""

    def __init__(self, holds: Collection[Hold], state: str) -> None:
        """`state` is the state folder."""
        self._holds = holds
        given = [(path, hold.resource) for hold in holds for path in hold.paths | hold.copied]
        in_links = (parse_link(path, resource) for path, resource in given if path.startswith(f"{state}/links/"))
        self.links = {link.path: link for link in in_links if link}
        self.placeholders = {path for path, _ in given if path.startswith(f"{state}/bus/")}
        self.paths = {path for path, _ in given} - self.links.keys() - self.placeholders
        # As far as a node's name tells them.
        roles = {role for link in self.links.values() for role in (link.role, link.role.removesuffix(META))}
        self.roles = set[str]().union(*map(roles_like, roles))
        if self.placeholders:
            self.roles.add(RAW_USB)
        self._seeds = {hold.seed for hold in holds if hold.seed}

    def tracer(self, facts: Facts, groups: Sequence[Group], targets: Mapping[str, str]) -> Tracer:
        configured = (",".join(sorted({match.subsystem or "" for match in group.match})) for group in groups)
        recalled = (subsystems_in(seed) or "" for seed in self._seeds)
        return Tracer(facts.in_held_roles or (), {*configured, *recalled}, targets)

    def follow(self, facts: Facts, devices: Sequence[Device], tracer: Tracer, known: tuple[Serial, ...]) -> Trails:
        """`devices` are those that the config finds."""
        made = {node.link: node.entry for device in devices for node in device.nodes if node.link}
        leads = {path: () if entry.kind == "missing" else (entry,) for path, entry in facts.held.items()}
        left_over = [link for path, link in self.links.items() if path not in made]
        traced = {} if facts.in_held_roles is None else tracer.trace(left_over, known, self._seeds)
        everything = {**leads, **traced, **{path: (made[path],) for path in self.links if path in made}}
        trails = {}
        for hold in self._holds:
            if not (paths := hold.paths - self.placeholders) <= everything.keys():
                continue
            own = {path: everything[path] for path in paths}
            if paths != hold.paths and paths.isdisjoint(self.links):
                if facts.in_held_roles is None:
                    continue
                own[""] = tracer.in_port(hold.id, hold.seed, known)
            if own:
                copied = {path: found[0] for path in hold.copied if len(found := everything.get(path, ())) == 1}
                trails[hold] = replace(_trail(own, traced), leads=copied)
        nodes = [Node(found[0], "", link=path) for path, found in traced.items() if len(found) == 1]
        warnings = [
            f"a pod of {self.links[path].resource} holds one of {' and '.join(entry.path for entry in found)}, which "
            "share a serial number, and the state folder that told them apart was lost. All count as taken, and its "
            "container cannot start again; replace the pod"
            for path, found in traced.items()
            if len(found) > 1
        ]
        return Trails(trails, nodes, warnings)


def _trail(leads: Mapping[str, tuple[Entry, ...]], traced: Collection[str]) -> Trail:
    def reach(paths: Collection[str]) -> frozenset[str]:
        return frozenset(mark for path in paths for entry in leads[path] for mark in entry.reach)

    single = {path: found[0] for path, found in leads.items() if path and len(found) == 1}
    return Trail(
        present=all(leads.values()),
        reach=reach(leads),
        beyond=reach([path for path in leads if path in traced]),
        numbers={path: (entry.major, entry.minor) for path, entry in single.items() if entry.is_device},
        entries=tuple(
            single[path] for path in sorted(single) if single[path].is_device or single[path].kind == "interface"
        ),
    )
