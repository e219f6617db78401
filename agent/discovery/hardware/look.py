"""One look at all of the host's hardware. It opens no device, but it blocks, so it belongs in a thread."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import filterfalse

from msgspec import Struct
from msgspec.structs import replace

from ...config import presets
from ...config.decode import Decoder
from ...config.entries import read_entries
from ...config.tree import Item
from ...host.root import HostRoot
from ...matching.identity import usb_of
from ...model.facts import Facts
from ...model.spec import Group, Match, PathSpec, Resource
from ...nvidia import devices as nvidia
from ..reads import TimedReads
from ..scan import scan

# `serial` would pool sticks that each have one use, and `nvidia-mem` is another way to offer what `nvidia` does.
_NEVER_SUGGESTED = ("serial", "nvidia-mem")
_DRIVE = dict.fromkeys(("model", "serial", "wwid"), "*")
# The first has the scan read every device file, and the others the attributes that tell hardware without ids apart.
_MATCHES = (
    Match(driver="*"),
    *(Match(subsystem=subsystem, attributes=_DRIVE) for subsystem in ("block", "scsi_*", "nvme*")),
    *(Match(subsystem=subsystem, attributes={"name": "*"}) for subsystem in ("iio", "input", "uio")),
)
_EVERYTHING = Resource(name="everything", groups=(Group(match=_MATCHES),))


class UsbUse(Struct, frozen=True):
    # Those of its interfaces.
    drivers: frozenset[str] = frozenset()
    # It has an interface of the vendor's own class that no kernel driver wants, so some program does.
    has_free_interface: bool = False


class Uses(Struct, frozen=True):
    """What the host does with its hardware, as far as the device files do not show it."""

    # By sysfs folder: the USB devices, but for hubs and for network and Bluetooth adapters.
    usb: dict[str, UsbUse] = {}
    # By name: the ports with a console on them, and those with no UART behind them.
    consoles: frozenset[str] = frozenset()
    no_uart: frozenset[str] = frozenset()


@cache
def catalogue() -> dict[str, Resource]:
    """Returns the presets that may be suggested. Of two that find the same hardware, the first is the better."""
    names = [name for name in dict.fromkeys([*presets.of_auto(), *presets.summaries()]) if name not in _NEVER_SUGGESTED]
    entries = read_entries(None, Item(",".join(names), "presets"), "presets", Decoder([]), ask_probes=False)
    found = dict(zip(names, entries, strict=True))
    # Its device files tell enough, and NVML would wake the GPUs.
    found["nvidia"] = Resource(name=found["nvidia"].name, groups=(Group(paths=(PathSpec(path=nvidia.NODES[0]),)),))
    return found


def look(root: HostRoot, reads: TimedReads) -> tuple[Facts, Uses]:
    # First, since on a slow board the scan takes all the time that reads are waited for.
    uses = reads.ask("uses", lambda: _uses(root))
    facts = scan(root, [*catalogue().values(), _EVERYTHING], None, reads)
    # Until it is known which USB devices are in use, and which port is the console, none is suggested.
    ports = frozenset(entry.name for entry in facts.nodes if not usb_of(entry))
    return (facts, uses) if uses else (replace(facts, complete=False), Uses(no_uart=ports))


def _uses(root: HostRoot) -> Uses:
    ports = (name for name in root.names("/sys/class/tty") if name.startswith("ttyS"))
    return Uses(
        usb=dict(_usb_uses(root)),
        consoles=frozenset(root.text(root.resolve("/sys/class/tty/console/active")).split()),
        no_uart=frozenset(name for name in ports if root.text(root.resolve(f"/sys/class/tty/{name}/type")) == "0"),
    )


def _usb_uses(root: HostRoot) -> Iterator[tuple[str, UsbUse]]:
    paths = [root.resolve(f"/sys/bus/usb/devices/{name}") for name in root.names("/sys/bus/usb/devices")]
    # A device lies below its hub, and an interface, whose name has a colon, below its device.
    below: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        below[path.rpartition("/")[0]].append(path)
    for device in filterfalse(_is_interface, paths):
        drivers, has_free_interface = set(), False
        for path in below[device]:
            driver = root.link_name(f"{path}/driver")
            if not _is_interface(path) or driver == "hub" or {"net", "bluetooth"}.intersection(root.names(path)):
                break
            # usbfs stands for a program that has claimed the interface.
            if driver not in ("", "usbfs"):
                drivers.add(driver)
            elif root.text(f"{path}/bInterfaceClass") == "ff":
                has_free_interface = True
        else:
            yield device, UsbUse(frozenset(drivers), has_free_interface)


def _is_interface(path: str) -> bool:
    return ":" in path.rpartition("/")[2]
