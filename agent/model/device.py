"""Devices as the agent offers them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct

from . import names
from .facts import Entry
from .spec import Resource
from .titles import name_of
from .view import CordonView, HardwareView

RETIRED = "the resource was removed from the config; it stays until its holders end"
# In a V4L2 probe's `by_node`: a node that needs the media controller, and each node of its graph, the device's or not.
NEEDS_GRAPH, IN_GRAPH = "needs-graph", "in-graph"


class Node(Struct, frozen=True):
    """One path that a container is given."""

    entry: Entry
    container_path: str
    permissions: str = "mrw"
    mount: bool = False
    read_only: bool = False
    # Other devices of the resource have it too, so it does not tell them apart.
    shared: bool = False
    # A file in the state folder that the kubelet is told of in place of the device file.
    link: str | None = None
    # The container has no use for the file itself, as with a gate or one of a live device's numbers.
    placeholder: bool = False

    @property
    def host_path(self) -> str:
        return self.link or self.entry.path


class ProbeResult(Struct, frozen=True):
    name: str
    state: Literal["pending", "ok", "failed"]
    capabilities: frozenset[str] = frozenset()
    error: str | None = None
    # What earlier runs have reported since the device appeared, and this one has not.
    lost: frozenset[str] = frozenset()
    # The run before this one fell short too, so it was no passing trouble.
    repeated: bool = False
    # What a person can do about the error, or the note.
    remedy: str = ""
    # Why a probe that worked offers less than one might expect.
    note: str = ""
    # Where the nodes differ: what each can do, by its path. A node that is only for metadata has "metadata".
    by_node: dict[str, frozenset[str]] = {}
    # Why its falling short proves nothing about the device.
    doubt: str = ""


class Live(Struct, frozen=True, kw_only=True, rename="camel"):
    """How a live device is given. It is stored with each allocation, since a container keeps what it got."""

    # The folder on the host that has all the files of its resource.
    home: str
    # The folders where nodes keep their usual paths.
    folders: tuple[str, ...]
    # For nodes directly in /dev: a file in the container or, with a trailing slash, a folder. Else empty.
    mount_path: str
    # The character devices that the container may open: a major number, a first minor and a last.
    ranges: tuple[tuple[int, int, int], ...]
    permissions: str
    # With `live: all`, it stands for every match, and is there when none is.
    standing: bool
    # Further ranges, whose major is given anew at each boot: a subsystem, that major, and the last minor.
    dynamic: tuple[tuple[str, int, int], ...] = ()


class Device(Struct, frozen=True, kw_only=True, dict=True):
    # The text that its IDs are hashed from.
    seed: str
    slots: int
    # Where a later group has taken the lower IDs of the same seed.
    first_slot: int = 0
    group: int
    nodes: tuple[Node, ...]
    # Given with the device, but no part of what it is.
    extras: tuple[Node, ...] = ()
    attributes: dict[str, str] = {}
    env: dict[str, str] = {}
    probes: tuple[ProbeResult, ...] = ()
    capabilities: frozenset[str] = frozenset()
    # Why it is Unhealthy.
    fault: str | None = None
    # Why nobody new may have it. Its holders keep it.
    withheld: str | None = None
    # What a person can do about that.
    remedy: str = ""
    # What several units in one container mean: any slots, as many devices, or GiB of one device.
    units: Literal["slots", "devices", "memory"] = "slots"
    # Resources whose devices have the same value here take turns: while one has holders, the others offer nothing.
    exclusive: str | None = None
    live: Live | None = None
    # "require" where the lack of a required capability is why it is withheld, and why it is Unhealthy. "cordon" where
    # only a cordon withholds it.
    withheld_code: str = ""
    fault_code: str = ""
    # Why its fault may be the agent's own.
    doubt: str = ""
    # The rest is filled in only with --cordons. A cordoned device is withheld too.
    hardware: tuple[HardwareView, ...] = ()
    cordoned: bool = False
    # Its holders are being evicted, so not even their IDs are listed.
    draining: bool = False
    # KFD has it as a GPU that is part of the processor.
    integrated: bool = False

    @property
    def is_last_choice(self) -> bool:
        """An integrated GPU may have the most memory, and is still the slowest."""
        return self.integrated or "integrated" in self.capabilities

    @cached_property
    def ids(self) -> tuple[str, ...]:
        """One per slot, as the parent resource lists them."""
        return tuple(names.slot_id(self.seed, slot) for slot in range(self.first_slot, self.first_slot + self.slots))

    @cached_property
    def key(self) -> str:
        return names.slot_id(self.seed, self.first_slot)

    @cached_property
    def marks(self) -> frozenset[str]:
        """The host paths that tell it from the resource's other devices, and what else `Entry.marks` has."""
        nodes = [node for node in self.nodes if not node.shared] or self.nodes
        links = [node.link for node in nodes if node.link]
        entries = [entry for node in nodes for entry in (node.entry, *node.entry.below)]
        return frozenset(links).union(*(entry.marks for entry in entries))

    @property
    def is_for_one(self) -> bool:
        """Whether its count is 1."""
        return self.first_slot + self.slots == 1

    @cached_property
    def sole_entries(self) -> tuple[Entry, ...]:
        """The device files that its holder has to itself. A device with a higher count has none."""
        nodes = [node for node in self.nodes if not node.mount] if self.is_for_one else []
        own = [node for node in nodes if not node.shared] or nodes
        return tuple(entry for node in own for entry in node.entry.below or (node.entry,))

    @property
    def label(self) -> str:
        if self.live and self.live.standing:
            return f"every match in {' and '.join(filter(None, (*self.live.folders, self.live.mount_path)))}"
        return ", ".join(node.entry.path for node in self.nodes)

    @cached_property
    def title(self) -> str:
        """As a person would say it."""
        if self.live and self.live.standing:
            return self.label
        return title_of(self.attributes, [node.entry.path for node in self.nodes], self.entries)

    @property
    def pending(self) -> bool:
        return any(result.state == "pending" for result in self.probes)

    @property
    def entries(self) -> list[Entry]:
        """What its paths lead to, with folders opened."""
        return [entry for node in self.nodes for entry in node.entry.below or (node.entry,)]

    def covered_by(self, cordons: Iterable[CordonView]) -> list[CordonView]:
        return [cordon for cordon in cordons if any(part.is_under(cordon.key) for part in self.hardware)]


class Skip(Struct, frozen=True):
    """Why something that the config asks for is not offered."""

    group: int | None
    reason: str
    # What a person can do about it.
    remedy: str = ""
    # As in `SkipView`.
    id: str = ""
    code: str = ""
    # For what is excluded: the `marks` of its nodes, by which its holders are found, and its device's title.
    marks: frozenset[str] = frozenset()
    title: str = ""
    # As in `SkipView`.
    names: tuple[str, ...] = ()


class Family(Struct, frozen=True, kw_only=True):
    """A configured resource with its devices and all the names that they go by."""

    resource: Resource
    devices: tuple[Device, ...] = ()
    # The capabilities that each name needs. The parent is the first, and needs none.
    names: dict[str, frozenset[str]]
    skipped: tuple[Skip, ...] = ()
    # Discovery has yet to answer, so a held ID that maps to no device is not known to be gone.
    pending: bool = False
    # What its scan is stuck on. Meanwhile its devices are those that were last seen.
    waiting: str | None = None
    # It has left the config, and stays for its holders.
    retired: bool = False

    @property
    def name(self) -> str:
        return self.resource.name

    def offers(self, name: str, device: Device) -> bool:
        return not device.withheld and name in self.names and self.names[name] <= device.capabilities


def attributes_of(nodes: tuple[Node, ...]) -> dict[str, str]:
    """Those of the first node that is known hardware."""
    entries = [entry for node in nodes for entry in node.entry.below or (node.entry,) if entry.chain]
    return next((entry for entry in entries if entry.hardware), entries[0]).description if entries else {}


def title_of(attributes: dict[str, str], paths: list[str], entries: Sequence[Entry] = ()) -> str:
    where = ", ".join(paths[:2]) + (f" and {len(paths) - 2} more" if len(paths) > 2 else "")
    what = name_of(attributes, entries)
    if not what:
        return where or "an unknown device"
    return f"{what} ({where}, port {attributes['port']})" if "port" in attributes else f"{what} ({where})"


def container_path(mount_path: str, path: str) -> str:
    return mount_path + path.rpartition("/")[2] if mount_path.endswith("/") else mount_path or path
