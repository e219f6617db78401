"""The one way in which a test skips."""

import os

import pytest


def need(present, what, *, in_ci=True):
    """A skipped test would pass for a green one, so in CI the lack is a fault, unless some run of CI's has it too."""
    __tracebackhide__ = True
    if present:
        return
    if in_ci and os.environ.get("CI"):
        pytest.fail(f"needs {what}", pytrace=False)
    pytest.skip(f"needs {what}")


def need_root():
    __tracebackhide__ = True
    need(os.geteuid() == 0, "root")


def need_device_files(folder):
    """The agent refuses a --live-dir in which they could not be opened."""
    __tracebackhide__ = True
    need(not os.statvfs(folder).f_flag & os.ST_NODEV, "a TMPDIR that is not mounted nodev")
