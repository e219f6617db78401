"""--publish-capacity against a stand-in API server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.node import paths
from tests.support.waiting import until


class Handler(BaseHTTPRequestHandler):
    def do_PATCH(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        allowed = self.headers["Authorization"] == f"Bearer {self.server.token}"
        if allowed:
            self.server.patches.append((self.path, self.headers["Content-Type"], body))
        self.send_response(200 if allowed else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"message": "who are you"}')

    def log_message(self, *args):
        pass


@pytest.fixture
def api(node):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.token, server.patches = "first", []
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        kubeconfig = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "u", "user": {"tokenFile": "token"}}],
        }
        (node.dir / "kubeconfig").write_text(json.dumps(kubeconfig))
        (node.dir / "token").write_text("first\n")
        flags = ["--publish-capacity", "--node-name=pi", "--kubeconfig", node.dir / "kubeconfig"]
        node.start(*flags, paths("stick", "/dev/ttyUSB*"))
        try:
            until(lambda: server.patches)
            yield server
        finally:
            server.shutdown()


def published(count):
    amounts = {"devic.es/stick": str(count)}
    body = {"status": {"capacity": amounts, "allocatable": amounts}}
    return "/api/v1/nodes/pi/status", "application/merge-patch+json", body


def test_refusal_changes_nothing_else_and_a_rotated_token_is_used(node, api):
    api.token = "second"
    node.mknod("/dev/ttyUSB0")
    node.offers(stick=1)
    until(lambda: "401: who are you" in "".join(node.status()["warnings"]))
    (node.dir / "token").write_text("second")
    until(lambda: api.patches[-1] == published(1))
    until(lambda: not node.status()["warnings"])


def test_nothing_is_published_before_the_kubelet_has_it(node, api):
    node.kubelet.garbage = node.kubelet.checkpoint.read_text()
    node.mknod("/dev/ttyUSB0")
    node.offers(stick=1)
    node.kubelet.garbage = None
    node.mknod("/dev/ttyUSB1")
    until(lambda: api.patches[-1] == published(2))
    assert published(1) not in api.patches


def test_a_name_that_is_only_held_is_left_to_the_kubelet(node, api):
    """The chart's policy knows only the names in the config, and refuses a whole patch for one other."""
    node.mknod("/dev/ttyUSB0")
    node.offers(stick=1)
    node.kubelet.admit("a", "devic.es/stick")
    node.kill()
    api.patches.clear()
    node.start(
        "--publish-capacity", "--node-name=pi", "--kubeconfig", node.dir / "kubeconfig", paths("new", "/dev/new")
    )
    until(lambda: node.kubelet.healthy("devic.es/stick"))
    node.mknod("/dev/new")
    until(lambda: any(body["status"]["capacity"].get("devic.es/new") == "1" for _, _, body in api.patches))
    assert {name for _, _, body in api.patches for name in body["status"]["capacity"]} == {"devic.es/new"}
