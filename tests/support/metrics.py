"""Reads /metrics, and runs the chart's alerts on it with promtool."""

import json
import subprocess
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

RULES = Path(__file__).parents[2] / "deploy/chart/alerts.yaml"
SCRAPE_SECONDS = int(yaml.safe_load(RULES.with_name("values.yaml").read_text())["podMonitor"]["interval"].rstrip("s"))
PLAIN = {"job": "agents", "instance": "pi:8080"}
POD_MONITOR = PLAIN | {"node": "pi", "namespace": "device-agent", "pod": "device-agent-x"}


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
    run_promtool(node, rows, [check])


def run_promtool(node, rows, checks):
    test = {
        "rule_files": [str(RULES)],
        "tests": [{"interval": f"{SCRAPE_SECONDS}s", "input_series": rows, "promql_expr_test": checks}],
    }
    (node.dir / "test.yaml").write_text(yaml.safe_dump(test))
    done = subprocess.run(
        ["promtool", "test", "rules", node.dir / "test.yaml"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def series(node):
    """Each value by its name and its labels' values, in the order of the labels' names."""
    families = text_string_to_metric_families(node.get("/metrics")[1])
    samples = [((each.name, *each.labels.values()), each.value) for family in families for each in family.samples]
    assert len(dict(samples)) == len(samples)
    return dict(samples)


def samples(text, name):
    families = text_string_to_metric_families(text.decode())
    return [(each.labels, each.value) for family in families for each in family.samples if each.name == name]
