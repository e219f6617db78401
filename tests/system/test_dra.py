"""--api dra against a stand-in API server, with grpcio in the kubelet's place."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.dra import STICK, THING
from tests.support.needs import need
from tests.support.node import paths
from tests.support.nvml import Nvml, gpu
from tests.support.protobuf import text, unpack
from tests.support.waiting import until


def test_it_publishes_once_the_kubelet_has_taken_it(rig, node):
    node.start(*rig.flags, THING)
    info = rig.register(error="no such version")
    assert (text(info, 1), text(info, 2), info[4][0]) == ("DRAPlugin", "devic.es", b"v1.DRAPlugin")
    until(lambda: "no such version" in rig.warnings() and "watch" in rig.api.calls)
    assert (node.get("/readyz")[0], rig.api.slices) == (503, {})

    rig.socket.unlink()
    rig.register()
    until(lambda: node.get("/readyz")[0] == 200)
    (published,) = rig.api.slices.values()
    assert published["metadata"]["ownerReferences"][0]["uid"] == "uid-of-n1"
    assert (published["spec"]["nodeName"], len(published["spec"]["devices"]), rig.warnings()) == ("n1", 2, "")

    stream = rig.channel.unary_stream("/v1.DRAResourceHealth/NodeWatchResources")(b"")
    assert next(stream) == b""
    began = time.monotonic()
    node.agent.terminate()
    assert node.agent.wait(10) == 0
    # The watch and the stream are open, and either could hold it for minutes.
    assert time.monotonic() - began < 3
    assert not rig.socket.exists()


def test_slices_follow_hotplug_and_come_back(rig, node):
    def pools():
        return {(spec["pool"]["generation"], spec["pool"]["resourceSliceCount"]) for spec in rig.api.specs()}

    node.mknod("/dev/other")
    rig.start(paths("thing", "/dev/thing*", count=1000), paths("other", "/dev/other"), devices=1001)
    assert pools() == {(1, 8), (1, 1)}
    node.mknod("/dev/thing1")
    assert len({device["name"] for device in rig.offered(2001)}) == 2001
    assert pools() == {(2, 16), (1, 1)}
    assert max(len(spec["devices"]) for spec in rig.api.specs()) <= 128
    node.at("/dev/thing0").unlink()
    rig.offered(1001)
    assert pools() == {(3, 8), (1, 1)}
    rig.api.wipe()
    rig.offered(1001)
    assert pools() == {(4, 8), (2, 1)}

    # Slices of a resource that has left the config.
    node.kill()
    rig.start(paths("other", "/dev/other"), devices=1)


def test_trouble_with_the_api_server_is_retried(rig, node):
    rig.api.failures = {"list": [0, 0], "post": [429], "watch": [410], "put": [409]}
    began = time.monotonic()
    rig.start(THING, devices=2)
    assert time.monotonic() - began > 1, "Retry-After was not kept"
    until(lambda: not rig.api.failures["watch"])
    node.mknod("/dev/thing1")
    first, *_ = rig.offered(4)
    rig.api.failures["get"] = [503]
    rig.allocate("a", first)
    assert rig.prepare("a")[0][0][3] == first["name"]
    assert not any(rig.api.failures.values())
    node.logs("cannot reach the API server")
    until(lambda: not rig.warnings())


def test_a_cluster_without_dra_and_a_refused_pool_are_explained(rig, node):
    node.mknod("/dev/other")
    rig.api.has_dra, rig.api.refused_pool = False, "thing"
    rig.start(THING, paths("other", "/dev/other"))
    until(lambda: "does not serve resource.k8s.io/v1, which came with Kubernetes 1.34" in rig.warnings())
    rig.api.has_dra = True
    rig.offered(1)
    until(lambda: [each["registered"] for each in node.status()["resources"]] == [False, True])
    assert "422: this pool is invalid" in rig.warnings()


def test_prepare_and_unprepare(rig, node):
    node.gpu(128, "H264High:VLD")
    node.at("/etc/firmware").write_text("")
    dri = paths("dri", "/dev/dri/*", count=2, probes=["vaapi"], require=["vaapi"], env={"A": "b=c"})
    dri["mounts"] = [{"path": "/etc/firmware", "readOnly": True}]
    first, second = rig.start(dri, devices=2)
    rig.allocate("a", first, class_name="dri-vaprofileh264high.devic.es")
    rig.allocate("twin", first)
    rig.allocate("unknown", second | {"name": "dri-" + "0" * 40})
    rig.allocate("elsewhere", second | {"pool": "n2/dri"})
    rig.allocate("replaced", second)
    rig.api.claims["replaced"]["metadata"]["uid"] = "new"
    good, *errors = rig.prepare("a", "unknown", "elsewhere", "replaced", "deleted")
    assert good == [{1: "r", 2: first["pool"], 3: first["name"], 4: "dra.devic.es/claim=claim-uid-a-r"}]
    for error, expected in zip(errors, ("not on this node", "of another node", "was replaced", "404"), strict=True):
        assert expected in error
    assert rig.prepare("a") == [good]
    assert "still held by media/a" in rig.prepare("twin")[0]

    edits, path = rig.edits("a")["r"], "/dev/dri/renderD128"
    variables = ("DEVICES_DRI", "DEVICES_DRI_VAPROFILEH264HIGH", "DEVICES_REQUEST_R")
    variables += ("DEVICE_DRI_PATH", "DEVICE_DRI_VAPROFILEH264HIGH_PATH")
    assert edits["env"].items() >= (dict.fromkeys(variables, path) | {"A": "b=c"}).items()
    assert [(each["path"], each["type"], each["major"], "uid" in each) for each in edits["deviceNodes"]] == [
        (path, "c", 60, False)
    ]
    assert [(each["hostPath"], each["options"][-1]) for each in edits["mounts"]] == [("/etc/firmware", "ro")]
    assert [(c["namespace"], c["pod"], c["podUid"]) for c in node.claims()] == [("media", "a", "pod-a")]
    assert not any(each["name"].endswith(".slots") for each in node.status()["resources"])
    metrics = node.get("/metrics")[1]
    assert 'device_agent_slots_free{resource="devic.es/dri"} 1.0' in metrics
    assert 'allocations_total{resource="devic.es/dri-VAProfileH264High"} 1.0' in metrics

    # Admin access takes no slot, and leaves the holder's alone.
    rig.allocate("admin", first, requests=["r/second-choice"], adminAccess=True)
    assert rig.prepare("admin")[0][0][1] == "r"
    assert path in rig.nodes("admin")
    assert rig.unprepare("admin") == [""]
    assert len(node.claims()) == 1

    del rig.api.claims["a"]
    assert rig.unprepare("a", "a", "never") == ["", "", ""]
    assert (node.claims(), list(rig.cdi.iterdir()), list(rig.home.iterdir())) == ([], [], [])
    assert rig.prepare("twin")[0][0][3] == first["name"]
    # Given up and allocated again, without an Unprepare in between.
    rig.allocate("twin", second)
    assert rig.prepare("twin")[0][0][3] == second["name"]
    assert [second["name"]] == [f"dri-{claim['id']}" for claim in node.claims()]


def test_a_restart_restores_live_claims_and_drops_the_rest(rig, node):
    devices = rig.start(paths("thing", "/dev/thing*", count=3), devices=3)
    for name, device in zip(("live", "ended", "later"), devices, strict=True):
        rig.allocate(name, device)
    rig.prepare("live", "ended", "later")
    before = rig.edits("live")
    node.kill()
    del rig.api.claims["ended"]
    (rig.cdi / "dra.devic.es_uid-live.json").unlink()
    for name in ("dra.devic.es_orphan.json", "nvidia.json"):
        (rig.cdi / name).write_text("{}")
    (rig.home / "claim-uid-later.json").write_text('{"version": 3}')

    rig.start(paths("thing", "/dev/thing*", count=3))
    assert rig.edits("live") == before
    assert list(rig.registry.iterdir()) == [rig.socket]
    until(lambda: not rig.edits("ended"))
    assert [claim["pod"] for claim in node.claims()] == ["live"]
    assert "it has version 3" in rig.warnings()
    assert rig.edits("later")
    assert rig.unprepare("later", "live") == ["", ""]
    assert ([path.name for path in rig.cdi.iterdir()], list(rig.home.iterdir())) == (["nvidia.json"], [])


def test_prepare_waits_for_a_probe_after_a_restart(rig, node):
    node.gpu(128, "H264High:VLD")
    dri = paths("dri", "/dev/dri/*", probes=["vaapi"], require=["vaapi"])
    rig.allocate("a", *rig.start(dri, devices=1))
    node.kill()
    node.vainfo(128, script=f"until [ -e {node.dir}/go ]; do sleep 0.05; done; echo VAProfileH264High:VAEntrypointVLD")
    rig.api.calls.clear()
    rig.start(dri)
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(rig.prepare, "a")
        until(lambda: "get" in rig.api.calls and "waiting for a probe" in node.skipped())
        (node.dir / "go").touch()
        assert answer.result()[0][0][1] == "r"


def test_a_replug_rewrites_the_spec_and_is_reported(rig, node):
    def report():
        return [(text(unpack(d[1][0]), 2), d[2], text(d, 5)) for d in map(unpack, unpack(next(stream))[1])]

    node.plug("1-1", "10c4:ea60", 2, 0, serial="A")
    (device,) = rig.start(STICK, devices=1)
    assert device["attributes"]["serial"] == {"string": "A"}
    stream = rig.channel.unary_stream("/v1alpha1.DRAResourceHealth/NodeWatchResources")(b"", timeout=8)
    assert report() == []
    rig.allocate("a", device)
    rig.prepare("a")
    before = rig.nodes("a")
    assert report() == [(device["name"], [1], "")]

    node.unplug("1-1")
    ((_, health, reason),) = report()
    assert (health, reason.endswith("was unplugged")) == ([2], True)
    # Other hardware takes ttyUSB0, and must not reach the container.
    node.plug("1-2", "0403:6001", 3, 0, serial="B")
    until(lambda: not rig.edits("a"))
    assert "was unplugged" in rig.prepare("a")[0]

    node.plug("1-1", "10c4:ea60", 4, 1, serial="A")
    assert report() == [(device["name"], [1], "")]
    after = until(lambda: rig.nodes("a"))
    assert list(after) == list(before) == ["/dev/ttyUSB0"]
    uevent = node.at("/sys/class/tty/ttyUSB1/uevent").read_text()
    assert "MAJOR={}\nMINOR={}\n".format(*after["/dev/ttyUSB0"]) in uevent

    shutil.rmtree(rig.cdi)
    until(lambda: rig.nodes("a") == after)


def test_requests_that_want_one_container_path(rig, node):
    for number in (1, 2):
        node.mknod(f"/dev/thing{number}", 60, 7 + number)
    thing = {"name": "thing", "groups": [{"count": 2, "paths": [{"path": "/dev/thing*", "mountPath": "/dev/it"}]}]}
    devices = rig.start(thing, devices=6)
    requests = ["container-0-request-0", "container-0-request-1", "container-1-request-0"]
    rig.allocate("pod", *devices[:3], requests=requests, extended=True)
    rig.allocate("own", *devices[3:5], requests=["left", "right"])
    rig.prepare("pod", "own")
    assert [rig.nodes("pod", each) for each in requests] == [
        {"/dev/it": (60, 7)},
        {"/dev/it-2": (60, 8)},
        {"/dev/it": (60, 9)},
    ]
    seen = [edits["env"]["DEVICES_THING"] for edits in rig.edits("pod").values()]
    assert seen == ["/dev/it,/dev/it-2", "/dev/it,/dev/it-2", "/dev/it"]
    variables = ("DEVICES_THING", "DEVICE_THING_PATH", "DEVICES_REQUEST_RIGHT")
    assert rig.edits("own")["right"]["env"].items() >= dict.fromkeys(variables, "/dev/it-2").items()


def test_a_refused_claim_holds_nothing(rig, node):
    node.mknod("/dev/other")
    offered = rig.start(paths("other", "/dev/other"), THING | {"maxPerContainer": 1}, devices=3)
    rig.allocate("greedy", *offered)
    assert "maxPerContainer is 1" in rig.prepare("greedy")[0]
    assert node.claims() == []

    rig.cdi.write_text("not a folder")
    rig.allocate("a", offered[0])
    assert f"cannot write {rig.cdi}" in rig.prepare("a")[0]
    assert rig.unprepare("a") == [""]
    assert node.claims() == []


def test_a_second_agent_waits_for_the_first(rig, node):
    rig.start(THING, devices=2)
    first = node.agent
    node.start(*rig.flags, paths("thing", "/dev/thing*", count=5))
    until(lambda: "another device-agent is the driver devic.es" in rig.warnings())
    assert len(rig.api.devices()) == 2
    first.terminate()
    first.wait()
    rig.register()
    rig.offered(5)


@pytest.mark.parametrize("consumable", [True, False])
def test_gpu_memory(rig, node, consumable):
    need(shutil.which("gcc"), "gcc")
    nvml = Nvml(node.dir, gpu(0, "Tesla T4", 16))
    for name in ("nvidia0", "nvidiactl"):
        node.mknod(f"/dev/{name}")
    rig.api.consumable = consumable
    listed = 1 if consumable else 16
    offered = rig.start("--preset=nvidia", "--preset=nvidia-mem", "--nvidia-library", nvml.library, devices=1 + listed)
    whole, *memory = sorted(offered, key=lambda device: device["attributes"]["resource"]["string"])
    if consumable:
        assert memory[0]["capacity"]["memory"]["value"] == "16Gi"
        rig.allocate("a", *memory, consumedCapacity={"memory": "10Gi"}, shareID="share-1")
        rig.allocate("over", *memory, consumedCapacity={"devic.es/memory": "6.5G"}, shareID="share-2")
        assert rig.prepare("a")[0][0][5] == "share-1"
        assert "was given 7 GiB of /dev/nvidia0, which has 6 GiB free" in rig.prepare("over")[0]
    else:
        rig.allocate("a", *memory[:10])
        assert len(rig.prepare("a")[0]) == 10
    env = rig.edits("a")["r"]["env"]
    assert (env["GPU_MEMORY_GIB"], env["GPU_MEMORY_TOTAL_GIB"], env["NVIDIA_VISIBLE_DEVICES"]) == ("10", "16", "GPU-0")

    assert whole not in rig.offered(listed)
    rig.allocate("whole", whole)
    assert "in use through devic.es/nvidia-mem" in rig.prepare("whole")[0]
    rig.unprepare("a")
    rig.offered(1 + listed)
    nvml.xid(0, 79)
    rig.offered(0)


def test_device_plugin_mode_loads_none_of_it(node):
    node.mknod("/dev/thing0")
    node.start(THING, env={"PYTHONVERBOSE": "1"})
    node.offers(thing=2)
    node.status()
    loaded = [line.split("'")[1] for line in node.log().splitlines() if line.startswith("import 'agent.")]
    assert "agent.kubelet.plugins" in loaded
    assert [name for name in loaded if any(word in name for word in ("dra", "cluster", "k8s", "v1alpha1"))] == []
