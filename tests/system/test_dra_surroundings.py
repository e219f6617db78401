"""--api dra beside other releases of Kubernetes, other drivers and other distributions."""

from tests.support.dra import THING
from tests.support.node import matching, paths
from tests.support.waiting import until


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


def test_on_containerd_1_nothing_is_published_until_it_is_upgraded_and_claims_go_on(rig, node):
    rig.api.runtime_version = "containerd://1.7.27-k3s1"
    first, _ = rig.start(THING, "--assume-cdi", devices=2)
    assert not rig.warnings()
    rig.allocate("a", first)
    node.kill()

    rig.start(THING, devices=0)
    assert "containerd 1.7.27-k3s1 has CDI off" in rig.warnings()
    node.logs("--assume-cdi")
    assert not any(resource["registered"] for resource in node.status()["resources"])
    rig.prepare("a")
    assert list(rig.nodes("a")) == ["/dev/thing0"]
    assert not rig.api.devices()

    rig.api.runtime_version = "containerd://2.0.0"
    rig.api.wipe()
    rig.offered(2)
    until(lambda: not rig.warnings())


def test_requests_of_extended_resources_under_other_names_keep_their_devices_apart(rig, node):
    node.mknod("/dev/thing1", 60, 8)
    thing = {"name": "thing", "groups": [{"paths": [{"path": "/dev/thing*", "mountPath": "/dev/it"}]}]}
    rig.allocate("pod", *rig.start(thing, devices=2), requests=["a", "b"], extended=True)
    rig.prepare("pod")
    assert [rig.nodes("pod", each) for each in "ab"] == [{"/dev/it": (60, 7)}, {"/dev/it-2": (60, 8)}]


def test_a_request_that_an_init_container_is_given_alone_names_only_what_it_brings(rig, node):
    node.mknod("/dev/other")
    requests = ["container-1-request-0", "container-1-request-1"]
    devices = rig.start(paths("other", "/dev/other"), paths("thing", "/dev/thing0"), devices=2)
    rig.allocate("pod", *sorted(devices, key=lambda each: each["name"]), requests=requests, extended=True)
    rig.prepare("pod")
    env = rig.edits("pod")[requests[0]]["env"]
    assert (env["DEVICES_OTHER"], env["DEVICES_REQUEST_CONTAINER_1_REQUEST_0"]) == ("/dev/other", "/dev/other")
    assert not any("THING" in key for key in env)


def test_the_longest_domain_can_listen_below_a_long_kubelet_root(rig, node):
    root = node.dir / "as-long-as-that-of-microk8s-is"
    root.symlink_to(node.kubelet.root)
    rig.start(THING, "--domain", "d" * 55, "--kubelet-root", root, devices=2)
    assert not rig.socket.name.startswith("d" * 9)
    rig.socket.unlink()
    rig.register()


def test_a_pci_device_has_the_standard_attributes_and_a_usb_device_no_address(rig, node):
    node.drm(node.pci("0000:03:00.0", "8086:56a5", numa_node=1), 0)
    node.plug("1-2", "10c4:ea60", 2, 0)
    offered = rig.start(paths("gpu", "/dev/dri/renderD*"), matching("stick", subsystem="tty"), devices=2)
    gpu, stick = (each["attributes"] for each in sorted(offered, key=lambda each: each["name"]))
    assert {name: value for name, value in gpu.items() if "/" in name} == {
        "resource.kubernetes.io/pcieRoot": {"string": "pci0000:00"},
        "resource.kubernetes.io/pciBusID": {"string": "0000:03:00.0"},
        "resource.kubernetes.io/numaNode": {"int": 1},
    }
    assert not any("pci" in name for name in stick)
