"""One line per event: JSON with generic-device-plugin's keys, or text for a person.

A write to a pipe that nobody reads never returns, so a thread does the writing. Lines wait for it in a backlog, and
those that do not fit are dropped and counted.
"""

import io
import json
import logging
import os
import select
import threading
import time
from typing import TextIO

from ..model.facts import printable
from ..model.text import in_utf8

_LEVELS = {"all": 1, "debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
_STANDARD = {*vars(logging.makeLogRecord({})), "message"}
# In bytes: what may wait, and what is written at once.
_BACKLOG, _BATCH = 1 << 20, 1 << 14
# In seconds: how long the exit waits for a reader that takes nothing, and for one that is slow.
_STALLED, _SLOW = 1, 10


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {key: value for key, value in vars(record).items() if key not in _STANDARD}
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        level, message = record.levelname.lower().replace("warning", "warn"), record.getMessage()
        message = in_utf8(message)
        fields |= {key: in_utf8(value) for key, value in fields.items() if isinstance(value, str)}
        stamp = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(record.created))}.{int(record.msecs):03}Z"
        if self._as_json:
            caller = f"{record.filename}:{record.lineno}"
            return json.dumps({"ts": stamp, "level": level, "caller": caller, "msg": message} | fields, default=str)
        pairs = "".join(f" {key}={json.dumps(value, default=str)}" for key, value in fields.items())
        return f"{stamp} {level:5} {printable(message)}{pairs}"


class _Outlet(logging.Handler):
    """Writes to the descriptor itself: a thread that is stuck in the stream would hold its lock against the exit."""

    def __init__(self, descriptor: int, encoding: str) -> None:
        super().__init__()
        self.dropped = self._reported = 0
        self._descriptor, self._encoding = descriptor, encoding
        self._backlog = bytearray()
        self._changed = threading.Condition()
        threading.Thread(target=self._write_forever, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self._line(record)
        except Exception:
            self.handleError(record)
            return
        with self._changed:
            if len(self._backlog) < _BACKLOG:
                self._backlog += line
                self._changed.notify_all()
            else:
                self.dropped += 1

    def flush(self) -> None:
        """The logging module calls this at the exit."""
        deadline = time.monotonic() + _SLOW
        with self._changed:
            while self._backlog and time.monotonic() < deadline:
                if not self._changed.wait(_STALLED):
                    return

    def _line(self, record: logging.LogRecord) -> bytes:
        return f"{self.format(record)}\n".encode(self._encoding, "backslashreplace")

    def _write_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog)
                # Whole lines, as standard error may go to the same place.
                batch = self._backlog[: self._backlog.find(b"\n", _BATCH) + 1 or None]
            unwritten = self._write(batch)
            with self._changed:
                del self._backlog[: len(batch)]
                self.dropped += unwritten.count(b"\n")
                if not unwritten and len(self._backlog) < _BACKLOG // 2:
                    self._report_dropped()
                self._changed.notify_all()

    def _write(self, data: bytearray) -> bytearray:
        """Returns what a closed pipe or a full disk did not take."""
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except OSError:
                break
        return data

    def _report_dropped(self) -> None:
        if self.dropped > self._reported:
            record = logging.LogRecord(__name__, logging.WARNING, __file__, 0, "log lines dropped", None, None)
            record.lines = self.dropped - self._reported
            self._backlog += self._line(record)
            self._reported = self.dropped


# By descriptor. They outlast a reload, with their backlog and their count.
_outlets: dict[int, _Outlet] = {}


def dropped_lines() -> int:
    return sum(outlet.dropped for outlet in _outlets.values())


def _handler(stream: TextIO) -> logging.Handler:
    try:
        descriptor = stream.fileno()
    except io.UnsupportedOperation:
        return logging.StreamHandler(stream)
    if descriptor not in _outlets:
        _outlets[descriptor] = _Outlet(descriptor, stream.encoding)
    return _outlets[descriptor]


def set_up(level: str, style: str | None, stream: TextIO) -> None:
    handler = _handler(stream)
    handler.setFormatter(_Formatter(as_json=style == "json" or (style is None and not stream.isatty())))
    logging.basicConfig(handlers=[handler], force=True)
    threshold = _LEVELS.get(level, logging.CRITICAL + 1)
    logging.getLogger("agent").setLevel(threshold)
    # The libraries report every dropped connection.
    logging.getLogger().setLevel(max(threshold, logging.WARNING))
