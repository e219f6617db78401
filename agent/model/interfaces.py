"""Hardware that has no device file: network interfaces, such as a CAN adapter's, and Bluetooth adapters.

Each is an entry of the kind `interface`, whose path is its link in /sys/class. A container is told only its name.
"""

from .facts import Entry, Facts

INTERFACE_SUBSYSTEMS = ("net", "bluetooth")
INTERFACE_FOLDERS = tuple(f"/sys/class/{subsystem}/" for subsystem in INTERFACE_SUBSYSTEMS)


def channel_of(entry: Entry, facts: Facts) -> str:
    """Returns which of its adapter's interfaces it is. Names will not do: they follow the order of plugging in."""
    alike = [link for link in facts.nodes if link.kind == "interface" and _port(link) == _port(entry)]
    # Where a driver does not number its ports, it still makes them in one order.
    alike.sort(key=lambda link: (index_of(link).zfill(10), link.path))
    position = [link.path for link in alike].index(entry.path)
    return f"{_port(entry)[1]}:{position}"


def index_of(entry: Entry) -> str:
    """Returns the kernel's number for a network interface."""
    return entry.chain[0].attributes.get("ifindex", "")


def is_virtual(entry: Entry) -> bool:
    """It has no adapter, and goes by its name."""
    return entry.chain[0].path.startswith("/sys/devices/virtual/")


def _port(entry: Entry) -> tuple[str, str]:
    own = entry.chain[0]
    numbers = (entry.inherited("bInterfaceNumber"), own.attributes.get("dev_port"), own.attributes.get("dev_id"))
    return own.path.rpartition("/")[0], ":".join(number or "" for number in numbers)
