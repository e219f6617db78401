"""The codecs that VA-API offers on a render node, from vainfo."""

import re

from ..host.root import HostRoot
from ..model.device import Device
from ..model.spec import Probe
from . import ProbeError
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
        except ProbeError as error:
            errors.append(error)
    if errors and not found:
        raise errors[0]
    return found
