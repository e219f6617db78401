"""The one way in which the agent writes a file."""

import os
import stat
from contextlib import suppress


def write_whole(path: str, data: bytes, *, draft: str, durable: bool) -> None:
    """A reader sees the old file or the new one. A `durable` one also outlasts a power cut. Raises OSError."""
    with open(draft, "wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    os.replace(draft, path)


def make_node(path: str, numbers: int, mode: int, gid: int, *, draft: str) -> None:
    """A character device, which is never seen without its mode and group. Raises OSError."""
    with suppress(FileNotFoundError):
        os.unlink(draft)
    os.mknod(draft, stat.S_IFCHR, numbers)
    os.chown(draft, -1, gid)
    os.chmod(draft, mode)
    os.replace(draft, path)
