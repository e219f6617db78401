"""What the token of an agent with publishCapacity may do. The tests use that token in the agent's place."""

import json
from collections.abc import Callable, Iterator

import pytest

from tests.e2e.image_chart import render
from tests.e2e.lab import NODE, Cluster, Failed, Object, pod, until

CONFIG = {"presets": ["dri", "fuse"], "devices": [{"name": "nvidia.com/gpu", "preset": "nvidia"}]}
OWN = ["devic.es/dri", "devic.es/dri-VAProfileH264High", "devic.es/dri.slots", "devic.es/fuse", "nvidia.com/gpu-nvenc"]
FOREIGN = "example.com/foreign"

Patch = Callable[..., Object]


def amounts(names: list[str], amount: str | None) -> Object:
    return {"status": {field: dict.fromkeys(names, amount) for field in ("capacity", "allocatable")}}


@pytest.fixture(scope="module")
def patch(session_cluster: Cluster) -> Iterator[Patch]:
    cluster = session_cluster
    objects = [each for each in render(publishCapacity=True, config=CONFIG) if each["kind"] != "DaemonSet"]
    objects.append({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}})
    cluster.apply(*objects)
    cluster.apply(pod("holder", nodeName=NODE, serviceAccountName="device-agent"))
    ask = ("create", "token", "device-agent")
    own_token = cluster.kubectl(*ask, "--bound-object-kind=Pod", "--bound-object-name=holder").strip()
    nodeless_token = cluster.kubectl(*ask).strip()

    def send(body: Object, node: str = NODE, bound: bool = True, subresource: str = "status") -> Object:
        path = f"/api/v1/nodes/{node}/{subresource}".rstrip("/") + "?dryRun=All"
        return cluster.merge_patch(path, body, own_token if bound else nodeless_token)

    def confined() -> bool:
        try:
            send(amounts([FOREIGN], "1"))
        except Failed as error:
            return "ValidatingAdmissionPolicy" in str(error)
        return False

    until(confined, "the policy to apply")
    yield send
    cluster.kubectl("delete", "-f", "-", stdin="\n".join(map(json.dumps, objects)))
    cluster.reset()


def test_it_may_set_its_own_resources(patch: Patch) -> None:
    status = patch(amounts(OWN, "3"))["status"]
    assert {status[field][name] for field in ("capacity", "allocatable") for name in OWN} == {"3"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (amounts([*OWN, FOREIGN], "1"), "only the amounts of the resources"),
        (amounts(["devic.es/tun"], "1"), "only the amounts of the resources"),
        (amounts(["devic.es/fuse-box"], "1"), "only the amounts of the resources"),
        ({"status": {"allocatable": {"pods": "1"}}}, "only the amounts of the resources"),
        ({"status": {"capacity": {"memory": None}}}, "only the amounts of the resources"),
        ({"status": {"capacity": None}}, "only the amounts of the resources"),
        ({"status": {"conditions": None}}, "only annotations, status.capacity"),
        ({"status": {"nodeInfo": {"osImage": "other"}}}, "only annotations, status.capacity"),
        ({"metadata": {"labels": {"role": "database"}}}, "only annotations, status.capacity"),
        ({"metadata": {"annotations": None}}, "only the annotations"),
        ({"metadata": {"annotations": {"device-agent/arrivals.v1.a": "[]"}}}, "only with heal"),
        ({"metadata": {"finalizers": ["example.com/keep"]}}, "only annotations, status.capacity"),
    ],
)
def test_it_may_change_nothing_else(patch: Patch, body: Object, message: str) -> None:
    with pytest.raises(Failed, match=message):
        patch(body)


def test_it_may_not_change_another_node(patch: Patch) -> None:
    with pytest.raises(Failed, match="only the Node that it runs on"):
        patch(amounts(OWN, "1"), node="other")


def test_a_token_that_names_no_node_is_denied(patch: Patch) -> None:
    with pytest.raises(Failed, match="this token names no node"):
        patch(amounts(OWN, "1"), bound=False)


def test_it_may_not_patch_the_node_itself(patch: Patch) -> None:
    with pytest.raises(Failed, match="cannot patch resource"):
        patch({"spec": {"unschedulable": True}}, subresource="")
