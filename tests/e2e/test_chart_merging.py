"""No way of adding to the values that the manual shows takes a resource away, and `check` reads them as Helm does."""

import json
import re
from itertools import permutations
from pathlib import Path

import pytest
import yaml

from agent.commands.remote import suggest
from agent.commands.remote.report import Answer
from agent.config import flags, load
from agent.discovery.hardware.listing import Item, Listing
from tests.e2e.image_chart import DEPLOY, render
from tests.e2e.lab import AGENT, REPOSITORY, call, until
from tests.e2e.rendered import GROUPS, IN_A_CLUSTER, config_text, pod_spec, run_check, settings_of

pytestmark = pytest.mark.usefixtures("tools")

RECOMMENDED, RECIPES, UNATTENDED = (DEPLOY / f"values/{name}.yaml" for name in ("recommended", "recipes", "unattended"))


def entries(*files: Path) -> dict:
    """By name, what the agents get from Helm with these files."""
    text = config_text(render(*(f"--values={file}" for file in files)))
    return {entry.name.removeprefix("devic.es/"): entry for entry in settings_of(text, "device-plugin").devices}


def read_by_check(file: Path) -> dict:
    config = load.load(flags.parse(["check"])[0], {}, str(file), file.read_bytes())
    return {entry.name.removeprefix("devic.es/"): entry for entry in config.settings.devices}


def append_suggestion(file: Path, *suggestions: dict) -> None:
    """As `kubectl devices suggest >> FILE`, in a later second than the last time."""
    listing = Listing(hardware=tuple(Item(name="a device", suggestion=entry) for entry in suggestions))
    before = file.read_text()

    def with_a_new_key() -> str:
        text = suggest.render([Answer("attic", "agent", listing)])
        assert yaml.safe_load(text).keys().isdisjoint(yaml.safe_load(before))
        return text

    file.write_text(before + until(with_a_new_key, "the next second", timeout=5, every=0.1) + "\n")


def test_suggestions_that_are_appended_lose_nothing(tmp_path: Path) -> None:
    file = tmp_path / "values.yaml"
    file.write_text(RECOMMENDED.read_text() + "port: 9090")
    meter, ups = (
        {"name": name, "groups": [{"match": {"vendor": "0403", "serial": name}}]} for name in ("meter", "ups")
    )
    had = entries(file)
    # The second repeats the first, as it does where no upgrade came between them.
    for suggestions, name in (([meter], "meter"), ([meter, ups], "ups"), ([{"preset": "gpio"}], "gpio")):
        append_suggestion(file, *suggestions)
        has = entries(file)
        assert has == had | {name: has[name]} == read_by_check(file)
        had = has
    assert call(AGENT, "check", file).startswith("ok: devic.es/meter, devic.es/ups, devic.es/gpio, ")


def test_the_values_files_combine_in_any_order(tmp_path: Path) -> None:
    nvidia = tmp_path / "nvidia.yaml"
    nvidia.write_text(re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/nvidia.md").read_text(), re.DOTALL)[0])
    automatic = entries(RECOMMENDED)
    for files in permutations([RECOMMENDED, RECIPES, nvidia]):
        found = entries(*files, UNATTENDED, DEPLOY / "values/talos.yaml")
        assert {name: found.pop(name) for name in automatic} == automatic
        assert found.keys() == {"printer", "ups", "gps", "nvidia-mem", "nvidia.com/gpu"}
    assert {"dri", "zigbee", "video", "printer"} <= entries(RECIPES).keys()


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ({"config-a": {"presets": "tun, fuse"}, "config-b": None, "config-c": {"devices": None}}, "dri tun fuse"),
        ({"config": None, "config-a": {"presets": ["tun"]}, "config-b": {"presets": ["tun"]}}, "tun"),
        ({"config": {"devices": [{"preset": "tun", "count": 2}]}, "config-a": {"presets": ["tun"]}}, "tun dri"),
        ({"config-a": {"devices": [{"name": "dri", "count": 2}]}}, "dri"),
        ({f"config-{name}": {"devices": [{"name": name, "groups": GROUPS}]} for name in "aB"}, "B a dri"),
    ],
)
def test_check_and_helm_add_the_same(values: dict, names: str, tmp_path: Path) -> None:
    (tmp_path / "values.yaml").write_text(json.dumps(values))
    by_helm = entries(tmp_path / "values.yaml")
    assert list(by_helm) == names.split()
    assert list(by_helm.items()) == list(read_by_check(tmp_path / "values.yaml").items())


def test_an_added_entry_gets_its_mounts_and_is_checked(tmp_path: Path) -> None:
    objects = render(*IN_A_CLUSTER, f"--values={RECIPES}")
    assert "--live-dir=/dev/device-agent" in pod_spec(objects)["containers"][0]["args"]
    (job,) = (found for found in objects if found["kind"] == "Job")
    checked = job["spec"]["template"]["metadata"]["annotations"]["device-agent/config"]
    assert yaml.safe_load(checked) == yaml.safe_load(config_text(objects))
    assert "devic.es/printer" in run_check(objects, checked, tmp_path, DEVICE_AGENT_MOUNTS="/").stdout


@pytest.mark.parametrize("file", [RECOMMENDED, UNATTENDED], ids=lambda file: file.stem)
def test_the_values_need_no_change_for_dra(file: Path) -> None:
    objects = render(f"--values={file}", "--set=api=dra")
    assert "--publish-capacity" not in pod_spec(objects)["containers"][0]["args"]
    # It is there for healing's annotation, and allows no amount.
    policies = {found["metadata"]["name"]: found for found in objects if found["kind"] == "ValidatingAdmissionPolicy"}
    assert [each["name"] for each in policies["device-agent-capacity"]["spec"]["variables"]] == ["node", "pairs"]
    assert call(AGENT, "check", "-", input=file.read_text() + "api: dra\n").startswith("ok: ")
