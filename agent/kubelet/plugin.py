"""The five calls of one resource name, for one registration."""

import asyncio
import logging
import time

from grpclib import GRPCError, Status
from grpclib.const import Handler
from grpclib.server import Stream

from ..grants.can.plan import may_move
from ..grants.reply import Reply
from ..ledger.admission import Refused
from ..ledger.book import Book
from ..ledger.files import LedgerFiles
from ..ledger.ledger import Ledger
from ..ledger.placement import prefer
from ..ledger.start_check import check_start
from ..runtime.activity import Activity
from ..runtime.wake import Wake, within
from . import wire
from .generated import v1beta1 as api
from .holders import Holders

log = logging.getLogger(__name__)
OPTIONS = api.Options(get_preferred_allocation_available=True)


def options_for(name: str, book: Book) -> api.Options:
    """PreStartContainer only where it is needed, since a container then cannot start while the agent is down."""
    resource = book.family.resource
    is_fenced = resource.is_live and book.shared.inventory.can_fence
    if name == book.slots_name or not (resource.checks_starts or is_fenced or may_move(resource)):
        return OPTIONS
    return api.Options(pre_start_required=True, get_preferred_allocation_available=True)


class Plugin(api.DevicePluginBase):
    def __init__(
        self,
        name: str,
        book: Book,
        ledger: Ledger,
        activity: Activity,
        holders: Holders,
        files: LedgerFiles,
    ) -> None:
        self.name, self.book = name, book
        # The kubelet reads them once for each registration.
        self.options = options_for(name, book)
        self.watched = asyncio.Event()
        # Set when the last stream has ended. The kubelet does not dial again.
        self.dropped = asyncio.Event()
        self.payload = b""
        self._ledger, self._activity, self._holders, self._files = ledger, activity, holders, files
        # Each open stream, and whether it has yet to send the payload.
        self._streams: dict[Wake, bool] = {}
        self._ending = False

    def refresh(self) -> None:
        """Sends the list if it has changed. A stream that is not read holds up only itself, and gets the latest."""
        runs = self._ledger.listing(self.book, self.name)
        payload = wire.device_list(runs)
        if payload != self.payload or not self.watched.is_set():
            self.payload = payload
            self.resend()
            listed, healthy = (sum(len(run.ids) for run in runs if run.healthy or every) for every in (True, False))
            self._activity.note_list(self.name, listed, healthy)

    def resend(self) -> None:
        for stream in self._streams:
            self._streams[stream] = True
            stream.set()

    async def end_streams(self) -> None:
        """With a proper status, so that the kubelet does not log an error."""
        self._ending = True
        for stream in self._streams:
            stream.set()
        if self._streams:
            await within(0.2, self.dropped.wait())

    async def get_device_plugin_options(self, message: api.Empty) -> api.Options:
        return self.options

    async def _stream_lists(self, stream: Stream[api.Empty, api.DeviceList]) -> None:
        await stream.recv_message()
        wake = Wake()
        self._streams[wake] = True
        try:
            self.refresh()
            self.watched.set()
            while self._streams[wake] or not self._ending:
                if self._streams[wake]:
                    self._streams[wake] = False
                    self._activity.updates[self.name] += 1
                    await stream.send_message(wire.EncodedList(self.payload))
                else:
                    await wake.next()
        finally:
            del self._streams[wake]
            if not self._streams:
                self.dropped.set()

    def __mapping__(self) -> dict[str, Handler]:
        # The generated handler wraps a generator, and does not close it when the stream breaks during a send.
        mapping, route = super().__mapping__(), "/v1beta1.DevicePlugin/ListAndWatch"
        return mapping | {route: mapping[route]._replace(func=self._stream_lists)}

    async def get_preferred_allocation(self, message: api.PreferenceRequest) -> api.PreferenceReply:
        now, book = time.time(), self.book
        first = [key for until, name, key in self._activity.newcomers if name == book.name and now < until]
        choices = []
        for container in message.containers:
            available = await self._really_available(container.available, container.size)
            choices.append(api.Ids(prefer(book, self.name, available, container.must_include, container.size, first)))
        return api.PreferenceReply(choices)

    async def _really_available(self, ids: list[str], size: int) -> list[str]:
        """A kubelet before 1.38 offers a held ID again if somebody listed its pods during that ID's Allocate.

        The scheduler still counts rightly, so there are then enough others to choose from.
        """
        if len(ids) <= size or not any((self.name, id) in self.book.claims for id in ids):
            return ids
        held = await self._holders.listed_ids(self.name)
        return [id for id in ids if id not in held]

    async def allocate(self, message: api.AllocateRequest) -> api.AllocateReply:
        """Answers from memory: the kubelet sets no deadline, and admits no other pod meanwhile."""
        containers = [container.ids for container in message.containers]
        try:
            replies = await self._replies(containers)
        except Refused as refusal:
            self._activity.refusals[self.name] += 1
            log.warning("allocation refused", extra={"resource": self.name, "reason": str(refusal)})
            raise GRPCError(Status.FAILED_PRECONDITION, str(refusal)) from None
        finally:
            self._holders.note_allocation()
        self._activity.allocations[self.name] += len(replies)
        for ids, reply in zip(containers, replies, strict=True):
            paths = [node.entry.path for node in reply.nodes[:8] if not node.placeholder]
            details: dict[str, object] = {"resource": self.name, "paths": paths, "ids": ids[:8]}
            # After the reply has gone out.
            asyncio.get_running_loop().call_later(0, _log_allocation, details)
        return wire.allocate_reply(replies)

    async def _replies(self, containers: list[list[str]]) -> list[Reply]:
        earlier = {id: self.book.claims.get((self.name, id)) for ids in containers for id in ids}
        replies = self._ledger.allocate(self.book, self.name, containers, time.monotonic())
        if any(grant.has_files_to_keep for reply in replies for grant in reply.grants):
            try:
                await self._files.write_for_reply(self.book.name)
            except Refused:
                self._ledger.take_back(self.name, earlier)
                raise
        return replies

    async def pre_start_container(self, message: api.Ids) -> api.Empty:
        if not self.options.pre_start_required:
            return api.Empty()
        try:
            # This comes first, since an interface that has another name by now gets its old one in the pod.
            if may_move(self.book.family.resource):
                await self._move_interfaces(message.ids)
            if self.book.family.resource.checks_starts:
                for id in message.ids:
                    check_start(self._ledger.book_of(self.name, id) or self.book, self.name, id)
            if self.book.family.resource.is_live and self._ledger.inventory.can_fence:
                await self._files.fence(self.name, await self._holders.claims_with_pods(self.name, message.ids))
        except Refused as refusal:
            raise GRPCError(Status.FAILED_PRECONDITION, str(refusal)) from None
        return api.Empty()

    async def _move_interfaces(self, ids: list[str]) -> None:
        """Raises Refused."""
        claims = await self._holders.claims_with_pods(self.name, ids)
        await self._files.interfaces.look(at_all_pods=True)
        if refusal := self._files.interfaces.refusal({claim.holder.uid for claim in claims if claim.holder.uid}):
            raise Refused(f"{self.name}: {refusal}")


def _log_allocation(details: dict[str, object]) -> None:
    log.info("device allocated", extra=details)
