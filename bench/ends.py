"""How soon a slot is free after its pod's end, and the agent gone after SIGTERM."""

import time
from contextlib import closing

from bench.measure import Results
from tests.support.node import Node, paths


def run():
    """The device is full, and its holder ends at any point between two looks."""
    results = Results()
    with closing(Node()) as node:
        node.gpu(128, "H264High:VLD")
        for number in range(7):
            agent = node.start(paths("dri", "/dev/dri/*", probes=["vaapi"]))
            node.offers(**{"dri-vaapi": 1})
            node.kubelet.admit(f"p{number}", "devic.es/dri-vaapi", init=number % 2)
            time.sleep(1 + number * 0.7)
            began = time.perf_counter()
            node.kubelet.finished.add(f"p{number}")
            node.offers(dri=1)
            released = time.perf_counter()
            agent.terminate()
            agent.wait()
            results["Pod ends to slot free under another name, ms"]["agent"].append((released - began) * 1000)
            results["SIGTERM to exit, ms"]["agent"].append((time.perf_counter() - released) * 1000)
    results.show("A pod's end, and the agent's")
