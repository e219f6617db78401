"""The codecs that VA-API offers on a render node, from vainfo."""

import re

from ..host.root import HostRoot
from ..model.device import Device
from ..model.spec import Probe
from . import Active, NoRoomError, ProbeError
from .process import output_of

# Recent Intel GPUs encode only through the low-power entry point.
_ACTIONS = {"VLD": "decode", "EncSlice": "encode", "EncSliceLP": "encode", "EncPicture": "encode"}
_ROW = re.compile(r"\s*(VAProfile\w+)\s*[:/]\s*VAEntrypoint(\w+)\s*", re.ASCII)
_PROFILES = (
    "MPEG2Simple MPEG2Main MPEG4Simple MPEG4AdvancedSimple MPEG4Main H263Baseline JPEGBaseline "
    "H264Baseline H264ConstrainedBaseline H264Main H264High H264High10 H264High422 H264MultiviewHigh H264StereoHigh "
    "VC1Simple VC1Main VC1Advanced VP8Version0_3 VP9Profile0 VP9Profile1 VP9Profile2 VP9Profile3 "
    "HEVCMain HEVCMain10 HEVCMain12 HEVCMain422_10 HEVCMain422_12 HEVCMain444 HEVCMain444_10 HEVCMain444_12 "
    "HEVCSccMain HEVCSccMain10 HEVCSccMain444 HEVCSccMain444_10 "
    "AV1Profile0 AV1Profile1 AV1Profile2 VVCMain10 VVCMultilayerMain10"
)
KNOWN = ("vaapi", *(f"VAProfile{name}{end}" for name in _PROFILES.split() for end in ("", "-decode", "-encode")))
_OTHER_DRIVER = (
    "the agent's image has no VA driver that works with this GPU; build the image with the driver that your "
    "workloads use, and check that the host has the GPU's firmware"
)
# By what vainfo says. The first that fits counts.
_REMEDIES = {
    "cannot run vainfo": "use the full image, which has vainfo and the VA drivers, or install them beside the binary",
    "vainfo timed out": "the GPU's driver may be hung; look in the kernel's log, then reset the GPU or reboot",
    "Failed to open": "the agent may not open the render node; run it privileged, with the host's /dev mounted",
    "Failed to a DRM display": "this node is not a GPU's render node; check the resource's paths",
    "init failed": "the VA driver cannot start this GPU; look in the kernel's log for a hang or missing firmware, "
    "and if the GPU is newer than the driver, build the agent's image on a newer base",
    "killed by signal": "the VA driver crashed; look in the kernel's log, or build the agent's image on a newer base",
}


def parse(output: str) -> set[str]:
    found = set()
    for row in filter(None, map(_ROW.fullmatch, output.splitlines())):
        if row[1] != "VAProfileNone" and row[2] in _ACTIONS:
            found |= {"vaapi", row[1], f"{row[1]}-{_ACTIONS[row[2]]}"}
    return found


async def run(spec: Probe, device: Device, root: str) -> set[str]:
    found: set[str] = set()
    errors = []
    for path in dict.fromkeys(entry.resolved for entry in device.entries if entry.name.startswith("renderD")):
        try:
            # vainfo ignores --device without --display drm, and takes the first node that opens.
            found |= parse(await output_of(["vainfo", "--display", "drm", "--device", HostRoot(root).local(path)]))
        except NoRoomError:
            raise
        except ProbeError as error:
            errors.append(str(error))
    if errors and not found:
        raise ProbeError(errors[0], remedy=remedy_for(errors[0]))
    return found


def remedy_for(error: str) -> str:
    return next((remedy for words, remedy in _REMEDIES.items() if words in error), _OTHER_DRIVER)


PROBE = Active(run, KNOWN, others="", every=600)
