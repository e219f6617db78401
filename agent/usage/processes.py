"""Which processes have a GPU open, and which pod each belongs to, from the host's /proc."""

import os
import re
import stat
import time
from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct

from ..host.root import HostRoot

# DRM's and accel's.
MAJORS = (226, 261)
# The systemd driver writes the dashes as underscores. A static pod's UID has none.
_IN_CGROUP = re.compile(r"[/-]pod([0-9a-f][0-9a-f_-]{31,35})(?:/|\.slice|$)", re.MULTILINE)
_IN_MOUNTS = re.compile(r"/([0-9a-f-]{32,36})/etc-hosts /etc/hosts ")
_FILE_NAME = re.compile(r"/dev/(?!null$|pts/|shm/)|/(?:renderD|card|accel)[0-9]+$")
# How much one reading spends on processes that had no GPU before, in descriptors. A process itself costs some too.
_BUDGET, _PER_PROCESS = 4000, 8


class _Seen(Struct, frozen=True):
    pod: str = ""
    # The device numbers of each GPU descriptor, as in "226:128".
    gpu_files: dict[str, str] = {}
    descriptors: int = 0
    is_denied: bool = False


class Processes:
    """A look at every descriptor of a node is too dear for each reading.

    So a reading looks at the processes that are new, had a GPU open, or are in a pod that holds one. The others take
    turns. One that is found late loses nothing, as its driver has counted meanwhile.
    """

    def __init__(self, proc: str) -> None:
        self._proc, self._files = proc, HostRoot(proc)
        self._born = time.clock_gettime(time.CLOCK_BOOTTIME)
        # The one whose turn is next comes first.
        self._seen: dict[int, _Seen] = {}
        self.problem = ""

    def with_gpus(self, holders: Collection[str], paths: Collection[str]) -> dict[int, dict[str, str]]:
        """Returns the numbers of each process's GPU descriptors. `paths` are where containers get those files."""
        pids = self._pids()
        self._seen = {pid: seen for pid, seen in self._seen.items() if pid in pids}
        due, budget = sorted(pids - self._seen.keys()), _BUDGET
        for pid, seen in self._seen.items():
            if seen.gpu_files or seen.pod in holders:
                due.append(pid)
            elif budget > 0:
                due.append(pid)
                budget -= seen.descriptors + _PER_PROCESS
        for pid in due:
            self._seen.pop(pid, None)
            self._seen[pid] = self._look(pid, paths)
        if denied := sum(seen.is_denied for seen in self._seen.values()):
            self.problem = (
                f"the agent may not look at {denied} of {len(pids)} processes, so their use of GPUs is missing; "
                "run it privileged, or with CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH and no AppArmor profile"
            )
        return {pid: seen.gpu_files for pid, seen in self._seen.items() if seen.gpu_files}

    def _pids(self) -> set[int]:
        self.problem, names = "", []
        # In a container's own /proc, the agent is the first process.
        if self._files.readlink("/self") != "1":
            with suppress(OSError):
                names = os.listdir(self._proc)
        pids = {int(name) for name in names if name.isdecimal()}
        if not pids:
            self.problem = (
                f"{self._proc} does not show the host's processes, so the pods' use of GPUs is missing; "
                "mount the host's /proc, and name it with --proc-dir"
            )
        return pids

    def _look(self, pid: int, paths: Collection[str]) -> _Seen:
        try:
            folder = os.open(f"{self._proc}/{pid}/fd", os.O_RDONLY | os.O_DIRECTORY)
            try:
                names = os.listdir(folder)
                gpu_files = {name: numbers for name in names if (numbers := _gpu_numbers(folder, name, paths))}
            finally:
                os.close(folder)
        except OSError as error:
            return _Seen(is_denied=isinstance(error, PermissionError))
        return _Seen(self._pod_by_cgroup(pid) if names else "", gpu_files, len(names))

    def read(self, pid: int, file: str) -> str:
        """The text is empty where the process has ended."""
        return self._files.text(f"/{pid}/{file}")

    def _pod_by_cgroup(self, pid: int) -> str:
        found = _IN_CGROUP.search(self.read(pid, "cgroup"))
        return found[1].replace("_", "-") if found else ""

    def pod_of(self, pid: int) -> str | None:
        """Returns its pod's UID, which is empty outside a pod, and None where the process has ended."""
        if pod := self._pod_by_cgroup(pid):
            return pod
        # With cgroupsPerQOS off there is no cgroup for a pod, but the kubelet still binds its /etc/hosts.
        with suppress(OSError), open(f"{self._proc}/{pid}/mountinfo", errors="replace") as mounts:
            if found := _IN_MOUNTS.search(mounts.read()):
                return found[1]
        return "" if os.path.isdir(f"{self._proc}/{pid}") else None

    def is_older(self, pid: int) -> bool:
        """Returns whether the process began before the agent."""
        # The start time is the 22nd field. The second, the program's name, can have any character.
        fields = self.read(pid, "stat").rpartition(")")[2].split()
        return len(fields) > 19 and fields[19].isdecimal() and int(fields[19]) / os.sysconf("SC_CLK_TCK") < self._born

    def pod_names(self) -> dict[str, tuple[str, str]]:
        """Returns them by UID. The kubelet's API tells no UID, but a pod's log folder is named NAMESPACE_NAME_UID."""
        folders = (name.split("_") for name in HostRoot(f"{self._proc}/1/root").names("/var/log/pods"))
        return {parts[2]: (parts[0], parts[1]) for parts in folders if len(parts) == 3 and "".join(parts).isascii()}


def _gpu_numbers(folder: int, name: str, paths: Collection[str]) -> str | None:
    """Raises PermissionError."""
    try:
        # The link's text comes first, because a stat of a file on a dead mount would never return.
        target = os.readlink(name, dir_fd=folder).removesuffix(" (deleted)")
    except PermissionError:
        raise
    except OSError:
        return None
    if "/" in target and (target in paths or _FILE_NAME.search(target)):
        with suppress(OSError):
            found = os.stat(name, dir_fd=folder)
            if stat.S_ISCHR(found.st_mode) and os.major(found.st_rdev) in MAJORS:
                return f"{os.major(found.st_rdev)}:{os.minor(found.st_rdev)}"
    return None
