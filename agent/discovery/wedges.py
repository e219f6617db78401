"""GPUs that their kernel driver has given up on, which it calls wedged. They open and list their codecs as before."""

import errno
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from ..host.root import HostRoot
from ..host.sysfs import Sysfs
from ..matching.groups.kfd import gpu_of
from ..model.device import Device
from ..model.facts import Entry, printable
from .reads import TimedReads

# By driver: a request that changes nothing, and its error on a wedged GPU. They are DRM_IOCTL_I915_GEM_THROTTLE and
# DRM_IOCTL_GET_CAP. i915 sends no event for some of its wedges, and none is repeated for an agent that starts later.
_QUESTIONS = {"i915": (0x6458, errno.EIO), "xe": (0xC010640C, errno.ECANCELED)}
# Asking may wake a GPU, so one that sleeps is asked only this often.
_SECONDS_IF_ASLEEP = 600
WEDGED = "the kernel says that the GPU is wedged"
REMEDY = "read the kernel's log, then unbind and bind the GPU's driver, or reboot"


def is_wedged(root: HostRoot, render_node: Entry) -> bool:
    """It may block. False where the driver cannot be asked, or the agent may not."""
    if not (question := _question(render_node)):
        return False
    # `why` imports the probes on Windows too.
    import fcntl

    request, if_wedged = question
    with suppress(OSError), open(root.local(render_node.resolved), "rb", buffering=0, opener=_without_waiting) as node:
        try:
            fcntl.ioctl(node, request, bytes(16))
        except OSError as error:
            return error.errno == if_wedged
    return False


def can_be_asked(entry: Entry) -> bool:
    return _question(entry) is not None


def with_wedges(device: Device, root: HostRoot, announced: Mapping[str, str], reads: TimedReads) -> Device:
    """`announced` has the value of each WEDGED event, by the GPU's sysfs folder.

    A device with several GPUs, such as all of /dev/dri, is of use for as long as one of them works.
    """
    faults: dict[str, str | None] = {}
    for node in _gpu_nodes(device, root):
        gpu = gpu_of(node)
        if gpu in announced:
            faults[gpu] = f"{WEDGED} (WEDGED={printable(announced[gpu])}); {REMEDY}"
        elif can_be_asked(node) and _answer(root, node, reads):
            faults[gpu] = f"{WEDGED}; {REMEDY}"
        else:
            faults.setdefault(gpu, None)
    if not faults or not all(faults.values()):
        return device
    return replace(device, fault=next(iter(faults.values())), doubt="")


def _gpu_nodes(device: Device, root: HostRoot) -> Iterator[Entry]:
    for entry in device.entries:
        inner = map(Sysfs(root).described, root.glob("/dev/dri/*")) if entry.resolved == "/dev/dri" else (entry,)
        yield from (each for each in inner if each.chain and each.name.startswith(("card", "renderD")))


def _question(entry: Entry) -> tuple[int, int] | None:
    # Whoever opens a card node first becomes the master of its displays.
    return _QUESTIONS.get(entry.description.get("driver", "")) if entry.name.startswith("renderD") else None


def _answer(root: HostRoot, node: Entry, reads: TimedReads) -> bool | None:
    version = None
    with suppress(OSError):
        if root.read(f"{gpu_of(node)}/power/runtime_status").strip() == "suspended":
            version = ("asleep", time.monotonic() // _SECONDS_IF_ASLEEP)
    return reads.ask(("wedged", node.resolved, node.inode), partial(is_wedged, root, node), version)


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
