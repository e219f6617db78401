"""What a node has at a path, and what each of its devices gives a container, by its agents' answers. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ....discovery.hardware.listing import Item, Listing
from ....grants.portable.names import CAMERA, LINK_FOLDERS
from ....model.view import DeviceView, NodeView, ResourceView
from ..asking import Rules

RAW_USB = "/dev/bus/usb/"


class Reach(Struct, frozen=True):
    """A path of the host, which a container has at `inside`. It is a device file, a link to one, or a folder."""

    host: str
    inside: str

    @property
    def keeps_its_path(self) -> bool:
        return self.host == self.inside


class Unit(Struct, frozen=True, eq=False):
    """One device, as a container would get it."""

    node: str
    device: DeviceView
    # The host's device file behind each path in the container.
    files: dict[str, str]
    # Those of the paths that follow the kernel's names. Another start of the node may give them to other hardware.
    by_chance: frozenset[str]


class Offer(Struct, frozen=True):
    """One name on one node."""

    view: NodeView
    resource: ResourceView
    units: list[Unit]


class NodeHardware:
    def __init__(self, name: str, views: Sequence[NodeView], listings: Sequence[Listing], rules: Rules) -> None:
        """A node has several agents where each serves a domain of its own."""
        self.name = name
        # By each of its device files.
        self.items = {path: item for listing in listings for item in _pieces(listing) for path in item.nodes}
        self.configured = {name for listing in listings for name in listing.configured}
        self._links = {path: links for listing in listings for path, links in listing.links.items()}
        # For each path, and each folder above one: its paths, each with the device file that it leads to.
        self.below: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for path, file in self._paths(views):
            folder = path
            while folder.count("/") > 1:
                self.below[folder].add((path, file))
                folder = folder.rpartition("/")[0]
        self.offers: dict[str, Offer] = {}
        self.needs_claims = False
        for view in views:
            units = {device.key: self._unit(device) for device in view.devices}
            for resource in view.resources:
                if not rules.takes_limit(view, resource.name):
                    self.needs_claims = True
                elif not resource.counter and (devices := view.devices_behind(resource)):
                    self.offers[resource.name] = Offer(view, resource, [units[device.key] for device in devices])

    def found(self, reach: Reach) -> list[tuple[str, str]]:
        """Returns each path that the mount gives a container, with its device file."""
        pairs = sorted(self.below.get(reach.host, ()))
        return [(reach.inside + path.removeprefix(reach.host), file) for path, file in pairs]

    def _paths(self, views: Sequence[NodeView]) -> Iterator[tuple[str, str]]:
        for file in self.items:
            yield from ((path, file) for path in (file, *self._links.get(file, ())))
        for device in (device for view in views for device in view.devices if device.present):
            yield from ((file, file) for file in device.extras.values())
            yield from ((path.host_path, path.resolved) for path in device.nodes if path.resolved in self.items)

    def _unit(self, device: DeviceView) -> Unit:
        files = dict(device.extras)
        own = [path.resolved or path.host_path for path in device.nodes]
        for path, file in zip(device.nodes, own, strict=True):
            # A folder is given with all that is in it.
            within = [inner for listed, inner in self.below.get(file, ()) if listed == inner] or [file]
            files |= {path.container_path + inner.removeprefix(file): inner for inner in within}
        by_chance = {path for path, file in files.items() if path == file}
        if not device.live:
            by_chance |= {path.container_path for path in device.nodes if not path.resolved}
            by_chance -= {device.mount_path, *(path.container_path for path in device.nodes if path.resolved)}
        if device.portable:
            # The further paths of grants/portable/, none of which hides one that the config gives.
            usual = device.usual_names
            links = {link: file for file in own for link in self._links.get(file, ())}
            kernels = {file: file for file in own if file not in files}
            if device.live:
                links = {link: file for link, file in links.items() if link.startswith(tuple(LINK_FOLDERS.values()))}
                usual, kernels = {path: file for path, file in usual.items() if path == CAMERA}, {}
            files = links | usual | kernels | files
            by_chance = (by_chance | kernels.keys()) - {path for path, file in usual.items() if files[path] == file}
        return Unit(self.name, device, files if device.present else {}, frozenset(by_chance))


def _pieces(listing: Listing) -> Iterator[Item]:
    """Devices that share a suggestion are listed as one."""
    for item in listing.hardware:
        if not item.alike:
            yield item
        # Where they are offered already, an entry for all of them is no gain.
        suggestion = None if item.resources else item.suggestion
        for piece in item.alike:
            yield replace(piece, resources=item.resources, suggestion=suggestion, risk=item.risk)
