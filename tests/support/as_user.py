"""Runs the agent for a user who may not make device nodes: a file that starts with MARK passes for one."""

import os
import stat
import sys
from types import SimpleNamespace

MARK = b"char device "
_lstat, _chown, _chmod = os.lstat, os.chown, os.chmod


def lstat(path, **options):
    info = _lstat(path, **options)
    if not stat.S_ISREG(info.st_mode) or not len(MARK) < info.st_size < 40:
        return info
    with open(path, "rb") as file:
        content = file.read()
    if not content.startswith(MARK):
        return info
    fields = {name: getattr(info, name) for name in dir(info) if name.startswith("st_")}
    device = {"st_mode": stat.S_IFCHR | stat.S_IMODE(info.st_mode), "st_rdev": int(content.removeprefix(MARK))}
    return SimpleNamespace(**fields | device)


def mknod(path, mode, device):
    with open(path, "xb") as file:
        file.write(MARK + str(device).encode())
    os.chmod(path, stat.S_IMODE(mode) | 0o400)


def chown(path, uid, gid):
    """A placeholder has root's group, which this user cannot give."""
    _chown(path, uid, gid or -1)


def chmod(path, mode, **options):
    """A stand-in must stay readable, as its numbers are its content."""
    _chmod(path, mode or 0o400, **options)


def run_agent():
    from agent.cli import main

    os.lstat, os.mknod, os.chown, os.chmod = lstat, mknod, chown, chmod
    sys.exit(main())


if __name__ == "__main__":
    run_agent()
