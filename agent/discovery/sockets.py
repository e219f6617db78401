"""A USB 3 socket is two ports, on two buses of one controller. Their numbers often differ."""

from ..host.root import HostRoot
from ..model.facts import Entry


def peer_of(root: HostRoot, entry: Entry) -> str | None:
    """Returns the number of the socket's other port, such as 3 or, behind a hub, 3.1, or None if it has only one."""
    assert entry.hardware
    hub_path, _, name = entry.hardware.path.rpartition("/")
    hub, own = hub_path.rpartition("/")[2], name.partition("-")[2]
    interface = f"{hub.removeprefix('usb')}-0" if hub.startswith("usb") else hub
    port = f"{hub}-port{own.rpartition('.')[2]}"
    if port not in root.names(f"{hub_path}/{interface}:1.0"):
        # As the kernel pairs them where the firmware does not say.
        return own
    if not (link := root.readlink(f"{hub_path}/{interface}:1.0/{port}/peer")):
        return None
    peer_hub, _, number = link.rpartition("/")[2].rpartition("-port")
    return number if peer_hub.startswith("usb") else f"{peer_hub.partition('-')[2]}.{number}"
