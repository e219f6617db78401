"""Who made a GPU, since a pod's image and settings often suit only one vendor's."""

from ..model.device import Device, ProbeResult
from ..model.facts import Facts
from . import Passive

_BY_PCI_ID = {"8086": "intel", "1002": "amd", "10de": "nvidia"}
# A board's GPU has no ids.
_BY_DRIVER = {
    **dict.fromkeys(("lima", "panfrost", "panthor"), "arm"),
    **dict.fromkeys(("v3d", "vc4-drm"), "broadcom"),
    **dict.fromkeys(("adreno", "msm", "msm_dpu", "msm-mdss", "msm_mdp", "mdp4"), "qualcomm"),
}


def inspect(device: Device, facts: Facts) -> ProbeResult:
    vendors = set()
    for seen in (entry.description for entry in device.entries):
        if vendor := _BY_PCI_ID.get(seen.get("vendor", "")) or _BY_DRIVER.get(seen.get("driver", "")):
            vendors.add(vendor)
    return ProbeResult("vendor", "ok", frozenset(vendors))


PROBE = Passive(inspect, tuple(dict.fromkeys([*_BY_PCI_ID.values(), *_BY_DRIVER.values()])), others="")
