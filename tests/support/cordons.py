"""A Node with one stick to cordon, the API server for it, and a user who runs the commands."""

import sys

import pytest

from tests.support import writing_kubectl
from tests.support.laptop import Cluster
from tests.support.node_server import NodeServer

NAME = "devic.es/stick"
AGENT_POD = {
    "metadata": {"name": "agent", "namespace": "agents"},
    "spec": {"nodeName": "n1"},
    "status": {"phase": "Running"},
}


class Api(NodeServer):
    """Also has the agent's pod, and the pods that can be evicted."""

    def __init__(self, host):
        super().__init__()
        self.host, self.pods, self.evictions, self.eviction_status = host, {}, [], 201
        # Whether the pod goes although its eviction is refused, and the refusal's text.
        self.pod_goes, self.eviction_message = False, "as the test asked"
        self.flags = ("--node-name=n1", "--kubeconfig", self.kubeconfig(host.dir / "cordon.kubeconfig"))

    def annotate(self, annotations):
        with self.changed:
            self.edit_node(annotations=annotations)
            self.changed.notify_all()

    def marks(self):
        return sorted(key.partition(".")[0] for key in self.node["annotations"] if key != "device-agent/labels")

    def run_pod(self, name, kind="ReplicaSet", **spec):
        self.host.kubelet.admit(name, NAME)
        owners = [{"kind": kind, "controller": True}] if kind else []
        metadata = {"name": name, "namespace": "default", "uid": f"uid-{name}", "ownerReferences": owners}
        self.pods[name] = {"metadata": metadata, "spec": spec, "status": {"phase": "Running"}}

    def answer(self, verb, path, query, body):
        if path.endswith("/proxy/devices"):
            return (200, self.host.status()) if self.host.agent.poll() is None else (503, {"message": "it is down"})
        if path == "/api/v1/nodes/n1" and verb == "get":
            allocatable = {NAME: str(len(self.host.kubelet.healthy(NAME)))}
            return 200, {"metadata": {"name": "n1", "uid": "n1", **self.node}, "status": {"allocatable": allocatable}}
        if path == "/api/v1/pods":
            return 200, {"items": [AGENT_POD] if "labelSelector" in query else list(self.pods.values())}
        if path == "/api/v1/nodes" and not query:
            return 200, {"items": [{"metadata": {"name": "n1"}}]}
        if path.startswith("/api/v1/namespaces/default/pods/") and verb == "get":
            return 200, self.pods[path.rpartition("/")[2]]
        if path.endswith("/events") and verb == "get":
            return 200, {"items": []}
        if path.endswith("/eviction"):
            self.evictions.append(body | {"listed": self.host.kubelet.healthy(NAME)})
            if self.eviction_status == 201 or self.pod_goes:
                self.host.kubelet.finished.add(self.pods.pop(body["metadata"]["name"])["metadata"]["name"])
            return self.eviction_status, {"message": self.eviction_message}
        answer = super().answer(verb, path, query, body)
        if verb == "patch":
            self.changed.notify_all()
        return answer


@pytest.fixture
def api(node):
    node.plug("1-2", "10c4:ea60", 5, 0, serial="A", product="Zigbee")
    server = Api(node)
    yield server
    server.close()


@pytest.fixture
def user(node, api):
    user = Cluster(node)
    node.program("kubectl", f'exec {sys.executable} {writing_kubectl.__file__} {api.server_port} "$@"')
    return user


def start(node, api, *arguments, **free):
    node.start(*api.flags, "--cordons", *arguments)
    node.offers(**free)
