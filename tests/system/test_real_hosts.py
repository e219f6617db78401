"""Presets on untidy hosts, with the agent running: what needs a probe's answer, or a pod that holds a device."""

import json
import os

import pytest

from tests.support.container import device_files, leads_to
from tests.support.waiting import until

DECODES = "H264High:VLD"


@pytest.fixture
def sriov(node):
    parent = node.pci("0000:00:02.0", "8086:46d1", "i915")
    node.drm(parent, 0)
    node.vainfo(128, DECODES)

    def add_function(number, *profiles):
        node.vainfo(128 + number, *profiles)
        function = node.pci(f"0000:00:02.{number}", "8086:46d1", "i915")
        node.link(f"{function}/physfn", parent)
        node.drm(function, number)

    return add_function


def ports(status):
    return [device["attributes"]["port"][-3:] for device in status["devices"]]


def test_an_sriov_parent_is_offered_only_while_no_function_is(node, sriov):
    sriov(1)
    assert ports(node.discover("--preset=dri")) == ["2.0"]
    sriov(2, DECODES)
    status = node.discover("--preset=dri")
    assert ports(status) == ["2.2"]
    (skip,) = (skip for skip in status["skipped"] if "SR-IOV parent" in skip["reason"])
    assert "group of its own" in skip["remedy"]
    assert ports(node.discover({"preset": "dri", "exclude": {"port": "*.2"}})) == ["2.0"]


def targets(reply):
    """Where the links of a reply lead."""
    return [leads_to(each["host_path"]) for each in reply["devices"] if os.path.islink(each["host_path"])]


def test_the_holder_of_an_sriov_parent_keeps_it(node, sriov):
    node.start({"preset": "dri", "count": 1})
    node.offers(dri=1)
    reply = node.kubelet.admit("a", "devic.es/dri")
    assert reply["envs"]["DEVICE_DRI_PATH"] == "/dev/dri/renderD128"
    sriov(1, DECODES)
    until(lambda: "SR-IOV parent" in node.skipped())
    node.offers(dri=1)
    assert node.kubelet.lists["devic.es/dri"][reply["ids"][0]] == "Unhealthy"
    assert targets(reply) == ["/dev/dri/card0", "/dev/dri/renderD128"]


@pytest.mark.parametrize(
    "after", [{"preset": "amd-compute"}, {"groups": [{"match": {"subsystem": "drm"}}], "exclude": {"driver": "radeon"}}]
)
def test_the_holder_of_a_gpu_that_is_now_left_out_keeps_it(node, after):
    node.drm(node.pci("0000:01:00.0", "1002:6779", "radeon"), 0)
    node.kfd()
    node.start({"name": "gpu", "groups": [{"match": {"subsystem": "drm", "vendor": "1002"}}]})
    node.offers(gpu=1)
    reply = node.kubelet.admit("a", "devic.es/gpu")
    node.kill()
    node.start({"name": "gpu"} | after)
    until(lambda: node.kubelet.lists.get("devic.es/gpu") == {reply["ids"][0]: "Healthy"})
    assert "radeon" in json.dumps(node.status()["skipped"])
    assert targets(reply) == ["/dev/dri/card0", "/dev/dri/renderD128"]


def test_the_holder_of_a_sound_card_keeps_it_when_a_second_card_comes(node):
    parent = node.sysfs("/sys/devices/platform/soc/audio", "bus/platform")
    node.sound_card(parent, 0)
    node.start("--preset=sound")
    node.offers(sound=1)
    reply = node.kubelet.admit("a", "devic.es/sound")
    node.sound_card(parent, 1)
    until(lambda: sum(len(device["nodes"]) for device in node.status()["devices"]) == 4)
    node.offers(sound=1)
    assert node.kubelet.lists["devic.es/sound"][reply["ids"][0]] == "Healthy"
    assert device_files(node, reply).keys() == {"/dev/snd/pcmC0D0p", "/dev/snd/controlC0"}
    assert node.kubelet.admit("b", "devic.es/sound")["envs"]["DEVICE_SOUND_PATH"] == "/dev/snd/controlC1"


def test_the_first_name_of_a_controller_outlasts_a_restart(node):
    def boot(number):
        hub = node.root_hub(f"/sys/devices/platform/fc000000.usb/xhci-hcd.{number}.auto", 1)
        node.plug("1-1", "1a86:7523", 2, 0, hub=hub)
        node.start("--preset=serial")
        return until(lambda: node.kubelet.healthy("devic.es/serial"))

    ids = boot(0)
    node.kill()
    node.forget_hardware()
    assert boot(1) == ids


@pytest.mark.slow
def test_exclude_by_an_attribute_a_property_or_inside_a_folder(node):
    for n in (0, 1):
        node.drm(node.pci(f"0000:0{n}:00.0", "8086:46d1"), n)
        node.at(f"/sys/devices/pci0000:00/0000:0{n}:00.0/boot_vga").write_text(f"{n}\n")
        node.at(f"/run/udev/data/c226:{128 + n}").write_text(f"E:ID_PATH=pci-{n}\n")
    for group in ({"paths": [{"path": "/dev/dri/renderD*"}]}, {"match": {"subsystem": "drm"}}):
        for match in ({"attributes": {"boot_vga": "1"}}, {"properties": {"ID_PATH": "pci-1"}}):
            status = node.discover({"name": "gpu", "groups": [group], "exclude": match})
            assert [device["attributes"]["port"] for device in status["devices"]] == ["0000:00:00.0"], (group, match)
    status = node.discover({"name": "gpu", "groups": [{"paths": [{"path": "/dev/dri"}]}], "exclude": {"port": "*1:*"}})
    assert status["devices"] == []
    assert "expand: true" in status["skipped"][0]["remedy"]
