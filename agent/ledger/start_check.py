"""Whether the reply that a pod was given still leads to its device. The kubelet reuses it at each restart.

A link follows its device, but a real path may be gone while the device is there, or have passed to another.

`waitForDevice` and `realPaths` have the kubelet ask before each start, for replies that have no gate. CRI-O leaves out
a path that is missing, and in a user namespace runc binds the container's path from the host in place of making a
device file. See CRI-O's internal/factory/container/device_linux.go and runc's libcontainer/rootfs_linux.go.
"""

from typing import Literal

from ..grants.grant import Grant, GrantedFile
from ..grants.portable.names import default_card, is_opened_by_name
from ..grants.whole_bus import minors_of
from ..matching.groups.match import META, RAW_USB, USB_MAJOR, role_by_name
from .admission import Refused
from .book import Book
from .claim import Claim

MOVED = "but its device is now"
# These come with a device, and most programs never open them. A raw USB file has another number after every replug,
# and a camera's sub-device is often on another bus than the camera.
_INCIDENTAL = (RAW_USB, "card", "media", "vl_subdev")


def check_start(book: Book, name: str, id: str) -> None:
    """Raises Refused. The kubelet shows the text in the pod's events, and tries again."""
    claim = book.claims.get((name, id))
    is_there = claim.present if claim else book.devices.by_id(name, id) is not None
    if not is_there:
        last = claim.last_seen.device if claim and claim.last_seen else book.departed(id)
        what = last.title if last else f"device {id}"
        raise Refused(f"{name}: {what} is unplugged, or the config no longer finds it")
    if claim and claim.location and _is_outdated(claim):
        given = ", ".join(sorted(file.path for file in claim.grant.files))
        now = claim.devices[0].title if claim.devices else ", ".join(entry.path for entry in claim.location.entries)
        raise Refused(f"{name}: the pod was given {given}, {MOVED} {now}; replace the pod")


def needs_new_pod(book: Book, claim: Claim) -> bool:
    """Whether its container cannot use the device that is there, however often it starts."""
    return (book.family.resource.checks_starts and _is_outdated(claim)) or _lacks_the_kernels_name(claim)


def needed(grant: Grant) -> list[GrantedFile]:
    """The files that its program cannot do without."""
    roles = {file: file.role or role_by_name(file.path.rpartition("/")[2]) for file in grant.files}
    essential = [file for file, role in roles.items() if role not in _INCIDENTAL and not role.endswith(META)]
    return sorted(essential or grant.files, key=lambda file: file.path)


def astray(claim: Claim) -> Literal["gone", "passed"] | None:
    """What has become of a real path that its program needs."""
    grant, location = claim.grant, claim.location
    # A device of `paths` is whatever its path leads to.
    if not location or grant.live or not grant.names_hardware:
        return None
    wrong = [file.path for file in needed(grant) if _is_wrong(file, claim)]
    if any(path in location.at_real_paths for path in wrong):
        return "passed"
    return "gone" if claim.present and (wrong or _has_left_its_bus(claim)) else None


def _is_wrong(file: GrantedFile, claim: Claim) -> bool:
    own = claim.location.files.get(file.path) if claim.location else None
    if own and own.kind == "interface":
        # A pod goes by its name. One that is in a pod has another path than on the host.
        return own.name != file.path.rpartition("/")[2]
    return file.kind == "real" and (own is None or own.path != file.path)


def _has_left_its_bus(claim: Claim) -> bool:
    """A holder of a whole bus lacks the socket's other bus, on which its device can come back."""
    if not claim.grant.bus or not claim.location:
        return False
    minors = minors_of(claim.grant)
    return any(entry.major == USB_MAJOR and entry.minor not in minors for entry in claim.location.entries)


def _is_outdated(claim: Claim) -> bool:
    """Whether its device is there, and the paths in its reply do not lead to it."""
    if not claim.present or not claim.location or claim.grant.live:
        return False
    if any(_is_wrong(file, claim) for file in claim.grant.files):
        return True
    # NVIDIA's device files can change places at a boot.
    return claim.slot is not None and claim.location.reach.isdisjoint(claim.devices[0].marks)


def _lacks_the_kernels_name(claim: Claim) -> bool:
    """Whether the programs of a portable container now look for a name that its reply lacks."""
    grant, location, portable = claim.grant, claim.location, claim.grant.portable
    if not portable or not location or not claim.present:
        return False
    if grant.live or grant.sound:
        is_default_card = portable.card is not None and portable.card[0] == claim.id and not grant.is_live_all
        card = default_card(location.device) if location.device and is_default_card else ""
        return bool(card) and portable.card != (claim.id, card)
    if not portable.copies or grant.bus:
        return False
    given = {(file.path, file.source) for file in portable.given}
    for file in needed(grant):
        entry = location.files.get(file.path)
        if entry and entry.is_device and is_opened_by_name(entry) and (entry.resolved, file.path) not in given:
            return True
    return False
