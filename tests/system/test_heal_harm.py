"""--heal deletes a pod only where that helps, and otherwise says what it waits for."""

import shutil
import time

import pytest

from tests.support import sample_pods
from tests.support.healing import gone, healer_flags
from tests.support.node import matching, paths
from tests.support.protobuf import pack, unpack
from tests.support.sample_pods import refused
from tests.support.waiting import until

STICK, DRI = "devic.es/stick", "devic.es/dri"
GPUS = paths("dri", "/dev/dri/*", count=4, probes=[{"name": "vaapi", "every": 1}], require=["vaapi"])
GPUS |= {"healAfter": 0, "interchangeable": True}
STICKS = matching("stick", subsystem="tty") | {"healAfter": 0}
HERE = {
    "required": {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["pi"]}]}]}
}
PVC = "/api/v1/namespaces/default/persistentvolumeclaims/data"


@pytest.fixture
def start(node, api):
    def start(*args):
        node.start("--heal", *healer_flags(node, api), "--boot-grace-seconds=0", *args)

    return start


def plug(node, tty, port="1-1", serial="A1"):
    node.plug(port, "10c4:ea60", 10 + tty + int(port[-1]) * 10, tty, serial=serial)


def hold(node, api, name, resource, edit=None, started=None):
    node.kubelet.admit(name, resource)
    pod = sample_pods.pod(name, resource, container="app", started=started or time.time() - 5)
    if edit:
        edit(pod)
    api.put(pod)
    until(lambda: name in [claim["pod"] for claim in node.claims() if claim["podUid"]])


def waits(node, code, pods="a"):
    """Returns the reason, once the healer has judged these pods and left them."""

    def found():
        reasons = {each["pod"]: each["reason"] for each in node.status()["waits"] if each["code"] == code}
        return sorted(reasons) == list(pods) and reasons[pods[0]]

    return until(found)


def has_seen_all(api):
    api.put(refused("marker", STICK))
    gone(api, "marker")


def is_at(node, path):
    return any(each["present"] and each["nodes"][0]["hostPath"] == path for each in node.status()["devices"])


def has_noted(node, pod):
    return f"uid-{pod} " in (node.state / "starts.json").read_text()


@pytest.fixture
def hub(node, api, start):
    """The pod `a`, which holds a stick. Call it with the other Nodes in place."""

    def hub(*args, **pod):
        plug(node, 0)
        start(*args or [STICKS])
        node.offers(stick=1)
        hold(node, api, "a", STICK, **pod)

    return hub


@pytest.fixture
def player(node, api, start):
    def player(pods="a", **pod):
        node.gpu(128, "H264High:VLD")
        start(GPUS)
        node.offers(dri=4)
        for name in pods:
            hold(node, api, name, DRI, **pod)

    return player


def test_a_pod_waits_for_its_stick_and_follows_it(node, api, hub):
    api.offer("nas", {})
    hub(STICKS, "--events")
    node.unplug("1-1")
    assert "no node that it may run on has devic.es/stick free" in waits(node, "no-room")
    assert "--heal leaves default/a: its devic.es/stick" in "".join(node.status()["warnings"])
    until(lambda: "PodNotHealed" in [event["reason"] for event in list(api.events.values())])
    api.offer("nas", {STICK: 1})
    gone(api, "a")
    until(lambda: not node.status()["waits"] and not node.status()["warnings"])


def test_another_nodes_radio_will_not_do_also_after_that_node_restarts(node, api, hub):
    api.offer("nas", {STICK: 1})
    hub()
    node.unplug("1-1")
    assert "could get another devic.es/stick on nas" in waits(node, "other-hardware")
    api.offer("nas", {STICK: 0})
    waits(node, "no-room")
    api.offer("nas", {STICK: 1})
    waits(node, "other-hardware")
    # The stick turns up on a third node, and the scheduler could still choose the radio, until that is taken.
    api.offer("attic", {STICK: 1})
    api.put(sample_pods.pod("thread", STICK, node="nas"))
    gone(api, "a")


def test_a_stick_is_followed_back_to_the_node_that_it_came_from(node, api, start):
    api.offer("nas", {STICK: 1})
    start(STICKS)
    node.offers(stick=0)
    has_seen_all(api)
    plug(node, 0)
    node.offers(stick=1)
    api.offer("nas", {STICK: 0})
    hold(node, api, "a", STICK)
    node.unplug("1-1")
    waits(node, "no-room")
    api.offer("nas", {STICK: 1})
    gone(api, "a")


def test_a_replug_does_not_send_the_pod_to_another_nodes_radio(node, api, hub):
    api.offer("nas", {STICK: 1})
    hub()
    node.unplug("1-1")
    plug(node, 1)
    until(lambda: "has come back as another node" in waits(node, "other-hardware"))


def test_a_stick_that_was_here_all_along_will_not_do_and_a_new_one_goes_first(node, api, hub):
    hub()
    plug(node, 1, "1-2", "OLD")
    node.offers(stick=1)
    (old,) = node.kubelet.free(STICK)
    until(lambda: len(node.status()["devices"]) == 2)
    has_seen_all(api)
    node.unplug("1-1")
    assert "on pi" in waits(node, "other-hardware")
    plug(node, 2, "1-3", "NEW")
    gone(api, "a")
    node.offers(stick=2)
    (new,) = node.kubelet.free(STICK) - {old}
    request = pack((1, pack((1, old), (1, new)) + b"\x18\x01"))
    (choice,) = unpack(node.kubelet.call(STICK, "GetPreferredAllocation", request))[1]
    assert unpack(choice)[1] == [new.encode()]


def test_without_the_right_to_read_nodes_the_pod_stays(node, api, player):
    api.offer("nas", {DRI: 1})
    api.set(nodes_unreadable=403)
    player()
    node.vainfo(128, script="exit 3")
    assert "403" in waits(node, "unknown")
    api.set(nodes_unreadable=None)
    gone(api, "a")


def test_a_sound_gpu_here_needs_no_look_at_the_nodes(node, api, player):
    api.set(nodes_unreadable=403)
    player()
    node.gpu(129, "H264High:VLD")
    node.vainfo(128, script="exit 3")
    gone(api, "a")


def test_only_as_many_pods_go_as_there_is_room_for(node, api, player):
    api.offer("nas", {DRI: 3})
    api.put(sample_pods.pod("there", DRI, node="nas"), sample_pods.pod("ended", DRI, node="nas", phase="Failed"))
    player("abc")
    node.vainfo(128, script="exit 3")
    waits(node, "no-room", "c")
    assert api.writes == [("delete", "a"), ("delete", "b")]


def tolerating(operator, value):
    return lambda pod: pod["spec"].update(tolerations=[{"key": "sla", "operator": operator, "value": value}])


def with_volume(pod):
    mounting(persistentVolumeClaim={"claimName": "data"})(pod)


def mounting(read_only=False, **volume):
    def edit(pod):
        pod["spec"]["volumes"] = [{"name": "v", **volume}]
        pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "v", "readOnly": read_only}]

    return edit


def bind(api, **spec):
    api.volumes |= {PVC: {"spec": {"volumeName": "v"}}, "/api/v1/persistentvolumes/v": {"spec": spec}}


def ready(pod):
    pod["metadata"]["labels"] = {"app": "player"}
    pod["status"]["conditions"] = [{"type": "Ready", "status": "True"}]


def budget(allowed, selector, generation=1):
    status = {"disruptionsAllowed": allowed, "observedGeneration": 1}
    return {"metadata": {"name": "keep", "generation": generation}, "spec": {"selector": selector}, "status": status}


@pytest.mark.parametrize(
    ("nas", "edit"),
    [
        ({"ready": False}, None),
        ({"unschedulable": True}, None),
        ({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}, None),
        ({}, lambda pod: pod["spec"].update(nodeSelector={"room": "hall"})),
        ({}, lambda pod: pod["metadata"].update(managedFields=[{"fieldsV1": {"f:spec": {"f:nodeName": {}}}}])),
        ({}, lambda pod: pod["spec"]["containers"][0]["resources"]["limits"].update({"example.com/nic": "1"})),
        ({"taints": [{"key": "sla", "value": "9", "effect": "NoSchedule"}]}, tolerating("Gt", "9")),
    ],
    ids=["not ready", "cordoned", "tainted", "selector", "nodeName", "another resource", "equal is not greater"],
)
def test_a_node_that_the_successor_cannot_use_does_not_count(node, api, player, nas, edit):
    api.offer("nas", {DRI: 1}, **nas)
    player(edit=edit)
    node.vainfo(128, script="exit 3")
    waits(node, "no-room")


@pytest.mark.parametrize(
    "edit",
    [
        with_volume,
        mounting(hostPath={"path": "/srv/films"}, read_only=True),
        mounting(hostPath={"path": "/run/dbus"}),
        mounting(emptyDir={}),
        tolerating("Gt", "10"),
    ],
    ids=["network volume", "read only", "system folder", "scratch", "greater"],
)
def test_a_pod_with_no_data_here_moves(node, api, player, edit):
    bind(api, accessModes=["ReadWriteOnce"])
    taints = [{"key": "sla", "value": "100", "effect": "NoSchedule"}]
    api.offer("nas", {DRI: 1}, taints=taints)
    player(edit=lambda pod: (tolerating("Exists", "")(pod), edit(pod)))
    node.vainfo(128, script="exit 3")
    gone(api, "a")


@pytest.mark.parametrize(
    ("edit", "volume", "said"),
    [
        (mounting(hostPath={"path": "/runtime/db"}), {}, "the hostPath /runtime/db"),
        (with_volume, {"hostPath": {"path": "/srv/db"}}, "the claim data, which is this node's /srv/db"),
        (with_volume, {"local": {"path": "/srv/db"}, "nodeAffinity": HERE}, "this node's /srv/db"),
        (with_volume, {"nodeAffinity": HERE}, "the claim data"),
        (with_volume, {"accessModes": ["ReadWriteOnce"]}, "which default/backup keeps on this node"),
    ],
    ids=["hostPath", "behind a claim", "local volume", "a driver's local volume", "attached for another pod"],
)
def test_a_pod_stays_with_its_data(node, api, player, edit, volume, said):
    bind(api, **volume)
    with_volume(neighbour := sample_pods.pod("backup"))
    api.put(neighbour)
    api.offer("nas", {DRI: 1})
    player(edit=edit)
    node.vainfo(128, script="exit 3")
    assert said in waits(node, "data")


def test_a_pod_with_data_is_replaced_only_while_no_other_node_could_get_its_successor(node, api, player):
    api.offer("nas", {DRI: 1})
    player(edit=mounting(hostPath={"path": "/srv/db"}))
    node.gpu(129, "H264High:VLD")
    node.vainfo(128, script="exit 3")
    assert "on nas" in waits(node, "data")
    api.set(nodes_unreadable=403)
    waits(node, "unknown")
    api.offer("nas", {DRI: 0})
    api.set(nodes_unreadable=None)
    gone(api, "a")


@pytest.mark.parametrize(
    "kept_by",
    [
        budget(0, {}),
        budget(0, {"matchExpressions": [{"key": "app", "operator": "Exists"}]}),
        budget(1, {"matchLabels": {"app": "player"}}, generation=2),
    ],
    ids=["every pod", "by expression", "not yet counted"],
)
def test_a_ready_pod_stays_until_its_budget_allows_a_disruption(node, api, player, kept_by):
    api.offer("nas", {DRI: 1})
    api.set(budgets=[kept_by])
    player(edit=ready)
    node.vainfo(128, script="exit 3")
    assert "PodDisruptionBudget keep" in waits(node, "budget")
    api.set(budgets=[budget(1, {}), budget(0, None), budget(0, {"matchLabels": {"app": "other"}})])
    gone(api, "a")


def test_a_budget_is_spent_by_each_deletion_and_keeps_no_pod_that_is_not_ready(node, api, player):
    api.offer("nas", {DRI: 3})
    api.set(budgets=[budget(1, {})])
    player("ab", edit=ready)
    hold(node, api, "c", DRI)
    answer = api.answer

    def as_the_controller_does(verb, path, query, body):
        if verb == "delete":
            api.budgets = [budget(0, {})]
        return answer(verb, path, query, body)

    api.answer = as_the_controller_does
    node.vainfo(128, script="exit 3")
    waits(node, "budget", "b")
    assert api.writes == [("delete", "a"), ("delete", "c")]


@pytest.mark.parametrize("keys", [{"healAfter": "never"}, {"portable": True}], ids=str)
def test_a_pod_whose_number_has_passed_to_another_pods_stick_goes_whatever_its_data_or_budget(node, api, hub, keys):
    api.offer("nas", {STICK: 1})
    api.set(budgets=[budget(0, {})])
    hub(STICKS | keys, edit=lambda pod: (ready(pod), mounting(hostPath={"path": "/srv/db"})(pod)))
    node.unplug("1-1")
    plug(node, 0, "1-2", "B")
    # While nobody holds the other stick, the data counts for more.
    waits(node, "data")
    node.offers(stick=1)
    hold(node, api, "b", STICK)
    gone(api, "a")
    assert api.writes == [("delete", "a")]


@pytest.mark.parametrize(
    ("mishap", "said"),
    [
        (lambda node: node.vainfo(128, script="exit 127"), "cannot run"),
        (lambda node: node.vainfo(128, script="kill -9 $$"), "cannot run"),
        (lambda node: node.vainfo(128, script="echo 'libva info: va_openDriver() returns -1'; exit 3"), "cannot run"),
        (lambda node: node.program("vainfo", "exit 1"), "has been changed"),
    ],
    ids=["a library is missing", "out of memory", "no VA driver", "a new program"],
)
def test_a_probe_that_breaks_proves_nothing(node, api, player, mishap, said):
    api.offer("nas", {DRI: 1})
    player()
    mishap(node)
    assert said in waits(node, "doubt")


def test_a_probe_that_has_never_worked_proves_nothing(node, api, start, player):
    api.offer("nas", {DRI: 1})
    player()
    node.kill()
    node.vainfo(128, script="exit 3")
    start(GPUS)
    assert "has not worked since the agent started" in waits(node, "doubt")


@pytest.mark.slow
def test_a_gpu_is_probed_again_before_its_pod_goes(node, api, start):
    """It recovers as room appears, when its next run is far off."""
    node.gpu(128, "H264High:VLD")
    start(GPUS | {"probes": ["vaapi"]})
    node.offers(dri=4)
    hold(node, api, "a", DRI)
    node.vainfo(128, script=f"echo >>{node.dir}/runs; exit 3")
    node.agent.send_signal(1)
    waits(node, "no-room")
    until(lambda: len((node.dir / "runs").read_text()) >= 4, 30)
    node.vainfo(128, "H264High:VLD")
    api.offer("nas", {DRI: 1})
    until(lambda: node.status()["devices"][0]["health"] == "Healthy")
    assert api.writes == []


@pytest.mark.parametrize("lacks", ["dev", "sys", "the stick's node", "the state folder"])
def test_an_agent_that_cannot_see_deletes_nothing(node, api, start, hub, lacks):
    anyone = STICKS | {"interchangeable": True}
    api.offer("nas", {STICK: 1})
    hub(anyone)
    until(lambda: list((node.state / "held").glob("*.json")))
    node.kill()
    flags = []
    if lacks == "the stick's node":
        node.at("/dev/ttyUSB0").unlink()
    elif lacks == "the state folder":
        node.unplug("1-1")
        flags = ["--state-dir", node.dir / "other"]
    else:
        shutil.rmtree(node.root / lacks)
    start(anyone, *flags)
    assert ("--state-dir" if flags else "--host-root") in waits(node, "doubt")


def test_a_stick_that_left_while_the_agent_was_down_is_followed(node, api, start, hub):
    hub()
    until(lambda: list((node.state / "held").glob("*.json")))
    node.kill()
    node.unplug("1-1")
    start(STICKS)
    waits(node, "no-room")
    api.offer("nas", {STICK: 1})
    gone(api, "a")


def test_of_containers_that_ran_through_the_agents_restart_only_the_stale_one_goes(node, api, start):
    shared = matching("stick", count=3, subsystem="tty")
    plug(node, 0)
    start(shared)
    node.offers(stick=3)
    for name in "ab":
        hold(node, api, name, STICK, started=time.time() + 9000)
    until(lambda: has_noted(node, "a") and has_noted(node, "b"))
    node.kill()
    node.unplug("1-1")
    plug(node, 1)
    # By the clock, `a` is the older.
    api.put(sample_pods.pod("a", STICK, container="app", started=time.time() - 9000))
    start(shared)
    gone(api, "b")
    assert api.writes == [("delete", "b")]


def test_a_stick_that_bounces_back_to_its_number_keeps_its_pod(node, api, hub):
    api.offer("nas", {STICK: 1})
    hub()
    node.unplug("1-1")
    plug(node, 1)
    until(lambda: "has come back" in waits(node, "other-hardware"))
    node.unplug("1-1")
    plug(node, 0)
    until(lambda: is_at(node, "/dev/ttyUSB0") and not node.status()["waits"])
    assert api.writes == []


@pytest.mark.parametrize("portable", [False, True])
def test_a_node_that_only_comes_with_the_device_is_not_missed(node, api, start, portable):
    """The raw USB node has another number after each replug."""
    plug(node, 0)
    plug(node, 1, "1-2", "B")
    start(matching("stick", vendor="10c4") | {"interchangeable": True, "portable": portable})
    node.offers(stick=2)
    for name in "ab":
        hold(node, api, name, STICK)
    holder = {each["attributes"]["serial"]: each["claims"][0]["pod"] for each in node.status()["devices"]}
    node.unplug("1-1")
    node.plug("1-1", "10c4:ea60", 90, 0, serial="A1")
    node.unplug("1-2")
    plug(node, 2, "1-2", "B")
    gone(api, holder["B"])
    assert api.writes == [("delete", holder["B"])]


@pytest.mark.parametrize("keys", [{}, {"realPaths": True}], ids=["link", "real path"])
def test_a_pod_whose_node_has_passed_to_another_stick_goes_whatever_follows(node, api, hub, keys):
    api.offer("nas", {STICK: 1})
    hub(STICKS | keys)
    node.unplug("1-1")
    plug(node, 1)
    plug(node, 0, "1-2", "B")
    gone(api, "a")


def test_a_portable_pod_is_replaced_once_a_reboot_has_given_its_sound_card_another_id(node, api, start):
    node.sound_card(node.plug("1-1", "0d8c:0014", 4), 1, id="Device")
    start("--preset=sound", "--portable")
    node.offers(sound=1)
    hold(node, api, "a", "devic.es/sound")
    node.kill()
    node.forget_hardware()
    node.sound_card(node.plug("1-1", "0d8c:0014", 4), 2, id="Device_1")
    api.put(sample_pods.pod("a", "devic.es/sound", container="app", started=time.time() + 60))
    start("--preset=sound", "--portable")
    gone(api, "a")


def test_as_its_node_it_reads_only_its_own_pods_that_way(node, api, hub):
    api.offer("nas", {STICK: 1})
    hub(STICKS | {"interchangeable": True}, "--heal-as-node")
    until(lambda: len(api.impersonated) == 2)
    assert api.impersonated == ["system:node:pi"] * 2
    node.unplug("1-1")
    gone(api, "a")
    assert set(api.impersonated[2:]) == {None}


def test_a_pod_that_was_refused_for_an_automatic_name_goes_when_the_name_has_gone(node, api, start):
    start("--preset=auto")
    api.put(refused("a", "devic.es/zigbee"))
    gone(api, "a")
    assert "devic.es/zigbee" not in node.kubelet.lists
