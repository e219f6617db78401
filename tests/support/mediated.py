"""A card with virtual GPUs."""

from tests.support.hardware import mediated_device

FIRST, SECOND, LARGE = (f"4b20d080-1b54-4048-85b3-a6a62d165c0{number}" for number in range(3))


def card_with(host, groups):
    host.sysfs("/sys/devices/virtual/misc/vfio", "class/misc", "vfio/vfio")
    card = host.pci("0000:41:00.0", "10de:1eb8", "nvidia")
    for uuid, group in groups.items():
        kind = ("nvidia-230", "GRID T4-4Q") if uuid == LARGE else ()
        mediated_device(host, card, uuid, group, *kind)
    return card
