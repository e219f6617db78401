"""Whatever is plugged, moved or restarted, a holder's files lead to its own hardware, and to no other.

`World` is the model. It knows which physical device each pod was given, and uses nothing of the agent but its
replies, the files that they name, and /devices to tell when it has caught up.

Linux shows a USB device's ids, its serial number and its port, and nothing more. So the model cannot ask for
more than those can tell:

- A device with a serial number of its own is known anywhere.
- One with no serial number is known only in the socket where it was granted. Whatever has its ids there passes for it.
- Twins, which share a serial number, are told apart while each keeps to one socket, if the agent saw the second
  arrive beside the first and has not lost its state folder. Otherwise they pass for each other, or are not found.
- A device with other ids in a held device's socket passes for that device, since boot loaders and firmware loaders do
  come back so. But the holder's own match must find it, and it must be new to the agent: no device that is known
  by an identity of its own, and none that another pod holds.

FUZZ_SEEDS=200 tries more histories than the usual few.
"""

import os
import random
import shutil
from contextlib import nullcontext
from dataclasses import dataclass

import pytest

from tests.support.container import MARKER, all_at_once, catch_up, hardware_behind
from tests.support.needs import need_root
from tests.support.waiting import until

SEEDS = range(int(os.environ.get("FUZZ_SEEDS", "4")))
STEPS = 30
SOCKETS = [f"1-{number}" for number in range(1, 6)]
KINDS = {"link": {}, "portable": {"portable": True}, "live": {"live": True}}
COLD_CORAL, WARM_CORAL = "1a6e:089a", "18d1:9302"


@dataclass(eq=False)
class Hardware:
    name: str
    ids: str
    serial: str = ""
    # Its product string, by which the resources tell a radio from a cable with the same chip.
    product: str = "Cable"
    has_tty: bool = True
    socket: str | None = None
    tty: int | None = None


def all_hardware():
    return [
        Hardware("radio-a", "10c4:ea60", "A7F3K1", "Radio"),
        Hardware("radio-b", "10c4:ea60", "B9Q2M5", "Radio"),
        Hardware("twin-a", "10c4:ea60", "0001"),
        Hardware("twin-b", "10c4:ea60", "0001"),
        Hardware("bare-a", "1a86:7523"),
        Hardware("bare-b", "1a86:7523"),
        Hardware("printer", "0483:5740", "PRN77142"),
        Hardware("modem", "12d1:1506", "MDM55013", "Modem"),
        Hardware("coral", COLD_CORAL, product="Coral", has_tty=False),
        Hardware("disk", "0781:5581", "DISK0042", "Disk", has_tty=False),
    ]


# By resource: the product string of the hardware that it finds. Nothing finds the modem or the disk.
PRODUCTS = {"radio": "Radio", "cable": "Cable", "coral": "Coral"}


def resources(kind):
    def by_product(name):
        group = {"match": {"subsystem": "tty", "attributes": {"product": PRODUCTS[name]}}}
        return {"name": name, "groups": [group | {"mountPath": f"/dev/{name}/tty"}], **KINDS[kind]}

    coral = {"name": "coral", "preset": "coral-usb", "portable": kind == "portable"}
    return [by_product("radio"), by_product("cable"), coral, MARKER]


@dataclass
class Holder:
    resource: str
    reply: dict
    hardware: Hardware
    # Where it was granted.
    socket: str


class World:
    def __init__(self, node, config, kind):
        self.node, self.history = node, []
        self.hardware = {hardware.name: hardware for hardware in all_hardware()}
        self.holders = {}
        self._config = config
        self._config.write(*resources(kind))
        self._address, self._pods, self.is_running = 1, 0, False
        # The hardware that the agent has seen under an identity of its own, since it last lost its state folder.
        self._known = set()
        # The hardware that has passed for other hardware since it was plugged in.
        self._stand_ins = set()
        # By socket: the hardware that was new to the agent when it came there.
        self._newcomers = {}
        # Every socket that each piece of hardware has been in.
        self._sockets = {hardware: set() for hardware in self.hardware.values()}
        self._seen_twins, self._are_twins_mixed = set(), False

    def plugged(self):
        return [hardware for hardware in self.hardware.values() if hardware.socket]

    def free_sockets(self):
        return [socket for socket in SOCKETS if all(hardware.socket != socket for hardware in self.plugged())]

    def plug(self, name, socket):
        """As the kernel does, it gives the next address and the lowest free tty."""
        self.history.append(f"plug({name!r}, {socket!r})")
        hardware, taken = self.hardware[name], {other.tty for other in self.plugged()}
        hardware.socket, self._address = socket, self._address + 1
        hardware.tty = min(set(range(len(SOCKETS))) - taken) if hardware.has_tty else None
        strings = {"label": name, "product": hardware.product} | (
            {"serial": hardware.serial} if hardware.serial else {}
        )
        with self._in_one_step():
            self.node.plug(socket, hardware.ids, self._address, *[hardware.tty] * hardware.has_tty, **strings)
        self._sockets[hardware].add(socket)
        self._newcomers[socket] = None if hardware in self._known else hardware

    def unplug(self, name):
        self.history.append(f"unplug({name!r})")
        hardware = self.hardware[name]
        with self._in_one_step():
            self.node.unplug(hardware.socket)
        hardware.socket = hardware.tty = None
        self._stand_ins.discard(hardware)

    def _in_one_step(self):
        return all_at_once(self.node) if self.is_running else nullcontext()

    def load_firmware(self):
        """The Coral comes back in its socket with its other ids."""
        coral = self.hardware["coral"]
        socket = coral.socket
        self.unplug("coral")
        self.history.append("hardware['coral'].ids = its others")
        coral.ids = WARM_CORAL if coral.ids == COLD_CORAL else COLD_CORAL
        self.plug("coral", socket)

    def start_agent(self):
        self.history.append("start_agent()")
        self._config.start()
        self.is_running = True
        until(lambda: self.node.kubelet.lists.keys() >= {f"devic.es/{name}" for name in PRODUCTS})

    def kill_agent(self):
        self.history.append("kill_agent()")
        self.node.kill()
        self.is_running = False

    def lose_state(self):
        self.history.append("lose_state()")
        shutil.rmtree(self.node.state, ignore_errors=True)
        self._known, self._are_twins_mixed = set(), True
        self._newcomers = {hardware.socket: hardware for hardware in self.plugged()}

    def free_ids(self):
        return [(name, id) for name in PRODUCTS for id in sorted(self.node.kubelet.free(f"devic.es/{name}"))]

    def start_pod(self, resource, id):
        self._pods += 1
        pod = f"pod{self._pods}"
        reply = self.node.kubelet.admit(pod, f"devic.es/{resource}", id)
        given = hardware_behind(self.node, reply)
        self.history.append(f"start_pod({resource!r})  # {pod} gets {given}")
        assert len(given) == 1, self.story(f"{pod} was not given one device")
        hardware = self.hardware[given.pop()]
        assert hardware.product == PRODUCTS[resource], self.story(f"{pod} was given what {resource} does not find")
        for name, holder in self.holders.items():
            assert self.due(holder) is not hardware, self.story(f"{pod} was given the device of {name}")
        self.holders[pod] = Holder(resource, reply, hardware, hardware.socket)

    def end_pod(self, pod):
        self.history.append(f"end_pod({pod!r})")
        del self.holders[pod]
        self.node.kubelet.finished.add(pod)
        if self.is_running:
            until(lambda: pod not in [claim["pod"] for claim in self.node.claims()])

    def twins_of(self, hardware):
        """Itself among them."""
        return [
            other for other in self.hardware.values() if (other.ids, other.serial) == (hardware.ids, hardware.serial)
        ]

    def may_pass_for(self, holder, hardware):
        """Whether nothing that Linux shows, and nothing that the agent has seen, says that it is other hardware."""
        own = holder.hardware
        if hardware is own:
            return True
        if hardware in self.twins_of(own):
            return self._are_twins_mixed if own.serial else hardware.socket == holder.socket
        is_in_its_socket = hardware.socket in (self._sockets[own] if own.serial else {holder.socket})
        is_found = hardware.product == PRODUCTS[holder.resource]
        is_new = self._newcomers[hardware.socket] is hardware
        is_held = any(self.due(other) is hardware for other in self.holders.values())
        return hardware.ids != own.ids and is_in_its_socket and is_found and is_new and not is_held

    def due(self, holder):
        """The holder's own hardware, where that is plugged in and can be told from all other."""
        own, twins = holder.hardware, self.twins_of(holder.hardware)
        if not own.serial:
            return own if own.socket == holder.socket else None
        if len(twins) == 1:
            return own if own.socket else None
        return own if own.socket and not self._are_twins_mixed else None

    def faults(self):
        found, holder_of = [], {}
        for pod, holder in self.holders.items():
            reached = hardware_behind(self.node, holder.reply)
            for name in sorted(reached):
                if not self.may_pass_for(holder, self.hardware[name]):
                    found.append(f"{pod} was given {holder.hardware.name}, and reaches {name}")
                if holder_of.setdefault(name, pod) != pod:
                    found.append(f"{holder_of[name]} and {pod} both reach {name}")
            if len(reached) > 1:
                found.append(f"{pod} reaches {len(reached)} devices")
            if self.due(holder) and holder.hardware.name not in reached:
                found.append(f"{pod} does not reach its {holder.hardware.name}")
        return found

    def check(self):
        """While no agent runs the files stand still, so there is nothing to ask of them."""
        if not self.is_running:
            return
        catch_up(self.node)
        until(self._is_kubelet_informed)
        self._note_twins()
        try:
            until(self.faults, 10, equals=[])
        except AssertionError:
            raise AssertionError(self.story("; ".join(self.faults()))) from None
        self._note_identities()

    def _is_kubelet_informed(self):
        devices = [device for device in self.node.status()["devices"] if device["resource"] != "devic.es/marker"]
        free = {device["id"] for device in devices if device["present"] and device["free"]}
        return free == {id for _, id in self.free_ids()}

    def _note_twins(self):
        twins = self.twins_of(self.hardware["twin-a"])
        present = {twin for twin in twins if twin.socket}
        looks_like_a_move = present - self._seen_twins and self._seen_twins - present
        if looks_like_a_move or any(len(self._sockets[twin]) > 1 for twin in twins):
            self._are_twins_mixed = True
        self._seen_twins |= present

    def _note_identities(self):
        for holder in self.holders.values():
            reached = {self.hardware[name] for name in hardware_behind(self.node, holder.reply)}
            self._stand_ins |= reached - {holder.hardware}
        for hardware in set(self.plugged()) - self._stand_ins:
            if hardware.serial and len(self.twins_of(hardware)) == 1:
                self._known.add(hardware)

    def story(self, fault):
        return f"{fault}, after:\n  " + "\n  ".join(self.history)


def take_a_step(world, chance):
    """One of the things that can happen now. Hardware is drawn to the sockets of held devices, where harm is done."""
    plugged, sockets = world.plugged(), world.free_sockets()
    away = [hardware for hardware in world.hardware.values() if not hardware.socket]
    held = [holder.hardware for holder in world.holders.values() if holder.hardware.socket]
    sockets += [holder.socket for holder in world.holders.values() if holder.socket in sockets] * 3

    def move():
        name = chance.choice(plugged + held).name
        world.unplug(name)
        if chance.random() < 0.5:
            world.check()
        world.plug(name, chance.choice(sockets))

    def restart_without_state():
        world.kill_agent()
        world.lose_state()

    free_ids = world.free_ids() if world.is_running else []
    # Each has its weight, what it needs, and what it does.
    steps = [
        (6, sockets, lambda: world.plug(chance.choice(away).name, chance.choice(sockets))),
        (4, plugged, lambda: world.unplug(chance.choice(plugged + held * 2).name)),
        (3, plugged and sockets, move),
        (1, world.hardware["coral"].socket, world.load_firmware),
        (7, free_ids, lambda: world.start_pod(*chance.choice(free_ids))),
        (1, world.holders, lambda: world.end_pod(chance.choice(list(world.holders)))),
        (1, world.is_running, world.kill_agent),
        (0.5, world.is_running, restart_without_state),
        (7, not world.is_running, world.start_agent),
    ]
    weights = [weight if is_possible else 0 for weight, is_possible, _ in steps]
    ((_, _, step),) = chance.choices(steps, weights)
    step()


@pytest.fixture(params=KINDS)
def world(node, config, request):
    need_root()
    return World(node, config, request.param)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history(world, seed):
    chance = random.Random(seed)
    for name, socket in zip(chance.sample(list(world.hardware), 4), SOCKETS, strict=False):
        world.plug(name, socket)
    world.start_agent()
    for _ in range(STEPS):
        world.check()
        take_a_step(world, chance)
    if not world.is_running:
        world.start_agent()
    world.check()


def hold(world, name, socket, resource):
    """Plugs the hardware in, and gives it to a pod."""
    before = world.free_ids()
    world.plug(name, socket)
    world.check()
    (free,) = until(lambda: set(world.free_ids()) - set(before))
    assert free[0] == resource
    world.start_pod(*free)


def test_a_disk_in_the_socket_of_a_held_coral(world):
    world.start_agent()
    hold(world, "coral", "1-1", "coral")
    world.unplug("coral")
    world.check()
    world.plug("disk", "1-1")
    world.check()


def test_a_held_radio_in_the_socket_of_an_absent_cable_with_the_same_chip(world):
    world.start_agent()
    hold(world, "twin-a", "1-3", "cable")
    hold(world, "twin-b", "1-1", "cable")
    hold(world, "radio-a", "1-2", "radio")
    world.unplug("twin-b")
    world.unplug("radio-a")
    world.check()
    world.plug("radio-a", "1-1")
    world.check()
