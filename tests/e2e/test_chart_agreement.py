"""The chart makes of a config what the agent makes of it, and the config check fails where it does not.

`SEED=7 EXAMPLES=2000 make e2e ARGS="-k generated"` tries other configs, and more of them.
"""

import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pytest
import yaml

from agent.cluster.restricted import restricted_policy
from agent.commands import manifests
from agent.commands.check import _compare_with_chart
from agent.config import flags, load
from agent.config.settings import Settings
from agent.config.tree import ConfigError
from agent.model import names
from agent.model.spec import Resource
from tests.e2e.chart_configs import GLOBS, LABELS, Configs
from tests.e2e.image_chart import CHART, render
from tests.e2e.lab import TOOLS, Failed, Object, call
from tests.e2e.rendered import (
    GROUPS,
    IN_A_CLUSTER,
    config_text,
    job_variables,
    of_kind,
    pod_spec,
    run_check,
    settings_of,
)

pytestmark = pytest.mark.usefixtures("tools")

SEED = int(os.environ.get("SEED", "1"))
EXAMPLES = int(os.environ.get("EXAMPLES", "150"))
# Helm's time for each copy of the chart grows with their number.
BATCH = 25
OPENS_DEVICES = yaml.safe_load((CHART / "files/probes.yaml").read_text())["privileged"]
READING = "DEVICE_AGENT_CHART_READING"
LIVE_VIDEO = {"presets": [], "devices": [{"preset": "video", "live": "all"}]}


def cluster_objects(settings: Settings) -> list[Object]:
    return manifests.objects(settings, (1, 34), warn=lambda _: None)


def sub_names(entry: Resource) -> dict[str, frozenset[str]]:
    return manifests.known_names(entry, warn=lambda _: None)


def needs_privileges(settings: Settings) -> bool:
    return any(entry.has_probe(probe) for entry in settings.devices for probe in OPENS_DEVICES)


def values_for(config: Object, api: str) -> Object:
    """With each switch on that follows the config, and no more privileges than it needs. Raises ConfigError."""
    settings = settings_of(json.dumps(config, ensure_ascii=False), api)
    cluster_objects(settings)
    return {
        # Every other one, so that restricted and free names meet.
        "restricted": sorted({entry.name for entry in settings.devices})[::2],
        "image": {"repository": "r"},
        "config": config,
        "api": api,
        "privileged": needs_privileges(settings),
        "slotsPolicy": True,
        "nodeLabels": True,
        "publishCapacity": api != "dra",
    }


def generated() -> Iterator[Object]:
    """Values with a config that the agent takes."""
    configs = Configs(SEED)
    while True:
        try:
            yield values_for(configs.config(), configs.choice(["device-plugin", "dra"]))
        except ConfigError:
            continue


def render_each(cases: list[Object], folder: Path) -> Iterator[list[Object]]:
    """The objects for each set of values. One call of Helm renders many, as aliases of one dependency."""
    shutil.copytree(CHART, folder / "charts/device-agent")
    for start in range(0, len(cases), BATCH):
        batch = {f"case{number}": values for number, values in enumerate(cases[start : start + BATCH])}
        copies = [{"name": "device-agent", "version": "*", "alias": alias} for alias in batch]
        chart = {"apiVersion": "v2", "name": "cases", "version": "1.0.0", "dependencies": copies}
        (folder / "Chart.yaml").write_text(json.dumps(chart))
        helm = TOOLS / "k8s/bin/helm"
        text = call(helm, "template", "device-agent", folder, "-f", "-", *IN_A_CLUSTER, input=json.dumps(batch))
        objects = defaultdict(list)
        for alias, document in re.findall(r"^# Source: cases/charts/(\w+)/(?:.*)\n((?:(?!---$).*\n)*)", text, re.M):
            objects[alias].append(yaml.load(document, yaml.CSafeLoader))
        yield from (objects[alias] for alias in batch)


def by_the_chart(objects: list[Object]) -> Object:
    """All that the rendered objects say about the config."""
    spec = pod_spec(objects)
    (agent,) = spec["containers"]
    folders = {volume["name"]: volume.get("hostPath", {}).get("path") for volume in spec["volumes"]}
    allowed = {}
    for policy in of_kind(objects, "ValidatingAdmissionPolicy"):
        variables = {each["name"]: each["expression"] for each in policy["spec"]["variables"]}
        if "families" in variables:
            families = variables["families"].removeprefix("dyn(").removesuffix(")")
            allowed[policy["metadata"]["name"]] = json.loads(variables["names"]), json.loads(families)
    return {
        "objects": of_kind(objects, "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "DeviceClass"),
        "names in policies": allowed,
        "live folder": ("live" in folders, "--live-dir=/dev/device-agent" in agent["args"]),
        "driver's folder": folders.get("plugins"),
        "sysfs and D-Bus": ("sys" in folders, "dbus" in folders),
        "capabilities": agent["securityContext"].get("capabilities", {}).get("add"),
        "reads labels": "device-agent-nodes" in [role["metadata"]["name"] for role in of_kind(objects, "ClusterRole")],
    }


def by_the_agent(settings: Settings) -> Object:
    """The same, from the agent's own reading."""
    entries, dra = settings.devices, settings.api == "dra"
    probed = sorted({entry.name for entry in entries if entry.probes})
    families = [{"name": name, "prefix": names.sub_prefix(name), "slots": names.slots_name(name)} for name in probed]
    allowed = sorted({entry.name for entry in entries}), families
    policies = ["device-agent-labels"] if dra else ["device-agent-capacity", "device-agent-labels"]
    live = any(entry.is_live for entry in entries)
    for_fences = ["NET_ADMIN", "SYS_ADMIN"] if live else []
    return {
        "objects": sorted(cluster_objects(settings), key=lambda each: (each["kind"], each["metadata"]["name"])),
        "names in policies": dict.fromkeys(policies, allowed),
        "live folder": (live, live),
        "driver's folder": f"/var/lib/kubelet/plugins/{settings.domain}" if dra else None,
        "sysfs and D-Bus": (
            any(match.subsystem == "net" for entry in entries for group in entry.groups for match in group.match),
            any(spec.path == "/run/dbus/system_bus_socket" for entry in entries for spec in entry.mounts),
        ),
        "capabilities": ["CHOWN", "MKNOD", *for_fences] if live and not needs_privileges(settings) else None,
        "reads labels": any(entry.nodes and entry.nodes.labels for entry in entries),
    }


def assert_agreement(cases: list[Object], folder: Path) -> None:
    for values, objects in zip(cases, render_each(cases, folder), strict=True):
        case = f"with the values {json.dumps(values)}"
        settings = settings_of(config_text(objects), values["api"])
        assert by_the_chart(objects) == by_the_agent(settings), case
        restricted = restricted_policy(settings.domain, values["restricted"], settings.devices, sub_names)
        assert [
            found for found in objects if found["metadata"]["name"] == restricted[0]["metadata"]["name"]
        ] == restricted, case
        try:
            _compare_with_chart(job_variables(objects)[READING], settings, cluster_objects(settings), "config.yaml")
        except ConfigError as error:
            pytest.fail(f"the config check refuses what the chart got right, {case}: {error}")


def test_generated_configs(tmp_path: Path) -> None:
    assert_agreement(list(islice(generated(), EXAMPLES)), tmp_path)


def test_generated_configs_that_open_devices_are_refused_without_privileges() -> None:
    """Only a few, since a refusal ends Helm's call. The test above shows that no other config is refused."""
    for values in islice((each for each in generated() if each["privileged"]), EXAMPLES // 15):
        with pytest.raises(Failed, match="probe opens devices"):
            render(*IN_A_CLUSTER, **values | {"privileged": False})


def test_every_rule_of_expose(tmp_path: Path) -> None:
    """Each by itself, as a wider rule beside it would hide a mistake."""
    entries = [{"name": "a", "groups": GROUPS, "probes": ["v4l2", "rocm"], "expose": rule} for rule in GLOBS + LABELS]
    entries = [entry | {"name": f"r{number}"} for number, entry in enumerate(entries)]
    assert_agreement([values_for({"presets": [], "devices": entries}, "dra")], tmp_path)


def test_entries_that_change_what_a_preset_needs(tmp_path: Path) -> None:
    some = {"nodes": {"names": "pi-*"}}
    opening = ("dri", "video", "v4l2-codec", "nvidia")
    tty = {"match": {"subsystem": "tty"}}
    configs = [
        LIVE_VIDEO,
        {"presets": ["can", "bluetooth"], "devices": [{"preset": "zigbee", "probes": "serial", "expose": "sn-A 1/b"}]},
        {"presets": [], "devices": [{"preset": "bluetooth", "mounts": []}, {"preset": "can", "groups": [tty]}]},
        {"presets": [], "devices": [{"name": "nic", "groups": [{"Match": [{"vendor": "1"}, {"SubSystem": "net"}]}]}]},
        {"presets": "dri, fuse", "devices": [{"name": "dri", "groups": [tty | {"live": "all"}], "preset": "video"}]},
        # A group's own live comes first, and without groups nothing is live.
        {"presets": [], "devices": [{"preset": "video", "live": "all", "groups": [tty | {"live": True}]}]},
        {"presets": [], "devices": [{"preset": "video", "live": "all", "groups": []}]},
        {"presets": [], "devices": [{"preset": "nvidia", "groups": [{"nvidia": " memory "}]}]},
        # The first leaves the other nodes no dri, and the second leaves them the preset.
        {"presets": ["dri"], "devices": [{"name": "dri", "preset": "fuse", **some}]},
        {"presets": ["dri"], "devices": [{"name": "dri", "preset": "fuse", "count": 2, **some}]},
        {"presets": ["dri"], "devices": [{"preset": "dri", "live": "all", **some}, {"name": "dri", "live": "all"}]},
        {"presets": ["auto"]},
        # A preset that is named gets nothing from auto, and one that is amended keeps the rest.
        {"presets": "auto, coral-usb", "devices": [{"preset": "zigbee"}, {"name": "zwave", "count": 2}]},
        {"presets": ["auto"], "devices": [{"name": "coral-usb", "live": False}, {"name": "serial", "probes": []}]},
        {"presets": ["auto"], "devices": [{"name": name, "auto": True, "groups": []} for name in opening]},
    ]
    assert_agreement([values_for(config, api) for config in configs for api in ("device-plugin", "dra")], tmp_path)


@pytest.mark.parametrize(
    ("api", "by_agent", "message"),
    [
        ("device-plugin", LIVE_VIDEO, "devic.es/video: the chart reads [probe v4l2], but this agent reads [live]"),
        (
            "device-plugin",
            {"presets": "video, tun"},
            "devic.es/tun: the chart reads no such name, but this agent reads []",
        ),
        ("dra", {"devices": [{"preset": "video", "expose": "MJPG"}]}, "DeviceClasses: the chart reads [3 classes, "),
        ("dra", {"devices": [{"preset": "video", "expose": ["MJPG", "YUYV"]}]}, "DeviceClasses: the chart reads [3 "),
    ],
)
def test_the_check_fails_only_on_a_difference(api: str, by_agent: Object, message: str, tmp_path: Path) -> None:
    """Another config stands in for an agent that reads the same one differently."""
    objects = render(*IN_A_CLUSTER, api=api, config={"presets": ["video"]})
    same = run_check(objects, config_text(objects), tmp_path)
    assert (same.returncode, same.stdout, same.stderr) == (0, "ok: devic.es/video\n", "")
    other = run_check(objects, json.dumps(by_agent), tmp_path)
    assert (other.returncode, other.stdout) == (1, "")
    assert f"config.yaml: {message}" in other.stderr
    assert "use the chart and the image of one release" in other.stderr


def test_the_check_names_a_reading_that_it_cannot_decode(tmp_path: Path) -> None:
    objects = render(*IN_A_CLUSTER)
    result = run_check(objects, config_text(objects), tmp_path, **{READING: "[]"})
    assert result.returncode == 1
    assert result.stderr.startswith(f"device-agent: ${READING}: ")


@pytest.mark.parametrize("namespace", ["", "new"])
def test_a_domain_in_extra_env_counts_for_the_chart_too(namespace: str, tmp_path: Path) -> None:
    secret = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}
    variables = [{"name": "DOMAIN", "value": "squat.ai"}, secret]
    objects = render(*IN_A_CLUSTER, extraEnv=variables, createNamespace=namespace, nodeLabels=True)
    assert by_the_chart(objects)["names in policies"]["device-agent-labels"][0] == ["squat.ai/dri"]
    assert run_check(objects, config_text(objects), tmp_path).stdout == "ok: squat.ai/dri\n"
    # A namespace that is yet to be made has no secrets.
    assert (secret in pod_spec(objects, "Job")["containers"][0]["env"]) == (not namespace)


@pytest.mark.parametrize("config", [None, {"presets": None}])
def test_a_key_with_no_value_removes_the_charts_default(config: Object | None) -> None:
    with pytest.raises(Failed, match="nothing to offer"):
        render(config=config)
    with pytest.raises(ConfigError, match="no resources are configured"):
        load.load(flags.parse(["check"])[0], {}, "values.yaml", json.dumps({"config": config}).encode())
