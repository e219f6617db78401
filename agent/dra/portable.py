"""`portable` under DRA. A CDI spec states each node's mode and is written anew, so it needs no copies of nodes."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from ..grants.live.plan import ANYBODY
from ..grants.portable.names import aliases, default_card
from ..grants.portable.reply import kit_of, mounts
from ..grants.reply import grant
from ..ledger.book import Book
from ..ledger.granted import Given, Kit
from ..ledger.ledger import Ledger
from ..model.device import Device, Node
from .record import Prepared, Share

_Unit = tuple[Share, Device]


def with_kits(record: Prepared, ledger: Ledger) -> Prepared:
    """One for each request and portable resource. Files last as long as a slot is held, and admin access takes none."""
    kits: dict[tuple[str, str], Kit] = {}
    for request, name in {(share.request, share.resource) for share in record.booked}:
        book = ledger.books[name]
        if book.family.resource.portable:
            shares = [share for share in record.booked if (share.request, share.resource) == (request, name)]
            kits[request, name] = _kit(record.uid, shares, book, ledger.portable_dir)
    shares = [replace(each, kit=kits.get((each.request, each.resource), each.kit)) for each in record.shares]
    return replace(record, shares=tuple(shares))


def paths_beside(record: Prepared, own: Share, others: Iterable[Prepared]) -> set[str]:
    """The paths of the pod's other requests that one container may have beside this one."""
    records = [record, *(each for each in others if each.uid != record.uid and each.pod_uid == record.pod_uid)]
    shares = (share for each in records for share in each.shares if each is not record or share.request != own.request)
    together = (share for share in shares if not (own.container and share.container not in (None, own.container)))
    return {path for share in together for path in share.paths.values()}


def nodes_of(units: Sequence[_Unit], nodes: list[Node], books: Mapping[str, Book], taken: set[str]) -> list[Node]:
    """A request's `nodes`, with their aliases and open to anybody, and what is bound for it."""
    resource = books[units[0][0].resource].family.resource
    # The runtime keeps only one /run/udev, and the plan makes them alike.
    bound = {node.container_path: node for share, _ in units if share.kit for node in mounts(share.kit)}
    if not resource.real_paths:
        nodes = nodes + aliases(resource, [device for _, device in units], [*nodes, *bound.values()], taken)
    opened = [node if node.mount else replace(node, entry=replace(node.entry, mode=ANYBODY)) for node in nodes]
    return [*opened, *bound.values()]


def variables(units: Sequence[_Unit]) -> dict[str, str]:
    card = next(filter(None, (default_card(device) for _, device in units)), None)
    return {"ALSA_CARD": card} if card else {}


def _kit(uid: str, shares: Sequence[Share], book: Book, folder: str) -> Kit:
    units = {share.ids[0]: found[0] for share in shares if (found := book.locate(book.name, share.ids[0]))}
    nodes = grant(book.family.resource, book.name, list(units.values()), list(units)).nodes
    nodes = tuple(node for node in nodes if node.mount or not node.placeholder or node.entry.chain)
    given = tuple(Given(node.container_path, node.link or node.entry.path) for node in nodes if not node.mount)
    lives = [share.live for share in shares if share.live]
    return kit_of(folder, book.name, [uid, *units], given, lives, [node.container_path for node in nodes])
