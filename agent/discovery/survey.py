"""One pass from the host to families: scan, match, links, probe results. It blocks, so it runs in a thread."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from ..host.root import HostRoot
from ..host.state import State
from ..ledger.holds import Hold, Holds, Trail
from ..ledger.returns import Returns
from ..ledger.trace import Link
from ..matching.after_probes import judged
from ..matching.auto import each_once
from ..matching.identity import Serial
from ..matching.inventory import compose
from ..matching.matching import Found, find_all
from ..matching.overlaps import overlaps
from ..model.device import RETIRED, Device, Family, Node, ProbeResult, Skip
from ..model.facts import Facts, Nvml, Wait
from ..model.spec import Resource
from ..model.view import CordonView
from ..nvidia import mps
from ..nvidia.driver import is_loaded
from ..probes.runner import Job, results_for
from .memory import Matched, Memory
from .reads import TimedReads
from .scan import scan
from .sockets import peer_of
from .wedges import with_wedges

__all__ = ["RETIRED", "Request", "Survey", "survey"]
_UNSTICK = "check that mount or device; the kernel's log may say more"


class Request(Struct, frozen=True, kw_only=True):
    resources: Sequence[Resource]
    # Removed from the config, and still held.
    retired: Sequence[Resource]
    host_root: str
    probed: Mapping[Job, ProbeResult]
    nvml: Nvml | None
    no_sub_resources: str | None
    max_names: int
    write_state: bool
    before: Mapping[str, Family]
    holds: Collection[Hold] = ()
    reads: TimedReads | None = None
    memory: Memory | None = None
    # Is given each folder where a change would give another survey, before it is read.
    watch: Callable[[str], None] | None = None
    live_dir: str = "/dev/device-agent"
    # By resource: why its live folders cannot be written, and the remedy.
    live_troubles: Mapping[str, tuple[str, str]] = {}
    # None without --cordons. While they are `cordons_unread`, these are the ones from before the start.
    cordons: tuple[CordonView, ...] | None = None
    cordons_unread: bool = False
    # By a GPU's sysfs folder: the value of its WEDGED event, if its driver has not been bound since.
    wedges: Mapping[str, str] = {}


class Survey(Struct, frozen=True):
    families: list[Family]
    jobs: dict[Job, Device]
    # Where a change would give another survey.
    folders: list[str]
    warnings: list[str]
    jobs_by_resource: dict[str, dict[Job, Device]] = {}
    trails: dict[Hold, Trail] = {}
    # Whether every part of the scan has answered.
    complete: bool = True
    # Whether another survey soon would differ, though nothing happened on the host. `review_at` says how soon.
    provisional: bool = False
    # Whether NVIDIA's driver is loaded. Only an entry with `auto` asks.
    has_nvidia: bool = False
    # When a provisional survey is due to be made again, by the monotonic clock.
    review_at: float = math.inf


def survey(request: Request, state: State) -> Survey:
    root, offered = HostRoot(request.host_root, request.watch), [*request.resources, *request.retired]
    finders: dict[Hold, Resource] = {}
    if any(hold.origin for hold in request.holds):
        from ..grants.live import origins

        finders = origins.finders(request.holds, offered)
    earlier = {each.name: each for each in finders.values() if each not in offered}
    resources = [*offered, *(earlier[name] for name in sorted(earlier))]
    groups = [group for each in resources for group in each.groups]
    holds = Holds(request.holds, state.folder)
    memory = request.memory or Memory()
    facts = scan(root, resources, request.nvml, request.reads, holds.paths, holds.roles, memory)

    state.catch_up()
    tracer = holds.tracer(facts, groups, state.targets(holds.links))
    doubted = _doubted(holds.links.values(), request, state.identities)
    known = tracer.mended(state.identities, doubted) if doubted else state.identities
    # Of the scans that follow one hotplug, most find what the last one did.
    if not memory.matched or (memory.matched.facts, memory.matched.known) != (facts, known):
        memory.matched = Matched(facts, *find_all(resources, facts, known, state.folder))
    returns = Returns(request.holds, facts, memory.matched.known, partial(peer_of, root))
    found = [returns.renamed(each) for each in memory.matched.found]
    state.identities = returns.known()
    majors = _majors(root, facts) if any(each.is_live for each in resources) else {}
    found = [_made_live(each, request, facts, majors) if each.resource.is_live else each for each in found]
    live_trails = origins.trails(finders, found, facts) if finders else {}
    found = found[: len(offered)]
    if any(each.auto for each in request.resources):
        found[: len(request.resources)] = each_once(found[: len(request.resources)], partial(_judged, request, facts))
    devices = [device for each in found for device in each.devices]
    trails = holds.follow(facts, devices, tracer, state.identities)

    failed: set[str] = set()
    warnings = list(trails.warnings)
    outgoing = set(_outgoing_links(request, facts, devices))
    if request.write_state:
        nodes = [*trails.nodes, *(node for device in devices for node in device.nodes + device.extras)]
        untraced = holds.links if facts.in_held_roles is None else ()
        failed, more = state.sync(nodes, groups, keep={*holds.placeholders, *untraced, *outgoing})
        warnings += more

    jobs: dict[str, dict[Job, Device]] = defaultdict(dict)
    found = [_with_wedges(each, request, root) for each in found]
    found = [_probed(each, request, facts, failed, jobs[each.resource.name]) for each in found]
    has_nvidia = any(each.auto and each.uses_nvml for each in offered) and is_loaded(root)
    families = _families(found, request, facts, root, state.identities, majors, has_nvidia)
    warnings += (f"{family.name}: {family.waiting}; {_UNSTICK}" for family in families if family.waiting)
    ends = [0.0] if outgoing else [wait.until for wait in facts.waits.values() if not wait.stuck]
    return Survey(
        families=families,
        jobs={job: device for each in jobs.values() for job, device in each.items()},
        folders=[root.local(folder) for folder in list(root.consulted)],
        warnings=warnings + overlaps(families),
        jobs_by_resource=jobs,
        trails=trails.of | live_trails,
        complete=facts.complete,
        provisional=bool(ends),
        has_nvidia=has_nvidia,
        review_at=min(ends, default=math.inf),
    )


def _judged(request: Request, facts: Facts, resource: Resource, device: Device) -> Device:
    return judged(resource, replace(device, probes=results_for(resource.probes, device, facts, request.probed, {})))


def _doubted(links: Collection[Link], request: Request, known: tuple[Serial, ...]) -> Collection[Link]:
    """The held links that may tell who goes by a serial. Each is tried on each device, so they had better be few."""
    made = {node.link for family in request.before.values() for device in family.devices for node in device.nodes}
    unexplained = [link for link in links if link.path not in made]
    # One twin's link also tells which the other is not.
    return links if unexplained and any(record.twins for record in known) else unexplained


def _majors(root: HostRoot, facts: Facts) -> dict[str, int]:
    from ..grants.writer import dynamic_majors

    return dynamic_majors(root, facts.nodes)


def _made_live(found: Found, request: Request, facts: Facts, majors: Mapping[str, int]) -> Found:
    if found.resource.auto and not found.devices and not any(group.live == "all" for group in found.resource.groups):
        return found
    from ..grants.live.devices import made_live
    from ..grants.writer import trouble_with

    found = made_live(found, facts, request.live_dir, majors)
    if request.write_state and (
        trouble := trouble_with(request.live_dir) or request.live_troubles.get(found.resource.name)
    ):
        reason, remedy = trouble
        devices = (replace(each, withheld=reason, remedy=remedy) if each.live else each for each in found.devices)
        return replace(found, devices=tuple(devices))
    return found


def _outgoing_links(request: Request, facts: Facts, devices: Sequence[Device]) -> Iterator[str]:
    """Links that are no longer made though their node stays. Until the ledger has this survey, a pod can get them."""
    current = {resource.name: resource for resource in request.resources}
    made = {node.link for device in devices for node in device.nodes}
    for family in request.before.values():
        if family.retired:
            continue
        if family.resource != current.get(family.name):
            # The scan may not have looked for the old config's nodes.
            nodes = [node for device in family.devices for node in device.nodes + device.extras]
        else:
            # A device can get another ID by what is plugged in beside it, as a sound card does.
            dropped = (node for device in family.devices for node in device.nodes if node.link not in made)
            nodes = [node for node in dropped if node.link and node.entry in facts.nodes]
        yield from (node.link for node in nodes if node.link)


def _with_wedges(found: Found, request: Request, root: HostRoot) -> Found:
    reads = request.reads or TimedReads()
    return replace(found, devices=tuple(with_wedges(each, root, request.wedges, reads) for each in found.devices))


def _probed(found: Found, request: Request, facts: Facts, failed: set[str], jobs: dict[Job, Device]) -> Found:
    """With what is known of each device's probes, and without the links that could not be made."""
    resource = found.resource
    retired, wait = resource in request.retired, facts.waits.get(resource.name)
    probes = (*resource.probes, mps.daemon_check(resource.mps, facts)) if resource.mps else resource.probes

    def finished(device: Device) -> Device:
        # A live device is not given by its links. Only their names count.
        if failed and not device.live:
            extras = tuple(node for node in device.extras if node.link not in failed)
            device = replace(device, nodes=tuple(_unlinked(node, failed) for node in device.nodes), extras=extras)
        if retired:
            device = replace(device, withheld=RETIRED, remedy="delete those pods, or put the resource back")
        elif wait and wait.first:
            # A pod keeps its first answer, which might lack what has yet to be found.
            device = replace(device, withheld=_waiting(wait), remedy=_UNSTICK)
        elif resource.portable and (trouble := request.live_troubles.get(resource.name)):
            device = replace(device, withheld=trouble[0], remedy=trouble[1])
        if not probes:
            return device
        return replace(device, probes=results_for(probes, device, facts, request.probed, jobs))

    skipped = found.skipped
    if retired:
        skipped = ()
    elif wait and wait.first:
        skipped = (Skip(None, _waiting(wait), _UNSTICK),)
    return replace(found, devices=tuple(map(finished, found.devices)), skipped=skipped)


def _families(
    found: list[Found],
    request: Request,
    facts: Facts,
    root: HostRoot,
    known: tuple[Serial, ...],
    majors: dict[str, int],
    has_nvidia: bool,
) -> list[Family]:
    asks_nvml = has_nvidia or any(each.resource.uses_nvml and not each.resource.auto for each in found)
    composed = compose(
        found,
        no_sub_resources=request.no_sub_resources,
        nvml_pending=asks_nvml and not request.nvml,
        limit=request.max_names,
        offered_before={name for family in request.before.values() for name in family.names},
    )
    if request.cordons is not None:
        from ..cordons.dev_links import links_in_dev
        from ..cordons.hardware import with_cordons

        # After the names are made, so that a cordon takes none away, and counts as no reason for a skip.
        composed = with_cordons(composed, request.cordons, known, links_in_dev(root), unread=request.cordons_unread)
    families = []
    for family in composed:
        wait = facts.waits.get(family.name)
        flagged = replace(
            family,
            pending=family.pending or (wait is not None and not wait.stuck),
            waiting=_waiting(wait) if wait and wait.stuck else None,
            retired=family.resource in request.retired,
            majors=majors,
        )
        families.append(_reused(flagged, request.before.get(family.name)))
    return families


def _waiting(wait: Wait) -> str:
    return f"waiting for {wait.what}, which does not answer"


def _unlinked(node: Node, failed: set[str]) -> Node:
    return replace(node, link=None, placeholder=False) if node.link in failed else node


def _reused(family: Family, before: Family | None) -> Family:
    """Keeps the objects that have not changed, so that the loop compares by identity and hashes no ID."""
    if before and before == family:
        return before
    old = {device.key: device for device in before.devices} if before else {}
    devices = tuple(same if (same := old.get(device.key)) and same == device else device for device in family.devices)
    for device in devices:
        _ = device.ids
    return replace(family, devices=devices)
