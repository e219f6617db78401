"""`check` refuses a values file where Helm does, and nowhere else."""

import json
from pathlib import Path

import pytest
import yaml

from agent.commands import check
from agent.config import flags, helm
from agent.config.tree import from_yaml
from tests.e2e.image_chart import CHART
from tests.e2e.lab import TOOLS, Failed, call
from tests.unit.test_values import REFUSED, TAKEN

pytestmark = pytest.mark.usefixtures("tools")

HELM = TOOLS / "k8s/bin/helm"
DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
SCALARS = """1546 0403 0408 0bda 0b10 0B10 0e80 1e10 1e999 10c4 0x1a86 0X1A 0o17 1_000 _1 1_ +1 -0x1 1.10 1. .5 .
1-2 1-2.3 1:30 2024-01-01 y Y n yes yEs On OFF true tRUE 00000000 12345678 0x 0xfffffffffffffffff 1E3 inf nan e5"""


def helm_takes(text: str, folder: Path, version: str = "1.34") -> bool:
    """As with `--set image.repository`, which a values file need not have."""
    (folder / "image.yaml").write_text("image: {repository: r}")
    options = "--api-versions=batch/v1/Job", f"--kube-version={version}", "-f", folder / "image.yaml", "-f", "-"
    try:
        call(HELM, "template", "device-agent", CHART, *options, input=text)
    except Failed:
        return False
    return True


def check_takes(text: str, folder: Path, version: str = "1.34") -> bool:
    (folder / "values.yaml").write_text(text)
    return check.main(flags.parse(["check", f"--kubernetes-version={version}", str(folder / "values.yaml")])[0]) == 0


def test_the_cases_of_the_unit_tests_are_helms_own(tmp_path: Path) -> None:
    assert [text for text in REFUSED if helm_takes(text, tmp_path)] == []
    assert [text for text in TAKEN if not helm_takes(text, tmp_path)] == []


def test_each_key_with_no_value(tmp_path: Path) -> None:
    cases = [{key: None} for key in DEFAULTS]
    cases += [{key: {inner: None}} for key, value in DEFAULTS.items() if isinstance(value, dict) for inner in value]
    texts = map(json.dumps, cases)
    assert [text for text in texts if check_takes(text, tmp_path) != helm_takes(text, tmp_path)] == []


@pytest.mark.parametrize(("policy", "taken"), [("auto", True), ("false", True), ("true", False)])
def test_the_policy_on_an_old_kubernetes(policy: str, taken: bool, tmp_path: Path) -> None:
    text = f"slotsPolicy: {policy}"
    assert (check_takes(text, tmp_path, "1.30"), helm_takes(text, tmp_path, "1.30")) == (taken, taken)


@pytest.mark.parametrize(
    ("text", "taken"),
    [
        ("heal: false", True),
        ("config: {presets: [uinput]}", False),
        ("config: {presets: [uinput]}\nrestricted: []", True),
    ],
)
def test_restricted_resources_on_an_old_kubernetes(text: str, taken: bool, tmp_path: Path) -> None:
    assert (check_takes(text, tmp_path, "1.29"), helm_takes(text, tmp_path, "1.29")) == (taken, taken)


def test_scalars_have_the_types_that_helm_gives_them(tmp_path: Path) -> None:
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: echo, version: 1.0.0}")
    (tmp_path / "templates/echo.yaml").write_text("json: {{ toJson .Values | quote }}")
    text = "".join(f'"{word}": {word}\n' for word in SCALARS.split())
    by_helm = json.loads(yaml.safe_load(call(HELM, "template", tmp_path, "-f", "-", input=text))["json"])
    ours = {word: helm.typed(item) for word, item in from_yaml(text, "", []).value.items()}
    assert {word: repr(value) for word, value in ours.items()} == {word: repr(value) for word, value in by_helm.items()}
