"""The one way in which the agent makes a file: under a `draft` name, which then takes its place in one step.

A reader sees the old file or the new one. Each function raises OSError.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def write_whole(path: str, data: bytes, *, draft: str, durable: bool) -> None:
    """A `durable` file also outlasts a power cut."""
    with _replacing(path, draft), open(draft, "wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def make_link(path: str, target: str, *, draft: str) -> None:
    with _replacing(path, draft):
        os.symlink(target, draft)


def make_device_file(path: str, numbers: int, mode: int, gid: int, *, draft: str, block: bool = False) -> None:
    """A device file, which is never seen without its mode and group."""
    with _replacing(path, draft):
        os.mknod(draft, stat.S_IFBLK if block else stat.S_IFCHR, numbers)
        label_for_containers(draft)
        os.chown(draft, -1, gid)
        os.chmod(draft, mode)


def label_for_containers(path: str | os.PathLike[str]) -> None:
    """SELinux lets a container use a bound file only with this label, which those in its own /dev have too."""
    # Most hosts have no SELinux.
    with suppress(OSError):
        os.setxattr(path, "security.selinux", b"system_u:object_r:container_file_t:s0\0")


@contextmanager
def _replacing(path: str, draft: str) -> Iterator[None]:
    with suppress(FileNotFoundError):
        os.unlink(draft)
    yield
    os.replace(draft, path)
