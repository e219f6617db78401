"""The one way that tasks tell each other to look again."""

import asyncio
from contextlib import suppress


class Wake(asyncio.Event):
    async def next(self, seconds: float | None = None) -> bool:
        """Waits until set, or for `seconds`, and says which. Many `set` calls in between count as one."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.wait()
        woken = self.is_set()
        self.clear()
        return woken
