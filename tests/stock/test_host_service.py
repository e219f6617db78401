"""The unit in deploy/systemd, under the node's own systemd. Its host's name has a capital, which the Node's lacks."""

import json

import pytest

from tests.e2e.lab import AGENT
from tests.stock.host_service import host_service
from tests.stock.node import until
from tests.stock.recipes import DUMMY_CARD, start
from tests.stock.sound import play_across_a_reboot, plug_card_1

SPEAKER = {"name": "speaker", "preset": "sound", "exclude": DUMMY_CARD, "nodes": {"names": ["stock"]}}
LIMITS = {"limits": {"devic.es/speaker": 1}}


@pytest.fixture(scope="module", autouse=True)
def service(node):
    assert node.sh("cat /proc/sys/kernel/hostname") == "Stock"
    flags = "--portable --heal --kubeconfig=/etc/kubeconfig --listen=:21080"
    with host_service(node, {"devices": [SPEAKER]}, flags):
        yield


def test_it_has_its_cpu_weight_and_status_finds_it(node):
    assert node.sh("cat /sys/fs/cgroup/system.slice/device-agent.service/cpu.weight") == "10000"
    status = node.cluster.run(AGENT, "status", "--host-port=21080", "--node=stock", "--timeout=100", "--json")
    assert [each["view"]["node"] for each in json.loads(status)["nodes"]] == ["stock"]


def test_a_pod_whose_card_comes_back_under_another_number_is_deleted(node, hardware):
    plug_card_1(node, hardware)
    pod = start(node, "sound", "tools", command=["sleep", "infinity"], resources=LIMITS)
    hardware.unplug("3")
    node.sh("rmmod snd_dummy")
    hardware.plug("3", "usb-audio", audiodev="sound")
    until(lambda: pod not in node.cluster.phases(), "the pod to be deleted")


def test_a_pod_whose_card_has_another_number_after_a_reboot_plays_on(node, hardware):
    before, after = play_across_a_reboot(node, hardware, resources=LIMITS)
    assert before == after
