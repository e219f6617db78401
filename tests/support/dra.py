"""The scheduler's and the kubelet's part under DRA, for an agent on a scratch node."""

import json

from tests.support.apiserver import ApiServer
from tests.support.kubelet import grpc
from tests.support.node import matching, paths
from tests.support.protobuf import pack, text, unpack
from tests.support.waiting import until

DRA = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/"


class Rig:
    def __init__(self, node, api=None):
        self.node, self.api, self.channel = node, api or ApiServer(), None
        self.cdi, self.home = node.dir / "cdi", node.kubelet.root / "plugins/devic.es"
        self.registry, self.socket = node.kubelet.root / "plugins_registry", None
        self.registry.mkdir()
        kubeconfig = self.api.kubeconfig(node.dir / "kubeconfig")
        self.flags = ("--api=dra", "--node-name=n1", "--kubeconfig", kubeconfig, "--cdi-dir", self.cdi)

    def start(self, *args, devices=None):
        self.node.start(*self.flags, *args)
        self.register()
        return None if devices is None else self.offered(devices)

    def register(self, error=""):
        (self.socket,) = until(lambda: set(self.registry.iterdir()) - {self.socket})
        self.hang_up()
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.initial_reconnect_backoff_ms", 20)]
        self.channel = grpc.insecure_channel(f"unix:{self.socket}", options)
        info = self.call("/pluginregistration.Registration/GetInfo")
        self.call("/pluginregistration.Registration/NotifyRegistrationStatus", (1, int(not error)), (2, error))
        return info

    def hang_up(self):
        if self.channel:
            self.channel.close()

    def close(self):
        self.hang_up()
        if self.node.agent:
            self.node.agent.terminate()
        self.api.close()

    def call(self, method, *fields):
        return unpack(self.channel.unary_unary(method)(pack(*fields), timeout=20, wait_for_ready=True))

    def offered(self, count):
        until(lambda: len(self.api.devices()) == count)
        return self.api.devices()

    def allocate(self, name, *devices, requests=None, extended=False, class_name="", **more):
        """As the scheduler would. The claim's UID is uid-NAME, and its pod has its name."""
        requests = requests or ["r"] * len(devices)
        results = [
            {"request": request, "driver": "devic.es", "pool": device["pool"], "device": device["name"], **more}
            for request, device in zip(requests, devices, strict=True)
        ]
        results.append({"request": "nic", "driver": "example.com", "pool": "n1", "device": "eth1"})
        notes = {"resource.kubernetes.io/extended-resource-claim": "true"} if extended else {}
        self.api.claims[name] = {
            "metadata": {"namespace": "media", "name": name, "uid": f"uid-{name}", "annotations": notes},
            "spec": {"devices": {"requests": [{"name": requests[0], "exactly": {"deviceClassName": class_name}}]}},
            "status": {
                "allocation": {"devices": {"results": results}},
                "reservedFor": [{"resource": "pods", "name": name, "uid": f"pod-{name}"}],
            },
        }

    def _each(self, method, names):
        claims = [(1, pack((1, "media"), (2, f"uid-{name}"), (3, name))) for name in names]
        entries = {text(entry, 1): entry[2] for entry in map(unpack, self.call(DRA + method, *claims)[1])}
        return [unpack(b"".join(entries[f"uid-{name}"])) for name in names]

    def prepare(self, *names):
        """For each claim its error, or else each device's fields by number."""
        return [
            text(answer, 2) or [{n: text(device, n) for n in list(device)} for device in map(unpack, answer[1])]
            for answer in self._each("NodePrepareResources", names)
        ]

    def unprepare(self, *names):
        return [text(answer, 1) for answer in self._each("NodeUnprepareResources", names)]

    def edits(self, name):
        """By request, with env as a map. Empty where the claim has no spec."""
        try:
            spec = json.loads((self.cdi / f"dra.devic.es_uid-{name}.json").read_text())
        except FileNotFoundError:
            return {}
        found = {each["name"].removeprefix(f"claim-uid-{name}-"): each["containerEdits"] for each in spec["devices"]}
        return {key: each | {"env": dict(pair.split("=", 1) for pair in each["env"])} for key, each in found.items()}

    def nodes(self, name, request="r"):
        nodes = self.edits(name).get(request, {}).get("deviceNodes", [])
        return {node["path"]: (node["major"], node["minor"]) for node in nodes}

    def warnings(self):
        return "\n".join(self.node.status()["warnings"])


THING = paths("thing", "/dev/thing*", count=2)
STICK = matching("stick", subsystem="tty")
