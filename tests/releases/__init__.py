"""What each release stored on a node with one holder of every kind, for tests/system/test_releases.py.

    holders.py   the hardware, the config and the pods
    record.py    runs a release among them, and keeps what it wrote
    snapshot.py  a node's files as text that git can hold, and back
    COMMIT/API/  what that release wrote

To add a release, put it in `RELEASES`, and run as root: python -m tests.releases.record COMMIT
"""

import subprocess
import sys
from pathlib import Path

from tests.support.needs import need

FOLDER = Path(__file__).parent
# The oldest first.
RELEASES = FIRST, SECOND, THIRD = "6ca36c5", "e80e278", "1ccec19"
APIS = "device-plugin", "dra"


def is_since(release, first):
    return RELEASES.index(release) >= RELEASES.index(first)


def agent_of(release, folder):
    """Unpacks a release into the folder, and returns its command. It runs on today's libraries."""
    archive = subprocess.run(
        ["git", "-C", FOLDER.parents[1], "archive", release, "agent"], capture_output=True, check=False
    )
    need(archive.returncode == 0, f"commit {release}; in a shallow clone, run git fetch --unshallow")
    subprocess.run(["tar", "-C", folder, "-x"], input=archive.stdout, check=True)
    python = ["env", f"PYTHONPATH={folder}", sys.executable, "-P"]
    imported = subprocess.check_output([*python, "-c", "import agent; print(agent.__file__)"], text=True)
    assert imported.startswith(str(folder))
    return [*python, "-m", "agent"]
