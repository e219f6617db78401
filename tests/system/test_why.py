"""What `why` and `status` make of real agents, where the answer depends on what only an agent can state."""

import json
import re
import shutil

from tests.support.dra import THING
from tests.support.host import REAL_NODES
from tests.support.needs import need
from tests.support.node import matching, paths
from tests.support.waiting import until


def asking(resource, name="app", **spec):
    containers = [{"resources": {"limits": {f"devic.es/{resource}": "1"}}}]
    metadata = {"name": name, "namespace": "default", "uid": f"uid-{name}"}
    status = {"phase": "Running" if "nodeName" in spec else "Pending"}
    return {"metadata": metadata, "spec": {"containers": containers, **spec}, "status": status}


def agent_pod(**spec):
    metadata = {"name": "attic", "namespace": "agents", "labels": {"app.kubernetes.io/name": "device-agent"}}
    return {"metadata": metadata, "spec": {"nodeName": "attic", **spec}, "status": {"phase": "Running"}}


def finding(node, cluster, pod, **objects):
    cluster.has({"attic": f"http://{node.address}/"}, objects={"app": pod, **objects})
    return json.loads(cluster.run("why", "app", "--json"))["findings"][0]


def test_a_config_on_its_way_then_rejected_then_in_force_then_removed(node, cluster):
    node.mknod("/dev/fuse")
    node.mknod("/dev/radio", 60, 9)
    file = node.dir / "config.yaml"
    old = json.dumps({"devices": [paths("fuse", "/dev/fuse")]})
    new = json.dumps({"devices": [paths("fuse", "/dev/fuse"), paths("radio", "/dev/radio")]})
    file.write_text(old)
    node.start("--config", file)
    until(lambda: node.status()["configDigest"])

    def answer(text, pod=None, **mount):
        mounts = [{"name": "config", "mountPath": "/etc/agent"} | mount]
        container = {"args": ["--config=/etc/agent/config.yaml"], "volumeMounts": mounts}
        agent = agent_pod(containers=[container], volumes=[{"name": "config", "configMap": {"name": "values"}}])
        objects = {"/api/v1/pods": {"items": [agent]}, "values": {"data": {"config.yaml": text}}}
        return finding(node, cluster, pod or asking("radio"), **objects)

    assert answer(old)["cause"] == "unknown-name"
    pending = answer(new)
    assert pending["cause"] == "config-pending"
    assert "kubectl annotate pods -n agents -l app.kubernetes.io/name=device-agent" in pending["remedy"]
    assert "kubectl delete pods" in answer(new, mountPath="/etc/agent/config.yaml", subPath="config.yaml")["remedy"]

    file.write_text("presets: [fuze]")
    until(lambda: answer("presets: [fuze]")["cause"] == "config-rejected")

    file.write_text(new)
    node.offers(radio=1)
    node.kubelet.admit("app", "devic.es/radio")
    until(lambda: answer(new, asking("radio", nodeName="attic"))["cause"] == "none")

    file.write_text(old)
    until(lambda: answer(old, asking("radio", nodeName="attic"))["cause"] == "removed")
    assert answer(old, asking("radio", "second"))["cause"] == "removed"


def test_under_dra_on_containerd_1(rig, node, cluster):
    rig.api.runtime_version = "containerd://1.7.27"
    rig.start(THING, devices=0)
    until(lambda: node.status()["holdUps"])
    answer = until(lambda: "CDI" in json.dumps(found := finding(node, cluster, asking("thing"))) and found)
    assert answer["cause"] == "held-up"
    assert "--assume-cdi" in answer["details"][0]

    rig.api.runtime_version = "containerd://2.0.0"
    rig.api.wipe()
    until(lambda: not node.status()["holdUps"])


def test_a_withheld_name_an_unexposed_one_and_one_without_its_probe(node, cluster):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    shutil.rmtree(node.kubelet.root / "pod-resources")
    entry = {"name": "stick", "groups": [{"match": {"subsystem": "tty"}}], "probes": ["usb"], "expose": ["usb-10c4"]}
    node.start("--device", json.dumps(entry))
    node.offers(stick=1)
    assert "--kubelet-root" in finding(node, cluster, asking("stick-usb-10c4"))["remedy"]
    assert "`expose`" in finding(node, cluster, asking("stick-usb-10c4-ea60"))["remedy"]
    assert "Add serial to the `probes`" in finding(node, cluster, asking("stick-sn-A1"))["remedy"]


def test_status_names_who_mounts_a_device(node, cluster):
    def mounting(name, path, on="attic"):
        container = {"volumeMounts": [{"name": "it"}], "securityContext": {"privileged": True}}
        return asking(
            "", name, nodeName=on, containers=[container], volumes=[{"name": "it", "hostPath": {"path": path}}]
        )

    node.plug("1-1", "10c4:ea60", 4, 0)
    node.start(matching("stick", subsystem="tty"))
    node.offers(stick=1)
    pods = [mounting("z2m", "/dev/ttyUSB0"), mounting("csi", "/dev"), mounting("far", "/dev/ttyUSB0", on="cellar")]
    lists = {"/api/v1/pods": {"items": pods}, "/api/v1/namespaces/agents/pods": {"items": [agent_pod()]}}
    cluster.has({"attic": f"http://{node.address}/"}, objects=lists)
    flag = "--agent-namespace=agents"
    assert [row[4:6] for row in cluster.rows(flag)] == [["1/1", "default/z2m (hostPath)"]]
    assert cluster.run("status", flag).endswith("All of /dev is mounted by hostPath in default/csi\n")
    (mount,) = json.loads(cluster.run("status", "--json", flag))["hostPaths"]
    assert (mount["node"], mount["pod"], mount["hostPath"]) == ("attic", "default/z2m", "/dev/ttyUSB0")


def test_status_all_shows_the_ups_and_not_each_absent_preset(node, cluster):
    node.plug("1-1", "051d:0002", 4, product="Back-UPS")
    node.start("--preset=auto")
    until(lambda: len(node.status()["absent"]) > 15)
    cluster.has({"attic": f"http://{node.address}/"})
    absent, ups = cluster.rows("--all")
    assert absent[-1].startswith("no hardware for ")
    assert ups[3] == "Unoffered"
    assert "Back-UPS" in ups[2]
    assert "Zigbee stick" in cluster.rows("--resource=zigbee")[0][-1]


def test_a_stick_that_has_moved_while_heal_waits(node, cluster, api):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    kubeconfig = api.kubeconfig(node.dir / "kubeconfig")
    node.start(matching("stick", subsystem="tty"), "--heal", "--node-name=attic", "--kubeconfig", kubeconfig)
    node.offers(stick=1)
    cellar = node.status()
    node.kubelet.admit("app", "devic.es/stick")
    until(lambda: [claim["pod"] for claim in node.claims()] == ["app"])
    node.unplug("1-1")
    until(lambda: node.status()["missing"])
    app = asking("stick", nodeName="attic")
    app["spec"]["containers"][0]["name"] = node.claims()[0]["container"]
    app["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True}]
    cluster.has({"attic": f"http://{node.address}/", "cellar": cellar}, objects={"app": app})
    text = cluster.run("why", "app")
    assert re.search(r"has moved: it is now .* on cellar\.\n.*\n *--heal deletes the pod in about \d+ s", text), text


def test_a_live_all_pod_whose_printer_is_on_another_node(node, cluster):
    need(REAL_NODES, "mknod")
    node.plug("1-1", "1a86:7523", 4, 0)
    entry = {"name": "printer", "groups": [{"match": {"subsystem": "tty"}, "live": "all"}]}
    node.start("--device", json.dumps(entry))
    cellar = until(lambda: (status := node.status())["devices"] and status["devices"][0]["nodes"] and status)
    node.unplug("1-1")
    until(lambda: node.status()["devices"][0]["state"] == "Away")
    node.offers(printer=1)
    node.kubelet.admit("app", "devic.es/printer")
    app = asking("printer", nodeName="attic")
    cluster.has({"attic": f"http://{node.address}/", "cellar": cellar}, objects={"app": app})
    until(lambda: "It is on cellar." in cluster.run("why", "app"))
