"""--api dra on the real cluster. The agent runs with the chart's RBAC and policy, under a token bound to the node."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import yaml

from tests.e2e.claims import DRI, claiming, selecting
from tests.e2e.image_chart import container_ids, render
from tests.e2e.lab import AGENT, NODE, SCRATCH, Agent, Cluster, Failed, Object, call, deployment, pod, until
from tests.support.host import Host
from tests.support.nvml import Nvml, gpu

H264, HEVC = "devic.es/dri-VAProfileH264High", "devic.es/dri-VAProfileHEVCMain"
SLICES = "/apis/resource.k8s.io/v1/resourceslices"
Start = Callable[..., Agent]


@pytest.fixture(scope="module")
def kubeconfig(session_cluster: Cluster) -> Iterator[Path]:
    cluster = session_cluster
    access = [each for each in render(api="dra") if each["kind"].startswith(("ServiceAccount", "ClusterRole"))]
    cluster.apply(*access)
    token = cluster.kubectl(
        "create", "token", "device-agent", "--bound-object-kind=Node", f"--bound-object-name={NODE}"
    )
    config = yaml.safe_load(Path(cluster.kubeconfig).read_text())
    config["users"][0]["user"] = {"token": token.strip()}
    (path := cluster.folder / "dra-kubeconfig").write_text(json.dumps(config))
    yield path
    cluster.kubectl("delete", "-f", "-", stdin="\n".join(map(json.dumps, access)))


def policy() -> list[Object]:
    return [each for each in render(api="dra") if each["kind"].startswith("Validating")]


@pytest.fixture
def start(cluster: Cluster, kubeconfig: Path) -> Start:
    started = []

    def start(*devices: Object, flags: tuple[str, ...] = ()) -> Agent:
        words = ["--api=dra", *(f"--device={json.dumps(each)}" for each in devices), *flags]
        if not started:
            cluster.apply(call(AGENT, "manifests", *words), *policy())
        started.append(cluster.start_agent(*words, f"--kubeconfig={kubeconfig}"))
        until(lambda: cluster.http("/readyz")[0] == 200, "the driver to be ready", every=0.05)
        return started[-1]

    return start


def published(cluster: Cluster) -> list[Object]:
    return [device for each in cluster.get("resourceslices")["items"] for device in each["spec"]["devices"]]


def specs(cluster: Cluster) -> dict[str, str]:
    return {path.name: path.read_text() for path in cluster.path("/run/cdi").glob("*")}


def holders(cluster: Cluster) -> list[str]:
    return sorted(claim["pod"] for device in cluster.status()["devices"] for claim in device["claims"])


def health(cluster: Cluster) -> set[str]:
    """As the kubelet has stored it. That of 1.34 does not pass it on to the pod's status."""
    devices = json.loads(cluster.path("/var/lib/kubelet/dra_health_state").read_text())["devic.es"]["Devices"]
    return {each["Health"] for each in devices.values()}


def forget_device_plugins(cluster: Cluster) -> None:
    """The step in docs/dra.md. The scheduler of 1.34 does not try DRA for a name that the Node lists, even as 0."""
    cluster.path("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint").unlink(missing_ok=True)
    cluster.restart_kubelet()
    names = dict.fromkeys(name for name in cluster.get("node", NODE)["status"]["capacity"] if "/" in name)
    patch = json.dumps({"status": {"capacity": names, "allocatable": names}})
    cluster.kubectl("patch", "node", NODE, "--subresource=status", "--type=merge", "-p", patch)


def restart_container(cluster: Cluster, name: str) -> None:
    (before,) = container_ids(cluster, labels=f"app={name}").values()
    cluster.kubectl("exec", name, "--", "kill", "1", check=False)
    until(lambda: next(iter(container_ids(cluster, labels=f"app={name}").values())) not in ([], before), "a restart")


def test_a_claim_selects_by_capability_and_vendor(cluster: Cluster, start: Start) -> None:
    host = Host(cluster.path(SCRATCH) / "tree")
    for minor, ids, codec in (
        (128, "8086:46a6", "HEVCMain"),
        (129, "1002:73df", "AV1Profile0"),
        (130, "8086:56a5", "AV1Profile0"),
    ):
        cluster.gpu(minor, [f"VAProfile{codec}", "VAProfileAV1Profile0-decode"])
        card = host.pci(f"0000:{minor:02x}:00.0", ids, numa_node=0)
        host.child(card, "drm", f"dri/renderD{minor}", numbers=(226, minor))
    start({"preset": "dri"}, flags=(f"--host-root={SCRATCH}/tree/host",))
    encodes = 'device.attributes["encode.devic.es"].exists(_, v, v.contains(",AV1Profile0,"))'
    cluster.apply(
        *claiming(
            "intel",
            selecting("dri.devic.es", f'{encodes} && device.attributes["devic.es"].?vendor.orValue("") == "8086"'),
        ),
        *claiming(
            "amd",
            selecting(
                "dri-vaprofileav1profile0-encode.devic.es",
                'device.attributes["resource.kubernetes.io"].pciBusID == "0000:81:00.0"',
            ),
        ),
    )
    for name, minor in (("intel", 130), ("amd", 129)):
        cluster.wait_phase(name)
        seen = cluster.shell(name, "echo $DEVICES_DRI; stat -c '%n %t:%T' /dev/dri/*").split()
        assert seen == [f"/dev/dri/renderD{minor}", f"/dev/dri/renderD{minor}", f"e2:{minor:x}"]
    assert holders(cluster) == ["amd", "intel"]


def test_three_names_share_two_slots_and_hotplug_starts_those_that_wait(cluster: Cluster, start: Start) -> None:
    cluster.gpu(128, ["VAProfileH264High", "VAProfileHEVCMain"])
    # The node is switched over from the device-plugin API.
    plugin = cluster.start_agent(f"--device={json.dumps(DRI)}")
    cluster.wait_allocatable({H264: 2})
    plugin.stop()
    forget_device_plugins(cluster)
    start(DRI)
    until(lambda: any("has.devic.es/list0" in device["attributes"] for device in published(cluster)), "the probe")
    names = {"any": "devic.es/dri", "h264": H264, "hevc": HEVC}
    cluster.apply(*(deployment(title, {name: 1}, replicas=2) for title, name in names.items()))

    def settled(running: int) -> bool:
        pods = cluster.pods()
        states = Counter(
            each["status"]["phase"]
            if each["spec"].get("nodeName")
            else each["status"].get("conditions", [{}])[0].get("reason")
            for each in pods
        )
        assert states == Counter(Running=running, Unschedulable=6 - running), states
        return True

    until(lambda: settled(2), "2 pods to run and 4 to wait")
    assert len(holders(cluster)) == 2
    for minor in (129, 130):
        cluster.gpu(minor, ["VAProfileH264High", "VAProfileHEVCMain"])
    until(lambda: settled(6), "the new GPUs to start the rest")
    assert [len(device["claims"]) for device in cluster.status()["devices"]] == [2, 2, 2]
    env = cluster.shell("deployment/h264", "echo $DEVICES_DRI_VAPROFILEH264HIGH $DEVICES_DRI /dev/dri/*").split()
    assert len(env) == 3
    assert len(set(env)) == 1


def test_restarts_and_a_replug_lose_nothing_and_leave_no_stale_file(cluster: Cluster, start: Start) -> None:
    # /dev/zero under another name, and only for root.
    cluster.mknod("/dev/dongle0", 1, 5, mode=0o600)
    cluster.path("/dev/dongle").symlink_to("dongle0")
    notes = cluster.write("notes", "mounted")
    dongle = {"name": "dongle", "groups": [{"count": 3, "paths": [{"path": "/dev/dongle"}]}], "env": {"KIND": "dongle"}}
    dongle["mounts"] = [{"path": notes, "mountPath": "/notes", "readOnly": True}]
    legion = {"name": "legion", "groups": [{"count": 1000, "paths": [{"path": "/dev/fuse"}]}]}
    agent = start(dongle, legion)
    user = {"runAsUser": 1000, "runAsGroup": 1000}
    cluster.apply(
        *claiming("stays", {"deviceClassName": "dongle.devic.es"}, restartPolicy="Always", securityContext=user),
        pod("goes", {"devic.es/dongle": 1, "devic.es/legion": 1}),
    )
    for name in ("stays", "goes"):
        cluster.wait_phase(name)
    script = "head -c 3 /dev/dongle | wc -c; echo $KIND; cat /notes; grep -c ' /notes ro,' /proc/self/mountinfo"
    assert cluster.shell("stays", script).split() == ["3", "dongle", "mounted1"]
    running, written = container_ids(cluster), specs(cluster)
    assert len(written) == 2

    # As after a reboot, the specs are gone.
    agent.kill()
    cluster.run("rm", "-r", "/run/cdi")
    agent = start(dongle, legion)
    assert specs(cluster) == written
    assert holders(cluster) == ["goes", "goes", "stays"]

    old = {each["metadata"]["uid"] for each in cluster.get("resourceslices")["items"]}
    cluster.restart_kubelet()

    def published_again() -> bool:
        slices = cluster.get("resourceslices")["items"]
        assert not old & {each["metadata"]["uid"] for each in slices}, "the kubelet has yet to delete them"
        assert sorted(len(each["spec"]["devices"]) for each in slices) == [3, *[125] * 8]
        return len({json.dumps(each["spec"]["pool"]) for each in slices}) == 2

    until(published_again, "new slices")
    until(lambda: agent.log().count('"registered"') == 2, "the new kubelet to take the driver")
    assert container_ids(cluster) == running

    # The same link now leads to /dev/null's numbers.
    until(lambda: health(cluster) == {"Healthy"}, "the kubelet to learn the devices' health")
    cluster.unplug("/dev/dongle0")
    until(lambda: "Unhealthy" in health(cluster), "the kubelet to learn of the loss")
    until(lambda: len(published(cluster)) == 1000, "the dongle to leave the slices")
    cluster.mknod("/dev/dongle0", 1, 3, mode=0o600)
    until(lambda: len(published(cluster)) == 1003, "the dongle to come back")
    restart_container(cluster, "stays")
    assert cluster.shell("stays", "stat -c %t:%T /dev/dongle").strip() == "1:3"

    # A pod and its claim go while the agent is away.
    assert agent.stop() == 0
    cluster.kubectl("delete", "pod", "goes", "--force")
    until(lambda: len(cluster.get("resourceclaims")["items"]) == 1, "the claim to go")
    start(dongle, legion)
    until(lambda: len(specs(cluster)) == 1 and holders(cluster) == ["stays"], "its spec to go")
    cluster.kubectl("delete", "pod", "stays")
    assert specs(cluster) == {}
    assert list(cluster.path("/var/lib/kubelet/plugins/devic.es").iterdir()) == []


def test_the_scheduler_places_gpu_memory_exactly(cluster: Cluster, start: Start, tmp_path: Path) -> None:
    nvml = Nvml(tmp_path, gpu(0, "NVIDIA L4", 24), gpu(1, "Tesla T4", 16))
    for name, minor in (("nvidia0", 0), ("nvidia1", 1), ("nvidiactl", 255)):
        cluster.mknod(f"/dev/{name}", 195, minor)
    start({"preset": "nvidia"}, {"preset": "nvidia-mem"}, flags=(f"--nvidia-library={nvml.library}",))
    until(lambda: len(published(cluster)) == 4, "two GPUs under two resources")

    def asking(name: str, size: str) -> list[Object]:
        return claiming(name, {"deviceClassName": "nvidia-mem.devic.es", "capacity": {"requests": {"memory": size}}})

    script = "echo $NVIDIA_VISIBLE_DEVICES $GPU_MEMORY_GIB $GPU_MEMORY_TOTAL_GIB /dev/nvidia*"
    cluster.apply(*asking("eighteen", "17500Mi"))
    cluster.wait_phase("eighteen")
    assert cluster.shell("eighteen", script).split() == ["GPU-0", "18", "24", "/dev/nvidia0", "/dev/nvidiactl"]
    assert [each["attributes"]["uuid"]["string"] for each in published(cluster) if "capacity" not in each] == ["GPU-1"]

    cluster.apply(*asking("ten", "10Gi"))
    cluster.wait_phase("ten")
    assert cluster.shell("ten", script).split() == ["GPU-1", "10", "16", "/dev/nvidia1", "/dev/nvidiactl"]
    # 12 GiB are free, but only 6 on each.
    cluster.apply(*asking("seven", "7Gi"), *asking("six", "6Gi"))
    cluster.wait_phase("six")
    assert "cannot allocate all claims" in cluster.get("pod", "seven")["status"]["conditions"][0]["message"]
    assert Counter(holders(cluster)) == {"eighteen": 18, "ten": 10, "six": 6}


def test_an_agent_may_change_only_its_own_slices(cluster: Cluster, kubeconfig: Path) -> None:
    def made(name: str, node: str = NODE, driver: str = "devic.es", pool: str = f"{NODE}/a") -> Object:
        spec = {"nodeName": node, "driver": driver, "pool": {"name": pool, "resourceSliceCount": 1, "generation": 1}}
        return {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec}

    def refusal(*words: str, body: Object | None = None) -> str:
        try:
            cluster.kubectl(f"--kubeconfig={kubeconfig}", *words, stdin=json.dumps(body))
        except Failed as error:
            return str(error)
        return ""

    create = ("create", "--raw", f"{SLICES}?dryRun=All", "-f", "-")
    cluster.apply(*policy(), made("theirs", node="other", pool="other/a"))
    until(lambda: "only the slices of the node" in refusal(*create, body=made("new", node="other")), "the policy")
    assert refusal(*create, body=made("new")) == ""
    assert "only the slices of the driver" in refusal(*create, body=made("new", driver="example.com"))
    assert "only pools that are named after" in refusal(*create, body=made("new", pool="other/a"))
    everywhere = made("new")
    everywhere["spec"] |= {"nodeName": None, "allNodes": True}
    assert "only the slices of the node" in refusal(*create, body=everywhere)
    theirs = cluster.get("resourceslice", "theirs")
    assert "only the slices of the node" in refusal("replace", "--raw", f"{SLICES}/theirs", "-f", "-", body=theirs)
    assert "only the slices of the node" in refusal("delete", "--raw", f"{SLICES}/theirs")
    assert "cannot list resource" in refusal("get", "resourceclaims")
    nodeless = cluster.kubectl("create", "token", "device-agent").strip()
    assert "this token names no node" in refusal(f"--token={nodeless}", *create, body=made("new"))
