"""The image as a DaemonSet on the real cluster."""

import json
from pathlib import Path

import pytest
import yaml

from tests.e2e.image_chart import (
    DEPLOY,
    IMAGE,
    NAMESPACE,
    container_ids,
    in_agent,
    install,
    ready_agent,
)
from tests.e2e.lab import BUSYBOX, SCRATCH, Cluster, Object, pod, until
from tests.support import va

H264 = "devic.es/dri-VAProfileH264High"
RENDER_GROUP = 104
# With the numbers of /dev/fuse, the stand-in GPU can be opened, and only by a container that was given it.
FUSE = (10, 229)


def gpu_values(*presets: str) -> Object:
    """Values for a GPU with two slots, which the image's own vainfo reads through the test driver."""
    dri = {"name": "dri", "groups": [{"count": 2, "paths": [{"path": "/dev/dri/renderD*"}]}], "probes": ["vaapi"]}
    return {
        "config": {"presets": list(presets), "devices": [dri]},
        "hostMounts": [f"{SCRATCH}/va"],
        "extraEnv": [
            {"name": "LIBVA_DRIVERS_PATH", "value": f"{SCRATCH}/va"},
            {"name": "LIBVA_DRIVER_NAME", "value": "fake"},
            {"name": "LD_PRELOAD", "value": f"{SCRATCH}/va/drm_shim.so"},
        ],
    }


@pytest.fixture
def gpu_node(node: Cluster) -> Cluster:
    va.build(node.path(f"{SCRATCH}/va"))
    node.mknod("/dev/dri/renderD128", *FUSE, mode=0o660, gid=RENDER_GROUP)
    return node


def memory(node: Cluster) -> tuple[int, int]:
    """The most that the agent's container has used, and its limit, in MiB."""
    files = "memory.peak memory.max memory/memory.max_usage_in_bytes memory/memory.limit_in_bytes"
    peak, limit = in_agent(node, f"cd /sys/fs/cgroup; cat {files} 2>/dev/null || true").split()
    return int(peak) >> 20, int(limit) >> 20


def non_root(name: str, groups: list[int]) -> Object:
    example = yaml.safe_load((DEPLOY / "examples/non-root.yaml").read_text())
    example["metadata"]["name"] = name
    example["spec"]["securityContext"]["supplementalGroups"] = groups
    example["spec"]["containers"][0]["image"] = BUSYBOX
    return example


def test_a_non_root_pod_opens_the_device_behind_a_sub_resource(gpu_node: Cluster) -> None:
    node = gpu_node
    install(node, publishCapacity=True, **gpu_values())
    ready_agent(node)
    node.wait_allocatable({H264: 2, "devic.es/dri.slots": 2})
    node.apply(non_root("member", [RENDER_GROUP]), non_root("stranger", []))

    member = node.wait_phase("member", "Succeeded")
    assert node.kubectl("logs", "member") == "opened /dev/dri/renderD128\n"
    assert member["spec"]["containers"][0]["resources"]["limits"] == {H264: "1", "devic.es/dri.slots": "1"}
    node.wait_phase("stranger", "Failed")
    assert "Permission denied" in node.kubectl("logs", "stranger")

    peak, limit = memory(node)
    assert peak < limit / 2, "a real VA driver needs the other half"
    agent = ready_agent(node)["status"]
    assert agent["containerStatuses"][0]["restartCount"] == 0
    # A capacity patch that the chart's policy denied would be listed here.
    assert node.status(agent["podIP"])["warnings"] == []


def test_a_config_change_restarts_nothing_and_an_upgrade_only_the_agent(gpu_node: Cluster) -> None:
    node = gpu_node
    install(node, **gpu_values())
    first = ready_agent(node)
    node.apply(pod("holder", {H264: 1}))
    node.wait_phase("holder")
    holder, agent = container_ids(node), container_ids(node, NAMESPACE)

    install(node, **gpu_values("fuse"))
    # Any change to a pod makes the kubelet refresh its ConfigMap now instead of within a minute.
    node.kubectl("-n", NAMESPACE, "annotate", "pod", first["metadata"]["name"], "refresh=1")
    until(lambda: "devic.es/fuse" in node.allocatable(), "the new resource", timeout=120, every=0.5)
    assert container_ids(node, NAMESPACE) == agent

    # Only an agent that sees the host's root can find this file.
    upgrade = gpu_values("fuse")
    key = {"path": node.write("licence.key", "valid"), "mountPath": "/key", "type": "Mount"}
    upgrade["config"]["devices"].append({"name": "key", "groups": [{"paths": [key]}]})
    install(node, hostRoot=True, **upgrade)
    address = ready_agent(node, replacing=first)["status"]["podIP"]

    def holders() -> list[str | None]:
        claims = [claim for device in node.status(address)["devices"] for claim in device["claims"]]
        return [claim["pod"] for claim in claims if claim["resource"] == H264]

    until(lambda: holders() == ["holder"], "the new agent to know the holder")
    assert "devic.es/key" in [device["resource"] for device in node.status(address)["devices"]]
    assert container_ids(node) == holder
    assert node.shell("holder", "exec 3<>/dev/dri/renderD128 && echo opened") == "opened\n"


def test_the_unprivileged_slim_agent_serves_fuse(node: Cluster) -> None:
    install(node, "slim", privileged=False, config={"presets": ["fuse"]})
    ready_agent(node)
    assert in_agent(node, "grep CapEff /proc/1/status").split() == ["CapEff:", "0" * 16]
    assert "Operation not permitted" in in_agent(node, "head -c0 /dev/fuse 2>&1 || true")
    assert "Read-only file system" in in_agent(node, "touch /file 2>&1 || true")
    node.apply(pod("user", {"devic.es/fuse": 1}, "exec 3<>/dev/fuse"))
    node.wait_phase("user", "Succeeded")


def test_generic_device_plugins_daemonset_needs_only_another_image_and_limits(node: Cluster) -> None:
    # Without pod-resources, the agent could not tell that the pods of earlier tests have ended.
    sweeper = node.start_agent("--preset=fuse")
    until(lambda: not any(each["claims"] for each in node.status()["devices"]), "the kubelet to forget them")
    sweeper.stop()
    node.mknod("/dev/ttyUSB0", *FUSE)
    daemonset = yaml.safe_load(Path(__file__).with_name("image_migrated.yaml").read_text())
    daemonset["spec"]["template"]["spec"]["containers"][0]["image"] = f"{IMAGE}:slim"
    node.kubectl("create", "namespace", NAMESPACE)
    node.kubectl("-n", NAMESPACE, "create", "-f", "-", stdin=json.dumps(daemonset))
    node.wait_allocatable({"squat.ai/serial": 1, "squat.ai/fuse": 10})
    node.apply(pod("user", {"squat.ai/serial": 1, "squat.ai/fuse": 1}, "exec 3<>/dev/ttyUSB0 4<>/dev/fuse"))
    node.wait_phase("user", "Succeeded")

    agent = ready_agent(node)["status"]
    assert agent["containerStatuses"][0]["restartCount"] == 0
    _, metrics = node.http("/metrics", agent["podIP"])
    assert 'generic_device_plugin_allocations_total{resource="squat.ai/serial"} 1' in metrics
