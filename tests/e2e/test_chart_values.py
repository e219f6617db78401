"""The values that most charts have, and configs that the chart must read as the agent does."""

from pathlib import Path

import pytest
import yaml

from tests.e2e.image_chart import CHART, documents, render
from tests.e2e.lab import AGENT, Failed, Object, call
from tests.e2e.rendered import GROUPS, IN_A_CLUSTER, of_kind, pod_spec

pytestmark = pytest.mark.usefixtures("tools")

ON = {"enabled": True}
EVERYTHING = {
    "createNamespace": "devices",
    "slotsPolicy": True,
    "events": True,
    "nodeLabels": True,
    "heal": True,
    "priorityQuota": True,
    "podMonitor": ON,
    "prometheusRule": ON,
    "networkPolicy": ON,
    "config": {"presets": ["dri"], "devices": [{"name": "dri", "count": 2, "nodes": {"labels": {"a": "b"}}}]},
}
EITHER_API = pytest.mark.parametrize("api", [{"publishCapacity": True}, {"api": "dra"}], ids=["device-plugin", "dra"])
CONFIGS = {
    "keys in another case": {
        "presets": ["dri", "video"],
        "devices": [
            {"Name": "cam", "GROUPS": GROUPS, "Probes": ["v4l2"], "Expose": [{"Name": "both", "All": ["m2m", "H264"]}]},
            {"NAME": "video", "Groups": GROUPS},
            {"Preset": "nvidia", "Name": "gpu"},
            {"name": "vram", "groups": [{"Nvidia": "memory"}]},
            {"name": "own", "groups": GROUPS, "probes": [{"Name": "vaapi", "Command": ["true"]}]},
        ],
    },
    "single items and full names": {
        "presets": ["dri"],
        "devices": [
            {"name": "devic.es/dri", "expose": "VAProfileVP9*"},
            {"name": " cam ", "groups": GROUPS, "probes": "v4l2", "expose": None},
        ],
    },
    "entries for some nodes": {
        "presets": ["dri", "video"],
        "devices": [
            {"name": "dri", "groups": GROUPS, "nodes": {"names": "pi-*"}},
            {"name": "dri", "expose": ["VAProfileVC1Main"], "nodes": {"names": ["nuc"]}},
            {"name": "video", "expose": ["YUYV"], "nodes": {"labels": {"a": "b"}}},
            {"name": "video", "groups": GROUPS},
            {"name": "cam", "groups": GROUPS, "nodes": {"names": "a"}},
            {"name": "cam", "groups": GROUPS, "probes": ["v4l2"], "expose": ["MJPG"], "nodes": {"names": "b"}},
        ],
    },
}


@pytest.mark.parametrize("api", ["device-plugin", "dra"])
@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_the_chart_and_the_agent_read_a_config_alike(config: Object, api: str, tmp_path: Path) -> None:
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    printed = call(
        AGENT, "manifests", f"--api={api}", "--kubernetes-version=1.34", "--config", tmp_path / "config.yaml"
    )
    kinds = "MutatingAdmissionPolicy", "DeviceClass"
    wanted = of_kind(documents(printed), *kinds)
    assert wanted
    assert of_kind(render(*IN_A_CLUSTER, api=api, slotsPolicy=True, config=config), *kinds) == wanted


def test_rights_and_refusals_follow_keys_in_another_case() -> None:
    def with_entry(**entry: object) -> list[Object]:
        return render(privileged=False, config={"presets": [], "devices": [{"Name": "a", **entry}]})

    live = with_entry(Groups=[{"Match": {"Vendor": "1"}, "LIVE": "Yes"}])
    assert "MKNOD" in pod_spec(live)["containers"][0]["securityContext"]["capabilities"]["add"]
    with pytest.raises(Failed, match="the vaapi probe opens devices"):
        with_entry(Groups=GROUPS, Probes={"Name": "vaapi"})
    with pytest.raises(Failed, match=r"Vendor.*string"):
        with_entry(Groups=[{"USB": [{"Vendor": 259}]}])


@pytest.mark.parametrize(("nodes", "reads"), [({"names": ["a"]}, False), ({"Labels": {"a": "b"}}, True)])
def test_only_a_choice_by_labels_lets_the_agent_read_nodes(nodes: Object, reads: bool) -> None:
    objects = render(config={"presets": ["fuse"], "devices": [{"name": "fuse", "count": 2, "nodes": nodes}]})
    rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "watch"]}
    assert [role["rules"] for role in of_kind(objects, "ClusterRole")] == ([[rule]] if reads else [])
    assert pod_spec(objects)["automountServiceAccountToken"] is reads


@EITHER_API
def test_enabled_false_makes_nothing(api: Object) -> None:
    assert render(*IN_A_CLUSTER, enabled=False, **EVERYTHING, **api) == []


@EITHER_API
def test_names_and_labels_reach_every_object_but_not_the_selector(api: Object) -> None:
    values = {"fullnameOverride": "hw", "commonLabels": {"team": "home"}, "global": {"other": 1}}
    objects = render(*IN_A_CLUSTER, **values, **EVERYTHING, **api)
    for each in objects:
        assert each["metadata"].get("labels", {}).get("team") == "home", each["metadata"]
        assert each["metadata"]["name"].startswith("hw") or each["kind"] in ("Namespace", "DeviceClass")
    (daemonset,), (plain,) = of_kind(objects, "DaemonSet"), of_kind(render(), "DaemonSet")
    assert daemonset["spec"]["template"]["metadata"]["labels"]["team"] == "home"
    assert daemonset["spec"]["selector"] == plain["spec"]["selector"]
    for policy in of_kind(objects, "ValidatingAdmissionPolicy"):
        if policy["metadata"]["name"] != "hw-restricted":
            assert "'system:serviceaccount:devices:hw'" in policy["spec"]["matchConditions"][0]["expression"]
    renamed = {found["metadata"]["name"] for found in render(nameOverride="hw")}
    assert renamed == {"device-agent-hw", "device-agent-hw-restricted"}


def test_a_digest_pins_the_image_of_the_agent_and_of_the_check() -> None:
    objects = render(*IN_A_CLUSTER, image={"repository": "r", "tag": "1", "digest": "sha256:" + "0" * 64})
    images = {pod_spec(objects, kind)["containers"][0]["image"] for kind in ("DaemonSet", "Job")}
    assert images == {"r:1@sha256:" + "0" * 64}


def test_values_that_an_older_release_lacks_count_as_their_defaults() -> None:
    """That is how `helm upgrade --reuse-values` passes them."""
    new = "enabled nameOverride fullnameOverride commonLabels configCheck prometheusRule events nodeLabels heal"
    absent = dict.fromkeys([*new.split(), "liveDirectory", "priorityQuota", "restricted", "publicPodNames"])
    config = {"devices": [{"name": "dri", "live": True}]}
    assert render(*IN_A_CLUSTER, config=config, **absent) == render(*IN_A_CLUSTER, config=config)


def test_the_check_gets_the_agents_flags_and_is_left_out_where_it_cannot_run() -> None:
    objects = render(*IN_A_CLUSTER, api="dra", extraArgs=["--log-format=text"])
    agent, check = (pod_spec(objects, kind)["containers"][0]["args"] for kind in ("DaemonSet", "Job"))
    assert check == ["check", *agent]
    assert not of_kind(render(), "Job")
    assert not of_kind(render(*IN_A_CLUSTER, configCheck=False), "Job")
    secret = {"repository": "r", "pullSecrets": ["key"]}
    assert pod_spec(render(*IN_A_CLUSTER, image=secret), "Job")["imagePullSecrets"] == [{"name": "key"}]


def test_the_prometheus_rule_is_the_file_that_promtool_tests() -> None:
    (rule,) = of_kind(render(prometheusRule={"enabled": True, "labels": {"release": "kube"}}), "PrometheusRule")
    assert rule["spec"] == yaml.safe_load((CHART / "alerts.yaml").read_text())
    assert rule["metadata"]["labels"]["release"] == "kube"


def writable(objects: list[Object]) -> dict[str, Object]:
    """The host folders that the agent may write to, by their path in its container."""
    spec = pod_spec(objects)
    volumes = {volume["name"]: volume.get("hostPath") for volume in spec["volumes"]}
    mounts = spec["containers"][0]["volumeMounts"]
    return {mount["mountPath"]: volumes[mount["name"]] for mount in mounts if not mount.get("readOnly")}


@pytest.mark.parametrize(
    ("entry", "live"),
    [
        ({"preset": "serial", "live": True}, True),
        ({"name": "fuse", "Live": "all", "nodes": {"names": ["a"]}}, True),
        ({"name": "a", "groups": [*GROUPS, {"match": {"subsystem": "tty"}, "LIVE": "yes"}]}, True),
        ({"name": "a", "groups": [{"match": {"subsystem": "tty"}, "live": False}]}, False),
        ({"preset": "serial"}, False),
    ],
)
def test_only_a_config_with_live_gets_the_folder_and_the_right_to_make_nodes(entry: Object, live: bool) -> None:
    objects = render(privileged=False, config={"presets": ["fuse"], "devices": [entry]})
    (agent,) = pod_spec(objects)["containers"]
    folder = {"path": "/dev/device-agent", "type": "DirectoryOrCreate"}
    assert writable(objects).get("/dev/device-agent") == (folder if live else None)
    assert ("--live-dir=/dev/device-agent" in agent["args"]) is live
    assert agent["securityContext"]["capabilities"].get("add") == (
        ["CHOWN", "MKNOD", "NET_ADMIN", "SYS_ADMIN"] if live else None
    )
    assert any(mount["mountPath"] == "/sys/fs/cgroup" for mount in agent["volumeMounts"]) is live


def test_under_dra_the_agent_sees_only_its_own_folder_of_plugins() -> None:
    mounted = writable(render(api="dra", kubeletRoot="/k", config={"domain": "example.com"}))
    assert {path for path in mounted if path.startswith("/k/")} == {"/k/plugins/example.com", "/k/plugins_registry"}


@pytest.mark.parametrize(
    ("version", "values", "made"),
    [
        ("1.34.2-gke.1000", {}, True),
        ("1.34.2", {}, False),
        ("1.34.2", {"priorityQuota": True}, True),
        ("1.34.2-gke.1000", {"priorityQuota": False}, False),
        ("1.34.2-gke.1000", {"priorityClassName": "high"}, False),
    ],
)
def test_gke_gets_a_quota_for_the_priority_class(version: str, values: Object, made: bool) -> None:
    objects = render("--api-versions=batch/v1/Job", f"--kube-version={version}", **values)
    scopes = [quota["spec"]["scopeSelector"]["matchExpressions"] for quota in of_kind(objects, "ResourceQuota")]
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]}
    assert scopes == ([[scope]] if made else [])
    assert "priorityClassName" not in pod_spec(objects, "Job")
