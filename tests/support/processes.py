from contextlib import suppress
from pathlib import Path


def children_of(pid):
    """Those of all its threads, zombies included."""
    children = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        # The thread may have ended.
        with suppress(FileNotFoundError, ProcessLookupError):
            children += file.read_text().split()
    return children
