"""Real DRM nodes and the real vainfo. The test VA driver serves vgem; virtio-gpu has no VA driver."""

import pytest

from tests.guest.rig.waiting import PROBE_SECONDS, until

NODES = ["/dev/dri/card0", "/dev/dri/renderD128"]


def test_codec_names_come_and_go_with_the_gpu(agent, hardware):
    hardware.load("vgem")
    id = agent.offers("dri-VAProfileH264High-encode", seconds=PROBE_SECONDS)[0]
    agent.offers("dri-VAProfileHEVCMain10-decode")
    assert not agent.healthy("dri-VAProfileHEVCMain10-encode")
    assert agent.nodes("dri") == [NODES]
    assert agent.leads_to(agent.admit("dri-VAProfileH264High-encode", id)) == {node: node for node in NODES}

    hardware.unload("vgem")
    agent.offers("dri", 0)
    until(
        lambda: [name for name, ids in agent.lists().items() if "VAProfile" in name and "Healthy" in ids.values()],
        equals=[],
    )


@pytest.mark.parametrize("agent", ["presets"], indirect=True)
def test_a_pci_gpu_without_a_va_driver_has_pci_names_only(agent, hardware):
    hardware.load("virtio_gpu")
    agent.offers("virtio-gpu-pci-1af4-1050", 1, seconds=PROBE_SECONDS)
    assert agent.nodes("virtio-gpu") == [NODES]
    until(lambda: "virtio_gpu_drv_video.so" in agent.skipped("dri"), seconds=PROBE_SECONDS)
    assert not agent.healthy("dri")
