"""Where the API server is and who we are to it: from a kubeconfig, or else from the pod's service account.

Both functions raise OSError or ValueError. No message quotes the file, which holds secrets.
"""

import base64
import os
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
import yaml
from msgspec import Struct, field

T = TypeVar("T")
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Access(Struct):
    server: str
    tls: ssl.SSLContext
    token: str | None = None
    token_file: str | None = None
    # The name in the server's certificate, where that is not the one in `server`.
    tls_name: str | None = None
    proxy: str | None = None


class _File(Struct, rename="kebab"):
    current_context: str
    contexts: list[dict[str, Any]]
    clusters: list[dict[str, Any]]
    users: list[dict[str, Any]] | None = None


class _Context(Struct):
    cluster: str
    user: str | None = None


class _Cluster(Struct, rename="kebab"):
    server: str
    certificate_authority: str | None = None
    certificate_authority_data: str | None = None
    insecure_skip_tls_verify: bool | None = None
    tls_server_name: str | None = None
    proxy_url: str | None = None


class _User(Struct, rename="kebab"):
    token: str | None = None
    token_file: str | None = field(default=None, name="tokenFile")
    client_certificate: str | None = None
    client_certificate_data: str | None = None
    client_key: str | None = None
    client_key_data: str | None = None
    exec: object = None
    auth_provider: object = None


def from_service_account() -> Access:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not host or not port:
        raise ValueError("KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is missing")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Access(server, _trusting(file=f"{_ACCOUNT}/ca.crt"), token_file=f"{_ACCOUNT}/token")


def from_file(path: Path) -> Access:
    def pem(data: str | None, file: str | None) -> bytes:
        if data:
            return base64.b64decode(data)
        return (path.parent / file).read_bytes() if file else b""

    try:
        config = msgspec.convert(yaml.safe_load(path.read_bytes()), _File)
    except yaml.YAMLError:
        raise ValueError("it is not YAML") from None
    context = _named(config.contexts, "context", config.current_context, _Context)
    cluster = _named(config.clusters, "cluster", context.cluster, _Cluster)
    user = _named(config.users or [], "user", context.user, _User) if context.user else _User()
    if user.exec or user.auth_provider:
        raise ValueError("credential plugins are not supported; use a token or a client certificate")
    tls = _trusting(data=pem(cluster.certificate_authority_data, cluster.certificate_authority).decode() or None)
    if cluster.insecure_skip_tls_verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if certificate := pem(user.client_certificate_data, user.client_certificate):
        # ssl reads keys only from files, and this one never reaches a disk.
        with open(os.memfd_create("client"), "wb", buffering=0) as file:
            file.write(certificate + b"\n" + pem(user.client_key_data, user.client_key))
            tls.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    token_file = str(path.parent / user.token_file) if user.token_file else None
    tls_name = cluster.tls_server_name if cluster.server.startswith("https:") else None
    proxy = _checked_proxy(cluster.proxy_url) if cluster.proxy_url else None
    return Access(cluster.server.rstrip("/"), tls, user.token, token_file, tls_name or None, proxy)


def _named(entries: list[dict[str, Any]], key: str, name: str, kind: type[T]) -> T:
    for entry in reversed(entries):
        if entry.get("name") == name:
            return msgspec.convert(entry.get(key) or {}, kind)
    raise ValueError(f"the {key} {name!r} is missing")


def _trusting(file: str | None = None, data: str | None = None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=file, cadata=data)
    # Python 3.13 would refuse the authorities of older clusters, which lack an extension that Go does not ask for.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Like Go, trust each certificate in the file, also an intermediate whose root is not there.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _checked_proxy(text: str) -> str:
    with suppress(ValueError):
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return text
    raise ValueError("proxy-url must be like http://HOST:PORT or https://HOST:PORT; SOCKS is not supported")
