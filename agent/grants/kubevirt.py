"""The variables from which KubeVirt learns the addresses of a virtual machine's host devices."""

from collections.abc import Iterable, Iterator, Sequence

from ..matching.groups.vfio import mediated_device
from ..model.device import Device


def variables(names: Iterable[str], devices: Sequence[Device]) -> dict[str, str]:
    """`names` are the resource names that the devices may have been asked for by."""
    found = list(dict.fromkeys(pair for device in devices for pair in _addresses(device)))
    return {
        # KubeVirt's own rule, which leaves a dash as it is.
        f"{bus}_RESOURCE_{name.upper().replace('/', '_').replace('.', '_')}": ",".join(addresses)
        for name in names
        for bus in ("PCI", "MDEV_PCI", "USB")
        if (addresses := [address for its_bus, address in found if its_bus == bus])
    }


def _addresses(device: Device) -> Iterator[tuple[str, str]]:
    """KubeVirt takes one address for each unit that it asks for, so of a PCI device only the first counts."""
    if mediated := next(filter(None, map(mediated_device, device.entries)), None):
        yield "MDEV_PCI", mediated.name
    elif address := device.attributes.get("pciAddress"):
        yield "PCI", address
    for entry in device.entries:
        if entry.hardware and entry.hardware.bus == "usb":
            read = entry.hardware.attributes.get
            yield "USB", f"{read('busnum')}:{read('devnum')}"
