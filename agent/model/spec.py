"""The classes for what a config says about a resource.

These classes are the one description of the format: the reader and the JSON Schema both follow their annotations.
In an Annotated field a string is the description and a function is a check.
"""

from functools import cached_property
from typing import Annotated, ClassVar, Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from . import checks
from .properties import in_order

# Marks a list that may be written as its only item.
ONE_OR_MANY = object()
# Marks a field that the reader fills in, and that no key sets.
NO_KEY = object()
BUILT_IN_PROBES = ("vaapi", "usb", "pci", "v4l2", "nvidia", "rocm", "alsa", "serial", "vendor")

Text = Annotated[str, checks.plain]
Pattern = Annotated[str, checks.pattern]
MountPath = Annotated[
    str, "The path in the container. After a trailing slash, the node's name is added.", checks.plain, str.strip
]
Liveness = bool | Literal["all"]
Permissions = Annotated[str, "Device cgroup access: some of r, w and m.", checks.permissions]


class Spec(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    # The field that a bare string stands for.
    shorthand: ClassVar[str | None] = None
    # Whether every unknown key is a mistake, even one that resembles no real key.
    strict: ClassVar[bool] = False


class PathSpec(Spec, frozen=True):
    path: Annotated[str, "An absolute path or a Go-style glob.", checks.path_pattern]
    mount_path: MountPath = ""
    type: Annotated[Literal["Device", "Mount"], "A device node, or a file or folder to bind."] = "Device"
    permissions: Permissions = "mrw"
    read_only: Annotated[bool, "For a Mount."] = False
    limit: Annotated[int, "How often the matches may repeat to keep up with a longer list.", checks.count] = 1
    optional: Annotated[bool, "Leave this entry out when nothing matches."] = False
    expand: Annotated[bool, "Hand out the nodes below a folder in place of the folder."] = False


class UsbSpec(Spec, frozen=True):
    vendor: Annotated[str, "The vendor id, in hex.", checks.hex_id] = "0000"
    product: Annotated[str, "The product id, in hex.", checks.hex_id] = "0000"
    serial: Annotated[str, "The exact serial number.", checks.plain] = ""


class Match(Spec, frozen=True, dict=True):
    strict: ClassVar[bool] = True

    subsystem: Annotated[str | None, "Which nodes to hand out: tty, video4linux, drm, usb, net...", checks.pattern] = (
        None
    )
    vendor: Annotated[str | None, "The USB or PCI vendor id, in hex.", checks.hex_id_pattern] = None
    product: Annotated[str | None, "The USB or PCI product id, in hex.", checks.hex_id_pattern] = None
    serial: Annotated[str | None, "The USB serial number.", checks.pattern] = None
    port: Annotated[str | None, "The USB port (1-2.3) or the PCI address.", checks.pattern] = None
    interface: Annotated[str | None, "The USB interface number.", checks.interface] = None
    driver: Annotated[str | None, "The kernel driver of the node or of a parent.", checks.pattern] = None
    attributes: Annotated[dict[str, Pattern], "sysfs attributes of the node or a parent.", checks.attribute_names] = {}
    properties: Annotated[
        dict[str, Pattern], "As udevadm info lists them. Needs /run/udev.", checks.property_names
    ] = {}
    uuid: Annotated[str | None, "A GPU's UUID, as nvidia-smi -L or rocminfo prints it.", checks.pattern] = None

    def __post_init__(self) -> None:
        if not any(getattr(self, field) for field in self.__struct_fields__):
            raise ValueError("an empty match would hand out every device; give it a key such as subsystem or vendor")

    @cached_property
    def patterns(self) -> dict[str, str]:
        """All that it asks for but its subsystem, by keys such as `vendor` and `attribute product`."""
        plain = ("vendor", "product", "serial", "port", "interface", "driver", "uuid")
        return {
            **{key: getattr(self, key) for key in plain if getattr(self, key) is not None},
            **{f"attribute {name}": pattern for name, pattern in self.attributes.items()},
            **{f"property {name}": in_order(name, pattern) for name, pattern in self.properties.items()},
        }

    @property
    def names_hardware(self) -> bool:
        """Whether it stands for a whole USB or PCI device, with its device files in every subsystem."""
        return self.subsystem == "pci" or (not self.subsystem and bool(self.vendor or self.product or self.port))


class IfNone(Spec, frozen=True):
    shorthand: ClassVar[str | None] = "reason"

    reason: Annotated[str, "What is missing, in plain words.", checks.plain]
    remedy: Annotated[str, "What a person can do about it.", checks.plain] = ""


class Group(Spec, frozen=True):
    count: Annotated[int, "How many containers may hold each device at once.", checks.count] = 1
    paths: Annotated[tuple[PathSpec, ...], "Paths whose matches are zipped into devices."] = ()
    usb: Annotated[tuple[UsbSpec, ...], "USB ids. All their raw bus nodes together make one device."] = ()
    match: Annotated[tuple[Match, ...], "Each physical device that fits any of these is one device.", ONE_OR_MANY] = ()
    nvidia: Annotated[Literal["gpu", "memory"] | None, "NVIDIA GPUs, as devices or by the GiB."] = None
    mount_path: MountPath = ""
    permissions: Permissions = "mrw"
    split: Annotated[bool, "Beside match: each node, or each DVB adapter, is a device of its own."] = False
    kfd: Annotated[bool, "Beside match: only the GPUs and partitions that ROCm can use."] = False
    gpu: Annotated[bool, "Beside match: only real GPUs, and no virtual display."] = False
    live: Annotated[
        Liveness, "Beside match: a running container sees its device come and go. all: it sees every match."
    ] = False
    if_none: Annotated[IfNone | None, "What to say while the group finds nothing."] = None

    def __post_init__(self) -> None:
        # NVIDIA's own device files are not in sysfs, so only NVML leads from a UUID to them.
        if not self.nvidia and self.match and all(match.uuid and not match.subsystem for match in self.match):
            force_setattr(self, "nvidia", "gpu")
        kinds = [kind for kind in ("paths", "usb", "match", "nvidia") if getattr(self, kind)]
        if len(kinds) > 1 and kinds != ["match", "nvidia"]:
            raise ValueError(f"a group cannot have both {kinds[0]} and {kinds[1]}; put each in a group of its own")
        if (self.split or self.kfd or self.gpu) and kinds != ["match"]:
            raise ValueError("split, kfd and gpu need a match beside them, such as {subsystem: drm}")
        if self.nvidia == "memory" and self.count > 1:
            raise ValueError("a GPU given out by memory has one unit per GiB; remove count")

    @property
    def is_empty(self) -> bool:
        return not (self.paths or self.usb or self.match or self.nvidia)

    @property
    def subsystems(self) -> str:
        """Those of its matches, as a seed has them."""
        return ",".join(sorted({match.subsystem or "" for match in self.match}))


class Probe(Spec, frozen=True):
    shorthand: ClassVar[str | None] = "name"

    name: Annotated[str, f"One of {', '.join(BUILT_IN_PROBES)}, or a label for the command.", checks.plain] = "command"
    command: Annotated[
        tuple[Text, ...], "A program and its arguments. Each line it prints is a capability.", checks.command
    ] = ()
    every: Annotated[int | None, "Seconds until it runs again; 0 for never. Default: 600 for vaapi, else 0."] = None

    def __post_init__(self) -> None:
        if not self.command and self.name not in BUILT_IN_PROBES:
            raise ValueError(
                f"there is no built-in probe {self.name!r}; use one of {', '.join(BUILT_IN_PROBES)}, "
                "or {command: [PROGRAM, ARGUMENT...]}"
            )


class Expose(Spec, frozen=True):
    shorthand: ClassVar[str | None] = "name"

    name: Annotated[str, "A capability or a glob; with all, the name of the combination.", checks.pattern]
    all: Annotated[tuple[Text, ...], "The capabilities that a device needs for this name."] = ()


class Nodes(Spec, frozen=True):
    strict: ClassVar[bool] = True

    names: Annotated[tuple[Pattern, ...], "Globs, of which the Node's name must fit one.", ONE_OR_MANY] = ()
    labels: Annotated[dict[str, str], "Labels that the Node must all have, with these values.", checks.labels] = {}

    def __post_init__(self) -> None:
        if not self.names and not self.labels:
            raise ValueError("give it names or labels, or remove it: an entry without nodes is for every node")


class Mps(Spec, frozen=True):
    shorthand: ClassVar[str | None] = "pipes"

    pipes: Annotated[str, "The daemon's CUDA_MPS_PIPE_DIRECTORY, on the host.", checks.one_path]
    shm: Annotated[str | None, "The host's folder that the daemon has as /dev/shm.", checks.one_path] = None


class Resource(Spec, frozen=True):
    name: Annotated[str, "Offered as DOMAIN/name, or as it is if it has a slash.", checks.resource_name]
    preset: Annotated[str | None, "A preset to start from. Keys given here replace its keys."] = None
    count: Annotated[int | None, "Beside preset: the count of all its groups.", checks.count] = None
    groups: Annotated[tuple[Group, ...], "Each group adds devices to the resource."] = ()
    probes: Annotated[tuple[Probe, ...], "How to learn what each device can do.", ONE_OR_MANY] = ()
    require: Annotated[tuple[Text, ...], "Offer only devices with all these capabilities.", ONE_OR_MANY] = ()
    expose: Annotated[tuple[Expose, ...] | None, "Which capabilities get a name. Omitted: all.", ONE_OR_MANY] = None
    env: Annotated[dict[str, Text], "Variables set with every allocation.", checks.variable_names] = {}
    mounts: Annotated[tuple[PathSpec, ...], "Files and folders bound with every allocation."] = ()
    extra_devices: Annotated[tuple[PathSpec, ...], "Nodes added to every allocation."] = ()
    placement: Annotated[Literal["spread", "pack"], "Prefer the emptiest device, or the fullest."] = "spread"
    max_per_container: Annotated[int, "The most units one container may ask for. 0: no limit."] = 0
    heal_after: Annotated[
        str, "With --heal: seconds that a held device may be lost or Unhealthy, or never.", checks.seconds_or_never
    ] = "60"
    nodes: Annotated[Nodes | None, "The nodes that this entry is for. Of one name, the first that fits counts."] = None
    exclude: Annotated[tuple[Match, ...], "What fits any of these is left out, also of extraDevices.", ONE_OR_MANY] = ()
    live: Annotated[Liveness, "As live in each of its groups."] = False
    real_paths: Annotated[bool, "Give each node under its host path: no link, no mountPath. Implies waitForDevice."] = (
        False
    )
    wait_for_device: Annotated[
        bool, "Have the kubelet ask before each container start whether the device is there."
    ] = False
    interchangeable: Annotated[bool, "With --heal: any of its devices will do for a pod that has lost its own."] = False
    portable: Annotated[
        bool, "Any user can open its nodes, which also have their usual names and udev's. Default: the setting."
    ] = False
    mps: Annotated[Mps | None, "Have NVIDIA's MPS daemon, which you run, enforce each container's share."] = None
    kubevirt: Annotated[bool, "Set the variables that tell KubeVirt a device's PCI or USB address."] = False
    auto: Annotated[bool, "Leave single-holder devices to other entries, and have no name without hardware."] = False
    # A mistyped or misplaced key, with its place and remedy. While there is one, no new pod gets a device.
    mistake: Annotated[str, NO_KEY] = ""

    def __post_init__(self) -> None:
        if self.mps and not all(group.nvidia for group in self.groups):
            raise ValueError("mps shares NVIDIA GPUs; use it with the preset nvidia or nvidia-mem, or remove it")
        if (self.require or self.expose) and not self.probes:
            raise ValueError("require and expose name capabilities, which come from probes; add probes: [...]")
        if self.checks_starts and (self.live or self.is_live):
            raise ValueError(
                "a live device is given as a folder, so realPaths and waitForDevice do not apply; remove them"
            )

    @property
    def checks_starts(self) -> bool:
        return self.real_paths or self.wait_for_device

    @property
    def heal_seconds(self) -> int | None:
        return None if self.heal_after == "never" else int(self.heal_after)

    def has_probe(self, built_in: str) -> bool:
        return any(probe.name == built_in and not probe.command for probe in self.probes)

    @property
    def is_live(self) -> bool:
        return any(group.live for group in self.groups)

    @property
    def uses_nvml(self) -> bool:
        return any(group.nvidia for group in self.groups) or self.has_probe("nvidia") or self._names_a_uuid

    @property
    def uses_kfd(self) -> bool:
        return any(group.kfd for group in self.groups) or self.has_probe("rocm") or self._names_a_uuid

    @property
    def all_matches(self) -> list[Match]:
        return [*self.exclude, *(match for group in self.groups for match in group.match)]

    @property
    def _names_a_uuid(self) -> bool:
        return any(match.uuid for match in self.all_matches)
