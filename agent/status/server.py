"""The read-only HTTP routes."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Protocol

import msgspec
from aiohttp import web

from ..ledger.feed import NodeFeed
from ..model.view import NodeView
from ..runtime.activity import Activity
from ..runtime.threads import aside
from . import metrics
from .access import Access
from .hiding import without_names
from .rounds import Rounds

# Clients must not use up the file descriptors that the kubelet's sockets need.
_MAX_CONNECTIONS = 48
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/cards.js": ("cards.js", "text/javascript"),
    "/dom.js": ("dom.js", "text/javascript"),
    "/hardware.js": ("hardware.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# Tells the page and the commands that "(hidden)" is no pod's name.
_HIDING_HEADERS = _HEADERS | {"Pod-Names": "hidden"}
_LOOPBACK_ONLY = Access()
_Body = Callable[[], Awaitable[bytes]]


class Addition(Protocol):
    """What --usage adds."""

    def routes(self, hides_names: bool) -> Mapping[str, tuple[str, _Body]]:
        """For each path, the content type and what gives the body."""

    async def metrics(self, hides_names: bool) -> bytes: ...


class _Routes:
    """For one kind of caller: those that may learn pods' names, or the others."""

    def __init__(
        self,
        feed: NodeFeed,
        activity: Activity,
        dropped_lines: Callable[[], int],
        addition: Addition | None = None,
        hardware: Rounds | None = None,
        hides_names: bool = False,
    ) -> None:
        self._hides_names, self._headers = hides_names, _HIDING_HEADERS if hides_names else _HEADERS
        self._addition, self._added = addition, addition.routes(hides_names) if addition else {}
        self._feed, self._activity, self._dropped_lines = feed, activity, dropped_lines
        # Anybody who reaches the port can ask for these without pause, and the kubelet's calls share the loop.
        self._metrics = Rounds(self._render_metrics)
        self._json = {"/devices": Rounds(self._encode_devices)} | ({"/hardware": hardware} if hardware else {})

    async def handle(self, request: web.BaseRequest) -> web.Response:
        path = request.path
        # generic-device-plugin answers /health for any method.
        if path in ("/health", "/healthz"):
            return web.Response()
        if path not in ("/readyz", "/metrics", *self._json, *_FILES, *self._added):
            raise web.HTTPNotFound
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        if path == "/readyz":
            return self._readiness()
        if path in _FILES:
            name, kind = _FILES[path]
            return web.Response(body=Path(__file__).with_name(name).read_bytes(), content_type=kind, headers=_HEADERS)
        if path in self._added:
            kind, body = self._added[path]
            return web.Response(body=await body(), content_type=kind, headers=self._headers)
        if path in self._json:
            headers = _HEADERS if path == "/hardware" else self._headers
            return web.Response(body=await self._json[path].body(), content_type="application/json", headers=headers)
        return web.Response(body=await self._metrics.body(), headers={"Content-Type": metrics.TYPE})

    def _readiness(self) -> web.Response:
        """A stuck scan leaves the agent ready: it still serves that resource's last devices, and all the others."""
        activity = self._activity
        missing = sorted(activity.served.keys() - activity.registered)
        lines = ["ok" if activity.ready else f"not registered: {', '.join(missing)}"]
        for resource in self._feed.latest().resources:
            if resource.waiting and not resource.parent:
                shown = without_names(resource) if self._hides_names else resource
                lines.append(f"stuck: {shown.name}: {shown.waiting}")
        return web.Response(status=200 if activity.ready else 503, text="\n".join(lines) + "\n")

    async def _view(self) -> NodeView:
        view = await self._feed.fresh()
        return await aside(lambda: without_names(view)) if self._hides_names else view

    async def _encode_devices(self) -> bytes:
        return msgspec.json.encode(await self._view())

    async def _render_metrics(self) -> bytes:
        view = await self._view()
        counters = metrics.render_counters(view, self._activity, self._dropped_lines())
        added = await self._addition.metrics(self._hides_names) if self._addition else b""
        return counters + await aside(lambda: metrics.render_view(view)) + added


async def run(
    listener: socket.socket,
    feed: NodeFeed,
    activity: Activity,
    dropped_lines: Callable[[], int] = lambda: 0,
    addition: Addition | None = None,
    hardware: _Body | None = None,
    access: Access = _LOOPBACK_ONLY,
) -> None:
    """Until cancelled. `dropped_lines` counts what the log has dropped, and `hardware` answers /hardware."""
    # aiohttp logs a traceback for each malformed request, and anybody who reaches the port can send those.
    logging.getLogger("aiohttp.server").addFilter(
        lambda record: "aiohttp" not in str(record.exc_info and record.exc_info[0])
    )
    # It is the same for every caller: the scan behind it knows nothing of pods.
    hardware_rounds = Rounds(hardware) if hardware else None
    with_names = _Routes(feed, activity, dropped_lines, addition, hardware_rounds)
    hiding_names = _Routes(feed, activity, dropped_lines, addition, hardware_rounds, hides_names=True)

    async def handle(request: web.BaseRequest) -> web.Response:
        routes = with_names if access.shows_names(request) else hiding_names
        return await routes.handle(request)

    server = web.Server(handle, access_log=None, keepalive_timeout=10)
    connections: list[asyncio.Transport] = []
    loop = asyncio.get_running_loop()
    listener.setblocking(False)
    try:
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
                transport, _ = await loop.connect_accepted_socket(server, client)
            except OSError:
                await asyncio.sleep(0.1)
                continue
            connections = [old for old in connections if not old.is_closing() or old.get_write_buffer_size()]
            connections.append(transport)
            # The oldest gives way, so that clients that stall cannot lock out the kubelet's health checks.
            if len(connections) > _MAX_CONNECTIONS:
                connections.pop(0).abort()
    finally:
        for transport in connections:
            transport.abort()
        # aiohttp logs an error of its own for a request that ends just as this wait runs out.
        logging.getLogger("aiohttp.server").addFilter(
            lambda record: not (record.exc_info and record.exc_info[0] is asyncio.InvalidStateError)
        )
        await server.shutdown(0.1)
