"""Keeps the cost of an answer the same for one client as for many."""

import asyncio
import time
from collections.abc import Awaitable, Callable

# The rest after a round, as a multiple of the CPU time that it took, and at most in seconds.
_REST, _LONGEST_REST = 4, 2.0


class Rounds:
    """All who wait together get one body, which was begun after they asked. So nobody gets old news."""

    def __init__(self, make: Callable[[], Awaitable[bytes]]) -> None:
        self._make = make
        self._turn = asyncio.Lock()
        # The round that has yet to begin. It is empty until it has its body.
        self._next: list[bytes] = []
        self._rested_at = 0.0

    async def body(self) -> bytes:
        mine = self._next
        async with self._turn:
            if not mine:
                await asyncio.sleep(self._rested_at - time.monotonic())
                self._next = []
                began = time.process_time()
                mine.append(await self._make())
                rest = min(_REST * (time.process_time() - began), _LONGEST_REST)
                self._rested_at = time.monotonic() + rest
        return mine[0]
