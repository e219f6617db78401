"""Who may probe now: each resource a few devices at a time, and no two probes on one node."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Hashable
from contextlib import asynccontextmanager

_AT_ONCE = 4


class _Ticket:
    def __init__(self, owners: Collection[Hashable], nodes: frozenset[str]) -> None:
        self.owners, self.nodes = owners, nodes
        self.called = asyncio.Event()
        # Whose turn it was given.
        self.payer: Hashable = None


class Turns:
    """A probe that waits holds neither a turn nor a node, so it keeps nobody else waiting."""

    def __init__(self) -> None:
        # Dicts, as queues that can also be left in the middle.
        self._queues: dict[Hashable, dict[_Ticket, None]] = defaultdict(dict)
        self._taken: Counter[Hashable] = Counter()
        self._busy_nodes: set[str] = set()

    @asynccontextmanager
    async def take(self, owners: Collection[Hashable], nodes: frozenset[str]) -> AsyncIterator[None]:
        """A probe that serves several resources runs on the turn of whichever has one first."""
        ticket = _Ticket(owners, nodes)
        for owner in owners:
            self._queues[owner][ticket] = None
        try:
            self._call_next()
            await ticket.called.wait()
            yield
        finally:
            if ticket.called.is_set():
                self._taken[ticket.payer] -= 1
                self._busy_nodes -= nodes
                # The resource that has just had its turn is the last to be offered a node that others wait for.
                if ticket.payer in self._queues:
                    self._queues[ticket.payer] = self._queues.pop(ticket.payer)
                self._call_next()
            else:
                self._leave_queues(ticket)

    def _call_next(self) -> None:
        for owner, queue in list(self._queues.items()):
            while self._taken[owner] < _AT_ONCE:
                ticket = next((each for each in queue if each.nodes.isdisjoint(self._busy_nodes)), None)
                if not ticket:
                    break
                self._leave_queues(ticket)
                self._taken[owner] += 1
                self._busy_nodes |= ticket.nodes
                ticket.payer = owner
                ticket.called.set()

    def _leave_queues(self, ticket: _Ticket) -> None:
        for owner in ticket.owners:
            del self._queues[owner][ticket]
            if not self._queues[owner]:
                del self._queues[owner]
