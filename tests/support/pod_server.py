"""The stand-in API server, with pods that can be listed, watched, deleted and annotated, and further Nodes."""

import copy
import json
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from tests.support.apiserver import ApiServer


class PodServer(ApiServer):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = type("Handler", (_Watching, self.RequestHandlerClass), {})
        # By name, and every event so far. A resourceVersion is a count of events.
        self.pods, self.history = {}, []
        # Each DELETE and PATCH that was asked for, as (verb, name).
        self.writes = []
        # Faults to switch on: the status for all writes to a pod, by name; for reads; and watches that say nothing.
        self.refusals, self.unreadable, self.silent = {}, None, False
        # By name: the further Nodes, and the status for a list of them. By path: volumes, and claims on them.
        self.others, self.nodes_unreadable, self.volumes = {}, None, {}
        self.node_lists, self.budgets, self.taint_rules = 0, [], []
        # Who each list of pods was asked for as, and the node that each was of. That is empty for all nodes.
        self.impersonated, self.pod_lists = [], []

    def offer(self, name, amounts, labels=None, ready=True, annotations=None, **spec):
        """Adds or replaces a further Node."""
        counts = {resource: str(count) for resource, count in amounts.items()}
        status = {"capacity": counts, "allocatable": counts, "conditions": [{"type": "Ready", "status": str(ready)}]}
        with self.changed:
            metadata = {"name": name, "uid": f"uid-of-{name}", "labels": labels or {}, "annotations": annotations or {}}
            self.others[name] = {"metadata": metadata, "spec": spec, "status": status}
            self.changed.notify_all()

    def put(self, *pods):
        for pod in pods:
            self._record("MODIFIED" if pod["metadata"]["name"] in self.pods else "ADDED", pod)

    def set(self, **faults):
        with self.changed:
            vars(self).update(faults)
            self.changed.notify_all()

    def close(self):
        self.set(unreadable=503)
        super().close()

    def answer(self, verb, path, query, body):
        if path == "/api/v1/pods":
            if self.unreadable:
                return self.unreadable, {"message": "as the test asked"}
            node = query["fieldSelector"][0].partition("spec.nodeName=")[2]
            items = [pod for pod in self.pods.values() if node in ("", pod["spec"]["nodeName"])]
            self.pod_lists.append(node)
            return 200, _page(items, query, version=len(self.history))
        if path == "/api/v1/nodes":
            if self.nodes_unreadable:
                return self.nodes_unreadable, {"message": "as the test asked"}
            if "watch" in query:
                self.changed.wait(1)
                return 200, {"type": "MODIFIED", "object": {}}
            self.node_lists += 1
            return 200, _page(list(self.others.values()), query, version=1)
        if path.endswith("/poddisruptionbudgets"):
            return 200, {"items": self.budgets}
        if path == "/apis/resource.k8s.io/v1beta2/devicetaintrules":
            return 200, {"items": self.taint_rules}
        if path in self.volumes:
            return 200, self.volumes[path]
        if "/pods/" in path:
            return self._write(verb, path.rpartition("/")[2], body)
        return super().answer(verb, path, query, body)

    def _write(self, verb, name, body):
        self.writes.append((verb, name))
        if status := self.refusals.get(name) or (name not in self.pods and 404):
            return status, {"message": "as the test asked"}
        pod = self.pods[name]
        given = body["preconditions"] if verb == "delete" else {"uid": body["metadata"]["uid"]}
        if any(pod["metadata"][key] != value for key, value in given.items()):
            return 409, {"message": "precondition failed"}
        if verb == "patch":
            pod["metadata"].setdefault("annotations", {}).update(body["metadata"]["annotations"])
        self._record("DELETED" if verb == "delete" else "MODIFIED", pod)
        return 200, pod

    def _record(self, kind, pod):
        with self.changed:
            pod = copy.deepcopy(pod)
            pod["metadata"]["resourceVersion"] = str(len(self.history) + 1)
            self.history.append(json.dumps({"type": kind, "object": pod}).encode() + b"\n")
            self.pods[pod["metadata"]["name"]] = pod
            if kind == "DELETED":
                del self.pods[pod["metadata"]["name"]]
            self.changed.notify_all()


def _page(items, query, version):
    start = int(query.get("continue", ["0"])[0])
    end = start + int(query.get("limit", [len(items)])[0])
    metadata = {"resourceVersion": str(version), "continue": str(end) if end < len(items) else ""}
    return {"metadata": metadata, "items": items[start:end]}


class _Watching:
    """Streams the events of every node's pods, so that the agent's own check of the node is put to the test."""

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        query = parse_qs(url.query)
        if url.path == "/api/v1/pods":
            server.impersonated.append(self.headers["Impersonate-User"])
        if url.path != "/api/v1/pods" or "watch" not in query:
            return super().do_GET()
        sent = int(query["resourceVersion"][0])
        with suppress(OSError):
            self.send_response(200)
            self.end_headers()
            while not server.unreadable:
                with server.changed:
                    news = [] if server.silent else server.history[sent:]
                    if not news:
                        server.changed.wait(1)
                self.wfile.write(b"".join(news))
                sent += len(news)
        return None
