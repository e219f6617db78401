"""Restricted pods on QEMU's two Kvaser cards, which share one CAN bus, under the real driver."""

import json

import pytest

from tests.e2e.image_chart import NAMESPACE
from tests.stock.node import until
from tests.stock.recipes import chart, inside, output, start_host_network_pod, start_pod, wait_log

# The other card stays on the host, and listens.
PORT, LISTENER = "0000:00:11.0", "0000:00:12.0"
STATE = "/var/lib/kubelet/device-plugins/device-agent"


def on_host(node, name):
    """Whether it is up, and its bit timing. None while the host lacks it."""
    links = json.loads(node.sh("ip -details -json link show type can"))
    found = (link for link in links if link.get("ifname") == name)
    return next((("UP" in link["flags"], link["linkinfo"]["info_data"].get("bittiming")) for link in found), None)


def set_up(node, port, name):
    node.sh(f"""
        old=$(ls /sys/bus/pci/devices/{port}/net); ip link set $old down
        ip link set $old name {name} && ip link set {name} up type can bitrate 250000 sample-point 0.75
    """)


def frames_heard(node):
    return int(node.sh("cat /sys/class/net/listener/statistics/rx_packets"))


def is_healthy(node):
    held = [device for device in devices(node) if device["claims"]]
    return [(device["present"], device["health"], device["claims"][0]["outdated"]) for device in held] == [
        (True, "Healthy", False)
    ]


def agent(node):
    pods = node.cluster.pods(NAMESPACE)
    assert len(pods) == 1, pods
    assert pods[0]["status"].get("podIP")
    return f"/api/v1/namespaces/{NAMESPACE}/pods/{pods[0]['metadata']['name']}:8080"


def devices(node):
    return json.loads(node.cluster.kubectl("get", "--raw", f"{agent(node)}/proxy/devices"))["devices"]


@pytest.fixture(params=["dra", "device-plugin"])
def before(node, request):
    """How the host has the interface `bus`."""
    set_up(node, LISTENER, "listener")
    set_up(node, PORT, "bus")
    config = {"presets": [], "devices": [{"preset": "can", "exclude": {"port": LISTENER}}]}
    with chart(node, api=request.param, config=config, **{"config-recipes": {}}):
        yield on_host(node, "bus")


def test_a_restricted_pod_sends_a_can_frame(node, before):
    heard, first_agent = frames_heard(node), until(lambda: agent(node), "the agent's pod")
    # It is the program's first act, and the pod does not try again.
    start_pod(node, "can", "sh", "-ec", 'cansend "$DEVICE_CAN_INTERFACE" 123#C0FFEE; echo sent; exec sleep infinity')
    wait_log(node, "can", "sent")
    until(lambda: frames_heard(node) == heard + 1, "the frame to reach the other card")
    assert on_host(node, "bus") is None
    assert is_healthy(node)

    node.cluster.kubectl("-n", NAMESPACE, "delete", "pods", "--all", "--wait=false")
    until(lambda: agent(node) != first_agent and is_healthy(node), "another agent to find it in the pod")

    # As at a replug, the interface comes back as can0, with no bit rate.
    node.sh(f"cd /sys/bus/pci/drivers/kvaser_pci; echo {PORT} >unbind; echo {PORT} >bind")
    until(lambda: inside(node, "can", "cansend", "bus", "123#02") == "", "the interface to return to the pod")
    until(lambda: frames_heard(node) == heard + 2, "the second frame")
    until(lambda: is_healthy(node), "the agent to see it there")
    node.cluster.kubectl("delete", "pod", "can", "--grace-period=1")
    until(lambda: not node.sh(f"find {STATE} -name interfaces.json"), "the agent to be done with the interface")
    assert on_host(node, "can0") == (False, before[1])

    set_up(node, PORT, "bus")
    until(lambda: "/sys/class/net/bus" in str(devices(node)), "a scan")
    start_pod(node, "can", "sh", "-ec", 'cansend "$DEVICE_CAN_INTERFACE" 123#03')
    output(node, "can")
    until(lambda: frames_heard(node) == heard + 3, "the third frame")
    until(lambda: on_host(node, "bus") == before, "the interface to be as it was")

    node.cluster.kubectl("delete", "pod", "can")
    start_host_network_pod(node, "can", "sh", "-ec", 'cansend "$DEVICE_CAN_INTERFACE" 123#04; exec sleep infinity')
    until(lambda: frames_heard(node) == heard + 4, "the frame of a pod with the host's network")
    assert on_host(node, "bus") == before
