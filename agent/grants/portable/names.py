"""Where programs look for a device. Each such name is given beside the config's, and never in its place."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from ...matching.main_file import main_node
from ...model.device import Device, Node
from ...model.facts import Entry
from ...model.spec import Resource

GPU, CAMERA = "/dev/dri/renderD128", "/dev/video0"
# udev's links to nodes that lie directly in /dev. A live container gets these folders bound.
LINK_FOLDERS = {"tty": "/dev/serial", "video4linux": "/dev/v4l"}
_CONTROL = "/dev/snd/controlC"


def aliases(
    resource: Resource, devices: Sequence[Device], nodes: Collection[Node], taken: Iterable[str] = ()
) -> list[Node]:
    """For the `nodes` of a reply. The kernel's names come first, so an alias never hides one."""
    given = {node.entry.path: node for node in reversed([*nodes]) if not node.mount and not node.placeholder}
    own = [entry for device in devices if not device.live for entry in device.entries if entry.path in given]
    wanted = [(entry.resolved, entry) for entry in own]
    wanted += ((path, entry) for path, entry in usual_names(resource, devices).items() if entry in own)
    wanted += ((link, entry) for entry in own for link in entry.links)
    paths = {*taken, *(node.container_path for node in nodes if not node.placeholder)}
    found = []
    for path, entry in wanted:
        if entry.is_device and path.startswith("/dev/") and is_free(path, paths):
            paths.add(path)
            found.append(replace(given[entry.path], container_path=path))
    return found


def usual_names(resource: Resource, devices: Sequence[Device]) -> dict[str, Entry]:
    """The first GPU and the first camera, in the order of the container's variables."""
    found: dict[str, Entry] = {}
    for device in devices:
        renders = (entry for entry in device.entries if entry.name.startswith("renderD"))
        if render := next(renders, None):
            found.setdefault(GPU, render)
        # A codec has such nodes too, and must leave the name to a camera in the same container.
        if device.nodes and "codec" not in device.capabilities:
            main = main_node(resource, resource.name, device).entry
            if main.name.startswith("video"):
                found.setdefault(CAMERA, main)
    return found


def is_free(path: str, paths: Iterable[str]) -> bool:
    """A container cannot start with a node where it needs a folder, or below one that is bound."""
    return not any(f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/") for other in paths)


def default_card(device: Device) -> str:
    """For ALSA_CARD. What a match found goes by its ID, which stays when the card gets another number."""
    for entry in device.entries:
        if entry.resolved.startswith(_CONTROL):
            number = entry.resolved.removeprefix(_CONTROL)
            follows_hardware = device.live or device.seed.startswith("match:")
            return (entry.inherited("id") or number) if follows_hardware else number
    return ""


def is_opened_by_name(entry: Entry) -> bool:
    """ALSA, libusb and VFIO's users ask the kernel for a node's name, and open no other."""
    return entry.resolved.startswith(("/dev/snd/", "/dev/bus/usb/", "/dev/vfio/"))
