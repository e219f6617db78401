"""A GPU has one health under all its names, though only one of its resources may have a probe that finds it broken.

A probe that has never worked says nothing about a GPU, since many lack VA-API. So after the agent's restart it counts
only if a pod holds the GPU through that resource, which proves that it did work.
"""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from ..model.device import Device, Family
from ..model.names import ID_LENGTH
from .groups.kfd import gpu_of


def with_one_health(families: list[Family], held: Iterable[tuple[str, Collection[str]]]) -> list[Family]:
    """`held` has the resource and the IDs of each grant."""
    held_ids = {(resource, id[:ID_LENGTH]) for resource, ids in held for id in ids}
    # By the GPU's sysfs folder: the resource that has found it wanting, and its device there.
    troubled: dict[str, tuple[str, Device]] = {}
    for family in families:
        for device in family.devices if family.resource.require else ():
            if _is_in_trouble(family.name, device, held_ids):
                troubled |= dict.fromkeys(_gpus_of(device), (family.name, device))
    if not troubled:
        return families
    return [
        replace(family, devices=tuple(_following(device, troubled) for device in family.devices)) for family in families
    ]


def _is_in_trouble(resource: str, device: Device, held_ids: set[tuple[str, str]]) -> bool:
    if device.withheld_code != "require":
        return device.fault_code == "require"
    is_unconfirmed = device.pending or any(result.error for result in device.probes)
    return is_unconfirmed and any((resource, id) in held_ids for id in device.ids)


def _following(device: Device, troubled: dict[str, tuple[str, Device]]) -> Device:
    """A device with several GPUs is of use for as long as one of them works."""
    gpus = _gpus_of(device)
    if device.fault or device.withheld or not gpus or not gpus <= troubled.keys():
        return device
    resource, source = troubled[min(gpus)]
    # Its probes tell whether it is still awaited, and what a person can do.
    telling = (result for result in source.probes if result.state != "ok" or result.lost)
    device = replace(device, probes=(*device.probes, *telling))
    if source.fault:
        return replace(device, fault=f"as {resource}: {source.fault}", fault_code="require", doubt=source.doubt)
    return replace(device, withheld=f"as {resource}: {source.withheld}", remedy=source.remedy)


def _gpus_of(device: Device) -> set[str]:
    return {gpu_of(entry) for entry in device.entries if entry.chain and entry.chain[0].subsystem == "drm"}
