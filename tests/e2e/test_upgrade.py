"""From each release to this checkout, under running pods, with the files that the old agent left."""

import base64
import json
from pathlib import Path

import pytest

from tests.e2e.lab import Cluster, Object, call, until
from tests.e2e.mishaps import (
    CORAL,
    H264,
    HEVC,
    ZIGBEE,
    bare_pod,
    equip,
    plug_stick,
    refusals,
    running,
    wait_running,
    wait_unschedulable,
)
from tests.e2e.workers import HOST_ROOT, Worker, Workers
from tests.releases import APIS, FIRST, RELEASES, THIRD, agent_of, is_since
from tests.support.protobuf import unpack

GPU = {"name": "dri", "groups": [{"count": 2, "paths": [{"path": "/dev/dri/renderD*"}]}], "probes": ["vaapi"]}
DEVICES = [
    GPU | {"expose": ["VAProfileH264High", "VAProfileHEVCMain"]},
    {"name": "zigbee", "preset": "zigbee"},
    {"name": "coral", "preset": "coral-usb"},
]
# The first release had none. Each is held by a pod of its name, which finds it at /dev/NAME/tty.
LIVE = [
    {"name": name, "groups": [{"live": how, "match": match, "mountPath": f"/dev/{name}/tty"}]}
    for name, how, match in [
        ("printer", True, {"subsystem": "tty", "vendor": "1a86"}),
        ("plotter", "all", {"subsystem": "tty", "vendor": "0403"}),
    ]
]
# It came with the third release.
PORTABLE = {
    "name": "meter",
    "portable": True,
    "groups": [{"match": {"subsystem": "tty", "vendor": "067b"}, "mountPath": "/dev/meter"}],
}
SLOTS = "devic.es/dri.slots"
# The first release did not give these variables. Under DRA, a container gains them when it restarts.
ADDED = ("DEVICE_", "DEVICES_REQUEST_")
HOLDERS = {"player": H264, "recorder": H264, "hub": ZIGBEE, "frigate": CORAL}


def inside(cluster: Cluster, name: str) -> list[str]:
    """What a container has of its devices."""
    seen = cluster.shell(name, "env | grep ^DEVICE; find /dev -type c | xargs stat -c '%n %t:%T %a'")
    return sorted(line for line in seen.splitlines() if not line.startswith(ADDED))


def as_the_agent_tells(worker: Worker) -> Object:
    """The fields of /devices that both agents have."""
    status = worker.status()
    assert all(each["registered"] for each in status["resources"]), status
    devices = {}
    for each in status["devices"]:
        holders = sorted((claim["pod"], claim["resource"], claim["id"]) for claim in each["claims"])
        # A Coral is now given through a live folder, and no longer by a file of its whole bus.
        keys = ["hostPath", "containerPath", "mode", "gid"] + ["link"] * (each["resource"] != CORAL)
        nodes = [[node[key] for key in keys] for node in each["nodes"]]
        devices[each["resource"], each["id"]] = each["health"], each["free"], nodes, holders
    amounts = {each["name"]: (each["capacity"], each["free"]) for each in status["resources"]}
    return {"devices": devices, "amounts": amounts, "warnings": status["warnings"]}


def as_kubernetes_has_it(cluster: Cluster, worker: Worker, api: str) -> Object:
    if api == "dra":
        slices = [each["spec"] for each in cluster.get("resourceslices")["items"]]
        offered = {(spec["pool"]["name"], device["name"]) for spec in slices for device in spec["devices"]}
        return {"offered": offered, "given": list(map(cdi_edits, cdi_specs(worker)))}
    stored = json.loads(worker.path("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint").read_text())["Data"]
    offered = {name: sorted(ids or ()) for name, ids in stored["RegisteredDevices"].items()}
    for entry in stored["PodDeviceEntries"]:
        # The kubelet writes a reply's variables in any order.
        reply = unpack(base64.b64decode(entry["AllocResp"]))
        entry["AllocResp"] = {field: sorted(map(bytes.hex, reply[field])) for field in sorted(reply)}
    return {"offered": offered, "given": sorted(map(json.dumps, stored["PodDeviceEntries"]))}


def cdi_specs(worker: Worker) -> list[Path]:
    return sorted(worker.path("/run/cdi").glob("*"))


def cdi_edits(spec: Path) -> Object:
    edits = {device["name"]: device["containerEdits"] for device in json.loads(spec.read_text())["devices"]}
    for each in edits.values():
        each["env"] = [line for line in each["env"] if not line.startswith(ADDED)]
    return edits


def plug_live(worker: Worker, tty: int) -> None:
    worker.host.plug("1-5", "1a86:7523", 20 + tty, tty)
    worker.host.plug("1-6", "0403:6001", 21 + tty, tty + 1)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("release", RELEASES)
def test_nothing_changes_for_running_pods(
    cluster: Cluster, workers: Workers, tmp_path: Path, release: str, api: str
) -> None:
    released, live = agent_of(release, tmp_path), [] if release == FIRST else LIVE
    later = [*live, PORTABLE] if is_since(release, THIRD) else live
    holders = HOLDERS | {resource["name"]: f"devic.es/{resource['name']}" for resource in later}
    (worker,) = workers.add(equip, images=False)
    worker.host.plug("1-2", "1a6e:089a", 2)
    plug_live(worker, 6)
    worker.host.plug("1-7", "067b:2303", 40, 1, serial="M1")
    config = [f"--host-root={HOST_ROOT}", *(f"--device={json.dumps(each)}" for each in DEVICES + later)]
    flags = [*config, "--api=dra" if api == "dra" else "--publish-capacity", f"--kubeconfig={worker.kubeconfig}"]
    if api == "dra":
        cluster.apply(call(*released, "manifests", *config, "--api=dra"))
    old = worker.start_agent(*flags, program=released)
    cluster.apply(*(bare_pod(name, resource, worker) for name, resource in holders.items()))
    containers = wait_running(cluster, len(holders))
    seen = {name: inside(cluster, name) for name in holders}
    told, recorded = as_the_agent_tells(worker), as_kubernetes_has_it(cluster, worker, api)
    assert {holder[0] for device in told["devices"].values() for holder in device[-1]} == holders.keys()
    if (release, api) == (FIRST, "device-plugin"):
        # These pods have no token. The old agent did not count them, and so let pods come that the kubelet refused.
        assert told["amounts"][SLOTS] == (2, 2)
        told["amounts"][SLOTS], recorded["offered"][SLOTS] = (0, 0), []

    assert old.stop() == 0
    worker.start_agent(*flags)

    def unchanged() -> bool:
        assert as_the_agent_tells(worker) == told
        assert as_kubernetes_has_it(cluster, worker, api) == recorded
        return True

    until(unchanged, "the new agent to take over")
    assert running(cluster) == containers
    assert {name: inside(cluster, name) for name in holders} == seen

    # The folders that the old agent made follow a replug, in containers that run on.
    worker.host.unplug("1-5")
    worker.host.unplug("1-6")
    plug_live(worker, 8)

    def live_minors() -> list[str]:
        return [cluster.shell(each["name"], f"stat -c %T /dev/{each['name']}/tty").strip() for each in live]

    until(lambda: live_minors() == ["8", "9"][: len(live)], "the live nodes to follow")
    assert running(cluster) == containers
    seen |= {each["name"]: inside(cluster, each["name"]) for each in live}

    # A new container is made from what the old agent answered, so its links and specs must still lead to the devices.
    worker.host.unplug("1-1")
    worker.host.unplug("1-7")
    # A modem takes the socket of one stick, and the numbers of both.
    worker.host.plug("1-1", "12d1:1506", 41, 0, 1)
    worker.host.plug("1-8", "067b:2303", 42, 4, serial="M1")
    plug_stick(worker, "1-4", tty=3)
    until(lambda: "/dev/ttyUSB3" in json.dumps(worker.status()["devices"]), "the replug to be seen")
    for name in holders:
        cluster.kubectl("exec", name, "--", "kill", "1", check=False)
    assert wait_running(cluster, len(holders), after=containers).keys() == containers.keys()
    assert cluster.shell("hub", "stat -c %t:%T /dev/zigbee") == worker.run("stat", "-c", "%t:%T", "/dev/ttyUSB3")
    if "meter" in holders:
        assert cluster.shell("meter", "stat -c '%T %a' /dev/meter").strip() == "4 666"
    for name in holders.keys() - {"hub", "meter"}:
        assert inside(cluster, name) == seen[name]

    # The old pods still fill the GPU under its other names, until they end.
    cluster.apply(bare_pod("newcomer", HEVC, worker))
    wait_unschedulable(cluster, 1)
    cluster.kubectl("delete", "pods", *holders)
    cluster.wait_phase("newcomer")
    assert len(cdi_specs(worker)) == (1 if api == "dra" else 0)
    if live:
        until(lambda: not list(worker.path("/dev/device-agent").glob("*/*/*/*")), "the live nodes to go")
    assert refusals(cluster) == []
