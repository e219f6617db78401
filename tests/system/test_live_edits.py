"""A live holder keeps what it was given, and nobody else gets it, whatever becomes of the config."""

import shutil

import pytest

from tests.support.dra import Rig
from tests.support.kubelet import grpc
from tests.support.live import NAME, admitted, live, seen, sees
from tests.support.waiting import until

FILE = "/dev/radio/tty"
HOW = pytest.mark.parametrize("how", ["reload", "restart", "restart without state"])


def edit(node, config, how, *resources):
    if how == "restart without state":
        node.kill()
        shutil.rmtree(node.state, ignore_errors=True)
    config.change(how.split()[0], *resources)


def standing(*vendors):
    groups = [live(how="all", subsystem="tty", vendor=vendor)["groups"][0] for vendor in vendors]
    return {"name": "radio", "groups": groups}


def by_vendor(node, config):
    """Two pods, each with one of two standing groups."""
    node.plug("1-1", "10c4:ea60", 4, 0)
    node.plug("1-2", "1a86:7523", 5, 1)
    config.start(standing("10c4", "1a86"))
    node.offers(radio=2)
    replies = {pod: node.kubelet.admit(pod, NAME) for pod in "ab"}
    return sorted(replies.items(), key=lambda pair: seen(pair[1])[FILE])


@HOW
def test_renamed_resource_is_not_free_while_its_printer_is_off(node, config, how):
    reply = admitted(node, config, live(how="all"))
    edit(
        node,
        config,
        how,
        live("renamed", how="all"),
        live("other", "all", 1, "/dev/o/tty", subsystem="tty", vendor="1a86"),
    )
    node.offers(renamed=0, other=1)
    node.plug("1-1", "10c4:ea60", 4, 0)
    sees(reply, {FILE: (188, 0)})
    node.kubelet.finished.add("a")
    node.offers(renamed=1)


@HOW
@pytest.mark.parametrize("vendors", [("1a86", "10c4"), ("1a86",), ("10c4",), ("10c5", "1a86")])
def test_holders_keep_their_matches_when_groups_are_reordered_removed_or_mistyped(node, config, how, vendors):
    (_, first), (_, second) = by_vendor(node, config)
    edit(node, config, how, standing(*vendors))
    assert (seen(first), seen(second)) == ({FILE: (188, 0)}, {FILE: (188, 1)})
    node.unplug("1-1")
    node.unplug("1-2")
    node.plug("1-1", "10c4:ea60", 6, 1)
    node.plug("1-2", "1a86:7523", 7, 0)
    sees(first, {FILE: (188, 1)})
    sees(second, {FILE: (188, 0)})
    assert not node.kubelet.free(NAME)
    keys = [(each["resource"], each["id"]) for each in node.status()["devices"]]
    assert len(set(keys)) == len(keys)


def test_id_that_a_reorder_passed_to_a_held_match_is_not_offered(node, config):
    (pod, _), (_, second) = by_vendor(node, config)
    edit(node, config, "reload", standing("1a86", "10c4"))
    node.kubelet.finished.add(pod)
    until(lambda: len(node.claims()) == 1)
    until(lambda: node.kubelet.healthy(NAME) == set(second["ids"]))
    assert seen(second) == {FILE: (188, 1)}


@HOW
@pytest.mark.parametrize(("before", "after"), [(True, "all"), ("all", True)])
def test_switch_between_all_and_true_while_the_device_is_away(node, config, how, before, after):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    reply = admitted(node, config, live(how=before))
    node.unplug("1-1")
    sees(reply, {})
    edit(node, config, how, live(how=after))
    node.offers(radio=0)
    node.plug("1-1", "10c4:ea60", 5, 2, serial="A1")
    sees(reply, {FILE: (188, 2)})
    assert not node.kubelet.free(NAME)


def test_away_stick_takes_no_slot_of_a_shared_standing_group_beside_it(node, config):
    node.plug("1-1", "10c4:ea60", 4, 0)
    config.start(live(), live("any", "all", 2, "/dev/any/tty", subsystem="tty"))
    node.offers(radio=1, any=2)
    reply = node.kubelet.admit("a", NAME)
    node.unplug("1-1")
    sees(reply, {})
    assert [each["free"] for each in node.status()["resources"] if each["name"] == "devic.es/any"] == [2]


@HOW
@pytest.mark.parametrize("typo", ["match", "extra device"])
def test_extra_device_stays_through_a_typo(node, config, how, typo):
    def sound(vendor="0d8c", timer="/dev/snd/timer"):
        extra = {"extraDevices": [{"path": timer, "optional": True}]}
        return live(mount_path=None, subsystem="sound", vendor=vendor) | extra

    node.mknod("/dev/snd/timer", 116, 33)
    card = node.sysfs(f"{node.plug('1-1', '0d8c:0014', 4)}/sound/card1", "class/sound")
    node.sysfs(f"{card}/controlC1", "class/sound", "snd/controlC1", numbers=(116, 7))
    reply = admitted(node, config, sound())
    edit(node, config, how, sound(vendor="0d8d") if typo == "match" else sound(timer="/dev/snd/tmier"))
    assert seen(reply) == {"/dev/snd/controlC1": (116, 7), "/dev/snd/timer": (116, 33)}


def test_under_dra_a_spec_stays_through_a_typo_until_its_device_leaves(node, config):
    node.plug("1-1", "10c4:ea60", 4, 0)
    rig = Rig(node)
    try:
        config.write(live(how=False))
        (device,) = rig.start("--config", config.path, devices=1)
        rig.allocate("a", device)
        rig.prepare("a")
        config.write(live(how=False, subsystem="tty", vendor="10c5"))
        rig.offered(0)
        assert isinstance(rig.prepare("a")[0], list)
        assert rig.nodes("a") == {FILE: (188, 0)}
        node.unplug("1-1")
        until(lambda: not rig.edits("a"))
    finally:
        rig.hang_up()
        rig.api.close()


def test_two_units_of_which_one_is_away_are_refused_and_claim_nothing(node, config):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    reply = admitted(node, config, live())
    node.plug("1-2", "10c4:ea60", 5, 1, serial="B1")
    (other,) = until(lambda: node.kubelet.free(NAME))
    node.unplug("1-1")
    until(lambda: not all(device["present"] for device in node.status()["devices"]))
    with pytest.raises(grpc.RpcError, match="was unplugged"):
        node.kubelet.allocate(NAME, other, *reply["ids"])
    assert [claim["id"] for claim in node.claims()] == reply["ids"]


@pytest.mark.parametrize("successor", [live("new"), live("new", how=False)], ids=["live", "not live"])
def test_folders_go_when_holder_and_resource_ended_while_the_agent_was_down(node, config, successor):
    reply = admitted(node, config, live(how="all"))
    (others := node.dir / "live" / "0123456789abcdef" / "of-0123456789abcdef").mkdir(parents=True)
    node.kill()
    assert seen(reply) == {}
    node.kubelet.held.clear()
    node.kubelet.write_checkpoint()
    config.start(successor)
    until(lambda: list((node.dir / "live").iterdir()) == [others.parent])
