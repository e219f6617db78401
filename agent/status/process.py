"""The process_* series that every Prometheus client has."""

import os
import resource
from pathlib import Path

from .exposition import counter, gauge


def render() -> str:
    """Returns "" where /proc cannot be read."""
    try:
        # The fields of proc_pid_stat(5) by their numbers. The second is the program's name, which may have spaces.
        stat = dict(enumerate(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split(), 3))
        booted = int(Path("/proc/stat").read_bytes().partition(b"\nbtime")[2].split()[0])
        open_files = len(os.listdir("/proc/self/fd"))
    except OSError:
        return ""
    ticks, times = os.sysconf("SC_CLK_TCK"), os.times()
    gauges = (
        ("virtual_memory_bytes", "Virtual memory.", int(stat[23])),
        ("resident_memory_bytes", "Resident memory.", int(stat[24]) * resource.getpagesize()),
        ("start_time_seconds", "When the process started, since 1970.", booted + int(stat[22]) / ticks),
        ("open_fds", "Open file descriptors.", open_files),
        ("max_fds", "The limit on those.", resource.getrlimit(resource.RLIMIT_NOFILE)[0]),
    )
    cpu = counter("process_cpu_seconds", "User and system CPU time.", [], {(): times.user + times.system})
    return cpu + "".join(gauge(f"process_{name}", text, [], {(): value}) for name, text, value in gauges)
