"""Tells `check` which of the programs that a config's probes run are not on this machine."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from ..model.facts import printable
from ..model.spec import Resource

_FOR_VAAPI = (
    "use the image that is built with no --target or with --target intel, as slim and minimal lack it; "
    "or take the probe out of the config"
)
_FOR_COMMAND = "build it into the image, or mount it with hostMounts or extraVolumeMounts, and make it executable"


def lacking(entries: Sequence[Resource], unseen: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields each unmet need, with its remedy. `unseen` are the paths that the agent will have, and we lack."""
    probes = dict.fromkeys((entry.name, entry.auto, probe) for entry in entries for probe in entry.probes)
    for name, auto, probe in probes:
        if probe.command:
            program, remedy = probe.command[0], _FOR_COMMAND
        elif probe.name == "vaapi" and not auto:
            # With `auto`, a GPU whose probe fails is left to a later entry.
            program, remedy = "vainfo", _FOR_VAAPI
        else:
            continue
        for needed in (program, *_interpreters(program)):
            if "{path}" not in needed and not _may_run(needed, unseen):
                yield f"{name}: the {printable(probe.name)} probe needs {printable(needed)}", remedy


def _places(program: str) -> list[str]:
    return [program] if "/" in program else [os.path.join(folder, program) for folder in os.get_exec_path()]


def _may_run(program: str, unseen: Sequence[str]) -> bool:
    places = _places(program)
    is_unseen = any(PurePath(os.path.abspath(place)).is_relative_to(path) for place in places for path in unseen)
    return is_unseen or any(map(_is_program, places))


def _interpreters(program: str) -> list[str]:
    """Returns what a script's first line names. The minimal image has no shell."""
    try:
        with open(next(filter(_is_program, _places(program))), "rb") as file:
            line = os.fsdecode(file.readline(256)).partition("\0")[0]
    except (StopIteration, OSError):
        return []
    match line[2:].split() if line.startswith("#!") else []:
        case ["/usr/bin/env", interpreter] if not interpreter.startswith("-"):
            return ["/usr/bin/env", interpreter]
        case words:
            return words[:1]


def _is_program(path: str) -> bool:
    """Answers for root, which the agent is. The check runs as another user, so `shutil.which` finds too little."""
    try:
        mode = os.stat(path).st_mode
    except PermissionError:
        return True
    except OSError:
        return False
    return stat.S_ISREG(mode) and bool(mode & 0o111)
