"""What a series of runs of one probe on one device amounts to, and when the next is due. No I/O.

A run falls short if it fails, or lacks a capability that the device has had. After a good result, one such run
changes nothing. The second in a row counts.
"""

from msgspec.structs import replace

from ..model.device import ProbeResult
from ..runtime.backoff import Backoff

# With the time limit of a run, a device that is repaired is back within a minute.
_LONGEST_RETRY = 45
# A device where the probe has never worked is mostly of another kind, and each run wakes it.
_LONGEST_RETRY_IF_NEVER_OK = 600


class History:
    def __init__(self, every: int) -> None:
        # What counts. None until the first run.
        self.result: ProbeResult | None = None
        self._every = every
        self._had: frozenset[str] = frozenset()
        self._fell_short = False
        # The probe's program as it was in the last good run.
        self._program: object = None
        self._retry = Backoff(1, _LONGEST_RETRY_IF_NEVER_OK)

    def add(self, run: ProbeResult, outdone: frozenset[str] = frozenset(), program: object = None) -> float | None:
        """Returns the seconds until the next run, or None for never. `program` differs once that has been changed."""
        lost = self._had - run.capabilities - outdone
        if run.state == "ok" and not lost:
            self.result, self._had, self._fell_short = run, run.capabilities, False
            self._retry, self._program = Backoff(1, _LONGEST_RETRY), program
            return self._every or None
        if program != self._program and not run.doubt:
            run = replace(run, doubt="its probe's program has been changed since it last worked")
        if self._fell_short or not self.result or self.result.state == "failed":
            self.result = replace(run, lost=lost, repeated=self._fell_short)
            self._had |= run.capabilities
        self._fell_short = True
        return self._pause()

    def add_unstarted(self, failure: ProbeResult) -> float:
        """The run never reached the device, so its failure is shown only where there is nothing else to show."""
        if not self.result:
            self.result = failure
        elif self.result.lost:
            self.result = replace(self.result, doubt=failure.doubt)
        return self._pause()

    def hurry(self) -> None:
        """Something has happened to the device, so the long pauses of a lasting failure start over."""
        self._retry.reset()

    def _pause(self) -> float:
        pause = self._retry.next()
        return min(pause, self._every) if self._every else pause
