"""The chart's alerts, run by promtool on what a real agent exports."""

import json
import re
import shutil
import subprocess

import pytest

from tests.support.kubelet import grpc
from tests.support.metrics import PLAIN, POD_MONITOR, RULES, SCRAPE_SECONDS, assert_firing, run_promtool, scrape
from tests.support.missing import end_pod, hold_stick, plug, unplug
from tests.support.needs import need
from tests.support.node import matching, paths
from tests.support.waiting import until

NEXT_AGENT = POD_MONITOR | {"instance": "10.0.0.9:8080", "pod": "device-agent-y"}
OTHER_NODE = POD_MONITOR | {"instance": "nas:8080", "node": "nas", "pod": "device-agent-z"}
STICK = matching("stick", subsystem="tty")


@pytest.fixture(autouse=True)
def promtool():
    need(shutil.which("promtool"), "promtool")


def assert_story(node, *chapters):
    """Each chapter is how many scrapes in a row gave some series, the series, and the alerts that fire after each.

    The alerts are None where they may be changing. None of them may fire twice, as one would under two sets of labels.
    """
    scrapes = [series for count, series, _ in chapters for _ in range(count)]
    rows = [
        {"series": name, "values": " ".join(str(series.get(name, "stale")) for series in scrapes)}
        for name in {name for series in scrapes for name in series}
    ]
    checks = [
        {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": f"{number * SCRAPE_SECONDS}s",
            "exp_samples": [{"labels": f'{{alertname="DeviceAgent{name}"}}', "value": 1} for name in alerts],
        }
        for number, alerts in enumerate(alerts for count, _, alerts in chapters for _ in range(count))
        if alerts is not None
    ]
    run_promtool(node, rows, checks)


def test_the_rules_and_their_templates_are_valid():
    done = subprocess.run(["promtool", "check", "rules", RULES], capture_output=True, text=True, check=True)
    assert "9 rules found" in done.stdout


@pytest.mark.parametrize("target", [PLAIN, POD_MONITOR], ids=["plain", "PodMonitor"])
def test_a_held_device_that_stays_away_alerts_in_its_holders_name(node, target):
    node.plug("1-2", "10c4:ea60", 2, 0, product="Sonoff")
    node.start(STICK)
    node.offers(stick=1)
    node.kubelet.admit("zigbee", "devic.es/stick")
    until(lambda: [claim["pod"] for claim in node.claims()] == ["zigbee"])
    before = scrape(node, target)
    assert_firing(node, before, before)
    node.unplug("1-2")
    until(lambda: not node.status()["devices"][0]["present"])
    after = scrape(node, target)
    assert_firing(node, before, after, minutes=0)
    wanted = 'alertname="DeviceAgentHeldDeviceLost", namespace="default", pod="zigbee", product_name="Sonoff"'
    assert_firing(node, before, after, "alertname, namespace, pod, product_name", wanted)


def test_an_unhealthy_device_alerts_in_its_holders_name_or_else_in_its_own(node):
    node.mknod("/dev/a")
    node.mknod("/dev/b")
    node.start(paths("thing", "/dev/[ab]"))
    node.offers(thing=2)
    node.kubelet.admit("user", "devic.es/thing")
    until(lambda: [claim["pod"] for claim in node.claims()] == ["user"])
    before = scrape(node)
    after = before | {name: 0 for name in before if name.startswith("device_agent_device_healthy")}
    wanted = 'alertname="DeviceAgentHeldDeviceUnhealthy", pod="user"', 'alertname="DeviceAgentDeviceUnhealthy"'
    assert_firing(node, before, after, "alertname, pod", *wanted)


def test_the_agents_own_troubles_alert(node):
    node.gpu(128, script="exit 1")
    config = node.dir / "config.yaml"
    config.write_text(json.dumps({"devices": [paths("gpu", "/dev/dri/renderD*", probes=["vaapi"]), STICK]}))
    node.start("--config", config)
    node.offers(stick=0)
    until(lambda: node.status()["failedProbes"])
    before = {name: value for name, value in scrape(node).items() if "probe_failing" not in name}
    with pytest.raises(grpc.RpcError):
        node.kubelet.allocate("devic.es/stick", "unknown")
    config.write_text("presets: [zigbe]")
    until(lambda: node.status()["configError"])
    after = scrape(node)
    after |= {name: 0 for name in after if re.match('device_agent_registered{resource="devic.es/stick"', name)}

    def alerts(*names):
        return [f'alertname="DeviceAgent{name}"' for name in names]

    assert_firing(node, before, after, "alertname", *alerts("Refusals"), minutes=1)
    assert_firing(node, before, after, "alertname", *alerts("ProbeFailing", "ConfigRejected", "NameNotRegistered"))


def test_an_unplug_is_critical_until_the_stick_is_back_whatever_becomes_of_its_pod_and_the_agent(node):
    hold_stick(node)
    well = scrape(node)
    unplug(node)
    held = scrape(node)
    node.kill()
    node.start(STICK)
    until(lambda: [claim["pod"] for claim in node.claims()] == ["zigbee"])
    still_held = scrape(node, NEXT_AGENT)
    end_pod(node)
    left = scrape(node, NEXT_AGENT)
    node.kill()
    node.start(STICK)
    still_left = scrape(node)
    plug(node, address=3)
    until(lambda: not node.status()["missing"])
    back = scrape(node)
    first, second = ["HeldDeviceLost"], ["LastDeviceLost"]
    assert_story(
        node,
        *((3, well, []), (1, held, []), (5, held, first), (2, {}, first), (5, still_held, first)),
        *((1, left, first), (2, left, first + second), (1, left, None), (70, left, second)),
        *((2, {}, second), (5, still_left, second), (3, back, None), (5, back, [])),
    )


@pytest.mark.parametrize(
    ("serial", "alerts"),
    [(None, ["LastDeviceLost"]), ("B2", ["DeviceMissing"]), ("A1", [])],
    ids=["nowhere", "another stick elsewhere", "the same stick elsewhere"],
)
def test_a_pod_that_goes_between_two_scrapes_leaves_an_alert_unless_its_stick_has_only_moved(node, serial, alerts):
    hold_stick(node)
    well = scrape(node)
    unplug(node)
    end_pod(node)
    after = scrape(node)
    if serial:
        plug(node, address=3, serial=serial)
        until(lambda: not node.status()["missing"])
        after |= scrape(node, OTHER_NODE)
    assert_story(node, (3, well, []), (2, after, None), (10, after, alerts))


def test_a_device_that_may_only_be_late_is_not_called_lost(node):
    hold_stick(node)
    node.kill()
    node.unplug("1-2")
    node.start(STICK, "--boot-grace-seconds=600")
    until(lambda: [claim["pod"] for claim in node.claims()] == ["zigbee"])
    assert not node.status()["devices"][0]["present"]
    assert_story(node, (10, scrape(node), []))


def test_a_failing_probe_alerts_through_a_restart(node):
    node.gpu(128, script="exit 1")
    node.start(paths("gpu", "/dev/dri/renderD*", probes=["vaapi"]))
    node.offers(gpu=1)
    until(lambda: node.status()["failedProbes"] and all(each["registered"] for each in node.status()["resources"]))
    failing, alerts = scrape(node), ["ProbeFailing"]
    assert_story(node, (10, failing, []), (2, failing, alerts), (2, {}, alerts), (12, scrape(node, NEXT_AGENT), alerts))
