"""`check` refuses no values that Helm takes, and Helm names the value in what `check` leaves to it."""

import json
from pathlib import Path

import pytest
import yaml

from agent.commands import check
from agent.config import flags
from agent.config.values import is_text_to_helm
from tests.e2e.image_chart import CHART
from tests.e2e.lab import TOOLS, Failed, call
from tests.support.sample_values import REFUSED, TAKEN

pytestmark = pytest.mark.usefixtures("tools")

HELM = TOOLS / "k8s/bin/helm"
DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
SCALARS = """1546 0403 0408 0bda 0b10 0B10 0e80 1e10 1e999 10c4 0x1a86 0X1A 0o17 1_000 _1 1_ +1 -0x1 1.10 1. .5 .
1-2 1-2.3 1:30 2024-01-01 y Y n yes yEs On OFF true tRUE 00000000 12345678 0x 0xfffffffffffffffff 1E3 inf nan e5"""


LEFT_TO_HELM = {
    "config: {devices: [{name: fuse, preset: fuse, groups: }]}": "groups.*array",
    "config: {log-level: }": "log-level.*debug",
    "heal: 'true'": "heal.*boolean",
    "slotsPolicy: 1": "slotsPolicy.*auto",
    "port: 80": "port.*1,?024",
    "port: 8080.5": "port.*integer",
    "image: {tag: 1.10}": "tag.*string",
    "image: {digest: abc}": "digest.*pattern",
    "hostMounts: [/a, b]": "hostMounts.*pattern",
    "kubeletRoot:": "kubeletRoot",
    "nodeSelector: {gpu: yes}": "gpu.*string",
    "extraEnv: [{name: A, value: 1}]": "value.*string",
    "extraArgs: [--preset=fuse]": "extraArgs: --preset=fuse .* belong in config",
    "extraArgs: [--restricted=video]": "belong in config and restricted",
    "affinity: {a: [.inf]}": "Inf",
    "privileged: false": "devic.es/dri: the vaapi probe opens devices",
}


def render(text: str, folder: Path, version: str = "1.34") -> None:
    """As with `--set image.repository`, which a values file need not have."""
    (folder / "image.yaml").write_text("image: {repository: r}")
    options = "--api-versions=batch/v1/Job", f"--kube-version={version}", "-f", folder / "image.yaml", "-f", "-"
    call(HELM, "template", "device-agent", CHART, *options, input=text)


def helm_takes(text: str, folder: Path, version: str = "1.34") -> bool:
    try:
        render(text, folder, version)
    except Failed:
        return False
    return True


def check_takes(text: str, folder: Path, version: str = "1.34") -> bool:
    (folder / "values.yaml").write_text(text)
    return check.main(flags.parse(["check", f"--kubernetes-version={version}", str(folder / "values.yaml")])[0]) == 0


def test_the_cases_of_the_unit_tests_are_helms_own(tmp_path: Path) -> None:
    assert [text for text in REFUSED if helm_takes(text, tmp_path)] == []
    assert [text for text in TAKEN if not helm_takes(text, tmp_path)] == []


@pytest.mark.parametrize(("text", "message"), LEFT_TO_HELM.items())
def test_helm_names_the_value_that_it_refuses(text: str, message: str, tmp_path: Path) -> None:
    with pytest.raises(Failed, match=message):
        render(text, tmp_path)


def test_each_key_with_no_value(tmp_path: Path) -> None:
    cases = [{key: None} for key in DEFAULTS]
    cases += [{key: {inner: None}} for key, value in DEFAULTS.items() if isinstance(value, dict) for inner in value]
    texts = map(json.dumps, cases)
    assert [text for text in texts if not check_takes(text, tmp_path) and helm_takes(text, tmp_path)] == []


@pytest.mark.parametrize(("policy", "taken"), [("auto", True), ("false", True), ("true", False)])
def test_the_policy_on_an_old_kubernetes(policy: str, taken: bool, tmp_path: Path) -> None:
    text = f"slotsPolicy: {policy}"
    assert (check_takes(text, tmp_path, "1.30"), helm_takes(text, tmp_path, "1.30")) == (True, taken)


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


def test_check_knows_which_words_are_text_to_helm(tmp_path: Path) -> None:
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: echo, version: 1.0.0}")
    (tmp_path / "templates/echo.yaml").write_text("json: {{ toJson .Values | quote }}")
    text = "".join(f'"{word}": {word}\n' for word in SCALARS.split())
    by_helm = json.loads(yaml.safe_load(call(HELM, "template", tmp_path, "-f", "-", input=text))["json"])
    assert {word: is_text_to_helm(word) for word in by_helm} == {
        word: isinstance(value, str) for word, value in by_helm.items()
    }
