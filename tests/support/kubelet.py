"""A stand-in kubelet on grpcio, which shares no code with the agent's grpclib.

It keeps the real one's awkward habits: it dials back inside Register, leaves init containers out of pod-resources,
forgets ended pods only when List is called, and does not write its checkpoint when a pod ends.
"""

import base64
import json
import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.support.protobuf import pack, text, unpack

os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
import grpc

PLUGIN = "/v1beta1.DevicePlugin/"


class Kubelet:
    def __init__(self, root):
        self.root, self.plugins = root, root / "device-plugins"
        self.plugins.mkdir(parents=True, exist_ok=True)
        (root / "pod-resources").mkdir(exist_ok=True)
        self.checkpoint = self.plugins / "kubelet_internal_checkpoint"
        # {resource: {id: health}}, and the same for NUMA nodes.
        self.lists, self.numa = {}, {}
        self.channels, self.streams = {}, {}
        self.uids = {}
        self.held, self.finished = [], set()
        self.registrations, self.updates, self.list_calls = Counter(), Counter(), 0
        # Faults to switch on: List answers empty, List is refused, the checkpoint holds this text.
        self.warming_up = self.rate_limited = False
        self.garbage = None
        # As before 1.32: the pod that was admitted last stays in the checkpoint.
        self.keeps_last_pod = False
        # Pods that a kubelet which has just started does not list yet.
        self.unheard_of = set()
        self.lock, self._servers = threading.RLock(), []

    def start(self, package="v1beta1"):
        self.lists, self.channels = {}, {}
        self._serve(self.root / "pod-resources", "v1.PodResourcesLister", List=self._list)
        self._serve(self.plugins, f"{package}.Registration", Register=self._register)

    def stop(self, wipe=True):
        while self._servers:
            server, pool = self._servers.pop()
            server.stop(0).wait()
            pool.shutdown()
        for channel in list(self.channels.values()):
            channel.close()
        for path in self.plugins.glob("*.sock") if wipe else ():
            path.unlink(missing_ok=True)

    def restart(self, wipe=True):
        self.stop(wipe)
        self.start()

    def healthy(self, resource):
        return {id for id, health in self.lists.get(resource, {}).items() if health == "Healthy"}

    def free(self, resource):
        taken = {h["id"] for h in self.held if h["resource"] == resource and h["pod"] not in self.finished}
        return self.healthy(resource) - taken

    def call(self, resource, method, request=b""):
        return self.channels[resource].unary_unary(PLUGIN + method)(request, timeout=20)

    def prefer(self, resource, size=1, must=()):
        fields = [*((1, id) for id in sorted(self.free(resource) | set(must))), *((2, id) for id in must), (3, size)]
        (choice,) = unpack(self.call(resource, "GetPreferredAllocation", pack((1, pack(*fields)))))[1]
        return [id.decode() for id in unpack(choice)[1]]

    def allocate(self, resource, *ids):
        (wire,) = unpack(self.call(resource, "Allocate", pack((1, pack(*((1, id) for id in ids))))))[1]
        reply = unpack(wire)

        def paths(fields):
            return {"host_path": text(fields, 2), "container_path": text(fields, 1)}

        return {
            "ids": list(ids),
            "devices": [paths(f) | {"permissions": text(f, 3)} for f in map(unpack, reply[3])],
            "mounts": [paths(f) | {"read_only": any(f[3])} for f in map(unpack, reply[2])],
            "envs": {text(f, 1): text(f, 2) for f in map(unpack, reply[1])},
            "wire": base64.b64encode(wire).decode(),
        }

    def admit(self, pod, resource, id=None, init=False, size=1):
        reply = self.allocate(resource, *([id] if id else self.prefer(resource, size)))
        with self.lock:
            held = {"pod": pod, "resource": resource, "init": init, "wire": reply["wire"]}
            self.held += [held | {"id": id} for id in reply["ids"]]
            self.write_checkpoint()
        return reply

    def seem_long_started(self):
        """The agent goes by the age of its socket, to tell whether it may still be admitting its pods again."""
        os.utime(self.plugins / "kubelet.sock", (0, 0))

    def write_checkpoint(self):
        with self.lock, suppress(FileNotFoundError):
            entries = [
                {
                    "PodUID": self.uids.get(h["pod"], f"uid-{h['pod']}"),
                    "ContainerName": "init" if h["init"] else "app",
                    "ResourceName": h["resource"],
                    "DeviceIDs": {"-1": [h["id"]]},
                    "AllocResp": h["wire"],
                }
                for h in self.held
            ]
            registered = {name: list(self.healthy(name)) for name in list(self.lists)}
            data = {"Data": {"PodDeviceEntries": entries or None, "RegisteredDevices": registered}, "Checksum": 1}
            (self.plugins / ".draft").write_text(self.garbage or json.dumps(data))
            (self.plugins / ".draft").rename(self.checkpoint)

    def _serve(self, folder, service, **methods):
        handlers = {name: grpc.unary_unary_rpc_method_handler(method) for name, method in methods.items()}
        pool = ThreadPoolExecutor(8)
        server = grpc.server(pool, [grpc.method_handlers_generic_handler(service, handlers)])
        server.add_insecure_port(f"unix:{folder}/kubelet.sock")
        server.start()
        self._servers.append((server, pool))

    def _register(self, request, context):
        fields = unpack(request)
        if text(fields, 1) != "v1beta1":
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "unsupported version")
        resource = text(fields, 3)
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.default_authority", "localhost")]
        channel = grpc.insecure_channel(f"unix:{self.plugins / text(fields, 2)}", options)
        channel.unary_unary(PLUGIN + "GetDevicePluginOptions")(b"", timeout=10)
        with self.lock:
            self.channels[resource] = channel
            self.registrations[resource] += 1
        threading.Thread(target=self.watch, args=(resource, channel, self.lists), daemon=True).start()
        return b""

    def watch(self, resource, channel, lists):
        with suppress(grpc.RpcError, ValueError):
            self.streams[resource] = stream = channel.unary_stream(PLUGIN + "ListAndWatch")(b"")
            for message in stream:
                self.take(resource, message, lists)
        with self.lock:
            if self.channels.get(resource) is channel:
                lists.pop(resource, None)
        channel.close()

    def take(self, resource, message, lists):
        devices = [unpack(device) for device in unpack(message)[1]]
        self.numa[resource] = {
            text(d, 1): [sum(unpack(node)[1]) for topology in d[3] for node in unpack(topology)[1]] for d in devices
        }
        self.updates[resource] += 1
        lists[resource] = {text(d, 1): text(d, 2) for d in devices}
        self.write_checkpoint()

    def _list(self, request, context):
        with self.lock:
            self.list_calls += 1
            if self.rate_limited:
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rejected by rate limit")
            if self.warming_up:
                return b""
            last = {h["pod"] for h in self.held[-1:] if self.keeps_last_pod}
            self.held = [h for h in self.held if h["pod"] not in self.finished - last]
            pods = []
            for h in self.held:
                if h["pod"] in self.finished | self.unheard_of:
                    continue
                devices = [] if h["init"] else [(2, pack((1, h["resource"]), (2, h["id"])))]
                pods.append((1, pack((1, h["pod"]), (2, "default"), (3, pack((1, "app"), *devices)))))
            return pack(*pods)
