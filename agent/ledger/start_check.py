"""Whether a container may start with the reply that its pod was given. For `waitForDevice` and `realPaths`.

The kubelet reuses a pod's first reply at each restart. CRI-O leaves out a path of it that is missing, and a real path
may have passed to another device meanwhile.

In a user namespace, runc binds the container's path from the host in place of making a node. The sources for these
are CRI-O's internal/factory/container/device_linux.go and runc's libcontainer/rootfs_linux.go.
"""

from .admission import Refused
from .book import Book
from .claim import Claim
from .locate import OnDevice

MOVED = "but its device is now"


def check_start(book: Book, name: str, id: str) -> None:
    """Raises Refused. The kubelet shows the text in the pod's events, and tries again."""
    claim = book.claims.get((name, id))
    if not book.locate(name, id) and not (claim and claim.present and _is_same_hardware(claim)):
        last = claim.past.device if claim and claim.past else book.last_seen(id)
        what = last.title if last else f"device {id}"
        raise Refused(f"{name}: {what} is unplugged, or the config no longer finds it")
    if claim and is_outdated(claim):
        given = ", ".join(sorted(claim.granted.paths))
        raise Refused(f"{name}: the pod was given {given}, {MOVED} {claim.devices[0].title}; replace the pod")


def is_outdated(claim: Claim) -> bool:
    """Whether its device is there, and the paths in its reply do not lead to it. Only a new pod mends that."""
    if not isinstance(claim.place, OnDevice) or not claim.trail or claim.leases:
        return False
    return not claim.trail.present or claim.trail.reach.isdisjoint(claim.devices[0].marks)


def needs_new_pod(book: Book, claim: Claim) -> bool:
    """Whether its container cannot use the device that is there, however often it starts."""
    if book.family.resource.checks_starts and is_outdated(claim):
        return True
    if not claim.granted.kits:
        return False
    from ..grants.portable.plan import is_renamed

    return is_renamed(claim)


def _is_same_hardware(stray: Claim) -> bool:
    """A link follows its device, and a `paths` device is its path. A match's real path may lead to any device."""
    last = stray.past.device if stray.past else None
    if not last or not last.seed.startswith("match:") or (stray.trail and stray.trail.beyond):
        return True
    return any(device.seed == last.seed or device.attributes == last.attributes for device in stray.devices)
