"""The real kubectl, as the commands call it: under a kuberc's defaults, and in a namespace that is ending."""

import json
import sys

from agent.dra.naming import pool_name
from tests.e2e.lab import AGENT, Cluster, pod, until

DEFAULTS = {
    "get": {"output": "wide", "selector": "team=a", "all-namespaces": "true", "show-labels": "true", "sort-by": ".no"},
    "create": {"output": "yaml"},
    "patch": {"dry-run": "server"},
    "delete": {"interactive": "true", "dry-run": "client"},
    "proxy": {"api-prefix": "/mine/"},
}
# Evicts the pod NAMESPACE/holder as `drain` does, and prints the refusal that it would wait out.
EVICT = """
import argparse, sys
from agent.cluster.objects import Pod
from agent.commands.remote import cordon, drain
from agent.commands.remote.kubectl import Kubectl
kubectl = Kubectl(None, None)
holder = kubectl.get(Pod, "pod", "holder", f"--namespace={sys.argv[1]}", "--output=json")
print(drain._evict(cordon.Target(kubectl, argparse.Namespace(node="node")), holder, 0))
"""
ASK_PROXY = """
import urllib.request
from agent.commands.remote.kubectl import Kubectl
with Kubectl(None, None).proxy(["/version"]) as url:
    print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/version").status)
"""


def under_kuberc(cluster: Cluster, *command: str) -> str:
    defaults = [
        {"command": verb, "options": [{"name": name, "default": value} for name, value in options.items()]}
        for verb, options in DEFAULTS.items()
    ]
    kuberc = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference", "defaults": defaults}
    return cluster.run("env", f"KUBERC={cluster.write('kuberc', json.dumps(kuberc))}", *command)


def test_uninstall_removes_what_it_reports(cluster: Cluster) -> None:
    marks = {"name": "gone", "annotations": {"device-agent/cordon.usb-0123456789abcdef": "{}"}}
    pool = {"name": pool_name("devic.es", "gone", "devic.es/stick"), "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "devic.es", "nodeName": "gone", "pool": pool}
    cluster.apply(
        {"apiVersion": "v1", "kind": "Node", "metadata": marks},
        {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": "left"}, "spec": spec},
    )
    try:
        assert "removed the ResourceSlice left" in under_kuberc(cluster, AGENT, "uninstall", "--node=gone")
        assert not cluster.get("resourceslices")["items"]
        assert marks["annotations"].keys().isdisjoint(cluster.get("node", "gone")["metadata"]["annotations"])
    finally:
        cluster.kubectl("delete", "node", "gone")


def test_an_eviction_and_the_proxy_work(cluster: Cluster) -> None:
    cluster.apply(pod("holder", nodeSelector={"no": "node"}))
    assert under_kuberc(cluster, sys.executable, "-c", EVICT, "default") == "\n"
    assert cluster.pods() == []
    assert under_kuberc(cluster, sys.executable, "-c", ASK_PROXY) == "200\n"


def test_drain_waits_for_a_namespace_that_is_ending(cluster: Cluster) -> None:
    cluster.kubectl("create", "namespace", "ending")
    until(lambda: cluster.kubectl("-n", "ending", "get", "serviceaccount", "default"), "its service account")
    holder = pod("holder", nodeSelector={"no": "node"})
    holder["metadata"] |= {"namespace": "ending", "finalizers": ["example.com/stay"]}
    cluster.apply(holder)
    cluster.kubectl("delete", "namespace", "ending", "--wait=false")
    try:
        assert "(Forbidden)" in cluster.run(sys.executable, "-c", EVICT, "ending")
    finally:
        cluster.kubectl("-n", "ending", "patch", "pod", "holder", "--type=merge", '-p={"metadata":{"finalizers":null}}')
