"""`cordon`, `uncordon` and `drain` as processes, against a real agent and stand-ins for kubectl and the API server."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.support import cordons
from tests.support.cordons import NAME, start
from tests.support.dra import Rig
from tests.support.host import REAL_NODES
from tests.support.kubelet import grpc
from tests.support.laptop import LAPTOP_AGENT
from tests.support.needs import need
from tests.support.node import matching, paths
from tests.support.node_server import write
from tests.support.protobuf import pack
from tests.support.waiting import until

STICK, RAW = matching("stick", subsystem="tty"), paths("raw", "/dev/ttyUSB*")
api, user = cordons.api, cordons.user


def cordoned(node):
    return sorted((each["resource"], each["name"]) for each in node.status()["devices"] if each["cordons"])


def events(api):
    return [each["reason"] for each in list(api.events.values())]


@pytest.mark.parametrize("word", ["A", "1-2", "/dev/ttyUSB0", "/dev/serial/by-id/usb-Zigbee_A"])
def test_it_covers_each_resource_and_follows_the_hardware(node, api, user, word):
    node.link("/dev/serial/by-id/usb-Zigbee_A", "/dev/ttyUSB0")
    start(node, api, STICK, RAW, stick=1, raw=1)
    said = user.run("cordon", "n1", word, program=("-c", LAPTOP_AGENT))
    assert said == "n1: cordoned Zigbee (/dev/ttyUSB0, port 1-2), in devic.es/raw, devic.es/stick\n"
    node.offers(stick=0, raw=0)

    node.unplug("1-2")
    node.plug("1-2", "10c4:ea60", 6, 0, serial="B", product="Thread")
    node.plug("1-3", "10c4:ea60", 7, 1, serial="A", product="Zigbee")
    there = "Zigbee (/dev/ttyUSB1, port 1-3)"
    until(lambda: cordoned(node), equals=[("devic.es/raw", there), (NAME, there)])
    node.offers(stick=1, raw=1)
    assert user.run("uncordon", "n1", "A").startswith("n1: uncordoned Zigbee")
    node.offers(stick=2, raw=2)
    assert api.marks() == []


@pytest.mark.slow
def test_a_holder_keeps_it_and_all_show_it(node, api, user):
    config = matching("stick", count=3, subsystem="tty") | {"waitForDevice": True}
    start(node, api, config, "--events", "--node-labels", stick=3)
    held, spare = node.kubelet.admit("z", NAME)["ids"][0], node.kubelet.free(NAME).pop()
    until(lambda: [claim["pod"] for claim in node.claims()], equals=["z"])
    assert "It stays with default/z" in user.run("cordon", "n1", "A")
    # The held ID too, or the scheduler would count it as free once its pod has ended.
    until(lambda: node.kubelet.healthy(NAME), equals=set())
    assert held in node.kubelet.lists[NAME]
    node.kubelet.call(NAME, "PreStartContainer", pack((1, held)))
    for id in (held, spare):
        with pytest.raises(grpc.RpcError, match="is cordoned"):
            node.kubelet.allocate(NAME, id)

    status = node.status()
    (device,) = status["devices"]
    assert (device["health"], device["reason"], device["free"]) == ("Healthy", None, 0)
    assert (status["resources"][0]["capacity"], status["warnings"], status["skipped"]) == (1, [], [])
    assert user.rows()[0][3:] == ["Cordoned", "0/3", "default/z", "-"]
    assert f'device_agent_device_cordoned{{id="{device["id"]}",resource="{NAME}"}} 1' in node.get("/metrics")[1]
    until(lambda: "DeviceCordoned" in events(api))
    api.pods["next"] = {"metadata": {"name": "next"}, "spec": {"containers": [{"resources": {"limits": {NAME: "1"}}}]}}
    assert f"The device behind {NAME} is cordoned." in user.run("why", "next")

    node.kill()
    node.kubelet.seem_long_started()
    start(node, api, config, "--events", "--node-labels", stick=0)
    assert node.kubelet.healthy(NAME) == set()
    assert api.node["labels"] == {NAME: "true"}
    node.kubelet.finished.add("z")
    until(lambda: api.node["labels"], equals={})
    assert node.kubelet.healthy(NAME) == set()
    user.run("uncordon", "n1", "1-2")
    until(lambda: "DeviceUncordoned" in events(api))
    assert {each["type"] for each in api.events.values()} == {"Normal"}
    assert [each.get("count", 1) for each in api.events.values() if each["reason"] == "DeviceCordoned"] == [1]


def test_sub_resources_and_slots(node, api, user):
    node.gpu(128, "H264High:VLD")
    node.gpu(129, "H264High:VLD", "HEVCMain:VLD")
    gpus = paths("gpu", "/dev/dri/renderD*", count=2, probes=["vaapi"])
    start(node, api, gpus, **{"gpu": 4, "gpu.slots": 4, "gpu-VAProfileHEVCMain": 2})
    user.run("cordon", "n1", "/dev/dri/renderD129")
    node.offers(**{"gpu": 2, "gpu.slots": 2, "gpu-VAProfileH264High": 2, "gpu-VAProfileHEVCMain": 0})


@pytest.mark.parametrize("live", [True, "all"])
def test_a_live_holder_keeps_seeing_it(node, api, user, live):
    need(REAL_NODES, "the right to make device nodes")
    config = {"name": "stick", "groups": [{"count": 2, "live": live, "match": {"subsystem": "tty"}}]}
    start(node, api, config, stick=2)
    folder = Path(node.kubelet.admit("z", NAME)["mounts"][0]["host_path"])
    user.run("cordon", "n1", "A")
    node.offers(stick=0)
    node.unplug("1-2")
    until(lambda: not list(folder.iterdir()))
    node.plug("1-3", "10c4:ea60", 7, 4, serial="A")
    until(lambda: [each.stat().st_rdev for each in folder.iterdir()], equals=[os.makedev(188, 4)])
    node.offers(stick=0)


@pytest.mark.slow
def test_under_dra_it_leaves_the_slices_and_stays_prepared(node, api, user):
    rig = Rig(node)
    rig.api.close()
    rig.api, rig.flags = api, ("--api=dra", "--cdi-dir", rig.cdi, "--cordons", *api.flags)
    config = matching("stick", count=2, subsystem="tty")
    first, second = rig.start(config, devices=2)
    rig.allocate("old", first)
    rig.allocate("new", second)
    (prepared,) = rig.prepare("old")
    user.run("cordon", "n1", "A")
    rig.offered(0)
    node.kill()
    shutil.rmtree(rig.cdi)
    rig.start(config, devices=0)
    assert rig.prepare("old", "new") == [prepared, f"{NAME}: /dev/ttyUSB0 is cordoned"]
    assert list(rig.nodes("old").values()) == [(188, 0)]
    user.run("uncordon", "n1", "A")
    rig.offered(2)
    rig.hang_up()


@pytest.mark.slow
def test_a_start_with_the_api_server_away(node, api, user):
    node.plug("1-3", "10c4:ea60", 6, 1, serial="B")
    node.plug("1-4", "10c4:ea60", 7, 2, serial="C")
    start(node, api, STICK, stick=3)
    by_serial = {each["attributes"]["serial"]: each["id"] for each in node.status()["devices"]}
    node.kubelet.admit("z", NAME, by_serial["C"])
    user.run("cordon", "n1", "A")
    until((node.state / "cordons.json").exists)
    node.kill()
    node.kubelet.seem_long_started()
    api.refuse(403)
    lists, take = [], node.kubelet.take
    node.kubelet.take = lambda *arguments: (take(*arguments), lists.append(node.kubelet.healthy(NAME)))
    start(node, api, STICK, stick=1)
    until(lambda: lists, equals=[set(), {by_serial["B"], by_serial["C"]}])
    assert "let the agent list and watch nodes" in node.status()["warnings"][0]
    assert "does not show that after 0.1 s: cannot follow" in user.run("cordon", "n1", "B", "--wait=0.1", code=1)


def test_a_damaged_mark_is_told_of_and_holds(node, api, user):
    start(node, api, STICK, stick=1)
    user.run("cordon", "n1", "A")
    (annotation,) = api.node["annotations"]
    api.annotate({annotation: "{", "device-agent/cordon.by-hand": "ttyUSB0"})
    until(lambda: len(node.status()["warnings"]), equals=2)
    node.offers(stick=0)
    user.run("uncordon", "n1", "A")
    node.offers(stick=1)
    assert api.node["annotations"] == {"device-agent/cordon.by-hand": "ttyUSB0"}


def test_an_unplugged_device_is_uncordoned_with_no_agent(node, api, user):
    start(node, api, STICK, stick=1)
    user.run("cordon", "n1", "A")
    node.unplug("1-2")
    until(lambda: not node.status()["devices"])
    assert user.rows()[0][2:4] == ["Zigbee (/dev/ttyUSB0, port 1-2)", "Cordoned,Away"]
    node.kill()
    with user.start("uncordon", "n1", "/dev/ttyUSB0") as process:
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, api.marks()) == (0, [])
    assert "uncordoned Zigbee" in output
    assert "does not answer" in errors


def test_where_it_is_off_the_command_says_so(node, api, user):
    node.start(*api.flags, STICK, env={"PYTHONPROFILEIMPORTTIME": "1"})
    node.offers(stick=1)
    for command in ("cordon", "drain"):
        assert "start it with --cordons" in user.run(command, "n1", "A", code=1)
    assert api.marks() == []
    assert "agent.discovery.task" in node.log()
    assert not re.search("cordons.task|own_node", node.log())


def test_bad_words(node, api, user):
    start(node, api, STICK, stick=1)
    assert "the agent has: Zigbee (/dev/ttyUSB0, port 1-2) with serial A" in user.run("cordon", "n1", "Z", code=1)
    assert "no node fits 'n2'" in user.run("cordon", "n2", "A", code=1)
    assert "the node comes before the device" in user.run("cordon", "/dev/ttyUSB0", "n1", code=2)
    assert user.run("uncordon", "n1", "A") == "n1: A is not cordoned\n"
    api.failures["patch"] = [403]
    assert "cannot change the Node n1: Error from server (Forbidden)" in user.run("cordon", "n1", "A", code=1)
    assert api.marks() == []


def test_drain_evicts_only_the_holders_and_only_once_their_ids_are_unlisted(node, api, user):
    start(node, api, matching("stick", count=2, subsystem="tty"), stick=2)
    api.run_pod("one")
    api.run_pod("two", "StatefulSet")
    node.plug("1-3", "10c4:ea60", 6, 1, serial="B")
    node.offers(stick=2)
    api.run_pod("other")
    others = node.kubelet.healthy(NAME) - {each["id"] for each in node.kubelet.held[:2]}
    assert user.run("drain", "n1", "A", "--grace-period=3").splitlines()[1:] == [
        "evicting default/one",
        "evicting default/two",
        "n1: drained Zigbee (/dev/ttyUSB0, port 1-2)",
    ]
    assert [(each["deleteOptions"], each["listed"]) for each in api.evictions] == [
        ({"preconditions": {"uid": f"uid-{name}"}, "gracePeriodSeconds": 3}, others) for name in ("one", "two")
    ]
    assert (list(api.pods), api.marks()) == (["other"], ["device-agent/cordon"])


@pytest.mark.slow
def test_drain_evicts_nothing_until_each_obstacle_is_overridden(node, api, user):
    start(node, api, matching("stick", count=4, subsystem="tty"), stick=4)
    api.run_pod("plain")
    api.run_pod("bare", None)
    api.run_pod("daemon", "DaemonSet")
    api.run_pod("scratch", volumes=[{"name": "tmp", "emptyDir": {}}])
    flags = ("--force", "--ignore-daemonsets", "--delete-emptydir-data")
    error = user.run("drain", "n1", "A", code=1)
    assert [flag for flag in flags if flag not in error] == []
    assert (api.evictions, api.marks()) == ([], ["device-agent/cordon"])
    # It is a plain cordon again: the IDs are listed, and none is for a new pod.
    until(lambda: (len(node.kubelet.lists[NAME]), node.kubelet.healthy(NAME)), equals=(4, set()))
    with user.start("drain", "n1", "A", *flags) as process:
        errors = process.communicate(timeout=60)[1]
    assert (process.returncode, list(api.pods)) == (0, ["daemon"])
    assert errors == "warning: default/daemon keeps the device: it belongs to a DaemonSet\n"


@pytest.mark.parametrize("end", ["budget", "uncordon", "hangup", "timeout", "forbidden"])
@pytest.mark.slow
def test_a_drain_that_a_budget_holds_up(node, api, user, end):
    start(node, api, STICK, stick=1)
    api.run_pod("z")
    api.eviction_status = 429
    limit = "--timeout=1s" if end == "timeout" else "--timeout=0"
    with user.start("drain", "n1", "A", limit, program=("-m", "agent")) as process:
        until(lambda: api.evictions)
        if end == "uncordon":
            user.run("uncordon", "n1", "A")
        elif end == "hangup":
            process.send_signal(signal.SIGHUP)
        api.eviction_status = {"budget": 201, "forbidden": 403}.get(end, 429)
        output, errors = process.communicate(timeout=60)
    code, text = {
        "budget": (0, "cannot evict default/z yet"),
        "uncordon": (1, "uncordoned meanwhile"),
        "hangup": (129, "cordoned Zigbee"),
        "timeout": (1, "gave up after 1 s, waiting for default/z"),
        "forbidden": (1, "cannot evict default/z: Error from server (Forbidden)"),
    }[end]
    assert (process.returncode, text in output + errors) == (code, True), errors
    assert api.marks() == ([] if end == "uncordon" else ["device-agent/cordon"])
    assert list(api.pods) == ([] if end == "budget" else ["z"])


@pytest.mark.parametrize(
    ("status", "refusal"),
    [
        (404, 'pods "z" not found'),
        (403, "unable to create new content in namespace default because it is being terminated"),
    ],
)
@pytest.mark.slow
def test_drain_waits_for_a_pod_that_goes_without_it(node, api, user, status, refusal):
    start(node, api, STICK, stick=1)
    api.run_pod("z")
    api.eviction_status, api.eviction_message, api.pod_goes = status, refusal, True
    assert "drained Zigbee" in user.run("drain", "n1", "A")
    assert len(api.evictions) == 1


@pytest.mark.slow
def test_drain_stops_where_the_server_finds_no_eviction_for_a_pod_that_is_there(node, api, user):
    start(node, api, STICK, stick=1)
    api.run_pod("z")
    api.eviction_status = 404
    assert "use kubectl 1.34" in user.run("drain", "n1", "A", code=1)
    assert (list(api.pods), api.marks()) == (["z"], ["device-agent/cordon"])


@pytest.mark.slow
def test_the_holder_of_an_unplugged_device_is_drained_after_a_restart(node, api, user):
    start(node, api, STICK, stick=1)
    api.run_pod("z")
    until(lambda: list(node.state.glob("held/*.json")))
    node.kill()
    node.unplug("1-2")
    start(node, api, STICK, stick=0)
    user.run("drain", "n1", "A")
    assert api.pods == {}
    node.plug("1-3", "10c4:ea60", 6, 1, serial="A")
    until(lambda: cordoned(node))


@pytest.mark.parametrize("config", [STICK, paths("stick", "/dev/ttyUSB*")])
@pytest.mark.parametrize("has_record", [True, False])
def test_an_excluded_device_that_is_held_says_why_and_keeps_its_name(node, api, user, config, has_record):
    def shown():
        return [(each["name"], each["reason"], each["withheld"]) for each in node.status()["devices"]]

    write(node, config)
    node.start()
    node.offers(stick=1)
    node.kubelet.admit("z", NAME)
    write(node, config | {"exclude": [{"serial": "A"}]})
    wanted = [("Zigbee (/dev/ttyUSB0, port 1-2)", None, '/dev/ttyUSB0 is excluded by {serial: "A"}')]
    until(shown, equals=wanted)
    until(lambda: list(node.state.glob("held/*.json")))
    node.kill()
    if not has_record:
        shutil.rmtree(node.state / "held")
    node.start()
    until(shown, equals=wanted)
    assert user.rows()[0][-1] == f"no free slot: {wanted[0][2]}"
