"""The host's file tree, wherever it is mounted."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import suppress
from itertools import islice

from ..model import glob
from ..model.facts import Entry, Kind

_KINDS: dict[int, Kind] = {stat.S_IFCHR: "char", stat.S_IFBLK: "block", stat.S_IFDIR: "folder"}
_MAX_LINKS = 40
_MAX_READ = 65536
MAX_PATHS = 20_000
# Busy folders in /dev that hold no hardware.
_NOT_HARDWARE = frozenset({"pts", "shm", "mqueue", "hugepages", "char", "block", "fd", "device-agent"})


class TooManyPathsError(OSError):
    """Through a loop of links, a glob with a few stars reaches millions."""


class HostRoot:
    """Its methods take and return the host's own paths. It caches, so make a new one for each look."""

    def __init__(self, mount: str, watch: Callable[[str], None] | None = None) -> None:
        """`watch` is given each folder of `consulted`, as this process finds it, before it is first read."""
        self._prefix, self._watch = mount.rstrip("/"), watch
        self._resolved = {"": ""}
        self._listed: dict[str, list[str]] = {}
        # Where a change could alter an answer that was given. sysfs raises no inotify events.
        self.consulted: set[str] = set()
        # By folder in /dev and name: where each link leads.
        self._dev: dict[str, dict[str, str]] = {}
        self._by_target: dict[str, list[str]] | None = None

    def after(self, changed: Set[str]) -> "HostRoot":
        """Returns the next look, where all that has changed in the consulted folders are these files."""
        root = HostRoot(self._prefix, self._watch)
        root.consulted = set(self.consulted)
        root._dev = dict(self._dev)
        for folder, _, name in (file.rpartition("/") for file in changed):
            if folder in root._dev:
                others = {link: target for link, target in root._dev[folder].items() if link != name}
                root._dev[folder] = others | self._targets(folder, [name])
        if root._dev == self._dev:
            root._by_target = self._by_target
        return root

    def local(self, path: str) -> str:
        """Returns where this process finds a host path that has no links in it."""
        return self._prefix + path or "/"

    def resolve(self, path: str) -> str:
        """This works like realpath, but an absolute link starts at the host's root and not at ours."""
        if path in self._resolved:
            return self._resolved[path]
        folder, _, name = path.rpartition("/")
        if folder in self._resolved:
            resolved, ahead = self._resolved[folder], [name]
        else:
            resolved, ahead = "", path.split("/")[::-1]
        links = 0
        while ahead:
            name = ahead.pop()
            if name == "..":
                resolved = resolved.rpartition("/")[0]
            elif name not in ("", "."):
                step = f"{resolved}/{name}"
                is_plain = self._resolved.get(step) == step
                target = None if is_plain else self.readlink(step)
                if not target:
                    resolved = self._resolved[step] = step
                elif links >= _MAX_LINKS:
                    resolved = step
                else:
                    self.consult(resolved)
                    links += 1
                    ahead += reversed(target.split("/"))
                    resolved = "" if target.startswith("/") else resolved
        self._resolved[path] = resolved
        return resolved

    def readlink(self, path: str) -> str | None:
        try:
            return os.readlink(self._prefix + path)
        except (OSError, ValueError):
            return None

    def link_name(self, path: str) -> str:
        """Returns the last part of a link's target, which in sysfs names a driver. It is empty if there is no link."""
        return (self.readlink(path) or "").rpartition("/")[2]

    def lstat(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(self.local(path))
        except (OSError, ValueError):
            return None

    def entry(self, path: str) -> Entry:
        resolved = self.resolve(path)
        self.consult(resolved.rpartition("/")[0])
        info = self.lstat(resolved)
        if not info:
            return Entry(path, resolved, "missing")
        kind = "missing" if stat.S_ISLNK(info.st_mode) else _KINDS.get(stat.S_IFMT(info.st_mode), "file")
        numbers = os.major(info.st_rdev), os.minor(info.st_rdev)
        mode = stat.S_IMODE(info.st_mode)
        return Entry(path, resolved, kind, *numbers, mode, info.st_gid, info.st_ino, uid=info.st_uid)

    def names(self, folder: str) -> list[str]:
        resolved = self.resolve(folder)
        if resolved not in self._listed:
            self.consult(resolved)
            try:
                self._listed[resolved] = sorted(os.listdir(self.local(resolved)))
            except OSError:
                self._listed[resolved] = []
        return self._listed[resolved]

    def inodes(self, folder: str) -> dict[str, int]:
        """Returns the inode of each file in a folder of sysfs, by its path. That costs no more than the names do."""
        try:
            with os.scandir(self.local(self.resolve(folder))) as files:
                return {f"{folder}/{file.name}": file.inode() for file in files}
        except OSError:
            return {}

    def dev_links(self) -> dict[str, list[str]]:
        """Returns the links in /dev and two levels below it, sorted, by their target. Those folders are consulted.

        No link is followed on the disk, as it might lead into a mount that hangs.
        """
        if self._by_target is None:
            self._dev = self._dev or dict(self._walk("/dev", depth=2))
            targets = {f"{folder}/{name}": links[name] for folder, links in self._dev.items() for name in links}
            found: dict[str, list[str]] = {}
            for link, target in sorted(targets.items()):
                found.setdefault(targets.get(target, target), []).append(link)
            self._by_target = found
        return self._by_target

    def _walk(self, folder: str, depth: int) -> Iterator[tuple[str, dict[str, str]]]:
        self.consult(folder)
        names = []
        with suppress(OSError), os.scandir(self.local(folder)) as files:
            for file in files:
                if file.is_symlink():
                    names.append(file.name)
                elif depth and file.is_dir() and file.name not in _NOT_HARDWARE:
                    yield from self._walk(f"{folder}/{file.name}", depth - 1)
        yield folder, self._targets(folder, names)

    def _targets(self, folder: str, names: Iterable[str]) -> dict[str, str]:
        targets = {name: self.readlink(f"{folder}/{name}") for name in names}
        return {name: os.path.normpath(os.path.join(folder, target)) for name, target in targets.items() if target}

    def read(self, path: str) -> str:
        """Raises OSError. It does not block on a pipe."""
        descriptor = os.open(self.local(path), os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.read(descriptor, _MAX_READ).decode(errors="surrogateescape")
        finally:
            os.close(descriptor)

    def text(self, path: str) -> str:
        """Returns what a file says, without the blanks around it. That is empty if the file cannot be read."""
        try:
            return self.read(path).strip()
        except (OSError, ValueError):
            return ""

    def number(self, *paths: str) -> int | None:
        """Returns the number in the first of these files that has one."""
        for path in paths:
            with suppress(ValueError):
                return int(self.text(path))
        return None

    def glob(self, pattern: str) -> tuple[Entry, ...]:
        """The matches are sorted by the bytes of the whole path, as generic-device-plugin zips them in that order.

        Raises TooManyPathsError.
        """
        paths = [""]
        for part in pattern.split("/")[1:]:
            if glob.is_pattern(part):
                fits = glob.translate(part).fullmatch
                found = (f"{folder}/{name}" for folder in paths for name in filter(fits, self.names(folder)))
                paths = list(islice(found, MAX_PATHS + 1))
                if len(paths) > MAX_PATHS:
                    raise TooManyPathsError(f"it reaches more than the limit of {MAX_PATHS:,} paths")
            else:
                paths = [f"{folder}/{part}" for folder in paths]
        entries = map(self.entry, sorted(paths, key=os.fsencode))
        return tuple(entry for entry in entries if entry.kind != "missing" or self._is_link(entry.path))

    def _is_link(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return self.readlink(f"{self.resolve(folder)}/{name}") is not None

    def consult(self, folder: str) -> None:
        if folder not in self.consulted and not f"{folder}/".startswith(("/sys/", "/proc/")):
            self.consulted.add(folder)
            if self._watch:
                self._watch(self.local(folder))
