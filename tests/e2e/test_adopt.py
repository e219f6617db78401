"""Privileged pods with a hostPath become pods with a limit, on unequal nodes, and can go back.

No driver here answers these devices' numbers. So the kernel's "No such device" is what a granted open looks like, and
"not permitted" a refused one.
"""

import json

import pytest
import yaml

from tests.e2e.commands import devices
from tests.e2e.lab import BUSYBOX, Failed, until
from tests.e2e.workers import HOST_ROOT
from tests.support.host_path import mounting, workload

SONOFF = {"product": "Sonoff Zigbee 3.0 USB Dongle Plus"}
BY_ID = "/dev/serial/by-id/usb-ITead_Sonoff_{}-if00-port0"
# The path that each program opens, and the device's numbers in hex.
OPENS = {
    "jellyfin": ("/dev/dri/renderD129", "e2:81"),
    "zigbee2mqtt": (BY_ID.format("B2"), "bc:1"),
    "frigate": ("/dev/bus/usb/001/005", "bd:4"),
}


def plug_stick(node, serial, tty):
    node.host.plug(f"1-{tty + 1}", "10c4:ea60", tty + 2, tty, serial=serial, **SONOFF)
    node.host.link(BY_ID.format(serial), f"/dev/ttyUSB{tty}")


def plug_gpu(node, ids, number):
    node.host.drm(node.host.pci("0000:00:02.0", ids), number)
    node.describe_gpu(128 + number, ["VAProfileH264High"])


def intel(node):
    plug_gpu(node, "8086:46d1", 1)
    plug_stick(node, "A1", 0)
    plug_stick(node, "B2", 1)
    node.host.plug("1-4", "1a6e:089a", 5)


def amd(node):
    plug_gpu(node, "1002:1638", 0)
    plug_stick(node, "C3", 0)


def app(name, *paths):
    container = mounting(*paths, "/run/lab:/data", image=BUSYBOX)
    return workload(container, name=name, terminationGracePeriodSeconds=1, automountServiceAccountToken=False)


def settled(cluster, name, privileged):
    """Returns its pod, once that is the only one."""

    def only():
        pods = cluster.pods(labels=f"app={name}")
        assert [pod["status"]["phase"] for pod in pods] == ["Running"]
        assert pods[0]["spec"]["containers"][0].get("securityContext", {}).get("privileged", False) == privileged
        return pods[0]

    return until(only, f"{name} to be rolled out")


def assert_opens(cluster, name):
    path, numbers = OPENS[name]
    said = cluster.shell(f"deploy/{name}", f"stat -Lc %t:%T {path}; head -c0 {path} 2>&1; true")
    assert said.startswith(f"{numbers}\n") and "No such device" in said, said


def test_jellyfin_zigbee2mqtt_and_frigate_keep_their_hardware(cluster, workers):
    first, second = workers.add(intel, amd, images=False)
    for worker in (first, second):
        worker.start_agent("--preset=auto", "--portable", f"--host-root={HOST_ROOT}", "--listen=:8080")
    cluster.wait_allocatable({"devic.es/dri": 10, "devic.es/zigbee": 2, "devic.es/coral-usb": 1}, first.name)
    cluster.wait_allocatable({"devic.es/dri": 10, "devic.es/zigbee": 1}, second.name)
    # With no selector, they are on the first worker only because the others are closed for now.
    cluster.kubectl("cordon", cluster.name, second.name)
    frigate = app("frigate", "/dev/bus/usb", "/dev/dri")
    try:
        cluster.apply(app("jellyfin", "/dev/dri"), app("zigbee2mqtt", BY_ID.format("B2")), frigate)
        for name in OPENS:
            settled(cluster, name, privileged=True)
            assert_opens(cluster, name)
    finally:
        cluster.kubectl("uncordon", cluster.name, second.name)

    def ask(*arguments):
        return devices(cluster, *arguments, "--host-port=8080", "--timeout=30")

    assert "devic.es/zigbee-sn-B2  1/1   w1     no" in ask("names", "zigbee-sn-*")
    rows = [row.split() for row in ask("adopt", "-A").splitlines()[1:4]]
    assert [row[1] for row in rows] == ["deploy/frigate", "deploy/jellyfin", "deploy/zigbee2mqtt"]
    before = {name: cluster.get("deploy", name)["spec"] for name in OPENS}

    # Each in another way: by the printed command, by --apply, and by its manifest.
    printed = ask("adopt", "deploy/jellyfin").splitlines()[-1]
    assert cluster.get("deploy", "jellyfin")["spec"] == before["jellyfin"]
    cluster.run("sh", "-c", printed)
    [undo] = [line for line in ask("adopt", "deploy/zigbee2mqtt", "--apply").splitlines() if line.startswith("kubectl")]
    cluster.apply(ask("adopt", "-f", cluster.write("frigate.yaml", yaml.safe_dump(frigate))))
    for name in OPENS:
        pod = settled(cluster, name, privileged=False)
        assert pod["spec"]["nodeName"] == first.name
        assert [volume["hostPath"]["path"] for volume in pod["spec"]["volumes"]] == ["/run/lab"]
        assert_opens(cluster, name)
    assert "devic.es/dri-intel" in json.dumps(cluster.get("deploy", "jellyfin")["spec"])
    twin = "mknod /dev/twin c 188 0; head -c0 /dev/twin 2>&1; true"
    assert "not permitted" in cluster.shell("deploy/zigbee2mqtt", twin)
    assert "No workload" in ask("adopt")

    # A rollout does not hang on the stick.
    old = settled(cluster, "zigbee2mqtt", privileged=False)["metadata"]["name"]
    cluster.kubectl("set", "env", "deploy/zigbee2mqtt", "NEW=1")
    until(lambda: settled(cluster, "zigbee2mqtt", privileged=False)["metadata"]["name"] != old, "the new pod")
    cluster.kubectl("set", "env", "deploy/zigbee2mqtt", "NEW-")

    # The undo overwrites nothing that was added since, and otherwise restores all.
    context = "/spec/template/spec/containers/0/securityContext"
    patch = ("patch", "deploy/zigbee2mqtt", "--type=json", "--patch")
    cluster.kubectl(*patch, json.dumps([{"op": "add", "path": context, "value": {"runAsUser": 5}}]))
    with pytest.raises(Failed):
        cluster.run("sh", "-c", undo)
    cluster.kubectl(*patch, json.dumps([{"op": "remove", "path": context}]))
    cluster.run("sh", "-c", undo)
    assert cluster.get("deploy", "zigbee2mqtt")["spec"] == before["zigbee2mqtt"]

    # So it does for a template that lies deeper, whose containers share the volume and have limits already.
    helper = mounting("/dev/dri", name="first", resources={"limits": {"memory": "64Mi"}})
    main = mounting("/run/lab", "/dev/dri", "/etc")
    cluster.apply(
        workload(main, init=[helper], name="nightly", kind="CronJob", nodeName=second.name, restartPolicy="Never")
    )
    original = cluster.get("cj", "nightly")["spec"]
    [undo] = [line for line in ask("adopt", "cj/nightly", "--apply").splitlines() if line.startswith("kubectl")]
    assert "/dev/dri" not in json.dumps(cluster.get("cj", "nightly")["spec"])
    cluster.run("sh", "-c", undo)
    assert cluster.get("cj", "nightly")["spec"] == original
    cluster.kubectl("delete", "cj", "nightly")
