"""Keeps a copy of some of the API server's objects: lists them, watches the list, and starts over after a failure."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Generic, TypeVar
from urllib.parse import quote, urlencode

from msgspec import Struct, field

from ..runtime.backoff import Backoff
from ..runtime.wake import Wake
from .api import Api, ApiError
from .objects import Stored

T = TypeVar("T", bound=Stored)
_OnChange = Callable[[], Awaitable[None]]
_PAGE_SIZE = 500


class _Place(Struct, frozen=True, rename="camel"):
    resource_version: str = ""
    next_page: str = field(default="", name="continue")


class Page(Struct, Generic[T], frozen=True):
    items: tuple[T, ...] | None = ()
    metadata: _Place = _Place()


async def pages(api: Api, query: str, kind: type[T]) -> AsyncIterator[Page[T]]:
    """Lists in pages, as a large cluster's answer would not fit into memory. `query` has a "?". Raises ApiError."""
    place = ""
    while True:
        page: Page[T] = await api.read(f"{query}&limit={_PAGE_SIZE}{place}", Page[kind])  # type: ignore[valid-type]
        yield page
        if not page.metadata.next_page:
            return
        place = f"&continue={quote(page.metadata.next_page, safe='')}"


async def read_all(api: Api, query: str, kind: type[T]) -> list[T]:
    return [item.trimmed() async for page in pages(api, query, kind) for item in page.items or ()]


class Watch(Generic[T]):
    def __init__(
        self, api: Api, kind: type[T], path: str, *, cached: bool = False, seconds: int = 300, **selectors: str
    ) -> None:
        """`selectors` are the API's: `fieldSelector` and `labelSelector`.

        A `cached` list may be a little old, and spares the server from reading every object of the kind.
        A watch that has died in silence is replaced after `seconds`.
        """
        # By UID or, for want of one, by name, as last seen.
        self.items: dict[str, T] = {}
        # The UID that the last event was about. None after a list, when any of them may have changed.
        self.changed: str | None = None
        # Whether the last list was answered, and whether changes are arriving now.
        self.listed = self.current = False
        # How many rounds in a row have failed.
        self.failures = 0
        self._api, self._kind, self._cached, self._seconds = api, kind, cached, seconds
        self._query = f"{path}?{urlencode(selectors)}"

    async def read(self) -> str:
        """Lists once, and returns a version to watch from: an object's own may be too old. Raises ApiError."""
        self.listed = False
        query = f"{self._query}&resourceVersion=0" if self._cached else self._query
        found: dict[str, T] = {}
        async for page in pages(self._api, query, self._kind):
            found |= {item.metadata.uid or item.metadata.name: item.trimmed() for item in page.items or ()}
        self.items.clear()
        self.items.update(found)
        self.listed, self.changed = True, None
        return page.metadata.resource_version

    async def follow(
        self, on_change: _OnChange, on_error: Callable[[ApiError], None], backoff: Backoff, relist: Wake | None = None
    ) -> None:
        """Calls `on_change` after a list, at the start of its watch, and after each event. That may raise ApiError.

        `relist` is for a user that writes these objects, and must not act on a copy that lacks its own writes. Then
        `on_change` follows only a list, and a new one is made at the first event, or as soon as `relist` is set.
        """
        wake = relist or Wake()
        while True:
            wake.clear()
            try:
                version = await self.read()
                await on_change()
                query = f"{self._query}&resourceVersion={quote(version)}"
                if relist:
                    await self._until_change(query, relist)
                else:
                    await self._stream(query, on_change)
                self.failures = 0
                backoff.reset()
            except ApiError as error:
                self.failures += 1
                # 410 only says that the list has become too old to watch from.
                if error.status != 410 or self.keeps_failing:
                    on_error(error)
                await asyncio.sleep(min(error.retry_after, 60))
            # At random, or all nodes would come back to a restarted API server in step.
            await wake.next(backoff.next() * random.uniform(0.75, 1.25))

    @property
    def keeps_failing(self) -> bool:
        return self.failures > 4

    async def _stream(self, query: str, on_change: _OnChange) -> None:
        try:
            async with self._api.watch(query, self._kind, self._seconds) as events:
                self.current = True
                await on_change()
                async for event, item in events:
                    uid = item.metadata.uid
                    if not uid:
                        # Only a new list can tell what has changed.
                        return
                    if event == "DELETED":
                        self.items.pop(uid, None)
                    else:
                        self.items[uid] = item.trimmed()
                    self.changed = uid
                    await on_change()
        finally:
            self.current = False

    async def _until_change(self, query: str, relist: Wake) -> None:
        async def first_event() -> None:
            async with self._api.watch(query, Stored, self._seconds) as events:
                await anext(events, None)

        try:
            async with asyncio.TaskGroup() as tasks:
                either = tasks.create_task(first_event()), tasks.create_task(relist.wait())
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                for task in either:
                    task.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
