"""What the chart renders, and that its copies of the agent's knowledge are in step."""

import json
from pathlib import Path
from typing import Any

import pytest
import yaml

from tests.e2e.image_chart import CHART, DEPLOY, NAMESPACE, documents, render
from tests.e2e.lab import AGENT, TOOLS, Cluster, Failed, Object, call

pytestmark = pytest.mark.usefixtures("tools")

PRESETS = yaml.safe_load((CHART / "files/presets.yaml").read_text())
GROUPS = [{"paths": [{"path": "/dev/dri/renderD*"}]}]
CONFIGS: dict[str, Object] = {
    "every preset": {"presets": list(PRESETS)},
    "no probes": {"presets": ["fuse", "tun"]},
    "another domain": {"domain": "squat.ai", "presets": ["dri", "fuse"]},
    "from a preset": {"presets": [], "devices": [{"name": "nvidia.com/gpu", "preset": "nvidia", "count": 4}]},
    "amended": {"presets": ["dri", "serial"], "devices": [{"name": "dri", "placement": "pack"}]},
    "amended with a probe": {"presets": ["serial"], "devices": [{"name": "serial", "probes": ["usb"]}]},
    "replaced": {"presets": ["dri", "video"], "devices": [{"name": "dri", "groups": GROUPS}]},
    "a preset with other groups": {"presets": [], "devices": [{"name": "gpu", "preset": "dri", "groups": GROUPS}]},
    "a long name": {"presets": [], "devices": [{"name": "x" * 60, "groups": GROUPS, "probes": ["vaapi"]}]},
}


def by_kind(objects: list[Object]) -> dict[str, Object]:
    """Less the policy for restricted resources, which has test_restricted.py."""
    objects = [found for found in objects if not found["metadata"]["name"].endswith("-restricted")]
    found = {each["kind"]: each for each in objects}
    assert len(found) == len(objects)
    return found


def pod_spec(objects: list[Object]) -> Object:
    return by_kind(objects)["DaemonSet"]["spec"]["template"]["spec"]


@pytest.mark.parametrize(("case", "version"), [*((case, "1.34") for case in CONFIGS), ("amended", "1.36")])
def test_the_slots_policy_is_the_one_the_agent_prints(case: str, version: str, tmp_path: Path) -> None:
    chart = by_kind(render("--kube-version", version, config=CONFIGS[case], slotsPolicy=True))
    config = tmp_path / "config.yaml"
    config.write_text(chart["ConfigMap"]["data"]["config.yaml"])
    printed = documents(call(AGENT, "manifests", "--config", config, "--kubernetes-version", version, "--restricted="))
    assert [each for kind, each in chart.items() if kind.startswith("Mutating")] == printed
    assert bool(printed) == (case != "no probes")


def test_the_plain_manifests_are_the_charts_defaults() -> None:
    plain = by_kind(documents(call(TOOLS / "k8s/bin/kubectl", "kustomize", DEPLOY / "plain")))
    chart = by_kind(render(createNamespace=NAMESPACE))
    for objects in (plain, chart):
        objects["ConfigMap"]["data"] = {name: yaml.safe_load(v) for name, v in objects["ConfigMap"]["data"].items()}
    assert plain == chart


def test_by_default_the_agent_has_no_api_access_and_no_host_network() -> None:
    objects = render()
    assert set(by_kind(objects)) == {"ConfigMap", "DaemonSet"}
    assert pod_spec(objects)["automountServiceAccountToken"] is False
    assert "hostNetwork" not in pod_spec(objects)


@pytest.mark.parametrize(
    ("values", "installed"), [({}, True), ({"slotsPolicy": False}, False), ({"api": "dra"}, False)]
)
def test_when_a_cluster_that_serves_the_policy_gets_it(values: Object, installed: bool) -> None:
    objects = render("--api-versions", "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy", **values)
    assert any(each["kind"] == "MutatingAdmissionPolicy" for each in objects) == installed


@pytest.mark.parametrize(
    ("config", "added"),
    [
        ({"presets": ["fuse"], "devices": [{"name": "fuse", "probes": ["usb"]}]}, None),
        ({"presets": ["coral-usb"]}, ["CHOWN", "MKNOD", "NET_ADMIN", "SYS_ADMIN"]),
        (
            {"presets": [], "devices": [{"name": "a", "groups": [{"match": {"vendor": "1"}, "live": True}]}]},
            ["CHOWN", "MKNOD", "NET_ADMIN", "SYS_ADMIN"],
        ),
    ],
)
def test_the_unprivileged_agent_gets_only_the_capabilities_it_needs(config: Object, added: list[str] | None) -> None:
    context = pod_spec(render(privileged=False, config=config))["containers"][0]["securityContext"]
    assert "privileged" not in context
    assert (context["capabilities"]["drop"], context["capabilities"].get("add")) == (["ALL"], added)


@pytest.mark.parametrize("is_public", [False, True])
def test_the_agent_knows_whether_pod_names_are_public(is_public: bool) -> None:
    variables = pod_spec(render(publicPodNames=is_public))["containers"][0]["env"]
    assert ({"name": "DEVICE_AGENT_PUBLIC_POD_NAMES", "value": "true"} in variables) is is_public


def test_the_network_policy_lets_in_only_those_named() -> None:
    closed = by_kind(render(networkPolicy={"enabled": True}))["NetworkPolicy"]["spec"]
    assert "ingress" not in closed
    assert closed["policyTypes"] == ["Ingress", "Egress"]
    peers = [{"podSelector": {"matchLabels": {"app": "prometheus"}}}]
    objects = render(networkPolicy={"enabled": True, "from": peers}, publishCapacity=True)
    opened = by_kind(objects)["NetworkPolicy"]["spec"]
    assert opened["ingress"] == [{"ports": [{"port": "http"}], "from": peers}]
    assert opened["policyTypes"] == ["Ingress"]


def test_the_pod_monitor_finds_the_pod_and_its_port() -> None:
    objects = by_kind(render(podMonitor={"enabled": True}))
    monitor, template = objects["PodMonitor"]["spec"], objects["DaemonSet"]["spec"]["template"]
    assert monitor["selector"]["matchLabels"] == template["metadata"]["labels"]
    assert monitor["podMetricsEndpoints"][0]["port"] == template["spec"]["containers"][0]["ports"][0]["name"]


@pytest.mark.parametrize(
    "path",
    [
        path
        for path in sorted(DEPLOY.glob("values/*.yaml"))
        if path.stem not in ("unattended", "recipes", "recommended")
    ],
    ids=lambda path: path.stem,
)
def test_a_distributions_kubelet_folder_is_mounted_and_the_plugin_directory_stays(path: Path) -> None:
    root = yaml.safe_load(path.read_text())["kubeletRoot"]
    spec = pod_spec(render("-f", str(path)))
    mounted = {volume["hostPath"]["path"] for volume in spec["volumes"] if "hostPath" in volume}
    assert {f"{root}/pod-resources", "/var/lib/kubelet/device-plugins"} <= mounted
    assert f"--kubelet-root={root}" in spec["containers"][0]["args"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {}}, "set image.repository"),
        ({"privilegd": False}, "privilegd"),
        ({"privileged": False}, "devic.es/dri: the vaapi probe opens devices"),
        ({"privileged": False, "config": {"devices": [{"name": "dri", "probes": [{"name": "v4l2"}]}]}}, "v4l2 probe"),
        ({"config": {"presets": ["gpus"]}}, 'no preset is called "gpus"'),
        ({"config": {"presets": []}}, "nothing to offer"),
        ({"config": {"devices": [{"name": "a", "groups": [{"usb": [{"vendor": 259}]}]}]}}, "vendor.*string"),
        ({"config": {"devices": [{"name": "a", "groups": [{"match": [{"product": 6001}]}]}]}}, "product.*string"),
        ({"extraArgs": ["--preset=fuse"]}, "extraArgs"),
        ({"restricted": ["vidoe"]}, '"vidoe" is neither a resource of the config nor a preset'),
        ({"slotsPolicy": True}, "needs Kubernetes 1.34"),
    ],
)
def test_refused_values(values: dict[str, Any], message: str) -> None:
    with pytest.raises(Failed, match=message):
        render("--kube-version", "1.33", **values)


def test_the_api_server_takes_every_option_and_example(session_cluster: Cluster) -> None:
    objects = render(
        publishCapacity=True,
        networkPolicy={"enabled": True, "from": [{"podSelector": {}}]},
        image={"repository": "example", "pullSecrets": ["registry"]},
        runtimeClassName="nvidia",
        hostMounts=["/opt/vc/lib"],
        podLabels={"team": "media"},
        podAnnotations={"note": "1"},
        securityContext={"seLinuxOptions": {"type": "spc_t"}},
        extraArgs=["--log-format=text"],
        extraEnv=[{"name": "LIBVA_DRIVER_NAME", "value": "i965"}],
        extraVolumes=[{"name": "probes", "configMap": {"name": "probes"}}],
        extraVolumeMounts=[{"name": "probes", "mountPath": "/probes"}],
    )
    objects += [yaml.safe_load(path.read_text()) for path in DEPLOY.glob("examples/*.yaml")]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    output = session_cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=listing)
    assert output.count(" created") == len(objects)


def test_an_unfenced_agent_gets_no_rights_over_cgroups() -> None:
    (agent,) = pod_spec(render(privileged=False, unfenced=True, config={"presets": ["coral-usb"]}))["containers"]
    assert agent["securityContext"]["capabilities"]["add"] == ["CHOWN", "MKNOD"]
    assert {"name": "DEVICE_AGENT_UNFENCED", "value": "true"} in agent["env"]
    assert "/sys/fs/cgroup" not in [mount["mountPath"] for mount in agent["volumeMounts"]]
