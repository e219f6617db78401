"""/hardware. Anybody who reaches the port can ask for it, so it runs no probe, and guesses what one would say."""

import re
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from ...host.root import HostRoot
from ...host.udev import Records
from ...matching.auto import is_refused
from ...matching.identity import usb_of
from ...matching.matching import find_all
from ...model.device import Device, Family
from ...model.facts import Facts
from ...model.text import in_utf8
from ..reads import TimedReads
from .advice import advise
from .listing import Listing
from .look import catalogue, look

# How long a part of the host that hangs holds up the answer.
_PATIENCE = 2
_CODEC = re.compile("dec|enc|vpu|rpivid|cedrus", re.I)
_IMAGE_PROCESSOR = re.compile("isp|rga", re.I)


class Route:
    def __init__(self, host_root: str, families: Callable[[], Sequence[Family]]) -> None:
        """`families` gives those of the latest survey."""
        self._host_root, self._families = host_root, families
        # Kept, so that a read that hangs costs one thread, however many ask.
        self._reads = TimedReads(patience=_PATIENCE)

    def body(self) -> bytes:
        """It blocks, and takes one call at a time."""
        self._reads.begin(afresh=True)
        facts, uses = look(HostRoot(self._host_root), self._reads)
        self._reads.forget_unasked()
        families = [family for family in self._families() if not family.retired]
        devices = ((family.resource.preset, device) for family in families for device in family.devices)
        refused = {(preset, device.label) for preset, device in devices if is_refused(device)}
        results, _ = find_all(list(catalogue().values()), facts, (), "")
        fits = {}
        for preset, found in zip(catalogue(), results, strict=True):
            unrefused = (device for device in found.devices if (preset, device.label) not in refused)
            fits[preset] = [device for device in unrefused if _is_likely(preset, device)]
        listing = advise(facts, uses, fits, families)
        return msgspec.json.encode(in_utf8(replace(listing, links=self._links(listing, facts))))

    def _links(self, listing: Listing, facts: Facts) -> dict[str, tuple[str, ...]]:
        """`adopt` needs them to tell which hardware a path such as /dev/serial/by-id/NAME means."""
        records = Records(HostRoot(self._host_root))
        listed = {path for item in listing.hardware for path in item.nodes}
        entries = (entry for entry in (*facts.nodes, *facts.usb) if entry.is_device and entry.resolved in listed)
        return {entry.resolved: links for entry in entries if (links := records.links(entry))}


def _is_likely(preset: str, device: Device) -> bool:
    """Returns whether the preset would offer what it has found."""
    if device.withheld:
        return False
    if preset == "dri":
        has_render_node = any(entry.name.startswith("renderD") for entry in device.entries)
        return has_render_node and device.attributes.get("vendor") in ("8086", "1002")
    if preset not in ("video", "v4l2-codec"):
        return True
    if usb_of(device.entries[0]):
        return preset == "video"
    names = " ".join(entry.chain[0].attributes.get("name", "") for entry in device.entries)
    if _CODEC.search(names):
        return preset == "v4l2-codec"
    return preset == "video" and not _IMAGE_PROCESSOR.search(names)
