"""`realPaths` and `waitForDevice` under the real runc and the real kubelet."""

import json
import os
import shutil
import stat
from contextlib import closing
from pathlib import Path

import pytest

from tests.e2e.lab import Cluster, Object, call, deployment, pod, until
from tests.support.host import Host
from tests.support.node import Node

NULL, ZERO = os.makedev(1, 3), os.makedev(1, 5)


def in_user_namespace(bundle: Path, reply: Object) -> str:
    """The numbers of the node that arrives at the reply's path, in a spec made as containerd makes it."""
    (given,) = reply["devices"]
    numbers = os.stat(given["host_path"]).st_rdev
    (bundle / "rootfs").mkdir(parents=True)
    shutil.copy("/bin/busybox", bundle / "rootfs")
    same_ids = [{"containerID": 0, "hostID": 0, "size": 65536}]
    device = {"path": given["container_path"], "type": "c", "major": os.major(numbers), "minor": os.minor(numbers)}
    spec = {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {"cwd": "/", "args": ["/busybox", "stat", "-c", "%t:%T", given["container_path"]]},
        "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"}],
        "linux": {
            "namespaces": [{"type": kind} for kind in ("user", "mount", "pid")],
            "uidMappings": same_ids,
            "gidMappings": same_ids,
            "devices": [device],
        },
    }
    (bundle / "config.json").write_text(json.dumps(spec))
    return call(
        "runc", "--root", bundle / "state", "run", "--bundle", bundle, f"userns-{os.getpid()}", input=""
    ).strip()


@pytest.mark.usefixtures("tools")
@pytest.mark.parametrize(("real_paths", "arrives"), [(False, "1:3"), (True, "1:5")])
def test_in_a_user_namespace_only_real_paths_bring_the_right_device(real_paths: bool, arrives: str) -> None:
    with closing(Node()) as node:
        other, ours = str(node.dir / "stick0"), str(node.dir / "stick1")
        os.mknod(other, stat.S_IFCHR | 0o666, NULL)
        os.mknod(ours, stat.S_IFCHR | 0o666, ZERO)
        groups = [{"paths": [{"path": ours, "mountPath": other}]}]
        node.start({"name": "it", "groups": groups, "realPaths": real_paths}, "--host-root=/")
        node.offers(it=1)
        assert in_user_namespace(node.dir / "bundle", node.kubelet.admit("a", "devic.es/it")) == arrives


def test_the_kubelet_holds_a_container_back_until_its_device_returns(cluster: Cluster) -> None:
    cluster.mknod("/dev/stick", 1, 5)
    resource = {"name": "stick", "groups": [{"paths": [{"path": "/dev/stick"}]}], "waitForDevice": True}
    cluster.start_agent("--publish-capacity", "--kubeconfig", cluster.kubeconfig, config={"devices": [resource]})
    cluster.wait_allocatable({"devic.es/stick": 1})
    script = "until [ -e /tmp/end ]; do sleep 0.1; done"
    cluster.apply(pod("app", {"devic.es/stick": 1}, script, restartPolicy="Always"))
    cluster.wait_phase("app")

    def status() -> Object:
        return cluster.get("pod", "app")["status"]["containerStatuses"][0]

    cluster.unplug("/dev/stick")
    until(lambda: cluster.status()["devices"][0]["health"] == "Unhealthy", "the agent to miss the stick")
    cluster.kubectl("exec", "app", "--", "sh", "-c", "mkdir -p /tmp; touch /tmp/end", check=False)
    until(lambda: "is unplugged" in cluster.kubectl("get", "events"), "the agent's refusal in the events", every=0.5)
    cluster.mknod("/dev/stick", 1, 5)
    until(lambda: status()["restartCount"] and "running" in status()["state"], "the container to start", every=0.5)


def test_heal_replaces_the_pod_whose_real_path_is_gone(cluster: Cluster, tmp_path: Path) -> None:
    host = Host(tmp_path)

    def plug(tty: int) -> None:
        cluster.mknod(f"/dev/ttyUSB{tty}", 188, tty)
        host.plug("1-1", "1cf1:0030", 4 + tty, tty, serial="A1")

    plug(0)
    flags = ["--heal", "--publish-capacity", "--kubeconfig", cluster.kubeconfig, "--host-root", str(host.root)]
    cluster.start_agent(*flags, config={"devices": [{"preset": "zigbee", "realPaths": True, "healAfter": "never"}]})
    script = "while [ ! -e /tmp/end ]; do sleep 0.1; done"
    cluster.apply(deployment("hub", {"devic.es/zigbee": 1}, script=script))
    until(lambda: cluster.shell("deployment/hub", "ls /dev/ttyUSB*") == "/dev/ttyUSB0\n")
    cluster.unplug("/dev/ttyUSB0")
    host.unplug("1-1")
    until(lambda: cluster.status()["devices"][0]["health"] == "Unhealthy", "the agent to miss the stick")
    cluster.kubectl("exec", "deployment/hub", "--", "touch", "/tmp/end", check=False)
    until(lambda: "is unplugged" in cluster.kubectl("get", "events"), "the container to be held back")
    plug(1)
    until(lambda: cluster.shell("deployment/hub", "ls /dev/ttyUSB*") == "/dev/ttyUSB1\n", "a new pod")
