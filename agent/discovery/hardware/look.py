"""One look at all of the host's hardware. It opens no device, but it blocks, so it belongs in a thread."""

from collections.abc import Iterator
from functools import cache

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
# With no subsystem, it has the scan read every device file.
_EVERYTHING = Resource(name="everything", groups=(Group(match=(Match(driver="*"),)),))
# These only pass on what a program sends, so a program may as well use the raw USB file.
_PLAIN_DRIVERS = ("usbfs", "usbhid", "usblp", "usbtmc")


class Uses(Struct, frozen=True):
    """What the host does with its hardware, as far as the device files do not show it."""

    # The sysfs folders of the USB devices that the kernel drives: hubs, network adapters and the like.
    driven: frozenset[str] = frozenset()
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
    unknown = Uses(driven=frozenset(entry.chain[0].path for entry in facts.usb), no_uart=ports)
    return (facts, uses) if uses else (replace(facts, complete=False), unknown)


def _uses(root: HostRoot) -> Uses:
    ports = (name for name in root.names("/sys/class/tty") if name.startswith("ttyS"))
    return Uses(
        driven=frozenset(_driven(root)),
        consoles=frozenset(root.text(root.resolve("/sys/class/tty/console/active")).split()),
        no_uart=frozenset(name for name in ports if root.text(root.resolve(f"/sys/class/tty/{name}/type")) == "0"),
    )


def _driven(root: HostRoot) -> Iterator[str]:
    for name in root.names("/sys/bus/usb/devices"):
        path = root.resolve(f"/sys/bus/usb/devices/{name}")
        driver = root.link_name(f"{path}/driver") or "usbfs"
        # A device lies below its hub, and an interface, whose name has a colon, below its device.
        if ":" not in name or driver not in _PLAIN_DRIVERS or {"net", "bluetooth"}.intersection(root.names(path)):
            yield path.rpartition("/")[0]
