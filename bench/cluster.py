"""Plug in a device, and wait for the pod that was waiting for it, on the real cluster of the end-to-end tests."""

import json
import random
import tempfile
import time
from pathlib import Path

from bench.measure import Results
from tests.e2e import lab
from tests.support.node import paths


def run(programs):
    results, rng = Results(), random.Random(1)
    lab.install_tools()
    with tempfile.TemporaryDirectory() as folder:
        cluster = lab.Cluster(Path(folder, "node"))
        try:
            cluster.up()
            for name, program in programs.items():
                flags = ["--publish-capacity", "--kubeconfig", cluster.kubeconfig] if name == "agent" else []
                flags += ["--domain=devic.es", "--device", json.dumps(paths(name, "/dev/stick*"))]
                cluster.start_agent(*flags, program=[program])
                for number in range(7):
                    pod = f"{name}{number}"
                    cluster.apply(lab.pod(pod, {f"devic.es/{name}": 1}))
                    cluster.kubectl("wait", "--for=condition=PodScheduled=false", f"pod/{pod}")
                    # Any point of the kubelet's 10 s tick, and past the scheduler's first back-off.
                    time.sleep(2 + rng.uniform(0, 10))
                    began = time.perf_counter()
                    cluster.mknod(f"/dev/stick{number}", 60, number)
                    cluster.kubectl("wait", "--for=condition=Ready", "--timeout=90s", f"pod/{pod}")
                    results["Plug in to waiting pod Ready, s"][name].append(time.perf_counter() - began)
                cluster.reset()
        finally:
            cluster.down()
    results.show()
