"""The read-only HTTP routes."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec
from aiohttp import web

from ..model.activity import Activity
from ..model.ledger import Ledger
from ..model.report import report

# Clients must not use up the file descriptors that the kubelet's sockets need.
_MAX_CONNECTIONS = 48
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Routes:
    def __init__(self, ledger: Ledger, activity: Activity, look: Callable[[], Awaitable[None]] | None) -> None:
        self._ledger, self._activity, self._look = ledger, activity, look

    async def handle(self, request: web.BaseRequest) -> web.Response:
        path = request.path
        # generic-device-plugin answers /health for any method.
        if path in ("/health", "/healthz"):
            return web.Response()
        if path not in ("/readyz", "/devices", "/metrics", *_FILES):
            raise web.HTTPNotFound
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        if path == "/readyz":
            if self._activity.ready:
                return web.Response(text="ok\n")
            waiting = sorted(self._activity.served.keys() - self._activity.registered)
            return web.Response(status=503, text=f"not registered: {', '.join(waiting)}\n")
        if path in _FILES:
            name, kind = _FILES[path]
            return web.Response(body=Path(__file__).with_name(name).read_bytes(), content_type=kind, headers=_HEADERS)
        if self._look:
            await self._look()
        if path == "/devices":
            body = msgspec.json.encode(report(self._ledger, self._activity))
            return web.Response(body=body, content_type="application/json", headers=_HEADERS)
        from . import metrics

        return web.Response(body=metrics.render(self._ledger, self._activity), headers={"Content-Type": metrics.TYPE})


async def serve(
    listener: socket.socket, ledger: Ledger, activity: Activity, look: Callable[[], Awaitable[None]] | None
) -> None:
    """Until cancelled. `look` brings the holders up to date."""
    # aiohttp logs a traceback for each malformed request, and anybody who reaches the port can send those.
    logging.getLogger("aiohttp.server").addFilter(
        lambda record: "aiohttp" not in str(record.exc_info and record.exc_info[0])
    )
    server = web.Server(_Routes(ledger, activity, look).handle, access_log=None, keepalive_timeout=10)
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
