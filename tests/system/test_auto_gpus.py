"""The names that `auto` gives a GPU, and its one health under them all."""

import pytest

from tests.support.node import matching
from tests.support.presets import by_resource
from tests.support.waiting import until

EVERY_SECOND = {"name": "dri", "probes": [{"name": "vaapi", "every": 1}]}


def add_radeon(node):
    node.vainfo(128, "H264High:VLD")
    node.drm(node.pci("0000:03:00.0", "1002:1681", driver="amdgpu"), 0)
    node.kfd(128)


@pytest.mark.parametrize(
    ("entry", "names"),
    [
        ({"name": "dri"}, {"dri", "amd-compute", "gpu"}),
        ({"name": "mine", "preset": "dri"}, {"mine", "dri", "amd-compute", "gpu"}),
        (matching("mine", subsystem="drm"), {"mine"}),
        ({"name": "dri", "count": 1}, {"dri"}),
        ({"name": "gpu", "count": 1}, {"dri", "amd-compute"}),
        ({"name": "mine", "preset": "dri", "exclude": {"vendor": "1002"}}, set()),
    ],
)
def test_a_gpu_has_each_name_that_fits_unless_one_has_it_for_a_single_holder(node, entry, names):
    add_radeon(node)
    status = node.discover("--preset=auto", entry)
    assert (by_resource(status).keys(), status["warnings"]) == (names, [])


def test_a_vendors_name_has_only_its_gpus(node):
    add_radeon(node)
    node.vainfo(129, "H264High:VLD")
    node.drm(node.pci("0000:00:02.0", "8086:46d1", driver="i915"), 1)
    node.vainfo(130, script="exit 1")
    node.drm(node.sysfs("/sys/devices/platform/mali", "bus/platform", driver="panfrost"), 2)
    node.start("--preset=auto")
    node.offers(**{"gpu": 30, "gpu-intel": 10, "gpu-amd": 10, "gpu-arm": 10, "dri-intel": 10, "dri-amd": 10})
    for name, path in {"dri-intel": 129, "dri-amd": 128, "gpu-arm": 130}.items():
        variables = node.kubelet.admit(name, f"devic.es/{name}")["envs"]
        assert variables[f"DEVICE_{name[:3].upper()}_PATH"] == f"/dev/dri/renderD{path}"


def test_gpu_passes_over_whatever_else_has_a_render_node(node):
    for number, features in enumerate(("0100", "1100")):
        display = node.pci(f"0000:00:0{number}.0", "1af4:1050", driver="virtio-pci")
        node.sysfs(f"{display}/virtio{number + 3}", "bus/virtio", driver="virtio_gpu", features=features)
        node.drm(display, number)
    node.drm(node.pci("0000:00:0f.0", "15ad:0405", driver="vmwgfx"), 2)
    others = {"vgem": None, "amdgpu_xcp_0": None, "display-subsystem": "rockchip-drm", "fdab0000.npu": "RKNPU"}
    for number, (name, driver) in enumerate(others.items(), 3):
        node.drm(node.sysfs(f"/sys/devices/platform/{name}", "bus/platform", driver=driver), number)
    status = node.discover("--preset=gpu")
    assert by_resource(status) == {"gpu": ["dri/renderD129"]}
    assert "/dev/dri/renderD128 belongs to a virtual display without 3D" in [
        skip["reason"] for skip in status["skipped"]
    ]


def test_a_gpu_that_breaks_is_unhealthy_under_each_name_until_it_works_again(node):
    def states():
        return {device["resource"][9:]: device["health"] for device in node.status()["devices"]}

    add_radeon(node)
    node.start("--preset=auto", EVERY_SECOND)
    node.offers(**{"dri": 10, "gpu": 10, "amd-compute": 4})
    node.kubelet.admit("a", "devic.es/dri")
    until(lambda: [claim for claim in node.claims() if claim["pod"]])
    node.vainfo(128, script="exit 1")
    broken = dict.fromkeys(("dri", "gpu", "amd-compute"), "Unhealthy")
    until(lambda: states() == broken)
    node.offers(**{"dri": 0, "gpu": 0, "gpu-amd": 0, "amd-compute": 0})
    node.kill()
    node.start("--preset=auto", EVERY_SECOND)

    def is_broken_and_never_offered():
        assert not [device for device in node.status()["devices"] if device["free"]]
        return states() == broken

    until(is_broken_and_never_offered)
    node.vainfo(128, "H264High:VLD")
    node.offers(**{"dri": 9, "gpu": 10, "amd-compute": 4})
