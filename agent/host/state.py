"""The state folder: stable links, placeholder nodes and identities. One agent at a time uses it.

Nothing here is worth stopping for. Where a file cannot be written, the device is given out by its real path.

1. A link is there while its device is, if the config offers the device or a pod holds the link. Any other link goes,
   one survey later where a pod may have been given it meanwhile.
2. Each file is replaced in one step, and one that cannot be read is left as it is.
"""

import fcntl
import os
import stat
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import msgspec

from ..matching.identity import Serial
from ..model.device import Node
from ..model.spec import Group
from .files import make_link, make_node, write_whole

_VERSION = 1


class _Header(msgspec.Struct):
    version: int


class _Identities(_Header):
    serials: tuple[Serial, ...]


def read_identities(folder: str) -> tuple[Serial, ...]:
    """Raises OSError or ValueError, the latter also for the file of a later release."""
    try:
        with open(f"{folder}/identities.json", "rb") as file:
            data = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return ()
    if (version := msgspec.json.decode(data, type=_Header).version) != _VERSION:
        raise ValueError(f"it has version {version}, and this release reads {_VERSION}")
    return msgspec.json.decode(data, type=_Identities).serials


class State:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.identities: tuple[Serial, ...] = ()
        self._saved: tuple[Serial, ...] = ()
        self._unreadable: str | None = None
        self._lock: int | None = None
        self.catch_up()

    def catch_up(self) -> None:
        """Takes in what another agent has stored, for as long as this one does not have the folder."""
        if self._lock is not None:
            return
        try:
            if (stored := read_identities(self.folder)) != self._saved:
                self.identities = self._saved = stored
            self._unreadable = None
        except (OSError, ValueError, RecursionError) as error:
            self._unreadable = (
                f"cannot read {self.folder}/identities.json ({error}). It is left as it is, and devices that share a "
                "serial number may change IDs at the next start; delete it and restart to start afresh"
            )

    def targets(self, links: Iterable[str]) -> dict[str, str]:
        """Where those of the links lead that are there."""
        found = {}
        for link in links:
            with suppress(OSError):
                found[link] = os.readlink(link)
        return found

    def sync(
        self, nodes: Iterable[Node], groups: Sequence[Group], keep: Collection[str] = ()
    ) -> tuple[set[str], list[str]]:
        """Makes the folder hold these nodes' links, and no others but `keep`. Returns failed ones, and warnings."""
        wanted = {node.link: node for node in nodes if node.link and not node.entry.in_setup}
        warnings = [self._unreadable] if self._unreadable else []
        if not wanted and not os.path.isdir(self.folder):
            return set(), []
        try:
            self._take()
        except OSError as error:
            busy = isinstance(error, BlockingIOError)
            why = "another device-agent uses it; give each its own --state-dir" if busy else str(error)
            return set(wanted), [self._fallback(why)] if wanted else []
        errors = {}
        for link, node in wanted.items():
            try:
                (_placeholder if node.placeholder else _link)(link, node)
            except OSError as error:
                errors[link] = error
        # A Coral is away for a moment while its firmware loads, and a container may be starting just then.
        for folder in ("links",) if any(group.whole_bus for group in groups) else ("links", "bus"):
            with suppress(OSError):
                for path in (f"{self.folder}/{folder}/{name}" for name in os.listdir(f"{self.folder}/{folder}")):
                    if path in errors or (path not in wanted and path not in keep):
                        with suppress(OSError):
                            os.unlink(path)
        if errors:
            warnings.append(self._fallback(str(next(iter(errors.values())).strerror)))
        try:
            self._save()
        except OSError as error:
            warnings.append(f"cannot write {self.folder}/identities.json ({error.strerror}); check --state-dir")
        if not wanted and not any(group.match for group in groups):
            self.close()
        return set(errors), warnings

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _fallback(self, why: str) -> str:
        return (
            f"cannot use {self.folder} ({why}), so devices are given out by their real paths: "
            "a replug needs a new pod, and wholeBus has no effect"
        )

    def _take(self) -> None:
        # Private, because a placeholder opens whatever device has its address.
        os.makedirs(self.folder, 0o700, exist_ok=True)
        if self._lock is None or not os.path.samestat(os.fstat(self._lock), os.stat(self.folder)):
            self.close()
            self._lock = os.open(self.folder, os.O_RDONLY)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                self.close()
                raise

    def _save(self) -> None:
        path = f"{self.folder}/identities.json"
        if self._unreadable or (self.identities == self._saved and (not self.identities or os.path.exists(path))):
            return
        write_whole(path, msgspec.json.encode(_Identities(_VERSION, self.identities)), draft=_draft(path), durable=True)
        self._saved = self.identities


def _draft(path: str) -> str:
    """A name beside `path`, to build the file under before it takes its place in one step."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    return f"{path}.new"


def _link(path: str, node: Node) -> None:
    # udev keeps its by-path link right while the agent is down, when ttyUSB0 may pass to another device.
    target = node.entry.by_path or node.entry.path
    with suppress(OSError):
        if os.readlink(path) == target:
            return
    make_link(path, target, draft=_draft(path))


def _placeholder(path: str, node: Node) -> None:
    entry = node.entry
    numbers = os.makedev(entry.major, entry.minor)
    with suppress(OSError):
        info = os.lstat(path)
        if (info.st_mode, info.st_rdev, info.st_gid) == (stat.S_IFCHR | entry.mode, numbers, entry.gid):
            return
    # The runtime copies the mode and the group to the node in the container.
    make_node(path, numbers, entry.mode, entry.gid, draft=_draft(path))
