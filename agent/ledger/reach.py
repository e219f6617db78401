"""What the paths in a holder's reply lead to. A container keeps the device numbers that they had when it started."""

from collections.abc import Collection
from typing import Literal

from ..matching.groups.match import META, RAW_USB, role_by_name
from ..model.facts import Entry
from ..model.interfaces import INTERFACE_FOLDERS
from .claim import Claim
from .locate import OnDevice
from .trace import parse_link

# These come with a device, and most programs never open them. A raw USB node has another number after every replug.
_INCIDENTAL = (RAW_USB, "card", "media")
_REAL = ("/dev/", *INTERFACE_FOLDERS)
_IDENTITY = ("vendor", "product", "serial")


def needed(paths: Collection[str]) -> list[str]:
    """Those of a holder's host paths that its program cannot do without."""
    # A camera's sub-device is often on another bus than the camera.
    roles = {path: _role(path) for path in sorted(paths) if not path.startswith("/dev/v4l-subdev")}
    return [path for path, role in roles.items() if role not in _INCIDENTAL and not role.endswith(META)] or sorted(
        paths
    )


def astray(claim: Claim) -> Literal["gone", "passed"] | None:
    """A link follows its device. A real path may be gone while the device is there, or have passed to another."""
    granted, trail = claim.granted, claim.trail
    # A device of `paths` is whatever its path leads to.
    if not trail or claim.leases or not (granted.seed or "").startswith("match:"):
        return None
    if isinstance(claim.place, OnDevice) and _has_left_its_bus(claim):
        return "gone"
    real = [path for path in needed(granted.paths) if path.startswith(_REAL) and not parse_link(path, "")]
    entries = {entry.path: entry for entry in trail.entries}
    if any(_is_anothers(entries[path], claim) for path in real if path in entries):
        return "passed"
    return "gone" if isinstance(claim.place, OnDevice) and any(path not in entries for path in real) else None


def _has_left_its_bus(claim: Claim) -> bool:
    """Under wholeBus a holder has one bus, and its device can come back on the socket's other."""
    bus = [node.host_path for node in claim.devices[0].extras if node.placeholder]
    folder = bus[0].rpartition("/")[0] if bus else None
    given = {path for path in claim.granted.paths if path.rpartition("/")[0] == folder}
    return bool(given) and given.isdisjoint(bus)


def _is_anothers(entry: Entry, claim: Claim) -> bool:
    if not entry.hardware:
        return False
    if isinstance(claim.place, OnDevice):
        # Twins differ only in their ports.
        return entry.description["port"] != claim.devices[0].attributes.get("port")
    had = claim.granted.attributes
    known = (key for key in _IDENTITY if key not in entry.hardware.unreadable)
    return "vendor" in had and any(entry.description.get(key) != had.get(key) for key in known)


def _role(path: str) -> str:
    link = parse_link(path, "")
    return link.role if link else role_by_name(path.rpartition("/")[2])
