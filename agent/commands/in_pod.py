"""Lets a command that is run in the agent's container, by `kubectl exec`, see what the agent sees."""

import os
from argparse import Namespace

from ..config import flags, load

_FIRST_PROCESS = "/proc/1/cmdline"
_CHART_CONFIG = "/etc/device-agent/config.yaml"


def adopt_flags(options: Namespace) -> None:
    """Fills in the flags that were not given, unless the command was given resources of its own."""
    if options.config or options.device or options.preset:
        return
    if agent := _running_agent():
        for name, value in vars(agent).items():
            if getattr(options, name) is None:
                setattr(options, name, value)
    elif not load.find_file(options) and os.path.isfile(_CHART_CONFIG):
        options.config = _CHART_CONFIG


def _running_agent() -> Namespace | None:
    try:
        with open(_FIRST_PROCESS, "rb") as file:
            words = [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]
    except OSError:
        return None
    # The binary is the first word. The script comes after its Python.
    for position, word in enumerate(words[:2]):
        if os.path.basename(word) == "device-agent":
            options, _ = flags.parse(words[position + 1 :])
            return options if options.command == "run" else None
    return None
