"""What an agent asks of the API server and the kubelet does not grow with the cluster, or with the sticks that left."""

import time

import pytest

from tests.support import sample_pods
from tests.support.healing import gone, healer_flags, waits
from tests.support.node import matching
from tests.support.waiting import until

STICK = "devic.es/stick"
STICKS = matching("stick", subsystem="tty") | {"healAfter": 0}
BY_SERIAL = STICKS | {"probes": ["serial"], "expose": ["sn-*"]}


def hold(node, api, resource=STICK):
    node.kubelet.admit("a", resource)
    api.put(sample_pods.pod("a", resource, container="app", started=time.time() - 5))
    until(lambda: any(claim["podUid"] for claim in node.claims()))


@pytest.fixture
def hub(node, api):
    """The pod `a` holds the stick A1."""
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    node.start("--heal", *healer_flags(node, api), "--boot-grace-seconds=0", STICKS)
    node.offers(stick=1)
    hold(node, api)


def lose_stick(node, api):
    """Returns once the agent has its picture of the other nodes."""
    node.unplug("1-1")
    until(lambda: node.status()["waits"] and api.node_lists > 2)


def test_with_nothing_to_heal_but_refused_pods_no_other_node_is_read(node, api, hub):
    api.put(sample_pods.refused("refused", STICK))
    gone(api, "refused")
    assert (api.node_lists, set(api.pod_lists)) == (0, {"pi"})


def test_a_full_cluster_is_listed_once_for_the_wait_and_once_for_the_deletion(node, api, hub):
    for number in range(600):
        api.offer(f"n{number}", {STICK: 1})
        api.put(sample_pods.pod(f"radio{number}", STICK, node=f"n{number}"))
    api.offer("nas", {})
    lose_stick(node, api)
    waits(node, "no-room")
    api.offer("nas", {STICK: 1})
    gone(api, "a")
    # Each list has two pages.
    assert (api.pod_lists.count(""), set(api.pod_lists)) == (4, {"", "pi", "nas"})


def test_a_radio_that_became_free_during_the_wait_is_seen_before_the_deletion(node, api, hub):
    for number in range(100):
        api.offer(f"n{number}", {STICK: 1})
        api.put(sample_pods.pod(f"radio{number}", STICK, node=f"n{number}"))
    lose_stick(node, api)
    waits(node, "no-room")
    api.put(sample_pods.pod("radio7", STICK, node="n7", phase="Failed"))
    api.offer("nas", {STICK: 1})
    waits(node, "other-hardware")
    assert api.writes == []


def test_names_of_sticks_that_left_go_but_for_the_latest_and_a_held_one(node, api):
    amounts, answer = {"example.com/nic-sn-1": "0"}, api.answer

    def keeping_amounts(verb, path, query, body):
        if not path.endswith("/status"):
            return answer(verb, path, query, body)
        amounts.update(body["status"].get("capacity", {}))
        return 200, {"status": {"capacity": amounts}}

    def serials(names):
        return {name.removeprefix(f"{STICK}-sn-") for name in names if name.startswith(f"{STICK}-sn-")}

    api.answer = keeping_amounts
    node.start("--publish-capacity", *healer_flags(node, api), BY_SERIAL)
    for number in range(23):
        name = f"{STICK}-sn-{number}"
        node.plug("1-1", "10c4:ea60", 4 + number, 0, serial=str(number))
        until(lambda name=name: amounts.get(name) == "1")
        if number == 0:
            hold(node, api, name)
        node.unplug("1-1")
        until(lambda name=name, number=number: number == 0 or amounts[name] == "0")

    kept = {"0", *map(str, range(13, 23))}
    until(lambda: serials(list(node.kubelet.lists)), equals=kept)
    until(lambda: serials(name for name in list(amounts) if amounts[name] is not None), equals=kept | {"12"})
    assert amounts["example.com/nic-sn-1"] == "0"
    assert len(list(node.dir.rglob("da-*.sock"))) == len(node.kubelet.lists)
