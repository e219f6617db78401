"""Hardware that a pod holds, and that another resource has given to another pod as well."""

from collections.abc import Iterator
from itertools import product

from ....model.text import some
from ....model.view import DeviceView
from ..report import is_holder
from .case import Case, Finding


def findings(case: Case) -> Iterator[Finding]:
    held = [hold.device for hold in case.holds if hold.device.present]
    present = [device for view in case.views_here for device in view.devices if device.present]
    for device, twin in product(held, present):
        rivals = [holder.title for holder in twin.claims if not is_holder(case.pod, holder)]
        # With several slots on both sides, it is meant to be shared.
        if twin is not device and rivals and 1 in (device.slots, twin.slots) and _is_same(device, twin):
            text = f"{device.name} was also given to {some(rivals)}, so the programs disturb each other."
            lines = (f"the pod holds it as {device.resource}", f"{twin.resource} offers it too, as {twin.name}")
            remedy = "Offer it once: narrow a match or a glob, or add `exclude`. Then delete one of the pods."
            yield Finding("given-twice", text, remedy, lines)


def _is_same(device: DeviceView, twin: DeviceView) -> bool:
    ours, theirs = _device_files(device), _device_files(twin)
    if not ours or not theirs:
        return False
    # One file in common is not enough: all of a host's sound cards have the same timer.
    if ours <= theirs or theirs <= ours:
        return True
    # A raw USB file can take the whole stick from its driver. Two ttys of one stick do not meet.
    port = device.attributes.get("port")
    is_raw = any(path.startswith("/dev/bus/usb/") for path in ours | theirs)
    return is_raw and port is not None and port == twin.attributes.get("port")


def _device_files(device: DeviceView) -> set[str]:
    paths = (file.resolved or file.host_path for file in device.nodes)
    return {path for path in paths if path.startswith("/dev/")}
