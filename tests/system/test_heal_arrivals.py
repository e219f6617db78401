"""Two agents with --heal. The one on `nas` tells which of its devices are new, and the one on `pi` goes by that."""

import json
import time
from contextlib import closing

import pytest

from tests.support import sample_pods
from tests.support.forking import ForkingNode
from tests.support.healing import gone, healer_flags, waits
from tests.support.node import matching
from tests.support.pod_server import PodServer
from tests.support.waiting import until

STICK = "devic.es/stick"
STICKS = matching("stick", subsystem="tty") | {"healAfter": 0}
OWN, OTHER, TWIN = {"serial": "A1"}, {"serial": "THREAD"}, {}


class Nas:
    """Its agent has a stand-in of its own. Each step copies its Node to the one that `pi` reads."""

    def __init__(self, node, own_api, api):
        self.node, self.own_api, self.api, self.sticks = node, own_api, api, {}

    def start(self):
        self.node.start("--heal", *healer_flags(self.node, self.own_api), "--boot-grace-seconds=0", STICKS)
        self.show()

    def plug(self, stick, port="1-1"):
        number = int(port[-1])
        self.node.plug(port, "10c4:ea60", 10 + number, number, **stick)
        self.sticks[port] = stick

    def unplug(self, port="1-1"):
        self.node.unplug(port)
        del self.sticks[port]

    def show(self):
        def is_told():
            record = json.loads((self.node.state / "stays.json").read_text())
            arrivals = [stay for stay in record["current"] if stay["came"]]
            told = [each["stay"] for text in self.own_api.node["annotations"].values() for each in json.loads(text)]
            is_whole = len(record["current"]) == len(self.sticks) and sorted(map(str, told)) == sorted(
                map(str, arrivals)
            )
            return is_whole and (self.own_api.node["annotations"] or not record["current"] + record["ended"])

        until(is_told)
        self.api.offer("nas", {STICK: len(self.sticks)}, annotations=self.own_api.node["annotations"])


@pytest.fixture
def nas(api):
    with closing(ForkingNode()) as node, closing(PodServer()) as own_api:
        yield Nas(node, own_api, api)


def start_pi(node, api):
    node.start("--heal", *healer_flags(node, api), "--boot-grace-seconds=0", STICKS)
    until((node.state / "stays.json").exists)


def hold(node, api, stick):
    node.plug("1-1", "10c4:ea60", 4, 0, **stick)
    node.offers(stick=1)
    until(lambda: json.loads((node.state / "stays.json").read_text())["current"])
    node.kubelet.admit("a", STICK)
    api.put(sample_pods.pod("a", STICK, container="app", started=time.time() - 5))
    until(lambda: any(claim["podUid"] for claim in node.claims()))


def lose(node):
    node.unplug("1-1")
    waits(node, "no-room")


@pytest.mark.parametrize(("own", "other"), [(OWN, OTHER), (TWIN, TWIN)], ids=["by serial number", "two equal sticks"])
@pytest.mark.parametrize("port", ["1-1", "1-2"])
def test_a_radio_that_was_away_at_the_loss_is_not_new_when_it_is_back(node, api, nas, own, other, port):
    nas.plug(other)
    nas.start()
    start_pi(node, api)
    hold(node, api, own)
    nas.unplug()
    nas.show()
    lose(node)
    nas.plug(other, port)
    nas.show()
    waits(node, "other-hardware")
    assert api.writes == []


def test_a_radio_whose_agent_was_down_at_the_loss_is_not_new_but_a_stick_beside_it_is(node, api, nas):
    nas.plug(OTHER)
    nas.start()
    nas.node.kill()
    api.offer("nas", {STICK: 0}, annotations=nas.own_api.node["annotations"])
    start_pi(node, api)
    hold(node, api, OWN)
    lose(node)
    nas.start()
    waits(node, "other-hardware")
    nas.node.kill()
    nas.plug(OWN, "1-2")
    nas.start()
    gone(api, "a")


def test_a_new_stick_does_not_count_while_the_radio_that_is_back_would_go_first(node, api, nas):
    nas.plug(OTHER)
    nas.start()
    start_pi(node, api)
    hold(node, api, OWN)
    nas.unplug()
    nas.show()
    lose(node)
    shown, nas.api = nas.api, nas.own_api
    nas.plug(OWN, "1-2")
    nas.show()
    nas.plug(OTHER)
    nas.api = shown
    nas.show()
    waits(node, "other-hardware")
    nas.unplug()
    nas.show()
    gone(api, "a")


@pytest.mark.parametrize("stick", [OWN, TWIN], ids=["by serial number", "with none"])
def test_a_stick_is_followed_back_to_the_node_that_had_it(node, api, nas, stick):
    nas.plug(stick)
    nas.start()
    start_pi(node, api)
    nas.unplug()
    nas.show()
    hold(node, api, stick)
    lose(node)
    nas.plug(stick)
    nas.show()
    gone(api, "a")


def test_a_stick_with_no_serial_number_is_followed_to_another_socket(node, api):
    start_pi(node, api)
    hold(node, api, TWIN)
    lose(node)
    node.plug("1-2", "10c4:ea60", 5, 1)
    gone(api, "a")


def test_a_spare_that_this_node_had_beside_the_lost_stick_will_not_do_also_after_a_restart(node, api):
    start_pi(node, api)
    hold(node, api, OWN)
    node.plug("1-2", "10c4:ea60", 5, 1, **OTHER)
    until(lambda: len(json.loads((node.state / "stays.json").read_text())["current"]) == 2)
    node.kill()
    node.unplug("1-2")
    start_pi(node, api)
    lose(node)
    node.plug("1-2", "10c4:ea60", 6, 1, **OTHER)
    waits(node, "other-hardware")


def test_a_notice_that_cannot_be_read_makes_no_device_new(node, api):
    start_pi(node, api)
    hold(node, api, OWN)
    lose(node)
    api.offer("nas", {STICK: 1}, annotations={"device-agent/arrivals.v1.a": "[{"})
    waits(node, "other-hardware")


def test_an_agent_that_may_not_tell_says_so_until_it_may(node, api):
    api.failures["patch"] = [403] * 1000
    node.plug("1-1", "10c4:ea60", 4, 0, **OWN)
    start_pi(node, api)
    until(lambda: "let the agent patch nodes/status" in "".join(node.status()["warnings"]))
    api.failures.clear()
    until(lambda: not node.status()["warnings"])
    assert list(api.node["annotations"].values()) == ["[]"]
