"""Live devices under the chart's own DaemonSet, with runc and with crun.

No driver here answers a USB serial port's number. So the kernel's "No such device" is what a granted open looks
like, and "not permitted" a refused one. The QEMU guest has the real drivers.
"""

import os

import pytest
import yaml

from tests.e2e.image_chart import NAMESPACE, container_ids, install, ready_agent
from tests.e2e.lab import BUSYBOX, REPOSITORY, SCRATCH, Cluster, Object, container, pod, until
from tests.e2e.workers import HOST_ROOT, ON_WORKERS, Worker, Workers
from tests.support.examples import load, with_image, without_claims

PORT, DIALOUT = "/dev/printer/tty", 20
CRUN = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "crun"}, "handler": "crun"}


def live_config(api: str) -> Object:
    config = yaml.safe_load((REPOSITORY / "config/live.yaml").read_text())
    # The chart's default is `dri`, whose probe the slim image cannot run.
    config["presets"] = []
    # One slot for each pod below.
    config["devices"][0]["groups"][0]["count"] = 3
    flags = {"api": "dra"} if api == "dra" else {"publishCapacity": True}
    where = {"nodeSelector": ON_WORKERS, "hostMounts": [SCRATCH], "extraArgs": [f"--host-root={HOST_ROOT}"]}
    return {"config": config, **flags, **where}


def example(name: str) -> Object:
    found = without_claims(with_image(load(name), BUSYBOX))
    # In place of `portable`, which config/live.yaml leaves off.
    found["spec"]["template"]["spec"].setdefault("securityContext", {})["supplementalGroups"] = [DIALOUT]
    return found


def plain_user(name: str, **spec: object) -> Object:
    app = container({"devic.es/printer": 1}, securityContext={"capabilities": {"drop": ["ALL"]}})
    user = {"runAsUser": 1000, "runAsGroup": 1000, "supplementalGroups": [DIALOUT]}
    return pod(name, containers=[app], securityContext=user, restartPolicy="Always", **spec)


def switch_on(worker: Worker, tty: int) -> None:
    worker.host.plug("1-1", "1a86:7523", 4 + tty % 100, tty)
    os.chown(worker.path(f"/dev/ttyUSB{tty}"), 0, DIALOUT)
    worker.path(f"/dev/ttyUSB{tty}").chmod(0o660)


def opens(cluster: Cluster, name: str, minor: int, answer: str = "No such device or address") -> None:
    def tried() -> bool:
        said = cluster.shell(name, f"stat -c %T {PORT}; head -c0 {PORT} 2>&1; true")
        assert said.startswith(f"{minor:x}\n") and answer in said, said
        return True

    until(tried, f"{name} to get {answer!r} from minor {minor}")


@pytest.mark.parametrize("api", ["device-plugin", "dra"])
def test_running_containers_see_their_devices_come_and_go(cluster: Cluster, workers: Workers, api: str) -> None:
    def plug_coral(node: Worker) -> None:
        node.host.plug("1-2", "1a6e:089a", 2)
        node.host.plug("1-3", "0781:5581", 3)

    (worker,) = workers.add(plug_coral)
    install(cluster, "slim", **live_config(api))
    agent = ready_agent(cluster, node=worker.name)
    cluster.apply(CRUN, plain_user("runc"), plain_user("crun", runtimeClassName="crun"))
    # As Frigate often runs. The runtime would make the host's USB device files in its read-only folder.
    detector = container({"devic.es/coral-usb": 1}, securityContext={"privileged": True})
    cluster.apply(example("octoprint"), pod("frigate", containers=[detector]))
    until(lambda: list(cluster.phases().values()) == ["Running"] * 4, "all four pods to run", 90, every=1)
    printers, started = ("runc", "crun", "deployment/octoprint"), container_ids(cluster)
    assert [cluster.shell(name, "ls /dev/printer") for name in printers] == [""] * 3

    switch_on(worker, 0)
    for name in printers:
        opens(cluster, name, 0)
        # The rules came without nodes, and none can be made.
        assert cluster.shell(name, "find /dev/.live -type c; mknod /dev/x c 188 1 || echo refused") == "refused\n"

    cluster.kubectl("-n", NAMESPACE, "delete", "pod", agent["metadata"]["name"])
    worker.host.unplug("1-1")
    worker.host.unplug("1-2")
    ready_agent(cluster, agent, worker.name)
    switch_on(worker, 3)
    worker.host.plug("1-2", "18d1:9302", 9)
    for name in printers:
        opens(cluster, name, 3)
    until(lambda: cluster.shell("frigate", "find /dev/bus/usb -type c") == "/dev/bus/usb/001/009\n")

    worker.host.unplug("1-1")
    switch_on(worker, 200)
    for name in printers:
        opens(cluster, name, 200, "Operation not permitted")
    assert container_ids(cluster) == started

    # The power fails. DRA admits the pods again, where a device plugin's pod starts too late.
    if api == "dra":
        worker.reboot()
        ready_agent(cluster, node=worker.name)
        # As --heal does. The kubelet would take a minute to try again.
        cluster.kubectl("annotate", "pods", "--all", "lab.local/wake=1")
        until(lambda: cluster.shell("runc", "ls /dev/printer") == "", "the container to start again", 150)
        switch_on(worker, 1)
        opens(cluster, "runc", 1)

    cluster.kubectl("delete", "deployments,pods", "--all", "--grace-period=1")
    until(lambda: not os.listdir(worker.path("/dev/device-agent")), "the folders to go")
