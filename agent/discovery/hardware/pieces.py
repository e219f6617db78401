"""Which of the host's device files a pod might want, gathered into the pieces that it would ask for. No I/O."""

import re
from collections import defaultdict
from collections.abc import Collection

from msgspec import Struct

from ...matching.groups import vfio
from ...matching.groups.index import place_of
from ...matching.identity import usb_of
from ...matching.places import lasting_place
from ...model.facts import Entry, Facts
from . import libusb
from .look import UsbUse, Uses

# The subsystems that are the host's own business, or only a by-product of another's.
_HOSTS_OWN = (
    "bsg cpuid dax devfreq dma_heap drm_dp_aux_dev graphics kfd macvtap media mei mem msr nd net "
    "ppp pps ptp rtc usbmon vc vfio-dev virtio-ports watchdog wmi"
)
# The same, by name. They are of the subsystem misc, and some have a chipset for their parent.
_HOSTS_OWN_MISC = ("watchdog", "hpet", "hwrng", "nvram", "isst_interface", "acpi_thermal_rel")
# With no hardware behind them, these are consoles, loop disks and services. An accelerator may have none either.
_SERVICES = ("block", "input", "misc", "sound", "tty", "vfio")
# Of these the presets know which files are of use.
_PRESETS_KNOW = ("drm", "gpio", "sound", "video4linux")
# A GPU has an I2C bus for each connector, and a serial chip has spare pins.
_BY_PRODUCTS, _MAIN_USES = ("cec", "gpio", "i2c-dev"), {"drm", "dvb", "tty", "video4linux"}
# A drive takes raw commands through these, beside its main files.
_FOR_COMMANDS = ("nvme", "nvme-generic", "scsi_generic")
# On a board, each device file of these is a port with its own wires.
PORTS = ("i2c-dev", "spidev", "tty")
_ROOT_HUB = "1d6b"
# Such machines are switched off between jobs.
_3D_PRINTER = re.compile(r"printer|prusa|marlin|klipper|creality|\bender", re.I)

_DISK = "a pod with a disk can read and overwrite all of it, though the host may be using it"
_KEYS = "a pod with an input device can read all that is typed on it, passwords included"
_RISKS = {
    "input": _KEYS,
    "bluetooth": "a pod gets the host's D-Bus socket with it, through which it can control the host",
    **dict.fromkeys(("mtd", "ubi", "mmc_rpmb"), "a pod could overwrite the host's firmware"),
    **dict.fromkeys(("tpm", "tpmrm", "tee"), "a pod could use the host's keys"),
    "ipmi": "a pod could turn the host off, and take over its management controller",
}


class Piece(Struct, frozen=True):
    # The main file comes first.
    entries: tuple[Entry, ...]
    risk: str | None = None
    # It comes and goes while its pod runs.
    live: bool = False

    @property
    def kind(self) -> str:
        return kind_of(self.entries[0])

    @property
    def raw(self) -> Entry | None:
        """Its raw USB file, where programs open that."""
        return self.entries[0] if self.kind == "usb" else None

    @property
    def paths(self) -> set[str]:
        return {entry.resolved for entry in self.entries}

    @property
    def is_disk(self) -> bool:
        return self.risk == _DISK


def pieces(facts: Facts, uses: Uses, offered: Collection[Entry], known: Collection[Entry]) -> list[Piece]:
    """They include what is `offered`, and what the presets have `known` but for by-products. Risky ones go last."""
    of_presets = {entry.resolved for entry in known}
    configured = {entry.resolved for entry in offered}
    wanted = of_presets | configured
    # Reversed, since a VFIO group is listed for each of its functions, and goes by the first.
    every = {entry.resolved: entry for entry in (*known, *offered)}
    every |= {entry.resolved: entry for entry in (*facts.usb, *reversed(facts.nodes)) if is_there(entry)}
    places: dict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(every.values(), key=_main_first):
        places[place_of(entry)].append(entry)
    found = []
    parts: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entries in places.values():
        if whole := _whole_usb_device(entries, uses, wanted, of_presets):
            found.append(whole)
            continue
        has_main_use = not _MAIN_USES.isdisjoint(map(kind_of, entries))
        for entry in entries:
            if kind_of(entry) in _BY_PRODUCTS and has_main_use and entry.resolved not in configured:
                continue
            if entry.resolved in wanted or _is_of_use(entry, uses):
                parts[_part_of(entry)].append(entry)
    for entries in parts.values():
        first = min(entries, key=_main_first)
        # An NVMe controller whose disk has several paths is no use without that.
        if first.resolved in wanted or not kind_of(first).startswith("nvme"):
            is_printer = kind_of(first) == "tty" and _3D_PRINTER.search(first.description.get("productName", ""))
            found.append(Piece(tuple(sorted(entries, key=_main_first)), _risk(entries, uses), live=bool(is_printer)))
    return sorted(found, key=lambda piece: (bool(piece.risk), not usb_of(piece.entries[0])))


def is_there(entry: Entry) -> bool:
    return entry.is_device or entry.kind == "interface"


def kind_of(entry: Entry) -> str:
    return (entry.chain[0].subsystem or entry.chain[0].bus or "") if entry.chain else ""


def _main_first(entry: Entry) -> tuple[bool, bool, int, str]:
    return kind_of(entry) != "usb", kind_of(entry) in _FOR_COMMANDS, len(entry.resolved), entry.resolved


def _whole_usb_device(entries: list[Entry], uses: Uses, wanted: set[str], of_presets: set[str]) -> Piece | None:
    """Returns all the device files of one place as one piece, if they are of a device that libusb opens."""
    raw, seen = entries[0], entries[0].description
    if kind_of(raw) != "usb":
        return None
    files = tuple(entry for entry in entries if entry.is_device)
    use = uses.usb.get(raw.chain[0].path)
    if raw.resolved in wanted:
        return Piece(files, live=libusb.should_be_live(files, use or UsbUse()))
    is_hub = seen.get("vendor", _ROOT_HUB) == _ROOT_HUB or re.search(r"\bhub\b", seen.get("productName", ""), re.I)
    has_preset = any(entry.resolved in of_presets for entry in files)
    if is_hub or not use or not libusb.is_opened_raw(files, use, has_preset=has_preset):
        return None
    kinds, risk = set(map(kind_of, files)), None
    if {"hidraw", "input"} <= kinds or kinds == {"usb", "input"}:
        risk = _KEYS
    # A printer's slot for memory cards is none of the host's disks.
    elif "block" in kinds and "usblp" not in use.drivers:
        risk = _DISK
    elif kinds == {"usb"} and (drivers := libusb.hosts_drivers(use)):
        risk = f"a pod could take it from the driver {drivers[0]}, through which the host may be using it"
    return Piece(files, risk, libusb.should_be_live(files, use))


def _is_of_use(entry: Entry, uses: Uses) -> bool:
    kind, path = kind_of(entry), entry.chain[0].path
    if kind in ("", "usb", *_HOSTS_OWN.split()) or (kind == "misc" and entry.name in _HOSTS_OWN_MISC):
        return False
    if path.startswith("/sys/devices/virtual/") and kind in _SERVICES and not entry.hardware:
        # A disk with several paths has no one parent, and a mediated device need be on no card.
        return entry.name.startswith("nvme") or vfio.is_group(entry)
    if kind in _PRESETS_KNOW:
        return kind != "drm" and usb_of(entry) is not None
    if kind == "tty":
        # The kernel keeps spare ports under serial8250.
        return entry.name not in uses.no_uart and "/serial8250/" not in path
    # Not the power button, the lid or a headphone jack.
    return kind != "input" or not re.search("/(LNXSYSTM:00|PNP0C0.:..|pcspkr|sound)/", path)


def _part_of(entry: Entry) -> tuple[str, str]:
    """The answer is the same for the device files that make one piece, as it is for those that a match joins."""
    kind = kind_of(entry)
    if entry.kind == "interface" or not entry.chain or (kind in PORTS and not usb_of(entry)):
        return kind, entry.resolved
    if kind == "tty":
        return kind, f"{place_of(entry)} {entry.description.get('interface')}"
    # A camera's microphone has programs of its own, and so have a tuner's remote control and each bus of an adapter.
    job = kind if kind in ("dvb", *_PRESETS_KNOW, *PORTS) else ""
    is_nvme = any(folder.subsystem == "nvme" for folder in entry.chain)
    return job, place_of(entry) if entry.hardware and (job or is_nvme or usb_of(entry)) else lasting_place(entry)


def _risk(entries: list[Entry], uses: Uses) -> str | None:
    first, kinds = entries[0], set(map(kind_of, entries))
    if first.resolved == "/dev/uinput":
        return "a pod with uinput can type on the host's console"
    if "tty" in kinds and first.name in uses.consoles:
        return "this port is the host's console, so a pod could read it and answer its login"
    if "hidraw" in kinds and not usb_of(first):
        return _KEYS
    if "i2c-dev" in kinds and first.description.get("bus") == "pci":
        return "a PC's own I2C bus reaches its memory modules and its power chips"
    # The host keeps nothing on an optical drive. A generic file with no other beside it may be a RAID controller's.
    has_disk = any(kind_of(entry) == "block" and not re.fullmatch("sr[0-9]+", entry.name) for entry in entries)
    if has_disk or kinds == {"scsi_generic"}:
        return _DISK
    return next((_RISKS[kind] for kind in sorted(kinds) if kind in _RISKS), None)
