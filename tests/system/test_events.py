"""--events against a stand-in API server on loopback."""

import json

import pytest

from tests.support.dra import Rig
from tests.support.events import MARK, counts, drain, events, plug
from tests.support.host import REAL_NODES
from tests.support.needs import need
from tests.support.node import matching, paths
from tests.support.waiting import until

STICK = matching("stick", subsystem="tty")


def start(node, api, *args):
    node.start("--events", "--node-name=pi", "--kubeconfig", api.kubeconfig(node.dir / "kubeconfig"), *args)


@pytest.fixture
def held(node, api):
    plug(node)
    start(node, api, STICK, MARK)
    node.offers(stick=1)
    node.kubelet.admit("zigbee", "devic.es/stick")
    until(lambda: counts(api, "zigbee") == {"DeviceAssigned": 1})


def test_an_unplug_and_the_return_are_told_to_the_node_and_the_pod(node, api, held):
    node.unplug("1-2")
    (lost,) = until(lambda: events(api, "zigbee", "DeviceLost"))
    pod = {"apiVersion": "v1", "kind": "Pod", "namespace": "default", "name": "zigbee", "uid": "uid-zigbee"}
    assert (lost["involvedObject"], lost["type"], lost["source"]["host"]) == (pod, "Warning", "pi")
    assert lost["message"].startswith("devic.es/stick: Sonoff Dongle (/dev/ttyUSB0, port 1-2) is gone")
    plug(node, 3)
    until(lambda: counts(api, "zigbee") == {"DeviceAssigned": 1, "DeviceLost": 1, "DeviceReturned": 1})
    until(lambda: counts(api, "pi") == {"DeviceFound": 2, "DeviceLost": 1})
    assert events(api, "pi")[0]["involvedObject"] == {"apiVersion": "v1", "kind": "Node", "name": "pi", "uid": "pi"}


def test_a_restart_repeats_nothing_even_once_the_events_have_expired(node, api, held):
    node.unplug("1-2")
    until(lambda: events(api, "zigbee", "DeviceLost"))
    node.kill()
    api.events.clear()
    start(node, api, STICK, MARK)
    until(lambda: [claim["pod"] for claim in node.claims()] == ["zigbee"])
    drain(node, api, 1)
    assert events(api, "zigbee") + events(api, "pi") == []


@pytest.mark.parametrize("shift", [-1195, -4000, 4000], ids=["soon due", "overdue", "the clock was set back"])
@pytest.mark.slow
def test_trouble_that_lasts_is_told_again(node, api, held, shift):
    node.unplug("1-2")
    until(lambda: events(api, "zigbee", "DeviceLost") and (node.state / "missing.json").exists())
    node.kill()
    told = json.loads((node.state / "events.json").read_text())
    (node.state / "events.json").write_text(json.dumps(told | {"reminded": told["reminded"] + shift}))
    start(node, api, STICK, MARK)
    until(lambda: counts(api, "zigbee") == {"DeviceAssigned": 1, "DeviceLost": 2})
    until(lambda: counts(api, "pi") == {"DeviceFound": 1, "DeviceLost": 2})
    assert events(api, "pi", "DeviceLost")[0]["message"].endswith("is still gone; default/zigbee held it")
    plug(node, 3)
    until(lambda: json.loads((node.state / "events.json").read_text())["reminded"] is None)


def test_what_happened_while_no_agent_ran_is_told_and_goes_on_with_its_series(node, api, held):
    node.unplug("1-2")
    until(lambda: events(api, "zigbee", "DeviceLost"))
    node.kill()
    plug(node, 3)
    start(node, api, STICK, MARK)
    until(lambda: counts(api, "zigbee") == {"DeviceAssigned": 1, "DeviceLost": 1, "DeviceReturned": 1})
    until(lambda: counts(api, "pi") == {"DeviceFound": 2, "DeviceLost": 1})


@pytest.mark.parametrize("restart", [False, True], ids=["reload", "restart"])
@pytest.mark.parametrize(
    "edited",
    [matching("radio", subsystem="tty"), paths("radio", "/dev/ttyUSB*"), paths("stick", "/dev/ttyUSB*")],
    ids=["another name", "another name and way", "another ID"],
)
def test_an_edit_that_only_moves_a_holder_tells_its_pod_nothing(node, api, edited, restart):
    config = node.dir / "config.yaml"
    config.write_text(json.dumps({"devices": [STICK, MARK]}))
    plug(node)
    start(node, api, "--config", config)
    node.offers(stick=1)
    node.kubelet.admit("zigbee", "devic.es/stick")
    until(lambda: counts(api, "zigbee") == {"DeviceAssigned": 1})
    if restart:
        node.kill()
    config.write_text(json.dumps({"devices": [edited, paths("mark", "/dev/mark2")]}))
    if restart:
        start(node, api, "--config", config)
    until(lambda: "/dev/mark2" in str(node.skipped()) and {claim["pod"] for claim in node.claims()} == {"zigbee"})
    drain(node, api, 2)
    assert counts(api, "zigbee") == {"DeviceAssigned": 1}
    assert "DeviceLost" not in counts(api, "pi")

    node.unplug("1-2")
    until(lambda: counts(api, "zigbee") == {"DeviceAssigned": 1, "DeviceLost": 1})
    until(lambda: "DeviceLost" in counts(api, "pi"))


def test_a_failed_probe_is_told_once_and_not_again_after_a_restart(node, api):
    node.gpu(128, script="echo no driver >&2; exit 1")
    resources = paths("gpu", "/dev/dri/renderD*", probes=["vaapi"]), MARK
    start(node, api, *resources)
    (failed,) = until(lambda: events(api, "pi", "ProbeFailed"))
    assert "the vaapi probe failed on /dev/dri/renderD128" in failed["message"]
    drain(node, api, 1)
    node.kill()
    api.events.clear()
    start(node, api, *resources)
    until(lambda: node.status()["failedProbes"])
    drain(node, api, 2)
    assert events(api, "pi") == []


def test_a_rejected_config_is_told(node, api):
    config = node.dir / "config.yaml"
    config.write_text(json.dumps({"devices": [MARK]}))
    start(node, api, "--config", config)
    drain(node, api, 1)
    config.write_text("presets: [zigbe]")
    until(lambda: any("did you mean zigbee" in each["message"] for each in events(api, "pi", "ConfigRejected")))


def test_an_event_that_has_expired_is_made_again(node, api, held):
    api.events.clear()
    node.unplug("1-2")
    until(lambda: events(api, "pi", "DeviceLost"))
    plug(node, 3)
    until(lambda: counts(api, "pi") == {"DeviceFound": 1, "DeviceLost": 1})


@pytest.mark.parametrize("status", [0, 403, 500])
def test_a_server_that_fails_is_a_warning_and_changes_nothing_else(node, api, status):
    api.failures["post"] = [status] * 100
    plug(node)
    start(node, api, STICK)
    until(lambda: "Events are not recorded" in "".join(node.status()["warnings"]))
    node.offers(stick=1)
    node.kubelet.admit("zigbee", "devic.es/stick")
    api.failures.clear()
    until(lambda: (counts(api, "pi"), counts(api, "zigbee")) == ({"DeviceFound": 1}, {"DeviceAssigned": 1}))
    until(lambda: not node.status()["warnings"])


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "view": {"devices": 3}}'])
def test_a_file_that_cannot_be_read_counts_as_none(node, api, text):
    node.state.mkdir()
    (node.state / "events.json").write_text(text)
    plug(node)
    start(node, api, STICK)
    until(lambda: counts(api, "pi") == {"DeviceFound": 1})
    until(lambda: "events.json" in node.log())


def test_a_file_that_cannot_be_written_is_a_warning(node, api):
    (node.state / "events.json.new").mkdir(parents=True)
    plug(node)
    start(node, api, STICK)
    until(lambda: counts(api, "pi") == {"DeviceFound": 1})
    assert "a restart will repeat Events" in "".join(node.status()["warnings"])


def test_events_and_labels_under_dra(node):
    rig = Rig(node)
    try:
        plug(node)
        (device,) = rig.start("--events", "--node-labels", STICK, devices=1)
        until(lambda: rig.api.node["labels"] == {"devic.es/stick": "true"})
        rig.allocate("zigbee", device)
        rig.prepare("zigbee")
        until(lambda: counts(rig.api, "zigbee") == {"DeviceAssigned": 1})
        node.unplug("1-2")
        (lost,) = until(lambda: events(rig.api, "zigbee", "DeviceLost"))
        assert (lost["involvedObject"]["namespace"], lost["involvedObject"]["uid"]) == ("media", "pod-zigbee")
    finally:
        rig.hang_up()
        rig.api.close()


@pytest.fixture
def coral(node, api):
    need(REAL_NODES, "mknod")
    node.plug("1-1", "1a6e:089a", 4)
    start(node, api, "--preset=auto", MARK)
    node.offers(**{"coral-usb": 1})
    until(lambda: counts(api, "pi") == {"DeviceFound": 1})


@pytest.mark.parametrize("is_held", [True, False])
def test_a_coral_that_loads_its_firmware_is_not_lost(node, api, coral, is_held):
    def products():
        return [device["attributes"].get("product") for device in node.status()["devices"] if device["present"]]

    if is_held:
        node.kubelet.admit("frigate", "devic.es/coral-usb")
        until(lambda: counts(api, "frigate") == {"DeviceAssigned": 1})
    node.unplug("1-1")
    until(lambda: "089a" not in products())
    drain(node, api, 1)
    node.plug("1-1", "18d1:9302", 9)
    until(lambda: "9302" in products())
    drain(node, api, 2)
    assert counts(api, "pi") == {"DeviceFound": 1}
    assert counts(api, "frigate") == ({"DeviceAssigned": 1} if is_held else {})


@pytest.mark.slow
def test_a_coral_that_stays_away_is_lost(node, api, coral):
    node.kubelet.admit("frigate", "devic.es/coral-usb")
    until(lambda: counts(api, "frigate") == {"DeviceAssigned": 1})
    node.unplug("1-1")
    until(lambda: events(api, "frigate", "DeviceLost") and events(api, "pi", "DeviceLost"), 30)
