"""From the claims to what must be on disk for each kit.

The kubelet asks for each resource apart, and of two replies that name one path it keeps either. So once it is known
which kits one container has, each is given the same at such a path: one /run/udev for them all, and one renderD128.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct

from ...ledger.book import Book
from ...ledger.claim import Claim
from ...ledger.granted import Given, Kit
from ...ledger.locate import OnDevice
from ...ledger.reach import needed
from ...model.facts import Entry
from ..live.plan import ANYBODY, CLOSED, File, Folder, Home, Stamp, live_nodes, stamp_of
from .names import CAMERA, GPU, default_card, is_free, is_opened_by_name
from .reply import UDEV
from .udev import Properties, Told, files_of, properties_of

_NO_NODE = Entry("", "", "missing")


class Placed(Struct, frozen=True):
    """A node where a container has it."""

    path: str
    # None while its device is away.
    entry: Entry | None
    # The resource name that it was asked for by.
    name: str
    portable: bool = True
    live: bool = False
    alias: bool = False


class Container(Struct):
    # With the resource of each, and its nodes in the order of `given`.
    kits: dict[Kit, tuple[str, list[Placed]]] = {}
    # Its live folders: the path in the container, the path on the host, and the resource.
    folders: set[tuple[str, str, str]] = set()
    nodes: list[Placed] = []
    # Some device of it has not been looked for yet.
    unsure: bool = False
    # Under DRA a restarted container gets the kernel's names as they are then.
    fixed_names: bool = False


def containers(books: Iterable[Book]) -> list[Container]:
    """Those that have a kit. Under DRA a claim is a whole pod's."""
    pairs = [(book, claim) for book in sorted(books, key=lambda book: book.name) for claim in book.claims.values()]
    groups: dict[object, list[tuple[Book, Claim]]] = defaultdict(list)
    for book, claim in pairs:
        holder = claim.holder
        groups[(holder.uid, holder.container) if holder.uid else claim.granted.kits].append((book, claim))
    return [_container(group) for group in groups.values() if any(claim.granted.kits for _, claim in group)]


def add_to(
    homes: dict[str, dict[str, Home]], container: Container, told: Mapping[Stamp, Told], gone: Collection[Stamp]
) -> dict[str, Properties]:
    """Adds to `homes`, which are by resource and host path. Returns the properties of the live nodes, for events."""
    nodes = [each for each in container.nodes if not each.entry or stamp_of(each.entry) not in gone]
    names = _names(nodes, told)

    def folder_at(resource: str, host: str) -> Folder:
        folder = homes[resource].setdefault(host.rpartition("/")[0], Home()).folders.setdefault(host, Folder())
        folder.unsure |= container.unsure
        return folder

    def fill(folder: Folder, inside: str) -> None:
        below = {path: file for path, file in names.items() if path.startswith(f"{inside}/") and file}
        folder.files |= {path.removeprefix(f"{inside}/"): file for path, file in below.items()}

    # There `steady` chooses the names.
    numbered = tuple(f"{inside}/" for inside, host, name in container.folders if folder_at(name, host).stem)
    for inside, host, resource in container.folders:
        if f"{inside}/" not in numbered:
            fill(folder_at(resource, host), inside)
    texts, events = _for_udev(nodes, told, numbered, container.fixed_names)
    if container.folders:
        # Without this file libudev takes udev for absent, and does not listen.
        texts["control"] = ""
    for kit, (resource, given) in container.kits.items():
        if kit.copies and given:
            files = (_file(_winner(each, nodes)) for each in given)
            folder_at(resource, kit.folder).files |= {str(number): file for number, file in enumerate(files) if file}
        for inside, host in kit.bound:
            if inside == UDEV:
                folder_at(resource, host).texts |= texts
                # A pod may mount the host's there, and the runtime cannot make it in a read-only folder.
                folder_at(resource, host).lasting = "data"
            elif inside == CAMERA:
                parent, _, name = host.rpartition("/")
                folder_at(resource, parent).files[name] = names.get(CAMERA) or CLOSED
                folder_at(resource, parent).bound.add(name)
            else:
                fill(folder_at(resource, host), inside)
    return events


def is_renamed(claim: Claim) -> bool:
    """Whether its programs now look for a name that its reply lacks. Only a new pod mends that."""
    if not isinstance(claim.place, OnDevice):
        return False
    device = claim.devices[0]
    for kit in claim.granted.kits:
        own = {(each.path, each.source) for each in kit.given}
        named = [node for node in device.nodes if is_opened_by_name(node.entry) and not node.placeholder]
        if kit.copies and not device.live:
            sources = {source for _, source in own}.intersection(needed(claim.granted.paths))
            if any(node.host_path in sources and (node.entry.resolved, node.host_path) not in own for node in named):
                return True
        elif claim.leases and kit.card and kit.card[0] == claim.id and not claim.granted.is_standing:
            return default_card(device) not in ("", kit.card[1])
    return False


def _container(claims: list[tuple[Book, Claim]]) -> Container:
    container = Container()
    leads: dict[str, Entry] = {}
    users: dict[Kit, list[tuple[Book, Claim]]] = defaultdict(list)
    for book, claim in claims:
        kits = claim.granted.kits
        for kit in sorted(kits, key=lambda kit: kit.folder):
            users[kit].append((book, claim))
        if isinstance(claim.place, OnDevice):
            leads |= {node.host_path: node.entry for node in (*claim.devices[0].nodes, *claim.devices[0].extras)}
        elif kits and not claim.trail:
            container.unsure = True
        leads |= claim.trail.leads if claim.trail else {}
        for lease in claim.leases:
            nodes = live_nodes(book, claim, lease)
            container.nodes += (Placed(path, entry, claim.name, bool(kits), True) for path, entry in nodes.items())
            container.folders.update((inside, host, book.name) for inside, host, _ in lease.folders if kits)
        if not kits and not claim.leases:
            others = (node for device in claim.devices[:1] for node in device.nodes if node.entry.is_device)
            container.nodes += (Placed(node.container_path, node.entry, claim.name, False) for node in others)
    for kit, pairs in users.items():
        book, first = pairs[0]
        is_whole = all(isinstance(claim.place, OnDevice) and not claim.devices[0].withheld for _, claim in pairs)
        given = [Placed(each.path, _lead(each, leads, is_whole), first.name, alias=each.alias) for each in kit.given]
        container.kits[kit] = book.name, given
        container.nodes += given
        container.fixed_names |= kit.copies
    return container


def _lead(given: Given, leads: Mapping[str, Entry], is_whole: bool) -> Entry | None:
    """Without a node the container cannot start, which is right only while it lacks its device."""
    entry = leads.get(given.source)
    if given.numbers and not (entry and entry.chain):
        return Entry(given.path, given.path, "char", *given.numbers)
    if entry and entry.is_device:
        # A copy has its own mode, so it need not wait for udev.
        return entry
    # An optional extra, or one of the nodes that were in a folder.
    return _NO_NODE if is_whole and given.source.startswith("/dev/") else None


def _winner(node: Placed, nodes: list[Placed]) -> Placed:
    """An alias gives way to what another resource has at its path: a node's own name, or else the first alias."""
    if not node.alias:
        return node
    rivals = (each for each in nodes if each.path == node.path and each.name != node.name and each.entry)
    return min((node, *rivals), key=lambda each: (each.alias, each.name))


def _names(nodes: list[Placed], told: Mapping[Stamp, Told]) -> dict[str, File | None]:
    """What the container should find at each path. Of two for one path, the first that is no alias counts."""
    names: dict[str, File | None] = {}
    for each in sorted(nodes, key=lambda each: each.alias):
        names.setdefault(each.path, _file(each))
    for each in nodes:
        if each.portable and each.entry:
            for path in _further_names(each.entry, each.live, told):
                if is_free(path, names):
                    names[path] = _file(each)
    return names


def _further_names(entry: Entry, live: bool, told: Mapping[Stamp, Told]) -> Iterator[str]:
    if live and entry.name.startswith("renderD"):
        yield GPU
    if live and entry.name.startswith("video"):
        yield CAMERA
    if known := told.get(stamp_of(entry)):
        yield from known.links


def _file(node: Placed) -> File | None:
    if not (entry := node.entry):
        return None
    if entry is _NO_NODE:
        return CLOSED
    return File(entry.major, entry.minor, ANYBODY if node.portable else entry.mode, entry.gid, entry.kind == "block")


def _for_udev(
    nodes: list[Placed], told: Mapping[Stamp, Told], numbered: tuple[str, ...], fixed_names: bool
) -> tuple[dict[str, str], dict[str, Properties]]:
    """The files of /run/udev, and the properties of the live nodes."""
    places: dict[Stamp, list[Placed]] = defaultdict(list)
    for each in nodes:
        if each.portable and each.entry and stamp_of(each.entry) in told:
            places[stamp_of(each.entry)].append(each)
    texts: dict[str, str] = {}
    events = {}
    for stamp, same in places.items():
        known, first, (real, inode) = told[stamp], same[0], stamp
        path = None
        if first.path.startswith(numbered):
            path = next((link for link in known.links if link.count("/") > 2), first.path)
        elif (first.live or fixed_names) and all(each.path != real for each in same):
            path = first.path
        files = files_of(known, path)
        # A node's own record may also be there as another's parent, which knows nothing of its path.
        texts = files | texts | {name: files[name] for name in files if name == f"data/{known.name}"}
        if first.live:
            events[f"{real} {inode}"] = properties_of(known, path)
    return texts, events
