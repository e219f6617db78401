"""Nodes that are left out, holders that an agent cannot name, and `uninstall`, as a laptop's user sees them."""

import json

from tests.support.laptop import LAPTOP_AGENT, view

AGENT = {
    "metadata": {"name": "a", "namespace": "agents", "ownerReferences": [{"kind": "DaemonSet", "controller": True}]},
    "spec": {"nodeName": "a", "nodeSelector": {"os": "linux"}},
    "status": {"phase": "Running"},
}
NODES = [
    {"metadata": {"name": name, "labels": {"os": system}}, "status": {"capacity": {"devic.es/old": "0"}}}
    for name, system in (("a", "linux"), ("bare", "linux"), ("win", "windows"))
]
LISTS = {"/api/v1/nodes": {"items": NODES}, "/api/v1/pods": {"items": [AGENT]}}


def test_a_node_that_is_left_out_is_no_trouble(cluster):
    spec = {"nodeSelector": {"os": "windows"}, "containers": [{"resources": {"limits": {"devic.es/stick": "1"}}}]}
    cluster.has({"a": view()}, objects=LISTS | {"app": {"spec": spec}})
    reason = "the agents' DaemonSet's nodeSelector rules it out"
    table, below = cluster.run("status").split("\n\n")
    assert [(row.split()[0], "no agent" in row) for row in table.splitlines()[1:]] == [("a", False), ("bare", True)]
    assert below.endswith(f"\nLeft out: win ({reason})\n")
    answer = json.loads(cluster.run("status", "--json", "--node=win"))
    assert answer == {"nodes": [], "leftOut": [{"node": "win", "reason": reason}], "hostPaths": []}
    assert f"win: it is left out: {reason}" in cluster.run("why", "app")


def test_why_has_no_backticks(cluster):
    cluster.has({"a": view()}, objects={"app": {"spec": {"containers": [{}]}}})
    assert "See 'kubectl describe pod" in cluster.run("why", "app")


def test_holder_that_the_agent_knows_only_by_uid(cluster):
    answer = view(holders_known=False)
    claim = {"resource": "devic.es/stick", "id": "1", "namespace": None, "pod": None, "container": "c"}
    answer["devices"][0]["claims"] = [claim | {"podUid": uid} for uid in ("u1", "gone")]
    # The stand-in gives every pod for any selector, and one with no node is no agent.
    pods = [AGENT, {"metadata": {"name": "radio", "namespace": "home", "uid": "u1"}}]
    cluster.has({"a": answer}, objects={"/api/v1/pods": {"items": pods}})
    assert cluster.rows()[0][5] == "home/radio, pod gone"


def test_uninstall_under_both_names(cluster):
    cluster.has({}, objects=LISTS)
    assert "agents still run: agents/a on a." in cluster.run("uninstall", code=1)
    planned = cluster.run("uninstall", "--dry-run", "--node=win", program=("-c", LAPTOP_AGENT))
    assert planned == "win: would remove the resource devic.es/old\n"
