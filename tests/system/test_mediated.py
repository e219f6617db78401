"""The holders of mediated devices, such as virtual GPUs."""

from tests.support.container import MARKER, catch_up, leads_to
from tests.support.mediated import FIRST, SECOND, card_with
from tests.support.node import matching
from tests.support.waiting import until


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
