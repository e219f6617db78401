"""Which of a device's files a program wants, such as the render node of a GPU."""

from string import digits

from msgspec.structs import replace

from ..model.device import Device, Node
from ..model.facts import Entry
from ..model.names import sub_name
from ..model.spec import Resource
from .groups import vfio

# What a device file is good for, by its name without the number; lower is better. A program is seldom pointed at the
# last ones, which come with a device. A raw USB file's name is only a number.
_KINDS = {"renderD": 0, "ttyUSB": 1, "ttyACM": 1, "video": 2, "frontend": 3, "controlC": 4, "nst": 4}
_KINDS |= dict.fromkeys(("card", "media", "v4l-subdev", "i2c-", "drm_dp_aux", "fb", ""), 7)
_DRIVE, _OTHER_DEVICE_FILE, _NO_DEVICE_FILE = 5, 6, 8


def main_node(resource: Resource, name: str, device: Device) -> Node:
    return min(device.nodes, key=lambda node: rank(resource, name, device, node.entry))


def with_mount_path(resource: Resource, name: str, device: Device) -> Device:
    """A mountPath beside a match names the main device file. The others keep their own names."""
    file = mount_file(resource, device)
    if not file or device.live or resource.real_paths or not device.nodes:
        return device
    main = main_node(resource, name, device)
    nodes = tuple(replace(node, container_path=file if node is main else node.entry.path) for node in device.nodes)
    return device if nodes == device.nodes else replace(device, nodes=nodes)


def rank(resource: Resource, name: str, device: Device, entry: Entry) -> tuple[bool, bool, bool, int]:
    """The rank is lowest for the file that a program wants. Among equals the first counts."""
    capabilities = {capability for result in device.probes for capability in result.by_node.get(entry.path, ())}
    # A Raspberry Pi's codec decodes on one device file and encodes on another.
    is_asked_for = any(sub_name(resource.name, capability) == name for capability in capabilities)
    stem = entry.name.rstrip(digits)
    kind = _KINDS.get(stem, _OTHER_DEVICE_FILE) if entry.is_device else _NO_DEVICE_FILE
    # A drive's generic file is only for raw commands. With a flash chip, it is the block device that is seldom used.
    if entry.kind == "block" and not entry.name.startswith("mtdblock"):
        kind = _DRIVE
    if vfio.is_group(entry):
        kind = 0
    # Who writes /dev/dri/card0 or /dev/st0 means a file of that kind.
    mount_stem = mount_file(resource, device).rpartition("/")[2].rstrip(digits)
    is_meant = bool(stem) and mount_stem == stem
    return not is_meant, not is_asked_for, capabilities.isdisjoint(resource.require), kind


def mount_file(resource: Resource, device: Device) -> str:
    """Returns the mountPath beside the device's match, unless that is a folder."""
    if not device.seed.startswith("match:") or device.group >= len(resource.groups):
        return ""
    path = resource.groups[device.group].mount_path
    return "" if path.endswith("/") else path
