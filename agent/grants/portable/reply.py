"""The portable part of a grant, and the annotation by which the kubelet's checkpoint remembers it.

The runtime gives a container's node the mode of the file that it is told of. So it is told of a copy that anybody may
open, in a folder that only root can enter. On the host, for one container:

    STATE/portable/HOME/KEY/3        the copy for the kit's fourth path
    STATE/portable/HOME/KEY-udev/    its /run/udev
    LIVE_HOME/KEY-serial/            its /dev/serial, if it is live; and so for /dev/v4l
    LIVE_HOME/KEY-names/video0       its /dev/video0, if it is live

Running containers have these paths, so they must not change. The annotation is a stored format: a `Kit` as JSON.
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from ...ledger.book import Book
from ...ledger.claim import Claim
from ...ledger.granted import Given, Kit
from ...model.device import Device, Live, Node
from ...model.facts import Entry
from ...model.names import PORTABLE_ANNOTATION, digest
from ...model.spec import Resource
from ..live.layout import KINDS, home_of, may_open
from ..reply import Grant
from .names import CAMERA, LINK_FOLDERS, aliases, default_card, is_free

UDEV = "/run/udev"


def with_kits(
    book: Book, containers: Sequence[Sequence[str]], grants: Sequence[Grant], claims: Sequence[Claim], folder: str
) -> tuple[list[Grant], list[Claim]]:
    """What `admit` has made, made portable, for the device-plugin API. `folder` is where kits are kept."""
    by_id = {claim.id: claim for claim in claims}
    # The ID's earlier holder may be an init container of the same pod, which has yet to run.
    kits = {id: set(book.claims.get((claim.name, id), claim).granted.kits) for id, claim in by_id.items()}
    portable = []
    for ids, grant in zip(containers, grants, strict=True):
        units = {id: past.device for id in ids if (past := by_id[id].past)}
        if not units:
            portable.append(grant)
            continue
        changed, kit = _portable(grant, book.family.resource, claims[0].name, units, folder)
        portable.append(changed)
        for id in ids:
            kits[id].add(kit)
    return portable, [replace(each, granted=replace(each.granted, kits=frozenset(kits[each.id]))) for each in claims]


def _portable(grant: Grant, resource: Resource, name: str, units: dict[str, Device], folder: str) -> tuple[Grant, Kit]:
    devices = list({device.key: device for device in units.values()}.values())
    fixed = [node for node in grant.nodes if node.entry.is_device and not node.mount]
    fixed = [node for node in fixed if node.link or not node.placeholder]
    # realPaths is for runtimes that take nothing but the host's own nodes.
    more = [] if resource.real_paths else aliases(resource, devices, grant.nodes)
    given = (*(_given(node, False) for node in fixed), *(_given(node, True) for node in more))
    taken = [node.container_path for node in (*grant.nodes, *more) if node.mount or not node.placeholder]
    kit = kit_of(folder, resource.name, units, given, [each.live for each in devices if each.live], taken)
    cards = ((id, card) for id, device in units.items() if (card := default_card(device)))
    kit = replace(kit, copies=not resource.real_paths, card=None if "ALSA_CARD" in grant.env else next(cards, None))
    nodes = list(grant.nodes)
    if kit.copies:
        copied = {id(node) for node in fixed}
        nodes = [node for node in nodes if id(node) not in copied]
        nodes += (replace(node, link=f"{kit.folder}/{number}") for number, node in enumerate((*fixed, *more)))
    changed = replace(
        grant,
        kit=kit,
        nodes=(*nodes, *mounts(kit)),
        env=grant.env | ({"ALSA_CARD": kit.card[1]} if kit.card else {}),
        annotations=grant.annotations | {PORTABLE_ANNOTATION + digest(name, 16): msgspec.json.encode(kit).decode()},
    )
    return changed, kit


def kit_of(
    folder: str, resource: str, ids: Iterable[str], given: tuple[Given, ...], lives: Sequence[Live], taken: list[str]
) -> Kit:
    """`taken` are the container's paths so far. Two containers have one folder only if they are given the same."""
    key = digest(msgspec.json.encode((sorted(ids), given, taken)).decode(), 16)
    own = f"{home_of(folder, resource)}/{key}"
    bound = {UDEV: f"{own}-udev"}
    for live in lives:
        for subsystem in _subsystems(live):
            inside = LINK_FOLDERS[subsystem]
            bound[inside] = f"{live.home}/{key}-{inside.removeprefix('/dev/')}"
            if subsystem == "video4linux":
                bound[CAMERA] = f"{live.home}/{key}-names/video0"
    return Kit(own, given, tuple(pair for pair in bound.items() if is_free(pair[0], taken)))


def mounts(kit: Kit) -> list[Node]:
    return [Node(Entry(host, host, "folder"), inside, mount=True, read_only=True) for inside, host in kit.bound]


def recalled(annotation: str) -> Kit:
    """Raises ValueError."""
    return msgspec.json.decode(annotation, type=Kit)


def _given(node: Node, alias: bool) -> Given:
    numbers = (node.entry.major, node.entry.minor) if node.placeholder else None
    return Given(node.container_path, node.host_path, alias, numbers)


def _subsystems(live: Live) -> Iterator[str]:
    """Those of LINK_FOLDERS that it is for."""
    for subsystem in LINK_FOLDERS:
        major, minor, _ = KINDS[subsystem].ranges[0]
        if may_open(live.ranges, Entry("", "", "char", major, minor)):
            yield subsystem
