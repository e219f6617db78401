"""--heal against a stand-in API server."""

import json
import time

import pytest

from tests.support import sample_pods
from tests.support.healing import gone, healer_flags
from tests.support.kubelet import grpc
from tests.support.node import matching, paths
from tests.support.protobuf import pack
from tests.support.sample_pods import refused
from tests.support.waiting import until

STICK = "devic.es/stick"
CORAL = {"name": "coral", "preset": "coral-usb"}


def pod(name, *asks, **fields):
    return sample_pods.pod(name, *asks, container="app", **fields)


@pytest.fixture
def start(node, api):
    def start(*args, heal_after="1", heal=True):
        """Any stick will do here, and another node has room. test_heal_harm.py has the other cases."""
        stick = matching("stick", subsystem="tty") | {"healAfter": heal_after, "interchangeable": True}
        api.offer("nas", {STICK: 9, "devic.es/dri": 9, "devic.es/coral": 9})
        node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
        node.start(*["--heal"] * heal, *healer_flags(node, api), stick, *args)
        node.offers(stick=1)

    return start


def hold(node, api, name, resource=STICK, **fields):
    node.kubelet.admit(name, resource)
    api.put(pod(name, resource, **fields))
    until(lambda: name in [claim["pod"] for claim in node.claims() if claim["podUid"]])


def catch_up(api, resource=STICK):
    """Returns once the healer has judged all that came before."""
    name = f"marker{len(api.history)}"
    api.put(refused(name, resource))
    gone(api, name)


def deletions(node):
    lines = [json.loads(line) for line in node.log().splitlines() if '"pod deleted"' in line]
    return {line["pod"].removeprefix("default/"): (line["cause"], line["reason"]) for line in lines}


def test_refused_pods_go_and_each_is_logged_counted_and_told(node, api, start):
    spared = [
        refused("bare", STICK, owner=None),
        refused("job", STICK, owner="Job"),
        refused("foreign", "example.com/nic"),
        pod("crashed", STICK, phase="Failed"),
    ]
    api.put(*spared, *(refused(f"old{number}", STICK, workload="w") for number in range(45)))
    start("--events")
    until(lambda: len(api.pods) == len(spared))
    large = refused("large", STICK)
    large["metadata"]["annotations"] = {"note": "x" * 250_000}
    api.put(refused("elsewhere", STICK, node="other"), large)
    gone(api, "large")

    assert set(api.pods) == {"bare", "job", "foreign", "crashed", "elsewhere"}
    until(lambda: len(deletions(node)) == 46)
    assert deletions(node)["old7"][0] == "refused"
    assert "no healthy devices present" in deletions(node)["old7"][1]
    until(lambda: 'device_agent_healed_pods_total{cause="refused"} 46' in node.get("/metrics")[1])
    until(lambda: "PodHealed" in [event["reason"] for event in list(api.events.values())])


def test_without_the_flag_no_pod_is_touched(node, api, start):
    api.put(refused("a", STICK))
    start("--events", heal=False)
    until(lambda: api.events)
    assert api.writes == []


def test_the_holder_of_an_unplugged_stick_goes(node, api, start):
    start()
    hold(node, api, "a")
    catch_up(api)
    assert "a" in api.pods
    node.unplug("1-1")
    gone(api, "a")
    assert until(lambda: deletions(node).get("a"))[0] == "lost"


def test_the_holder_of_a_gpu_that_fails_goes(node, api, start):
    node.gpu(128, "H264High:VLD")
    start(
        paths(
            "dri",
            "/dev/dri/*",
            probes=[{"name": "vaapi", "every": 1}],
            require=["vaapi"],
            healAfter=1,
            interchangeable=True,
        )
    )
    node.offers(dri=1)
    hold(node, api, "a", "devic.es/dri")
    node.vainfo(128, script="exit 3")
    gone(api, "a")
    cause, reason = until(lambda: deletions(node).get("a"))
    assert cause == "unhealthy"
    assert "vainfo" in reason


@pytest.mark.slow
def test_a_replug_replaces_the_pod_that_runs_on_and_not_the_one_that_restarted(node, api, start):
    start(heal_after="never")
    node.plug("1-2", "10c4:ea60", 5, 1, serial="A2")
    node.offers(stick=2)
    hold(node, api, "restarted", started=time.time() - 600)
    hold(node, api, "runs-on", started=time.time() - 600)
    for port, address, tty, serial in [("1-1", 6, 2, "A1"), ("1-2", 7, 3, "A2")]:
        node.unplug(port)
        node.plug(port, "10c4:ea60", address, tty, serial=serial)
    until(lambda: [bool(device["renumbered"]) for device in node.status()["devices"]] == [True, True])
    # The clock has been set back meanwhile.
    api.put(pod("restarted", STICK, started=time.time() - 9000))
    gone(api, "runs-on")
    assert until(lambda: deletions(node).get("runs-on"))[0] == "renumbered"
    hold_on_for_one_more_replug(node, api)
    assert "restarted" in api.pods


@pytest.mark.slow
def test_with_real_paths_a_replug_also_replaces_the_pod_that_is_held_back(node, api, start):
    name = "devic.es/real"
    node.child(node.plug("1-3", "046d:0825", 6, serial="C"), "video4linux", "video0")
    real = matching("real", subsystem="video4linux") | {"realPaths": True}
    real["groups"][0]["count"] = 3
    start(real)
    node.offers(real=3)
    ids = {}
    for each in ("runs-on", "held-back", "pulling"):
        hold(node, api, each, name, started=time.time() - 600)
        ids[each] = node.kubelet.held[-1]["id"]
    api.put(pod("pulling", name, containerStatuses=[waiting("ImagePullBackOff")]))
    api.put(pod("held-back", name, containerStatuses=[waiting("")]))
    node.unplug("1-3")
    node.child(node.plug("1-3", "046d:0825", 7, serial="C"), "video4linux", "video1")
    gone(api, "runs-on")
    with pytest.raises(grpc.RpcError, match="replace the pod"):
        node.kubelet.call(name, "PreStartContainer", pack((1, ids["held-back"])))
    api.put(pod("held-back", name, containerStatuses=[waiting("CreateContainerConfigError")]))
    gone(api, "held-back")
    assert "pulling" in api.pods


def waiting(reason):
    return {"name": "app", "state": {"waiting": {"reason": reason}}}


def hold_on_for_one_more_replug(node, api):
    """Returns once a trouble that began after all earlier ones has had its time."""
    node.plug("1-3", "10c4:ea60", 8, 4, serial="A3")
    node.offers(stick=1)
    hold(node, api, "later", started=time.time() - 600)
    node.unplug("1-3")
    node.plug("1-3", "10c4:ea60", 9, 5, serial="A3")
    gone(api, "later")


def test_a_coral_that_loads_its_firmware_is_left_alone(node, api, start):
    node.plug("1-2", "1a6e:089a", 5)
    start(CORAL | {"healAfter": 0})
    node.offers(coral=1)
    hold(node, api, "frigate", "devic.es/coral", started=time.time() - 600)
    node.unplug("1-2")
    until(lambda: not all(device["present"] for device in node.status()["devices"]))
    catch_up(api)
    node.plug("1-2", "18d1:9302", 6)
    until(lambda: all(device["present"] for device in node.status()["devices"]))
    node.kubelet.admit("other", STICK)
    hold_on_for_one_more_replug(node, api)
    assert "frigate" in api.pods


def test_a_pod_that_changed_unseen_is_not_deleted(node, api, start):
    start()
    hold(node, api, "db-0", owner="StatefulSet")
    catch_up(api)
    api.set(silent=True)
    successor = pod("db-0", STICK, owner="StatefulSet")
    successor["metadata"]["uid"] = "the-next"
    api.put(successor)
    node.unplug("1-1")
    until(lambda: ("delete", "db-0") in api.writes)
    api.set(silent=False)
    catch_up(api)
    assert api.writes.count(("delete", "db-0")) == 1
    assert "db-0" in api.pods
    assert "db-0" not in deletions(node)


def test_nothing_goes_while_the_kubelets_records_cannot_be_had(node, api, start):
    start(heal_after="0")
    hold(node, api, "a")
    node.kubelet.stop()
    until(lambda: not any(each["registered"] for each in node.status()["resources"]))
    node.unplug("1-1")
    until(lambda: not node.status()["devices"][0]["present"])
    assert api.writes == []
    node.kubelet.start()
    gone(api, "a")


@pytest.mark.slow
def test_refusals_are_shown_and_tried_again(node, api, start):
    def warnings():
        return "\n".join(node.status()["warnings"])

    api.set(unreadable=403, refusals={"guarded": 403})
    api.put(refused("guarded", STICK, workload="w"), refused("plain", STICK, workload="w"))
    start()
    until(lambda: "pods cannot be read: the API server answers 403" in warnings())
    api.set(unreadable=None)
    gone(api, "plain")
    until(lambda: "cannot delete the stuck pod default/guarded" in warnings())
    api.set(refusals={})
    gone(api, "guarded")
    until(lambda: not warnings())
