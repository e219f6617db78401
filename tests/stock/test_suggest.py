"""From plugged in to a running pod, by `suggest` and one `helm upgrade`."""

import yaml

from tests.e2e.image_chart import CHART, NAMESPACE, install
from tests.e2e.lab import AGENT
from tests.stock.node import PATIENCE, until
from tests.stock.recipes import remove_pods, status

# The pod reads the device's descriptor through its raw node, and prints the ids.
READ_IDS = "od -An -tx2 -j8 -N4 $DEVICE_ODD_METER_PATH"


def test_an_unknown_device_reaches_a_pod(node, hardware):
    cluster = node.cluster
    here = {"kubernetes.io/hostname": node.name}
    install(cluster, "slim", config={"presets": ["auto"]}, portable=True, configCheck=False, nodeSelector=here)
    try:
        hardware.plug_ftdi("1", "KNOWN1")
        hardware.plug_gadget(3, "1209:7001", "Loopback", "Odd Meter")
        until(lambda: allocatable(node).get("devic.es/serial-sn-KNOWN1") == "1", "auto to offer the stick")
        assert not {"devic.es/zigbee", "devic.es/dri"} & {name for name, n in allocatable(node).items() if n != "0"}

        def suggested():
            text = cluster.run(AGENT, "suggest", f"--timeout={PATIENCE}", timeout=PATIENCE)
            assert "odd-meter" in text, text
            return text

        text = until(suggested, "the kernel to find the device")
        match = {"subsystem": "usb", "vendor": "1209", "product": "7001"}
        (part,) = yaml.safe_load(text).values()
        assert part["devices"] == [{"name": "odd-meter", "groups": [{"match": match}]}]
        assert "/dev/vda" in text
        cluster.run("helm", "upgrade", "device-agent", CHART, "--reuse-values", "-f", "-", stdin=text)

        cluster.apply(pod("meter", "devic.es/odd-meter", READ_IDS))
        until(lambda: status(node, "meter")["phase"] in ("Succeeded", "Failed"), "the pod to end")
        assert cluster.kubectl("logs", "meter").split() == ["1209", "7001"]
        assert "Odd Meter" not in cluster.run(AGENT, "suggest", f"--timeout={PATIENCE}", timeout=PATIENCE)
    finally:
        remove_pods(node)
        cluster.run("helm", "uninstall", "device-agent")
        until(lambda: NAMESPACE not in cluster.kubectl("get", "namespaces"), "the agent to leave")


def allocatable(node):
    return node.cluster.read(f"/api/v1/nodes/{node.name}")["status"]["allocatable"]


def pod(name, resource, script):
    container = {
        "name": name,
        "image": "lab.local/tools:1",
        "command": ["sh", "-c", script],
        "resources": {"limits": {resource: 1}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    user = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"restartPolicy": "Never", "securityContext": user, "containers": [container]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
