"""The chart with every right at once: what kubectl shows, and what the agent's token may not do."""

import json
import re
from collections.abc import Iterator

import pytest

from agent.cluster.labels import ANNOTATION
from tests.e2e.image_chart import NAMESPACE, install, load_images, ready_agent, uninstall
from tests.e2e.lab import NODE, Cluster, Failed, Object, pod, until

STICK, SPARE = "devic.es/stick", "devic.es/spare"
DEVICES = [
    {"name": "stick", "groups": [{"paths": [{"path": "/dev/ttyUSB*"}]}]},
    {"name": "spare", "groups": [{"paths": [{"path": "/dev/spare"}]}], "probes": ["usb"]},
]
EVENTS = "/api/v1/namespaces/default/events"
# One that an earlier config left, and one of somebody else's under the same domain.
STALE, FOREIGN = "devic.es/stale", "devic.es/by-hand"


def labels(cluster: Cluster) -> set[str]:
    return {name for name in cluster.get("node", NODE)["metadata"]["labels"] if name.startswith("devic.es/")}


@pytest.fixture(scope="module")
def node(session_cluster: Cluster) -> Iterator[Cluster]:
    cluster = session_cluster
    load_images(cluster)
    cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}})
    cluster.kubectl("label", "node", NODE, f"{STALE}=true", f"{FOREIGN}=true")
    cluster.kubectl("annotate", "node", NODE, f"{ANNOTATION}={STALE}")
    rights = dict.fromkeys(("events", "nodeLabels", "publishCapacity", "heal"), True)
    try:
        install(cluster, "slim", privileged=False, config={"presets": [], "devices": DEVICES}, **rights)
        yield cluster
    finally:
        cluster.kubectl("delete", "node", "other")
        uninstall(cluster)
        cluster.kubectl("label", "node", NODE, *(f"{name}-" for name in (STALE, FOREIGN, STICK)))
        cluster.kubectl("annotate", "node", NODE, f"{ANNOTATION}-")
        cluster.reset()


@pytest.fixture(scope="module")
def token(node: Cluster) -> str:
    bound = ("--bound-object-kind=Pod", f"--bound-object-name={ready_agent(node)['metadata']['name']}")
    return node.kubectl("-n", NAMESPACE, "create", "token", "device-agent", *bound).strip()


def test_an_unplug_shows_in_describe_and_takes_the_label(node: Cluster) -> None:
    def described(kind: str, name: str, pattern: str) -> None:
        until(lambda: re.search(pattern, node.kubectl("describe", kind, name)), pattern, every=0.5)

    agent = ready_agent(node)
    node.mknod("/dev/ttyUSB0", 10, 229)
    until(lambda: labels(node) == {STICK, FOREIGN}, "the label to come, and the stale one to go")
    node.apply(pod("zigbee", {STICK: 1}))
    described("pod", "zigbee", rf"Normal +DeviceAssigned .* device-agent +{STICK}: /dev/ttyUSB0 is assigned")
    node.wait_phase("zigbee")

    node.unplug("/dev/ttyUSB0")
    for subject in (("pod", "zigbee"), ("node", NODE)):
        described(*subject, rf"Warning +DeviceLost .* device-agent +{STICK}: /dev/ttyUSB0 is gone")
    until(lambda: labels(node) == {FOREIGN}, "the label to go")

    node.mknod("/dev/ttyUSB0", 10, 229)
    described("pod", "zigbee", "Normal +DeviceReturned ")
    described("node", NODE, r"Normal +DeviceFound .*\(x2 over ")
    # A write that one of the policies denied would be listed here.
    assert node.status(agent["status"]["podIP"])["warnings"] == []


def metadata(labels: Object, listed: str | None = None) -> Object:
    return {"metadata": {"labels": labels, "annotations": {ANNOTATION: listed} if listed else {}}}


def test_it_may_label_only_its_own_node(node: Cluster, token: str) -> None:
    body = metadata({SPARE: "true", f"{SPARE}-fast": "true"})
    assert SPARE in node.merge_patch(f"/api/v1/nodes/{NODE}?dryRun=All", body, token)["metadata"]["labels"]
    with pytest.raises(Failed, match="only the Node that it runs on"):
        node.merge_patch("/api/v1/nodes/other?dryRun=All", body, token)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (metadata({FOREIGN: None}), "only the labels that it made"),
        (metadata({FOREIGN: "false"}), "only the labels that it made"),
        (metadata({}, listed=FOREIGN), "only the labels that it made"),
        (metadata({"kubernetes.io/os": None}), "only the labels that it made"),
        (metadata({"role": "true"}), "named after the resources"),
        (metadata({"devic.es/other": "true"}), "named after the resources"),
        (metadata({SPARE: "yes"}), "named after the resources"),
        ({"metadata": {"annotations": {"note": ""}}}, "only labels and the annotation"),
        ({"metadata": {"finalizers": ["example.com/keep"]}}, "only labels and the annotation"),
        ({"spec": {"unschedulable": True}}, "only labels and the annotation"),
    ],
)
def test_it_may_change_nothing_else_on_its_node(node: Cluster, token: str, body: Object, message: str) -> None:
    with pytest.raises(Failed, match=message):
        node.merge_patch(f"/api/v1/nodes/{NODE}?dryRun=All", body, token)


def event(component: str = "device-agent", host: str = NODE, kind: str = "Node", about: str = NODE) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": "trial"},
        "involvedObject": {"kind": kind, "name": about},
        "source": {"component": component, "host": host},
        "reportingComponent": component,
        "reportingInstance": host,
    }


def test_it_may_write_only_its_own_events(node: Cluster, token: str) -> None:
    def create(body: Object) -> None:
        node.kubectl("--token", token, "create", "--raw", f"{EVENTS}?dryRun=All", "-f", "-", stdin=json.dumps(body))

    create(event())
    for body, message in (
        (event(host="other"), "only its own Events"),
        (event(component="kubelet"), "only its own Events"),
        (event(about="other"), "only about pods and the Node that it runs on"),
        (event(kind="Namespace"), "only about pods and the Node that it runs on"),
    ):
        with pytest.raises(Failed, match=message):
            create(body)
    node.apply(event(component="kubelet"))
    for patch in ({}, {"message": "changed"}, event()):
        with pytest.raises(Failed, match="only its own Events"):
            node.merge_patch(f"{EVENTS}/trial", patch, token)
