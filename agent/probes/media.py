"""The media controller: which device files belong to the graph that a camera's frames pass through."""

import struct
from contextlib import suppress

from ..host.ioctl import opened
from ..host.root import HostRoot
from ..model.facts import Entry

# struct media_entity_desc: its id, and the numbers of its device file. With _NEXT, the entity after that id is meant.
_ENUM_ENTITIES, _ENTITY, _NEXT = 0xC1007C01, struct.Struct("=I68xII176x"), 0x80000000
_MOST_ENTITIES = 4096


def graph_of(video: Entry, root: HostRoot) -> list[str]:
    """Returns the media device that lists `video`, and all else that it lists, provided that all of them exist."""
    files = (*root.glob("/dev/video*"), *root.glob("/dev/v4l-subdev*"))
    paths = {(file.major, file.minor): file.path for file in files if file.is_device and file.path == file.resolved}
    for media in root.glob("/dev/media*"):
        listed = _listed_numbers(root.local(media.resolved))
        if (video.major, video.minor) in listed and all(numbers in paths for numbers in listed):
            return [media.resolved, *(paths[numbers] for numbers in listed)]
    return []


def _listed_numbers(path: str) -> list[tuple[int, int]]:
    found, id = [], 0
    # The driver ends the list with EINVAL. Another device's file may not even open.
    with suppress(OSError), opened(path) as ioctl:
        for _ in range(_MOST_ENTITIES):
            id, major, minor = _ENTITY.unpack(ioctl(_ENUM_ENTITIES, _ENTITY.pack(id | _NEXT, 0, 0)))
            if major:
                found.append((major, minor))
    return found
