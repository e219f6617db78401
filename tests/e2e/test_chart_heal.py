"""What the token of an agent with `heal` may do. The tests use that token in the agent's place, in dry runs."""

import json
from collections.abc import Callable, Iterator

import pytest

from tests.e2e.image_chart import render
from tests.e2e.lab import NODE, Cluster, Failed, Object, deployment, pod, stateful_set, until

Send = Callable[..., Object]
WAKE = {"metadata": {"annotations": {"device-agent/woken": "now"}}}
TELL = {"metadata": {"annotations": {"device-agent/arrivals.v1.a": "[]"}}}


@pytest.fixture(scope="module")
def send(session_cluster: Cluster) -> Iterator[Send]:
    """Takes a method, the app label of a pod or the name of a Node, and a body."""
    cluster = session_cluster
    kinds = ("ServiceAccount", "ClusterRole", "Validating")
    objects = [each for each in render(heal=True, api="dra") if each["kind"].startswith(kinds)]
    objects.append({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}})
    cluster.apply(*objects)
    noted, opted_out = deployment("noted", {}, nodeName=NODE), deployment("opted-out", {}, nodeName=NODE)
    noted["spec"]["template"]["metadata"]["annotations"] = {"note": "kept"}
    opted_out["spec"]["template"]["metadata"]["annotations"] = {"device-agent/heal": "false"}
    cluster.apply(
        pod("bare", nodeName=NODE, serviceAccountName="device-agent"),
        stateful_set("own", {}, nodeName=NODE),
        deployment("elsewhere", {}, nodeName="other"),
        deployment("unplaced", {}, nodeSelector={"no": "node"}),
        noted,
        opted_out,
    )
    until(lambda: len(cluster.pods()) == 6, "the controllers' pods")
    names = {each["metadata"]["labels"]["app"]: each["metadata"]["name"] for each in cluster.pods()}
    ask = ("create", "token", "device-agent")
    own_token = cluster.kubectl(*ask, "--bound-object-kind=Pod", "--bound-object-name=bare").strip()
    nodeless_token = cluster.kubectl(*ask).strip()

    def send(method: str, app: str, body: Object | None = None, bound: bool = True, subresource: str = "") -> Object:
        target = f"namespaces/default/pods/{names[app]}" if app in names else f"nodes/{app}"
        path = f"/api/v1/{target}/{subresource}".rstrip("/") + "?dryRun=All"
        return cluster.request(method, path, body or {"dryRun": ["All"]}, own_token if bound else nodeless_token)

    def confined(*request, **keys) -> bool:
        try:
            send(*request, **keys)
        except Failed as error:
            return "ValidatingAdmissionPolicy" in str(error)
        return False

    until(lambda: confined("DELETE", "bare"), "the pods' policy to apply")
    until(lambda: confined("PATCH", "other", TELL, subresource="status"), "the Nodes' policy to apply")
    yield send
    cluster.kubectl("delete", "deployments,replicasets", "--all")
    cluster.kubectl("delete", "pods", "--field-selector=spec.nodeName=other", "--force")
    cluster.kubectl("delete", "-f", "-", stdin="\n".join(map(json.dumps, objects)))
    cluster.reset()


@pytest.mark.parametrize("app", ["own", "noted"])
def test_it_may_delete_a_controlled_pod_of_its_node(send: Send, app: str) -> None:
    assert send("DELETE", app)["metadata"]["deletionTimestamp"]


@pytest.mark.parametrize("app", ["own", "noted", "bare"])
def test_it_may_wake_a_pod_of_its_node(send: Send, app: str) -> None:
    assert send("PATCH", app, WAKE)["metadata"]["annotations"]["device-agent/woken"] == "now"


def test_it_may_not_delete_a_bare_pod(send: Send) -> None:
    with pytest.raises(Failed, match="only pods that a controller replaces"):
        send("DELETE", "bare")


@pytest.mark.parametrize(("method", "body"), [("DELETE", None), ("PATCH", WAKE)])
@pytest.mark.parametrize(
    ("app", "bound", "message"),
    [
        ("elsewhere", True, "only the pods of the node that it runs on"),
        ("unplaced", True, "only the pods of the node that it runs on"),
        ("opted-out", True, "has opted out"),
        ("own", False, "this token names no node"),
        ("unplaced", False, "this token names no node"),
    ],
)
def test_it_may_touch_no_other_pod(
    send: Send, method: str, body: Object | None, app: str, bound: bool, message: str
) -> None:
    with pytest.raises(Failed, match=message):
        send(method, app, body, bound)


@pytest.mark.parametrize(
    "body",
    [
        {"metadata": {"annotations": {"note": "changed"}}},
        {"metadata": {"annotations": {"another": ""}}},
        {"metadata": {"annotations": None}},
        {"metadata": {"labels": {"role": "database"}}},
        {"metadata": {"ownerReferences": None}},
        {"metadata": {"finalizers": ["example.com/keep"]}},
        {"spec": {"activeDeadlineSeconds": 1}},
    ],
)
def test_it_may_change_nothing_else(send: Send, body: Object) -> None:
    with pytest.raises(Failed, match="only the annotation device-agent/woken"):
        send("PATCH", "noted", body)


@pytest.mark.parametrize(("method", "subresource"), [("POST", "eviction"), ("PATCH", "status")])
def test_it_has_no_subresource(send: Send, method: str, subresource: str) -> None:
    with pytest.raises(Failed, match=f'resource "pods/{subresource}"'):
        send(method, "own", subresource=subresource)


def test_it_may_tell_of_arrivals_on_its_node(send: Send) -> None:
    assert send("PATCH", NODE, TELL, subresource="status")["metadata"]["annotations"]["device-agent/arrivals.v1.a"]


@pytest.mark.parametrize(
    ("node", "body", "message"),
    [
        ("other", TELL, "only the Node that it runs on"),
        (NODE, {"metadata": {"annotations": {"device-agent/cordon.a": "{}"}}}, "only the annotations"),
        (NODE, {"metadata": {"annotations": None}}, "only the annotations"),
        (NODE, {"metadata": {"labels": {"role": "database"}}}, "only annotations, status"),
        (NODE, {"status": {"capacity": {"devic.es/dri": "1"}}}, "only with publishCapacity"),
    ],
)
def test_it_may_change_nothing_else_of_a_node(send: Send, node: str, body: Object, message: str) -> None:
    with pytest.raises(Failed, match=message):
        send("PATCH", node, body, subresource="status")


@pytest.mark.usefixtures("tools")
@pytest.mark.parametrize(("values", "verbs"), [({}, set()), ({"heal": True}, {"list", "watch", "delete"})])
def test_only_heal_gives_rights_to_pods_and_only_dra_the_right_to_patch(values: Object, verbs: set[str]) -> None:
    rules = [rule for each in render(**values) if each["kind"] == "ClusterRole" for rule in each["rules"]]
    assert {verb for rule in rules if "pods" in rule["resources"] for verb in rule["verbs"]} == verbs
