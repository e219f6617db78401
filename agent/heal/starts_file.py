"""`starts.json` in the state folder: which numbers the running containers have, for the next agent.

An entry names its pod and its start, so one that is out of date does no harm.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from ..host.files import write_whole
from ..runtime.threads import aside
from ..runtime.wake import Wake
from .starts import Start, Starts

_VERSION = 1


class _File(Struct):
    version: int
    starts: dict[str, Start]


class StartsFile:
    def __init__(self, state_dir: str, starts: Starts, warn: Callable[[str | None], None]) -> None:
        """Without a folder, nothing is stored."""
        self.changed = Wake()
        self._folder, self._starts, self._warn = state_dir, starts, warn
        self._path = f"{state_dir}/starts.json"
        self._stored: dict[str, Start] = {}

    async def read(self) -> None:
        """Without the file, a container's start time decides."""
        if self._folder:
            with suppress(OSError, ValueError):
                file = msgspec.json.decode(await aside(Path(self._path).read_bytes), type=_File)
                self._stored = file.starts if file.version == _VERSION else {}
        self._starts.known = self._stored.copy()

    async def run(self) -> None:
        failed = False
        while self._folder:
            await self.changed.next(60 if failed else None)
            if (known := self._starts.known.copy()) != self._stored:
                try:
                    await aside(partial(self._write, known))
                except OSError as error:
                    failed = True
                    self._warn(f"cannot write {self._path} ({error.strerror}); check --state-dir")
                    continue
            failed, self._stored = False, known
            self._warn(None)

    def _write(self, known: dict[str, Start]) -> None:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        write_whole(self._path, msgspec.json.encode(_File(_VERSION, known)), draft=f"{self._path}.new", durable=False)
