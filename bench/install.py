"""The README's install on a host of real size with ten pods, and generic-device-plugin on the same host."""

import json
import subprocess
import time
from contextlib import closing, contextmanager
from functools import partial

from bench import hosts
from bench.api import NODE, OneNodeApi
from bench.measure import TimingKubelet
from tests.support import sample_pods
from tests.support.node import Node, free_address, paths
from tests.support.waiting import until

FLAGS = ["--preset=auto", "--portable", "--heal", "--events", "--cordons", "--publish-capacity"]
# What each of the ten pods holds.
HELD = ["zigbee", "sound", "dri", "dri", "fuse", "fuse", "fuse", "tun", "tun", "kvm"]
# The same hardware for the peer: each resource's path in /dev, and its count.
PEERS_RESOURCES = {"zigbee": ("ttyUSB*", 1), "dri": ("dri", 10), "sound": ("snd", 10), "fuse": ("fuse", 100)}
PEERS_RESOURCES |= {"tun": ("net/tun", 100), "kvm": ("kvm", 100), "coral-usb": ("bus/usb/001/120", 1)}


@contextmanager
def running(name, program, launcher=()):
    """One program on a scratch node of its own, once the pods hold their devices."""
    with closing(Node(TimingKubelet)) as node, closing(OneNodeApi()) as api:
        hosts.fill(node)
        node.kubelet.seem_long_started()
        with closing(Install(node, api, [*launcher, program], is_peer=name == "peer")) as install:
            install.admit_holders()
            yield install


class Install:
    def __init__(self, node, api, command, *, is_peer):
        self.node, self.api, self.kubelet = node, api, node.kubelet
        self._command, self._is_peer = command, is_peer
        self._sticks = hosts.STICKS
        self._launch()

    def admit_holders(self):
        last = "coral-usb" if self._is_peer else "dri-VAProfileH264High"
        until(lambda: all(self.kubelet.healthy(f"devic.es/{name}") for name in (*HELD, last)))
        for number, name in enumerate(HELD):
            self.admit(f"holder-{number}", name)
        if not self._is_peer:
            until(lambda: len({claim["podUid"] for claim in self.node.claims()} - {None}) == len(HELD))
            # The lists that count the holders come last.
            until(lambda: self.kubelet.counts["devic.es/dri.slots"] == 10 - HELD.count("dri"))
            until(lambda: self.kubelet.counts["devic.es/zigbee.slots"] == hosts.STICKS - HELD.count("zigbee"))

    def close(self):
        self.process.terminate()
        self.process.wait()

    def restart_ms(self):
        """From the start of a new process, until each name has as many healthy IDs as it had before."""
        before = {name: count for name, count in self.kubelet.counts.items() if count}
        self.close()
        until(lambda: not self.kubelet.lists)
        self.kubelet.counts.clear()
        return self.kubelet.time_until(self._launch, lambda counts: before.items() <= counts.items())

    def plug_ms(self):
        """From the moment that a stick has its device file, until the list of `zigbee` has it."""
        name, number = "devic.es/zigbee", self._sticks
        before, self._sticks = self.kubelet.counts[name], number + 1
        hosts.plug_stick(self.node, number)
        set_up = partial(hosts.set_up_stick, self.node, number)
        return self.kubelet.time_until(set_up, lambda counts: counts[name] > before)

    def admit(self, pod, name):
        """Returns how many milliseconds Allocate took."""
        resource = f"devic.es/{name}"
        self.kubelet.admit(pod, resource, min(self.kubelet.free(resource)))
        ready = [{"type": "Ready", "status": "True"}]
        self.api.put(sample_pods.pod(pod, resource, node=NODE, container="app", started=time.time(), conditions=ready))
        return self.kubelet.last_call_ms

    def allocate_ms(self, pod):
        """For a new pod, which then ends."""
        took = self.admit(pod, "fuse")
        time.sleep(0.5)
        self.kubelet.finished.add(pod)
        self.api.put(sample_pods.pod(pod, "devic.es/fuse", node=NODE, container="app", phase="Succeeded"))
        if not self._is_peer:
            until(lambda: len(self.node.claims()) == len(HELD), every=0.5)
        return took

    def _launch(self):
        node = self.node
        node.address = free_address()
        command = [*self._command, f"--plugin-directory={self.kubelet.plugins}", f"--listen={node.address}"]
        if self._is_peer:
            command.append("--domain=devic.es")
            for name, (glob, count) in PEERS_RESOURCES.items():
                command += ["--device", json.dumps(paths(name, f"{node.root}/dev/{glob}", count=count))]
        else:
            command += [*FLAGS, f"--node-name={NODE}", f"--kubeconfig={self.api.kubeconfig(node.dir / 'kubeconfig')}"]
            command += [f"--host-root={node.root}", f"--kubelet-root={self.kubelet.root}"]
            command += [f"--state-dir={node.state}", f"--live-dir={node.dir}/live"]
        with open(node.dir / "log", "a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=node.bin, env=node.environment())
