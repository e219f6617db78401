"""grpclib on Unix sockets, with a server that really stops."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakSet

import grpclib.server
from grpclib.client import Channel
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from grpclib.protocol import H2Protocol

T = TypeVar("T")
# What a call can raise through no fault of ours. TimeoutError is an OSError.
CALL_ERRORS = (OSError, GRPCError, ProtocolError, StreamTerminatedError)


class _Server(grpclib.server.Server):
    """grpclib's `close` leaves connections open: the client sees nothing, and `wait_closed` hangs from Python 3.12."""

    def __init__(self, *handlers: Any) -> None:
        super().__init__(handlers)
        self._protocols: WeakSet[H2Protocol] = WeakSet()
        self._stopped = False

    def _protocol_factory(self) -> H2Protocol:
        if self._stopped:
            raise ConnectionAbortedError
        protocol = super()._protocol_factory()
        self._protocols.add(protocol)
        return protocol

    def stop(self) -> None:
        self._stopped = True
        with suppress(RuntimeError):
            self.close()
        self._drop()
        # A connection that was just accepted has no transport yet.
        asyncio.get_running_loop().call_soon(self._drop)

    def _drop(self) -> None:
        for protocol in self._protocols:
            with suppress(AttributeError):
                protocol.connection._transport.abort()


@asynccontextmanager
async def serve(path: str, *handlers: Any) -> AsyncIterator[None]:
    """Listens on `path`. On leaving, drops every connection and removes the socket."""
    server = _Server(*handlers)
    try:
        await server.start(path=path)
        yield
    finally:
        server.stop()
        with suppress(OSError):
            os.unlink(path)


@asynccontextmanager
async def connect(path: str) -> AsyncIterator[Channel]:
    channel = Channel(path=path)
    try:
        yield channel
    finally:
        channel.close()


async def call(path: str, request: Callable[[Channel], Coroutine[Any, Any, T]], seconds: float) -> T:
    """One call on a connection of its own. Raises one of CALL_ERRORS.

    It runs in its own task, because grpclib reports a lost connection by cancelling the task that it is in, and then
    takes any cancellation that arrives meanwhile for its own.
    """
    async with connect(path) as channel:
        task = asyncio.create_task(request(channel))
        # Marks a late error as seen.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        try:
            if not (await asyncio.wait([task], timeout=seconds))[0]:
                raise TimeoutError
            if task.cancelled():
                raise StreamTerminatedError("connection lost")
            return task.result()
        except CALL_ERRORS:
            raise
        except Exception as error:
            # grpclib raises AttributeError where the peer hangs up as it connects, and a bad reply can raise anything.
            raise ProtocolError(f"the connection broke ({error!r})") from None
        finally:
            task.cancel()


def explain(error: Exception) -> str:
    if isinstance(error, GRPCError):
        return f"{error.status.name}: {error.message}"
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return (isinstance(error, OSError) and error.strerror) or str(error)


def signature(path: str) -> tuple[int, int, int] | None:
    """Changes when the file is replaced or written. None where it is absent."""
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_ino, info.st_mtime_ns, info.st_size
