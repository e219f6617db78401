"""What can be said of a `match` group's devices only once their probes have answered."""

from collections import Counter

from msgspec.structs import replace

from .device import Device
from .spec import Resource


def refined(resource: Resource, devices: tuple[Device, ...]) -> tuple[Device, ...]:
    """`devices` have their capabilities, and are withheld where they lack a required one."""
    if not any(group.match for group in resource.groups):
        return devices
    return _without_parents(resource, devices)


def _without_parents(resource: Resource, devices: tuple[Device, ...]) -> tuple[Device, ...]:
    """An SR-IOV parent's work comes out of its functions' time, and resetting it resets them all."""
    # A function whose probe has yet to answer counts, or the parent could be given out in that moment.
    functions = Counter(
        (device.group, parent)
        for device in devices
        if resource.groups[device.group].match and (not device.withheld or device.pending)
        if (parent := _parent_of(device))
    )
    if not functions:
        return devices
    result = []
    for device in devices:
        count = functions[device.group, device.attributes.get("pciAddress", "")]
        if count and not device.withheld:
            why = f"is the SR-IOV parent of {count} of this group's devices, which are offered in its place"
            result.append(replace(device, withheld=why))
        else:
            result.append(device)
    return tuple(result)


def _parent_of(device: Device) -> str | None:
    hardware = device.nodes[0].entry.hardware
    return hardware.attributes.get("physfn") if hardware else None
