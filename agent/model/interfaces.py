"""Hardware that has no device file: network interfaces, such as a CAN adapter's, and Bluetooth adapters.

Each is an entry of the kind `interface`, whose path is its link in /sys/class. A container is told only its name.
"""

from .facts import Entry, Facts

INTERFACE_SUBSYSTEMS = ("net", "bluetooth")
INTERFACE_FOLDERS = tuple(f"/sys/class/{subsystem}/" for subsystem in INTERFACE_SUBSYSTEMS)
# The attributes by which a driver numbers an adapter's ports.
PORT_NUMBERS = ("dev_port", "dev_id")


def channel_of(entry: Entry, facts: Facts) -> str:
    """Returns which of its adapter's interfaces it is. Names will not do: they follow the order of plugging in."""
    alike = on_same_port(entry, facts)
    # Where a driver does not number its ports, it still makes them in one order.
    alike.sort(key=lambda link: (index_of(link).zfill(10), link.path))
    position = [link.path for link in alike].index(entry.path)
    return f"{port_of(entry)[1]}:{position}"


def on_same_port(entry: Entry, facts: Facts) -> list[Entry]:
    """Returns the interfaces that the driver's numbers do not tell from this one, and this one."""
    return [link for link in facts.nodes if link.kind == "interface" and port_of(link) == port_of(entry)]


def index_of(entry: Entry) -> str:
    """Returns the kernel's number for a network interface."""
    return entry.chain[0].attributes.get("ifindex", "")


def is_virtual(entry: Entry) -> bool:
    """It has no adapter, and goes by its name."""
    return entry.chain[0].path.startswith("/sys/devices/virtual/")


def port_of(entry: Entry) -> tuple[str, str]:
    """Returns the adapter's folder of interfaces, and the numbers that its driver gives this one."""
    own = entry.chain[0]
    numbers = (entry.inherited("bInterfaceNumber"), *map(own.attributes.get, PORT_NUMBERS))
    return own.path.rpartition("/")[0], ":".join(number or "" for number in numbers)
