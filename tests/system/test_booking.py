"""A device that a pod holds is given to no other, whatever happens to the config, the state folder or the agent."""

import json
import os
import shutil

import pytest

from tests.support.container import leads_to
from tests.support.edits import Config
from tests.support.kubelet import grpc
from tests.support.node import matching, paths
from tests.support.waiting import until

NAME = "devic.es/stick"
STICK = matching("stick", subsystem="tty", vendor="10c4")
BY_PATH = paths("stick", "/dev/ttyUSB*")
RAW = matching("stick", subsystem="usb", vendor="10c4")
LIVE = RAW | {"live": True}
HOWS = ["reload", "restart"]


@pytest.fixture
def config(node):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="0001", product="Radio Stick")
    return Config(node, "--boot-grace-seconds=0")


def hold(node, config, resource=STICK):
    config.start(resource)
    node.offers(stick=1)
    return node.kubelet.admit("a", NAME)


def link_of(reply):
    return reply["devices"][0]["host_path"]


def target(reply):
    return leads_to(link_of(reply))


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (STICK, matching("stick", vendor="10c4")),
        (STICK, BY_PATH),
        (BY_PATH, STICK),
        (STICK, RAW),
        (STICK, STICK | {"name": "radio"}),
        (BY_PATH, STICK | {"name": "radio"}),
    ],
    ids=["match", "to paths", "to match", "to its raw node", "name", "name and kind"],
)
def test_edit_frees_nothing_until_the_holder_ends(node, config, how, before, after):
    reply = hold(node, config, before)
    config.change(how, after)
    until(lambda: any(each["resource"].endswith(after["name"]) and each["claims"] for each in node.status()["devices"]))
    node.offers(**{after["name"]: 0})
    assert reply["ids"][0] in node.kubelet.lists[NAME]
    assert before == BY_PATH or os.path.lexists(link_of(reply))
    node.kubelet.finished.add("a")
    node.offers(**{after["name"]: 1})


def test_camera_keeps_the_links_of_its_metadata_nodes_through_an_edit(node, config):
    camera = node.plug("1-2", "8086:0b3a", 5, driver="uvcvideo", serial="A")
    for index in range(4):
        node.child(camera, "video4linux", f"video{index}", index=index, name="Depth")
    reply = hold(node, config, matching("stick", vendor="8086"))
    targets = {each["host_path"]: leads_to(each["host_path"]) for each in reply["devices"]}
    assert len(targets) == 5
    config.change("restart", matching("camera", subsystem="video4linux"))
    until(lambda: any(each["resource"].endswith("camera") and each["claims"] for each in node.status()["devices"]))
    assert {link: leads_to(link) for link in targets} == targets
    assert reply["ids"][0] in node.kubelet.lists[NAME]


def test_another_domain_waits_for_the_holder(node, config):
    hold(node, config)
    config.change("restart", STICK, domain="example.com")
    until(lambda: "example.com/stick" in node.kubelet.lists)
    assert not node.kubelet.free("example.com/stick")
    node.kubelet.finished.add("a")
    until(lambda: node.kubelet.free("example.com/stick"))


@pytest.mark.parametrize("loss", ["file", "damaged", "folder", "folder, and a replug"])
def test_lost_identities_do_not_free_the_twin_that_is_held(node, config, loss):
    reply = hold(node, config)
    node.plug("1-2", "10c4:ea60", 5, 1, serial="0001")
    node.offers(stick=1)
    node.kill()
    if "replug" in loss:
        node.unplug("1-1")
        node.plug("1-1", "10c4:ea60", 6, 0, serial="0001")
    if "folder" in loss:
        shutil.rmtree(node.state)
    elif loss == "file":
        (node.state / "identities.json").unlink()
    else:
        (node.state / "identities.json").write_text('{"vers')
    config.start()
    until(lambda: NAME in node.kubelet.lists)
    if "replug" in loss:
        # Nothing tells the two apart any more.
        assert not node.kubelet.free(NAME)
        assert "replace the pod" in "".join(node.status()["warnings"])
    else:
        assert (target(reply), target(node.kubelet.admit("b", NAME))) == ("/dev/ttyUSB0", "/dev/ttyUSB1")


@pytest.mark.parametrize("how", HOWS)
def test_removed_resource_keeps_its_holders_list_and_link(node, config, how):
    reply = hold(node, config)
    config.change("reload")
    config.change(how)
    until(lambda: list(node.kubelet.lists[NAME]) == reply["ids"])
    node.unplug("1-1")
    node.plug("1-1", "10c4:ea60", 5, 3, serial="0001")
    until(lambda: target(reply) == "/dev/ttyUSB3")
    node.kubelet.finished.add("a")
    until(lambda: not node.status()["devices"] and not target(reply) and NAME not in node.kubelet.lists)


def test_holder_that_ended_while_the_agent_was_down_is_released_unasked(node, config):
    hold(node, config)
    node.kill()
    node.kubelet.finished.add("a")
    config.start(STICK)
    until(lambda: "device released" in node.log())


def test_lowered_count_takes_effect_while_each_pod_is_replaced_at_once(node, config):
    node.mknod("/dev/gpu")
    kubelet, name = node.kubelet, "devic.es/gpu"
    config.start(paths("gpu", "/dev/gpu", count=3))
    node.offers(gpu=3)
    ids = [kubelet.admit(f"old{number}", name)["ids"][0] for number in range(3)]
    config.change("reload", paths("gpu", "/dev/gpu", count=1))
    for number, id in enumerate(ids[:2]):
        kubelet.finished.add(f"old{number}")
        with pytest.raises(grpc.RpcError):
            kubelet.admit(f"new{number}", name, id)
    kubelet.finished.add("old2")
    until(lambda: len(kubelet.lists[name]) == len(kubelet.free(name)) == 1)


def test_slot_returns_though_its_name_has_passed_to_a_configured_resource(node, config):
    gpu = BY_PATH | {"probes": [{"command": ["echo", "fast"]}]}
    config.start(gpu)
    node.offers(**{"stick-fast": 1})
    node.kubelet.admit("a", "devic.es/stick-fast")
    config.change("reload", gpu, paths("stick-fast", "/dev/other"))
    node.offers(stick=0)
    node.kubelet.finished.add("a")
    node.offers(stick=1)


def test_agent_that_takes_over_gives_a_live_device_at_once(node, config):
    config.start(LIVE)
    (id,) = until(lambda: node.kubelet.free(NAME))
    first, old, channel = node.kubelet.allocate(NAME, id), node.agent, node.kubelet.channels[NAME]
    config.start()
    until(lambda: "waiting for it to end" in "".join(node.status()["warnings"]))
    old.terminate()
    until(lambda: node.kubelet.channels[NAME] is not channel and node.kubelet.healthy(NAME))
    assert len(first["devices"]) == 4 * 127
    assert node.kubelet.allocate(NAME, id)["devices"] == first["devices"]


def test_agent_beside_another_leaves_that_ones_holders_alone(node, config):
    reply = hold(node, config)
    node.mknod("/dev/gpu")
    node.start(paths("gpu", "/dev/gpu"), "--state-dir", node.dir / "other")
    node.offers(gpu=1)
    assert [each["name"] for each in node.status()["resources"]] == ["devic.es/gpu"]
    assert (node.kubelet.registrations[NAME], target(reply)) == (1, "/dev/ttyUSB0")


def test_two_links_to_one_node_keep_their_ids_and_are_warned_of(node):
    node.mknod("/dev/ttyUSB0")
    for name in ("one", "two"):
        node.link(f"/dev/serial/by-path/{name}", "/dev/ttyUSB0")
    node.start(paths("stick", "/dev/serial/by-path/*"))
    node.offers(stick=2)
    assert "finds one device more than once" in node.status()["warnings"][0]


def test_without_pod_resources_it_is_said_that_holders_are_unknown(node, config):
    shutil.rmtree(node.kubelet.root / "pod-resources")
    hold(node, config)
    until(lambda: not node.status()["holdersKnown"])
    assert "unknown whether holders have ended" in node.status()["warnings"][0]


def test_held_file_of_version_1_names_a_device_that_is_away(node, config):
    reply = hold(node, config)
    (path,) = until(lambda: list(node.state.glob("held/*.json")))
    node.kill()
    node.unplug("1-1")
    claim = {"name": NAME, "id": reply["ids"][0], "numbers": {}, "renumbered": None, "lost": True}
    nodes = [{"path": "/dev/ttyUSB7", "containerPath": "/dev/ttyUSB7", "link": link_of(reply), "mode": 432, "gid": 20}]
    device = {"seed": "s", "firstSlot": 0, "slots": 1, "attributes": {"productName": "Stored"}, "nodes": nodes}
    path.write_text(json.dumps({"version": 1, "resource": NAME, "boot": "", "devices": [device | {"claims": [claim]}]}))
    config.start()
    (shown,) = node.status()["devices"]
    assert (shown["name"], shown["present"]) == ("Stored (/dev/ttyUSB7)", False)


@pytest.mark.parametrize("content", ['{"version": 2}', "{"])
def test_held_file_that_cannot_be_read_is_told_of_and_frees_nothing(node, config, content):
    hold(node, config)
    (path,) = until(lambda: list(node.state.glob("held/*.json")))
    node.kill()
    path.write_text(content)
    config.start()
    node.logs(f"cannot read {path}")
    node.offers(stick=0)


def test_unplugged_device_keeps_its_name_through_a_restart(node, config):
    hold(node, config)
    until(lambda: list(node.state.glob("held/*.json")))
    node.unplug("1-1")
    config.change("restart", STICK)
    (device,) = node.status()["devices"]
    assert (device["attributes"]["productName"], device["health"]) == ("Radio Stick", "Unhealthy")
    assert [(claim["pod"], claim["podUid"]) for claim in device["claims"]] == [("a", "uid-a")]


def test_replug_under_another_number_is_remembered_through_a_restart(node, config):
    hold(node, config)
    until(lambda: list(node.state.glob("held/*.json")))
    assert node.status()["devices"][0]["renumbered"] is None
    node.kill()
    node.unplug("1-1")
    node.plug("1-1", "10c4:ea60", 5, 3, serial="0001")
    config.start()
    until(lambda: node.status()["devices"][0]["renumbered"])


@pytest.mark.parametrize(
    "after", [paths("other", "/dev/other"), STICK | {"exclude": [{"serial": "0001"}]}], ids=["removed", "excluded"]
)
def test_an_id_that_no_new_pod_may_have_is_healthy_only_while_the_kubelet_starts(node, config, after):
    (id,) = hold(node, config)["ids"]
    config.change("reload", after)
    until(lambda: node.kubelet.lists[NAME] == {id: "Unhealthy"})
    node.kubelet.restart()
    until(lambda: node.kubelet.lists[NAME] == {id: "Healthy"})
    node.kubelet.seem_long_started()
    config.change("restart", after)
    until(lambda: node.kubelet.lists[NAME] == {id: "Unhealthy"})


def test_a_held_id_that_the_kubelet_offers_again_is_not_chosen(node, config):
    node.plug("1-2", "10c4:ea60", 5, 1, serial="0002")
    config.start(STICK)
    node.offers(stick=2)
    (held,) = node.kubelet.admit("a", NAME)["ids"]
    (free,) = node.kubelet.free(NAME)
    node.kubelet.free = node.kubelet.healthy
    assert node.kubelet.prefer(NAME) == [free]
    # Once its pod has ended, the successor gets the same stick.
    node.kubelet.finished.add("a")
    assert node.kubelet.prefer(NAME) == [held]
