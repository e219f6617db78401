"""Devices that were lost while a pod held them, and are not back.

A view has a lost device only while it is held. Its pod may end, and the next one wait for good, so the loss is
remembered. Hardware that was cordoned, or that nobody was using, is taken to have been removed on purpose.
"""

from collections.abc import Iterator

from ..model.facts import printable
from ..model.view import DeviceView, MissingView, NodeView

# The agent cannot see whether any pod still wants the device, and nothing may stay on for good.
KEPT_SECONDS = 7 * 24 * 3600
Missing = tuple[MissingView, ...]


def newly_lost(known: Missing, view: NodeView) -> list[DeviceView]:
    """A holder with no name is only in the kubelet's checkpoint, and may have ended long ago."""
    keys = {missing.key for missing in known}
    lost = [device for device in view.devices if device.lost and not device.cordons and device.key not in keys]
    decided = [device for device in lost if device.resource not in view.undecided]
    return [device for device in decided if any(holder.pod for holder in device.claims)]


def updated(known: Missing, old: NodeView, new: NodeView, now: float) -> Missing:
    """`old` is the view before `new`, and `now` is in seconds since 1970."""
    added = (_entry(device, known, old, now) for device in newly_lost(known, new))
    return (*(missing for missing in known if _lasts(missing, new, now)), *added)


def _entry(device: DeviceView, known: Missing, old: NodeView, now: float) -> MissingView:
    others = set(_ids_here(old, device.resource))
    if device.id in others:
        others |= {missing.id for missing in known if missing.resource == device.resource}
    else:
        # It was not seen to leave, so any device that is here may be the same one under another ID.
        others = set()
    return MissingView(
        resource=device.resource,
        id=device.id,
        name=printable(device.name),
        path=printable(device.nodes[0].host_path) if device.nodes else "",
        attributes=device.attributes,
        holder=next(holder.title for holder in device.claims if holder.pod),
        since=now,
        others=tuple(sorted(others - {device.id})),
    )


def _lasts(missing: MissingView, view: NodeView, now: float) -> bool:
    for device in view.devices:
        if device.key == missing.key and not device.present:
            return not device.cordons
    is_configured = missing.resource in (*view.undecided, *(resource.name for resource in view.every_resource))
    is_replaced = any(id not in missing.others for id in _ids_here(view, missing.resource))
    return is_configured and not is_replaced and now - missing.since < KEPT_SECONDS


def _ids_here(view: NodeView, resource: str) -> Iterator[str]:
    yield from (device.id for device in view.devices if device.resource == resource and device.present)
    # A device that is not offered is there all the same.
    yield from (skip.id for skip in view.skipped if skip.resource == resource and skip.id)
