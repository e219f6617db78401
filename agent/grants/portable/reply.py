"""What `portable` adds to a reply.

The runtime gives a container's device file the mode of the file that it is told of. So it is told of a copy that
anybody may open, in a folder that only root can enter. On the host, for one container:

    STATE/portable/HOME/KEY/3        leads to the copy for the fourth path that it was given
    STATE/portable/HOME/KEY-udev/    its /run/udev
    LIVE_HOME/KEY-serial/            its /dev/serial, if it is live; and so for /dev/v4l
    LIVE_HOME/KEY-names/video0       its /dev/video0, if it is live

Running containers have these paths, so they must not change.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from ...model.device import Device, Live, Node
from ...model.facts import Entry
from ...model.names import digest
from ...model.spec import Resource
from ..grant import Grant, Portable, PortableFile
from ..live.layout import KINDS, bound_folder, home_of, may_open
from ..reply import Reply
from .names import CAMERA, LINK_FOLDERS, aliases, default_card, is_free

UDEV = "/run/udev"


def made_portable(reply: Reply, resource: Resource, units: Mapping[str, Device], folder: str) -> Reply:
    """For the device-plugin API. `folder` is where the files are kept."""
    devices = list({device.key: device for device in units.values()}.values())
    # A live device's placeholders only give it the right to open its files.
    fixed = [node for node in reply.nodes if node.entry.is_device and not node.mount and not node.placeholder]
    # realPaths is for runtimes that take nothing but the host's own device files.
    further = [] if resource.real_paths else aliases(resource, devices, reply.nodes)
    given = (*(_given(node, alias=False) for node in fixed), *(_given(node, alias=True) for node in further))
    taken = [node.container_path for node in (*reply.nodes, *further) if node.mount or not node.placeholder]
    lives = [device.live for device in devices if device.live]
    portable = portable_for(folder, resource.name, units, given, lives, taken)
    cards = [(id, card) for id, device in units.items() if (card := default_card(device))]
    env, nodes = reply.env, list(reply.nodes)
    if cards and "ALSA_CARD" not in env:
        portable, env = replace(portable, card=cards[0]), env | {"ALSA_CARD": cards[0][1]}
    if not resource.real_paths:
        portable = replace(portable, copies=True)
        copied = {id(node) for node in fixed}
        nodes = [node for node in nodes if id(node) not in copied]
        nodes += (replace(node, link=f"{portable.folder}/{number}") for number, node in enumerate((*fixed, *further)))
    grants = (replace(without_links(grant), portable=portable) for grant in reply.grants)
    return Reply((*nodes, *mounts(portable)), env, tuple(grants))


def without_links(grant: Grant) -> Grant:
    """For a container that is given its devices in another way."""
    files = (replace(file, kind="unused") if file.kind == "link" else file for file in grant.files)
    return replace(grant, files=tuple(files))


def portable_for(
    folder: str,
    resource: str,
    ids: Iterable[str],
    given: tuple[PortableFile, ...],
    lives: Sequence[Live],
    taken: list[str],
) -> Portable:
    """`taken` are the container's paths so far. Two containers have one folder only if they are given the same."""
    key = digest(msgspec.json.encode((sorted(ids), given, taken)).decode(), 16)
    own = f"{home_of(folder, resource)}/{key}"
    bound = {UDEV: f"{own}-udev"}
    for live in lives:
        for subsystem in _subsystems(live):
            inside = LINK_FOLDERS[subsystem]
            bound[inside] = f"{live.home}/{key}-{inside.removeprefix('/dev/')}"
            if subsystem == "video4linux":
                bound[CAMERA] = f"{live.home}/{key}-names/video0"
    return Portable(own, given, tuple((inside, host) for inside, host in bound.items() if is_free(inside, taken)))


def mounts(portable: Portable) -> list[Node]:
    return [bound_folder(host, inside) for inside, host in portable.bound]


def _given(node: Node, *, alias: bool) -> PortableFile:
    return PortableFile(node.container_path, node.host_path, alias)


def _subsystems(live: Live) -> Iterator[str]:
    """Those of LINK_FOLDERS that it is for."""
    for subsystem in LINK_FOLDERS:
        major, minor, _ = KINDS[subsystem].ranges[0]
        if may_open(live.ranges, Entry("", "", "char", major, minor)):
            yield subsystem
