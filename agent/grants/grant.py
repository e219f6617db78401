"""What one container was given of one device. A container keeps that for life, so no hotplug or edit changes it.

These classes are a stored format. A grant is written into its reply's annotation, which the kubelet keeps in its
checkpoint, or under DRA into the claim's record. A field may be added with a default; none may change its meaning.
"""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..model.device import Live
from ..model.names import digest
from ..model.spec import Resource

# The kubelet merges the annotations of all that a container gets, so a digest of the resource's name follows.
ANNOTATION = "device-agent/grant.v1."


class _Stored(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class UsbIdentity(_Stored, frozen=True, kw_only=True):
    """The ids always decide, and so does the serial number. The port decides unless `by_serial`."""

    model: str
    serial: str = ""
    port: str
    by_serial: bool = False
    # The bus and device number of that moment. They change at each replug, so they can only confirm.
    address: str = ""


class GrantedFile(_Stored, frozen=True, kw_only=True):
    """One of the device's files. Without a `role`, as in a `paths` group, it is whatever its path leads to."""

    # On the host, as the reply has it.
    path: str
    container_path: str = ""
    # What is at that path: the host's own file, a link that the agent keeps, or nothing that the container uses.
    kind: Literal["real", "link", "unused"] = "real"
    # Its name without the number, such as ttyUSB.
    role: str = ""
    # On USB, the number of its interface. Elsewhere, the sysfs folder of its hardware.
    place: str = ""
    # Its position among the files of that role and place.
    index: int = 0
    # How many of those there were, where some belong to another device. With fewer, the position proves nothing.
    among: int = 0


class LiveFolders(_Stored, frozen=True):
    """A live device's part in the folders of its container."""

    live: Live
    # Each folder's path in the container and on the host, and the device's position among those that share it.
    folders: tuple[tuple[str, str, int], ...]


class PortableFile(Struct, frozen=True, array_like=True):
    # In the container.
    path: str
    # The host path that the reply would have without `portable`.
    source: str
    # It is a further name, which gives way to another device file's own.
    alias: bool = False
    # Those of an address of a whole bus, which no device need have.
    numbers: tuple[int, int] | None = None


class Portable(_Stored, frozen=True, cache_hash=True):
    """What `portable` added for the whole container. `portable/reply.py` has the layout."""

    folder: str
    given: tuple[PortableFile, ...]
    # Each bound path in the container, and on the host.
    bound: tuple[tuple[str, str], ...]
    # Whether the runtime was told of copies of the device files in `folder`. Under DRA and realPaths it was not.
    copies: bool = False
    # The ID of the default sound card, and its value of ALSA_CARD.
    card: tuple[str, str] | None = None


class Grant(_Stored, frozen=True, kw_only=True):
    resource: str
    # The resource or sub-resource that was asked for.
    name: str
    ids: tuple[str, ...]
    # What the IDs were made from.
    seed: str = ""
    attributes: dict[str, str] = {}
    usb: UsbIdentity | None = None
    # The resource as it was configured, with only the group that found the device. See `config_for`.
    config: Resource | None = None
    # None of them under `live: all`, which grants the match itself.
    files: tuple[GrantedFile, ...] = ()
    # What the host paths of a whole bus's device files start with. See `whole_bus.py`.
    bus: str = ""
    # The folder of its gate on the host, if its container has one. See `gate.py`.
    gate: str = ""
    # The host path that its container has as /dev/snd. See `sound.py`.
    sound: str = ""
    # Its CAN interface moves into the pod, unless that has the host's network. See `can/`.
    moves_interface: bool = False
    live: LiveFolders | None = None
    portable: Portable | None = None
    # The kubelet's records tell only a part of it, and `migrate.py` has yet to find the rest.
    is_partial: bool = False

    def __hash__(self) -> int:
        return hash((self.name, self.ids))

    @property
    def is_live_all(self) -> bool:
        return self.live is not None and self.live.live.standing

    @property
    def names_hardware(self) -> bool:
        """Whether a `match` found it, so that it follows its hardware and not its paths."""
        return self.seed.startswith("match:")

    @property
    def needs_fence(self) -> bool:
        """Whether the runtime lets its container open more than its own devices."""
        return bool(self.live or self.bus)

    @property
    def has_files_to_keep(self) -> bool:
        has_links = any(file.kind == "link" for file in self.files)
        return has_links or bool(self.live or self.portable or self.bus or self.gate)

    @property
    def real_paths(self) -> set[str]:
        """The host's own paths that the container is given, itself or as a copy."""
        paths = {file.path for file in self.files if file.kind == "real"}
        if self.portable:
            own = {file.path for file in self.files}
            sources = {file.source for file in self.portable.given if not file.numbers}
            paths |= {source for source in sources - own if source.startswith("/dev/")}
        return paths


def config_for(resource: Resource, group: int) -> Resource:
    """All of a resource that decides what one group's devices are, and what comes with them."""
    return Resource(
        name=resource.name,
        groups=(replace(resource.groups[group], if_none=None),) if resource.groups else (),
        exclude=resource.exclude,
        extra_devices=resource.extra_devices,
        mounts=resource.mounts,
        env=resource.env,
        real_paths=resource.real_paths,
        portable=resource.portable,
        kubevirt=resource.kubevirt,
        mps=resource.mps,
    )


def annotation_of(grants: Sequence[Grant]) -> dict[str, str]:
    """For the grants of one reply."""
    return {ANNOTATION + digest(grants[0].name, 16): msgspec.json.encode(grants).decode()} if grants else {}


def grants_in(annotation: str) -> list[Grant]:
    """Raises ValueError."""
    return msgspec.json.decode(annotation, type=list[Grant])
