"""A loopback stand-in for the API server, with what the agent uses: slices, claims, Events and its Node."""

import itertools
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

SLICES = "/apis/resource.k8s.io/v1/resourceslices"


class ApiServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.slices, self.claims, self.calls = {}, {}, []
        # Events by path, and the metadata that every Node has.
        self.events, self.node = {}, {"labels": {}, "annotations": {}, "resourceVersion": "1"}
        # Faults to switch on. `failures` maps a verb to the statuses of its next answers; 0 drops the connection.
        self.failures, self.refused_pool = {}, None
        self.has_dra = self.consumable = True
        self.kubelet_version = "v1.34.3"
        self.runtime_version = "containerd://2.1.4"
        self.version, self.changed, self._numbers, self._closed = 1, threading.Condition(), itertools.count(), False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def kubeconfig(self, path):
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}],
        }
        path.write_text(json.dumps(config))
        return path

    def specs(self):
        with self.changed:
            return [each["spec"] for each in self.slices.values()]

    def devices(self):
        return [device | {"pool": spec["pool"]["name"]} for spec in self.specs() for device in spec["devices"]]

    def wipe(self):
        with self.changed:
            self.slices.clear()
            self._advance()

    def close(self):
        with self.changed:
            self._closed = True
            self.changed.notify_all()
        self.shutdown()
        self.server_close()

    def answer(self, verb, path, query, body):
        self.calls.append(verb)
        name = path.rpartition("/")[2]
        if self.failures.get(verb):
            status = self.failures[verb].pop(0)
            refusal = {"code": status, "message": "as the test asked"}
            return (
                (200, {"type": "ERROR", "object": refusal}) if (verb, status) == ("watch", 410) else (status, refusal)
            )
        if path.startswith("/api/v1/nodes/"):
            return self._node(verb, name, body)
        if path.startswith("/api/v1/namespaces/") and "events" in path.split("/"):
            return self._events(verb, path, body)
        if self.has_dra and path.startswith(SLICES):
            return self._slices(verb, name, query, body)
        return (200, self.claims[name]) if name in self.claims else (404, {"message": f"{name} not found"})

    def edit_node(self, **parts):
        """A merge patch of `labels` or `annotations`."""
        with self.changed:
            for part, patch in parts.items():
                self.node[part] = {key: value for key, value in (self.node[part] | patch).items() if value is not None}
            self.node["resourceVersion"] = str(int(self.node["resourceVersion"]) + 1)

    def _node(self, verb, name, body):
        if verb == "patch" and (metadata := body.get("metadata")):
            if metadata.pop("resourceVersion", None) not in (None, self.node["resourceVersion"]):
                return 409, {"message": "the object has been modified"}
            self.edit_node(**metadata)
        status = {"nodeInfo": {"kubeletVersion": self.kubelet_version, "containerRuntimeVersion": self.runtime_version}}
        return 200, {"metadata": {"name": name, "uid": f"uid-of-{name}", **self.node}, "status": status}

    def _events(self, verb, path, body):
        if verb == "post":
            path += "/" + body["metadata"]["name"]
            if path in self.events:
                return 409, {"message": "it already exists"}
        elif path not in self.events:
            return 404, {"message": "there is no such event"}
        self.events[path] = self.events.get(path, {}) | body
        return 200, self.events[path]

    def _slices(self, verb, name, query, body):
        if verb == "list":
            return 200, {"metadata": {"resourceVersion": str(self.version)}, "items": list(self.slices.values())}
        if verb == "watch":
            self.changed.wait_for(lambda: self._closed or self.version > int(query["resourceVersion"][0]))
            return 200, {"type": "MODIFIED", "object": {}}
        if verb != "post" and name not in self.slices:
            return 404, {"message": f"{name} not found"}
        if verb == "delete":
            self._advance()
            return 200, self.slices.pop(name)
        if self.refused_pool and self.refused_pool in body["spec"]["pool"]["name"]:
            return 422, {"message": "this pool is invalid"}
        metadata = body["metadata"]
        if verb == "post":
            name = f"{metadata['generateName']}{next(self._numbers)}"
        old = self.slices.get(name, {"metadata": {"generation": 0}})["metadata"]
        if metadata.get("resourceVersion") != old.get("resourceVersion"):
            return 409, {"message": "the object has been modified"}
        for device in () if self.consumable else body["spec"]["devices"]:
            device.pop("allowMultipleAllocations", None)
        self._advance()
        metadata |= {
            "name": name,
            "uid": name,
            "generation": old["generation"] + 1,
            "resourceVersion": str(self.version),
        }
        self.slices[name] = body
        return 200, body

    def _advance(self):
        self.version += 1
        self.changed.notify_all()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query, verb = parse_qs(url.query), self.command.lower()
        if verb == "get" and url.path == SLICES:
            verb = "watch" if "watch" in query else "list"
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        with self.server.changed:
            status, answer = self.server.answer(verb, url.path, query, body)
            data = json.dumps(answer).encode() + b"\n"
        if not status:
            return
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            if status == 429:
                self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(data)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *args):
        pass
