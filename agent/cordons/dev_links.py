"""The links in /dev, such as udev's by-id, since a user may name a device by any of them."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from ..host.root import HostRoot
from ..model.facts import printable

# These have no links, or none that a person would type.
_PASSED_OVER = frozenset({"bus", "char", "block", "pts", "shm", "mqueue", "hugepages", "device-agent"})


def links_in_dev(root: HostRoot) -> dict[str, list[str]]:
    """Returns the links by their target. None is followed on the disk, as it might lead into a mount that hangs."""
    targets = dict(_links(root, "/dev", depth=2))
    found = defaultdict(list)
    for link, target in sorted(targets.items()):
        found[targets.get(target, target)].append(printable(link))
    return found


def _links(root: HostRoot, folder: str, depth: int) -> Iterator[tuple[str, str]]:
    root.consult(folder)
    with suppress(OSError), os.scandir(root.local(folder)) as entries:
        for entry in entries:
            path = f"{folder}/{entry.name}"
            if entry.is_symlink() and (target := root.readlink(path)):
                yield path, os.path.normpath(os.path.join(folder, target))
            elif depth and entry.is_dir(follow_symlinks=False) and entry.name not in _PASSED_OVER:
                yield from _links(root, path, depth - 1)
