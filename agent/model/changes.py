"""What happened between two views."""

from collections.abc import Iterator

from msgspec import Struct

from .view import DeviceView, NodeView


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


Change = Found | Lost | HealthChanged | Replugged


def diff(old: NodeView, new: NodeView) -> list[Change]:
    before, after = ({device.key: device for device in view.devices} for view in (old, new))
    changes: list[Change] = []
    for key in before | after:
        if before.get(key) is not after.get(key):
            changes += _of_hardware(before.get(key), after.get(key))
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
