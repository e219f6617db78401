"""The path that a sysfs folder would have without the numbers that the kernel gives in the order of probing.

IDs and cordons are made from these paths, so the formulas never change.
"""

import re

from msgspec.structs import replace

from ..model.facts import SysDir, printable
from .root import HostRoot

# Their children have nothing to do with each other, so a place among them says nothing.
_CROWDS = re.compile(r"/sys/devices(/platform|/virtual/.*)?")
# A driver makes these in one order, whichever numbers they get. The last is a HID device, which counts in hex.
_COUNTED = re.compile(r"(ata|host|virtio|mmc|i2c-|spi|serio|rc|card|input)[0-9]+|((?:\w{4}:){2}\w{4}\.)[0-9A-F]{4,}")
# These repeat their parent's number, between the two groups.
_REPEATING = re.compile(
    r"(target|port-|end_device-|expander-|rport-|mmc|)[0-9]+(:[0-9a-f:-]+)"
    r"|(spi)[0-9]+(\.[0-9]+)|()[0-9]+(-[0-9a-f]{4})|(card)[0-9]+(-.+)|(nvme)[0-9]+(?:c[0-9]+)?(n[0-9p]+)"
)
_NVME = re.compile(r"/nvme/nvme[0-9]+$")
# With several paths to a drive, or over a network, it has no parent.
_NVME_SUBSYSTEM = re.compile(r"/(nvme-subsys|ctl/nvme)[0-9]+$")
# Behind SAS, Fibre Channel or iSCSI, targets are numbered as they answer.
_FABRIC_UNIT = re.compile(r"(.*?)/host[0-9]+/.+/target[0-9:]+/(?:[0-9]+:){3}([0-9]+)")


def with_lasting_path(root: HostRoot, folder: SysDir, parents: tuple[SysDir, ...]) -> SysDir:
    # What is on USB goes by its serial number or its port.
    if not parents or any(parent.bus == "usb" for parent in parents):
        return folder
    parent = parents[0]
    unit = _FABRIC_UNIT.fullmatch(folder.path)
    if unit and (wwid := _text(root, f"{folder.path}/wwid")):
        adapter = next((above for above in parents if above.path == unit[1]), parents[-1])
        return replace(folder, lasting=f"{adapter.lasting or unit[1]}/{wwid}:{unit[2]}")
    path = f"{parent.lasting or parent.path}/{_name(root, folder, parent)}"
    return folder if path == folder.path else replace(folder, lasting=path)


def _name(root: HostRoot, folder: SysDir, parent: SysDir) -> str:
    name = folder.name
    if _NVME.search(folder.path):
        return "nvme"
    if _NVME_SUBSYSTEM.search(folder.path):
        return _text(root, f"{folder.path}/subsysnqn") or _text(root, f"{folder.path}/serial") or name
    counted = _COUNTED.fullmatch(name)
    if counted and not _CROWDS.fullmatch(parent.path):
        stem = counted[1] or counted[2]
        if stem == "ata" and (port := _text(root, f"{folder.path}/ata_port/{name}/port_no")):
            return f"ata@{port}"
        siblings = filter(_COUNTED.fullmatch, root.names(parent.path))
        earlier = sum(sibling.startswith(stem) and (len(sibling), sibling) < (len(name), name) for sibling in siblings)
        return f"{stem}#{earlier}"
    if parent.lasting and (repeating := _REPEATING.fullmatch(name)):
        return "".join(filter(None, repeating.groups()))
    return name


def _text(root: HostRoot, path: str) -> str:
    """The kernel has these in memory, so no device is asked."""
    return printable(root.text(path)).replace("/", "_")
