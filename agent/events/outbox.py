"""Sends notes as Events. What happens again raises the count of its Event, after ever longer pauses.

An Event's name follows from what it is about, so a series goes on through a restart.
"""

import asyncio
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from urllib.parse import quote

import msgspec

from ..cluster.api import Api, ApiError, Json
from ..model.names import digest
from ..model.view import Feed
from ..runtime.backoff import Backoff
from ..runtime.wake import Wake
from .wording import Note

MAX_SERIES = 500
_MAX_MESSAGE = 1000
# After this many quiet seconds a series is sent at once again.
_CALM = 300
# A refusal seldom passes, but a new role takes a moment to apply.
_MAX_REFUSALS = 6


class _Series:
    def __init__(self, note: Note) -> None:
        self.note = note
        # How often it has happened since the last write, and when first and last, as the API spells times.
        self.unsent, self.first, self.last = 0, "", ""
        # The count that the server has, where we know it.
        self.count: int | None = None
        self.refusals = 0
        # On the monotonic clock: no write before then.
        self.due = 0.0
        self.pauses = Backoff(1, 60)


class Outbox:
    def __init__(self, node: str) -> None:
        self._node = node
        # By the Event's name, the latest to happen last.
        self._series: dict[str, _Series] = {}
        self._wake = Wake()

    def add(self, notes: Iterable[Note]) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for note in notes:
            name = self._name(note)
            series = self._series.pop(name, _Series(note))
            self._series[name] = series
            if not series.unsent:
                series.first = now
            if time.monotonic() > series.due + _CALM:
                series.pauses.reset()
            series.note, series.last = note, now
            series.unsent += 1
            if len(self._series) > MAX_SERIES:
                del self._series[min(self._series, key=self._worth)]
            self._wake.set()

    async def run(self, feed: Feed, api: Api) -> None:
        outage = Backoff(0.5, 60)
        while True:
            name, series = await self._next()
            # Twenty a second at most, as the kubelet shares this node's way to the API server.
            pause = 0.05
            try:
                await self._send(api, name, series)
            except ApiError as error:
                if _namespace_is_gone(error):
                    series.unsent = 0
                    continue
                feed.warn("events", f"Events are not recorded, as {error}")
                if error.status in (400, 403, 409, 413, 422):
                    # It may be about this Event alone, so the others do not wait.
                    series.refusals += 1
                    if series.refusals >= _MAX_REFUSALS:
                        series.unsent = series.refusals = 0
                else:
                    pause = outage.next(error.retry_after)
            else:
                feed.warn("events", None)
                series.refusals = 0
                outage.reset()
            series.due = time.monotonic() + series.pauses.next()
            await asyncio.sleep(pause)

    def _name(self, note: Note) -> str:
        about = digest(f"{self._node} {note.subject.uid} {note.reason} {note.topic}", 16)
        return f"{note.subject.name[:200].rstrip('.-')}.{about}"

    def _worth(self, name: str) -> tuple[bool, bool]:
        """When there are too many, the oldest goes: of those that were sent, or else of those that are no warning."""
        series = self._series[name]
        return series.unsent > 0, series.note.is_warning

    async def _next(self) -> tuple[str, _Series]:
        while True:
            now = time.monotonic()
            waiting = {name: series for name, series in self._series.items() if series.unsent}
            for name, series in waiting.items():
                if series.due <= now:
                    return name, series
            await self._wake.next(min((series.due - now for series in waiting.values()), default=None))

    async def _send(self, api: Api, name: str, series: _Series) -> None:
        # More may be added while we wait for the server.
        note, times, first = series.note, series.unsent, series.first
        latest: Json = {"message": " ".join(note.message.split())[:_MAX_MESSAGE], "lastTimestamp": series.last}
        events = f"/api/v1/namespaces/{quote(note.subject.namespace or 'default', safe='')}/events"
        event = f"{events}/{quote(name, safe='')}"
        if series.count is not None:
            try:
                await api.request("PATCH", event, latest | {"count": series.count + times})
            except ApiError as error:
                # The server keeps an Event for an hour.
                if error.status != 404:
                    raise
                series.count = None
        if series.count is None:
            body = self._event(name, note) | latest | {"count": times, "firstTimestamp": first}
            try:
                await api.request("POST", events, body)
                series.count = 0
            except ApiError as error:
                if error.status != 409:
                    raise
                # It is from before a restart. A patch's answer has the count, and takes no right to read Events.
                series.count = int((await api.request("PATCH", event, latest)).get("count", 1))
                await api.request("PATCH", event, {"count": series.count + times})
        series.count += times
        series.unsent -= times

    def _event(self, name: str, note: Note) -> Json:
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": {"apiVersion": "v1"} | msgspec.to_builtins(note.subject),
            "type": "Warning" if note.is_warning else "Normal",
            "reason": note.reason,
            "source": {"component": "device-agent", "host": self._node},
            "reportingComponent": "device-agent",
            "reportingInstance": self._node,
        }


def _namespace_is_gone(error: ApiError) -> bool:
    """Then so is the pod, and there is nobody left to tell."""
    if error.status == 404:
        return error.details.get("kind") == "namespaces"
    return any(cause.get("reason") == "NamespaceTerminating" for cause in error.details.get("causes") or ())
