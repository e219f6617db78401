"""Lets a command that is run in the agent's container, by `kubectl exec`, see what the agent sees."""

import os
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from ..config import flags, load

_CHART_CONFIG = "/etc/device-agent/config.yaml"


def adopt_flags(options: Namespace) -> None:
    """Fills in the flags that were not given, unless the command was given resources of its own."""
    if options.config or options.device or options.preset:
        return
    if agent := _agent_at(1) or _agent_at(_oldest_here()):
        for name, value in vars(agent).items():
            if getattr(options, name) is None:
                setattr(options, name, value)
    elif not load.find_file(options) and os.path.isfile(_CHART_CONFIG):
        options.config = _CHART_CONFIG


def _oldest_here() -> int:
    """Returns the oldest process with this container's mounts. With hostPID, number 1 is the host's."""
    starts = []
    for pid in filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError):
            if os.path.samefile(f"/proc/{pid}/ns/mnt", "/proc/self/ns/mnt"):
                # The start time is the 22nd field, and the second ends with the last bracket.
                fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
                starts.append((int(fields[19]), int(pid)))
    return min(starts, default=(0, 1))[1]


def _agent_at(pid: int) -> Namespace | None:
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            words = [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]
    except OSError:
        return None
    # The binary is the first word. The script comes after its Python.
    for position, word in enumerate(words[:2]):
        if os.path.basename(word) == "device-agent":
            options, _ = flags.parse(words[position + 1 :])
            return options if options.command == "run" else None
    return None
