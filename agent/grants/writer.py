"""The one writer of the files that grants name. It blocks, so it belongs in a thread.

1. It remembers what is on the disk, and touches only what differs from the plan.
2. All that must go goes first. That takes no room, so a full disk leaves nobody a file of another's device.
3. A folder is never replaced, only changed within: a container that has bound it would keep the old one.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ..host.files import label_for_containers, make_device_file, make_link, write_whole
from .live.layout import HIDDEN
from .plan import FOLDER, DeviceFile, File, Folder, Link, Text


class Writer:
    def __init__(self) -> None:
        self.on_disk: dict[str, File] = {}
        self.roots: set[str] = set()

    def read(self, roots: Iterable[str]) -> None:
        """Learns what is in these folders, and forgets all others."""
        self.roots, self.on_disk = set(), {}
        self.read_too(roots)

    def read_too(self, roots: Iterable[str]) -> None:
        """Learns what is in these further folders."""
        for root in roots:
            self.roots.add(root)
            _read_folder(root, self.on_disk)

    def write(self, wanted: Mapping[str, File]) -> dict[str, OSError]:
        """Makes the roots hold these files and no others. Returns the first failure in each root."""
        errors: dict[str, OSError] = {}
        differing = (path for path, file in self.on_disk.items() if wanted.get(path) != file)
        outdated = [path for path in differing if not _can_stay(self.on_disk[path], wanted.get(path))]
        for path in sorted(outdated, reverse=True):
            try:
                _remove(path, self.on_disk[path])
                del self.on_disk[path]
            except OSError as error:
                errors.setdefault(_root_of(path, self.roots), error)
        for root in self.roots.intersection(outdated):
            _prune(os.path.dirname(root))
        for path in sorted(path for path, file in wanted.items() if self.on_disk.get(path) != file):
            root = _root_of(path, self.roots)
            try:
                _make(path, wanted[path], self.on_disk.get(path), root)
                self.on_disk[path] = wanted[path]
            except OSError as error:
                errors.setdefault(root, error)
        return errors


def _root_of(path: str, roots: Collection[str]) -> str:
    while path and path not in roots:
        path = path.rpartition("/")[0]
    return path


def _read_folder(folder: str, found: dict[str, File]) -> None:
    try:
        names = os.listdir(folder)
    except OSError:
        return
    found[folder] = FOLDER
    # Those with a dot are drafts, and notes on what a pod was told.
    for path in (f"{folder}/{name}" for name in names if not name.startswith(".")):
        with suppress(OSError):
            info = os.lstat(path)
            if stat.S_ISDIR(info.st_mode):
                _read_folder(path, found)
            else:
                found[path] = _read_file(path, info)


def _read_file(path: str, info: os.stat_result) -> File:
    if stat.S_ISLNK(info.st_mode):
        return Link(os.readlink(path))
    if stat.S_ISCHR(info.st_mode) or stat.S_ISBLK(info.st_mode):
        numbers = os.major(info.st_rdev), os.minor(info.st_rdev)
        return DeviceFile(*numbers, stat.S_IMODE(info.st_mode), info.st_gid, stat.S_ISBLK(info.st_mode))
    return Text(os.fsdecode(Path(path).read_bytes()) if info.st_size else "")


def _can_stay(old: File, new: File | None) -> bool:
    """Whether it leads to the same device, or to none, and so may be changed in place."""
    if isinstance(old, DeviceFile) and isinstance(new, DeviceFile):
        return (old.major, old.minor, old.block) == (new.major, new.minor, new.block)
    return isinstance(old, Text) and isinstance(new, Text)


def _remove(path: str, file: File) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        if isinstance(file, Folder):
            shutil.rmtree(path)
            return
        if isinstance(file, DeviceFile):
            # A container that has this very file bound keeps it.
            os.chmod(path, 0)
        os.unlink(path)


def _prune(folder: str) -> None:
    if os.path.basename(folder) == HIDDEN:
        # Only an empty folder can be removed so.
        with suppress(OSError):
            os.rmdir(folder)


def _make(path: str, file: File, old: File | None, root: str) -> None:
    draft = f"{root}/.draft"
    match file:
        case Folder() if path == root:
            # Private, because a placeholder opens whatever device has its number.
            os.makedirs(path, 0o700, exist_ok=True)
        case Folder():
            Path(path).mkdir(exist_ok=True)
            _open_to_containers(path, 0o755)
        case Link():
            make_link(path, file.target, draft=draft)
        case Text():
            write_whole(path, os.fsencode(file.text), draft=draft, durable=False)
            _open_to_containers(path, 0o644)
        case DeviceFile() if isinstance(old, DeviceFile) and _can_stay(old, file):
            # In place, since a container may have this very file bound.
            os.chown(path, -1, file.gid)
            os.chmod(path, file.mode)
        case DeviceFile():
            numbers = os.makedev(file.major, file.minor)
            make_device_file(path, numbers, file.mode, file.gid, draft=draft, block=file.block)


def _open_to_containers(path: str, mode: int) -> None:
    """For any user in them, whatever our umask."""
    os.chmod(path, mode)
    label_for_containers(path)
