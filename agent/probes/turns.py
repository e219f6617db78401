"""Who may probe now: each resource a few devices at a time, and no two probes on one device file."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Hashable
from contextlib import asynccontextmanager

_AT_ONCE = 4


class _Ticket:
    def __init__(self, resources: Collection[Hashable], files: frozenset[str]) -> None:
        self.resources, self.files = resources, files
        self.called = asyncio.Event()
        # The resource whose turn it was given.
        self.turn_of: Hashable = None


class Turns:
    """A probe that waits holds neither a turn nor a device file, so it keeps nobody else waiting."""

    def __init__(self) -> None:
        # Dicts, as queues that can also be left in the middle.
        self._queues: dict[Hashable, dict[_Ticket, None]] = defaultdict(dict)
        self._taken: Counter[Hashable] = Counter()
        self._busy_files: set[str] = set()

    @asynccontextmanager
    async def take(self, resources: Collection[Hashable], files: frozenset[str]) -> AsyncIterator[None]:
        """A probe that serves several resources runs on the turn of whichever has one first."""
        ticket = _Ticket(resources, files)
        for resource in resources:
            self._queues[resource][ticket] = None
        try:
            self._call_next()
            await ticket.called.wait()
            yield
        finally:
            if ticket.called.is_set():
                self._taken[ticket.turn_of] -= 1
                self._busy_files -= files
                # The resource that has just had its turn is the last to be offered a file that others wait for.
                if ticket.turn_of in self._queues:
                    self._queues[ticket.turn_of] = self._queues.pop(ticket.turn_of)
                self._call_next()
            else:
                self._leave_queues(ticket)

    def _call_next(self) -> None:
        for resource, queue in list(self._queues.items()):
            while self._taken[resource] < _AT_ONCE:
                ticket = next((ticket for ticket in queue if ticket.files.isdisjoint(self._busy_files)), None)
                if not ticket:
                    break
                self._leave_queues(ticket)
                self._taken[resource] += 1
                self._busy_files |= ticket.files
                ticket.turn_of = resource
                ticket.called.set()

    def _leave_queues(self, ticket: _Ticket) -> None:
        for resource in ticket.resources:
            del self._queues[resource][ticket]
            if not self._queues[resource]:
                del self._queues[resource]
