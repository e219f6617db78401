"""From the ledger to the view: the one reader of the books on behalf of everything that only looks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..grants.portable.names import usual_names
from ..matching.main_file import mount_file, with_mount_path
from ..model.device import RETIRED, Device, Live, Node, Skip, container_path
from ..model.spec import Resource
from ..model.states import with_states
from ..model.text import in_utf8
from ..model.view import (
    CordonView,
    DeviceView,
    FailedProbeView,
    HardwareView,
    HeldPathView,
    HolderView,
    NodeView,
    PathView,
    ProbeView,
    ResourceView,
    SkipView,
)
from ..runtime.activity import Activity
from .book import Book
from .claim import Claim, Holder
from .ledger import Ledger
from .start_check import astray, needed, needs_new_pod

# By resource and key: a device, the config that found it, and its view.
Kept = dict[tuple[str, str], tuple[Device, Resource, DeviceView]]
# A Coral leaves the bus while it loads its firmware, and its pod must be left alone meanwhile.
_FIRMWARE_SECONDS = 30
_PLUG_IN = "plug it in again, or switch it on"


def view_of(ledger: Ledger, activity: Activity, about: NodeView, kept: Kept | None = None) -> NodeView:
    """`about` has what never changes: the node's name, the version and the API.

    `kept` carries the views of idle devices from one call to the next, as 2,000 would hold the loop for 30 ms.
    """
    books = ledger.books.values()
    kept = {} if kept is None else kept
    before = kept.copy()
    kept.clear()
    cordons = activity.cordons
    view = replace(
        about,
        resources=tuple(_resource(book, name, activity) for book, name in _listed_names(ledger, activity)),
        devices=tuple(device for book in books for device in _devices(book, before, kept, cordons or ())),
        skipped=tuple(_skip(book, skip) for book in books for skip in book.family.skipped),
        warnings=tuple(dict.fromkeys(warning for warnings in activity.warnings.values() for warning in warnings)),
        failed_probes=tuple(failure for book in books for failure in _failed_probes(book)),
        config_error=activity.config_error,
        config_digest=activity.config_digest,
        hold_ups=activity.hold_ups,
        holders_known=activity.holders_known,
        waits=activity.waits,
        # Whoever sets one of these also warns of it.
        warns_of=(
            *(["config"] if activity.config_error else []),
            *(book.name for book in books if book.family.waiting),
        ),
        absent=activity.absent,
        cordons=cordons,
        hardware=() if cordons is None else tuple(dict.fromkeys(part for book in books for part in _hardware(book))),
    )
    return with_states(in_utf8(view))


def _skip(book: Book, skip: Skip) -> SkipView:
    return SkipView(
        resource=book.name,
        group=skip.group,
        reason=skip.reason,
        remedy=skip.remedy,
        id=skip.id,
        code=skip.code,
        names=skip.names,
    )


def _hardware(book: Book) -> Iterator[HardwareView]:
    for device in book.family.devices:
        yield from device.hardware
    for claim in book.off_their_ids():
        if claim.last_seen and not claim.devices:
            yield from (replace(part, present=False) for part in claim.last_seen.device.hardware)


def _listed_names(ledger: Ledger, activity: Activity) -> list[tuple[Book, str]]:
    served = defaultdict(list)
    for name, parent in activity.served.items():
        served[parent].append(name)
    return [(book, name) for book in ledger.books.values() for name in sorted(served[book.name] or book.names())]


def _resource(book: Book, name: str, activity: Activity) -> ResourceView:
    family = book.family
    if name == book.slots_name:
        capacity = sum(len(run.ids) for run in book.listing(name))
        free = capacity - book.held_names[name]
    else:
        devices = [device for device in family.devices if family.offers(name, device)]
        capacity, free = sum(device.slots for device in devices), sum(map(book.free, devices))
        # The held slots of a cordoned device count, so that the Node keeps the label that their pods may select it by.
        cordoned = (device for device in family.devices if device.withheld_code == "cordon" and name in family.names)
        capacity += sum(book.used(device) for device in cordoned if family.names[name] <= device.capabilities)
    return ResourceView(
        name=name,
        parent=None if name == book.name else book.name,
        registered=name in activity.registered,
        capacity=capacity,
        free=free,
        counter=name == book.slots_name,
        pending=family.pending or any(device.pending for device in family.devices),
        waiting=family.waiting,
        needs=tuple(sorted(family.names.get(name, ()))),
        probed=name == book.name and bool(family.resource.probes),
    )


def _devices(book: Book, before: Kept, kept: Kept, cordons: Iterable[CordonView]) -> Iterator[DeviceView]:
    resource = book.family.resource
    for device in book.family.devices:
        is_closed = device.key in book.blocked or book.held_ids.get(device.key)
        if book.used(device) or device.withheld_code == "cordon" or (is_closed and not device.withheld):
            yield _device(book, device, book.holders(device), device.fault, cordons)
        elif not device.withheld:
            key = book.name, device.key
            old = before.get(key)
            if not old or old[0] is not device or old[1] is not resource:
                old = device, resource, _device(book, device, [], device.fault)
            kept[key] = old
            yield old[2]
    homeless: dict[frozenset[str] | str, list[Claim]] = defaultdict(list)
    for claim in book.off_their_ids():
        if not claim.devices:
            homeless[
                claim.last_seen.device.key
                if claim.last_seen
                else frozenset(file.path for file in claim.grant.files) or claim.id
            ].append(claim)
    for claims in homeless.values():
        yield _not_offered(book, claims, cordons)


def _not_offered(book: Book, claims: list[Claim], cordons: Iterable[CordonView]) -> DeviceView:
    """A held device that is unplugged, or that the config no longer finds."""
    first = claims[0]
    last = first.last_seen.device if first.last_seen else book.departed(first.id)
    reason = f"{last.label} was unplugged" if last else "the device is unplugged, or the config no longer finds it"
    blank = Device(seed="", slots=len(claims), group=0, nodes=())
    # One that was lost before the agent started is no news, and stays lost.
    awaited = first.state == "awaited" and not (first.last_seen and first.last_seen.lost)
    view = _device(book, last or blank, claims, None if first.present or awaited else reason, cordons)
    if view.reason:
        view = replace(view, remedy=_PLUG_IN if last else f"{_PLUG_IN}; if it is there, check the config's match")
    if first.grant.live:
        view = replace(view, health="Healthy")
    id = last.key if last else first.id
    # Under `live: all`, an edit can pass an ID on to another match.
    id += "-held" if id in book.devices.by_key else ""
    doubt = None if last else "the agent has no record of the device; --state-dir may have changed"
    view = replace(view, id=id, free=0, present=first.present, awaited=awaited, withheld=None, doubt=doubt, numbers=())
    return _left_out(book, first, view) if first.present else view


def _left_out(book: Book, claim: Claim, view: DeviceView) -> DeviceView:
    """With why it has no free slot. What excludes it knows its name, also where no record of it was kept."""
    for skip in book.family.skipped:
        if not skip.marks.isdisjoint(claim.reach):
            return replace(view, withheld=skip.reason, name=view.name if claim.last_seen else skip.title)
    return replace(view, withheld=RETIRED if book.family.retired else "the config no longer offers it here")


def _device(
    book: Book, device: Device, claims: list[Claim], reason: str | None, cordons: Iterable[CordonView] = ()
) -> DeviceView:
    lives = [claim.grant.live.live for claim in claims if claim.grant.live] + ([device.live] if device.live else [])
    standing = any(live.standing for live in lives)
    as_given = with_mount_path(book.family.resource, book.name, device)
    usual = usual_names(book.family.resource, [device]) if book.family.resource.portable else {}
    return DeviceView(
        resource=book.name,
        id=device.key,
        name=device.title,
        health="Unhealthy" if reason else "Healthy",
        reason=reason,
        slots=device.slots,
        used=len(claims),
        free=0 if device.withheld else book.free(device),
        nodes=tuple(_path(node, device.live) for node in as_given.nodes),
        extras={node.container_path: node.entry.resolved for node in device.extras if node.entry.is_device},
        mount_path=mount_file(book.family.resource, device),
        usual_names={path: entry.resolved for path, entry in usual.items()},
        attributes=device.attributes,
        capabilities=tuple(sorted(device.capabilities)),
        probes=tuple(ProbeView(name=p.name, state=p.state, error=p.error) for p in device.probes),
        claims=tuple(_holder(book, claim, holder) for claim in claims for holder in (claim.holder, *claim.sharers)),
        renumbered=max(
            (c.last_seen.renumbered for c in claims if c.last_seen and c.last_seen.renumbered), default=None
        ),
        heal_after=None if book.family.retired or standing else _heal_after(book.family.resource),
        live="all" if standing else bool(lives),
        doubt=device.doubt or None,
        interchangeable=book.family.resource.interchangeable,
        numbers=tuple(f"{entry.major}:{entry.minor}" for entry in device.entries if entry.is_device),
        withheld=device.withheld,
        portable=book.family.resource.portable and not book.family.resource.real_paths,
        cordons=tuple(cordon.key for cordon in device.covered_by(cordons)),
        remedy=_remedy(device) if reason else "",
    )


def _remedy(device: Device) -> str:
    """For its fault."""
    of_probes = (result.remedy for result in device.probes if result.error or result.lost)
    known = filter(None, (*of_probes, device.remedy) if device.fault_code == "require" else ())
    return next(known, "look in the node's kernel log, then reset the device or reboot")


def _heal_after(resource: Resource) -> int | None:
    seconds = resource.heal_seconds
    is_raw_usb = any(group.live and group.subsystems == "usb" for group in resource.groups)
    if seconds is not None and is_raw_usb:
        return max(seconds, _FIRMWARE_SECONDS)
    return seconds


def _holder(book: Book, claim: Claim, holder: Holder) -> HolderView:
    return HolderView(
        resource=claim.name,
        id=claim.id,
        namespace=holder.namespace,
        pod=holder.pod,
        pod_uid=holder.uid,
        container=holder.container,
        outdated=needs_new_pod(book, claim),
        paths=_held_paths(claim),
        first_until=claim.last_seen.first_until if claim.last_seen and claim.last_seen.first else None,
        astray=astray(claim),
        portable=bool(claim.grant.portable) and not book.family.resource.real_paths,
    )


def _held_paths(claim: Claim) -> tuple[HeldPathView, ...]:
    if not (seen := claim.last_seen) or claim.grant.live:
        return ()
    first = seen.numbers | seen.first
    return tuple(
        HeldPathView(
            path=path,
            numbers="{}:{}".format(*seen.numbers[path]),
            first="{}:{}".format(*first[path]),
            present=not claim.location or path in claim.location.files,
        )
        for path in (file.path for file in needed(claim.grant))
        if path in seen.numbers
    )


def _path(node: Node, live: Live | None) -> PathView:
    entry = node.entry
    if live and live.mount_path and entry.path.count("/") == 2:
        node = replace(node, container_path=container_path(live.mount_path, entry.path))
    return PathView(
        host_path=entry.path,
        container_path=node.container_path,
        link=node.link,
        mode=f"{entry.mode:04o}",
        gid=entry.gid,
        # The agent makes these nodes itself.
        uid=0 if live else entry.uid,
        resolved=None if entry.resolved == entry.path else entry.resolved,
        links=entry.links,
    )


def _failed_probes(book: Book) -> Iterator[FailedProbeView]:
    for device in book.family.devices:
        for result in device.probes:
            if result.error:
                yield FailedProbeView(
                    resource=book.name,
                    id=device.key,
                    device=device.title,
                    probe=result.name,
                    error=result.error,
                    in_reason=device.fault_code in ("require", "mps"),
                    remedy=result.remedy,
                )
