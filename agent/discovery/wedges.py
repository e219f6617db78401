"""GPUs that their kernel driver has given up on, which it calls wedged. They open and list their codecs as before."""

import time
from collections.abc import Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from ..host.root import HostRoot
from ..host.sysfs import Sysfs
from ..host.wedges import REMEDY, WEDGED, can_be_asked, is_wedged
from ..matching.groups.kfd import gpu_of
from ..model.device import Device
from ..model.facts import Entry, printable
from .reads import TimedReads

# Asking may wake a GPU, so one that sleeps is asked only this often.
_SECONDS_IF_ASLEEP = 600


def with_wedges(device: Device, root: HostRoot, announced: Mapping[str, str], reads: TimedReads) -> Device:
    """`announced` has the value of each WEDGED event, by the GPU's sysfs folder.

    A device with several GPUs, such as all of /dev/dri, is of use for as long as one of them works.
    """
    faults: dict[str, str | None] = {}
    for entry in _gpu_files(device, root):
        gpu = gpu_of(entry)
        if gpu in announced:
            faults[gpu] = f"{WEDGED} (WEDGED={printable(announced[gpu])}); {REMEDY}"
        elif can_be_asked(entry) and _answer(root, entry, reads):
            faults[gpu] = f"{WEDGED}; {REMEDY}"
        else:
            faults.setdefault(gpu, None)
    if not faults or not all(faults.values()):
        return device
    return replace(device, fault=next(iter(faults.values())), doubt="")


def _gpu_files(device: Device, root: HostRoot) -> Iterator[Entry]:
    for entry in device.entries:
        files = map(Sysfs(root).described, root.glob("/dev/dri/*")) if entry.resolved == "/dev/dri" else (entry,)
        yield from (file for file in files if file.chain and file.name.startswith(("card", "renderD")))


def _answer(root: HostRoot, entry: Entry, reads: TimedReads) -> bool | None:
    is_asleep = root.text(f"{gpu_of(entry)}/power/runtime_status") == "suspended"
    version = ("asleep", time.monotonic() // _SECONDS_IF_ASLEEP) if is_asleep else None
    return reads.ask(("wedged", entry.resolved, entry.inode), partial(is_wedged, root, entry), version)
