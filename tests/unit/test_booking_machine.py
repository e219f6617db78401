"""The ledger and real surveys of a scratch host, while the config is edited and the state folder is lost.

The properties are about hardware and not IDs: no pod is given a stick that a running pod has, a live holder sees what
it was given and nothing else, and a container starts only with paths that lead to its own stick.
"""

import base64
import json
import os
import shutil
import tempfile
from fnmatch import fnmatch
from pathlib import Path
from types import SimpleNamespace

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from agent.discovery.identities import Identities
from agent.discovery.memory import Memory
from agent.discovery.reads import TimedReads
from agent.discovery.survey import Request, survey
from agent.grants.live.plan import add_live
from agent.grants.plan import DeviceFile, Holding, Plan, add_links
from agent.kubelet import checkpoint, wire
from agent.kubelet.generated import v1beta1 as api
from agent.ledger.admission import Refused
from agent.ledger.held_files import HeldFiles
from agent.ledger.ledger import Ledger
from agent.ledger.start_check import check_start
from agent.model.device import Family
from agent.model.spec import Group, Match, PathSpec, Resource
from agent.runtime.activity import Activity
from tests.support import as_user
from tests.support.host import REAL_NODES, Host

# By port. Two share a serial number, and one has none.
STICKS = {"1-1": {"serial": "0001"}, "1-2": {"serial": "0001"}, "1-3": {}}
TTY = Group(match=(Match(subsystem="tty"),))


def live(how, port):
    return Group(match=(Match(subsystem="tty", port=port),), live=how, mount_path="/dev/radio/tty")


FIXED = [
    (TTY,),
    (Group(match=(Match(vendor="10c4"),)),),
    (Group(match=(Match(subsystem="usb", vendor="10c4"),)),),
    (Group(match=(Match(subsystem="tty", port="1-[12]"),)),),
    (Group(paths=(PathSpec(path="/dev/ttyUSB*"),)),),
]
LIVE = [
    (live(True, "1-*"),),
    (live(True, "9-9"),),
    (live("all", "1-*"),),
    (live("all", "1-3"),),
    (live("all", "1-1"), live("all", "1-3")),
    (live("all", "1-3"), live("all", "1-1")),
    (live(True, "1-[12]"), live("all", "1-3")),
]
NAMES = st.sampled_from(["a/stick", "a/radio", "b/stick"])
CONFIGS = st.one_of(
    st.builds(Resource, name=NAMES, groups=st.sampled_from(FIXED), real_paths=st.booleans()),
    st.builds(Resource, name=NAMES, groups=st.sampled_from(LIVE)),
)


def recorded(name, ids, uid, given):
    """Through the reply's encoder and the kubelet's checkpoint."""
    (reply,) = api.AllocateReply.parse(wire.allocate_reply([given]).data).containers
    entry = {"PodUID": uid, "ContainerName": "app", "ResourceName": name, "DeviceIDs": ids}
    entry["AllocResp"] = base64.b64encode(bytes(reply)).decode()
    return checkpoint.parse(json.dumps({"Data": {"PodDeviceEntries": [entry]}}).encode()).records()


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.host, self.state_dir = Host(self.folder), str(self.folder / "state")
        self.config, self.identities, self.now = Resource(name="a/stick", groups=(TTY,)), None, 0.0
        # The nodes of each stick that is plugged in.
        self.plugged, self.pods = {}, []
        for port in STICKS:
            self.plug(port)
        self.start()

    def plug(self, port):
        """The kernel gives the lowest free tty, and a new address."""
        taken = {path for nodes in self.plugged.values() for path in nodes}
        tty = next(number for number in range(3) if f"/dev/ttyUSB{number}" not in taken)
        self.now += 1
        address = int(self.now) + 1
        self.host.plug(port, "10c4:ea60", address, tty, **STICKS[port])
        self.plugged[port] = {f"/dev/ttyUSB{tty}", f"/dev/bus/usb/001/{address:03}"}

    def records(self):
        return [record for pod in self.pods for record in pod.records]

    def start(self):
        if self.identities:
            self.identities.folder.release()
        self.identities, self.ledger, self.activity = Identities(self.state_dir), Ledger(), Activity()
        self.activity.holders_known = True
        self.held_files = HeldFiles(self.state_dir, self.ledger, self.activity)
        self.ledger.recalled = self.held_files.read()
        unscanned = Family(resource=self.config, names={self.config.name: frozenset()}, pending=True)
        self.ledger.update([unscanned], self.ledger.inventory)
        self.ledger.keep_for_holders(self.records())
        self.ledger.adopt([], self.records(), self.now)
        self.scan()

    def scan(self):
        ledger, books = self.ledger, self.ledger.books
        request = Request(
            resources=[self.config],
            retired=[book.family.resource for book in books.values() if book.claims and book.name != self.config.name],
            host_root=str(self.host.root),
            probed={},
            nvml=None,
            no_sub_resources=None,
            max_names=512,
            serving=True,
            before={name: book.family for name, book in books.items()},
            grants=ledger.grants(),
            reads=TimedReads(),
            memory=Memory(),
            live_dir=str(self.folder / "live"),
        )
        result = survey(request, self.identities)
        ledger.update(result.families, result.inventory)
        self.store()

    def store(self):
        self.activity.registered = set(self.ledger.books)
        for file, held in self.held_files.outdated():
            file.write(held)

    def planned(self):
        """The links and the live folders' files, by path."""
        plan = Plan({})
        holdings = [Holding(claim.grant, claim.location) for claim in self.ledger.claims()]
        for holding in holdings:
            add_links(plan, holding)
        add_live(plan, holdings, self.ledger.inventory.majors, ())
        return plan.files

    def free(self):
        """As the kubelet sees it. The IDs of a pod that has ended are free, though the agent may not know yet."""
        name, held = self.config.name, {(record.name, record.id) for record in self.records()}
        ids = [(id, run.healthy) for run in self.ledger.listing(self.ledger.books[name], name) for id in run.ids]
        assert len(dict(ids)) == len(ids)
        return sorted(id for id, healthy in ids if healthy and (name, id) not in held)

    def port_at(self, path):
        link = self.planned().get(path)
        node = link.target.rpartition("/..")[2] if link else path
        return next((port for port, nodes in self.plugged.items() if node in nodes), None)

    def in_folders(self, pod):
        planned = self.planned()
        assert pod.folders <= planned.keys()
        inside = [file for path, file in planned.items() if path.rpartition("/")[0] in pod.folders]
        return {self.port_at(f"/dev/ttyUSB{file.minor}") for file in inside if isinstance(file, DeviceFile)}

    def at_paths(self, pod):
        return {self.port_at(path) for path in pod.paths} - {None}

    def may_start(self, pod):
        try:
            for record in pod.records:
                check_start(self.ledger.book_of(record.name, record.id), record.name, record.id)
        except Refused:
            return False
        return True

    def within_reach(self, pod):
        """What it has open, sees, or would get at its next start."""
        held_back = pod.config.real_paths and not self.may_start(pod)
        return pod.open | self.in_folders(pod) | (set() if held_back else self.at_paths(pod))

    @precondition(lambda self: self.free())
    @rule(pick=st.integers(0, 2), size=st.integers(1, 2))
    def admit(self, pick, size):
        name, free, book = self.config.name, self.free(), self.ledger.books[self.config.name]
        ids = (free * 2)[pick % len(free) :][: min(size, len(free))]
        before = dict(book.claims)
        try:
            (reply,) = self.ledger.allocate(book, name, [ids], self.now)
        except Refused:
            assert book.claims == before
            # Only an ended pod's ID can be listed in vain.
            assert any((name, id) in before for id in ids)
            return
        given = [node for node in reply.nodes if not node.placeholder and "blanks" not in node.host_path]
        pod = SimpleNamespace(
            config=self.config,
            records=recorded(name, ids, str(self.now), reply),
            paths={node.host_path for node in given if not node.mount},
            folders={node.host_path for node in given if node.mount},
        )
        devices = [book.claims[name, id].last_seen.device for id in ids]
        groups = [self.config.groups[device.group] for device in devices]
        # The ports that it may ever see, and those that it must see whenever they have a stick.
        pod.standing = {port for port in STICKS for g in groups if g.live == "all" and fnmatch(port, g.match[0].port)}
        pod.own = {device.attributes["port"] for device, g in zip(devices, groups, strict=True) if g.live != "all"}
        pod.open = self.at_paths(pod)
        assert pod.own <= self.plugged.keys()
        assert pod.folders or pod.open == pod.own
        for other in self.pods:
            assert (pod.own | pod.standing).isdisjoint(self.within_reach(other) | other.standing)
            assert not other.folders or pod.standing.isdisjoint(other.own)
        self.pods.append(pod)
        self.now += 1
        self.store()

    @precondition(lambda self: self.pods)
    @rule(pick=st.integers(0, 2), noticed=st.booleans())
    def finish(self, pick, noticed):
        self.pods.pop(pick % len(self.pods))
        if noticed:
            self.settle()

    @rule()
    def settle(self):
        self.now += 2
        self.ledger.adopt([], self.records(), self.now)
        self.ledger.settle([], self.records(), self.now)
        self.scan()

    @rule(port=st.sampled_from(sorted(STICKS)))
    def plug_or_unplug(self, port):
        if self.plugged.pop(port, None):
            self.host.unplug(port)
            # What a container has open is dead now. Only its paths still count.
            for pod in self.pods:
                pod.open.discard(port)
        else:
            self.plug(port)
        self.scan()

    @rule(config=CONFIGS)
    def reload(self, config):
        self.config = config
        self.scan()

    @rule(config=st.none() | CONFIGS, lost=st.sampled_from([None, "identities.json", "held", ""]))
    def restart(self, config, lost):
        self.config = config or self.config
        if lost is not None:
            path = Path(self.state_dir, lost)
            path.unlink() if path.is_file() else shutil.rmtree(path, ignore_errors=True)
        if lost in ("identities.json", ""):
            # Nothing tells the twins apart any more, so the holder of one may get the other, or neither.
            for pod in self.pods:
                pod.confused = bool(pod.own & {"1-1", "1-2"})
        self.start()

    @invariant()
    def live_holders_see_what_they_were_given(self):
        for pod in self.pods:
            if pod.folders and not getattr(pod, "confused", False):
                assert self.in_folders(pod) == (pod.own | pod.standing) & self.plugged.keys()

    @invariant()
    def real_paths_lead_to_the_pods_own_stick_at_each_start(self):
        for pod in self.pods:
            is_checked = pod.config == self.config and pod.config.real_paths and pod.config.groups[0].match
            if is_checked and not getattr(pod, "confused", False) and self.may_start(pod):
                assert self.at_paths(pod) == pod.own

    def teardown(self):
        """Nothing stays taken."""
        try:
            self.pods = []
            self.settle()
            self.reload(Resource(name="a/stick", groups=(TTY,)))
            assert len(self.free()) == len(self.plugged)
        finally:
            self.identities.folder.release()
            shutil.rmtree(self.folder)


def test_no_pod_gets_hardware_that_another_has(monkeypatch):
    if not REAL_NODES:
        monkeypatch.setattr(os, "lstat", as_user.lstat)
    # The scratch folder may be mounted nodev, and no node is made in it.
    monkeypatch.setattr("agent.discovery.survey.trouble_with", lambda folder: None)
    # Shrinking a failure would take minutes.
    how = settings(max_examples=int(os.environ.get("EXAMPLES", "25")), stateful_step_count=25, phases=[Phase.generate])
    run_state_machine_as_test(Machine, settings=how)
