"""Today's agent starts on what each release stored, among the pods that the release admitted. See tests/releases/."""

import json
import shutil
from contextlib import closing

import pytest

from tests.releases import APIS, FOLDER, RELEASES, SECOND, THIRD, is_since, snapshot
from tests.releases.holders import SPARE, Usb, config_of, flags_of, holders_of, plug, plug_buses, pod_of
from tests.support.container import all_at_once, catch_up, device_files, hardware_behind, reply_from_cdi
from tests.support.dra import Rig
from tests.support.edits import Config
from tests.support.kubelet import grpc
from tests.support.needs import need_device_files, need_root
from tests.support.pod_server import PodServer
from tests.support.protobuf import pack
from tests.support.waiting import until


class Upgrade:
    """A node as the release left it."""

    def __init__(self, node, server, release, api):
        self.node, self.server, self.release, self.api = node, server, release, api
        self.holders, self.rig = holders_of(release), Rig(node, server)
        self.given = json.loads((FOLDER / release / api / "pods.json").read_text())
        self.replies = snapshot.restore(node, api, FOLDER / release / api)
        # By label: the hardware that is plugged in.
        self.plugged = {}
        server.offer("n1", {})
        plug_buses(node)
        for holder in self.holders:
            server.put(pod_of(holder))
            if api == "dra":
                self.allocate(holder.name, self.given[holder.name])
            if not holder.is_away:
                self.plug(holder.name, holder.hardware)
        if is_since(release, SPARE.since):
            self.plug(SPARE.name, SPARE.hardware)

    def allocate(self, claim, given):
        self.rig.allocate(claim, {"pool": given["pool"], "name": given["device"]}, class_name=given["class"])
        self.server.claims[claim]["status"]["reservedFor"][0]["uid"] = f"uid-{claim}"

    def start(self, *, is_upgraded=True):
        flags = [flag for flag in self.rig.flags if self.api == "dra" or flag != "--api=dra"]
        config = Config(self.node, *flags, *flags_of(self.release))
        config.start(*config_of(self.release, is_edited=True, is_upgraded=is_upgraded))
        if self.api == "dra":
            self.rig.register()
        catch_up(self.node)

    def plug(self, label, hardware):
        plug(self.node, hardware, label)
        self.plugged[label] = hardware

    def unplug(self, label):
        self.node.remove(self.plugged.pop(label).path)

    def reached(self, holder):
        """The hardware that the holder's container would have, if it started now."""
        given = self.given[holder.name]
        if self.api == "dra":
            return hardware_behind(self.node, reply_from_cdi(self.rig.cdi, [given["cdi"]]))
        if holder.resource.get("realPaths"):
            try:
                self.node.kubelet.call(holder.asks, "PreStartContainer", pack((1, given["id"])))
            except grpc.RpcError:
                return set()
        return hardware_behind(self.node, self.replies[holder.name])

    def due(self, holder):
        hardware = self.plugged.get(holder.name)
        # An interface has no device file, and a reply with a real path cannot follow to another.
        is_beyond_reply = self.api != "dra" and holder.resource.get("realPaths") and hardware != holder.hardware
        if not hardware or hardware.subsystem == "net" or is_beyond_reply:
            return set()
        return {holder.name}

    def check_files(self, holders):
        """Each holder's files lead to its own hardware if that is plugged in, and to nothing else."""

        def wrong():
            reached = {holder.name: self.reached(holder) for holder in holders}
            return {holder.name: reached[holder.name] for holder in holders if reached[holder.name] != self.due(holder)}

        catch_up(self.node)
        until(wrong, 20, equals={})

    def pods_on(self, *, present):
        devices = [device for device in self.node.status()["devices"] if device["present"] == present]
        return {claim["pod"] for device in devices for claim in device["claims"]}

    def check_held(self, holders):
        """Each holder's device is there, under the ID that it was given, and no other pod can get it."""
        names = {holder.name for holder in holders}
        until(lambda: names - self.pods_on(present=True), 20, equals=set())
        until(lambda: [holder.name for holder in holders if not self.is_offered(holder)], 20, equals=[])
        assert self.open_to_others() & {holder.name for holder in self.holders} == set()

    def is_offered(self, holder):
        given = self.given[holder.name]
        if self.api == "dra" and self.release != THIRD and holder.name in ("disk", "i2c"):
            # Their IDs have changed since, and a claim that is allocated needs no device in a slice.
            return True
        if self.api == "dra":
            return any(device["name"] == given["device"] for device in self.server.devices())
        return given["id"] in self.node.kubelet.healthy(holder.asks)

    def open_to_others(self):
        """The hardware that new pods would get, if they asked for all that is offered."""
        kubelet, found = self.node.kubelet, set()
        for resource in list(kubelet.lists):
            for id in kubelet.free(resource) if "marker" not in resource else ():
                found |= hardware_behind(self.node, kubelet.allocate(resource, id))
        for device in self.server.devices():
            self.rig.allocate("newcomer", device)
            (answer,) = self.rig.prepare("newcomer")
            if isinstance(answer, list) and "marker" not in device["name"]:
                found |= hardware_behind(self.node, reply_from_cdi(self.rig.cdi, [answer[0][4]]))
            self.rig.unprepare("newcomer")
        return found


@pytest.fixture
def upgrade(node, release, api):
    need_root()
    need_device_files(node.dir)
    upgrade = Upgrade(node, PodServer(), release, api)
    with closing(upgrade.rig):
        yield upgrade


def still_configured(holders):
    return [holder for holder in holders if holder.edited is None]


@pytest.mark.parametrize("state", ["kept", "lost"])
@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("release", RELEASES)
def test_holders_keep_their_devices_and_follow_a_replug(node, upgrade, state):
    holders = upgrade.holders
    if state == "lost":
        shutil.rmtree(node.state)
    upgrade.start()
    upgrade.check_files(holders)
    upgrade.check_held([holder for holder in still_configured(holders) if not holder.is_away])

    following = [holder for holder in holders if holder.follows]
    with all_at_once(node):
        for holder in following:
            if not holder.is_away:
                upgrade.unplug(holder.name)
    upgrade.check_files(following)

    # Other hardware takes each socket and each number. `wholeBus` opens it on purpose, and `live: all` is never away.
    with all_at_once(node):
        for holder in following:
            upgrade.plug(f"stranger-{holder.name}", holder.hardware.stranger())
    upgrade.check_files([holder for holder in following if holder.name != "whole-bus"])
    away = {holder.name for holder in following} - {"live-all"}
    # A real path leads to the stranger, so its holder is shown as taking that.
    away -= {"real-paths", "interface"}
    until(lambda: upgrade.pods_on(present=True) & away, 20, equals=set())

    with all_at_once(node):
        for holder in following:
            if isinstance(holder.hardware, Usb) and not holder.hardware.moves:
                upgrade.unplug(f"stranger-{holder.name}")
            upgrade.plug(holder.name, holder.hardware.replugged())
    upgrade.check_files(holders)
    upgrade.check_held(still_configured(holders))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("release", [THIRD])
def test_a_holder_keeps_its_whole_bus_while_the_config_still_has_that_key(node, upgrade):
    (holder,) = [holder for holder in upgrade.holders if holder.name == "whole-bus"]
    upgrade.start(is_upgraded=False)
    assert "in its place write `live: true`" in json.dumps(node.status()["skipped"])
    upgrade.unplug(holder.name)
    upgrade.plug(holder.name, holder.hardware.replugged())
    upgrade.check_files([holder])
    given = upgrade.given[holder.name]
    reply = reply_from_cdi(upgrade.rig.cdi, [given["cdi"]]) if upgrade.api == "dra" else upgrade.replies[holder.name]
    assert device_files(node, reply) == {f"/dev/bus/usb/002/{n:03}": ("char", 189, 127 + n) for n in range(1, 128)}


def events_about(server, reason):
    with server.changed:
        return [event["message"] for event in server.events.values() if event["reason"] == reason]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("release", [SECOND, THIRD])
def test_no_event_is_repeated_and_what_changed_meanwhile_is_told(node, upgrade):
    upgrade.unplug("serial")
    upgrade.start()
    until(lambda: events_about(upgrade.server, "DeviceLost") and events_about(upgrade.server, "DeviceFound"))
    catch_up(node)
    told = [text for reason in ("DeviceFound", "DeviceLost") for text in events_about(upgrade.server, reason)]
    news = [text for text in told if "marker" not in text]
    assert news
    assert [text for text in news if "serial" not in text] == []
    assert events_about(upgrade.server, "DeviceAssigned") == []
    assert "cannot read" not in node.log()


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("release", [THIRD])
def test_a_cordon_holds_while_the_node_cannot_be_read(node, upgrade):
    upgrade.server.set(nodes_unreadable=503)
    upgrade.start()
    devices = node.status()["devices"]
    assert [device["resource"] for device in devices if device["cordons"]] == [SPARE.asks]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("release", [THIRD])
def test_a_device_stays_missing_though_its_holder_ended_meanwhile(node, upgrade):
    node.kubelet.held = [held for held in node.kubelet.held if held["pod"] != "away"]
    node.kubelet.write_checkpoint()
    (upgrade.rig.home / "claim-uid-away.json").unlink(missing_ok=True)
    upgrade.start()
    assert "away" not in upgrade.pods_on(present=False)
    missing = {device["holder"].partition("/")[2] for device in node.status()["missing"]}
    assert missing >= {holder.name for holder in upgrade.holders if holder.is_away}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("release", [THIRD])
def test_the_healer_knows_the_numbers_that_a_running_container_started_with(node, upgrade):
    """By the clock, the container started after the replug. Only `starts.json` tells otherwise."""
    (holder,) = [holder for holder in upgrade.holders if holder.name == "serial"]
    upgrade.server.put(pod_of(holder, owner="ReplicaSet"))
    upgrade.unplug(holder.name)
    upgrade.plug(holder.name, holder.hardware.replugged())
    upgrade.start()
    until(lambda: ("delete", holder.name) in upgrade.server.writes, 20)
