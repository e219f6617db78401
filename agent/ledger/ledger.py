"""Who holds what, on the whole node. Nothing else changes a claim.

The kubelet counts each name apart and never says when a device is given back. So the rules are:

1. Claim eagerly: `allocate` checks and commits in one step, and never lets claims exceed a device's slots.
2. Believe the kubelet when it says that something is held, even beyond the slots.
3. Release only on proof: see `settle`.
4. A claim is on hardware. A book with claims is never dropped, and where its resource no longer offers what a claim
   holds, the claim takes a slot wherever else that hardware is offered.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..grants.reply import Grant
from ..model.device import RETIRED, Device, Family, Lease, Origin
from ..model.names import ID_LENGTH, id_suffix
from ..model.spec import Resource
from .admission import Refused, admit
from .book import Book, Run
from .claim import Claim, Holder, Past
from .granted import Granted, Kit
from .holds import Hold, Trail
from .locate import Moved, OnDevice

__all__ = ["GRACE", "Ledger", "Record", "Refused", "is_portable"]
# The kubelet records an allocation only after Allocate has returned.
GRACE = 1.0
# With more free slots than this, a list that is a moment late cannot get a pod refused.
_PLENTY = 16


class Record(Struct, frozen=True):
    """The kubelet's word that an ID is held."""

    name: str
    id: str
    holder: Holder
    paths: frozenset[str] = frozenset()
    # The answer that the holder got was a device-agent's, and not another plugin's.
    ours: bool = False
    lease: Lease | None = None
    origin: Origin | None = None
    # The further pods of a DRA claim.
    sharers: tuple[Holder, ...] = ()
    kit: Kit | None = None


class Ledger:
    def __init__(self) -> None:
        self.books: dict[str, Book] = {}
        # Called with each book whose lists may have changed, and whether it is urgent that the kubelet knows.
        self.observers: list[Callable[[Book, bool], None]] = []
        # Called after any change at all, a holder's name included.
        self.readers: list[Callable[[], None]] = []
        # What an earlier run stored of its claims, by name and ID.
        self.recalled: Mapping[tuple[str, str], Past] = {}
        # Where the files of portable grants are kept. While it is empty, `allocate` makes none.
        self.portable_dir = ""
        # By resource: how many replies are waiting for their live folders.
        self._unsent: Counter[str] = Counter()
        self._in_grace = self._kubelet_is_starting = False

    def update(self, families: Sequence[Family], trails: Mapping[Hold, Trail] | None = None, now: float = 0) -> None:
        """Takes a full snapshot, made at `now` in seconds since 1970. An unchanged family is the same object."""
        old, self.books = self.books, {}
        given = {family.name for family in families}
        kept = [_retired(book.family) for book in old.values() if book.claims and book.name not in given]
        changed = []
        for family in (*families, *kept):
            book = old.pop(family.name, None)
            if book is None:
                book = self._new_book(family)
                book.in_grace, book.surveyed = self._in_grace, now
                changed.append(book)
            elif book.update(family, trails, now):
                changed.append(book)
            self.books[family.name] = book
        self._announce([*changed, *old.values()])

    def keep_for_holders(self, records: Iterable[Record]) -> None:
        """Opens a retired book for each resource that left the config while the agent was down, and is still held."""
        for record in records:
            past = self.recalled.get((record.name, record.id))
            name = past.resource if past else _parent_of(record.name, record.id)
            if (past or record.ours) and name not in self.books:
                # With its config, a live device is still shown and its CDI spec still made.
                resource = record.origin.config if record.origin else (past and past.config) or Resource(name=name)
                family = Family(resource=resource, names={name: frozenset()}, pending=True, retired=True)
                self.books[name] = self._new_book(family)
                self.books[name].in_grace = self._in_grace
                self._announce([self.books[name]])

    def drop(self, name: str) -> None:
        """For a retired book that has turned out to be another agent's."""
        self._announce([self.books.pop(name)])

    def set_grace(self, on: bool) -> None:
        """While it is on, a held ID whose hardware has not been seen is Healthy."""
        self._in_grace = on
        for book in self.books.values():
            book.in_grace = on
            book.charge_again()
        self._announce([book for book in self.books.values() if book.strays()])

    def set_kubelet_starting(self, is_starting: bool) -> None:
        if is_starting != self._kubelet_is_starting:
            self._kubelet_is_starting = is_starting
            for book in self.books.values():
                book.kubelet_is_starting = is_starting
            self._announce([book for book in self.books.values() if book.claims])

    def book_of(self, name: str, id: str) -> Book | None:
        """The ID's suffix counts first, since a sub-resource's name can pass to a configured resource."""
        named = self.books.get(name)
        if named and len(id) <= ID_LENGTH:
            return named
        return next((book for book in self.books.values() if book is not named and book.owns(name, id)), named)

    def claims(self) -> list[Claim]:
        return [claim for book in self.books.values() for claim in book.claims.values()]

    def holds(self) -> set[Hold]:
        return {claim.granted.hold for claim in self.claims() if claim.granted.paths or claim.granted.origin}

    def listing(self, book: Book, name: str) -> list[Run]:
        """The name's whole list, with the IDs that are still held through it of a book that had the name before."""
        if self.books.get(book.name) is not book:
            return []
        former = (other for other in self.books.values() if other is not book and name in other.held_names)
        return [run for each in (book, *former) for run in each.listing(name)]

    def allocate(
        self, book: Book, name: str, containers: Sequence[Sequence[str]], now: float, *, kits: bool = True
    ) -> list[Grant]:
        """All or nothing. A known claim is renewed: the kubelet hands an ID on without asking for it back.

        Without `kits` the caller makes its own, and has them adopted.
        """
        grants, claims = admit(book, name, containers, now)
        if kits and self.portable_dir and book.family.resource.portable and name != book.slots_name:
            from ..grants.portable.reply import with_kits

            grants, claims = with_kits(book, containers, grants, claims, self.portable_dir)
        earlier = [book.claims.get((name, claim.id)) for claim in claims]
        for claim in claims:
            book.add(claim)
        if name != book.slots_name and book.is_shared():
            devices = [device for claim in claims for device in book.claims[name, claim.id].devices]
            # A renewal changes no list, unless its ID had strayed.
            if not all(each and isinstance(each.place, OnDevice) for each in earlier):
                self._announce([book], urgent=any(book.free(device) < _PLENTY for device in devices))
        self._announce_holders()
        return grants

    def take_back(self, name: str, earlier: Mapping[str, Claim | None]) -> None:
        """Undoes an allocation whose reply could not be given. `earlier` has the claim that each ID had before."""
        books = []
        for id, claim in earlier.items():
            if book := self.book_of(name, id):
                trail = book.claims[name, id].trail if (name, id) in book.claims else None
                book.remove(name, id)
                if claim:
                    book.add(replace(claim, trail=trail or claim.trail))
                books.append(book)
        self._announce(books)

    def begin_reply(self, resource: str) -> None:
        """The kubelet cannot record an allocation before it has our reply, so its silence proves nothing until then."""
        self._unsent[resource] += 1

    def end_reply(self, resource: str, now: float) -> None:
        self._unsent[resource] -= 1
        if book := self.books.get(resource):
            for claim in [claim for claim in book.claims.values() if not claim.confirmed]:
                book.amend(replace(claim, renewed=now))

    def adopt(self, listed: Sequence[Record], checkpoint: Sequence[Record], now: float) -> None:
        """Adds the claims that the kubelet has and we lack, and names the holders."""
        named = {(record.name, record.id): record.holder for record in listed}
        # An init container is only in the checkpoint, but another container of its pod may lend it the pod's name.
        pods = {record.holder.uid: named[key] for record in checkpoint if (key := (record.name, record.id)) in named}
        leases: dict[tuple[str, str], frozenset[Lease]] = defaultdict(frozenset)
        kits: dict[tuple[str, str], frozenset[Kit]] = defaultdict(frozenset)
        for record in checkpoint:
            kits[record.name, record.id] |= {record.kit} if record.kit else set()
            leases[record.name, record.id] |= {record.lease} if record.lease else set()
        changed, renamed = [], False
        for record in (*checkpoint, *listed):
            key = record.name, record.id
            if not (book := self.book_of(*key)):
                continue
            claim = book.claims.get(key) or self._adopted(book, record, now)
            is_recorded = self._is_recorded(claim, now)
            granted = _as_recorded(claim.granted, record, leases.get(key), is_recorded)
            if kits.get(key, granted.kits) != granted.kits and (is_recorded or not granted.kits):
                granted = replace(granted, kits=kits[key])
            if key not in book.claims or granted is not claim.granted:
                book.add(replace(claim, granted=granted))
                changed.append(book)
            if claim_with_holder := _with_holder(book.claims[key], record, pods, is_recorded):
                book.amend(claim_with_holder)
                renamed = True
                # Who holds a slot decides how many tokens `.slots` lists.
                if book.family.resource.probes:
                    changed.append(book)
        self._announce(changed)
        if renamed:
            self._announce_holders()

    def unconfirmed(self, records: Iterable[Record], began: float) -> list[Claim]:
        """The claims that the kubelet has had time to record, and that these records lack."""
        held = {(record.name, record.id) for record in records}
        return [c for c in self.claims() if (c.name, c.id) not in held and self._is_recorded(c, began)]

    def settle(self, listed: Sequence[Record], checkpoint: Sequence[Record], began: float) -> list[Claim]:
        """Releases what both lack. The checkpoint must have been written after the List call that began at `began`.

        Neither is proof alone: List leaves out init containers and is empty while the kubelet starts, and the
        checkpoint is not written when a pod ends.
        """
        ended = self.unconfirmed([*listed, *checkpoint], began)
        self.release(ended)
        return ended

    def release(self, claims: Iterable[Claim]) -> None:
        books: list[Book] = []
        for claim in claims:
            if book := self.book_of(claim.name, claim.id):
                book.remove(claim.name, claim.id)
                books += (book, self.books.get(claim.name, book))
        self._announce(books)

    def is_contended(self) -> bool:
        """Whether a claim keeps some name from offering a device at all, or has it offer one that is away."""
        return any(
            book.blocked
            or book.guests
            or any(claim.leases and not claim.present for claim in book.claims.values())
            or (book.is_shared() and any(not book.free(one) for c in book.claims.values() for one in c.devices))
            for book in self.books.values()
        )

    def tell_readers(self) -> None:
        for reader in self.readers:
            reader()

    def _new_book(self, family: Family) -> Book:
        book = Book(family)
        book.kubelet_is_starting = self._kubelet_is_starting
        return book

    def _is_recorded(self, claim: Claim, now: float) -> bool:
        """Whether the kubelet has had the time."""
        return claim.renewed <= now - GRACE and (claim.confirmed or not self._unsent[claim.granted.resource])

    def _adopted(self, book: Book, record: Record, now: float) -> Claim:
        granted = Granted(resource=book.name, name=record.name, id=record.id, paths=record.paths)
        if past := self.recalled.get((record.name, record.id)):
            device = past.device
            granted = replace(
                granted,
                resource=past.resource,
                paths=record.paths or frozenset(node.host_path for node in device.nodes),
                seed=device.seed,
                attributes=device.attributes,
                origin=past.config and Origin(past.config, device.seed),
            )
        return Claim(granted, now, confirmed=True, past=past)

    def _announce_holders(self) -> None:
        """For claims that were replaced, and are where they were."""
        if any(book.guests for book in self.books.values()):
            self._announce(self._lodge_guests())
        self.tell_readers()

    def _announce(self, books: list[Book], urgent: bool = True) -> None:
        if not books:
            return
        notices = dict.fromkeys(books, urgent) | dict.fromkeys(self._lodge_guests() + self._take_turns(), True)
        for book, is_urgent in notices.items():
            for observer in self.observers:
                observer(book, is_urgent)
        self.tell_readers()

    def _lodge_guests(self) -> list[Book]:
        """Rule 4. Returns the books where that changed."""
        has_standing = any(group.live == "all" for book in self.books.values() for group in book.family.resource.groups)
        displaced = [
            (book, claim)
            for book in self.books.values()
            for claim in (book.claims.values() if book.family.retired else book.strays())
            if claim.name != book.slots_name and _is_displaced(book, claim, has_standing)
        ]
        changed = []
        for book in self.books.values():
            guests: dict[str, list[Claim]] = defaultdict(list)
            for home, claim in () if book.family.retired else displaced:
                for device in _within_reach(claim, book):
                    if home is not book or device not in claim.devices:
                        guests[device.key].append(claim)
            if guests != book.guests:
                book.guests = dict(guests)
                changed.append(book)
        return changed

    def _take_turns(self) -> list[Book]:
        """Blocks the devices whose hardware another resource has given out. Returns the books where that changed."""
        users = {
            (device.exclusive, book.name)
            for book in self.books.values()
            for claim in book.claims.values()
            for device in claim.devices
            if device.exclusive
        }
        changed = []
        for book in self.books.values():
            blocked = {
                device.key: user
                for hardware, user in users
                for device in book.family.devices
                if device.exclusive == hardware and user != book.name
            }
            if blocked != book.blocked:
                book.blocked = blocked
                changed.append(book)
        return changed


def is_portable(book: Book) -> bool:
    """A holder stays so, whatever the config says since."""
    return book.family.resource.portable or any(claim.granted.kits for claim in book.claims.values())


def _as_recorded(granted: Granted, record: Record, leases: frozenset[Lease] | None, is_recorded: bool) -> Granted:
    """The same object, unless the checkpoint adds to it. Until it `is_recorded`, that may tell of the last holder."""
    if record.paths and not granted.paths and not granted.leases:
        granted = replace(granted, paths=record.paths)
    if leases is None or (granted.leases and not is_recorded):
        return granted
    if leases != granted.leases or (granted.origin and not leases):
        origin = (record.origin or granted.origin) if leases else None
        granted = replace(granted, leases=leases, origin=origin, seed=origin.seed if origin else granted.seed)
    return granted


def _with_holder(claim: Claim, record: Record, pods: Mapping[str | None, Holder], is_recorded: bool) -> Claim | None:
    """None where the record tells nothing new."""
    holder, sharers, confirmed = claim.holder, claim.sharers, claim.confirmed
    if record.holder.pod:
        holder, sharers = replace(record.holder, uid=holder.uid), record.sharers
    else:
        confirmed |= is_recorded
        if record.holder.uid != holder.uid:
            pod = pods.get(record.holder.uid, record.holder)
            holder = replace(record.holder, pod=pod.pod, namespace=pod.namespace)
    if (holder, sharers, confirmed) == (claim.holder, claim.sharers, claim.confirmed):
        return None
    return replace(claim, holder=holder, sharers=sharers, confirmed=confirmed)


def _is_displaced(book: Book, claim: Claim, has_standing: bool) -> bool:
    """Whether its own resource no longer offers all that it holds."""
    if book.family.retired:
        return True
    if isinstance(claim.place, Moved):
        return not claim.devices or claim.granted.is_standing
    if not has_standing:
        return False
    from ..grants.live.standing import would_be_found

    return not would_be_found(claim.granted, book.family.resource)


def _within_reach(claim: Claim, book: Book) -> Iterable[Device]:
    is_by_match = claim.granted.is_standing or not claim.present
    devices = (*book.reached(claim.reach), *(book.inventory.contested(claim.granted) if is_by_match else ()))
    return {device.key: device for device in devices}.values()


def _parent_of(name: str, id: str) -> str:
    """The resource that an ID under this name is of, as far as its suffix tells."""
    cuts = (name[:end] for end, sign in enumerate(name) if sign == "-")
    return next((parent for parent in cuts if id[ID_LENGTH:] == id_suffix(parent, name)), name)


def _retired(family: Family) -> Family:
    """For a resource that was given out while the scan of a config without it was under way."""
    if family.retired:
        return family
    return replace(family, devices=tuple(replace(each, withheld=RETIRED) for each in family.devices), retired=True)
