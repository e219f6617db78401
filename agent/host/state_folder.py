"""The state folder as a whole: whether this agent may use it. It blocks.

One agent at a time keeps files for grants there. Another one, or one that cannot write, gives out real paths.
"""

import fcntl
import os


class StateFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        self._lock: int | None = None

    @property
    def is_ours(self) -> bool:
        return self._lock is not None

    def take(self) -> str | None:
        """Returns why it cannot be used, if that is so."""
        try:
            # Private, because a placeholder opens whatever device has its address.
            os.makedirs(self.path, 0o700, exist_ok=True)
            if self._lock is None or not os.path.samestat(os.fstat(self._lock), os.stat(self.path)):
                self.release()
                self._lock = os.open(self.path, os.O_RDONLY)
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.release()
            is_anothers = isinstance(error, BlockingIOError)
            return "another device-agent uses it; give each its own --state-dir" if is_anothers else str(error)
        disk = os.statvfs(self.path)
        if disk.f_flag & os.ST_RDONLY:
            return "Read-only file system"
        # A total of 0 means that there is no limit.
        if (disk.f_blocks and not disk.f_bfree) or (disk.f_files and not disk.f_ffree):
            return "No space left on device"
        return None if os.access(self.path, os.W_OK) else "Permission denied"

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
