"""Joins the ledger to the writer of its grants' files and fences."""

import time
from collections.abc import Callable, Collection, Iterator

from msgspec.structs import replace

from ..grants.can.task import Interfaces
from ..grants.fence.plan import PodGrant, fences_for
from ..grants.locate import Location
from ..grants.plan import Holding
from ..grants.task import GrantFiles, Held, Places, Troubles
from ..host.state_folder import StateFolder
from ..runtime.activity import Activity
from .admission import Refused
from .claim import Claim
from .ledger import Ledger
from .turns import with_one_holder_each


class LedgerFiles:
    def __init__(
        self,
        ledger: Ledger,
        activity: Activity,
        places: Places,
        state: StateFolder,
        on_troubles: Callable[[Troubles], None],
    ) -> None:
        self._ledger, self._activity, self._state, self._on_troubles = ledger, activity, state, on_troubles
        self._files = GrantFiles(places, self._held, self._report)
        self.run, self.settle = self._files.run, self._files.settle
        ledger.readers.append(self._files.on_change)
        activity.readers.append(self._files.on_change)
        self.interfaces = Interfaces(places, state, activity, self._pod_grants)
        ledger.readers.append(self.interfaces.wake.set)
        activity.readers.append(self.interfaces.wake.set)

    async def catch_up(self) -> None:
        """Waits until the holders have their files, also those of resources that have only just become ours."""
        self._files.on_change()
        if any(claim.grant.has_files_to_keep for claim in self._ledger.claims()):
            await self._files.settle(10)

    async def write_for_reply(self, resource: str) -> None:
        """Returns once the files of the resource's grants are there. Raises Refused."""
        self._ledger.begin_reply(resource)
        try:
            refusal = await self._files.refusal(resource)
        finally:
            self._ledger.end_reply(resource, time.monotonic())
        if refusal:
            raise Refused(refusal)

    async def fence(self, name: str, claims: Collection[Claim]) -> None:
        """Returns once the pod that holds these claims is fenced, where this node has fences. Raises Refused."""
        fenced = [claim for claim in claims if claim.grant.needs_fence]
        if not fenced or not self._ledger.inventory.can_fence:
            return
        if refusal := await self._files.fence_refusal({uid for claim in fenced for uid in _pod_uids(claim)}):
            raise Refused(f"{name}: cannot keep the pod to its own devices: {refusal}")

    def _held(self) -> Held:
        books, owned = self._ledger.books, self._activity.owned
        holdings = [holding for claim, location in self._located() for holding in _holdings(claim, location)]
        is_complete = self._activity.holders_known and owned >= books.keys() and self._state.is_ours
        may_send_events = any(book.family.resource.portable and book.family.resource.is_live for book in books.values())
        majors, usb = self._ledger.inventory.majors, self._ledger.inventory.facts.usb
        return Held(holdings, majors, usb, is_complete, may_send_events, fences_for(self._pod_grants(), majors))

    def _pod_grants(self) -> Iterator[PodGrant]:
        for claim, location in self._located():
            had = claim.last_seen.had if claim.last_seen else frozenset()
            yield from (PodGrant(uid, claim.grant, location, had) for uid in _pod_uids(claim))

    def _located(self) -> Iterator[tuple[Claim, Location | None]]:
        """Yields each claim on a device, with what its container may have."""
        narrowed = with_one_holder_each(self._ledger.claims())
        for book in self._ledger.books.values():
            # The files of a resource that another agent serves stay as they are.
            is_ours = book.name in self._activity.owned
            for claim in book.claims.values():
                if claim.name != book.slots_name:
                    yield claim, narrowed.get(claim, claim.location) if is_ours else None

    def _report(self, troubles: Troubles, warnings: list[str]) -> None:
        self._on_troubles(troubles)
        if self._activity.fenced != self._files.fences.are_set:
            self._activity.fenced = self._files.fences.are_set
            self._activity.changed()
        self._activity.warn("files", *map("; ".join, troubles.values()), *warnings)


def _pod_uids(claim: Claim) -> list[str]:
    return [holder.uid for holder in (claim.holder, *claim.sharers) if holder.uid]


def _holdings(claim: Claim, location: Location | None) -> Iterator[Holding]:
    """An init container that had the ID has the same hardware, but may have folders of its own."""
    holder, grant = claim.holder, claim.grant
    container = (holder.uid, holder.container) if holder.uid else None
    yield Holding(grant, location, str(holder), container)
    for earlier in claim.recorded:
        if (earlier.live, earlier.portable) != (grant.live, grant.portable):
            with_its_folders = replace(grant, live=earlier.live, portable=earlier.portable)
            yield Holding(with_its_folders, location, str(holder), container)
