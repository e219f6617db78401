"""The real healer in a made-up cluster, through random histories. A model that knows the truth judges each deletion.

The judge shares no code with the healer: it knows which piece of hardware each unit is, and what each container has.
"""

import asyncio
import os
import random
import selectors
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

import msgspec

from agent.cluster.api import ApiError
from agent.config.settings import Settings
from agent.heal.healer import Healer
from agent.heal.notices import PREFIX
from agent.heal.stays import Stays
from agent.host import state_file
from agent.model.view import HeldPathView, NodeView
from agent.runtime.activity import Activity
from tests.support import sample_pods
from tests.support.sample_views import device, holder, resource

NODES, KINDS, HEAL_AFTER = ("pi", "nas", "attic"), ("stick", "gpu"), 20
MISHAPS = ("unplug", "unplug", "plug", "plug", "bounce", "gpu", "restart", "probe", "node", "api", "clock")


@dataclass(eq=False)
class Unit:
    kind: str
    name: str
    node: str | None
    number: int
    plugged: float = -1
    broken: bool = False
    # Each node that it has been on, with each unit that was on this one at the time, and when that had been plugged in.
    met: set = field(default_factory=set, repr=False)


@dataclass(eq=False)
class Pod:
    name: str
    workload: str
    kind: str
    only_here: bool
    has_data: bool = False
    node: str = ""
    unit: Unit | None = None
    # The device number that its container has, and the last that its path led to.
    has: int = 0
    leads_to: int = 0
    started: float = 0
    version: int = 1
    # When it last had a working device.
    troubled: float | None = None


@dataclass
class World:
    dice: random.Random
    # Whether the other nodes' agents tell of their arrivals.
    is_told: bool
    units: list[Unit] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    down: set[str] = field(default_factory=set)
    probe_is_broken: bool = False
    api_is_down: bool = False
    clock: float = 1e9
    # What the agent last saw. It may be stalled, and then has yet to look at the host.
    seen: NodeView | None = None
    is_stalled: bool = False
    # The workloads that were deleted since anything last happened, and all causes.
    deleted: set[str] = field(default_factory=set)
    causes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def __post_init__(self):
        self.watches, self.changed = [], asyncio.Event()
        self.stays = {name: Stays(time.time()) for name in NODES[1:] if self.is_told}

    # The truth

    def free(self, pod, node):
        taken = {each.unit for each in self.pods if each is not pod and each.node == node}
        if node in self.down or (pod.only_here and node != "pi"):
            return []
        return [u for u in self.units if (u.node, u.kind) == (node, pod.kind) and not u.broken and u not in taken]

    def could_get(self, pod):
        """An agent gives out the unit that was last plugged in, for a while."""
        for node in NODES:
            free = self.free(pod, node)
            lately = [unit for unit in free if unit.plugged > time.monotonic() - 900]
            yield from [max(lately, key=lambda unit: unit.plugged)] if lately else free

    def free_number(self, node):
        """The kernel gives the lowest, unless a program keeps that open."""
        taken = {unit.number for unit in self.units if unit.node == node}
        free = [number for number in range(len(taken) + 2) if number not in taken]
        return self.dice.choice(free[:2])

    def reached_by(self, pod):
        """The other unit that its running container can open."""
        return next((u for u in self.units if (u.node, u.number) == ("pi", pod.has) and u is not pod.unit), None)

    def is_missed(self, unit):
        return any(pod.unit is unit and pod.node == "pi" and pod.troubled for pod in self.pods)

    def reaches_another_pods(self, pod):
        other = self.reached_by(pod)
        return pod.node == "pi" and other and any(p.unit is other and p.node == "pi" for p in self.pods)

    def harm_in_deleting(self, pod):
        unit = pod.unit
        if self.reaches_another_pods(pod) or (self.reached_by(pod) and not pod.has_data):
            return None
        if pod.has_data and any(option.node != "pi" for option in self.could_get(pod)):
            return "its successor could leave its data behind"
        if unit.node == "pi" and not unit.broken and pod.has == unit.number:
            return "it is healthy"
        if not (options := list(self.could_get(pod))):
            return "no successor can run"
        if pod.kind == "stick" and any(each is not unit and each.plugged < pod.troubled - 1 for each in options):
            return "its successor could get another radio"
        known = (each for each in options if each is not unit and (self.is_told or each.node == "pi"))
        if pod.kind == "stick" and any((each.node, unit, unit.plugged) in each.met for each in known):
            return "its successor could get a radio that has only come back"
        return "its workload is deleted in a loop" if pod.workload in self.deleted else None

    def schedule(self):
        for pod in (each for each in self.pods if not each.node):
            if options := list(self.could_get(pod)):
                pod.unit = self.dice.choice(options)
                pod.node = pod.unit.node
                self.start(pod)

    def start(self, pod):
        pod.has = pod.leads_to = pod.unit.number
        pod.started, pod.version = self.clock + time.monotonic(), pod.version + 1

    def happen(self):
        dice, now = self.dice, time.monotonic()
        unit, pod = dice.choice(self.units), dice.choice(self.pods)
        match dice.choice(MISHAPS):
            case "unplug" if unit.node and (unit.node == "pi" or all(each.unit is not unit for each in self.pods)):
                unit.node = None
            case "plug" if not unit.node:
                node = dice.choice(["pi", *NODES])
                unit.node, unit.plugged, unit.number = node, now, self.free_number(node)
            case "bounce" if unit.node == "pi":
                unit.node = None
                self.settle()
                unit.node = "pi"
            case "gpu" if unit.kind == "gpu" and unit.node == "pi":
                unit.broken = not unit.broken
            case "restart" if pod.node == "pi" and pod.unit.node == "pi":
                self.start(pod)
            case "probe":
                self.probe_is_broken = dice.random() < 0.4
            case "node":
                self.down = set(dice.sample(NODES[1:], dice.choice([0, 0, 1])))
            case "api":
                self.api_is_down = dice.random() < 0.3
            case "clock":
                self.clock += dice.choice([-9000, 9000])
        self.deleted.clear()
        # A stalled agent has yet to notice that a held device is well again.
        is_held = any(each.unit is unit and each.node == "pi" for each in self.pods)
        self.settle(is_noticed=not (is_held and unit.node == "pi" and not unit.broken and dice.random() < 0.5))

    def settle(self, is_noticed=True):
        self.schedule()
        for pod in (each for each in self.pods if each.node == "pi"):
            is_well = pod.unit.node == "pi" and not pod.unit.broken and pod.has == pod.unit.number
            pod.troubled = None if is_well else pod.troubled or time.monotonic()
        for unit in self.units:
            unit.met |= {
                (unit.node, here, here.plugged) for here in self.units if here.node == "pi" and not self.is_missed(here)
            }
        for name, stays in self.stays.items():
            stays.note(self.view_of(name), time.time())
        self.is_stalled = True
        if is_noticed or not self.seen:
            self.scan()
        for queue in self.watches:
            queue.set()

    # What the agent sees of it

    def view_of(self, other):
        taken = {pod.unit for pod in self.pods if pod.node == other}
        devices = (
            device(u.kind, u.name, free=int(u not in taken), interchangeable=u.kind == "gpu", heal_after=HEAL_AFTER)
            for u in self.units
            if u.node == other
        )
        return NodeView(node=other, resources=tuple(map(resource, KINDS)), devices=tuple(devices))

    def scan(self):
        devices = []
        for unit in self.units:
            holders = [pod for pod in self.pods if pod.unit is unit and pod.node == "pi"]
            if unit.node == "pi" or holders:
                devices.append(self.device(unit, holders))
        resources = tuple(resource(kind) for kind in KINDS)
        self.seen = NodeView(node="pi", resources=resources, devices=tuple(devices))
        self.is_stalled = False
        self.changed.set()

    def device(self, unit, holders):
        is_here, is_blind = unit.node == "pi", unit.kind == "gpu" and self.probe_is_broken
        claims = []
        for pod in holders:
            pod.leads_to = unit.number if is_here else pod.leads_to
            path = HeldPathView(path=unit.name, numbers=str(pod.leads_to), first=str(pod.leads_to), present=is_here)
            claims.append(holder(pod.name, unit.kind, id=unit.name, paths=(path,)))
        return device(
            unit.kind,
            unit.name,
            claims=tuple(claims),
            present=is_here,
            numbers=(str(unit.number),) if is_here else (),
            reason="it is away" if not is_here else "its probe fails" if unit.broken or is_blind else None,
            doubt="its probe cannot run" if is_here and is_blind else None,
            interchangeable=unit.kind == "gpu",
            heal_after=HEAL_AFTER,
        )

    async def examine(self, device, was_seen):
        self.scan()

    async def fresh(self):
        return self.seen

    async def follow(self, holders):
        while True:
            self.changed.clear()
            yield self.seen
            await self.changed.wait()

    def warn(self, source, warning):
        pass

    # The API server

    def listed(self, path):
        if self.api_is_down:
            raise ApiError("it is down")
        url = urlsplit(path)
        if url.path == "/api/v1/nodes":
            return [self.node(name) for name in NODES]
        node = parse_qs(url.query)["fieldSelector"][0].removeprefix("spec.nodeName=")
        return [self.pod(each) for each in self.pods if each.node == node]

    def node(self, name):
        counts = {f"devic.es/{k}": sum((u.node, u.kind) == (name, k) for u in self.units) for k in KINDS}
        sound = {
            f"devic.es/{k}": sum((u.node, u.kind, u.broken) == (name, k, False) for u in self.units) for k in KINDS
        }
        ready = [{"type": "Ready", "status": str(name not in self.down)}]
        metadata = {"name": name, "uid": name, "labels": {"name": name}}
        if name in self.stays:
            metadata["annotations"] = {PREFIX: msgspec.json.encode(self.stays[name].arrivals).decode()}
        return {"metadata": metadata, "status": {"capacity": counts, "allocatable": sound, "conditions": ready}}

    def pod(self, pod):
        made = sample_pods.pod(
            pod.name, f"devic.es/{pod.kind}", workload=pod.workload, node=pod.node, started=pod.started
        )
        made["metadata"]["resourceVersion"] = str(pod.version)
        made["status"]["containerStatuses"][0]["containerID"] = str(pod.version)
        made["spec"]["nodeSelector"] = {"name": "pi"} if pod.only_here else {}
        if pod.has_data:
            made["spec"]["volumes"] = [{"name": "data", "hostPath": {"path": "/srv"}}]
            made["spec"]["containers"][0]["volumeMounts"] = [{"name": "data"}]
        return made

    async def read(self, path, kind):
        return msgspec.convert({"items": self.listed(path)}, kind)

    @asynccontextmanager
    async def watch(self, query, kind, seconds):
        async def events():
            known = self.listed(query)
            while True:
                await news.wait()
                news.clear()
                before, known = known, self.listed(query)
                changes = [("DELETED", each) for each in before if each not in known]
                names = {each["metadata"]["uid"] for each in known}
                changes = [change for change in changes if change[1]["metadata"]["uid"] not in names]
                for event, each in changes + [("MODIFIED", each) for each in known if each not in before]:
                    yield event, msgspec.convert(each, kind)

        self.watches.append(news := asyncio.Event())
        try:
            yield events()
        finally:
            self.watches.remove(news)

    async def request(self, method, path, body):
        if self.api_is_down:
            raise ApiError("it is down")
        if method == "PATCH":
            return
        pod = next((each for each in self.pods if path.endswith(f"/{each.name}")), None)
        if not pod or body["preconditions"]["resourceVersion"] != str(pod.version):
            raise ApiError("it has changed", 409)
        if harm := self.harm_in_deleting(pod):
            self.faults.append(f"{pod} was deleted at {time.monotonic():.0f}, but {harm}; the units are {self.units}")
        self.deleted.add(pod.workload)
        self.pods[self.pods.index(pod)] = Pod(f"{pod.name}x", pod.workload, pod.kind, pod.only_here, pod.has_data)
        self.settle()


async def live_through(seed, state):
    dice = random.Random(seed)
    # The watch's pauses are random too.
    random.seed(seed)
    world = World(dice, is_told=seed % 4 > 0)
    for number, kind in enumerate(KINDS * 2):
        world.units.append(Unit(kind, f"unit{number}", "pi", number))
        world.pods.append(Pod(f"pod{number}", f"workload{number}", kind, dice.random() < 0.2, dice.random() < 0.3))
    world.schedule()
    for number, kind in enumerate(KINDS * 2, 4):
        world.units.append(Unit(kind, f"unit{number}", dice.choice([None, None, *NODES]), number))
    world.settle()

    def on_healed(pod, cause, message):
        world.causes.append(cause)

    settings = Settings(state_dir=str(state))
    healer = Healer(world, await world.fresh(), world, Activity(), settings, world.examine, on_healed)
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(healer.run())
        for _ in range(40):
            intruders = [pod for pod in world.pods if world.reaches_another_pods(pod)]
            await asyncio.sleep(pause := dice.choice([2.5, 2.5, 2.5, 10, 40, 700]))
            if pause == 700 and not world.api_is_down and not world.is_stalled:
                left = [pod for pod in intruders if pod in world.pods and world.reaches_another_pods(pod)]
                world.faults += [f"{pod} was left with another pod's device" for pod in left]
            world.happen()
        task.cancel()
    return world


class Hurried(selectors.DefaultSelector):
    """Moves the clock on in place of waiting."""

    now = 0.0

    def select(self, timeout=None):
        Hurried.now += timeout or 0
        return super().select(0)


async def at_once(work):
    """The hurried clock would run on while a thread works."""
    return work()


def test_no_deletion_unless_it_helps(monkeypatch, tmp_path):
    monkeypatch.setattr(state_file, "aside", at_once)
    monkeypatch.setattr("agent.heal.healer.aside", at_once)
    monkeypatch.setattr("agent.heal.notices.aside", at_once)
    monkeypatch.setattr(time, "monotonic", lambda: Hurried.now)
    monkeypatch.setattr(time, "time", lambda: 1e9 + Hurried.now)
    causes = []
    for seed in range(int(os.environ.get("EXAMPLES", "60"))):
        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(Hurried())) as runner:
            Hurried.now = 1000.0
            world = runner.run(live_through(seed, tmp_path / str(seed)))
        assert not world.faults, f"seed {seed}: {world.faults[0]}"
        causes += world.causes
    # A healer that never deletes would pass too.
    assert set(causes) == {"lost", "unhealthy", "renumbered"}
