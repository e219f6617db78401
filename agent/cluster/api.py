"""A thin client for the API server. The full ones cost 12 to 55 MiB."""

import asyncio
import json
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import aiofiles
import aiohttp
import msgspec
from aiohttp.abc import ResolveResult
from msgspec import Struct

from ..runtime.threads import aside
from .kubeconfig import Access, from_file, from_service_account

Json = dict[str, Any]
T = TypeVar("T")


class ApiError(Exception):
    def __init__(
        self, text: str, status: int | None = None, retry_after: float = 0, details: Json | None = None
    ) -> None:
        """`status` is None where the server gave no answer. `details` are those of the Status that it answered."""
        super().__init__(text)
        self.status, self.retry_after, self.details = status, retry_after, details or {}


class _Status(Struct):
    code: int | None = None
    message: str = ""
    details: Json | None = None


class _Event(Struct):
    type: str
    object: msgspec.Raw


class Api:
    """Every failure, a bad kubeconfig included, is an ApiError from the request that met it.

    Only the exchange with the server is guarded, and never a caller's code, so a bug does not pass for an outage.
    """

    def __init__(self, session: aiohttp.ClientSession, kubeconfig: str, user: str = "") -> None:
        self._session, self._kubeconfig, self._user = session, kubeconfig, user
        self._access: Access | None = None
        self._server = ""

    def as_node(self, name: str) -> "Api":
        """Returns a client that makes each request in the name of that node's kubelet."""
        return Api(self._session, self._kubeconfig, f"system:node:{name}")

    async def request(self, method: str, path: str, body: Json | None = None) -> Json:
        """A PATCH is a merge patch."""
        response = await self._send(method, path, body)
        with self._guarded():
            answer: Json = await response.json()
        return answer

    async def read(self, path: str, kind: type[T]) -> T:
        """Makes a GET, and keeps only the fields of `kind`."""
        response = await self._send("GET", path)
        with self._guarded():
            return msgspec.json.decode(await response.read(), type=kind)

    @asynccontextmanager
    async def watch(self, query: str, kind: type[T], seconds: int) -> AsyncIterator[AsyncIterator[tuple[str, T]]]:
        """Gives each event's type and object, for a list's path and query. The server ends it after `seconds`."""
        response = await self._send("GET", f"{query}&watch=1&timeoutSeconds={seconds}", seconds=seconds + 10)
        async with response, aclosing(self._events(response, kind)) as events:
            yield events

    async def _events(self, response: aiohttp.ClientResponse, kind: type[T]) -> AsyncGenerator[tuple[str, T], None]:
        # aiohttp's own reader refuses a line as long as a large pod.
        rest = b""
        while True:
            with self._guarded():
                chunk = await response.content.readany()
            if not chunk:
                return
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                with self._guarded():
                    event = _decode_event(line, kind)
                yield event

    async def _send(
        self, method: str, path: str, body: Json | None = None, seconds: float = 10
    ) -> aiohttp.ClientResponse:
        """The connection is free again once the response has been read to its end, or closed."""
        access = self._access = self._access or _load(self._kubeconfig)
        self._server = access.server
        data = None if body is None else json.dumps(body)
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        if self._user:
            headers["Impersonate-User"] = self._user
        with self._guarded():
            if token := await _token(access, seconds):
                headers["Authorization"] = f"Bearer {token}"
            response = await self._session.request(
                method,
                access.server + path,
                data=data,
                headers=headers,
                ssl=access.tls,
                server_hostname=access.tls_name,
                proxy=access.proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds),
            )
            if response.status == 401:
                # The certificate in a kubeconfig may have been renewed.
                self._access = None
            if response.status >= 300:
                raise await _refusal(response)
        return response

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Turns a failure of the network, or an answer that cannot be decoded, into an ApiError."""
        try:
            yield
        except (aiohttp.ClientError, OSError, ValueError, msgspec.DecodeError) as error:
            # The cluster's authority may have been replaced, so the next request reads it again.
            self._access = None
            raise ApiError(f"cannot reach the API server at {self._server}: {_explain(error)}") from None


def node_status_path(node: str) -> str:
    return f"/api/v1/nodes/{quote(node, safe='')}/status"


@asynccontextmanager
async def connect(kubeconfig: str) -> AsyncIterator[Api]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(resolver=_Resolver())) as session:
        yield Api(session, kubeconfig)


class _Resolver(aiohttp.ThreadedResolver):
    """aiohttp's own raises RuntimeError where the limit on processes allows no thread."""

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        found = await aside(lambda: socket.getaddrinfo(host, port, family, socket.SOCK_STREAM, 0, socket.AI_ADDRCONFIG))
        results = []
        for kind, _, proto, _, address in found:
            # It asks nobody, and adds the interface to a link-local address.
            ip, _ = socket.getnameinfo(address, socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)
            results.append(ResolveResult(hostname=host, host=ip, port=port, family=kind, proto=proto, flags=0))
        return results


def _decode_event(line: bytes, kind: type[T]) -> tuple[str, T]:
    event = msgspec.json.decode(line, type=_Event)
    if event.type == "ERROR":
        status = msgspec.json.decode(event.object, type=_Status)
        raise ApiError(f"the API server ends the watch: {status.message}", status.code)
    return event.type, msgspec.json.decode(event.object, type=kind)


async def _token(access: Access, seconds: float) -> str | None:
    if not access.token_file:
        return access.token
    # The kubelet replaces a pod's token before it expires.
    try:
        async with asyncio.timeout(seconds), aiofiles.open(access.token_file) as file:
            return (await file.read()).strip()
    except RuntimeError:
        raise OSError("no thread to read the token; raise the agent's limit on processes") from None


def _explain(error: Exception) -> str:
    # Its own text has the proxy's URL, with any password.
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answers {error.status}: {error.message}"
    return str(error) or "timed out"


async def _refusal(response: aiohttp.ClientResponse) -> ApiError:
    text = await response.text(errors="replace")
    try:
        status = msgspec.json.decode(text, type=_Status)
    except msgspec.DecodeError:
        status = _Status()
    wait = response.headers.get("Retry-After", "")
    text = f"the API server answers {response.status}: {status.message or text[:200].strip()}"
    return ApiError(text, response.status, int(wait) if wait.isdigit() else 0, status.details)


def _load(kubeconfig: str) -> Access:
    try:
        return from_file(Path(kubeconfig)) if kubeconfig else from_service_account()
    except (OSError, ValueError) as error:
        if kubeconfig:
            raise ApiError(f"cannot use the kubeconfig {kubeconfig}: {error}") from None
        text = f"no service account to reach the API server ({error}); mount one, or pass --kubeconfig"
        raise ApiError(text) from None
