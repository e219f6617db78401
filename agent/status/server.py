"""The read-only HTTP routes."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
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
from .exposition import TYPE as METRICS_TYPE
from .hiding import HIDDEN, without_names
from .rounds import Rounds

# Clients must not use up the file descriptors that the kubelet's sockets need.
_MAX_CONNECTIONS = 48
_SCRIPTS = ("page.js", "attention.js", "cards.js", "dom.js", "hardware.js", "tiles.js", "words.js")
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    **{f"/{name}": (name, "text/javascript") for name in _SCRIPTS},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_Body = Callable[[], Awaitable[bytes]]
# For each path: the content type, and what gives the body.
_Routes = Mapping[str, tuple[str, _Body]]


class Addition(Protocol):
    """What --usage adds."""

    def routes(self, hides_names: bool) -> _Routes: ...

    async def metrics(self, hides_names: bool) -> bytes: ...


def _bodies(
    feed: NodeFeed, activity: Activity, dropped_lines: Callable[[], int], addition: Addition | None, hides_names: bool
) -> _Routes:
    """Returns the routes that tell of pods, for the callers that may learn their names or for the others."""

    async def fresh_view() -> NodeView:
        view = await feed.fresh()
        return await aside(lambda: without_names(view)) if hides_names else view

    async def encode_devices() -> bytes:
        return msgspec.json.encode(await fresh_view())

    async def render_metrics() -> bytes:
        view = await fresh_view()
        counters = metrics.render_counters(view, activity, dropped_lines())
        added = await addition.metrics(hides_names) if addition else b""
        return counters + await aside(lambda: metrics.render_view(view)) + added

    # Anybody who reaches the port can ask for these without pause, and the kubelet's calls share the loop.
    return {
        "/devices": ("application/json", Rounds(encode_devices).body),
        "/metrics": (METRICS_TYPE, Rounds(render_metrics).body),
        **(addition.routes(hides_names) if addition else {}),
    }


def _readiness(view: NodeView, activity: Activity, hides_names: bool) -> web.Response:
    """A stuck scan leaves the agent ready: it still serves that resource's last devices, and all the others."""
    missing = sorted(activity.served.keys() - activity.registered)
    lines = ["ok" if activity.ready else f"not registered: {', '.join(missing)}"]
    for resource in view.resources:
        if resource.waiting and not resource.parent:
            lines.append(f"stuck: {resource.name}: {HIDDEN if hides_names else resource.waiting}")
    return web.Response(status=200 if activity.ready else 503, text="\n".join(lines) + "\n")


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """aiohttp logs a traceback for each malformed request, and for one that ends just as the shutdown's wait does."""
    kind = record.exc_info[0] if record.exc_info else None
    return "aiohttp" not in str(kind) and kind is not asyncio.InvalidStateError


async def _page_file(name: str) -> bytes:
    return Path(__file__).with_name(name).read_bytes()


async def run(
    listener: socket.socket,
    feed: NodeFeed,
    activity: Activity,
    dropped_lines: Callable[[], int],
    addition: Addition | None,
    hardware: _Body,
    access: Access,
) -> None:
    """Serves until cancelled. `dropped_lines` counts what the log has dropped, and `hardware` answers /hardware."""
    logging.getLogger("aiohttp.server").addFilter(_is_worth_logging)
    files: _Routes = {path: (kind, partial(_page_file, name)) for path, (name, kind) in _FILES.items()}
    # The scan behind /hardware knows nothing of pods.
    for_all = {**files, "/hardware": ("application/json", Rounds(hardware).body)}
    by_hiding = {
        hides: {**_bodies(feed, activity, dropped_lines, addition, hides), **for_all} for hides in (False, True)
    }

    async def handle(request: web.BaseRequest) -> web.Response:
        path, hides_names = request.path, not access.shows_names(request)
        routes = by_hiding[hides_names]
        # generic-device-plugin answers /health for any method.
        if path in ("/health", "/healthz"):
            return web.Response()
        if path != "/readyz" and path not in routes:
            raise web.HTTPNotFound
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        if path == "/readyz":
            return _readiness(feed.latest(), activity, hides_names)
        kind, body = routes[path]
        headers = _HEADERS | {"Content-Type": kind}
        if hides_names and path not in for_all:
            # This tells the page and the commands that "(hidden)" is no pod's name.
            headers["Pod-Names"] = "hidden"
        return web.Response(body=await body(), headers=headers)

    await _serve(listener, handle)


async def _serve(listener: socket.socket, handle: Callable[[web.BaseRequest], Awaitable[web.Response]]) -> None:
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
        await server.shutdown(0.1)
