"""The stand-in API server, with a Node whose watch stays open as a real one's does."""

import json
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from tests.support.pod_server import PodServer

NODE = "pi"


class OneNodeApi(PodServer):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = type("Handler", (_WatchingTheNode, self.RequestHandlerClass), {})
        self.amounts, self.node_events = {"capacity": {}, "allocatable": {}}, []

    def own_node(self):
        status = self.amounts | {"conditions": [{"type": "Ready", "status": "True"}]}
        return {"metadata": self.node | {"name": NODE, "uid": f"uid-of-{NODE}"}, "spec": {}, "status": status}

    def answer(self, verb, path, query, body):
        if path == "/api/v1/nodes":
            return 200, {"metadata": {"resourceVersion": str(len(self.node_events))}, "items": [self.own_node()]}
        if path != f"/api/v1/nodes/{NODE}/status":
            return super().answer(verb, path, query, body)
        if verb == "patch":
            for key, before in self.amounts.items():
                patched = before | body["status"].get(key, {})
                self.amounts[key] = {name: amount for name, amount in patched.items() if amount is not None}
            self.node_events.append(json.dumps({"type": "MODIFIED", "object": self.own_node()}).encode() + b"\n")
            self.changed.notify_all()
        return 200, self.own_node()


class _WatchingTheNode:
    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        query = parse_qs(url.query)
        if url.path != "/api/v1/nodes" or "watch" not in query:
            return super().do_GET()
        sent = int(query["resourceVersion"][0])
        with suppress(OSError):
            self.send_response(200)
            self.end_headers()
            while not server.unreadable:
                with server.changed:
                    if not (news := server.node_events[sent:]):
                        server.changed.wait(1)
                self.wfile.write(b"".join(news))
                sent += len(news)
        return None
