"""The chart with api=dra: it works, and its DeviceClasses are those of `manifests --api dra`."""

import json
import re
from pathlib import Path

import pytest
import yaml

from agent.config.presets import summaries
from tests.e2e.image_chart import documents, install, load_images, ready_agent, render, uninstall
from tests.e2e.lab import AGENT, REPOSITORY, Cluster, Failed, Object, call, pod, until

GROUPS = [{"paths": [{"path": "/dev/null"}]}]
CONFIGS = {
    "presets": {"presets": list(summaries())},
    "every known capability": {"devices": [{"name": "all", "groups": GROUPS, "probes": ["vaapi", "v4l2"]}]},
    "changed presets": {
        "presets": ["dri", "video", "v4l2-codec"],
        "devices": [
            {"name": "dri", "expose": "VAProfile[^A-H]P?Profile[0-1]*"},
            {"name": "video", "env": {"A": "b"}},
            {"name": "v4l2-codec", "groups": GROUPS},
            {"name": "nvidia.com/gpu", "preset": "nvidia", "expose": ["nvenc", "cc-8.6"]},
            {"name": "vram", "groups": [{"nvidia": "memory"}], "probes": ["nvidia"], "expose": ["L4"]},
            {"name": "quiet", "preset": "dri", "expose": []},
        ],
    },
    "odd names": {
        "domain": "3d.example.com",
        "devices": [
            {
                "name": "My_Own." + "x" * 50,
                "groups": GROUPS,
                "probes": [{"name": "vaapi", "command": ["true"]}],
                "expose": ["VAProfileH*", 'é, "b"', "y" * 70, {"name": "both", "all": ["z", "VAProfileVP9-decode"]}],
            },
            {"name": "one", "groups": GROUPS, "probes": ["v4l2"], "expose": ["m2m", "MJPG"]},
            {"name": "one-m2m", "groups": GROUPS},
        ],
    },
}


def from_chart(config: Object) -> list[Object]:
    return [each for each in render(api="dra", config={"presets": [], **config}) if each["kind"] == "DeviceClass"]


def from_agent(config: Object, folder: Path) -> list[Object]:
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return documents(call(AGENT, "manifests", "--api=dra", "--restricted=", "--config", folder / "config.yaml"))


@pytest.mark.usefixtures("tools")
@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_the_chart_gives_the_same_classes(config: Object, tmp_path: Path) -> None:
    expected = from_agent(config, tmp_path)
    assert len(expected) > 5
    assert sorted(json.dumps(each, sort_keys=True) for each in from_chart(config)) == sorted(
        json.dumps(each, sort_keys=True) for each in expected
    )


@pytest.mark.usefixtures("tools")
@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"devices": [{"name": name, "groups": GROUPS} for name in ("a_b", "a-b")]}, "both be the DeviceClass a-b"),
        ({"domain": "d" * 56, "presets": ["fuse"]}, "has 56 characters"),
    ],
)
def test_both_refuse_what_cannot_be_named(config: Object, message: str, tmp_path: Path) -> None:
    with pytest.raises(Failed, match=message):
        from_chart(config)
    with pytest.raises(Failed, match=message):
        from_agent(config, tmp_path)


def test_the_installed_chart_serves_a_pod(cluster: Cluster) -> None:
    load_images(cluster)
    config = {"domain": "example.com", "presets": [], "devices": [{"name": "via-dra", "preset": "fuse"}]}
    try:
        install(cluster, "slim", api="dra", privileged=False, config=config)
        ready_agent(cluster)
        cluster.apply(pod("user", {"example.com/via-dra": 1}))
        cluster.wait_phase("user")
        assert cluster.shell("user", "stat -c %t:%T $DEVICES_VIA_DRA").strip() == "a:e5"
        cluster.kubectl("delete", "pod", "user")
        assert list(cluster.path("/run/cdi").iterdir()) == []
    finally:
        uninstall(cluster)


def test_the_quota_in_the_manual_refuses_both_a_limit_and_a_claim(cluster: Cluster) -> None:
    def create(body: Object) -> None:
        cluster.kubectl("create", "--dry-run=server", "-f", "-", stdin=json.dumps(body))

    blocks = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/dra.md").read_text(), re.DOTALL)
    (quota,) = (block for block in blocks if "kind: ResourceQuota" in block)
    (zigbee,) = from_chart({"presets": ["zigbee"]})
    request = {"name": "stick", "exactly": {"deviceClassName": zigbee["metadata"]["name"]}}
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "stick"}}
    asking = [claim | {"spec": {"devices": {"requests": [request]}}}, pod("stick", {"devic.es/zigbee": 1})]
    for body in asking:
        create(body)
    cluster.apply(quota)
    try:
        until(lambda: len(cluster.get("resourcequota", "no-zigbee")["status"].get("used", ())) == 2, "the quota")
        for body in asking:
            with pytest.raises(Failed, match="exceeded quota: no-zigbee"):
                create(body)
    finally:
        cluster.kubectl("delete", "resourcequota", "no-zigbee")
