"""Restricted resources: the policy as the real API server runs it, and a camera in two namespaces."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from agent.model import names
from tests.e2e.image_chart import DEPLOY, documents, install, load_images, ready_agent, render, uninstall
from tests.e2e.lab import AGENT, RELEASE, Cluster, Failed, Object, call, container, deployment, pod, until

needs_dra = pytest.mark.skipif(RELEASE.startswith("1.30"), reason="Kubernetes 1.30 has no DRA")

GROUPS = [{"paths": [{"path": "/dev/video0"}]}]
LONG = "x" * 60
VALUES = {
    "restricted": ["video", "zigbee", "uinput", "nvidia.com/gpu", "dri-own", LONG],
    "config": {
        "presets": ["dri", "gpu"],
        "devices": [
            {"preset": "video", "expose": ["MJPG", "capture", "m2m", "H264-encode"]},
            {"preset": "zigbee", "probes": ["serial"]},
            {"name": "nvidia.com/gpu", "preset": "nvidia"},
            {"name": "video-capture", "groups": GROUPS, "probes": ["v4l2"], "expose": ["MJPG"]},
            {"name": "video-H264", "groups": GROUPS, "probes": ["usb"], "expose": []},
            {"name": "video-m2m", "groups": GROUPS, "nodes": {"names": ["attic"]}},
            {"name": "zigbee-sn", "groups": GROUPS},
            {"name": "dri-own", "groups": GROUPS},
            {"name": LONG, "groups": GROUPS, "probes": ["usb"], "expose": []},
        ],
    },
}
VIDEO, ZIGBEE = "access.devic.es/video", "access.devic.es/zigbee"
BY_CLASS = "deviceclass.resource.kubernetes.io"
# Each name with the label that it needs.
NAMES = {
    "cpu": None,
    "devic.es/video": VIDEO,
    "devic.es/video-MJPG": VIDEO,
    "devic.es/video-unheard-of": VIDEO,
    "devic.es/video.slots": VIDEO,
    "devic.es/videos": None,
    "other.io/video": None,
    "devic.es/video-capture": None,
    "devic.es/video-capture-MJPG": None,
    "devic.es/video-capture.slots": None,
    "devic.es/video-H264": None,
    "devic.es/video-H264-encode": VIDEO,
    # On every node but attic, this is a name of the camera.
    "devic.es/video-m2m": VIDEO,
    "devic.es/zigbee-sn": None,
    "devic.es/zigbee-sn-A50285BI": ZIGBEE,
    "devic.es/uinput": "access.devic.es/uinput",
    "devic.es/bluetooth": None,
    "devic.es/dri-VAProfileH264High": None,
    "devic.es/dri-own": "access.devic.es/dri-own",
    "devic.es/gpu": None,
    "nvidia.com/gpu": "access.nvidia.com/gpu",
    names.sub_name(f"devic.es/{LONG}", "usb-0001"): f"access.devic.es/{LONG}",
    f"{BY_CLASS}/video.devic.es": VIDEO,
    f"{BY_CLASS}/video-mjpg.devic.es": VIDEO,
    f"{BY_CLASS}/video-capture.devic.es": None,
}


def restriction(objects: list[Object]) -> list[Object]:
    return [found for found in objects if found["metadata"]["name"] == "device-agent-restricted"]


def admin_token(cluster: Cluster) -> str:
    return (cluster.folder / "tokens.csv").read_text().partition(",")[0]


def lacking(cluster: Cluster, body: Object, namespace: str = "closed") -> list[str]:
    """The labels that the API server wants before it would make this object."""
    group = "/api/v1" if body["kind"] == "Pod" else "/apis/resource.k8s.io/v1"
    path = f"{group}/namespaces/{namespace}/{body['kind'].lower()}s?dryRun=All"
    try:
        cluster.request("POST", path, body, admin_token(cluster))
    except Failed as refusal:
        command = re.search(f"run: kubectl label namespace {namespace} (.*) --overwrite$", str(refusal))
        assert command, refusal
        return [word.removesuffix("=true") for word in command[1].split()]
    return []


def claim(name: str, *requests: Object) -> Object:
    named = [{"name": f"r{number}", **request} for number, request in enumerate(requests)]
    head = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": name}}
    return head | {"spec": {"devices": {"requests": named}}}


def template(of: Object) -> Object:
    return of | {"kind": "ResourceClaimTemplate", "spec": {"spec": of["spec"]}}


def exactly(device_class: str, **fields: object) -> Object:
    return {"exactly": {"deviceClassName": device_class, **fields}}


def claiming(name: str, **source: str) -> Object:
    app = container() | {"resources": {"claims": [{"name": "camera"}]}}
    return pod(name, containers=[app], resourceClaims=[{"name": "camera", **source}])


def create(cluster: Cluster, namespace: str, *bodies: Object) -> None:
    cluster.apply(*(body | {"metadata": body["metadata"] | {"namespace": namespace}} for body in bodies))


def phases(cluster: Cluster, namespace: str) -> list[str]:
    return [found["status"]["phase"] for found in cluster.pods(namespace)]


def why(cluster: Cluster, target: str) -> tuple[str, str]:
    """The cause, and the command in its remedy."""

    def explained() -> tuple[str, str]:
        finding = json.loads(cluster.run(AGENT, "why", target, "-n", "closed", "--json"))["findings"][0]
        assert "kubectl label" in finding["remedy"], finding
        return finding["cause"], finding["remedy"].split("`")[1]

    return until(explained, f"why to explain {target}", timeout=40)


@pytest.fixture
def tenants(cluster: Cluster) -> Cluster:
    """The namespace `open` may have cameras, and `closed` may not."""
    for name, value in (("open", "true"), ("closed", "false")):
        metadata = {"name": name, "labels": {VIDEO: value, "resource.kubernetes.io/admin-access": "true"}}
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        until(lambda name=name: cluster.read(f"/api/v1/namespaces/{name}/serviceaccounts/default"), "its account")
    return cluster


def enforce(cluster: Cluster) -> None:
    cluster.apply(*restriction(render(**VALUES)))
    until(lambda: lacking(cluster, pod("trial", {"devic.es/video": 1})), "the policy to take effect")


@pytest.fixture
def camera(tenants: Cluster) -> Iterator[Cluster]:
    load_images(tenants)
    tenants.mknod("/dev/video0", 1, 3)
    yield tenants
    # Under DRA a pod cannot end without the agent.
    for namespace in ("open", "closed"):
        tenants.kubectl("-n", namespace, "delete", "deployments,replicasets,pods", "--all")
    uninstall(tenants)


def install_recommended(cluster: Cluster, api: str, domain: str) -> None:
    """With a camera whose probe needs no driver."""
    probe = {"name": "camera", "command": ["echo", "MJPG"]}
    video = {"name": "video", "groups": [GROUPS[0] | {"count": 4}], "probes": [probe], "expose": ["MJPG"]}
    values = yaml.safe_load((DEPLOY / "values/recommended.yaml").read_text())
    values["config"]["domain"] = domain
    del values["resources"]
    install(cluster, "slim", api=api, configCheck=False, **values, **{"config-camera": {"devices": [video]}})
    ready_agent(cluster)
    until(lambda: lacking(cluster, pod("trial", {f"{domain}/video": 1})), "the policy to take effect")


@pytest.mark.usefixtures("tools")
@pytest.mark.parametrize("values", [VALUES, {"heal": False}, {"restricted": None}, {"config": {"domain": "squat.ai"}}])
def test_the_chart_and_manifests_make_the_same_policy(values: Object, tmp_path: Path) -> None:
    (tmp_path / "values.yaml").write_text(json.dumps(values))
    printed = restriction(documents(call(AGENT, "manifests", tmp_path / "values.yaml")))
    assert len(printed) == 2
    assert restriction(render(**values)) == printed


def test_a_pod_needs_the_label_of_each_name(tenants: Cluster) -> None:
    enforce(tenants)
    found = {name: lacking(tenants, pod("trial", {name: 1})) for name in NAMES}
    assert found == {name: [label] if label else [] for name, label in NAMES.items()}

    asking = container({"devic.es/video-MJPG": 1}, name="first")
    by_request = container() | {"resources": {"requests": {f"{BY_CLASS}/video.devic.es": 1}}}
    many = [container({"devic.es/video-capture-x": 1}, name=f"c{number}") for number in range(200)]
    for spec in (
        {"initContainers": [asking]},
        {"initContainers": [asking | {"restartPolicy": "Always"}]},
        {"containers": [*many, asking]},
        {"containers": [by_request]},
    ):
        assert lacking(tenants, pod("trial", **spec)) == [VIDEO]
        assert lacking(tenants, pod("trial", **spec), "open") == []
    assert lacking(tenants, pod("trial", {"devic.es/video": 0})) == []
    both = pod("trial", {"devic.es/video": 1, "devic.es/video-MJPG": 1, "devic.es/zigbee": 1})
    assert (lacking(tenants, both), lacking(tenants, both, "open")) == ([VIDEO, ZIGBEE], [ZIGBEE])


def test_an_older_pod_can_be_changed_and_deleted_but_gains_no_device(tenants: Cluster) -> None:
    create(tenants, "closed", pod("older", {"devic.es/video": 1}))
    enforce(tenants)
    tenants.kubectl("-n", "closed", "set", "image", "pod/older", "app=newer")

    def add_ephemeral(**fields: object) -> None:
        patch = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "any", **fields}]}}
        tenants.merge_patch("/api/v1/namespaces/closed/pods/older/ephemeralcontainers", patch, admin_token(tenants))

    with pytest.raises(Failed, match="cannot be set for an Ephemeral Container"):
        add_ephemeral(resources={"limits": {"devic.es/video": 1}})
    add_ephemeral()
    tenants.kubectl("-n", "closed", "delete", "pod", "older")


@needs_dra
def test_a_claim_and_a_template_need_the_label_of_each_class(tenants: Cluster) -> None:
    enforce(tenants)
    choices = [{"name": name, "deviceClassName": f"{name}.devic.es"} for name in ("dri", "video-mjpg")]
    for requests, labels in (
        ([], []),
        ([exactly("video-capture.devic.es"), exactly("gpu.other.io")], []),
        ([exactly("dri.devic.es"), exactly("video.devic.es")], [VIDEO]),
        ([exactly("video.devic.es", adminAccess=True)], [VIDEO]),
        ([{"firstAvailable": choices}], [VIDEO]),
    ):
        for body in (claim("trial", *requests), template(claim("trial", *requests))):
            assert (lacking(tenants, body), lacking(tenants, body, "open")) == (labels, [])


def test_only_the_labelled_namespace_gets_the_camera_by_limit_and_by_sub_resource(camera: Cluster) -> None:
    install_recommended(camera, "device-plugin", "devic.es")
    users = [pod("whole", {"devic.es/video": 1}), pod("by-format", {"devic.es/video-MJPG": 1})]
    create(camera, "open", *users)
    assert [lacking(camera, user) for user in users] == [[VIDEO], [VIDEO]]
    create(camera, "closed", deployment("spy", {"devic.es/video-MJPG": 1}))
    cause, command = why(camera, "deploy/spy")
    assert (cause, phases(camera, "closed")) == ("restricted", [])
    until(lambda: phases(camera, "open") == ["Running"] * 2, "the labelled namespace's pods")
    camera.kubectl("-n", "open", "exec", "by-format", "--", "test", "-c", "/dev/video0")

    camera.run(*command.split())
    until(lambda: phases(camera, "closed") == ["Running"], "the remedy to work")


@needs_dra
def test_only_the_labelled_namespace_gets_the_camera_by_claim(camera: Cluster) -> None:
    # Kubernetes 1.34 keeps DRA from a name that a device plugin has served.
    domain = "tenants.example"
    of_camera = claim("camera", exactly(f"video.{domain}"))
    create(camera, "closed", template(of_camera))
    install_recommended(camera, "dra", domain)
    every_device = {"selectors": [{"cel": {"expression": f'device.attributes["{domain}"].path == "/dev/video0"'}}]}
    camera.apply(of_camera | {"kind": "DeviceClass", "metadata": {"name": "own"}, "spec": every_device})

    create(camera, "open", of_camera, claiming("by-claim", resourceClaimName="camera"))
    create(camera, "open", pod("by-limit", {f"{domain}/video-MJPG": 1}))
    create(camera, "open", claim("own", exactly("own")), claiming("by-own", resourceClaimName="own"))
    assert lacking(camera, of_camera) == [VIDEO]
    create(camera, "closed", claiming("by-template", resourceClaimTemplateName="camera"))
    for name, request in (("own", exactly("own")), ("admin", exactly("own", adminAccess=True))):
        create(camera, "closed", claim(name, request), claiming(f"by-{name}", resourceClaimName=name))
    remedy = f"kubectl label namespace closed {VIDEO}=true --overwrite"
    for name in ("by-template", "by-own", "by-admin"):
        assert why(camera, name) == ("restricted", remedy)
    until(lambda: phases(camera, "open") == ["Running"] * 3, "the labelled namespace's pods")
    camera.kubectl("-n", "open", "exec", "by-claim", "--", "test", "-c", "/dev/video0")
    assert phases(camera, "closed") == ["Pending"] * 3

    # Without the label, a claim that has the camera takes on no other pod, but is still released.
    camera.kubectl("label", "namespace", "open", f"{VIDEO}-")
    until(lambda: lacking(camera, of_camera, "open"), "the API server to see that")
    create(camera, "open", claiming("joiner", resourceClaimName="camera"))
    until(lambda: "kubectl label" in json.dumps(camera.get("-n", "open", "pod", "joiner")["status"]), "a refusal")
    camera.kubectl("-n", "open", "delete", "pod", "by-claim")
    until(lambda: not camera.get("-n", "open", "resourceclaim", "camera")["status"], "the claim's release")


@pytest.mark.parametrize("api", ["device-plugin", pytest.param("dra", marks=needs_dra)])
def test_the_api_server_adds_nothing_to_a_policy(session_cluster: Cluster, api: str) -> None:
    """Argo CD would report it as OutOfSync."""
    values = {"api": api, "slotsPolicy": not RELEASE.startswith("1.30"), "nodeLabels": True}
    objects = render("--kube-version=1.34", "-f", str(DEPLOY / "values/recommended.yaml"), **values)
    policies = [found for found in objects if "AdmissionPolicy" in found["kind"]]
    assert len(policies) >= 10
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": policies})
    stored = session_cluster.kubectl("apply", "--server-side", "--dry-run=server", "-oyaml", "-f-", stdin=listing)
    assert [found["spec"] for found in yaml.safe_load(stored)["items"]] == [found["spec"] for found in policies]
