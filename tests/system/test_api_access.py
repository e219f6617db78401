"""The agent reaches the API server with each kubeconfig that kubectl would. All on loopback."""

import base64
import json
import select
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.apiserver import ApiServer
from tests.support.needs import need
from tests.support.node import paths
from tests.support.waiting import until


class TlsServer(ApiServer):
    tls = None

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True), address

    def present(self, certificate):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self.tls = tls


class Tunnel(BaseHTTPRequestHandler):
    """A proxy that wants a password, and leads to the stand-in whatever it is asked for."""

    def do_CONNECT(self):
        allowed = self.headers["Proxy-Authorization"] == "Basic " + base64.b64encode(b"me:right").decode()
        self.send_response(200 if allowed else 407)
        self.end_headers()
        if not allowed:
            return
        with socket.create_connection(self.server.target) as far, suppress(OSError):
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def log_message(self, *args):
        pass


@pytest.fixture
def api(node):
    need(shutil.which("openssl"), "openssl")
    node.mknod("/dev/thing")
    server = TlsServer()
    yield server
    server.close()


@pytest.fixture
def proxy(api):
    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as server:
        server.target = api.server_address
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def issue(node, name, by=None, to=None):
    """A certificate: a server's if `to` names it, and else an authority's."""
    path = node.dir / f"{name}.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-out", path, "-keyout", path.with_suffix(".key")]
    if by:
        command += ["-CA", by, "-CAkey", by.with_suffix(".key")]
    if to:
        command += ["-addext", f"subjectAltName={to}"]
    subprocess.run(command, check=True, capture_output=True)
    return path


def start(node, api, authority, more=None):
    path = api.kubeconfig(node.dir / "kubeconfig")
    config = json.loads(path.read_text())
    cluster = {"server": f"https://127.0.0.1:{api.server_port}", "certificate-authority": str(authority)}
    config["clusters"][0]["cluster"] = cluster | (more or {})
    path.write_text(json.dumps(config))
    node.start("--node-labels", "--node-name=pi", "--kubeconfig", path, paths("thing", "/dev/thing"))


def labelled(api):
    until(lambda: api.node["labels"] == {"devic.es/thing": "true"})


def test_a_replaced_authority_is_read_again(node, api):
    trusted, new = issue(node, "old"), issue(node, "new")
    api.present(issue(node, "server", new, "IP:127.0.0.1"))
    start(node, api, trusted)
    node.warned("certificate verify failed")
    assert api.calls == []
    shutil.copy(new, trusted)
    labelled(api)


def test_an_intermediate_is_enough_to_trust(node, api):
    intermediate = issue(node, "intermediate", issue(node, "root"))
    api.present(issue(node, "server", intermediate, "IP:127.0.0.1"))
    start(node, api, intermediate)
    labelled(api)


def test_tls_server_name_is_the_name_that_is_checked(node, api):
    root = issue(node, "root")
    api.present(issue(node, "server", root, "DNS:other"))
    start(node, api, root, {"tls-server-name": "kubernetes"})
    node.warned("not valid for 'kubernetes'")
    api.present(issue(node, "server", root, "DNS:kubernetes"))
    labelled(api)


def test_proxy_url_is_used_and_its_password_is_never_shown(node, api, proxy):
    root = issue(node, "root")
    api.present(issue(node, "server", root, "IP:127.0.0.1"))
    start(node, api, root, {"proxy-url": f"http://me:wrong@{proxy}"})
    assert "wrong" not in node.warned("the proxy answers 407") + node.log()
    assert api.calls == []
    kubeconfig = node.dir / "kubeconfig"
    kubeconfig.write_text(kubeconfig.read_text().replace(":wrong@", ":right@"))
    labelled(api)


@pytest.mark.parametrize("url", ["socks5://me:secret@127.0.0.1:1", "http://me:secret@127.0.0.1:port"])
def test_a_proxy_that_cannot_be_used_is_explained(node, api, url):
    start(node, api, issue(node, "root"), {"proxy-url": url})
    assert "secret" not in node.warned("proxy-url must be like")
