"""The parts of a scan, each in a thread that the scan can leave behind.

A part that does not answer in time keeps its last answer. It is not started again until it has answered, so there is
at most one stuck thread for each.
"""

import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar, cast

from msgspec import Struct

from ..runtime.threads import submit

T = TypeVar("T")
# How long a scan that is out of patience waits for each further part.
_MOMENT = 0.01
# A part that has taken this long is stuck, and not just slow on a busy node.
STUCK_AFTER = 1.0


class _Read(Struct):
    answer: Any = None
    # What the latest run was started for.
    version: Hashable = None
    running: Future[Any] | None = None
    # Since when an answer is owed.
    due: float | None = None

    @property
    def is_running(self) -> bool:
        return self.running is not None and not self.running.done()

    def collect(self) -> None:
        if self.running and self.running.done():
            self.answer, self.running, self.due = self.running.result(), None, None


class TimedReads:
    def __init__(self, on_late_answer: Callable[[], None] = lambda: None, patience: float = 10) -> None:
        """`on_late_answer` is called from any thread. `patience` is how long a whole scan waits for its parts."""
        self._on_late_answer, self._patience = on_late_answer, patience
        self._reads: dict[Hashable, _Read] = {}
        self._asked: set[Hashable] = set()
        self._deadline = time.monotonic() + patience
        self._generation = 0

    def begin(self, *, afresh: bool) -> None:
        """Starts a scan. Unless `afresh`, the answers of the last one still hold, and it only collects late ones."""
        self._deadline = time.monotonic() + self._patience
        self._generation += afresh

    def forget_unasked(self) -> None:
        """Drops the parts that no scan has asked for since the last call. A scan skips those that it remembers."""
        self._reads = {key: read for key, read in self._reads.items() if key in self._asked or read.is_running}
        self._asked = set()

    def start_together(
        self, parts: Mapping[Hashable, Callable[[], object]], versions: Mapping[Hashable, Hashable] = {}
    ) -> None:
        """Starts parts that `ask` is about to be called for. Waking a thread for each would take longer than most do.

        So one thread does them in turn. Those that it has not reached in a moment are left to `ask`.
        """
        wanted = {key: versions.get(key) or ("scan", self._generation) for key in parts}
        reads = {key: self._reads.setdefault(key, _Read()) for key in parts}
        futures: dict[Hashable, Future[Any]] = {}
        for key, read in reads.items():
            read.collect()
            if not read.running and read.version != wanted[key]:
                futures[key] = Future()
        if not futures:
            return
        began = time.monotonic()
        with suppress(RuntimeError):
            wait([submit(lambda: _do_in_turn(parts, futures))], _MOMENT)
        started = {key: future for key, future in futures.items() if not future.cancel()}
        for key, future in started.items():
            read = reads[key]
            read.running, read.version, read.due = future, wanted[key], read.due or began
            self._wait(future)

    def ask(self, key: Hashable, work: Callable[[], T], version: Hashable = None) -> T | None:
        """Returns the latest answer, or None before the first. With a `version`, it works again when that changes."""
        self._asked.add(key)
        version = version or ("scan", self._generation)
        read = self._reads.setdefault(key, _Read())
        read.collect()
        if not read.running and read.version != version:
            read.due = read.due or time.monotonic()
            # With no thread to be had it stays owed, and the next scan tries again.
            with suppress(RuntimeError):
                read.running, read.version = submit(work), version
            if read.running:
                self._wait(read.running)
            read.collect()
        return cast(T | None, read.answer)

    def expire(self, key: Hashable) -> None:
        """The next `ask` works again, whatever its version."""
        self._reads[key].version = None

    def owed_for(self, key: Hashable) -> float | None:
        """Returns for how many seconds an answer has been owed, or None where the one that `ask` gave is current."""
        due = self._reads[key].due
        return None if due is None else time.monotonic() - due

    def _wait(self, future: Future[Any]) -> None:
        if not future.done() and wait([future], max(_MOMENT, self._deadline - time.monotonic())).not_done:
            future.add_done_callback(lambda _: self._on_late_answer())


def _do_in_turn(parts: Mapping[Hashable, Callable[[], object]], futures: Mapping[Hashable, Future[Any]]) -> None:
    for key, future in futures.items():
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(parts[key]())
            except Exception as error:
                future.set_exception(error)
