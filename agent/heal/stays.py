"""When each device has been on this node. One that was on some node while the lost device was here is other hardware.

Only devices that are not interchangeable are followed. Times are in seconds since 1970, as other nodes read them too.
"""

import math
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from ..model.names import digest
from ..model.view import DeviceView, NodeView
from .rules import is_settled

# When a device came that was there at the first look for its resource.
_ALWAYS = 0.0
_MAX_ENDED, _MAX_ARRIVALS, _MAX_EARLIER = 200, 32, 8


class Stay(Struct, frozen=True, omit_defaults=True):
    resource: str
    id: str
    # A digest of the model and the serial number. Unlike the ID, it is the same in every socket.
    kind: str
    came: float
    left: float | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.resource, self.id


class Arrival(Struct, frozen=True):
    """A device that is here now, and was not always."""

    stay: Stay
    # The ended stays that may have been this device's, the latest first.
    earlier: tuple[Stay, ...]
    free: int
    capabilities: tuple[str, ...]

    def can_replace(self, lost: Stay, lost_at: float) -> bool:
        """Whether it is new since the loss. A device like the lost one may also have been here before that one came."""
        after = lost.came if lost.kind == self.stay.kind else -math.inf
        stays = (stay for stay in (self.stay, *self.earlier) if stay != lost)
        return not any(stay.came < lost_at and after < (stay.left or math.inf) for stay in stays)


class Record(Struct, frozen=True):
    """The content of stays.json."""

    # Those that have been looked for.
    resources: tuple[str, ...] = ()
    current: tuple[Stay, ...] = ()
    # The latest first.
    ended: tuple[Stay, ...] = ()


class Stays:
    def __init__(self, now: float) -> None:
        self.record = Record()
        # The newest first.
        self.arrivals: list[Arrival] = []
        self._started = now
        # The resources that have been looked for since then.
        self._followed: set[str] = set()

    def note(self, view: NodeView, now: float) -> None:
        """It must see every view."""
        configured = {resource.name for resource in view.every_resource if not resource.parent}.union(view.undecided)
        settled = {name for name in configured if is_settled(view, name)}
        devices = {device.key: device for device in view.devices if not device.lost and not device.interchangeable}
        current, ended = {}, list(self.record.ended)
        for stay in (stay for stay in self.record.current if stay.resource in configured):
            device = devices.get(stay.key)
            if stay.resource in settled and (not device or (device.present and _kind(device) != stay.kind)):
                ended.insert(0, replace(stay, left=now))
            else:
                # Once the clock has been set back, a device that came earlier would seem to come after a loss.
                current[stay.key] = stay if stay.came <= now else replace(stay, came=_ALWAYS)
        for key, device in devices.items():
            if key not in current and device.present and device.resource in settled:
                current[key] = _resumed(ended, device, now) or _stay(device, self._arrival_time(device.resource, now))
        self._followed = self._followed & configured | settled
        resources = sorted(configured.intersection(self.record.resources) | settled)
        self.record = Record(tuple(resources), tuple(current.values()), tuple(ended[:_MAX_ENDED]))
        self.arrivals = list(_arrivals(self.record, devices.values()))

    def latest_of(self, device: DeviceView) -> Stay:
        stays = (stay for stay in (*self.record.current, *self.record.ended) if stay.key == device.key)
        return next(stays, None) or _stay(device, _ALWAYS)

    def _arrival_time(self, resource: str, now: float) -> float:
        if resource in self._followed:
            return now
        return self._started if resource in self.record.resources else _ALWAYS


def _kind(device: DeviceView) -> str:
    return digest(" ".join(device.attributes.get(key, "") for key in ("vendor", "product", "serial")))


def _stay(device: DeviceView, came: float) -> Stay:
    return Stay(device.resource, device.id, _kind(device), came)


def _resumed(ended: list[Stay], device: DeviceView, now: float) -> Stay | None:
    """Takes back a stay that ended too lately for a pod to have followed the device, as with a loose cable."""
    stay = next((stay for stay in ended if stay.key == device.key), None)
    if stay and stay.left and stay.kind == _kind(device) and now < stay.left + (device.heal_after or 0):
        ended.remove(stay)
        return replace(stay, left=None)
    return None


def _arrivals(record: Record, devices: Iterable[DeviceView]) -> Iterator[Arrival]:
    present = {device.key: device for device in devices if device.present}
    stays = [stay for stay in record.current if stay.came != _ALWAYS and stay.key in present]
    for stay in sorted(stays, key=lambda stay: stay.came, reverse=True)[:_MAX_ARRIVALS]:
        alike = (ended for ended in record.ended if (ended.resource, ended.kind) == (stay.resource, stay.kind))
        # It may be any equal device that is away, in another socket.
        earlier = [ended for ended in alike if ended.id == stay.id or ended.key not in present]
        yield Arrival(stay, tuple(earlier[:_MAX_EARLIER]), present[stay.key].free, present[stay.key].capabilities)
