"""Who holds what, on the whole node.

The kubelet counts each name apart and never says when a device is given back. So the rules are:

1. Claim eagerly: `allocate` checks and commits in one step, and never lets claims exceed a device's slots.
2. Believe the kubelet when it says that something is held, even beyond the slots.
3. Release only on proof: see `settle`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from .book import Book, Claim, Holder
from .device import Device, Family
from .grant import Grant, grant

# The kubelet records an allocation only after Allocate has returned.
GRACE = 1.0
# With more free slots than this, a list that is a moment late cannot get a pod refused.
_PLENTY = 16


class Refused(Exception):
    """The text reaches the pod's events."""


class Record(Struct, frozen=True):
    """The kubelet's word that an ID is held."""

    name: str
    id: str
    holder: Holder
    paths: frozenset[str] = frozenset()


class Ledger:
    def __init__(self, exists: Callable[[str], bool]) -> None:
        """`exists` says whether a host path is still there."""
        self.books: dict[str, Book] = {}
        # Called with each book whose lists may have changed, and whether it is urgent that the kubelet knows.
        self.observers: list[Callable[[Book, bool], None]] = []
        # Called after any change at all, a holder's name included.
        self.readers: list[Callable[[], None]] = []
        self._exists = exists

    def update(self, families: Sequence[Family]) -> None:
        """Takes a full snapshot. A family that is the same object as before has not changed."""
        old, self.books = self.books, {}
        changed = []
        for family in families:
            book = old.pop(family.name, None)
            if book is None:
                book = Book(family, self._exists)
                changed.append(book)
            elif book.family is not family:
                book.update(family)
                changed.append(book)
            self.books[family.name] = book
        self._announce([*changed, *old.values()])

    def book_of(self, name: str, id: str) -> Book | None:
        return self.books.get(name) or next((book for book in self.books.values() if book.owns(name, id)), None)

    def claims(self) -> list[Claim]:
        return [claim for book in self.books.values() for claim in book.claims.values()]

    def allocate(self, book: Book, name: str, containers: Sequence[Sequence[str]], now: float) -> list[Grant]:
        """All or nothing. A known claim is renewed: the kubelet hands an ID on without asking for it back."""
        if name == book.slots_name:
            for id in (id for ids in containers for id in ids):
                if not id.startswith("slot-"):
                    raise Refused(f"unknown device ID {id!r} for {name}")
                book.add(Claim(name, id, now))
            self._tell_readers()
            return [Grant() for _ in containers]
        requests = [{id: _resolve(book, name, id) for id in ids} for ids in containers]
        for request in requests:
            _check_units(book, name, list(request.values()))
        devices = {id: device for request in requests for id, device in request.items()}
        new = Counter(device.key for id, device in devices.items() if (name, id) not in book.claims)
        for device in devices.values():
            if new[device.key] > book.free(device):
                raise Refused(f"{name}: {_why_full(book, device)}")
        grants = [grant(book.family.resource, name, list(request.values())) for request in requests]
        for id, device in devices.items():
            book.add(Claim(name, id, now, paths=frozenset(node.host_path for node in device.nodes)))
        if new and book.is_shared():
            self._announce([book], urgent=any(book.free(device) < _PLENTY for device in devices.values()))
        self._tell_readers()
        return grants

    def adopt(self, listed: Sequence[Record], checkpoint: Sequence[Record], now: float) -> None:
        """Adds the claims that the kubelet has and we lack, and names the holders."""
        named = {(record.name, record.id): record.holder for record in listed}
        # An init container is only in the checkpoint, but another container of its pod may lend it the pod's name.
        pods = {record.holder.uid: named[key] for record in checkpoint if (key := (record.name, record.id)) in named}
        changed = []
        for record in (*checkpoint, *listed):
            if not (book := self.book_of(record.name, record.id)):
                continue
            claim = book.claims.get((record.name, record.id))
            if claim is None or (record.paths and not claim.paths):
                claim = replace(claim or Claim(record.name, record.id, now), paths=record.paths)
                book.add(claim)
                changed.append(book)
            if record.holder.pod:
                claim.holder = replace(record.holder, uid=claim.holder.uid)
            elif record.holder.uid != claim.holder.uid:
                pod = pods.get(record.holder.uid, record.holder)
                claim.holder = replace(record.holder, pod=pod.pod, namespace=pod.namespace)
        self._announce(changed)
        self._tell_readers()

    def unconfirmed(self, records: Iterable[Record], began: float) -> list[Claim]:
        """The claims that the kubelet has had time to record, and that these records lack."""
        held = {(record.name, record.id) for record in records}
        return [
            claim for claim in self.claims() if (claim.name, claim.id) not in held and claim.renewed <= began - GRACE
        ]

    def settle(self, listed: Sequence[Record], checkpoint: Sequence[Record], began: float) -> list[Claim]:
        """Releases what both lack. The checkpoint must have been written after the List call that began at `began`.

        Neither is proof alone: List leaves out init containers and is empty while the kubelet starts, and the
        checkpoint is not written when a pod ends.
        """
        ended = self.unconfirmed([*listed, *checkpoint], began)
        self.release(ended)
        return ended

    def release(self, claims: Iterable[Claim]) -> None:
        books = []
        for claim in claims:
            if book := self.book_of(claim.name, claim.id):
                book.remove(claim.name, claim.id)
                books.append(book)
        self._announce(books)

    def is_contended(self) -> bool:
        """Whether a claim keeps some name from offering a device at all."""
        return any(
            book.blocked
            or (book.is_shared() and any(not book.free(one) for c in book.claims.values() for one in c.devices))
            for book in self.books.values()
        )

    def _announce(self, books: list[Book], urgent: bool = True) -> None:
        if not books:
            return
        notices = dict.fromkeys(books, urgent) | dict.fromkeys(self._take_turns(), True)
        for book, is_urgent in notices.items():
            for observer in self.observers:
                observer(book, is_urgent)
        self._tell_readers()

    def _tell_readers(self) -> None:
        for reader in self.readers:
            reader()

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


def _resolve(book: Book, name: str, id: str) -> Device:
    claim, place = book.claims.get((name, id)), book.locate(name, id)
    if place:
        device = place[0]
    elif claim and claim.present and len(claim.devices) == 1:
        device = claim.devices[0]
    elif gone := book.last_seen(id):
        raise Refused(f"{name}: device {id} ({gone.label}) was unplugged")
    elif claim:
        raise Refused(f"{name}: device {id} was unplugged, or the config no longer describes it")
    else:
        raise Refused(f"unknown device ID {id!r} for {name}")
    if device.fault:
        raise Refused(f"{name}: {device.label} is unhealthy: {device.fault}")
    if not book.family.offers(name, device) and not (claim and device.pending):
        raise Refused(f"{device.label} is not offered as {name}: {device.withheld or 'it lacks that capability'}")
    return device


def _check_units(book: Book, name: str, units: list[Device]) -> None:
    most, distinct = book.family.resource.max_per_container, len({device.key for device in units})
    if most and len(units) > most:
        raise Refused(f"{name}: the container asks for {len(units)} units, and maxPerContainer is {most}")
    if distinct < len(units) and any(device.units == "devices" for device in units):
        raise Refused(
            f"{name}: {len(units)} units would be the same time-shared GPU twice, which gives no more of it; "
            "ask for 1, or for no more than there are GPUs with a free share"
        )
    if distinct > 1 and any(device.units == "memory" for device in units):
        raise Refused(
            f"{name}: a container's memory must come from one GPU, and these {len(units)} GiB do not fit on one"
        )


def _why_full(book: Book, device: Device) -> str:
    if other := book.blocked.get(device.key):
        return f"{device.label} is in use through {other}"
    holders = dict.fromkeys(f"{claim.holder} (as {claim.name})" for claim in book.charges.get(device.key, ()))
    return (
        f"{device.label} has {book.free(device)} of {device.slots} slots free; held by {', '.join(list(holders)[:10])}"
    )
