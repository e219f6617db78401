"""Who holds what, on the whole node. Nothing else changes a claim.

The kubelet counts each name apart and never says when a device is given back. So the rules are:

1. Claim eagerly: `allocate` checks and commits in one step, and never lets claims exceed a device's slots.
2. Believe the kubelet when it says that something is held, even beyond the slots.
3. Release only on proof: see `settle`.
4. A claim is on hardware. A book with claims is never dropped, and where its resource no longer offers what a claim
   holds, the claim takes a slot wherever else that hardware is offered.
5. Where two resources each give a device with a count of 1, a claim in one blocks it in the other.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..grants import migrate
from ..grants.grant import Grant
from ..grants.inventory import Inventory
from ..grants.reply import Reply
from ..model.device import RETIRED, Device, Family
from ..model.facts import Facts
from ..model.names import ID_LENGTH
from ..model.spec import Resource
from .admission import admit
from .book import Book, Run, Shared
from .claim import Claim, Holder, LastSeen
from .live_all import contested, has_same_match, would_be_found
from .turns import would_have

# The kubelet records an allocation only after Allocate has returned.
GRACE = 1.0
# With more free slots than this, a list that is a moment late cannot get a pod refused.
_PLENTY = 16
# By name and ID.
Recalled = Mapping[tuple[str, str], tuple[Grant, LastSeen]]


class Record(Struct, frozen=True):
    """The kubelet's word that an ID is held."""

    name: str
    id: str
    holder: Holder
    # Pod-resources does not tell it.
    grant: Grant | None = None
    # The answer that the holder got was a device-agent's, and not another plugin's.
    ours: bool = False
    # The further pods of a DRA claim.
    sharers: tuple[Holder, ...] = ()


class Ledger:
    def __init__(self, portable_dir: str = "") -> None:
        """`portable_dir` is where the files of portable grants are kept."""
        self.portable_dir = portable_dir
        # Called with each book whose lists may have changed, and whether it is urgent that the kubelet knows.
        self.observers: list[Callable[[Book, bool], None]] = []
        # Called after any change at all, a holder's name included.
        self.readers: list[Callable[[], None]] = []
        # What an earlier run stored of its claims.
        self.recalled: Recalled = {}
        self._shared = Shared(Inventory(Facts()))
        # By resource: how many replies are waiting for their files.
        self._unsent: Counter[str] = Counter()

    @property
    def books(self) -> dict[str, Book]:
        return self._shared.books

    @property
    def inventory(self) -> Inventory:
        return self._shared.inventory

    def update(self, families: Sequence[Family], inventory: Inventory, now: float = 0) -> None:
        """Takes a survey's result, made at `now` in seconds since 1970. An unchanged family is the same object."""
        has_other_majors = inventory.majors != self.inventory.majors
        has_other_usb = inventory.facts.usb != self.inventory.facts.usb
        self._shared.inventory, self._shared.surveyed = inventory, now
        old, self._shared.books = self.books, {}
        given = {family.name for family in families}
        kept = [_retired(book.family) for book in old.values() if book.claims and book.name not in given]
        changed = []
        for family in (*families, *kept):
            book = old.pop(family.name, None)
            if book is None:
                book = Book(family, self._shared)
                changed.append(book)
            elif book.update(family) or has_other_majors:
                changed.append(book)
            self.books[family.name] = book
        self._announce([*changed, *old.values()])
        # Live folders have a blank for each USB device, offered or not.
        if has_other_usb and any(claim.grant.live for claim in self.claims()):
            self._tell_readers()

    def keep_for_holders(self, records: Iterable[Record]) -> None:
        """Opens a retired book for each resource that left the config while the agent was down, and is still held."""
        for record in records:
            if not record.ours and (record.name, record.id) not in self.recalled:
                continue
            grant = self._known_grant(record)
            if grant.resource not in self.books:
                resource = grant.config or Resource(name=grant.resource)
                family = Family(resource=resource, names={grant.resource: frozenset()}, pending=True, retired=True)
                self.books[grant.resource] = Book(family, self._shared)
                self._announce([self.books[grant.resource]])

    def drop(self, name: str) -> None:
        """For a retired book that has turned out to be another agent's."""
        self._announce([self.books.pop(name)])

    def set_grace(self, is_on: bool) -> None:
        """While it is on, a held ID whose hardware has not been seen is Healthy."""
        self._shared.in_grace = is_on
        for book in self.books.values():
            book.charge_again()
        self._announce([book for book in self.books.values() if book.off_their_ids()])

    def set_kubelet_starting(self, is_starting: bool) -> None:
        if is_starting != self._shared.kubelet_is_starting:
            self._shared.kubelet_is_starting = is_starting
            self._announce([book for book in self.books.values() if book.claims])

    def book_of(self, name: str, id: str) -> Book | None:
        """The ID's suffix counts first, since a sub-resource's name can pass to a configured resource."""
        named = self.books.get(name)
        if named and len(id) <= ID_LENGTH:
            return named
        return next((book for book in self.books.values() if book is not named and book.owns(name, id)), named)

    def claims(self) -> list[Claim]:
        return [claim for book in self.books.values() for claim in book.claims.values()]

    def grants(self) -> set[Grant]:
        """Those that a survey must answer for. A token of `.slots` has no hardware."""
        books = self.books.values()
        return {claim.grant for book in books for claim in book.claims.values() if claim.name != book.slots_name}

    def listing(self, book: Book, name: str) -> list[Run]:
        """The name's whole list, with the IDs that are still held through it of a book that had the name before."""
        if self.books.get(book.name) is not book:
            return []
        former = [other for other in self.books.values() if other is not book and name in other.held_names]
        return [run for source in (book, *former) for run in source.listing(name)]

    def allocate(self, book: Book, name: str, containers: Sequence[Sequence[str]], now: float) -> list[Reply]:
        """All or nothing. A known claim is renewed: the kubelet hands an ID on without asking for it back."""
        replies, claims = admit(book, name, containers, now, self.portable_dir)
        earlier = [book.claims.get((name, claim.id)) for claim in claims]
        for claim in claims:
            book.add(claim)
        # A renewal changes no list, unless its ID did not lead to its hardware.
        is_renewal = all(claim and claim.slot is not None for claim in earlier)
        if name != book.slots_name and book.is_shared() and not is_renewal:
            devices = [device for claim in claims for device in book.claims[name, claim.id].devices]
            self._announce([book], urgent=any(book.free(device) < _PLENTY for device in devices))
        else:
            self._announce(self._take_turns())
        self._announce_holders()
        return replies

    def take_back(self, name: str, earlier: Mapping[str, Claim | None]) -> None:
        """Undoes an allocation whose reply could not be given. `earlier` has the claim that each ID had before."""
        books = []
        for id, claim in earlier.items():
            if book := self.book_of(name, id):
                book.remove(name, id)
                if claim:
                    book.add(claim)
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
        grants: dict[tuple[str, str], tuple[Grant, ...]] = defaultdict(tuple)
        for record in checkpoint:
            grants[record.name, record.id] += (record.grant,) if record.grant else ()
        changed, is_renamed = [], False
        for record in (*checkpoint, *listed):
            key = record.name, record.id
            if not (book := self.book_of(*key)):
                continue
            if claim := self._as_recorded(book.claims.get(key), record, grants[key], now):
                book.add(claim)
                changed.append(book)
            claim = book.claims[key]
            if claim_with_holder := _with_holder(claim, record, pods, self._is_recorded(claim, now)):
                book.amend(claim_with_holder)
                is_renamed = True
                # Who holds a slot decides how many tokens `.slots` lists.
                if book.family.resource.probes:
                    changed.append(book)
        self._announce(changed)
        if is_renamed:
            self._announce_holders()

    def unconfirmed(self, records: Iterable[Record], began: float) -> list[Claim]:
        """The claims that the kubelet has had time to record, and that these records lack."""
        held = {(record.name, record.id) for record in records}
        lacking = (claim for claim in self.claims() if (claim.name, claim.id) not in held)
        return [claim for claim in lacking if self._is_recorded(claim, began)]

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
        for book in self.books.values():
            claims = book.claims.values()
            if book.blocked or book.foreign or any(claim.grant.live and not claim.present for claim in claims):
                return True
            if book.is_shared() and any(not book.free(device) for claim in claims for device in claim.devices):
                return True
        return False

    def _is_recorded(self, claim: Claim, now: float) -> bool:
        """Whether the kubelet has had the time."""
        return claim.renewed <= now - GRACE and (claim.confirmed or not self._unsent[claim.grant.resource])

    def _known_grant(self, record: Record) -> Grant:
        grant = record.grant or migrate.from_paths(migrate.resource_of(record.name, record.id), record.name, record.id)
        recalled, _ = self.recalled.get((record.name, record.id), (None, None))
        return migrate.with_recalled(grant, recalled)

    def _as_recorded(self, claim: Claim | None, record: Record, grants: tuple[Grant, ...], now: float) -> Claim | None:
        """None where the record adds nothing. For a moment after an allocation, it may tell of the last holder."""
        if claim and (not grants or grants == claim.recorded or (claim.recorded and not self._is_recorded(claim, now))):
            return None
        grant = self._known_grant(replace(record, grant=grants[-1] if grants else None))
        if claim:
            return replace(claim, grant=migrate.with_recalled(grant, claim.grant), recorded=grants)
        _, last_seen = self.recalled.get((record.name, record.id), (None, None))
        return Claim(id=record.id, grant=grant, recorded=grants, renewed=now, confirmed=True, last_seen=last_seen)

    def _announce_holders(self) -> None:
        """For claims that were replaced, and are where they were."""
        if any(book.foreign for book in self.books.values()):
            self._announce(self._count_foreign_claims())
        self._tell_readers()

    def _announce(self, books: list[Book], urgent: bool = True) -> None:
        if not books:
            return
        notices = dict.fromkeys(books, urgent) | dict.fromkeys(self._count_foreign_claims() + self._take_turns(), True)
        for book, is_urgent in notices.items():
            for observer in self.observers:
                observer(book, is_urgent)
        self._tell_readers()

    def _tell_readers(self) -> None:
        for reader in self.readers:
            reader()

    def _count_foreign_claims(self) -> list[Book]:
        """Rule 4. Returns the books where that changed."""
        has_live_all = any(group.live == "all" for book in self.books.values() for group in book.family.resource.groups)
        displaced = [
            (book, claim)
            for book in self.books.values()
            for claim in (book.claims.values() if book.family.retired else book.off_their_ids())
            if claim.name != book.slots_name and _is_displaced(book, claim, has_live_all)
        ]
        changed = []
        for book in self.books.values():
            foreign: dict[str, list[Claim]] = defaultdict(list)
            for home, claim in displaced:
                for device in _within_reach(claim, book):
                    if home is not book or device not in claim.devices:
                        foreign[device.key].append(claim)
            if foreign != book.foreign:
                book.foreign = dict(foreign)
                changed.append(book)
        return changed

    def _take_turns(self) -> list[Book]:
        """Rule 5, and the same for a GPU that is offered in two ways. Returns the books where that changed."""
        held = [(book, claim) for book in self.books.values() for claim in book.claims.values()]
        changed = []
        for book in self.books.values():
            blocked = {
                device.key: home.name
                for home, claim in held
                if home is not book
                for device in _taken_from(book, claim, home)
            }
            if blocked != book.blocked:
                book.blocked = blocked
                changed.append(book)
        return changed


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


def _is_displaced(book: Book, claim: Claim, has_live_all: bool) -> bool:
    """Whether its own resource no longer offers all that it holds."""
    if book.family.retired:
        return True
    if claim.present:
        return not claim.devices or claim.grant.is_live_all
    return has_live_all and not would_be_found(claim.grant, book.family.resource)


def _within_reach(claim: Claim, book: Book) -> Iterable[Device]:
    if book.family.retired:
        return ()
    devices = list(book.devices.reached(claim.reach))
    if claim.grant.is_live_all or not claim.present:
        devices += contested(claim.grant, book.family)
    return {device.key: device for device in devices}.values()


def _taken_from(book: Book, claim: Claim, home: Book) -> Iterator[Device]:
    """The book's devices that nobody can have while this claim of another book lasts."""
    # Rule 4 has counted the claim of a retired resource already.
    is_retired = home.family.retired or book.family.retired
    for held in claim.devices:
        if held.exclusive or (held.is_for_one and not is_retired):
            yield from book.devices.same_as(held)
    absent = claim.last_seen.device if claim.last_seen and not claim.present else None
    # `live: all` is given while nothing is plugged in, so the files that it has now are not all that it will have.
    for device in () if is_retired else book.devices.live_all_for_one:
        if claim.grant.is_live_all:
            if any(held.is_for_one for held in claim.devices) and has_same_match(claim.grant, book.family, device):
                yield device
        elif absent and would_have(book.family, device, absent, book.shared.inventory.facts):
            yield device


def _retired(family: Family) -> Family:
    """For a resource that was given out while the scan of a config without it was under way."""
    if family.retired:
        return family
    return replace(family, devices=tuple(replace(device, withheld=RETIRED) for device in family.devices), retired=True)
