"""The /devices document."""

from collections import defaultdict
from typing import Any

from .activity import Activity
from .book import Book, Claim
from .device import Device, Node
from .ledger import Ledger

Json = dict[str, Any]


def report(ledger: Ledger, activity: Activity) -> Json:
    books = ledger.books.values()
    return {
        "resources": [_resource(book, name, activity) for book, name in listed_names(ledger, activity)],
        "devices": [device for book in books for device in _devices(book)],
        "skipped": [
            {"resource": book.name, "group": skip.group, "reason": skip.reason}
            for book in books
            for skip in book.family.skipped
        ],
        "warnings": list(dict.fromkeys(warning for each in activity.warnings.values() for warning in each)),
    }


def listed_names(ledger: Ledger, activity: Activity) -> list[tuple[Book, str]]:
    served = defaultdict(list)
    for name, parent in activity.served.items():
        served[parent].append(name)
    return [(book, name) for book in ledger.books.values() for name in sorted(served[book.name] or book.names())]


def _resource(book: Book, name: str, activity: Activity) -> Json:
    if name == book.slots_name:
        capacity = sum(len(run.ids) for run in book.listing(name))
        free = capacity - sum(held == name for held, _ in book.claims)
    else:
        devices = [device for device in book.family.devices if book.family.offers(name, device)]
        capacity, free = sum(device.slots for device in devices), sum(map(book.free, devices))
    return {
        "name": name,
        "parent": None if name == book.name else book.name,
        "registered": name in activity.registered,
        "capacity": capacity,
        "free": free,
    }


def _devices(book: Book) -> list[Json]:
    entries = [
        _device(book, device, book.charges.get(device.key, []), device.fault)
        for device in book.family.devices
        if not device.withheld or book.used(device)
    ]
    homeless: dict[frozenset[str] | str, list[Claim]] = defaultdict(list)
    for claim in book.strays():
        if not claim.devices:
            homeless[claim.paths or claim.id].append(claim)
    for claims in homeless.values():
        last = book.last_seen(claims[0].id)
        reason = f"{last.label} was unplugged" if last else "the device is unplugged, or the config no longer finds it"
        blank = Device(seed="", slots=len(claims), group=0, nodes=())
        entry = _device(book, last or blank, claims, None if claims[0].present else reason)
        entries.append(entry | {"id": last.key if last else claims[0].id, "free": 0})
    return entries


def _device(book: Book, device: Device, claims: list[Claim], reason: str | None) -> Json:
    return {
        "resource": book.name,
        "id": device.key,
        "health": "Unhealthy" if reason else "Healthy",
        "reason": reason,
        "slots": device.slots,
        "free": 0 if device.withheld else book.free(device),
        "nodes": [_node(node) for node in device.nodes],
        "attributes": device.attributes,
        "capabilities": sorted(device.capabilities),
        "probes": [{"name": result.name, "state": result.state, "error": result.error} for result in device.probes],
        "claims": [
            {
                "resource": claim.name,
                "id": claim.id,
                "namespace": claim.holder.namespace,
                "pod": claim.holder.pod,
                "podUid": claim.holder.uid,
                "container": claim.holder.container,
            }
            for claim in claims
        ],
    }


def _node(node: Node) -> Json:
    return {
        "hostPath": node.entry.path,
        "containerPath": node.container_path,
        "link": node.link,
        "mode": f"{node.entry.mode:04o}",
        "gid": node.entry.gid,
    }
