"""The files of live and portable grants. It blocks, so it belongs in a thread.

`grants/live/layout.py` and `grants/portable/reply.py` have their layout.
A folder that a container has bound is never replaced, only changed within: the container would keep the old one.
"""

import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ..host.files import label_for_containers, make_node, write_whole
from ..host.root import HostRoot
from ..model.facts import Entry
from ..model.names import digest
from .live.layout import BLANKS, HIDDEN, KINDS, NUMBERS, numbers_in
from .live.plan import CLOSED, File, Folder, Home, Stamp, steady


def trouble_with(live_dir: str) -> tuple[str, str] | None:
    """Why containers could not be given nodes from this folder, and the remedy."""
    try:
        os.makedirs(live_dir, 0o700, exist_ok=True)
        if os.statvfs(live_dir).f_flag & os.ST_NODEV:
            return (
                f"{live_dir} is on a file system that is mounted nodev, where no device node can be opened",
                "set --live-dir to a folder in the host's /dev",
            )
        if not os.access(live_dir, os.W_OK):
            return f"{live_dir} is not writable", "mount the host's folder there, writable, or set --live-dir"
    except OSError as error:
        return f"cannot make {live_dir}: {error.strerror}", "mount the host's folder there, writable, or set --live-dir"
    return None


def dynamic_majors(root: HostRoot, nodes: Iterable[Entry]) -> dict[str, int]:
    """By subsystem, for those that have no fixed one and whose driver is loaded."""
    # /proc/devices is the same in every container, so ours will do where the host's is not mounted.
    tree = root if os.path.exists(root.local("/proc/devices")) else HostRoot("/")
    characters = Path(tree.local("/proc/devices")).read_text(errors="replace").partition("Block devices")[0]
    listed = {name: int(major) for major, name in re.findall(r"^ *([0-9]+) (.+)$", characters, re.MULTILINE)}
    seen = {entry.chain[0].subsystem: entry.major for entry in nodes if entry.kind == "char"}
    majors = {name: seen.get(name) or listed.get(kind.driver) for name, kind in KINDS.items() if kind.driver}
    return {name: major for name, major in majors.items() if major}


def sync(path: str, home: Home, *, removable: Collection[str] | None, keeper: str = "") -> None:
    """The folders that `home` lacks are removed: those among `removable`, or with None all. Raises OSError.

    All that must go goes first. That takes no room, so a full disk leaves nobody a node of another's device.
    """
    if not home.folders:
        for each in [path] if removable is None else removable:
            _remove(each)
        _prune(os.path.dirname(path))
        return
    missing = {host: _clear(Path(host), folder) for host, folder in home.folders.items()}
    # Private, because a placeholder opens whatever device has its number.
    os.makedirs(path, 0o700, exist_ok=True)
    os.chmod(path, 0o700)
    if removable is None:
        own = (NUMBERS, BLANKS, "draft", _mark(keeper))
        removable = [f"{path}/{name}" for name in os.listdir(path) if name not in own]
    for each in set(removable).difference(home.folders):
        _remove(each)
    _folder(Path(path, _mark(keeper)))
    for host, files in missing.items():
        folder = Path(host)
        _folder(folder / home.folders[host].lasting)
        for name, file in files.items():
            _folder((folder / name).parent)
            _make(folder / name, file, f"{path}/draft")
    if not home.ranges and not home.dynamic:
        return
    numbers, blanks = _folder(Path(path, NUMBERS)), _folder(Path(path, BLANKS))
    made = set(os.listdir(numbers)).intersection(os.listdir(blanks))
    for major, minor in numbers_in(home.ranges):
        if (name := f"{major}-{minor}") not in made:
            with suppress(FileExistsError):
                os.mknod(numbers / name, stat.S_IFCHR, os.makedev(major, minor))
            (blanks / name).touch(0)
    for name, (major, minor) in home.dynamic.items():
        if name not in made or _node_at(numbers / name) != File(major, minor, 0, 0):
            make_node(str(numbers / name), os.makedev(major, minor), 0, 0, draft=f"{path}/draft")
            (blanks / name).touch(0)


def sweep(live_dir: str, keeper: str, wanted: Collection[str]) -> None:
    """Removes the homes that this agent has made and no longer wants. Another agent may keep its own beside them."""
    for folder in (live_dir, f"{live_dir}/{HIDDEN}"):
        for mark in Path(folder).glob(f"*/{_mark(keeper)}"):
            if str(mark.parent) not in wanted:
                shutil.rmtree(mark.parent, ignore_errors=True)
        _prune(folder)


def gone(root: HostRoot, nodes: Collection[Stamp]) -> set[Stamp]:
    """Those that the kernel has removed, or made again for another device."""
    return {(path, inode) for path, inode in nodes if root.entry(path).inode != inode}


def _prune(folder: str) -> None:
    if os.path.basename(folder) == HIDDEN:
        # Only an empty folder can be removed so.
        with suppress(OSError):
            os.rmdir(folder)


def _make(path: Path, file: File | str, draft: str) -> None:
    if isinstance(file, str):
        write_whole(str(path), file.encode(errors="surrogateescape"), draft=draft, durable=False)
        path.chmod(0o644)
        label_for_containers(path)
    elif _is_same_device(_node_at(path) if path.exists() else None, file):
        # In place, since a container may have this very file bound.
        os.chown(path, -1, file.gid)
        path.chmod(file.mode)
    else:
        make_node(str(path), os.makedev(file.major, file.minor), file.mode, file.gid, draft=draft, block=file.block)


def _is_same_device(old: File | str | None, new: File) -> bool:
    return isinstance(old, File) and (old.major, old.minor, old.block) == (new.major, new.minor, new.block)


def _mark(keeper: str) -> str:
    return f"of-{digest(keeper, 16)}"


def _remove(path: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        shutil.rmtree(path)


def _clear(path: Path, folder: Folder) -> dict[str, File | str]:
    """Removes the files that should not be there, and returns those that are yet to be made."""
    below = sorted(path.rglob("*"), reverse=True)
    before = {str(each.relative_to(path)): file for each in below if (file := _node_at(each))}
    wanted = before | steady(folder, before) if folder.unsure else dict(steady(folder, before))
    for name, file in before.items():
        if wanted.get(name) == CLOSED and name in folder.bound:
            wanted[name] = file if folder.unsure else replace(file, mode=0)
        elif name not in wanted or not _is_same_device(file, wanted[name]):
            # A container that has this very file bound keeps it.
            (path / name).chmod(0)
            (path / name).unlink()
    plain = (each for each in below if each.is_file() and not each.name.startswith(".") and not _node_at(each))
    texts = {str(each.relative_to(path)): each.read_bytes().decode(errors="surrogateescape") for each in plain}
    for name in () if folder.unsure else texts.keys() - folder.texts.keys():
        (path / name).unlink()
    needed = {parent for name in (*wanted, *folder.texts) for parent in (path / name).parents}
    for each in (each for each in below if each not in needed and each != path / folder.lasting):
        # Only an empty folder can be removed so.
        with suppress(OSError):
            each.rmdir()
    missing: dict[str, File | str] = {name: file for name, file in wanted.items() if before.get(name) != file}
    return missing | {name: text for name, text in folder.texts.items() if texts.get(name) != text}


def _node_at(path: Path) -> File | None:
    info = os.lstat(path)
    block = stat.S_ISBLK(info.st_mode)
    if not block and not stat.S_ISCHR(info.st_mode):
        return None
    return File(os.major(info.st_rdev), os.minor(info.st_rdev), stat.S_IMODE(info.st_mode), info.st_gid, block)


def _folder(path: Path) -> Path:
    """One that any user in a container may enter, whatever our umask."""
    if not path.is_dir():
        _folder(path.parent)
        path.mkdir()
        path.chmod(0o755)
        label_for_containers(path)
    return path
