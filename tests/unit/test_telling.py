"""What Events and labels decide, and how Events are paced."""

import asyncio
import re

import pytest
from msgspec.structs import replace

from agent.cluster.api import ApiError
from agent.cluster.labels import ANNOTATION, hardware_of, patch_for
from agent.cluster.objects import Metadata
from agent.events import outbox
from agent.events import wording as notes
from agent.events.wording import Note, Subject
from agent.missing import rules as missing
from agent.model.view import (
    DeviceView,
    FailedProbeView,
    HolderView,
    NodeView,
    PathView,
    ProbeView,
    ResourceView,
    WaitView,
)

NAME = "devic.es/stick"
HOLDER = HolderView(resource=NAME, id="a", namespace="home", pod="zigbee", pod_uid="1", container="app")
FREE = DeviceView(
    resource=NAME,
    id="a",
    name="Stick",
    health="Healthy",
    reason=None,
    slots=2,
    free=2,
    nodes=(),
    attributes={},
    capabilities=(),
    probes=(),
    claims=(),
)
HELD = replace(FREE, claims=(HOLDER,))
SICK = replace(HELD, health="Unhealthy", reason="it hangs")
LOST = replace(SICK, present=False, reason="unplugged")
RESOURCE = ResourceView(name=NAME, parent=None, registered=True, capacity=0, free=0)
PENDING = NodeView(resources=(replace(RESOURCE, pending=True),))
UNDECIDED = NodeView(undecided=(NAME,))
FAILING = NodeView(failed_probes=(FailedProbeView(resource=NAME, id="a", device="Stick", probe="vaapi", error="no"),))
NODE = Subject("Node", "pi", "pi")


def told(first, *steps):
    """The notes for these devices or views, one after the other."""
    views = [each if isinstance(each, NodeView) else NodeView(devices=(each,)) for each in (first, *steps)]
    old, found = views[0], []
    for view in views[1:]:
        new = notes.settled(old, view)
        found += notes.between(old, new)
        old = new
    return found


STORIES = {
    "sick and well": ([HELD, SICK, HELD], "Node Unhealthy, Pod Unhealthy, Node Healthy, Pod Returned"),
    "sick, then lost": ([SICK, LOST, LOST], "Node Lost, Pod Lost"),
    "back, but sick": ([LOST, SICK], "Node Found, Node Unhealthy, Pod Unhealthy"),
    "a replug too quick to see": ([HELD, replace(HELD, renumbered=5.0)], "Pod Returned"),
    "released while away": ([LOST, NodeView()], ""),
    "a holder learnt late": ([replace(LOST, claims=(replace(HOLDER, pod=None),)), LOST], "Pod Assigned, Pod Lost"),
    "two slots": ([FREE, replace(FREE, claims=(HOLDER, replace(HOLDER, id="b")))], "Pod Assigned"),
    "the next pod": ([HELD, replace(HELD, claims=(replace(HOLDER, pod_uid="2"),))], "Pod Assigned"),
    "another ID": ([HELD, replace(HELD, id="other")], ""),
    "another stick at its path": ([FREE, replace(FREE, id="b", attributes={"serial": "B"})], "Node Lost, Node Found"),
    "a hold moves": ([HELD, replace(HELD, resource="devic.es/other")], "Node Lost, Node Found"),
    "a hold that only its new name can follow": (
        [HELD, NodeView(devices=(replace(HELD, resource="devic.es/other"), LOST))],
        "Node Lost, Node Found",
    ),
    "a start, with a scan pending": ([HELD, PENDING, HELD], ""),
    "a start, with the labels unread": ([HELD, UNDECIDED, replace(UNDECIDED, devices=(LOST,)), HELD], ""),
    "a start, and the labels rule it out": ([FREE, UNDECIDED, NodeView()], "Node Lost"),
    "a start, and its first probe fails": ([FREE, PENDING, FAILING, FREE], "Node ProbeFailed"),
    "a start, and it is gone": ([FREE, PENDING, NodeView()], "Node Lost"),
    "a start, with a probe pending": (
        [SICK, replace(HELD, probes=(ProbeView(name="vaapi", state="pending", error=None),)), SICK],
        "",
    ),
    "a start, with no pod names": ([HELD, replace(HELD, claims=(replace(HOLDER, pod=None),)), HELD], ""),
    "a start, with no records": ([HELD, NodeView(devices=(FREE,), holders_known=False), HELD], ""),
    "a start, and it comes late": ([HELD, replace(HELD, present=False, awaited=True), HELD], ""),
    "a start, and it is still away": ([LOST, replace(HELD, present=False, awaited=True), LOST], ""),
}


@pytest.mark.parametrize(("steps", "wanted"), STORIES.values(), ids=STORIES)
def test_who_is_told_what(steps, wanted):
    assert ", ".join(f"{note.subject.kind} {note.reason.removeprefix('Device')}" for note in told(*steps)) == wanted


@pytest.mark.parametrize(("repair", "words"), [("restart", "restart the container"), ("new-pod", "delete the pod")])
def test_a_return_says_what_it_takes_to_reach_the_device(repair, words):
    back = replace(HELD, renumbered=5.0, claims=(replace(HOLDER, repair=repair),))
    assert words in told(LOST, back)[-1].message


def test_a_raw_usb_device_that_flaps_through_addresses_has_one_topic():
    def at(address):
        path = PathView(host_path=f"/dev/bus/usb/001/{address}", container_path="", link=None, mode="", gid=0)
        return replace(FREE, id=address, nodes=(path,), attributes={"port": "1-2"})

    assert len({note.topic for note in told(at("002"), at("003"), at("004"))}) == 1


class Server:
    """The API and the feed, as an outbox uses them."""

    def __init__(self, refuse=lambda path: None):
        self.writes, self.warning, self._refuse = [], None, refuse

    async def request(self, method, path, body):
        if error := self._refuse(path):
            raise error
        self.writes.append(body)
        return body

    def warn(self, source, warning):
        self.warning = warning

    def serve(self, box, done):
        async def run():
            task = asyncio.create_task(box.run(self, self))
            async with asyncio.timeout(20):
                while not done():  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
            task.cancel()

        asyncio.run(run())


def test_a_flapping_device_makes_one_event_with_the_whole_count():
    box, server, lost = outbox.Outbox("pi"), Server(), Note(NODE, "DeviceLost", "a", "gone")
    flaps = iter([1] * 20 + [80])

    def flap():
        box.add([lost] * next(flaps, 0))
        return server.writes and server.writes[-1]["count"] == 100

    server.serve(box, flap)
    assert ["metadata" in body for body in server.writes].count(True) == 1
    assert len(server.writes) < 10


def test_a_full_queue_keeps_its_warnings_and_the_newest(monkeypatch):
    monkeypatch.setattr(outbox, "MAX_SERIES", 3)
    box, server = outbox.Outbox("pi"), Server()
    box.add([Note(NODE, "DeviceLost", "a", "gone"), *(Note(NODE, "DeviceFound", str(n), str(n)) for n in range(9))])
    server.serve(box, lambda: len(server.writes) == 3)
    assert [body["message"] for body in server.writes] == ["gone", "7", "8"]


@pytest.mark.parametrize("text", ["quota exceeded", "namespace home because it is being terminated"])
def test_a_refused_event_holds_up_no_other(text):
    box, server = outbox.Outbox("pi"), Server(lambda path: "/home/" in path and ApiError(text, 403))
    box.add(notes.of_healing("pi", Subject("Pod", "zigbee", "1", "home"), "lost", "it is stuck"))
    server.serve(box, lambda: server.writes)
    assert server.writes[0]["message"] == "Deleted the pod home/zigbee: it is stuck"


def test_a_long_name_and_a_long_message_fit():
    box, server = outbox.Outbox("pi"), Server()
    box.add([Note(Subject("Pod", "a" * 199 + "-" + "b" * 53, "1", "home"), "DeviceLost", "a", "line\n" * 900)])
    server.serve(box, lambda: server.writes)
    assert re.fullmatch(r"a{199}\.[0-9a-f]{16}", server.writes[0]["metadata"]["name"])
    assert server.writes[0]["message"] == "line " * 200


@pytest.mark.parametrize(
    ("view", "lacks"),
    [
        (NodeView(resources=(RESOURCE,)), True),
        (PENDING, False),
        (UNDECIDED, False),
        (FAILING, False),
        (NodeView(devices=(LOST,)), True),
        (NodeView(devices=(replace(LOST, live=True),)), False),
        (NodeView(devices=(replace(HELD, capabilities=("fast",)),)), False),
        (NodeView(resources=(replace(RESOURCE, waiting="/mnt/nfs"),)), False),
        (NodeView(resources=(RESOURCE,), devices=(replace(HELD, present=False, awaited=True),)), False),
    ],
)
def test_a_label_goes_only_once_its_hardware_is_known_to_be_gone(view, lacks):
    hardware = hardware_of(view)
    assert (hardware.lacks(NAME), hardware.lacks(f"{NAME}-fast"), hardware.lacks(f"{NAME}y")) == (lacks, lacks, True)


def test_a_label_of_ours_that_someone_changed_is_given_up_and_one_that_was_deleted_is_put_back():
    node = Metadata(
        resource_version="7", labels={"x/a": "false", "x/b": "false"}, annotations={ANNOTATION: "x/a,x/b,x/c"}
    )
    patch = patch_for(node, frozenset({"x/a", "x/c"}), {"x/b"})["metadata"]
    assert (patch["labels"], patch["annotations"]) == ({"x/c": "true"}, {ANNOTATION: "x/c"})
    assert (
        patch_for(
            Metadata(labels=node.labels | patch["labels"], annotations=patch["annotations"]), {"x/a", "x/c"}, set()
        )
        is None
    )


def test_no_label_goes_while_the_holders_are_unknown():
    assert not hardware_of(NodeView(holders_known=False)).lacks(NAME)


def test_only_trouble_is_told_again():
    def again(view):
        return [(note.subject.kind, note.reason) for note in notes.standing(view)]

    assert again(NodeView(devices=(HELD,))) == []
    assert again(NodeView(devices=(SICK,))) == [("Node", "DeviceUnhealthy"), ("Pod", "DeviceUnhealthy")]
    assert again(replace(FAILING, config_error="bad")) == [("Node", "ProbeFailed"), ("Node", "ConfigRejected")]


def test_what_the_healer_waits_for_is_told_to_the_pod_for_as_long_as_it_waits():
    wait = WaitView(namespace="home", pod="zigbee", pod_uid="1", resource=NAME, id="a", code="no-room", reason="full")
    waiting = NodeView(waits=(wait,))
    (note,) = told(NodeView(), waiting, waiting, NodeView())
    assert (note.subject.uid, note.reason, note.message) == ("1", "PodNotHealed", "The pod is left as it is: full")
    assert notes.standing(notes.settled(NodeView(), waiting)) == [note]


SPARE = replace(FREE, id="b")
LOSSES = {
    "its pod goes": ([[HELD], [LOST], []], "a"),
    "nobody held it": ([[FREE], []], ""),
    "only the checkpoint has its holder": ([[replace(LOST, claims=(replace(HOLDER, pod=None),))], []], ""),
    "it was cordoned": ([[HELD], [replace(LOST, cordons=("k",))], []], ""),
    "it is cordoned after the loss": ([[HELD], [LOST], [replace(LOST, cordons=("k",))], []], ""),
    "it is back": ([[HELD], [LOST], [], [FREE]], ""),
    "it is replaced": ([[HELD], [LOST], [], [SPARE]], ""),
    "it is back under another ID before its pod goes": ([[HELD], [LOST], [LOST, SPARE], [SPARE]], ""),
    "it took another ID while no agent ran": ([[LOST, SPARE], [SPARE]], ""),
    "a spare is replugged": ([[HELD, SPARE], [LOST, SPARE], [], [SPARE]], "a"),
    "one of two is back": ([[HELD, replace(HELD, id="b")], [replace(LOST, id="b"), HELD], [LOST], [SPARE]], "a"),
}


@pytest.mark.parametrize(("steps", "wanted"), LOSSES.values(), ids=LOSSES)
def test_what_stays_missing(steps, wanted):
    known, old = (), NodeView()
    for devices in steps:
        new = NodeView(resources=(RESOURCE,), devices=tuple(devices))
        known, old = missing.updated(known, old, new, 0), new
    assert "".join(each.id for each in known) == wanted


def test_a_loss_is_forgotten_after_a_week_unless_the_device_is_still_held():
    held, left = NodeView(resources=(RESOURCE,), devices=(LOST,)), NodeView(resources=(RESOURCE,))
    known, week = missing.updated((), held, held, 0), missing.KEPT_SECONDS
    cases = (left, week - 1), (UNDECIDED, week - 1), (held, week), (left, week)
    assert [len(missing.updated(known, view, view, now)) for view, now in cases] == [1, 1, 1, 0]
