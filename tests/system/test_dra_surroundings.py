"""--api dra beside other releases of Kubernetes, other drivers and other distributions."""

from tests.support.node import paths
from tests.support.waiting import until
from tests.system.test_dra import THING, rig

__all__ = ["rig"]


def test_slices_sort_by_name_into_the_order_of_their_devices(rig, node):
    def in_order():
        slices = [each for _, each in sorted(rig.api.slices.items())]
        return [device["attributes"]["path"]["string"] for each in slices for device in each["spec"]["devices"]]

    packed = paths("thing", "/dev/thing*", count=700, placement="pack")
    rig.start(packed, devices=700)
    node.mknod("/dev/thing1")
    rig.offered(1400)
    assert len(rig.api.slices) > 10
    assert in_order() == ["/dev/thing0"] * 700 + ["/dev/thing1"] * 700

    # As an earlier release named them.
    node.kill()
    for number, name in enumerate(list(rig.api.slices)):
        old = rig.api.slices[f"n1-devic.es-{number}"] = rig.api.slices.pop(name)
        old["metadata"]["name"] = f"n1-devic.es-{number}"
    node.mknod("/dev/thing2")
    rig.start(packed)
    until(lambda: not any(name.startswith("n1-") for name in list(rig.api.slices)))
    assert in_order() == ["/dev/thing0"] * 700 + ["/dev/thing1"] * 700 + ["/dev/thing2"] * 700


def test_a_kubelet_that_hangs_when_idle_is_warned_of_until_it_is_upgraded(rig, node):
    rig.api.kubelet_version = "v1.34.1+k3s1"
    rig.start(THING, devices=2)
    assert "kubelet v1.34.1+k3s1 stops calling a DRA driver" in rig.warnings()
    rig.api.kubelet_version = "v1.34.10"
    rig.api.wipe()
    until(lambda: not rig.warnings())


def test_requests_of_extended_resources_under_other_names_keep_their_devices_apart(rig, node):
    node.mknod("/dev/thing1", 60, 8)
    thing = {"name": "thing", "groups": [{"paths": [{"path": "/dev/thing*", "mountPath": "/dev/it"}]}]}
    rig.allocate("pod", *rig.start(thing, devices=2), requests=["a", "b"], extended=True)
    rig.prepare("pod")
    assert [rig.nodes("pod", each) for each in "ab"] == [{"/dev/it": (60, 7)}, {"/dev/it-2": (60, 8)}]
