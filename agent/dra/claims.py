"""The prepared claims. The records in memory are the truth: the ledger, their files and the CDI specs follow them."""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from ..cluster.api import Api, ApiError
from ..kubelet.dra import CdiDevice, ClaimName, Faults
from ..ledger.admission import Refused, check_room
from ..ledger.book import Book
from ..ledger.claim import Claim, Holder
from ..ledger.files import LedgerFiles
from ..ledger.ledger import Ledger
from ..runtime.activity import Activity
from ..runtime.threads import aside
from . import cdi, naming
from .allocation import ResourceClaim, resolve
from .files import ClaimFiles
from .holders import adopt, read_records, record_files
from .record import Prepared, Share

log = logging.getLogger(__name__)
# The kubelet gives Prepare 45 s, and takes a minute to ask again after an error. So a short wait is the quicker way.
_PAUSES = (0.2, 1, 3)
_PROBE_WAIT = 10


class Claims:
    def __init__(
        self,
        api: Api,
        ledger: Ledger,
        activity: Activity,
        driver: str,
        node: str,
        home: str,
        cdi_dir: str,
        files: LedgerFiles,
    ):
        self._files = files
        self._api, self._ledger, self._activity, self._driver, self._node = api, ledger, activity, driver, node
        self._records: dict[str, Prepared] = {}
        # By UID, with a warning. Their files are left as they are until the kubelet unprepares them.
        self._unreadable: dict[str, str] = {}
        # By UID: the pods of each claim, as last read.
        self._pods: dict[str, tuple[Holder, ...]] = {}
        # The claims that were made for one pod, so that no other can join them.
        self._private: set[str] = set()
        self._looked = 0.0
        self._record_files = record_files(home)
        self._spec_files = ClaimFiles(cdi_dir, f"dra.{driver}_", durable=False)
        # What the files should hold: the records, and the specs.
        self._wanted: tuple[dict[str, bytes | None], dict[str, bytes | None]] = {}, {}
        self._writing = threading.Lock()

    def load(self) -> None:
        self._records, self._unreadable = read_records(self._record_files)

    async def look(self) -> None:
        """The kubelet prepares a claim for its first pod alone, so only the API server knows of the others."""
        if time.monotonic() - self._looked < 1:
            return
        self._looked = time.monotonic()
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                for uid, record in list(self._records.items()):
                    if uid not in self._private:
                        with suppress(Refused):
                            self._note_pods(await self._fetch(ClaimName(record.namespace, record.name, uid), ()))
        self._adopt()

    async def follow_joining_pods(self) -> None:
        """Runs until cancelled. A further pod of a claim needs a fence, and may inherit a CAN interface."""
        while True:
            await asyncio.sleep(1)
            shared = [record for uid, record in self._records.items() if uid not in self._private]
            can_fence = self._ledger.inventory.can_fence
            if any((can_fence and record.needs_fence) or record.moves_interface for record in shared):
                await self.look()
                if any(self._records.get(record.uid) is not record for record in shared):
                    await self.sync()

    async def prepare(self, name: ClaimName) -> list[CdiDevice]:
        claim = await self._fetch(name)
        await self._until_probed(claim)
        record = self._records.get(name.uid)
        if not record or not claim.is_recorded_in(record, self._driver):
            self._forget(name.uid)
            try:
                record = resolve(claim, self._driver, self._pools(), self._ledger.portable_dir)
                self._check_room(record)
            except Refused:
                self._activity.refusals.update(book.name for book in self._books_of(claim))
                raise
            self._records[name.uid] = record
            self._adopt()
            self._activity.allocations.update(asked for _, asked in {(s.request, s.name) for s in record.shares})
            devices = [share.device for share in record.shares[:8]]
            log.info("claim prepared", extra={"claim": f"{name.namespace}/{name.name}", "devices": devices})
        self._note_pods(claim)
        if record.moves_interface:
            self._adopt()
            await self._files.interfaces.look(at_all_pods=True)
        if error := (await self.sync()).get(name.uid) or next(filter(None, map(self._fault, record.shares)), None):
            raise Refused(error)
        for resource in {share.resource for share in record.booked if share.grant.has_files_to_keep}:
            await self._files.write_for_reply(resource)
        await self._files.fence(name.name, self._claims_of(record))
        kind = naming.cdi_kind(self._driver)
        return [
            CdiDevice(s.request, s.pool, s.device, s.share_id, f"{kind}={naming.cdi_device(name.uid, s.request)}")
            for s in record.shares
        ]

    async def unprepare(self, name: ClaimName) -> None:
        self._forget(name.uid)
        if error := (await self.sync()).get(name.uid):
            raise Refused(error)

    async def sweep(self) -> None:
        """Drops the records of claims that have ended: a kubelet that has lost its state never unprepares them."""
        for uid, record in list(self._records.items()):
            try:
                ended = not (await self._get(record.namespace, record.name)).is_recorded_in(record, self._driver)
            except ApiError as error:
                if error.status != 404:
                    return
                ended = True
            if ended and self._records.get(uid) is record:
                self._forget(uid)
                await self.sync()

    async def sync(self) -> dict[str, str]:
        """Brings the ledger and the files up to date. Returns what could not be written, by UID."""
        self._adopt()
        books = self._ledger.books
        records: dict[str, bytes | None] = dict.fromkeys(self._unreadable)
        specs = records.copy()
        for uid, record in self._records.items():
            records[uid] = msgspec.json.encode(record)
            is_unknown = any(cdi.is_unknown(share, books.get(share.resource)) for share in record.shares)
            if is_unknown or self._awaits_interface(record):
                specs[uid] = None
            elif spec := cdi.spec(self._driver, record, books, self._records.values()):
                specs[uid] = msgspec.json.encode(spec)
        self._wanted = records, specs
        errors = await aside(self._write)
        self._activity.warn("claims", *self._unreadable.values(), *errors.values())
        return errors

    def _awaits_interface(self, record: Prepared) -> bool:
        """The kubelet prepares a claim before the pod has a network. Without a spec, no container is made meanwhile."""
        if not record.moves_interface:
            return False
        pod_uids = {claim.holder.uid for claim in self._claims_of(record) if claim.holder.uid}
        return self._files.interfaces.is_awaited(pod_uids)

    def _write(self) -> dict[str, str]:
        """One thread at a time, and always the latest, even when a call that waits for a write is cancelled."""
        with self._writing:
            records, specs = self._wanted
            return self._record_files.sync(records) | self._spec_files.sync(specs)

    def faults(self) -> Faults:
        return {(s.pool, s.device): self._fault(s) for record in self._records.values() for s in record.shares}

    def _fault(self, share: Share) -> str | None:
        if not (book := self._ledger.books.get(share.resource)):
            return f"{share.resource} has left the config"
        if device := cdi.device_of(share, book):
            return device.fault
        claim = cdi.claim_of(share, book)
        if share.grant.live or (claim and claim.present):
            return None
        return f"{share.resource}: device {share.id} {'is not found yet' if book.family.pending else 'was unplugged'}"

    def _pools(self) -> dict[str, Book]:
        return {naming.pool_name(self._driver, self._node, name): book for name, book in self._ledger.books.items()}

    def _books_of(self, claim: ResourceClaim) -> list[Book]:
        pools = {result.pool for result in claim.results(self._driver)}
        return [book for pool, book in self._pools().items() if pool in pools]

    async def _until_probed(self, claim: ResourceClaim) -> None:
        """Just after a start, the claim's device may be waiting for its probe."""
        ids = [naming.id_of(result.device) for result in claim.results(self._driver)]

        def pending(book: Book) -> bool:
            return book.family.pending or any(
                place[0].pending for id in ids if (place := book.devices.by_id(book.name, id))
            )

        for _ in range(_PROBE_WAIT * 10):
            if not any(map(pending, self._books_of(claim))):
                return
            await asyncio.sleep(0.1)

    def _check_room(self, record: Prepared) -> None:
        wanted: dict[Book, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for share in record.booked:
            book = self._ledger.books[share.resource]
            # The ledger would renew it. The scheduler gives a slot away as soon as its pod is deleted by force.
            if held := book.claims.get((book.name, share.id)):
                raise Refused(f"{book.name}: device {share.id} is still held by {held.holder}")
            wanted[book][share.container or share.request] += share.grant.ids
        for book, containers in wanted.items():
            check_room(book, book.name, list(containers.values()))

    def _adopt(self) -> None:
        """Names the holders and, after a restart, takes their slots again."""
        adopt(self._ledger, self._records.values(), self._pods)

    def _note_pods(self, claim: ResourceClaim) -> None:
        uid, namespace = claim.metadata.uid, claim.metadata.namespace
        if uid not in self._records:
            return
        pods = (consumer for consumer in claim.status.reserved_for if consumer.resource == "pods")
        self._pods[uid] = tuple(Holder(pod=pod.name, namespace=namespace, uid=pod.uid) for pod in pods)
        record = self._records[uid]
        joined = tuple(pod.uid for pod in self._pods[uid] if pod.uid and pod.uid != record.pod_uid)
        if joined != record.joined:
            self._records[uid] = replace(record, joined=joined)
        if claim.is_private:
            self._private.add(uid)

    def _forget(self, uid: str) -> None:
        self._unreadable.pop(uid, None)
        self._pods.pop(uid, None)
        self._private.discard(uid)
        if record := self._records.pop(uid, None):
            self._ledger.release(self._claims_of(record))
            log.info("claim unprepared", extra={"claim": f"{record.namespace}/{record.name}"})

    def _claims_of(self, record: Prepared) -> list[Claim]:
        held = {(share.resource, id) for share in record.booked for id in share.grant.ids}
        return [claim for claim in self._ledger.claims() if (claim.name, claim.id) in held]

    async def _fetch(self, name: ClaimName, waits: Sequence[float] = _PAUSES) -> ResourceClaim:
        pauses = list(waits)
        while True:
            try:
                claim = await self._get(name.namespace, name.name)
            except ApiError as error:
                if not pauses or (error.status and error.status < 500 and error.status != 429):
                    raise Refused(f"cannot read the claim: {error}") from None
                await asyncio.sleep(max(pauses.pop(0), min(error.retry_after, 10)))
                continue
            if claim.metadata.uid != name.uid:
                raise Refused(f"the claim was replaced: its UID is now {claim.metadata.uid}, not {name.uid}")
            return claim

    async def _get(self, namespace: str, name: str) -> ResourceClaim:
        path = f"namespaces/{quote(namespace, safe='')}/resourceclaims/{quote(name, safe='')}"
        return await self._api.read(f"/apis/resource.k8s.io/v1/{path}", ResourceClaim)
