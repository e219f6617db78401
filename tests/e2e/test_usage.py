"""The chart's `usage` and `dashboard`, and `top` on three nodes."""

import json
import re
from functools import partial
from pathlib import Path

import pytest

from tests.e2e.commands import devices
from tests.e2e.image_chart import CHART, IMAGE, NAMESPACE, install, load_images, ready_agent, render
from tests.e2e.lab import Cluster, container, pod, until
from tests.e2e.rendered import of_kind, pod_spec
from tests.e2e.workers import HOST_ROOT, ON_WORKERS, Worker, Workers
from tests.support.gpu_use import GPU, gpu

# No driver is behind the node, so only O_PATH opens it.
OPEN = "import os, time; os.open('/dev/dri/renderD128', os.O_PATH); time.sleep(600)"


@pytest.mark.parametrize(
    ("usage", "preset", "has_host_pid"), [(False, "nvidia", False), (True, "dri", False), (True, "nvidia", True)]
)
def test_only_nvidia_gets_host_pid(tools: Path, usage: bool, preset: str, has_host_pid: bool) -> None:
    objects = render(usage=usage, config={"presets": [preset]})
    spec = pod_spec(objects)
    assert spec.get("hostPID", False) == has_host_pid
    assert ("/proc" in [each.get("hostPath", {}).get("path") for each in spec["volumes"]]) == usage
    assert not of_kind(objects, "Role", "ClusterRole")


def test_the_dashboard_is_the_file_that_prometheus_answers(tools: Path) -> None:
    assert len(of_kind(render(), "ConfigMap")) == 1
    (made,) = (each for each in render(dashboard={"enabled": True}) if "dashboard" in each["metadata"]["name"])
    assert made["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(made["data"]["device-agent.json"]) == json.loads((CHART / "dashboard.json").read_text())


def radeon(percent: int, worker: Worker) -> None:
    memory = {"mem_info_vram_used": percent << 20, "mem_info_vram_total": 8 << 30}
    gpu(worker.host, "amdgpu", gpu_busy_percent=percent, **memory)


def test_top_on_three_nodes_with_agents_that_are_not_privileged(cluster: Cluster, workers: Workers) -> None:
    load_images(cluster)
    # Not the first node, whose /proc shows the workers' processes too.
    one, two, three = workers.add(*(partial(radeon, percent) for percent in (10, 50, 90)))
    values = {"privileged": False, "hostMounts": [HOST_ROOT], "extraArgs": [f"--host-root={HOST_ROOT}"]}
    values |= {"config": {"presets": [], "devices": [GPU]}, "nodeSelector": ON_WORKERS, "configCheck": False}
    install(cluster, "slim", usage=True, **values)
    for worker in (one, two, three):
        ready_agent(cluster, node=worker.name)
    opener = {"image": f"{IMAGE}:slim", "command": ["python3", "-c", OPEN]}
    player = container({"devic.es/gpu": 1}, **opener, securityContext={"runAsUser": 1000})
    cluster.apply(
        pod("idle", {"devic.es/gpu": 1}, nodeName=one.name),
        pod("player", containers=[player], nodeName=two.name),
        pod("intruder", containers=[container(**opener, securityContext={"privileged": True})], nodeName=three.name),
    )

    def shown() -> bool:
        rows = [re.split("  +", line) for line in devices(cluster, "top").splitlines()[1:]]
        assert [(row[0], *row[2:5], row[-1]) for row in rows] == [
            (one.name, "(all)", "10%", "10Mi/8.0Gi", "-"),
            (one.name, "default/idle", "-", "-", "holds it, but does not have it open"),
            (two.name, "(all)", "50%", "50Mi/8.0Gi", "-"),
            (two.name, "default/player", "-", "-", "-"),
            (three.name, "(all)", "90%", "90Mi/8.0Gi", "-"),
            (three.name, "default/intruder", "-", "-", "uses it without holding it"),
        ], rows
        return True

    until(shown, "top to show each pod", timeout=60, every=1)
    # The last line names the node that is left out.
    totals = devices(cluster, "status", "--agent-namespace", NAMESPACE).splitlines()[-2]
    assert totals.split() == ["devic.es/gpu", "3", "3", "3", "12", "2", "10"]
