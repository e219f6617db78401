"""`portable` under DRA. A CDI spec states each device file's mode and is written anew, so it needs no copies."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from ..grants.grant import Portable, PortableFile
from ..grants.plan import ANYBODY
from ..grants.portable.names import aliases, default_card
from ..grants.portable.reply import mounts, portable_for
from ..grants.reply import contents
from ..ledger.book import Book
from ..model.device import Device, Node
from ..model.spec import Resource
from .record import Prepared, Share

_Unit = tuple[Share, Device]


def portable_of(uid: str, resource: Resource, units: Mapping[str, Device], folder: str) -> Portable:
    """For the devices that one request has of one resource."""
    nodes = contents(resource, resource.name, units).nodes
    nodes = tuple(node for node in nodes if node.mount or not node.placeholder)
    given = tuple(PortableFile(node.container_path, node.host_path) for node in nodes if not node.mount)
    lives = [device.live for device in units.values() if device.live]
    return portable_for(folder, resource.name, [uid, *units], given, lives, [node.container_path for node in nodes])


def paths_beside(record: Prepared, own: Share, others: Iterable[Prepared]) -> set[str]:
    """The paths of the pod's other requests that one container may have beside this one."""
    shares = [share for share in record.shares if share.request != own.request]
    for other in others:
        if other.uid != record.uid and other.pod_uid == record.pod_uid:
            shares += other.shares
    together = (share for share in shares if not own.container or share.container in (None, own.container))
    return {file.container_path for share in together for file in share.grant.files}


def nodes_of(units: Sequence[_Unit], nodes: list[Node], books: Mapping[str, Book], taken: set[str]) -> list[Node]:
    """A request's `nodes`, with their aliases and open to anybody, and what is bound for it."""
    resource = books[units[0][0].resource].family.resource
    # The runtime keeps only one /run/udev, and the plan makes them alike.
    portables = [share.grant.portable for share, _ in units if share.grant.portable]
    bound = {node.container_path: node for portable in portables for node in mounts(portable)}
    if not resource.real_paths:
        nodes = nodes + aliases(resource, [device for _, device in units], [*nodes, *bound.values()], taken)
    opened = [node if node.mount else replace(node, entry=replace(node.entry, mode=ANYBODY)) for node in nodes]
    return [*opened, *bound.values()]


def variables(units: Sequence[_Unit]) -> dict[str, str]:
    card = next(filter(None, (default_card(device) for _, device in units)), None)
    return {"ALSA_CARD": card} if card else {}
