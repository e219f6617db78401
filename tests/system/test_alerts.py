"""The chart's alerts, run by promtool on what a real agent exports."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.kubelet import grpc
from tests.support.needs import need
from tests.support.node import matching, paths
from tests.support.waiting import until

RULES = Path(__file__).parents[2] / "deploy/chart/alerts.yaml"
PLAIN = {"job": "agents", "instance": "pi:8080"}
POD_MONITOR = PLAIN | {"node": "pi", "namespace": "device-agent", "pod": "device-agent-x"}
STICK = matching("stick", subsystem="tty")


@pytest.fixture(autouse=True)
def promtool():
    need(shutil.which("promtool"), "promtool")


def scrape(node, target=POD_MONITOR):
    """The series as Prometheus stores them: a label that the target has too is renamed."""
    series = {}
    for family in text_string_to_metric_families(node.get("/metrics")[1]):
        for sample in family.samples:
            labels = {f"exported_{key}" if key in target else key: text for key, text in sample.labels.items()}
            pairs = ",".join(f"{key}={json.dumps(text)}" for key, text in (labels | target).items() if text)
            series[f"{sample.name}{{{pairs}}}"] = sample.value
    return series


def assert_firing(node, before, after, by="alertname", *wanted, minutes=20):
    """The agent exports `before` for ten minutes, and then `after`. `wanted` has the `by` labels of each alert."""
    rows = [{"series": name, "values": f"{before.get(name, '_')}x10 {value}x30"} for name, value in after.items()]
    check = {
        "expr": f'count by ({by}) (ALERTS{{alertstate="firing"}})',
        "eval_time": f"{11 + minutes}m",
        "exp_samples": [{"labels": f"{{{labels}}}", "value": 1} for labels in wanted],
    }
    test = {
        "rule_files": [str(RULES)],
        "tests": [{"interval": "1m", "input_series": rows, "promql_expr_test": [check]}],
    }
    (node.dir / "test.yaml").write_text(yaml.safe_dump(test))
    done = subprocess.run(
        ["promtool", "test", "rules", node.dir / "test.yaml"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_and_their_templates_are_valid():
    done = subprocess.run(["promtool", "check", "rules", RULES], capture_output=True, text=True, check=True)
    assert "6 rules found" in done.stdout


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


def test_only_a_held_device_alerts_for_its_health(node):
    node.mknod("/dev/a")
    node.mknod("/dev/b")
    node.start(paths("thing", "/dev/[ab]"))
    node.offers(thing=2)
    node.kubelet.admit("user", "devic.es/thing")
    until(lambda: [claim["pod"] for claim in node.claims()] == ["user"])
    before = scrape(node)
    after = before | {name: 0 for name in before if name.startswith("device_agent_device_healthy")}
    assert_firing(node, before, after, "alertname, pod", 'alertname="DeviceAgentHeldDeviceUnhealthy", pod="user"')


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
