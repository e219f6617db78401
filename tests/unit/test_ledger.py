from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from agent.kubelet import wire
from agent.kubelet.generated import v1beta1 as api
from agent.ledger import admission
from agent.ledger.admission import Refused
from agent.ledger.claim import Holder
from agent.ledger.ledger import Ledger, Record
from agent.ledger.placement import prefer
from agent.matching.inventory import compose
from agent.matching.matching import Found
from agent.model.device import Device, Node, ProbeResult
from agent.model.facts import Entry, Gpu
from agent.model.spec import Probe, Resource
from agent.nvidia.reading import Health, Reading
from tests.support.finding import inventory_of

PARENT, H264, HEVC = NAMES = "a/dri", "a/dri-h264", "a/dri-hevc"
SLOTS = "a/dri.slots"
GPUS = {"/weak": {"h264"}, "/strong": {"h264", "hevc"}, "/twin": {"h264", "hevc"}}


def families(paths, slots, limit=512, **more):
    devices = tuple(
        Device(
            seed=path,
            slots=slots,
            group=0,
            nodes=(Node(Entry(path, path, "char"), path),),
            attributes={"numaNode": "0"},
            probes=(ProbeResult("vaapi", "ok", frozenset(GPUS[path])),),
        )
        for path in sorted(paths)
    )
    resource = Resource(name=PARENT, probes=(Probe(name="vaapi"),), **more)
    return compose([Found(resource, devices, ())], no_sub_resources=None, nvml_pending=False, limit=limit)


def survey(ledger, paths, slots, **more):
    found = families(paths, slots, **more)
    ledger.update(found, inventory_of(found, absent=GPUS.keys() - paths))


def ledger_of(paths, slots, **more):
    ledger = Ledger()
    survey(ledger, paths, slots, **more)
    return ledger


def healthy(ledger, name):
    """Through the encoder and back, as the kubelet would see it."""
    devices = api.DeviceList.parse(wire.device_list(ledger.books[PARENT].listing(name))).devices
    assert len({device.id for device in devices}) == len(devices)
    return [device.id for device in devices if device.health == "Healthy"]


def admit(ledger, name, size=1):
    book = ledger.books[PARENT]
    available = [id for id in healthy(ledger, name) if (name, id) not in book.claims]
    (reply,) = ledger.allocate(book, name, [prefer(book, name, available, [], size)], 0)
    return [node.host_path for node in reply.nodes]


def test_each_name_lists_its_own_claims_and_the_free_slots():
    ledger = ledger_of(["/strong"], 4)
    for name in (PARENT, H264, H264):
        admit(ledger, name)
    assert [len(healthy(ledger, name)) for name in (*NAMES, SLOTS)] == [2, 3, 1, 4]


@pytest.mark.parametrize(("placement", "rest"), [("spread", ["/strong", "/twin"]), ("pack", ["/strong", "/strong"])])
def test_least_capable_device_is_spent_first(placement, rest):
    ledger = ledger_of(GPUS, 2, placement=placement)
    assert [admit(ledger, H264)[0] for _ in range(4)] == ["/weak", "/weak", *rest]


def test_two_units_are_two_devices_within_the_limit():
    ledger = ledger_of(GPUS, 4, placement="pack", max_per_container=2)
    assert admit(ledger, HEVC, 2) == ["/strong", "/twin"]
    with pytest.raises(Refused, match="maxPerContainer is 2"):
        admit(ledger, HEVC, 3)
    assert len(ledger.claims()) == 2


def test_preference_never_fails_and_reuses_the_id_of_an_ended_pod():
    ledger = ledger_of(["/weak"], 3)
    book, ids = ledger.books[PARENT], healthy(ledger, H264)
    assert prefer(book, H264, ["x", "y"], ["z"], 2) == ["z", "x"]
    assert prefer(book, H264, [], [], -1) == []
    ledger.allocate(book, H264, [[ids[2]]], 0)
    assert prefer(book, H264, ids, [], 1) == [ids[2]]


def test_held_slot_tokens_outlast_a_lowered_count():
    ledger = ledger_of(["/weak"], 2)
    ledger.adopt([], [Record(SLOTS, "slot-7", Holder())], 0)
    assert healthy(ledger, SLOTS) == ["slot-0", "slot-7"]


def test_new_pods_token_is_not_credited_to_a_holder_that_has_none():
    ledger = ledger_of(["/strong"], 2)
    ledger.adopt([], [Record(H264, healthy(ledger, H264)[0], Holder(uid="old"))], 0)
    assert healthy(ledger, SLOTS) == ["slot-0"]
    ledger.allocate(ledger.books[PARENT], SLOTS, [["slot-0"]], 5)
    admit(ledger, H264)
    assert healthy(ledger, SLOTS) == ["slot-0"]


@pytest.mark.parametrize("same_slot", [True, False])
def test_token_that_passes_to_a_new_pod_leaves_the_list_as_it_was(same_slot):
    ledger = ledger_of(["/strong"], 4)
    book, ids, ended = ledger.books[PARENT], healthy(ledger, H264), Holder(uid="ended")
    held = [Record(H264, ids[0], Holder(uid="old")), Record(H264, ids[1], ended), Record(SLOTS, "slot-0", ended)]
    ledger.adopt([], held, 0)
    token, slot = (SLOTS, "slot-0"), (H264, ids[1] if same_slot else ids[2])
    # An init container, and then the app.
    for name, id in (token, slot, token, slot):
        ledger.allocate(book, name, [[id]], 5)
        assert healthy(ledger, SLOTS) == ["slot-0", "slot-1", "slot-2"]


def test_another_plugins_name_with_our_prefix_is_not_adopted():
    ledger = ledger_of(["/weak"], 2)
    ledger.adopt([Record("a/dri-theirs", healthy(ledger, PARENT)[0], Holder())], [], 0)
    assert ledger.claims() == []


def test_names_over_the_limit_are_refused_by_name():
    (family,) = families(["/strong"], 1, limit=3)
    assert list(family.names) == [PARENT, H264]
    assert "a/dri-hevc" in family.skipped[0].reason


def test_gpu_health_ignores_application_errors_and_recovers_after_quiet():
    health, gpus = Health({31}, 60), (Gpu("u", 0, "T4", 1, "7.5", ""),)
    readings = [(0, [31], []), (10, [79], []), (69, [], []), (71, [], ["u"]), (72, [], [])]
    faults = [
        health.judge(Reading(gpus, (), [("u", x) for x in xids], reset), now).gpus[0].fault
        for now, xids, reset in readings
    ]
    assert [fault is not None for fault in faults] == [False, True, True, True, False]


class Machine(RuleBasedStateMachine):
    """The ledger against a kubelet whose lists and records lag, while hardware and config change."""

    def __init__(self):
        super().__init__()
        self.now, self.plugged, self.slots, self.pods = 0.0, {"/weak", "/strong"}, 2, 0
        # What really runs; what the kubelet remembers; what it has written down.
        self.running, self.memory, self.checkpoint = [], [], []
        self.warming_up = False
        self.restart_agent(2)
        self.send_lists()

    @rule()
    def send_lists(self):
        self.lists = {name: healthy(self.ledger, name) for name in NAMES}
        self.checkpoint = list(self.memory)

    @rule(name=st.sampled_from(NAMES), pick=st.integers(0, 5), init=st.booleans())
    def admit(self, name, pick, init):
        self.memory = list(self.running)
        free = [id for id in self.lists[name] if (name, id) not in {(r.name, r.id) for r in self.running}]
        if not free:
            return
        book, id = self.ledger.books[PARENT], free[pick % len(free)]
        renewal = (name, id) in book.claims
        try:
            (reply,) = self.ledger.allocate(book, name, [[id]], self.now)
        except Refused:
            return
        path = reply.nodes[0].host_path
        assert path in self.plugged
        assert name != HEVC or "hevc" in GPUS[path]
        self.pods += 1
        self.running.append(Record(name, id, Holder("init" if init else "app", uid=str(self.pods)), reply.grants[0]))
        assert renewal or self.users()[path] <= self.slots
        self.memory, self.checkpoint = list(self.running), list(self.running)

    @precondition(lambda self: self.running)
    @rule(pick=st.integers(0, 9))
    def finish(self, pick):
        self.running.pop(pick % len(self.running))

    @rule(seconds=st.sampled_from([0.1, 2.0]))
    def look(self, seconds):
        self.now += seconds
        listed = self.listed()
        self.checkpoint = list(self.memory)
        self.ledger.adopt(listed, self.checkpoint, self.now)
        self.ledger.settle(listed, self.checkpoint, self.now)

    @rule(path=st.sampled_from(["/weak", "/strong"]))
    def plug_or_unplug(self, path):
        self.plugged ^= {path}
        survey(self.ledger, self.plugged, self.slots)

    @rule(slots=st.integers(1, 3))
    def restart_agent(self, slots):
        self.slots = slots
        self.ledger = ledger_of(self.plugged, slots)
        self.ledger.adopt(self.listed(), self.checkpoint, self.now)
        # After a lowered count, those who were there first stay.
        self.allowed = Counter(path for claim in self.ledger.claims() for path in claim.grant.real_paths)

    @rule(warming_up=st.booleans())
    def restart_kubelet(self, warming_up):
        self.memory, self.warming_up = list(self.checkpoint), warming_up

    def listed(self):
        if self.warming_up:
            return []
        self.memory = list(self.running)
        return [Record(r.name, r.id, Holder("app", "pod", "ns")) for r in self.running if r.holder.container == "app"]

    def users(self):
        return Counter(path for record in self.running for path in record.grant.real_paths)

    @invariant()
    def claims_never_exceed_slots(self):
        book = self.ledger.books[PARENT]
        for device in book.family.devices:
            assert self.users()[device.seed] <= book.used(device) <= max(self.slots, self.allowed[device.seed])

    @invariant()
    def a_kubelet_that_starts_finds_the_holders_healthy_while_their_hardware_is_there(self):
        self.ledger.set_kubelet_starting(True)
        for record in self.running:
            assert (record.id in healthy(self.ledger, record.name)) == (record.grant.real_paths <= self.plugged)
        self.ledger.set_kubelet_starting(False)

    @invariant()
    def a_held_id_is_healthy_only_if_the_next_pod_may_have_it(self):
        book = self.ledger.books[PARENT]
        for record in self.running:
            try:
                is_admitted = bool(admission.admit(book, record.name, [[record.id]], self.now, ""))
            except Refused:
                is_admitted = False
            assert (record.id in healthy(self.ledger, record.name)) == is_admitted

    def teardown(self):
        """Every freed slot returns."""
        self.warming_up = False
        for still_running in (self.running, []):
            self.running = still_running
            self.look(2.0)
            assert {(c.name, c.id) for c in self.ledger.claims()} == {(r.name, r.id) for r in still_running}
        assert len(healthy(self.ledger, H264)) == self.slots * len(self.plugged)


TestLedger = Machine.TestCase
TestLedger.settings = settings(max_examples=150, stateful_step_count=40)
