"""What one look at the host found. Paths are the host's own, without --host-root."""

import re
from functools import cached_property
from typing import Literal

from msgspec import Struct

Kind = Literal["char", "block", "folder", "file", "missing", "interface"]
DRM_MAJOR = 226
PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_PCI_ROOT = re.compile(r"pci[0-9a-f]{4}:[0-9a-f]{2}")
# A VFIO group's attributes: the functions that the host uses, and the folder of its first under VFIO.
HOST_FUNCTIONS, FIRST_FUNCTION = "host_functions", "first_function"
# An attribute of a virtio GPU's device files: its features as sysfs has them, a 0 or a 1 for each.
VIRTIO_FEATURES = "virtio_features"


def printable(text: str) -> str:
    """Text from a device, with control characters and bytes that were not UTF-8 written as escapes."""
    if text.isprintable():
        return text
    text = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def is_commonplace_serial(serial: str, model: str) -> bool:
    """Whether all USB devices of this model, such as 10c4:ea60, may well have this serial number, or none."""
    digits = serial.lower().strip("0")
    return len(digits) <= 2 or digits in model.replace(":", "") or digits in "123456789abcdef"


class SysDir(Struct, frozen=True, dict=True):
    """One folder under /sys/devices."""

    path: str
    subsystem: str | None = None
    driver: str | None = None
    attributes: dict[str, str] = {}
    # Attributes that are there but could not be read, with the error.
    unreadable: dict[str, str] = {}
    # Its path without the numbers that follow the order of probing. Empty where it has none.
    lasting: str = ""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @cached_property
    def bus(self) -> Literal["usb", "pci"] | None:
        if "idVendor" in self.attributes or "idVendor" in self.unreadable:
            return "usb"
        return "pci" if PCI_ADDRESS.fullmatch(self.name) else None


class Entry(Struct, frozen=True, dict=True):
    """What a path leads to."""

    path: str
    resolved: str
    kind: Kind
    major: int = 0
    minor: int = 0
    mode: int = 0
    gid: int = 0
    # A device file that was removed and made again has another inode.
    inode: int = 0
    # The device file's sysfs folder, then its parents.
    chain: tuple[SysDir, ...] = ()
    # The device files in a folder, where they are needed.
    below: tuple["Entry", ...] = ()
    by_path: str | None = None
    properties: dict[str, str] = {}
    uid: int = 0
    # udev's names for it, where a portable resource may want it.
    links: tuple[str, ...] = ()
    # udev has yet to give it its mode and its links.
    in_setup: bool = False

    @property
    def name(self) -> str:
        return self.resolved.rpartition("/")[2]

    @property
    def is_device(self) -> bool:
        return self.kind in ("char", "block")

    @cached_property
    def hardware(self) -> SysDir | None:
        """The nearest USB or PCI device."""
        return next((folder for folder in self.chain if folder.bus), None)

    @cached_property
    def marks(self) -> frozenset[str]:
        """Whoever has an entry whose `reach` meets these can get at this one.

        That is the same file, or a whole and its part: a folder and a file in it, or a USB device's raw file, which
        can take the device from its driver, and that driver's files.
        """
        return frozenset([self.path, self.resolved, self._whole, *(f"in {whole}" for whole in self._part_of)])

    @cached_property
    def reach(self) -> frozenset[str]:
        return frozenset([self.resolved, f"in {self._whole}", *self._part_of])

    @property
    def _whole(self) -> str:
        return self.chain[0].path if self.chain and self.chain[0].bus == "usb" else self.resolved

    @property
    def _part_of(self) -> list[str]:
        parts = self.resolved.split("/")
        # Not the folders at the top: all of /dev is no device.
        wholes = ["/".join(parts[:end]) for end in range(3, len(parts))]
        if self.hardware and self.hardware.bus == "usb":
            wholes.append(self.hardware.path)
        return wholes

    def inherited(self, attribute: str) -> str | None:
        return next((folder.attributes[attribute] for folder in self.chain if attribute in folder.attributes), None)

    @cached_property
    def description(self) -> dict[str, str]:
        """The facts that name this entry's hardware, in the same words for USB and PCI."""
        facts = {"driver": next((folder.driver for folder in self.chain if folder.driver), None)}
        if hardware := self.hardware:
            read = hardware.attributes.get
            facts |= {"bus": hardware.bus, "port": hardware.name}
            if hardware.bus == "usb":
                facts |= {
                    "vendor": read("idVendor"),
                    "product": read("idProduct"),
                    "vendorName": read("manufacturer"),
                    "productName": read("product"),
                    "serial": read("serial"),
                    "interface": self.inherited("bInterfaceNumber"),
                }
            else:
                facts |= {
                    "vendor": read("vendor", "").removeprefix("0x"),
                    "product": read("device", "").removeprefix("0x"),
                    "pciAddress": hardware.name,
                    "pcieRoot": next((part for part in hardware.path.split("/") if _PCI_ROOT.fullmatch(part)), None),
                }
        # The kernel says -1 where there is no NUMA.
        numa = self.inherited("numa_node") or ""
        if re.fullmatch("[0-9]{1,5}", numa):
            facts["numaNode"] = numa
        return {key: value for key, value in facts.items() if value}


class Mig(Struct, frozen=True):
    uuid: str
    profile: str
    memory: int
    gpu_instance: int
    compute_instance: int
    # Its own. One of its GPU counts too.
    fault: str | None = None


class Gpu(Struct, frozen=True):
    uuid: str
    minor: int
    model: str
    memory: int
    compute: str
    # Empty where the GPU is not on PCI.
    pci_address: str
    # None where MIG is off.
    migs: tuple[Mig, ...] | None = None
    fault: str | None = None
    # Why that may be the agent's own.
    doubt: str = ""
    # The codecs that NVML says it encodes: h264, hevc, av1.
    encoders: tuple[str, ...] = ()
    # Empty where NVML does not say.
    driver_version: str = ""
    cuda_version: str = ""


class Nvml(Struct, frozen=True):
    gpus: tuple[Gpu, ...] = ()
    problems: tuple[str, ...] = ()
    # Where on the host its library was found. Empty if it came from elsewhere.
    library: str = ""


class KfdGpu(Struct, frozen=True):
    """A GPU, or one active partition of a GPU."""

    render_minor: int
    # gfx_target_version: 110000 for gfx1100.
    target: int
    # As rocminfo prints it. Many consumer cards have none.
    uuid: str | None
    # In bytes; 0 where it is not known.
    memory: int
    # Whether it is part of the processor. None where that is not known.
    integrated: bool | None = None

    @property
    def render_name(self) -> str:
        return f"renderD{self.render_minor}"


class Topology(Struct, frozen=True):
    """The GPUs that ROCm can use, as AMD's compute driver, KFD, lists them."""

    # In KFD's order, where a GPU's further partitions follow it.
    gpus: tuple[KfdGpu, ...] = ()
    # Why the list is not known to be whole.
    problem: str | None = None


class Wait(Struct, frozen=True):
    """A part of the scan that has not answered in time, so that its last answer stands in."""

    what: str
    # It has taken long enough to tell somebody.
    stuck: bool
    # It has never answered.
    first: bool
    # By the monotonic clock. If it ends sooner, an event tells of that.
    until: float = 0.0


class Facts(Struct, frozen=True, dict=True):
    # The matches of each glob, sorted.
    paths: dict[str, tuple[Entry, ...]] = {}
    # The raw file of each USB device, whether it exists or not.
    usb: tuple[Entry, ...] = ()
    # The device files that a match might select.
    nodes: tuple[Entry, ...] = ()
    has_udev: bool = False
    # None until NVML has answered.
    nvml: Nvml | None = None
    # The device file that opens each MIG instance, by the driver's name for it: gpu0/gi1/access.
    mig_nodes: dict[str, str] = {}
    # The sysfs folders of each NVIDIA GPU, by PCI address. Its device files have none that lead there.
    gpu_chains: dict[str, tuple[SysDir, ...]] = {}
    # Devices that could not be read.
    problems: tuple[str, ...] = ()
    # Globs that were not followed to their end, with the reason. They have no matches in `paths`.
    refused: dict[str, str] = {}
    # None unless some resource needs it.
    kfd: Topology | None = None
    # What the paths that pods hold lead to. One that has not answered is left out.
    held: dict[str, Entry] = {}
    # By resource.
    waits: dict[str, Wait] = {}
    # False while some part of the scan owes its answer.
    complete: bool = True

    @cached_property
    def ttys_by_hardware(self) -> dict[str, list[Entry]]:
        """The serial ports among `nodes`, by the sysfs folder of their USB or PCI device."""
        ttys: dict[str, list[Entry]] = {}
        for entry in self.nodes:
            if entry.hardware and entry.chain[0].subsystem == "tty":
                ttys.setdefault(entry.hardware.path, []).append(entry)
        return ttys
