"""The codecs that VA-API offers on a render node, from vainfo."""

import asyncio
import re
from contextlib import suppress
from functools import partial

from ..host import wedges
from ..host.root import HostRoot
from ..model.device import Device
from ..model.facts import Entry
from ..model.spec import Probe
from . import Active, Findings, ProbeError, huc
from .blocking import alone
from .process import output_of

# Recent Intel GPUs encode only through the low-power entry point.
_ACTIONS = {"VLD": "decode", "EncSlice": "encode", "EncSliceLP": "encode", "EncPicture": "encode"}
_ROW = re.compile(r"\s*(VAProfile\w+)\s*[:/]\s*VAEntrypoint(\w+)\s*", re.ASCII)
_RATE_CONTROL = re.compile(r"\bVA_RC_(\w+)", re.ASCII)
_PROFILES = (
    "MPEG2Simple MPEG2Main MPEG4Simple MPEG4AdvancedSimple MPEG4Main H263Baseline JPEGBaseline "
    "H264Baseline H264ConstrainedBaseline H264Main H264High H264High10 H264High422 H264MultiviewHigh H264StereoHigh "
    "VC1Simple VC1Main VC1Advanced VP8Version0_3 VP9Profile0 VP9Profile1 VP9Profile2 VP9Profile3 "
    "HEVCMain HEVCMain10 HEVCMain12 HEVCMain422_10 HEVCMain422_12 HEVCMain444 HEVCMain444_10 HEVCMain444_12 "
    "HEVCSccMain HEVCSccMain10 HEVCSccMain444 HEVCSccMain444_10 "
    "AV1Profile0 AV1Profile1 AV1Profile2 VVCMain10 VVCMultilayerMain10"
)
_ENDS = ("", "-decode", "-encode", "-encode-cqp")
KNOWN = ("vaapi", *(f"VAProfile{name}{end}" for name in _PROFILES.split() for end in _ENDS))
_OTHER_DRIVER = (
    "the agent's image has no VA driver that works with this GPU; build the image with the driver that your "
    "workloads use, and check that the host has the GPU's firmware"
)
# By what vainfo says. The first that fits counts.
_REMEDIES = {
    wedges.WEDGED: wedges.REMEDY,
    "cannot run vainfo": "use the full image, which has vainfo and the VA drivers, or install them beside the binary",
    "vainfo timed out": "the GPU's driver may be hung; look in the kernel's log, then reset the GPU or reboot",
    "Failed to open": "the agent may not open the render node; run it privileged, with the host's /dev mounted",
    "Failed to a DRM display": "this node is not a GPU's render node; check the resource's paths",
    "init failed": "the VA driver cannot start this GPU; look in the kernel's log for a hang or missing firmware, "
    "and if the GPU is newer than the driver, build the agent's image on a newer base",
    "killed by signal": "the VA driver crashed; look in the kernel's log, or build the agent's image on a newer base",
}


def parse(output: str) -> set[str]:
    """The output is that of vainfo, with or without -a."""
    found = set()
    for profile, entry_point, rate_controls in _rows(output):
        if profile == "VAProfileNone" or entry_point not in _ACTIONS:
            continue
        action = _ACTIONS[entry_point]
        # Transcoders ask for a bitrate. JPEG has none, and a driver that names no rate control gets the benefit.
        if entry_point.startswith("EncSlice") and rate_controls and not rate_controls & {"CBR", "VBR"}:
            action = "encode-cqp"
        found |= {"vaapi", profile, f"{profile}-{action}"}
    return found - _outdone(found)


def _rows(output: str) -> list[tuple[str, str, set[str]]]:
    """Returns each profile and entry point, with the rate controls that are listed below it."""
    rows: list[tuple[str, str, set[str]]] = []
    below: set[str] = set()
    for line in output.splitlines():
        if row := _ROW.fullmatch(line):
            below = set()
            rows.append((row[1], row[2], below))
        elif "<unknown " in line:
            below = set()
        else:
            below.update(_RATE_CONTROL.findall(line))
    return rows


def _outdone(capabilities: set[str]) -> set[str]:
    return {f"{name}-cqp" for name in capabilities if name.endswith("-encode")}


async def run(spec: Probe, device: Device, root: str) -> Findings:
    found: set[str] = set()
    errors = []
    host = HostRoot(root)
    render_nodes = {entry.resolved: entry for entry in device.entries if entry.name.startswith("renderD")}
    for path, entry in render_nodes.items():
        if await _is_wedged(host, entry):
            errors.append(ProbeError(wedges.WEDGED))
            continue
        # vainfo ignores --device without --display drm, and takes the first device file that opens.
        command = ["vainfo", "--display", "drm", "--device", host.local(path), "-a"]
        try:
            found |= parse(await output_of(command))
        except ProbeError as error:
            errors.append(error)
    if errors and not found:
        text = str(errors[0])
        # A driver that was loaded, and could not start the GPU, says that its init failed.
        has_no_driver = "va_openDriver() returns -1" in text and "init failed" not in text
        remedy = next((remedy for words, remedy in _REMEDIES.items() if words in text), _OTHER_DRIVER)
        raise ProbeError(text, remedy=remedy, is_ours=errors[0].is_ours or has_no_driver)
    outdone = _outdone(found)
    note, remedy = huc.advice(found - outdone, device.attributes)
    return Findings(found - outdone, note=note, remedy=remedy, outdone=outdone)


async def _is_wedged(host: HostRoot, entry: Entry) -> bool:
    """vainfo submits no work, so it does not notice. A kernel that does not answer is left to vainfo's time limit."""
    if wedges.can_be_asked(entry):
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                return await alone(("wedged", entry.resolved), "a GPU query", partial(wedges.is_wedged, host, entry))
    return False


PROBE = Active(run, KNOWN, others="", every=600, program="vainfo")
