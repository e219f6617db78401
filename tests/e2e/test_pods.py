"""Pods on the real kubelet, scheduler and containerd."""

import hashlib
import shutil

from tests.e2e.lab import container, pod, until
from tests.support.host import Host
from tests.support.needs import need
from tests.support.nvml import Nvml, gpu

H264 = "devic.es/dri-VAProfileH264High"
DRI = {"name": "dri", "groups": [{"count": 2, "paths": [{"path": "/dev/dri/renderD*"}]}], "probes": ["vaapi"]}


def publishing(cluster):
    return "--publish-capacity", "--kubeconfig", cluster.kubeconfig


def restarts(cluster, name):
    return cluster.get("pod", name)["status"]["containerStatuses"][0]["restartCount"]


def test_pod_waits_for_its_codec_gets_that_gpu_and_survives_a_kubelet_restart(cluster):
    cluster.gpu(128, ["VAProfileMPEG2Main"])
    cluster.start_agent(config={"devices": [DRI]})
    cluster.apply(pod("player", {H264: 1}))
    until(lambda: f"Insufficient {H264}" in cluster.get("pod", "player")["status"]["conditions"][0]["message"])
    assert cluster.phases() == {"player": "Pending"}
    cluster.gpu(129, ["VAProfileH264High"])
    cluster.wait_phase("player")
    assert cluster.shell("player", "echo $DEVICES_DRI; stat -c '%n %t:%T' /dev/dri/*").split() == [
        "/dev/dri/renderD129",
        "/dev/dri/renderD129",
        "e2:81",
    ]
    cluster.restart_kubelet()
    until(lambda: f'generic_device_plugin_restarts_total{{resource="{H264}"}} 0.0' not in cluster.http("/metrics")[1])
    until(lambda: [claim["pod"] for claim in cluster.status()["devices"][1]["claims"]] == ["player"])
    cluster.wait_allocatable({H264: 2})
    cluster.apply(pod("second", {H264: 1}))
    cluster.wait_phase("second")
    assert (cluster.phases()["player"], restarts(cluster, "player")) == ("Running", 0)


def test_pod_keeps_an_id_of_generic_device_plugins_rule_and_an_init_container_its_slot(cluster):
    """The first agent serves what generic-device-plugin would: one name, and IDs checked here against its rule."""
    cluster.gpu(128, ["VAProfileH264High"])
    first = cluster.start_agent(*publishing(cluster), config={"devices": [{"name": "dri", "groups": DRI["groups"]}]})
    until(lambda: cluster.http("/readyz")[0] == 200, "the agent to be ready")
    setup = container({"devic.es/dri": 1}, "true", "setup")
    # In this order, as a kubelet before 1.32 gives no sign that an init container of its latest pod has ended.
    for each in (pod("init", initContainers=[setup]), pod("old", {"devic.es/dri": 1})):
        cluster.apply(each)
        cluster.wait_phase(each["metadata"]["name"])
    stored = cluster.path("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint").read_text()
    ids = {hashlib.sha1(f"{slot}/dev/dri/renderD128".encode()).hexdigest() for slot in (0, 1)}
    assert all(f'"-1":["{id}"]' in stored for id in ids)
    first.stop()
    cluster.start_agent(*publishing(cluster), config={"devices": [DRI]})
    until(lambda: cluster.get("node", "node")["status"]["capacity"].get("devic.es/dri-vaapi") == "2")
    cluster.wait_allocatable({"devic.es/dri": 2, H264: 0})
    cluster.apply(pod("new", {H264: 1}))
    claims = cluster.status()["devices"][0]["claims"]
    assert ({c["id"] for c in claims}, {c["container"] for c in claims}) == (ids, {"app", "setup"})
    assert cluster.phases()["new"] == "Pending"
    cluster.kubectl("delete", "pod", "init")
    cluster.wait_phase("new")
    assert (cluster.phases()["old"], restarts(cluster, "old")) == ("Running", 0)


def test_slot_of_the_pod_that_was_admitted_last_returns_under_another_name(cluster):
    cluster.gpu(128, ["VAProfileH264High"])
    cluster.start_agent(*publishing(cluster), config={"devices": [DRI]})
    for name in ("first", "last"):
        cluster.apply(pod(name, {"devic.es/dri": 1}))
        cluster.wait_phase(name)
    cluster.wait_allocatable({"devic.es/dri.slots": 0, H264: 0})
    cluster.kubectl("delete", "pod", "last")
    cluster.apply(pod("player", {H264: 1}))
    cluster.wait_phase("player")


def test_container_that_restarts_after_a_replug_has_the_new_node(cluster, tmp_path):
    """The node's sysfs is the real one, so the stick is in a made-up tree, with its tty on the node as well."""
    host = Host(tmp_path)

    def plug(port, tty):
        cluster.mknod(f"/dev/ttyUSB{tty}", 188, tty)
        host.plug(port, "10c4:ea60", 4 + tty, tty, serial="A1", product="Zigbee stick")

    plug("1-1", 0)
    cluster.start_agent(*publishing(cluster), "--host-root", str(host.root), "--preset", "zigbee")
    script = "trap exit TERM; until [ -e /tmp/end ]; do sleep 0.1; done"
    cluster.apply(pod("mesh", {"devic.es/zigbee": 1}, script, restartPolicy="Always"))
    cluster.wait_phase("mesh")
    assert cluster.shell("mesh", "stat -c %T /dev/zigbee") == "0\n"
    assert cluster.shell("mesh", "grep -c ' /dev/.gate/[0-9a-f]* ro,' /proc/self/mountinfo") == "1\n"
    cluster.unplug("/dev/ttyUSB0")
    host.unplug("1-1")
    until(lambda: cluster.status()["devices"][0]["health"] == "Unhealthy")
    cluster.kubectl("exec", "mesh", "--", "touch", "/tmp/end", check=False)
    # containerd tries to make a folder of the closed gate.
    until(lambda: "-gate/gate: file exists" in cluster.kubectl("get", "events"), "the gate to hold", every=0.5)
    plug("1-4", 3)
    until(lambda: cluster.shell("mesh", "stat -c %T /dev/zigbee") == "3\n")
    until(lambda: restarts(cluster, "mesh") == 1)


def test_folders_reach_the_container(cluster, tmp_path):
    host = Host(tmp_path)
    host.mknod("/dev/snd/controlC0")
    cluster.mknod("/dev/snd/controlC0", 116, 0)
    sound = [
        {"name": f"snd{n}", "groups": [{"count": 2, "paths": [{"path": "/dev/snd", "expand": bool(n)}]}]}
        for n in (0, 1)
    ]
    config = {"devices": sound}
    cluster.start_agent(*publishing(cluster), "--host-root", str(host.root), config=config)
    cluster.apply(pod("a", {"devic.es/snd0": 1}), pod("b", {"devic.es/snd1": 1}))
    for name in "ab":
        cluster.wait_phase(name)
        assert cluster.shell(name, "ls /dev/snd") == "controlC0\n"


def test_nvidia_whole_shared_and_by_memory(cluster, tmp_path):
    need(shutil.which("gcc"), "gcc")
    nvml = Nvml(tmp_path, gpu(0, "Tesla T4", 16), gpu(1, "NVIDIA L4", 24))
    for name, minor in (("0", 0), ("1", 1), ("ctl", 255)):
        cluster.mknod(f"/dev/nvidia{name}", 195, minor)

    def configure(count):
        devices = [{"name": "nvidia.com/gpu", "preset": "nvidia", "count": count}]
        cluster.write("nvidia.yaml", str({"presets": ["nvidia-mem"], "devices": devices}))

    def run(name, limits):
        cluster.apply(pod(name, limits))
        cluster.wait_phase(name)
        return cluster.shell(name, "echo $NVIDIA_VISIBLE_DEVICES $GPU_MEMORY_GIB /dev/nvidia*").strip()

    configure(1)
    cluster.start_agent(*publishing(cluster), "--nvidia-library", str(nvml.library), "--config", "/run/lab/nvidia.yaml")
    assert run("part", {"devic.es/nvidia-mem": 10}) == "GPU-0 10 /dev/nvidia0 /dev/nvidiactl"
    cluster.wait_allocatable({"nvidia.com/gpu": 1})
    assert run("whole", {"nvidia.com/gpu": 1}) == "GPU-1 /dev/nvidia1 /dev/nvidiactl"
    cluster.wait_allocatable({"devic.es/nvidia-mem": 16})
    configure(3)
    cluster.wait_allocatable({"nvidia.com/gpu": 3})
    cluster.apply(pod("twice", {"nvidia.com/gpu": 2}))
    assert "same time-shared GPU twice" in cluster.wait_phase("twice", "Failed")["status"]["message"]
    assert run("shared", {"nvidia.com/gpu": 1}) == "GPU-1 /dev/nvidia1 /dev/nvidiactl"
    nvml.xid(0, 79)
    cluster.wait_allocatable({"devic.es/nvidia-mem": 0, "nvidia.com/gpu": 3})
