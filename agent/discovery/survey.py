"""One pass from the host to families: scan, match, identify, add probes' results. It blocks, so it runs in a thread."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..cordons.hardware import with_cordons
from ..grants import migrate
from ..grants.can.moved import with_moved_interfaces
from ..grants.fence.cgroups import trouble_with_fences
from ..grants.grant import Grant, config_for
from ..grants.inventory import Inventory
from ..grants.live.devices import made_live
from ..grants.live.host import dynamic_majors, trouble_with
from ..grants.locate import locate
from ..grants.returns import with_held_twins, with_returns
from ..grants.task import Troubles
from ..grants.without_mknod import Limits, can_mknod, limits_for
from ..host.root import HostRoot
from ..matching.after_probes import judged
from ..matching.auto import each_once
from ..matching.gpu_health import with_one_health
from ..matching.identity import Serial, has_new_twins
from ..matching.inventory import compose
from ..matching.matching import Found, find_all
from ..matching.overlaps import overlaps
from ..model.device import RETIRED, Device, Family, ProbeResult, Skip
from ..model.facts import Facts, Nvml, Wait
from ..model.names import digest
from ..model.spec import Resource
from ..model.view import CordonView
from ..nvidia import mps
from ..nvidia.driver import is_loaded
from ..probes.runner import Job, results_for
from .identities import Identities, needs_state
from .memory import Matched, Memory
from .reads import TimedReads
from .scan import scan
from .sockets import peer_of
from .wedges import with_wedges

_UNSTICK = "check that mount or device; the kernel's log may say more"


class Request(Struct, frozen=True, kw_only=True):
    resources: Sequence[Resource]
    # Removed from the config, and still held.
    retired: Sequence[Resource]
    grants: Collection[Grant]
    host_root: str
    live_dir: str
    probed: Mapping[Job, ProbeResult]
    nvml: Nvml | None
    no_sub_resources: str | None
    max_names: int
    # Otherwise it only looks, and writes nothing.
    serving: bool
    before: Mapping[str, Family]
    reads: TimedReads
    memory: Memory
    # The files in /dev and in udev's database that have changed since the last survey. None if anything may have.
    changed: frozenset[str] | None = None
    # The last survey, where nothing but the host can have changed since.
    last: "Survey | None" = None
    # Is given each folder where a change would give another survey, before it is read.
    watch: Callable[[str], None] | None = None
    troubles: Troubles = {}
    unfenced: bool = False
    # None without --cordons. While they are `cordons_unread`, these are the ones from before the start.
    cordons: tuple[CordonView, ...] | None = None
    cordons_unread: bool = False
    # By a GPU's sysfs folder: the value of its WEDGED event, if its driver has not been bound since.
    wedges: Mapping[str, str] = {}


class Survey(Struct, frozen=True, kw_only=True):
    families: list[Family]
    inventory: Inventory
    # By resource.
    jobs: dict[str, dict[Job, Device]]
    warnings: list[str]
    # Whether NVIDIA's driver is loaded. Only an entry with `auto` asks.
    has_nvidia: bool
    # When another survey would differ though nothing happens on the host, by the monotonic clock.
    review_at: float


def survey(asked: Request, identities: Identities) -> Survey:
    limits = limits_for(asked.resources, identities.folder.path) if asked.serving else Limits(asked.resources)
    request = replace(asked, resources=limits.resources, troubles={**asked.troubles, **limits.troubles})
    request.memory.note(request.changed)
    root, offered = request.memory.look_at(request.host_root, request.watch), [*request.resources, *request.retired]
    resources = offered + _only_granted(request.grants, offered)
    real_paths = {path for grant in request.grants for path in grant.real_paths}
    facts = scan(root, resources, request.nvml, request.reads, real_paths, request.memory)
    if facts.complete:
        request.memory.end()
    facts = with_moved_interfaces(limits.as_handed_over(facts), root, identities.folder.path)
    state_trouble = identities.open(resources, may_write=request.serving)
    if request.last and not state_trouble and _still_holds(request.last, request, root, facts):
        identities.store(identities.known, may_write=request.serving)
        return request.last
    inventory, found, known = _match(request, root, facts, resources, identities)
    if request.changed is not None and has_new_twins(identities.known, known):
        # A twin is recorded for good. It may be one device that has moved, whose event has yet to be read.
        request.reads.begin(afresh=True)
        return survey(replace(asked, changed=None, last=None), identities)
    identities.store(known, may_write=request.serving and not state_trouble)

    jobs: dict[str, dict[Job, Device]] = defaultdict(dict)
    found = [_finished(result, request, root, facts, state_trouble, jobs[result.resource.name]) for result in found]
    has_nvidia = _has_nvidia(offered, root)
    families = _families(found, request, facts, root, known, has_nvidia)
    inventory = _with_offered(inventory, families)
    if request.serving and any(resource.is_live for resource in resources):
        inventory.can_fence = not trouble_with_fences(request.host_root)
    inventory.can_mknod = identities.folder.is_ours and not state_trouble and can_mknod(identities.folder.path)

    warnings = [*_twin_warnings(request.grants, inventory), *filter(None, [identities.warning])]
    if state_trouble and any(family.devices for family in families if needs_state(family.resource)):
        warnings.append(
            f"cannot use {identities.folder.path} ({state_trouble}), so devices are given out by their real paths: "
            "a replug needs a new pod"
        )
    warnings += (f"{family.name}: {family.waiting}; {_UNSTICK}" for family in families if family.waiting)
    return Survey(
        families=families,
        inventory=inventory,
        jobs=jobs,
        warnings=[*warnings, *limits.warnings(families), *overlaps(families)],
        has_nvidia=has_nvidia,
        review_at=min((wait.until for wait in facts.waits.values() if not wait.stuck), default=math.inf),
    )


def _has_nvidia(offered: Sequence[Resource], root: HostRoot) -> bool:
    return any(resource.auto and resource.uses_nvml for resource in offered) and is_loaded(root)


def _still_holds(last: Survey, request: Request, root: HostRoot, facts: Facts) -> bool:
    """A trouble may end with no event, so only a survey that found none can stand for the next."""
    devices = [device for family in last.families for device in family.devices]
    return (
        facts == last.inventory.facts
        and not last.warnings
        and last.has_nvidia == _has_nvidia([*request.resources, *request.retired], root)
        and not any(device.fault or (device.withheld and not device.withheld_code) for device in devices)
        and not any(with_wedges(device, root, request.wedges, request.reads).fault for device in devices)
    )


def _only_granted(grants: Collection[Grant], offered: Sequence[Resource]) -> list[Resource]:
    """The configs that grants record and no offered resource has. Each is surveyed under a name of its own."""
    names = {grant.resource for grant in grants}
    held = [resource for resource in offered if resource.name in names]
    current = [config_for(resource, group) for resource in held for group in range(max(1, len(resource.groups)))]
    earlier = {}
    for config in (grant.config for grant in grants if grant.config and grant.config not in current):
        name = f"{config.name} {digest(msgspec.json.encode(config).decode())}"
        earlier[name] = replace(config, name=name)
    if any(grant.is_partial and grant.names_hardware for grant in grants):
        earlier[migrate.EVERYTHING.name] = migrate.EVERYTHING
    return [earlier[name] for name in sorted(earlier)]


def _match(
    request: Request, root: HostRoot, facts: Facts, resources: list[Resource], identities: Identities
) -> tuple[Inventory, list[Found], tuple[Serial, ...]]:
    """Returns what all the configs find, the part of that which is offered, and the identities to remember."""
    majors = dynamic_majors(root, facts.nodes) if any(resource.is_live for resource in resources) else {}

    def find(known: tuple[Serial, ...]) -> tuple[Inventory, list[Found]]:
        memory = request.memory
        # Of the scans that follow one hotplug, most find what the last one did.
        if not memory.matched or (memory.matched.facts, memory.matched.known) != (facts, known):
            memory.matched = Matched(facts, *find_all(resources, facts, known, identities.folder.path))
        found = [_made_live(result, request, facts, majors) for result in memory.matched.found]
        configured = found[: len(request.resources)]
        if any(resource.auto for resource in request.resources):
            configured = each_once(configured, partial(_judged, request, facts))
        retired = found[len(configured) : len(configured) + len(request.retired)]
        answered = [result for result in found if not _has_never_answered(result.resource, facts)]
        return Inventory(facts, memory.matched.known, answered, majors), configured + retired

    stored = Inventory(facts, identities.known)
    known = with_held_twins(stored, request.grants)
    inventory, offered = find(known)
    partial_grants = [grant for grant in request.grants if grant.is_partial and _is_answered(grant, facts)]
    completed = migrate.complete(partial_grants, inventory, root.resolve)
    grants = [completed.get(grant, grant) for grant in request.grants]
    # Which device is which depends on the grants, and on what has come back in their sockets.
    revised = with_held_twins(stored, grants) if completed else known
    revised = with_returns(revised, inventory, offered, grants, partial(peer_of, root))
    if revised != known:
        inventory, offered = find(revised)
    inventory.completed = completed
    return inventory, offered, inventory.known


def _has_never_answered(resource: Resource, facts: Facts) -> bool:
    wait = facts.waits.get(resource.name)
    return wait is not None and wait.first


def _is_answered(grant: Grant, facts: Facts) -> bool:
    waits = (facts.waits.get(grant.resource), facts.waits.get(migrate.EVERYTHING.name))
    return not any(wait and wait.first for wait in waits)


def _with_offered(inventory: Inventory, families: Sequence[Family]) -> Inventory:
    """A device that is offered counts as it is offered, since a probe may have changed its files."""
    offered = {(family.name, device.key): device for family in families for device in family.devices}
    found = [
        replace(
            result, devices=tuple(offered.get((result.resource.name, device.key), device) for device in result.devices)
        )
        for result in inventory.found
    ]
    return inventory.with_found(found)


def _twin_warnings(grants: Collection[Grant], inventory: Inventory) -> Iterator[str]:
    """Locating the grants here also builds the inventory's indexes, which would otherwise hold up the loop."""
    for grant in grants:
        location = locate(grant, inventory)
        if location and location.twins:
            yield (
                f"a pod of {grant.resource} holds one of {' and '.join(entry.path for entry in location.twins)}, which "
                "share a serial number, and the state folder that told them apart was lost. All count as taken, and "
                "its container cannot start again; replace the pod"
            )


def _judged(request: Request, facts: Facts, resource: Resource, device: Device) -> Device:
    return judged(resource, replace(device, probes=results_for(resource.probes, device, facts, request.probed, {})))


def _made_live(found: Found, request: Request, facts: Facts, majors: Mapping[str, int]) -> Found:
    resource = found.resource
    has_live_all = any(group.live == "all" for group in resource.groups)
    if not resource.is_live or (resource.auto and not found.devices and not has_live_all):
        return found
    found = made_live(found, facts, request.live_dir, majors)
    trouble = (trouble_with(request.live_dir) or request.troubles.get(resource.name)) if request.serving else None
    if not trouble:
        return found
    reason, remedy = trouble
    devices = (replace(device, withheld=reason, remedy=remedy) if device.live else device for device in found.devices)
    return replace(found, devices=tuple(devices))


def _finished(
    found: Found, request: Request, root: HostRoot, facts: Facts, state_trouble: str | None, jobs: dict[Job, Device]
) -> Found:
    """With each device's health and probes, and what the agent's own troubles mean for it."""
    resource, wait = found.resource, facts.waits.get(found.resource.name)
    trouble = request.troubles.get(resource.name)
    if state_trouble:
        trouble = f"cannot write the files of portable pods in the state folder ({state_trouble})", "check --state-dir"
    skipped, withheld = found.skipped, trouble if resource.portable else None
    if resource in request.retired:
        skipped, withheld = (), (RETIRED, "delete those pods, or put the resource back")
    elif wait and wait.first:
        # A pod keeps its first answer, which might lack what has yet to be found.
        skipped, withheld = (Skip(None, _waiting(wait), _UNSTICK),), (_waiting(wait), _UNSTICK)
    probes = (*resource.probes, mps.daemon_check(resource.mps, facts)) if resource.mps else resource.probes
    devices = []
    for device in found.devices:
        finished = with_wedges(device, root, request.wedges, request.reads)
        if withheld:
            finished = replace(finished, withheld=withheld[0], remedy=withheld[1])
        elif trouble and not device.live:
            finished = _by_real_paths(finished)
        if request.serving and not request.unfenced:
            finished = _if_fenced(finished, request.host_root)
        if probes:
            finished = replace(finished, probes=results_for(probes, finished, facts, request.probed, jobs))
        devices.append(finished)
    return replace(found, devices=tuple(devices), skipped=skipped)


def _if_fenced(device: Device, host_root: str) -> Device:
    """Withholds a device whose container could open others, where nothing would stop that."""
    trouble = trouble_with_fences(host_root) if device.live and not device.withheld else None
    return replace(device, withheld=trouble[0], remedy=trouble[1]) if trouble else device


def _by_real_paths(device: Device) -> Device:
    return replace(device, nodes=tuple(replace(node, link=None) for node in device.nodes))


def _families(
    found: list[Found], request: Request, facts: Facts, root: HostRoot, known: tuple[Serial, ...], has_nvidia: bool
) -> list[Family]:
    asks_nvml = has_nvidia or any(result.resource.uses_nvml and not result.resource.auto for result in found)
    composed = compose(
        found,
        no_sub_resources=request.no_sub_resources,
        nvml_pending=asks_nvml and not request.nvml,
        limit=request.max_names,
        offered_before={name for family in request.before.values() for name in family.names},
    )
    composed = with_one_health(composed, ((grant.resource, grant.ids) for grant in request.grants))
    if request.cordons is not None:
        # After the names are made, so that a cordon takes none away, and counts as no reason for a skip.
        composed = with_cordons(composed, request.cordons, known, root.dev_links(), unread=request.cordons_unread)
    families = []
    for family in composed:
        wait = facts.waits.get(family.name)
        flagged = replace(
            family,
            pending=family.pending or (wait is not None and not wait.stuck),
            waiting=_waiting(wait) if wait and wait.stuck else None,
            retired=family.resource in request.retired,
        )
        families.append(_reused(flagged, request.before.get(family.name)))
    return families


def _waiting(wait: Wait) -> str:
    return f"waiting for {wait.what}, which does not answer"


def _reused(family: Family, before: Family | None) -> Family:
    """Keeps the objects that have not changed, so that the loop compares by identity and hashes no ID."""
    if before and before == family:
        return before
    old = {device.key: device for device in before.devices} if before else {}
    devices = tuple(old[device.key] if old.get(device.key) == device else device for device in family.devices)
    for device in devices:
        _ = device.ids
    return replace(family, devices=devices)
