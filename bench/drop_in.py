"""Either program on the same six `paths` resources, with every feature off."""

import json
import subprocess
import time
from contextlib import closing, contextmanager
from statistics import median

from bench.measure import TimingKubelet
from tests.support.kubelet import PLUGIN
from tests.support.node import Node, free_address, paths
from tests.support.protobuf import pack, unpack

# Each resource's glob and count.
RESOURCES = {"fuse": ("fuse", 10), "tun": ("net/tun", 10), "kvm": ("kvm", 10)}
RESOURCES |= {"dri": ("dri/renderD*", 4), "video": ("video*", 1), "serial": ("ttyUSB*", 1)}


@contextmanager
def running(program, listen=True, launcher=(), patience=60):
    with closing(Node(TimingKubelet)) as node, open(node.dir / "output", "w") as log:
        node.address = free_address()
        command = [*launcher, program, "--domain=devic.es", f"--plugin-directory={node.kubelet.plugins}"]
        command.append(f"--listen={node.address if listen else ''}")
        for name, (glob, count) in RESOURCES.items():
            node.mknod(f"/dev/{glob.replace('*', '0')}")
            command += ["--device", json.dumps(paths(name, f"{node.root}/dev/{glob}", count=count))]
        started = []
        try:
            took = node.kubelet.time(
                lambda: started.append(subprocess.Popen(command, stdout=log)), len(RESOURCES), patience
            )
            yield node, started[0].pid, took
        finally:
            started[0].terminate()
            started[0].wait()


def allocate_ms(kubelet, calls=1000):
    (id,) = unpack(unpack(kubelet.raw["devic.es/fuse"])[1][0])[1]
    call, request = kubelet.channels["devic.es/fuse"].unary_unary(PLUGIN + "Allocate"), pack((1, pack((1, id))))
    times = []
    for _ in range(calls):
        began = time.perf_counter()
        call(request)
        times.append((time.perf_counter() - began) * 1000)
    return median(times)
