"""When a scan may go by what the events have named."""

from types import SimpleNamespace

import pytest

from agent.discovery import scope
from agent.discovery.memory import Memory
from agent.discovery.reads import TimedReads


class Scans:
    def __init__(self):
        self.now, self.changes, self.memory = 1000, set(), Memory()

    def begin(self, *changes, after=0):
        """Returns the files, and whether the memory was told to forget."""
        self.now, self.changes, before = self.now + after, set(changes), self.memory.round
        return self.scope.begin_scan(after_event=bool(changes)), self.memory.round != before


@pytest.fixture
def scans(monkeypatch):
    scans = Scans()
    monkeypatch.setattr(scope, "time", SimpleNamespace(monotonic=lambda: scans.now))
    watch = SimpleNamespace(take_changes=lambda: scans.changes)
    scans.scope = scope.Scope("/host", watch, scans.memory, TimedReads())
    assert scans.begin() == (None, False)
    return scans


def test_only_changes_in_dev_and_in_udevs_database_are_taken_by_name(scans):
    stick = ("/host/dev", "ttyUSB0"), ("/host/dev/bus/usb/001", "004"), ("/host/run/udev/data", "c188:0")
    assert scans.begin(*stick) == ({"/dev/ttyUSB0", "/dev/bus/usb/001/004", "/run/udev/data/c188:0"}, False)
    assert scans.begin(*stick, ("/host/devices", "libcuda.so")) == (None, False)
    scans.scope.distrust_events()
    assert scans.begin(*stick) == (None, False)


def test_all_is_read_anew_at_the_first_quiet_scan_after_an_event_and_then_every_five_minutes(scans):
    scans.begin(("/host/dev", "ttyUSB0"))
    assert scans.begin(after=0.5) == (set(), False)
    assert [number for number in range(21) if scans.begin(after=30) == (None, True)] == [0, 10, 20]


def test_events_that_leave_no_pause_do_not_put_that_off(scans):
    assert [number for number in range(30) if scans.begin(("/host/dev", "x"), after=10) == (None, True)] == [29]
