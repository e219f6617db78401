"""Which of the host's device files a pod might want, gathered into the pieces that it would ask for. No I/O."""

import re
from collections import defaultdict
from collections.abc import Collection

from msgspec import Struct

from ...matching.groups.index import place_of
from ...matching.identity import usb_of
from ...model.facts import Entry, Facts
from .look import Uses

# The subsystems that are the host's own business, or only a by-product of another's.
_HOSTS_OWN = (
    "bsg cpuid dax devfreq dma_heap drm_dp_aux_dev graphics kfd macvtap media mei mem msr nd net nvme nvme-generic "
    "ppp pps ptp rtc usbmon vc vfio-dev virtio-ports watchdog wmi"
)
# The same, by name. They are of the subsystem misc, and some have a chipset for their parent.
_HOSTS_OWN_MISC = ("watchdog", "hpet", "hwrng", "nvram", "isst_interface", "acpi_thermal_rel")
# With no hardware behind them, these are consoles, loop disks and services. An accelerator may have none either.
_SERVICES = ("block", "input", "misc", "sound", "tty", "vfio")
# Of these the presets know which files are of use.
_PRESETS_KNOW = ("drm", "gpio", "sound", "video4linux")
# A GPU has an I2C bus for each connector, and a serial chip has spare pins.
_BY_PRODUCTS, _MAIN_USES = ("cec", "gpio", "i2c-dev", "lirc"), {"drm", "dvb", "tty", "video4linux"}
# Programs reach such a device through these files or through its raw one, as they please.
_BESIDE_RAW = {"usb", "hidraw", "usbmisc"}
# On a board, each device file of these is a port with its own wires.
PORTS = ("i2c-dev", "spidev", "tty")
_ROOT_HUB = "1d6b"

_DISK = "a pod with a disk can read and overwrite all of it, though the host may be using it"
_KEYS = "a pod with an input device can read all that is typed on it, passwords included"
_RISKS = {
    "block": _DISK,
    "scsi_generic": _DISK,
    "input": _KEYS,
    "bluetooth": "a pod gets the host's D-Bus socket with it, through which it can control the host",
    **dict.fromkeys(("mtd", "ubi", "mmc_rpmb"), "a pod could overwrite the host's firmware"),
    **dict.fromkeys(("tpm", "tpmrm", "tee"), "a pod could use the host's keys"),
    "ipmi": "a pod could turn the host off, and take over its management controller",
}


class Piece(Struct, frozen=True):
    # The subsystem of its device files. A USB device with all its files is "usb".
    kind: str
    entries: tuple[Entry, ...]
    risk: str | None = None


def pieces(facts: Facts, uses: Uses, offered: Collection[Entry], known: Collection[Entry]) -> list[Piece]:
    """They include what is `offered`, and what the presets have `known` but for by-products. Risky ones go last."""
    wanted = {entry.resolved: entry for entry in (*known, *offered)}
    configured = {entry.resolved for entry in offered}
    # Reversed, since a VFIO group is listed for each of its functions, and goes by the first.
    every = wanted | {entry.resolved: entry for entry in (*facts.usb, *reversed(facts.nodes)) if is_there(entry)}
    places: dict[str, list[Entry]] = defaultdict(list)
    for path in sorted(every, key=lambda path: (len(path), path)):
        places[place_of(every[path])].append(every[path])
    # The SCSI devices that are disks, whose generic files add nothing.
    disks = {entry.chain[0].path.partition("/block/")[0] for entry in facts.nodes if entry.name.startswith("sd")}
    parts: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    kinds_at = {place: set(map(_kind, entries)) for place, entries in places.items()}
    for place, entries in places.items():
        raw = next((entry for entry in entries if _kind(entry) == "usb"), None)
        if raw and (raw.resolved in wanted or _is_free(raw, kinds_at[place], uses)):
            parts["usb", place] = [raw, *(entry for entry in entries if entry is not raw)]
            continue
        for entry in entries:
            if _kind(entry) in _BY_PRODUCTS and kinds_at[place] & _MAIN_USES and entry.resolved not in configured:
                continue
            if entry.resolved in wanted or _is_of_use(entry, uses, disks):
                parts[_kind(entry), _part_of(entry)].append(entry)
    found = [
        Piece(kind, tuple(entries), _risk(entries[0], kinds_at[place_of(entries[0])], uses))
        for (kind, _), entries in parts.items()
    ]
    return sorted(found, key=lambda piece: (bool(piece.risk), not usb_of(piece.entries[0])))


def is_there(entry: Entry) -> bool:
    return entry.is_device or entry.kind == "interface"


def _kind(entry: Entry) -> str:
    return (entry.chain[0].subsystem or entry.chain[0].bus or "") if entry.chain else ""


def _is_free(raw: Entry, kinds: set[str], uses: Uses) -> bool:
    """The raw file can take a device from its driver, so it is only for one that is used in no other way."""
    seen = raw.description
    is_hub = seen.get("vendor", _ROOT_HUB) == _ROOT_HUB or re.search(r"\bhub\b", seen.get("productName", ""), re.I)
    return kinds <= _BESIDE_RAW and not is_hub and raw.chain[0].path not in uses.driven


def _is_of_use(entry: Entry, uses: Uses, disks: set[str]) -> bool:
    kind, path = _kind(entry), entry.chain[0].path
    if kind in ("", "usb", *_HOSTS_OWN.split()) or (kind == "misc" and entry.name in _HOSTS_OWN_MISC):
        return False
    if path.startswith("/sys/devices/virtual/") and kind in _SERVICES and not entry.hardware:
        # A disk with several paths has no one parent.
        return entry.name.startswith("nvme")
    if kind in _PRESETS_KNOW:
        return kind != "drm" and usb_of(entry) is not None
    if kind == "tty":
        # The kernel keeps spare ports under serial8250.
        return entry.name not in uses.no_uart and "/serial8250/" not in path
    if kind == "input":
        # Not the power button, the lid or a headphone jack.
        return not re.search("/(LNXSYSTM:00|PNP0C0.:..|pcspkr|sound)/", path)
    return kind != "scsi_generic" or path.partition("/scsi_generic/")[0] not in disks


def _part_of(entry: Entry) -> str:
    """The answer is the same for the device files of one kind that make one piece."""
    kind = _kind(entry)
    if entry.kind == "interface":
        return entry.path
    if kind == "block":
        return [folder.path for folder in entry.chain if folder.subsystem == "block"][-1]
    if kind == "tty" and usb_of(entry):
        return f"{place_of(entry)} {entry.description.get('interface')}"
    if entry.hardware and kind not in (*PORTS, "scsi_generic", "scsi_tape"):
        return place_of(entry)
    if not entry.chain or kind in PORTS or entry.chain[0].path.startswith("/sys/devices/virtual/"):
        return entry.resolved
    return entry.chain[0].path.rpartition("/")[0]


def _risk(entry: Entry, beside: set[str], uses: Uses) -> str | None:
    """`beside` are the kinds of all the device files of its hardware."""
    kind = _kind(entry)
    if entry.resolved == "/dev/uinput":
        return "a pod with uinput can type on the host's console"
    if kind == "tty" and entry.name in uses.consoles:
        return "this port is the host's console, so a pod could read it and answer its login"
    if kind == "hidraw" and ("input" in beside or not usb_of(entry)):
        return _KEYS
    if kind == "i2c-dev" and entry.description.get("bus") == "pci":
        return "a PC's own I2C bus reaches its memory modules and its power chips"
    return _RISKS.get(kind)
