"""What happened between two views."""

from collections.abc import Iterator

from msgspec import Struct

from .view import DeviceView, HolderView, NodeView


class _Change(Struct, frozen=True):
    # As it is now or, where it has left the view, as it was last.
    device: DeviceView


class Found(_Change, frozen=True):
    """The hardware is there, and was not before."""


class Lost(_Change, frozen=True):
    """The hardware has left, or the config no longer offers it."""


class HealthChanged(_Change, frozen=True):
    """Hardware that is there is Unhealthy, or is so for another reason, or is Healthy again."""


class Replugged(_Change, frozen=True):
    """A held device has other device numbers than it had."""


class Held(_Change, frozen=True):
    holder: HolderView


class Released(_Change, frozen=True):
    holder: HolderView


Change = Found | Lost | HealthChanged | Replugged | Held | Released


def diff(old: NodeView, new: NodeView) -> list[Change]:
    before, after = ({device.key: device for device in view.devices} for view in (old, new))
    changes: list[Change] = []
    for key in before | after:
        if before.get(key) is not after.get(key):
            changes += _of_hardware(before.get(key), after.get(key))
    # A hold is the same hold when an edit of the config moves it to another device.
    held_before, held_after = _holds(old), _holds(new)
    changes += (Released(*hold) for key, hold in held_before.items() if key not in held_after)
    changes += (Held(*hold) for key, hold in held_after.items() if key not in held_before)
    return changes


def _of_hardware(old: DeviceView | None, new: DeviceView | None) -> Iterator[Change]:
    if not new:
        if old and not old.lost:
            yield Lost(old)
        return
    if not new.present:
        if old and not old.lost and new.lost:
            yield Lost(new)
        return
    if not old or not old.present:
        yield Found(new)
    if new.reason != (old.reason if old and old.present else None):
        yield HealthChanged(new)
    if old and new.renumbered and new.renumbered != old.renumbered:
        yield Replugged(new)


def _holds(view: NodeView) -> dict[tuple[str, str, str], tuple[DeviceView, HolderView]]:
    """Returns the holds whose pod is known. Until then there is nobody to tell of them."""
    return {
        (holder.resource, holder.id, holder.pod_uid): (device, holder)
        for device in view.devices
        for holder in device.claims
        if holder.pod_uid
    }
