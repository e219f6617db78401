"""One line per event: JSON with generic-device-plugin's keys, or text for a person."""

import json
import logging
import time
from typing import TextIO

from .model.facts import printable

_LEVELS = {"all": 1, "debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
_STANDARD = {*vars(logging.makeLogRecord({})), "message"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {key: value for key, value in vars(record).items() if key not in _STANDARD}
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        level, message = record.levelname.lower().replace("warning", "warn"), record.getMessage()
        stamp = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(record.created))}.{int(record.msecs):03}Z"
        if self._as_json:
            caller = f"{record.filename}:{record.lineno}"
            return json.dumps({"ts": stamp, "level": level, "caller": caller, "msg": message} | fields, default=str)
        pairs = "".join(f" {key}={json.dumps(value, default=str)}" for key, value in fields.items())
        return f"{stamp} {level:5} {printable(message)}{pairs}"


def set_up(level: str, style: str | None, stream: TextIO) -> None:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_Formatter(as_json=style == "json" or (style is None and not stream.isatty())))
    logging.basicConfig(handlers=[handler], force=True)
    threshold = _LEVELS.get(level, logging.CRITICAL + 1)
    logging.getLogger("agent").setLevel(threshold)
    # The libraries report every dropped connection.
    logging.getLogger().setLevel(max(threshold, logging.WARNING))
