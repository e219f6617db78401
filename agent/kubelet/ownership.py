"""Keeps two agents from serving one resource, where each would hand out every slot.

The locks are byte ranges of the plugin folder itself: they leave no file for the kubelet to wipe, and end with the
process. A folder takes only shared locks, so an agent takes one and then asks whether anybody else has it too.
"""

import fcntl
import os
import struct
from collections.abc import Collection

from ..model.names import digest

# struct flock: type, whence, start, length, pid.
_FLOCK = struct.Struct("hhqqi4x")


class Ownership:
    def __init__(self, folder: str) -> None:
        self.owned: set[str] = set()
        self._folder = folder
        self._descriptor: int | None = None

    def take(self, families: Collection[str]) -> set[str]:
        """Owns as many of these as it can, and no others. Returns the new ones. Raises OSError without the folder."""
        if self._descriptor is None or not os.path.samestat(os.fstat(self._descriptor), os.stat(self._folder)):
            self.close()
            self._descriptor = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        for family in self.owned.difference(families):
            self._control(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, family)
        new = {family for family in families if family not in self.owned and self._try(family)}
        self.owned = self.owned.intersection(families) | new
        return new

    def is_taken(self, family: str) -> bool:
        """Whether another agent owns it."""
        return self._descriptor is not None and self._control(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, family) != fcntl.F_UNLCK

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self.owned = None, set()

    def _try(self, family: str) -> bool:
        self._control(fcntl.F_OFD_SETLK, fcntl.F_RDLCK, family)
        if not self.is_taken(family):
            return True
        self._control(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, family)
        return False

    def _control(self, command: int, kind: int, family: str) -> int:
        assert self._descriptor is not None
        request = _FLOCK.pack(kind, os.SEEK_SET, int(digest(family, 15), 16), 1, 0)
        try:
            return int(_FLOCK.unpack(fcntl.fcntl(self._descriptor, command, request))[0])
        except OSError:
            # A file system without these locks is no reason not to serve.
            return fcntl.F_UNLCK
