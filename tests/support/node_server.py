"""The stand-in API server with a Node that can be watched, and a config that goes by its labels."""

import json

from tests.support.apiserver import ApiServer
from tests.support.node import matching

STICK = matching("stick", subsystem="tty") | {"nodes": {"labels": {"size": "big"}}}


class NodeServer(ApiServer):
    """Also lists and watches its one Node, n1."""

    # While set, every request for the Node gets this status.
    refusal = None

    def label(self, **labels):
        with self.changed:
            self.edit_node(labels=labels)
            self.changed.notify_all()

    def refuse(self, status):
        self.refusal = status
        self.label()

    def answer(self, verb, path, query, body):
        if path != "/api/v1/nodes":
            return super().answer(verb, path, query, body)
        self.calls.append("watch node" if "watch" in query else "list node")
        if self.refusal:
            return self.refusal, {"message": "as the test asked"}
        if "watch" in query:
            self.changed.wait_for(lambda: self._closed or [self.node["resourceVersion"]] != query["resourceVersion"])
            return 200, {"type": "MODIFIED", "object": {}}
        items = [{"metadata": self.node}] if query["fieldSelector"] == ["metadata.name=n1"] else []
        return 200, {"metadata": {"resourceVersion": self.node["resourceVersion"]}, "items": items}


def write(node, *devices):
    (node.bin / "new").write_text(json.dumps({"devices": devices}))
    (node.bin / "new").rename(node.bin / "config.yaml")
