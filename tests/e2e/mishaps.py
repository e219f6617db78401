"""What the tests of healing and its benchmark share: a worker's hardware, the agent's config, and what befalls them."""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import yaml

from tests.e2e.image_chart import DEPLOY, FAIR_CPU, NAMESPACE, install, ready_agent
from tests.e2e.lab import SCRATCH, Cluster, Object, deployment, pod, stateful_set, until
from tests.e2e.workers import HOST_ROOT, ON_WORKERS, Worker
from tests.support import unit_file

H264, HEVC = "devic.es/dri-VAProfileH264High", "devic.es/dri-VAProfileHEVCMain"
DRI, ZIGBEE, CORAL, PRINTER, NULL = (f"devic.es/{name}" for name in ("dri", "zigbee", "coral", "printer", "null"))
PROFILES = ["VAProfileH264High", "VAProfileHEVCMain"]
CONFIG = {
    "presets": [],
    "devices": [
        {
            "name": "dri",
            "groups": [{"count": 2, "paths": [{"path": "/dev/dri/renderD*"}]}],
            "probes": [{"name": "vaapi", "every": 1}],
            "require": ["vaapi"],
            "expose": PROFILES,
            "healAfter": 2,
            "interchangeable": True,
        },
        {"name": "zigbee", "preset": "zigbee", "healAfter": 5},
        {"name": "coral", "preset": "coral-usb", "healAfter": 2},
        {
            "name": "printer",
            "groups": [
                {"count": 4, "live": True, "match": {"subsystem": "tty", "vendor": "1a86"}, "mountPath": "/dev/p/"}
            ],
            "healAfter": 1,
        },
        {"name": "null", "groups": [{"count": 100, "paths": [{"path": "/dev/null", "mountPath": "/dev/thing"}]}]},
    ],
}


def plug_gpu(worker: Worker) -> None:
    worker.gpu(128, PROFILES)


def plug_stick(worker: Worker, port: str = "1-1", tty: int = 0) -> None:
    worker.host.plug(port, "10c4:ea60", 10 + tty, tty, product="Sonoff Zigbee 3.0 USB Dongle Plus", serial="A1")


def plug_radio(worker: Worker) -> None:
    worker.host.plug("1-4", "10c4:ea60", 7, 5, product="Home Assistant Connect ZBT-1", serial="THREAD")


def equip(worker: Worker) -> None:
    plug_stick(worker)
    plug_gpu(worker)


def install_unattended(cluster: Cluster, **values: Any) -> None:
    """The chart on the workers as the README installs it, with their made-up sysfs and vainfo."""
    lab = {
        "config": CONFIG,
        **FAIR_CPU,
        # Its Job would add seconds to each install, and has tests of its own.
        "configCheck": False,
        "maxUnavailable": 2,
        "nodeSelector": ON_WORKERS,
        "hostMounts": [SCRATCH],
        "extraArgs": [f"--host-root={HOST_ROOT}"],
        "extraEnv": [{"name": "PATH", "value": f"{SCRATCH}/bin:/opt/device-agent/bin:/usr/bin"}],
    }
    install(cluster, "slim", **yaml.safe_load((DEPLOY / "values/unattended.yaml").read_text()) | lab | values)


def start_host_service(worker: Worker) -> None:
    """Does what systemd does with the unit: runs its command, and returns once the agent says that it is ready."""
    flags = [word for word in unit_file.setting("ExecStart")[1:] if not word.startswith(("--config", "$"))]
    address = worker.folder / "notify"
    address.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(address))
        manager.settimeout(int(*unit_file.setting("TimeoutStartSec")))
        worker.start_agent(*flags, f"--host-root={HOST_ROOT}", config=CONFIG, env={"NOTIFY_SOCKET": str(address)})
        while b"READY=1" not in manager.recv(4096):
            pass


def on(worker: Worker) -> Object:
    """Keywords for a pod that the scheduler must place on this worker."""
    return {"nodeSelector": {"kubernetes.io/hostname": worker.name}}


def household(worker: Worker, gpu: str = H264) -> list[Object]:
    """Four pods with controllers, which take an equipped worker's stick and both slots of its GPU."""
    return [
        deployment("player", {gpu: 1}, replicas=2, **on(worker)),
        deployment("tunnel", {NULL: 1}, **on(worker)),
        stateful_set("hub", {ZIGBEE: 1}, **on(worker)),
    ]


def bare_pod(name: str, resource: str, worker: Worker) -> Object:
    return pod(name, {resource: 1}, restartPolicy="Always", **on(worker))


def running(cluster: Cluster) -> dict[str, str]:
    """The ID of each running container, by its pod's UID."""
    return {
        each["metadata"]["uid"]: status["containerID"]
        for each in cluster.pods()
        for status in each["status"].get("containerStatuses", [])
        if "running" in status["state"] and "deletionTimestamp" not in each["metadata"]
    }


def wait_running(cluster: Cluster, count: int, *, after: dict[str, str] | None = None) -> dict[str, str]:
    """Waits until that many containers run, none of them among those of `after`."""

    def anew() -> dict[str, str]:
        found = running(cluster)
        assert len(set(found.values()) - set((after or {}).values())) == len(found) == count, cluster.phases()
        return found

    return until(anew, f"{count} new containers to run", timeout=180, every=0.3)


def wait_unschedulable(cluster: Cluster, count: int) -> None:
    def waiting() -> int:
        conditions = [c for each in cluster.pods() for c in each["status"].get("conditions", [])]
        return sum(condition.get("reason") == "Unschedulable" for condition in conditions)

    until(lambda: waiting() == count, f"{count} pods to wait for a node")


def agent_start(cluster: Cluster, worker: Worker) -> float:
    """When its container started, rounded down to a second."""
    (status,) = ready_agent(cluster, node=worker.name)["status"]["containerStatuses"]
    return datetime.fromisoformat(status["state"]["running"]["startedAt"]).timestamp()


def registration(cluster: Cluster, worker: Worker) -> float:
    name = ready_agent(cluster, node=worker.name)["metadata"]["name"]
    lines = map(json.loads, cluster.kubectl("-n", NAMESPACE, "logs", name).splitlines())
    return next(datetime.fromisoformat(line["ts"]).timestamp() for line in lines if line["msg"] == "registered")


def events(cluster: Cluster, reason: str) -> list[Object]:
    return cluster.get("events", f"--field-selector=reason={reason},involvedObject.kind=Pod")["items"]


def refusals(cluster: Cluster) -> list[str]:
    """What the kubelets said of each pod that they did not admit. It outlasts the pod."""
    return [
        f"{event['involvedObject']['name']}: {event['message']}"
        for event in cluster.get("events")["items"]
        if event["reason"].startswith(("UnexpectedAdmissionError", "OutOf"))
    ]


@contextmanager
def making_pods(cluster: Cluster, worker: Worker) -> Iterator[list[int]]:
    """A Deployment that grows by a few pods a second, while fewer than 8 have yet to run. Gives its sizes so far."""
    cluster.apply(deployment("growing", {NULL: 1}, **on(worker)))
    sizes, stop = [1], threading.Event()

    def grow() -> None:
        while sizes[-1] < 90 and not stop.wait(0.25):
            if sizes[-1] - cluster.get("deployment/growing")["status"].get("readyReplicas", 0) < 8:
                cluster.kubectl("scale", "deployment/growing", f"--replicas={sizes[-1] + 1}")
                sizes.append(sizes[-1] + 1)

    thread = threading.Thread(target=grow)
    thread.start()
    try:
        yield sizes
    finally:
        stop.set()
        thread.join()


def only_pod(cluster: Cluster, app: str) -> Object:
    (found,) = (each for each in cluster.pods(labels=f"app={app}") if "deletionTimestamp" not in each["metadata"])
    return found


def status_of(cluster: Cluster, worker: Worker) -> Object:
    return cluster.status(ready_agent(cluster, node=worker.name)["status"]["podIP"])


def waits(cluster: Cluster, worker: Worker, code: str, count: int = 1) -> list[Object]:
    """Returns once the healer has judged so many pods, and left them for that reason."""

    def found() -> list[Object]:
        waits = status_of(cluster, worker)["waits"]
        assert [each["code"] for each in waits] == [code] * count, waits
        return waits

    return until(found, f"the healer to wait with {code}")


def break_gpu(worker: Worker) -> None:
    worker.path(f"{SCRATCH}/vainfo/renderD128").unlink()
