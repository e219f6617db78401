"""The agent alone at a quarter of each size and at the full size, to see how its costs grow."""

import os
import signal
import sys
import time
from contextlib import closing
from statistics import median

from bench.measure import TimingKubelet, resident_mib
from tests.support.node import Node, paths
from tests.support.protobuf import unpack
from tests.support.waiting import until

PODS = 110
# A hard limit, so that the agent cannot raise it.
LAUNCHER = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", sys.executable, os.path.dirname(__file__) + "/watched.py"]


def many_resources(node, number):
    for each in range(number):
        node.mknod(f"/dev/r{each}-0")
    return [paths(f"r{each}", f"/dev/r{each}-*", count=PODS) for each in range(number)], number, 1


def many_names(node, number):
    node.mknod("/dev/r0-0")
    return [paths("r0", "/dev/r0-*", count=1000, probes=[{"command": ["seq", str(number - 2)]}])], number, number


def many_nodes(node, number):
    for each in range(number):
        node.child(node.sysfs(f"/sys/devices/platform/p{each}", "bus/platform"), "thing", f"r0-{each}")
    return [paths("r0", "/dev/r0-*")], 1, 1


def held_ms(node):
    time.sleep(1)
    seen = node.log().count("held")
    node.agent.send_signal(signal.SIGUSR1)
    until(lambda: node.log().count("held") > seen)
    return float(node.log().rpartition("held")[2].split()[0])


def measure(build, number):
    with closing(Node(TimingKubelet)) as node:
        kubelet = node.kubelet
        resources, names, affected = build(node, number)
        start = kubelet.time(lambda: node.start(*resources, "--log-level=warn", launcher=LAUNCHER), names)
        node.get("/health")
        held_ms(node)
        updates = kubelet.updates.total()
        ids = [unpack(device)[1][0].decode() for device in unpack(kubelet.raw["devic.es/r0"])[1][:PODS]]
        for pod, id in enumerate(ids):
            kubelet.admit(f"p{pod}", "devic.es/r0", id)
            # About the pace at which a kubelet admits pods.
            time.sleep(0.02)
        allocating = held_ms(node)
        updates = (kubelet.updates.total() - updates) / PODS
        plugs = []
        for each in range(5):
            time.sleep(1.5)
            plugs.append(kubelet.time(lambda each=each: node.mknod(f"/dev/r0-new{each}"), affected))
        plugging = held_ms(node)
        files = len(os.listdir(f"/proc/{node.agent.pid}/fd"))
        return start, resident_mib(node.agent.pid), files, median(plugs), plugging, allocating, updates


def run():
    print("\n| Size | Start, ms | MiB | Files | Hotplug, ms | Its hold, ms | Allocate's hold, ms | Lists per pod |")
    print("|---" * 8 + "|")
    for label, build, full in (
        ("{} resources", many_resources, 200),
        ("`count: 1000` under {} names", many_names, 40),
        ("{} device files under one glob", many_nodes, 2000),
    ):
        for number in (full // 4, full):
            figures = (f"{figure:.3g}" if figure < 100 else f"{figure:.0f}" for figure in measure(build, number))
            print(f"| {label.format(number)} | {' | '.join(figures)} |", flush=True)
