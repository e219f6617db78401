"""Asks a GPU's kernel driver whether it has given the GPU up, which it calls wedged."""

import errno
from contextlib import suppress

from ..model.facts import Entry
from .ioctl import opened
from .root import HostRoot

# By driver: a request that changes nothing, and its error on a wedged GPU. They are DRM_IOCTL_I915_GEM_THROTTLE and
# DRM_IOCTL_GET_CAP. i915 sends no event for some of its wedges, and none is repeated for an agent that starts later.
_QUESTIONS = {"i915": (0x6458, errno.EIO), "xe": (0xC010640C, errno.ECANCELED)}
WEDGED = "the kernel says that the GPU is wedged"
REMEDY = "read the kernel's log, then unbind and bind the GPU's driver, or reboot"


def can_be_asked(entry: Entry) -> bool:
    # Whoever opens a card file first becomes the master of its displays.
    return entry.name.startswith("renderD") and entry.description.get("driver") in _QUESTIONS


def is_wedged(root: HostRoot, entry: Entry) -> bool:
    """The entry is one that `can_be_asked`. The call may block, and returns False if the agent may not ask."""
    request, if_wedged = _QUESTIONS[entry.description["driver"]]
    with suppress(OSError), opened(root.local(entry.resolved)) as ioctl:
        try:
            ioctl(request, bytes(16))
        except OSError as error:
            return error.errno == if_wedged
    return False
