"""The grants of releases up to 0.2.0 under `wholeBus`, whose containers have a device file for each address of a bus.

No new grant is of this kind. Those that are stored keep their files and their fence until their pods end.
"""

from collections.abc import Iterable

from ..matching.groups.match import USB_MAJOR
from ..model.device import Node
from ..model.facts import Entry
from .grant import Grant
from .plan import DeviceFile, Holding, Plan


def minors_of(grant: Grant) -> range:
    """Those of the addresses 1 to 127 of its bus."""
    first = (int(grant.bus.rpartition("/")[2]) - 1) * 128
    return range(first, first + 127)


def add_bus(plan: Plan, holding: Holding) -> None:
    """The files stay while a Coral is away to load its firmware, as a container may start then."""
    prefix = holding.grant.bus
    if not prefix:
        return
    entries = holding.location.files.values() if holding.location else ()
    like = next((entry for entry in entries if entry.major == USB_MAJOR), None) or plan.on_disk.get(f"{prefix}-001")
    # The runtime copies the mode and the group to the device file in the container.
    mode, gid = (like.mode, like.gid) if isinstance(like, Entry | DeviceFile) else (0o664, 0)
    plan.add_root(prefix.rpartition("/")[0], holding.grant.resource)
    for address, minor in enumerate(minors_of(holding.grant), 1):
        plan.add(f"{prefix}-{address:03}", DeviceFile(USB_MAJOR, minor, mode, gid))


def other_addresses(grant: Grant, entries: Iterable[Entry]) -> list[Node]:
    """For a CDI spec: the rest of the bus, beside the grant's own device files."""
    own = next((entry for entry in entries if entry.major == USB_MAJOR), None)
    if not grant.bus or not own:
        return []
    folder = f"/dev/bus/usb/{grant.bus.rpartition('/')[2]}"
    permissions = grant.config.groups[0].permissions if grant.config else "mrw"
    paths = {minor: f"{folder}/{address:03}" for address, minor in enumerate(minors_of(grant), 1) if minor != own.minor}
    others = (Entry(path, path, "char", USB_MAJOR, minor, own.mode, own.gid) for minor, path in paths.items())
    return [Node(entry, entry.path, permissions) for entry in others]
