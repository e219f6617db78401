"""The .slots policy, run by the real API server on pods that are never stored."""

import json
import random
from collections.abc import Iterator

import pytest

from agent.cluster.policy import slots_policy
from agent.model import names
from tests.e2e.lab import Cluster, Failed, Object, container, pod, until

DRI, NVIDIA, MEMORY, FUSE = "devic.es/dri", "devic.es/nvidia", "devic.es/nvidia-mem", "devic.es/fuse"
H264, HEVC, SLOTS = f"{DRI}-VAProfileH264High", f"{DRI}-VAProfileHEVCMain", f"{DRI}.slots"
LONG = "example.com/" + "x" * 60
PROBED = [DRI, NVIDIA, MEMORY, LONG]
CONFIGURED = [*PROBED, FUSE, "devic.es/dri-card"]

# A row is a container: its kind, its limits, and the lines that the policy must add or change.
Row = tuple[str, dict[str, int], dict[str, int]]
PODS: dict[str, list[Row]] = {
    "nothing": [("init", {}, {}), ("app", {}, {})],
    "other resources": [("app", {"cpu": 1, FUSE: 1, "devic.es/drive": 1, "example.com/dri": 1}, {})],
    "the parent": [("app", {DRI: 1}, {SLOTS: 1})],
    "a sub-resource": [("app", {H264: 2, "cpu": 1}, {SLOTS: 2})],
    "none of a sub-resource": [("app", {H264: 0}, {})],
    "two names": [("app", {H264: 1, HEVC: 2}, {SLOTS: 3})],
    "several containers": [("app", {}, {}), ("app", {H264: 1}, {SLOTS: 1}), ("app", {H264: 2}, {SLOTS: 2})],
    "init with the same name": [("init", {H264: 1}, {SLOTS: 1}), ("app", {H264: 1}, {SLOTS: 1})],
    "init with another name": [("init", {DRI: 1}, {SLOTS: 1}), ("app", {H264: 1}, {SLOTS: 2})],
    "init with more": [("init", {H264: 3}, {SLOTS: 3}), ("app", {H264: 1}, {SLOTS: 3})],
    "two inits only": [("init", {H264: 1}, {SLOTS: 1}), ("init", {HEVC: 1}, {SLOTS: 1}), ("app", {}, {SLOTS: 2})],
    "a sidecar": [("sidecar", {H264: 1}, {SLOTS: 1}), ("app", {H264: 1}, {SLOTS: 1})],
    "init before a sidecar": [("init", {DRI: 1}, {SLOTS: 1}), ("sidecar", {DRI: 1}, {SLOTS: 1}), ("app", {}, {})],
    "init after a sidecar": [
        ("sidecar", {DRI: 1}, {SLOTS: 1}),
        ("init", {DRI: 1}, {SLOTS: 1}),
        ("app", {}, {SLOTS: 1}),
    ],
    "by hand": [("app", {H264: 1, SLOTS: 1}, {})],
    "more by hand": [("app", {H264: 1, SLOTS: 4}, {})],
    "too few by hand": [("app", {H264: 2, SLOTS: 1}, {SLOTS: 2})],
    "by hand for the whole pod": [("app", {H264: 1, SLOTS: 2}, {}), ("app", {HEVC: 1}, {})],
    "too few by hand, elsewhere": [("app", {SLOTS: 1}, {SLOTS: 0}), ("app", {HEVC: 2}, {SLOTS: 2})],
    "only slots": [("app", {SLOTS: 1}, {})],
    "a longer resource": [("app", {MEMORY: 8, f"{MEMORY}-nvenc": 1}, {f"{MEMORY}.slots": 9})],
    "a longer resource without probes": [("app", {"devic.es/dri-card": 1}, {})],
    "a longer resource's slots": [("app", {NVIDIA: 1, f"{MEMORY}.slots": 5}, {f"{NVIDIA}.slots": 1})],
    "thousands": [("app", {MEMORY: 4000}, {f"{MEMORY}.slots": 4000})],
    "two families, init only": [
        ("init", {H264: 1, f"{NVIDIA}-nvenc": 2}, {SLOTS: 1, f"{NVIDIA}.slots": 2}),
        ("app", {}, {SLOTS: 1, f"{NVIDIA}.slots": 2}),
    ],
    "shortened names": [("app", {names.sub_name(LONG, "capture"): 1, LONG: 1}, {names.slots_name(LONG): 2})],
    "shortened names by hand": [("app", {LONG: 1, names.slots_name(LONG): 1}, {})],
    "many containers": [("app", {H264: 1, HEVC: 1}, {SLOTS: 2})] * 40,
}


def build(rows: list[Row]) -> Object:
    groups: dict[str, list[Object]] = {"initContainers": [], "containers": []}
    for index, (kind, limits, _) in enumerate(rows):
        fields = {"restartPolicy": "Always"} if kind == "sidecar" else {}
        groups["containers" if kind == "app" else "initContainers"].append(
            container(limits, name=f"c{index}", **fields)
        )
    return pod("trial", **groups)


def admit(cluster: Cluster, spec: Object) -> Object:
    path = "/api/v1/namespaces/default/pods?dryRun=All"
    return json.loads(cluster.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(spec)))


def amounts(admitted: Object, field: str = "limits") -> list[dict[str, int]]:
    containers = admitted["spec"].get("initContainers", []) + admitted["spec"]["containers"]
    return [{n: int(q.replace("k", "000")) for n, q in c["resources"].get(field, {}).items()} for c in containers]


@pytest.fixture(scope="module")
def api(session_cluster: Cluster) -> Iterator[Cluster]:
    session_cluster.apply(pod("older", {H264: 1}))
    session_cluster.apply(*slots_policy(PROBED, CONFIGURED, (1, 34)))
    until(lambda: SLOTS in amounts(admit(session_cluster, pod("trial", {DRI: 1})))[0], "the policy to apply", 20)
    yield session_cluster
    session_cluster.reset()


@pytest.mark.parametrize("case", PODS)
def test_amounts(api: Cluster, case: str) -> None:
    admitted = admit(api, build(PODS[case]))
    wanted = [limits | added for _, limits, added in PODS[case]]
    assert amounts(admitted) == amounts(admitted, "requests") == wanted
    assert amounts(admit(api, admitted)) == wanted


def held(rows: list[Row], limits: list[dict[str, int]], name: str) -> int:
    """Deals out IDs as the kubelet does: those of finished init containers first, then new ones."""
    dealt = reusable = 0
    for (kind, _, _), asks in zip(rows, limits, strict=True):
        count = asks.get(name, 0)
        dealt += max(0, count - reusable)
        reusable = max(reusable, count) if kind == "init" else max(0, reusable - count)
    return dealt


def test_random_pods_ask_for_as_many_slots_as_they_hold(api: Cluster) -> None:
    chance = random.Random(1)
    for _ in range(30):
        kinds = chance.choices(["init", "sidecar"], k=chance.randint(1, 4)) + ["app"] * chance.randint(1, 2)
        rows: list[Row] = [
            (kind, {n: chance.randint(1, 3) for n in (DRI, H264, HEVC) if chance.random() < 0.4}, {}) for kind in kinds
        ]
        limits = amounts(admit(api, build(rows)))
        assert held(rows, limits, SLOTS) == sum(held(rows, limits, name) for name in (DRI, H264, HEVC)), rows


def test_a_pod_that_is_older_than_the_policy_can_be_updated(api: Cluster) -> None:
    api.kubectl("label", "pod", "older", "touched=yes")
    assert amounts(api.get("pod", "older")) == [{H264: 1}]


def test_a_bad_amount_gets_the_api_servers_own_message(api: Cluster) -> None:
    with pytest.raises(Failed, match="must be an integer"):
        admit(api, pod("trial", {H264: "500m"}))


@pytest.mark.parametrize(
    ("version", "api_version"),
    [(None, "v1"), ((1, 36), "v1"), ((1, 35), "v1beta1"), ((1, 34), "v1beta1")],
)
def test_api_version(version: tuple[int, int] | None, api_version: str) -> None:
    found = [each["apiVersion"] for each in slots_policy([DRI], [DRI], version)]
    assert found == [f"admissionregistration.k8s.io/{api_version}"] * 2


def test_an_old_release_is_an_error_only_where_a_policy_is_needed() -> None:
    assert slots_policy([], [FUSE], (1, 33)) == []
    with pytest.raises(ValueError, match=r"1\.33 .* by hand"):
        slots_policy([DRI], [DRI], (1, 33))
