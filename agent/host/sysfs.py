"""Devices as sysfs and udev's database describe them. Read directly, since libudev cannot be given another root."""

import os
import re
import time
from collections.abc import Collection, Hashable
from contextlib import suppress

from msgspec.structs import replace

from ..model import glob
from ..model import properties as udev_properties
from ..model.facts import FIRST_FUNCTION, HOST_FUNCTIONS, PCI_ADDRESS, VIRTIO_FEATURES, Entry, SysDir, printable
from ..model.interfaces import INTERFACE_FOLDERS, index_of
from .lasting import with_lasting_path
from .root import HostRoot

USB_IDS = ("idVendor", "idProduct", "busnum", "devnum")
# The kernel gives these only while it can lock the device, and it holds that lock for a minute over one that is mute.
USB_STRINGS = ("serial", "manufacturer", "product")
_PCI = ("vendor", "device", "numa_node")
_BY_PATH = re.compile("/dev/(serial|v4l|snd|dri|disk|input)/by-path/")
UDEV_DATA = "/run/udev/data"
# Seconds. A device file that is younger may be ahead of its driver, or have changed while it was read.
SETTLED_AFTER = 0.4
# These leave a function's DMA alone, so it can be in a group that VFIO has.
_IDLE_DRIVERS = (None, "pci-stub", "pcieport")


def record_of(entry: Entry) -> str:
    """The name of the node's file in udev's database."""
    if entry.kind == "interface":
        return f"n{index_of(entry)}" if entry.chain[0].subsystem == "net" else f"+bluetooth:{entry.name}"
    return f"{entry.kind[0]}{entry.major}:{entry.minor}"


class Sysfs:
    """One look. A folder that vanishes or cannot be read spoils only the devices in it."""

    def __init__(self, root: HostRoot) -> None:
        """It reads only the standard attributes. Reading others could wake or disturb a device, or block."""
        self._root = root
        self._chains: dict[str, tuple[SysDir, ...]] = {}
        self.problems: list[str] = []

    def described(self, entry: Entry) -> Entry:
        """The entry with the sysfs folders of its device."""
        link = f"/sys/dev/{entry.kind}/{entry.major}:{entry.minor}"
        if not entry.is_device or not self._root.readlink(link):
            return entry
        return replace(entry, chain=self._chain(self._root.resolve(link)))

    def pci(self, address: str) -> tuple[SysDir, ...]:
        link = f"/sys/bus/pci/devices/{address}"
        return self._chain(self._root.resolve(link)) if address and self._root.readlink(link) else ()

    def usb_links(self) -> dict[str, int]:
        return {link: inode for link, inode in self._root.inodes("/sys/bus/usb/devices").items() if ":" not in link}

    def raw_node(self, link: str) -> Entry | None:
        chain = self._chain(self._root.resolve(link))
        if not chain or chain[0].bus != "usb":
            return None
        vendor, product, bus, address = (chain[0].attributes.get(key, "") for key in USB_IDS)
        if vendor and product and all(text.isascii() and text.isdigit() for text in (bus, address)):
            return replace(self._root.entry(f"/dev/bus/usb/{bus:0>3}/{address:0>3}"), chain=chain)
        if errors := chain[0].unreadable:
            self.problems.append(f"USB device {chain[0].name} has an unreadable {', '.join(errors)}")
        return None

    def links(self, subsystems: Collection[str] | None) -> dict[str, int]:
        """The links to the devices of the subsystems that fit these globs, or of all, each with its inode.

        Two may lead to one device.
        """
        root = self._root
        if subsystems is None:
            folders = ["/sys/dev/char", "/sys/dev/block"]
        else:
            folders = [
                f"/sys/{tree}/{name}{inner}"
                for tree, inner in (("class", ""), ("bus", "/devices"))
                for pattern in subsystems
                for name in filter(glob.translate(pattern).fullmatch, root.names(f"/sys/{tree}"))
            ]
        links: dict[str, int] = {}
        for folder in folders:
            links |= root.inodes(folder)
        return links

    def node(self, link: str, properties: bool) -> Entry | None:
        path = self._root.resolve(link)
        name = self._keys(f"{path}/uevent").get("DEVNAME", "")
        if not name or not name.isprintable() or ".." in name.split("/") or not (chain := self._chain(path)):
            return None
        entry = self._root.entry(glob.clean(f"/dev/{name.removeprefix('/dev/')}"))
        entry = replace(entry, chain=chain, by_path=self.by_path(entry))
        return self.with_properties(entry) if properties else entry

    def interface(self, link: str) -> Entry | None:
        """For a link in /sys/class/net or /sys/class/bluetooth. The latter also has each connection, as hci0:64."""
        if not link.startswith(INTERFACE_FOLDERS) or not link.isprintable() or ":" in link:
            return None
        chain = self._chain(self._root.resolve(link)) if self._root.readlink(link) else ()
        if not chain or not chain[0].subsystem:
            return None
        # No mode guards it.
        return Entry(link, link, "interface", mode=0o666, chain=chain)

    def by_function(self, entry: Entry) -> list[Entry]:
        """A VFIO group's node below each of its PCI functions or its mediated device. Any other node as it is."""
        if not entry.chain or entry.chain[0].subsystem != "vfio":
            return [entry]
        folder = f"/sys/kernel/iommu_groups/{entry.name.removeprefix('noiommu-')}/devices"
        members = (self._chain(self._root.resolve(f"{folder}/{name}")) for name in self._root.names(folder))
        chains = [chain for chain in members if chain and (chain[0].bus == "pci" or chain[0].subsystem == "mdev")]
        if chains and chains[0][0].subsystem == "mdev":
            # Groups are numbered as they are made, so this one goes by its device, whose name is a UUID.
            place = chains[0][0].lasting or chains[0][0].path
            own = replace(entry.chain[0], attributes={FIRST_FUNCTION: place}, lasting=place)
            return [replace(entry, chain=(own, *chains[0]))]
        # Some cards have a variant of the driver, such as mlx5_vfio_pci.
        given = [chain for chain in chains if re.search("vfio.pci", chain[0].driver or "")]
        if not given:
            return [entry]
        in_use = (chain[0] for chain in chains if chain not in given and chain[0].driver not in _IDLE_DRIVERS)
        attributes = {
            FIRST_FUNCTION: given[0][0].path,
            HOST_FUNCTIONS: ", ".join(f"{function.name} under {function.driver}" for function in in_use),
        }
        own = replace(entry.chain[0], attributes=entry.chain[0].attributes | attributes)
        return [replace(entry, chain=(own, *chain)) for chain in given]

    def stamp(self, link: str, entry: Entry | None) -> Hashable:
        """For what one of `links` led to. None where a change could not be told."""
        return self.node_stamp(link, entry) if entry else self._file_stamp(f"{link}/uevent")

    def node_stamp(self, link: str, entry: Entry | None) -> Hashable:
        """The kernel makes the node anew each time that its device comes; udev then adds its record."""
        if not entry or not (node := self._file_stamp(entry.resolved, SETTLED_AFTER)):
            return None
        self._root.consult(entry.resolved.rpartition("/")[0])
        if entry.properties:
            self._root.consult(UDEV_DATA)
        return node, self._file_stamp(f"{UDEV_DATA}/{record_of(entry)}")

    def with_properties(self, entry: Entry) -> Entry:
        """With what the kernel and udev say of it, and of the nodes below it."""
        self._root.consult(UDEV_DATA)
        keys = {}
        for own in entry.chain[:1]:
            keys = {"DEVPATH": own.path.removeprefix("/sys"), "SUBSYSTEM": own.subsystem or ""}
            keys |= self._keys(f"{own.path}/uevent")
        if entry.is_device:
            keys["DEVNAME"] = f"/dev/{keys['DEVNAME'].removeprefix('/dev/')}" if "DEVNAME" in keys else entry.resolved
        if entry.is_device or entry.kind == "interface":
            keys |= udev_properties.in_record(self._lines(self._root.resolve(f"{UDEV_DATA}/{record_of(entry)}")))
        return replace(entry, properties=keys, below=tuple(map(self.with_properties, entry.below)))

    def by_path(self, entry: Entry) -> str | None:
        """udev's link to the node, which names its port."""
        return next(filter(_BY_PATH.match, self._root.dev_links().get(entry.path, ())), None)

    def extended(self, folder: SysDir, keys: Collection[str]) -> SysDir:
        """The folder with these attributes too."""
        values, errors = dict(folder.attributes), dict(folder.unreadable)
        for key in keys:
            try:
                if key not in values:
                    values[key] = printable(self._root.read(f"{folder.path}/{key}").removesuffix("\n"))
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError as error:
                errors[key] = str(error.strerror)
        return replace(folder, attributes=values, unreadable=errors)

    def _file_stamp(self, path: str, least_age: float = 0) -> Hashable:
        try:
            info = os.lstat(self._root.local(path))
        except OSError:
            return None
        if 0 <= time.time() - info.st_ctime < least_age:
            return None
        return info.st_ino, info.st_ctime_ns, info.st_mode, info.st_gid, info.st_size

    def _keys(self, path: str) -> dict[str, str]:
        return {key: value for key, _, value in (line.partition("=") for line in self._lines(path))}

    def _lines(self, path: str) -> list[str]:
        with suppress(OSError):
            return [printable(line) for line in self._root.read(path).split("\n") if line]
        return []

    def _chain(self, path: str) -> tuple[SysDir, ...]:
        if path.count("/") < 3 or not path.startswith("/sys/"):
            return ()
        if path not in self._chains:
            parents = self._chain(path.rpartition("/")[0])
            self._chains[path] = (with_lasting_path(self._root, self._folder(path), parents), *parents)
        return self._chains[path]

    def _virtio_features(self, gpu: str) -> str:
        """A virtio GPU's device files lie in its virtioN folder, or beside that."""
        if not self._root.link_name(f"{gpu}/driver").startswith("virtio"):
            return ""
        folders = [gpu, *(f"{gpu}/{name}" for name in self._root.names(gpu) if name.startswith("virtio"))]
        return "".join(self._root.text(f"{folder}/features") for folder in folders)

    def _folder(self, path: str) -> SysDir:
        subsystem, driver = (
            target and printable(target.rpartition("/")[2])
            for target in (self._root.readlink(f"{path}/subsystem"), self._root.readlink(f"{path}/driver"))
        )
        folder = SysDir(path, subsystem, driver)
        if PCI_ADDRESS.fullmatch(folder.name):
            folder = self.extended(folder, _PCI)
            # An SR-IOV function's parent.
            if parent := self._root.readlink(f"{path}/physfn"):
                folder = replace(
                    folder, attributes=folder.attributes | {"physfn": printable(parent.rpartition("/")[2])}
                )
        elif subsystem in ("usb", None):
            folder = self.extended(folder, ("idVendor", "bInterfaceNumber"))
            if folder.bus == "usb":
                folder = self.extended(folder, USB_IDS)
        elif subsystem == "mdev":
            keys = {"mdev_type": printable(self._root.link_name(f"{path}/mdev_type")), "mdev_uuid": folder.name}
            folder = self.extended(replace(folder, attributes=keys), ("mdev_type/name",))
        elif subsystem == "video4linux":
            folder = self.extended(folder, ("index", "name"))
        elif subsystem == "net":
            folder = self.extended(folder, ("type", "dev_port", "dev_id"))
            if index := self._keys(f"{path}/uevent").get("IFINDEX"):
                folder = replace(folder, attributes=folder.attributes | {"ifindex": index})
        elif subsystem == "drm" and (features := self._virtio_features(path.partition("/drm/")[0])):
            folder = replace(folder, attributes={VIRTIO_FEATURES: features})
        elif subsystem == "sound":
            folder = self.extended(folder, ("id",))
        return replace(folder, path=printable(path))
