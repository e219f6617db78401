"""Which pods the healer deletes, and when."""

import msgspec
import pytest
from msgspec.structs import replace

from agent.cluster.objects import Pod
from agent.heal.rules import Timetable, troubles
from agent.heal.starts import Starts
from agent.model.view import HeldPathView, NodeView
from tests.support.sample_pods import pod, refused, running
from tests.support.sample_views import device, holder, resource

STICK, DRI = "devic.es/stick", "devic.es/dri"
AWAY = {"present": False, "reason": "it was unplugged"}


def view(*devices, holders_known=True, **stick):
    resources = (resource("stick", **stick), resource("dri"), resource("dri.slots", "dri", counter=True))
    return NodeView(node="pi", resources=resources, devices=devices, holders_known=holders_known)


def held(*pods, **fields):
    return device(claims=tuple(holder(name, id=name) for name in pods), **{"heal_after": 60} | fields)


def replugged(name, at, **fields):
    paths = (HeldPathView(path="/link", numbers="188:1", first="188:0"),)
    return device(claims=(holder(name, id=name, paths=paths, first_until=at, **fields),), renumbered=at)


def decoded(*pods):
    return [msgspec.convert(each, Pod) for each in pods]


def causes(seen, *pods):
    return [trouble.cause for trouble in troubles(seen, decoded(*pods), Starts(), 0)]


class Clocked:
    """A timetable, with the deletions that it asks for noted as done."""

    def __init__(self):
        self.timetable = Timetable()

    def at(self, now, seen, *pods):
        due = self.timetable.due(seen, decoded(*pods), now)
        self.timetable.note_deleted(due, now)
        return [trouble.pod.metadata.name for trouble in due]


@pytest.fixture
def healer():
    return Clocked()


@pytest.mark.parametrize(
    "failed",
    [
        refused("a", STICK),
        refused("a", STICK, "example.com/nic"),
        refused("a", DRI, why=f"requested number of devices unavailable for {DRI}. Requested: 1, Available: 0"),
        refused("a", STICK, why=f"rpc error: code = FailedPrecondition desc = {STICK}: every slot is taken"),
        refused("a", STICK, why="rpc error: code = Unavailable desc = error reading from server: EOF"),
        refused("a", STICK, why="endpoint &{{0 0} 0xc000a1 {0 0}} has been stopped"),
        refused("a", f"{DRI}-VAProfileH264High"),
        refused("a", f"{DRI}.slots"),
        refused("a", STICK, reason=f"OutOf{STICK}", message="Node didn't have enough resource"),
        refused("a", STICK, owner="StatefulSet"),
        refused("a", STICK, owner="ReplicationController"),
    ],
)
def test_a_pod_refused_for_one_of_our_names_goes_at_once(healer, failed):
    assert causes(view(), failed) == ["refused"]
    assert healer.at(0, view(), failed) == ["a"]


@pytest.mark.parametrize(
    "failed",
    [
        refused("a", "example.com/nic", STICK),
        refused("a", f"{STICK}-2", STICK),
        refused("a", f"other.{STICK}", STICK),
        refused("a", STICK, "example.com/nic", why="rpc error: code = Unavailable desc = EOF"),
        refused("a", why="rpc error: code = Unavailable desc = EOF"),
        refused("a", STICK, why="not enough cpus available to satisfy request"),
        refused("a", STICK, reason="OutOfcpu"),
        refused("a", STICK, reason="Evicted"),
        refused("a", STICK, owner="Job"),
        pod("a", STICK, phase="Failed"),
        pod("a", STICK, phase="Succeeded"),
    ],
)
def test_a_pod_that_ended_otherwise_stays(failed):
    assert causes(view(held("a", **AWAY)), failed) == []


@pytest.mark.parametrize("make", [pod, refused])
@pytest.mark.parametrize(
    ("fields", "metadata"),
    [
        ({"owner": None}, {}),
        ({"owner": "Node"}, {}),
        ({"owner": "VirtualMachineInstance"}, {}),
        ({}, {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "uid": "not-the-controller"}]}),
        ({}, {"ownerReferences": [{"apiVersion": "x.io/v1", "kind": "StatefulSet", "uid": "1", "controller": True}]}),
        ({"node": "other"}, {}),
        ({}, {"annotations": {"device-agent/heal": "false"}}),
        ({}, {"annotations": {"device-agent/heal": "nevr"}}),
        ({}, {"deletionTimestamp": "2026-01-01T00:00:00Z"}),
    ],
)
def test_some_pods_are_never_touched(make, fields, metadata):
    seen, spared = view(held("a", **AWAY)), make("a", STICK, **fields)
    spared["metadata"] |= metadata
    assert causes(seen, make("a", STICK))
    assert causes(seen, spared) == []


def test_a_new_pod_of_the_holders_name_is_not_the_holder():
    successor = pod("a", STICK)
    successor["metadata"]["uid"] = "another"
    assert causes(view(held("a", **AWAY)), successor) == []


@pytest.mark.parametrize("owner", ["ReplicaSet", "StatefulSet", "DaemonSet", "Job"])
@pytest.mark.parametrize(("state", "cause"), [(AWAY, "lost"), ({"reason": "vainfo failed"}, "unhealthy")])
def test_a_holder_goes_after_heal_after(healer, owner, state, cause):
    seen, user = view(held("a", **state)), pod("a", STICK, owner=owner)
    assert causes(seen, user) == [cause]
    assert healer.at(100, seen, user) == healer.at(159, seen, user) == []
    assert healer.timetable.next_look == 160
    assert healer.at(160, seen, user) == ["a"]


@pytest.mark.parametrize("state", [{}, AWAY | {"heal_after": None}, {"present": False, "awaited": True}])
def test_a_holder_stays_with_a_device_that_is_well_awaited_or_never_healed(state):
    assert causes(view(held("a", **state)), pod("a", STICK)) == []


def test_a_short_return_restarts_the_clock_and_a_change_of_fault_does_not(healer):
    user = pod("a", STICK)
    for now, state in [(0, AWAY), (50, {}), (51, {"reason": "it fails"}), (100, AWAY), (110, AWAY)]:
        assert healer.at(now, view(held("a", **state)), user) == []
    assert healer.at(111, view(held("a", **AWAY)), user) == ["a"]


DOUBTS = [{"pending": True}, {"waiting": "/mnt/nfs"}, {"registered": False}, {"holders_known": False}]


@pytest.mark.parametrize("doubt", DOUBTS)
def test_nothing_goes_on_a_doubtful_view(healer, doubt):
    devices = held("a", **AWAY), replugged("b", 50.0)
    pods = pod("a", STICK), pod("b", STICK), refused("c", STICK)
    assert healer.at(0, view(*devices, **doubt), *pods) == healer.at(999, view(*devices, **doubt), *pods) == []
    # No clock has run meanwhile.
    assert healer.at(1000, view(*devices), *pods) == ["c"]
    assert healer.at(1060, view(*devices, **doubt), *pods[:2]) == []
    assert healer.at(1061, view(*devices), *pods[:2]) == ["a", "b"]


def test_one_resources_stuck_scan_holds_up_no_other(healer):
    assert healer.at(0, view(waiting="/mnt/nfs"), refused("a", STICK), refused("b", DRI)) == ["b"]


@pytest.mark.parametrize(("started", "expected"), [(90, ["renumbered"]), (99, ["renumbered"]), (100, []), (101, [])])
def test_only_a_container_from_before_a_replug_lacks_the_node(started, expected):
    assert causes(view(replugged("a", 100.5)), pod("a", STICK, started=started)) == expected


def test_a_container_that_restarts_by_itself_keeps_its_pod(healer):
    seen = view(replugged("a", 100.5))
    assert healer.at(0, seen, pod("a", STICK, started=90)) == []
    assert healer.at(1, seen, pod("a", STICK, containerStatuses=[{"name": "main", "state": {"waiting": {}}}])) == []
    assert healer.at(60, seen, pod("a", STICK, started=102)) == []


@pytest.mark.parametrize("named", ["main", None])
def test_an_old_container_without_the_device_does_not_count(named):
    seen = view(replugged("a", 100.5, container=named))
    for started, expected in [(102, []), (90, ["renumbered"])]:
        user = pod("a", STICK, containerStatuses=[running("main", started), running("proxy", 90)])
        user["spec"]["containers"].append({"name": "proxy"})
        assert causes(seen, user) == expected


@pytest.mark.parametrize(
    ("asks", "policy", "expected"), [([], {}, []), ([STICK], {}, ["lost"]), ([], {"restartPolicy": "Always"}, ["lost"])]
)
def test_a_device_that_only_a_finished_init_container_used_is_not_missed(asks, policy, expected):
    user = pod("a", *asks, initContainerStatuses=[{"name": "flash", "state": {"terminated": {"exitCode": 0}}}])
    user["spec"]["initContainers"] = [{"name": "flash", "resources": {"limits": {STICK: "1"}}, **policy}]
    assert causes(view(device(claims=(holder("a", container="flash"),), heal_after=60, **AWAY)), user) == expected


def test_a_workload_that_keeps_failing_waits_ever_longer_and_no_other_does(healer):
    failing = refused("a", STICK, workload="w")
    times = [now for now in range(2000) if healer.at(now, view(), failing)]
    assert times == [0, 5, 15, 35, 75, 155, 315, 635, 1235, 1835]
    assert healer.at(2000, view(), failing, refused("b", STICK)) == ["b"]
    assert [now for now in range(5000, 5010) if healer.at(now, view(), failing)] == [5000, 5005]


def test_pods_that_failed_together_go_together_and_count_once(healer):
    pods = [refused(f"p{number}", STICK, workload="w") for number in range(45)]
    assert len(healer.at(0, view(), *pods)) == 45
    assert healer.at(5, view(), pods[0]) == ["p0"]


def test_a_pod_with_two_troubles_goes_once(healer):
    first = held("a", heal_after=0, **AWAY)
    assert healer.at(0, view(first, replace(first, resource=DRI)), pod("a", STICK, DRI)) == ["a"]


def test_a_pod_that_cannot_be_deleted_holds_up_no_other(healer):
    healer.timetable.postpone("uid-a", 30)
    pods = refused("a", STICK, workload="w"), refused("b", STICK, workload="w")
    assert healer.at(0, view(), *pods) == ["b"]
    assert healer.at(30, view(), pods[0]) == ["a"]


@pytest.mark.parametrize("fenced", [False, True])
def test_a_fenced_pod_does_not_reach_the_device_that_has_its_old_number(fenced):
    newcomer = device(id="other", numbers=("188:0",))
    seen = msgspec.structs.replace(view(replugged("a", at=2e9), newcomer), fenced=fenced)
    (trouble,) = troubles(seen, decoded(pod("a", STICK)), Starts(), 0)
    assert (trouble.cause, trouble.reaches_another) == ("renumbered", not fenced)
