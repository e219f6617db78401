"""How soon a live folder follows its device, and what a live allocation costs."""

import os
import time
from contextlib import closing
from functools import partial

from bench.measure import spread
from tests.support.node import Node
from tests.support.waiting import until

RUNS = 15
# Longer than the wait for the scan that follows a burst, so that each change finds the agent idle.
IDLE_SECONDS = 1
STICK = {"name": "stick", "groups": [{"match": {"subsystem": "tty"}, "live": True, "mountPath": "/dev/stick/tty"}]}


def ms_until(action, condition):
    time.sleep(IDLE_SECONDS)
    began = time.perf_counter()
    action()
    until(condition, every=0.0005)
    return (time.perf_counter() - began) * 1000


def run():
    with closing(Node()) as node:
        node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
        node.start(STICK)
        node.offers(stick=1)
        replies = []
        first = ms_until(lambda: replies.append(node.kubelet.admit("a", "devic.es/stick")), lambda: True)
        is_there = partial(os.path.exists, f"{replies[0]['mounts'][0]['host_path']}/tty")
        goes, comes = [], []
        for _ in range(RUNS):
            goes.append(ms_until(node.at("/dev/ttyUSB0").unlink, lambda: not is_there()))
            comes.append(ms_until(partial(node.mknod, "/dev/ttyUSB0", 188, 0), is_there))
    print("\n| A live stick, ms: median (range, runs) | |\n|---|---|")
    print(f"| Its node appears on the host, until the folder has it | {spread(comes)} |")
    print(f"| Its node goes, until the folder lacks it | {spread(goes)} |")
    print(f"| Its first allocation, with its placeholders to make | {spread([first])} |", flush=True)
