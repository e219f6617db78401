"""Devices as sysfs and udev's database describe them. Read directly, since libudev cannot be given another root."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from msgspec.structs import replace

from ..model import glob
from ..model.facts import PCI_ADDRESS, Entry, SysDir, printable
from .root import HostRoot

_USB = ("idVendor", "idProduct", "busnum", "devnum", "serial", "manufacturer", "product")
_PCI = ("vendor", "device", "numa_node")
_BY_PATH = ("serial", "v4l", "snd", "dri", "disk", "input")
UDEV_DATA = "/run/udev/data"


class Sysfs:
    """One look. A folder that vanishes or cannot be read spoils only the devices in it."""

    def __init__(self, root: HostRoot, attributes: Collection[str] = ()) -> None:
        """`attributes` are read beside the standard ones. Reading others could wake or disturb a device."""
        self._root, self._attributes = root, attributes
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

    def usb(self) -> Iterator[Entry]:
        """The raw bus node of each USB device."""
        for name in self._root.names("/sys/bus/usb/devices"):
            chain = () if ":" in name else self._chain(self._root.resolve(f"/sys/bus/usb/devices/{name}"))
            if not chain or chain[0].bus != "usb":
                continue
            vendor, product, bus, address = (chain[0].attributes.get(key, "") for key in _USB[:4])
            if vendor and product and all(text.isascii() and text.isdigit() for text in (bus, address)):
                yield replace(self._root.entry(f"/dev/bus/usb/{bus:0>3}/{address:0>3}"), chain=chain)
            elif errors := chain[0].unreadable:
                self.problems.append(f"USB device {printable(name)} has an unreadable {', '.join(errors)}")

    def nodes(self, subsystems: Collection[str] | None, properties: bool) -> Iterator[Entry]:
        """The device nodes of the subsystems that fit these globs, or of all."""
        root = self._root
        if subsystems is None:
            folders = ["/sys/dev/char", "/sys/dev/block"]
        else:
            folders = [
                f"/sys/{tree}/{name}{inner}"
                for tree, inner in (("class", ""), ("bus", "/devices"))
                for name in root.names(f"/sys/{tree}")
                if any(glob.matches(pattern, name) for pattern in subsystems)
            ]
        if properties:
            root.consulted.add(UDEV_DATA)
        # Reversed, so that the first of several links to one node wins.
        by_path = {link.resolved: link.path for kind in _BY_PATH for link in root.glob(f"/dev/{kind}/by-path/*")[::-1]}
        for path in dict.fromkeys(
            root.resolve(f"{folder}/{name}") for folder in folders for name in root.names(folder)
        ):
            keys = self._keys(f"{path}/uevent")
            name = keys.get("DEVNAME", "")
            if not name or not name.isprintable() or ".." in name.split("/") or not (chain := self._chain(path)):
                continue
            entry = root.entry(glob.clean(f"/dev/{name.removeprefix('/dev/')}"))
            if properties:
                keys |= self._keys(root.resolve(f"{UDEV_DATA}/{entry.kind[0]}{entry.major}:{entry.minor}"), "E:")
            yield replace(entry, chain=chain, by_path=by_path.get(entry.path), properties=keys if properties else {})

    def _keys(self, path: str, prefix: str = "") -> dict[str, str]:
        with suppress(OSError):
            lines = (line.removeprefix(prefix) for line in self._root.read(path).split("\n") if line.startswith(prefix))
            return {key: printable(value) for key, _, value in (line.partition("=") for line in lines)}
        return {}

    def _chain(self, path: str) -> tuple[SysDir, ...]:
        if path.count("/") < 3 or not path.startswith("/sys/"):
            return ()
        if path not in self._chains:
            self._chains[path] = (self._folder(path), *self._chain(path.rpartition("/")[0]))
        return self._chains[path]

    def _folder(self, path: str) -> SysDir:
        subsystem, driver = (
            target and printable(target.rpartition("/")[2])
            for target in (self._root.readlink(f"{path}/subsystem"), self._root.readlink(f"{path}/driver"))
        )
        values: dict[str, str] = {}
        errors: dict[str, str] = {}

        def read(*keys: str) -> None:
            for key in keys:
                try:
                    values[key] = printable(self._root.read(f"{path}/{key}").removesuffix("\n"))
                except (FileNotFoundError, NotADirectoryError):
                    pass
                except OSError as error:
                    errors[key] = str(error.strerror)

        if PCI_ADDRESS.fullmatch(path.rpartition("/")[2]):
            read(*_PCI)
        elif subsystem in ("usb", None):
            read("idVendor", "bInterfaceNumber")
            if "idVendor" in values or "idVendor" in errors:
                read(*_USB[1:])
        elif subsystem == "video4linux":
            read("index", "name")
        read(*(key for key in self._attributes if key not in values))
        return SysDir(printable(path), subsystem, driver, values, errors)
