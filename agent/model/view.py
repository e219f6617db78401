"""The node as everything that only reads it sees it. /devices is a NodeView as JSON.

A view is frozen, and complete: a reader needs nothing else, and finds what changed with `changes.diff`. No field
may change its name or meaning. A new one needs a default, since events.json has the view of an earlier release.
"""

from collections.abc import AsyncIterator
from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from .names import slots_name

# The hardware may be sound; the cluster cannot be read; no successor could run; it could get other hardware; it would
# lack the pod's data; a PodDisruptionBudget protects the pod.
WaitCode = Literal["doubt", "unknown", "no-room", "other-hardware", "data", "budget"]
# states.py decides these three, and docs/status.md explains them.
State = Literal["Healthy", "Unhealthy", "Cordoned", "Replugged", "Missing", "Awaited", "Away"]
Repair = Literal["restart", "new-pod"]
TroubleCode = Literal["missing", "unhealthy", "withheld", "probe", Repair, "not-healed", "config", "holders", "warning"]


class _View(Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class TroubleView(_View, frozen=True, kw_only=True):
    """One thing that is wrong with a device, or with the node."""

    code: TroubleCode
    # Any lines after the first are a program's log.
    text: str
    remedy: str = ""
    # When it happened, where the text speaks of that, in seconds since 1970.
    at: float | None = None


class ResourceView(_View, frozen=True, kw_only=True):
    """A name that pods can ask for."""

    name: str
    # None for a configured resource.
    parent: str | None
    registered: bool
    capacity: int
    free: int
    # True for `.slots`, which only counts, and gives no device.
    counter: bool = False
    # A scan or a probe has yet to answer, so a device that is not here is not known to be gone.
    pending: bool = False
    # What the resource's scan is stuck on. Meanwhile its devices are those that were last seen.
    waiting: str | None = None
    # The capabilities that a device must have for this name.
    needs: tuple[str, ...] = ()
    # True for a configured resource that has probes, and so can have further names.
    probed: bool = False


class HeldPathView(_View, frozen=True, kw_only=True):
    """A host path in a holder's reply, with device numbers such as "188:0"."""

    path: str
    # What it led to last, which is what a container gets that starts now.
    numbers: str
    # What it led to when the agent first knew of the holder.
    first: str
    # False while it leads nowhere. Its numbers may then pass to other hardware.
    present: bool = True


class HolderView(_View, frozen=True, kw_only=True):
    """One pod's hold on one slot. The pods that share a DRA claim have the same `resource` and `id`."""

    resource: str
    id: str
    namespace: str | None
    pod: str | None
    pod_uid: str | None
    container: str | None
    # The pod's paths no longer lead to its device, or lack the name that it now has. Only a new pod mends that.
    outdated: bool = False
    # Those that its program needs. None only in what an earlier release stored.
    paths: tuple[HeldPathView, ...] | None = None
    # Until when they are known to have led to their `first` numbers, in seconds since 1970. None if they always have.
    first_until: float | None = None
    # One of them is a real path, which is gone while the device is there, or has passed to another device.
    astray: Literal["gone", "passed"] | None = None
    # It was given the agent's own device files, which any user can open.
    portable: bool = False
    # What it takes to reach the device after a replug. "restart" is for a container from before `renumbered`.
    repair: Repair | None = None

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.pod}" if self.pod else f"pod {self.pod_uid or '(starting)'}"


class PathView(_View, frozen=True, kw_only=True):
    host_path: str
    container_path: str
    link: str | None
    mode: str
    gid: int
    uid: int = 0
    # Where `host_path` leads, if that is a link.
    resolved: str | None = None
    # udev's names for it. They are read only for a portable resource.
    links: tuple[str, ...] = ()


class ProbeView(_View, frozen=True, kw_only=True):
    name: str
    state: Literal["pending", "ok", "failed"]
    error: str | None


class HardwareView(_View, frozen=True, kw_only=True):
    """A device file, as a cordon knows it. The files of one piece of hardware have the same `ids`."""

    # A new cordon takes the first. One that has any of the others holds too.
    ids: tuple[str, ...]
    # Which part of the hardware it is, such as one port of a serial adapter. Empty for all of it.
    part: str = ""
    name: str = ""
    serial: str = ""
    port: str = ""
    # Its paths, links included, and a GPU's UUID.
    names: tuple[str, ...] = ()
    # False where it is known only as a held device that is no longer found.
    present: bool = True

    @property
    def key(self) -> str:
        """The key of a cordon on this part alone."""
        return f"{self.ids[0]}.{self.part}" if self.part else self.ids[0]

    def is_under(self, key: str) -> bool:
        whole, _, part = key.partition(".")
        return whole in self.ids and (not part or not self.part or part == self.part)


class CordonView(_View, frozen=True, kw_only=True):
    """A cordon, with its hardware as that was when it was cordoned."""

    key: str
    name: str
    serial: str = ""
    port: str = ""
    names: tuple[str, ...] = ()
    draining: bool = False


class DeviceView(_View, frozen=True, kw_only=True):
    """A device that is offered or held. `resource` and `id` together tell it from all others."""

    resource: str
    id: str
    # As a person would say it: "Sonoff Zigbee Dongle (/dev/ttyUSB0, port 1-2)".
    name: str = ""
    health: Literal["Healthy", "Unhealthy"]
    reason: str | None
    # False for a held device whose hardware is away.
    present: bool = True
    # It is away, but the agent has only just started and has yet to see it. So it is Healthy, and not lost.
    awaited: bool = False
    slots: int
    used: int = 0
    free: int
    nodes: tuple[PathView, ...]
    # The device files that come with it, such as /dev/kfd: the host's path of each, by its path in the container.
    extras: dict[str, str] = {}
    # The mountPath beside its match. A file there keeps that path, whatever name the kernel gives it.
    mount_path: str = ""
    # With `portable`: the host's device file behind each usual name, such as /dev/video0, unless that path is taken.
    usual_names: dict[str, str] = {}
    attributes: dict[str, str]
    capabilities: tuple[str, ...]
    probes: tuple[ProbeView, ...]
    claims: tuple[HolderView, ...]
    # When it last came back under other device numbers while it was held, in seconds since 1970. A container that
    # started before then has device files that lead nowhere.
    renumbered: float | None = None
    # How many seconds it must stay lost or Unhealthy before --heal replaces its holders. None for never.
    heal_after: int | None = None
    # Its holders see it come and go, so it is Healthy while it is away. With "all" it stands for every match.
    live: bool | Literal["all"] = False
    # Why its loss or fault may be the agent's own, and not the hardware's.
    doubt: str | None = None
    # Whether any other device of its resource would do for its holders.
    interchangeable: bool = False
    # Of its device files, as in "188:0".
    numbers: tuple[str, ...] = ()
    # A new holder gets the agent's own device files, which any user can open.
    portable: bool = False
    # Why nobody new may have it, where that is no fault of the hardware: it is cordoned or excluded, say.
    withheld: str | None = None
    # The keys of the cordons that are on it.
    cordons: tuple[str, ...] = ()
    # What a person can do about `reason`.
    remedy: str = ""
    state: State = "Healthy"
    troubles: tuple[TroubleView, ...] = ()

    @property
    def key(self) -> tuple[str, str]:
        return self.resource, self.id

    @property
    def in_service(self) -> bool:
        """Whether it is there, has no fault, and is not cordoned."""
        return self.state in ("Healthy", "Replugged", "Away") and not self.cordons

    @property
    def lost(self) -> bool:
        return not self.present and not self.awaited


class SkipView(_View, frozen=True, kw_only=True):
    resource: str
    group: int | None
    reason: str
    remedy: str = ""
    # The ID of the device that it is about, if there is one.
    id: str = ""
    # "require" where the device lacks a required capability. The reason then has the errors of its probes.
    # "none-found" where a group with `match`, `usb` or `ifNone` finds no hardware at all.
    code: str = ""
    # The names that `expose` asks for, and that are not offered for this reason.
    names: tuple[str, ...] = ()


class FailedProbeView(_View, frozen=True, kw_only=True):
    """A probe that fails, perhaps on a device that is not in `devices` because `require` leaves it out."""

    resource: str
    id: str
    device: str
    probe: str
    error: str
    # The device's `reason` has this error.
    in_reason: bool = False
    remedy: str = ""


class WaitView(_View, frozen=True, kw_only=True):
    """Why --heal leaves a pod as it is, though its device is in trouble."""

    namespace: str
    pod: str
    pod_uid: str
    # The device's.
    resource: str
    id: str
    code: WaitCode
    reason: str


class MissingView(_View, frozen=True, kw_only=True):
    """A device that was lost while a pod held it, and is not back. It stays here after that pod has gone."""

    resource: str
    id: str
    name: str
    # Of its first device file.
    path: str
    attributes: dict[str, str]
    # NAMESPACE/NAME of a pod that held it then.
    holder: str
    # In seconds since 1970.
    since: float
    # The IDs of the resource's other devices then. Any further one counts as its replacement.
    others: tuple[str, ...]

    @property
    def key(self) -> tuple[str, str]:
        return self.resource, self.id


class AbsentView(_View, frozen=True, kw_only=True):
    """A resource with `auto` that has no hardware here, and so no name."""

    name: str
    probed: bool = False
    # It may yet turn out to have some.
    pending: bool = False
    skipped: tuple[SkipView, ...] = ()


class NodeView(_View, frozen=True, kw_only=True):
    # Empty where the agent was not told the Node's name.
    node: str = ""
    version: str = ""
    api: Literal["device-plugin", "dra"] = "device-plugin"
    resources: tuple[ResourceView, ...] = ()
    devices: tuple[DeviceView, ...] = ()
    skipped: tuple[SkipView, ...] = ()
    warnings: tuple[str, ...] = ()
    failed_probes: tuple[FailedProbeView, ...] = ()
    # Why the config file was not reloaded.
    config_error: str | None = None
    # The SHA-256 of the config file as it was last read, also if it was rejected. Empty without a file.
    config_digest: str = ""
    # Those of `warnings` that keep names from being registered, or under DRA from being published.
    hold_ups: tuple[str, ...] = ()
    # False while the kubelet's records cannot be had: pods that ended may then show as holders, and `free` be too low.
    holders_known: bool = True
    # Whether pods have fences, and none has failed. No holder can then open a number that its device has left.
    fenced: bool = False
    # What `warnings` tell of too: "config" for `config_error`, and a resource's name for its `waiting`.
    # None only in what an earlier release stored.
    warns_of: tuple[str, ...] | None = None
    waits: tuple[WaitView, ...] = ()
    # Those in force, also of hardware that is unplugged. None without --cordons.
    cordons: tuple[CordonView, ...] | None = None
    # With --cordons: all that can be cordoned.
    hardware: tuple[HardwareView, ...] = ()
    missing: tuple[MissingView, ...] = ()
    # Configured resources that have yet to be looked for, as the Node's labels are unread. They are not gone.
    undecided: tuple[str, ...] = ()
    # Whether it has --usage, and so serves /usage.
    usage: bool = False
    # Whether it has --heal.
    heal: bool = False
    absent: tuple[AbsentView, ...] = ()
    # What is wrong with the node, and is not in a device's `troubles`.
    troubles: tuple[TroubleView, ...] = ()

    @property
    def every_resource(self) -> tuple[ResourceView, ...]:
        """The resources, and those that are `absent` as they would be without `auto`: registered, and empty."""
        found = list(self.resources)
        for absent in self.absent:
            name = absent.name
            empty = ResourceView(name=name, parent=None, registered=True, capacity=0, free=0, pending=absent.pending)
            found.append(replace(empty, probed=absent.probed))
            if absent.probed and self.api != "dra":
                found.append(replace(empty, name=slots_name(name), parent=name, counter=True))
        return tuple(found)

    def resource_named(self, name: str) -> ResourceView | None:
        return next((resource for resource in self.resources if resource.name == name), None)

    def devices_of(self, parent: str) -> list[DeviceView]:
        return [device for device in self.devices if device.resource == parent]

    def devices_behind(self, resource: ResourceView) -> list[DeviceView]:
        """Returns the devices that have what the name needs, or are held through it."""
        devices = self.devices_of(resource.parent or resource.name)
        if not resource.parent or resource.counter:
            return devices

        def is_behind(device: DeviceView) -> bool:
            # A name that stays only for its holders has no `needs`.
            is_able = bool(resource.needs) and set(resource.needs) <= set(device.capabilities)
            return is_able or any(holder.resource == resource.name for holder in device.claims)

        return [device for device in devices if is_behind(device)]


class Feed(Protocol):
    """What a consumer gets of the agent."""

    def follow(self) -> AsyncIterator[NodeView]:
        """The view now, then each later one. A slow reader skips to the latest, and holds up nobody."""

    async def fresh(self) -> NodeView:
        """The view after a new look at the kubelet's records."""

    def warn(self, source: str, warning: str | None) -> None:
        """Shows the consumer's own trouble in the view and the log, until it says None."""
