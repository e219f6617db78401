"""What live devices need to know of the host. It blocks, so it belongs in a thread."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ...host.root import HostRoot
from ...model.facts import Entry
from .layout import KINDS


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
