"""Mediated devices, such as virtual GPUs."""

import pytest

from tests.support.container import MARKER, catch_up, leads_to
from tests.support.finding import found_by, nodes, reply_of
from tests.support.hardware import mediated_device
from tests.support.node import matching
from tests.support.waiting import until

FIRST, SECOND, LARGE = (f"4b20d080-1b54-4048-85b3-a6a62d165c0{number}" for number in range(3))
SMALL = {"attributes": {"mdev_type": "nvidia-222"}}


def card_with(host, groups):
    host.sysfs("/sys/devices/virtual/misc/vfio", "class/misc", "vfio/vfio")
    card = host.pci("0000:41:00.0", "10de:1eb8", "nvidia")
    for uuid, group in groups.items():
        kind = ("nvidia-230", "GRID T4-4Q") if uuid == LARGE else ()
        mediated_device(host, card, uuid, group, *kind)
    return card


@pytest.mark.parametrize(
    "match",
    [
        {"subsystem": "mdev", **SMALL},
        {"subsystem": "vfio", "vendor": "10de", **SMALL},
        {"vendor": "10de", "attributes": {"mdev_type/name": "GRID T4-1B"}},
    ],
)
def test_each_is_a_device_and_kubevirt_gets_its_uuid(node, match):
    card_with(node, {FIRST: 7, SECOND: 8, LARGE: 9})
    found = found_by(node, matching("vgpu", **match) | {"kubevirt": True})
    assert nodes(found) == [["vfio/7"], ["vfio/8"]]
    assert found.devices[0].title == "GRID T4-1B (/dev/vfio/7, port 0000:41:00.0)"
    reply = reply_of(found.resource, found.resource.name, found.devices)
    assert [file.container_path for file in reply.nodes] == ["/dev/vfio/7", "/dev/vfio/8", "/dev/vfio/vfio"]
    told = {name: value for name, value in reply.env.items() if "_RESOURCE_" in name}
    assert told == {"MDEV_PCI_RESOURCE_DEVIC_ES_VGPU": f"{FIRST},{SECOND}"}


def test_a_match_on_the_card_gives_none_of_its_mediated_devices(node):
    card = card_with(node, {FIRST: 7})
    node.drm(card, 0)
    node.child(f"{card}/{FIRST}", "vfio-dev", "vfio/devices/vfio0")
    assert nodes(found_by(node, matching("gpu", vendor="10de"))) == [["dri/card0", "dri/renderD128"]]
    assert nodes(found_by(node, matching("vgpu", subsystem="mdev"))) == [["vfio/7", "vfio/devices/vfio0"]]


def test_one_on_no_card_is_found_and_one_can_be_excluded(node):
    parent = node.sysfs("/sys/devices/virtual/mtty/mtty", "class/mtty")
    mediated_device(node, parent, FIRST, 0), mediated_device(node, parent, SECOND, 1)
    entry = matching("ports", subsystem="mdev") | {"exclude": {"attributes": {"mdev_uuid": FIRST}}}
    assert nodes(found_by(node, entry)) == [["vfio/1"]]


def test_a_holder_does_not_get_another_that_takes_its_groups_number(node):
    entry = matching("vgpu", subsystem="mdev") | {"kubevirt": True}
    card_with(node, {FIRST: 7})
    node.start(entry, "--boot-grace-seconds=0")
    node.offers(vgpu=1)
    reply = node.kubelet.admit("vm", "devic.es/vgpu")
    node.kill()
    node.forget_hardware()
    card_with(node, {SECOND: 7, FIRST: 8})
    node.start(entry, "--boot-grace-seconds=0")

    def holders():
        devices = node.status()["devices"]
        return {device["nodes"][0]["hostPath"]: [claim["id"] for claim in device["claims"]] for device in devices}

    until(lambda: holders() == {"/dev/vfio/7": [], "/dev/vfio/8": reply["ids"]})


def test_a_holder_keeps_the_group_that_was_given_before_its_device_was_known(node):
    """Earlier releases did not look into a mediated device's group, so they saw what is here without that folder."""
    entry = matching("vgpu", subsystem="vfio")
    card_with(node, {FIRST: 7, SECOND: 8})
    groups = node.at("/sys/kernel/iommu_groups")
    hidden = groups.rename(groups.with_name("hidden"))
    node.start(entry, "--boot-grace-seconds=0")
    node.offers(vgpu=2)
    reply = node.kubelet.admit("vm", "devic.es/vgpu")
    held = leads_to(reply["devices"][0]["host_path"])
    node.kill()
    hidden.rename(groups)
    node.start(entry, MARKER, "--boot-grace-seconds=0")

    def holders():
        return sorted([claim["id"] for claim in device["claims"]] for device in node.status()["devices"])

    until(holders, equals=[[], reply["ids"]])
    catch_up(node)
    assert leads_to(reply["devices"][0]["host_path"]) == held
    other = node.kubelet.admit("other", "devic.es/vgpu")
    assert leads_to(other["devices"][0]["host_path"]) != held
    assert node.kubelet.healthy("devic.es/vgpu") == {*reply["ids"], *other["ids"]}
