"""Keeps one name registered with the kubelet.

The kubelet never dials a plugin again, so a stream that ends starts a new registration.
"""

import asyncio
import logging
import os
import time
from collections.abc import Callable

from grpclib import GRPCError, Status

from ..ledger.book import Book
from ..model.names import digest
from ..runtime.activity import Activity
from ..runtime.backoff import Backoff
from . import rpc
from .generated import v1beta1 as api
from .plugin import Plugin, options_for

log = logging.getLogger(__name__)
# The kubelet dials back inside Register, and gives that 10 s.
_DEADLINE = 15


def socket_prefix(family: str) -> str:
    return f"da-{digest(family)}-"


class Registration:
    def __init__(
        self,
        name: str,
        book: Book,
        folder: str,
        activity: Activity,
        turns: asyncio.Semaphore,
        new_plugin: Callable[[], Plugin],
    ) -> None:
        """`turns` limits how many register at once, as each takes another file descriptor meanwhile."""
        self.name, self.book = name, book
        # The config that the name came from.
        self.resource = book.family.resource
        self.plugin: Plugin | None = None
        self.endpoint: str | None = None
        self._folder, self._activity, self._turns, self._new_plugin = folder, activity, turns, new_plugin
        self._kubelet_socket = f"{folder}/kubelet.sock"
        self._kubelet: object = None

    def is_stale(self, kubelet: object) -> bool:
        """Whether the last attempt was with another kubelet or other options, or its socket was removed."""
        wiped = self.endpoint is not None and not os.path.exists(f"{self._folder}/{self.endpoint}")
        outdated = self.plugin is not None and self.plugin.options != options_for(self.name, self.book)
        return wiped or outdated or kubelet not in (None, self._kubelet)

    async def run(self) -> None:
        backoff = Backoff(0.005, 3)
        while True:
            began = time.monotonic()
            self._kubelet = rpc.signature(self._kubelet_socket)
            try:
                await self._session()
            except rpc.CALL_ERRORS as error:
                self._activity.hold_up(f"register {self.name}", self._explain(error))
            # Promptly after a registration that lasted; ever more slowly for a kubelet that keeps dropping us.
            if time.monotonic() - began > 5:
                backoff.reset()
            await asyncio.sleep(backoff.next())

    async def _session(self) -> None:
        if self._kubelet is None:
            raise FileNotFoundError
        # A fresh socket each time: some kubelets refuse a path that they take to be still connected.
        endpoint = f"{socket_prefix(self.book.name)}{os.urandom(4).hex()}.sock"
        plugin = self._new_plugin()
        async with rpc.serve(f"{self._folder}/{endpoint}", plugin):
            self.plugin, self.endpoint = plugin, endpoint
            try:
                request = api.RegisterRequest("v1beta1", endpoint, self.name, plugin.options)
                async with self._turns:
                    await rpc.call(
                        self._kubelet_socket, lambda to: api.RegistrationStub(to).register(request), _DEADLINE
                    )
                self._note_registered()
                async with asyncio.timeout(_DEADLINE):
                    await plugin.watched.wait()
                await plugin.dropped.wait()
            finally:
                self.plugin = self.endpoint = None
                self._activity.registered.discard(self.name)
                self._activity.changed()
                await plugin.end_streams()

    def _note_registered(self) -> None:
        activity = self._activity
        activity.clear(f"register {self.name}")
        activity.registered.add(self.name)
        activity.changed()
        activity.restarts[self.name] += activity.registrations[self.name] > 0
        activity.registrations[self.name] += 1
        log.info("registered", extra={"resource": self.name})

    def _explain(self, error: Exception) -> str:
        socket = self._kubelet_socket
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return f"waiting for the kubelet at {socket}; if it is running, check --plugin-directory and its mount"
        if isinstance(error, GRPCError) and error.status is Status.UNIMPLEMENTED:
            return (
                f"{socket} answers, but with unknown service v1beta1.Registration: it is a kubelet before 1.10, a "
                "vendor-modified one, or the wrong socket (pod-resources has a kubelet.sock too); "
                "check --plugin-directory. Retrying"
            )
        return f"cannot register with the kubelet at {socket}: {rpc.explain(error)}; retrying"
