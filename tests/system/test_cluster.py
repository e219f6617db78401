"""`status` and `why` as processes, with a stand-in kubectl in front of real and made-up agents."""

import json
import os
import re
import shutil

import pytest

from agent.model.view import FailedProbeView, SkipView
from tests.support.laptop import LAPTOP_AGENT, view
from tests.support.node import matching, paths
from tests.support.sample_views import device, resource
from tests.support.waiting import until

# As the first release wrote it.
FIRST_RELEASE = {
    "resources": [{"name": "devic.es/tun", "parent": None, "registered": True, "capacity": 0, "free": 0}],
    "devices": [
        {
            "resource": "devic.es/tun",
            "id": "1",
            "health": "Unhealthy",
            "reason": "/dev/net/tun was unplugged",
            "slots": 1,
            "free": 0,
            "nodes": [{"hostPath": "/dev/net/tun", "containerPath": "/t", "link": None, "mode": "0666", "gid": 0}],
            "attributes": {},
            "capabilities": [],
            "probes": [],
            "claims": [
                {
                    "resource": "devic.es/tun",
                    "id": "1",
                    "namespace": "net",
                    "pod": "vpn",
                    "podUid": None,
                    "container": "a",
                }
            ],
        }
    ],
    "skipped": [{"resource": "devic.es/tun", "group": 0, "reason": "/dev/net/tun does not exist"}],
    "warnings": [],
}


def test_status_and_why_of_a_real_agent(node, cluster):
    node.plug("1-1", "10c4:ea60", 4, 0, product="Zigbee Stick")
    node.start(matching("stick", subsystem="tty"), paths("coral", "/dev/apex_0"))
    node.offers(stick=1)
    node.kubelet.admit("radio", "devic.es/stick")
    until(lambda: [claim["pod"] for claim in node.claims() if claim["podUid"]] == ["radio"])
    asking = [{"resources": {"limits": {"devic.es/stick": "1"}}}]
    pending = {"metadata": {"name": "second", "namespace": "home"}, "spec": {"containers": asking}}
    cluster.has({"attic": f"http://{node.address}/devices"}, objects={"second": pending})

    stick = ["attic", "devic.es/stick", "Zigbee Stick (/dev/ttyUSB0, port 1-1)", "Healthy", "0/1", "default/radio", "-"]
    assert cluster.rows() == [stick]
    assert "/dev/apex_0 does not exist" in cluster.rows("--all")[0][-1]
    assert max(map(len, cluster.run("status", "--all", COLUMNS="70").splitlines())) <= 70
    (entry,) = json.loads(cluster.run("status", "--json"))["nodes"]
    assert entry == {"node": "attic", "agent": "agents/attic", "view": node.status(), "error": None}

    text = cluster.run("why", "second", "-n", "home", "--context=lab", program=("-c", LAPTOP_AGENT))
    assert text.startswith("home/second: Pending\n\nCause:   devic.es/stick is full.")
    assert "held by default/radio" in text
    assert ["--context=lab", "get", "pod", "second", "--namespace=home"] in [call[1:6] for call in cluster.calls()]
    assert [each["cause"] for each in json.loads(cluster.run("why", "pod/second", "--json"))["findings"]] == ["full"]


def test_stick_that_a_real_agent_gave_out_twice(node, cluster):
    node.plug("1-1", "10c4:ea60", 4, 0)
    node.link("/dev/radio", "/dev/ttyUSB0")
    node.start(matching("stick", subsystem="tty"), paths("linked", "/dev/radio", count=2))
    node.offers(stick=1, linked=2)
    node.kubelet.admit("radio", "devic.es/stick")
    node.kubelet.admit("printer", "devic.es/linked")
    until(lambda: {claim["pod"] for claim in node.claims() if claim["podUid"]} == {"radio", "printer"})
    spec = {"nodeName": "attic", "containers": [{"resources": {"limits": {"devic.es/stick": "1"}}}]}
    (uid,) = [claim["podUid"] for claim in node.claims() if claim["pod"] == "radio"]
    radio = {"metadata": {"name": "radio", "namespace": "default", "uid": uid}, "spec": spec}
    cluster.has({"attic": f"http://{node.address}/devices"}, objects={"radio": radio})
    assert "was also given to default/printer" in cluster.run("why", "radio")


def test_controller_is_explained_by_its_own_pods(cluster):
    def made(name, by, **more):
        return {"metadata": {"name": name, "uid": name, "namespace": "home", "ownerReferences": [{"uid": by}]}, **more}

    spec = {"containers": [{"resources": {"limits": {"devic.es/stik": "1"}}}]}
    objects = {
        "app": made("app", "", kind="Deployment", spec={"selector": {"matchLabels": {"app": "x"}}}),
        "/apis/apps/v1/namespaces/home/replicasets": {"items": [made("app-1", "app"), made("other-1", "other")]},
        "/api/v1/namespaces/home/pods": {"items": [made(f"{by}-a", by, spec=spec) for by in ("app-1", "other-1")]},
    }
    cluster.has({"a": view()}, objects=objects)
    answer = json.loads(cluster.run("why", "deploy/app", "--json"))
    assert (answer["controller"], answer["state"]) == ("Deployment home/app", "1 Pending")
    assert [(each["cause"], each["pods"]) for each in answer["findings"]] == [("mistyped", ["app-1-a"])]
    for spelling in ("deployments/app", "Deployment.apps/app"):
        assert "Pods:    app-1-a\n" in cluster.run("why", spelling)
    assert "the kinds are pod, deployment" in cluster.run("why", "service/app", code=1)


def test_refusal_of_the_agents_own_pods_needs_no_agent(cluster):
    agents = {"kind": "DaemonSet", "metadata": {"namespace": "a", "uid": "1"}, "status": {"desiredNumberScheduled": 1}}
    event = {"reason": "FailedCreate", "message": "violates PodSecurity", "involvedObject": {"uid": "1"}}
    lists = {"/api/v1/namespaces/a/pods": {"items": []}, "/api/v1/namespaces/a/events": {"items": [event]}}
    cluster.has({}, objects={"device-agent": agents, **lists})
    assert "violates PodSecurity" in cluster.run("why", "ds/device-agent")


def test_plugin_uses_the_kubectl_that_started_it(node, cluster):
    cluster.has({"a": view()})
    program = shutil.which("kubectl", path=node.environment({})["PATH"])
    assert "devic.es/stick" in cluster.run("status", PATH="/nowhere", KUBECTL_PATH=program)
    # Scripts use this name for a folder.
    assert "devic.es/stick" in cluster.run("status", KUBECTL_PATH=str(node.dir))


def test_every_probe_says_what_it_can_report_without_linux(cluster):
    asking = [{"resources": {"limits": {"devic.es/dri-VAProfileH264Hihg": "1"}}}]
    empty = view(resources=(resource("dri", probed=True), resource("dri.slots", "dri", counter=True)), devices=())
    cluster.has({"a": empty}, objects={"typo": {"spec": {"containers": asking}}})
    assert "Did you mean devic.es/dri-VAProfileH264High?" in cluster.run("why", "typo")


def test_agent_that_gives_no_view_is_a_row(cluster):
    newer = view() | {"somethingNew": 1}
    newer["devices"][0]["colour"] = "red"
    refusal = {"code": 403, "message": "cannot get pods/proxy"}
    cluster.has({"a": FIRST_RELEASE, "b": newer, "c": None, "d": refusal, "e": {"hello": 1}}, bare=["f"])
    old, new, *others = cluster.rows("--timeout=2")
    assert old[:4] == ["a", "-", "-", "Unknown"]
    assert re.fullmatch(r"agents/a is too old for this program .*; upgrade the agents, or use .*", old[-1])
    assert new[:4] == ["b", "devic.es/stick", "/dev/ttyUSB0", "Healthy"]
    expected = "did not answer in 2 s", "cannot get pods/proxy", "not a device agent's", "no agent's pod"
    assert [text in row[-1] for row, text in zip(others, expected, strict=True)] == [True] * 4


def test_hundred_agents_are_asked_side_by_side(cluster):
    cluster.has({f"n{number:02}": view() for number in range(100)}, together=100)
    assert [row[3] for row in cluster.rows("--timeout=30")] == ["Healthy"] * 100


def test_filters_and_trouble(cluster):
    gpus = device("dri", "/dev/old"), device("dri", "/dev/new", capabilities=("AV1",))
    failure = FailedProbeView(resource="devic.es/dri", id="9", device="/dev/dead", probe="vaapi", error="\x1b[2J")
    nas = view(
        resources=(
            resource("dri", waiting="reading 1-4"),
            resource("dri-AV1", "dri", registered=False, needs=("AV1",)),
        ),
        devices=gpus,
        skipped=(SkipView(resource="devic.es/dri", group=0, reason="/dev/dead: \x1b[2J", id="9", code="require"),),
        failed_probes=(failure,),
        config_error="line 3",
        warnings=("devic.es/dri is stuck: reading 1-4", "not reloaded: line 3"),
        holders_known=False,
    )
    cluster.has({"nas-1": nas, "pi": view(), "tv": view(devices=())}, bare=["tv"])
    assert [row[0] for row in cluster.rows("--node=p*", "--node=tv")] == ["pi", "tv"]
    assert [row[:3] for row in cluster.rows("--node=tv", "--host-port=8080")] == [["tv", "-", "none"]]
    assert [row[0] for row in cluster.rows("--resource=stick")] == ["pi"]
    rows = cluster.rows("--resource=devic.es/dri-AV*")
    assert [row[2] for row in rows if row[2] != "-"] == ["/dev/new", "/dev/dead"]
    expected = "-", "probe vaapi: \\x1b[2J", "registered: devic.es/dri-AV1", "stuck: reading 1-4", "line 3", "unknown"
    assert [text in row[-1] for row, text in zip(rows, expected, strict=True)] == [True] * 6
    assert "the nodes are nas-1, pi, tv" in cluster.run("status", "--node=nas", code=1)
    assert "no name fits 'stik'" in cluster.run("status", "--resource=stik", code=1)


def test_a_combined_name_shows_only_its_devices(cluster):
    gpus = device("dri", "/dev/half", capabilities=("AV1",)), device("dri", "/dev/both", capabilities=("AV1", "HEVC"))
    cluster.has(
        {"a": view(resources=(resource("dri"), resource("dri-new", "dri", needs=("AV1", "HEVC"))), devices=gpus)}
    )
    assert [row[2] for row in cluster.rows("--resource=dri-new")] == ["/dev/both"]


def test_uninstall_leaves_a_host_whose_agent_is_too_old(cluster):
    cluster.has({"a": FIRST_RELEASE}, bare=["a"])
    assert "agents still run: a:8080" in cluster.run("uninstall", "--host-port=8080", code=1)


def test_errors(cluster):
    cluster.has({})
    assert "kubectl is not on the PATH" in cluster.run("status", code=1, PATH="/nowhere")
    assert "--selector" in cluster.run("status", code=1)
    assert '"absent" not found' in cluster.run("why", "absent", code=1)
    assert "with -n" in cluster.run("why", "home/app", code=1)
    assert "kubectl devices status" in cluster.run("status", "--timeout=soon", code=2)
    assert "go after it" in cluster.run("--kubeconfig=x", "status", code=2, program=("-m", "agent"))


def test_proxy_ends_with_the_command(node, cluster):
    cluster.has({"a": None})
    with cluster.start("status", "--timeout=60") as process:
        until((node.dir / "cluster.json.waiting").exists)
        (pid,) = [call[0] for call in cluster.calls() if "proxy" in call]
        process.terminate()
        assert process.communicate(timeout=30) == ("", "")
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
