"""One JSON file of the state folder. Each has a `version` beside its content.

1. A file of a later release is never read, replaced or deleted, so that nothing is lost by going back and forth.
2. A damaged file counts as absent. The next write replaces it, unless it is `irreplaceable`.
3. No failure stops the agent. It shows in `warning`, until a later read or write has worked.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from ..runtime.backoff import Backoff
from ..runtime.threads import aside
from ..runtime.wake import Wake
from .files import write_whole

T = TypeVar("T", bound=Struct)
_VERSION = 1


class _Header(Struct):
    version: int


class StateFile(Generic[T]):
    def __init__(
        self, path: str, kind: type[T], *, loss: str, durable: bool = False, irreplaceable: bool = False
    ) -> None:
        """`loss` tells a user what happens without the file. A `durable` one also outlasts a power cut."""
        self.path = Path(path)
        # What the file holds, as last read or written. None where it is absent or cannot be read.
        self.stored: T | None = None
        self.warning: str | None = None
        self._kind, self._loss, self._durable, self._irreplaceable = kind, loss, durable, irreplaceable
        # A file that has yet to be read may be a later release's.
        self._must_stay = True
        self._wanted: T | None = None
        self._changed = Wake()

    def read(self) -> T | None:
        """Returns what the file holds. This blocks, as does `write`."""
        self.stored, self.warning, self._must_stay = None, None, False
        try:
            # Unlike msgspec's, this decoder takes the name of a file that is not UTF-8.
            document = json.loads(self.path.read_bytes())
            version = msgspec.convert(document, _Header).version
            if version == _VERSION:
                self.stored = msgspec.convert(document, self._kind)
            else:
                self._note_unreadable(f"it has version {version}, and this release reads {_VERSION}", must_stay=True)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            self._note_unreadable(str(error.strerror), must_stay=True)
        except (ValueError, RecursionError) as error:
            self._note_unreadable(str(error), must_stay=self._irreplaceable)
        return self.stored

    def write(self, content: T | None) -> bool:
        """Returns whether the file now holds the content. None deletes it."""
        if self._must_stay:
            # It may have been deleted since, as the warning advises.
            self.read()
        if self._must_stay:
            return False
        if content == self.stored and not self.warning and (content is None or self.path.exists()):
            return True
        try:
            self._replace(content)
        except OSError as error:
            self.warning = f"cannot write {self.path} ({error.strerror}), so {self._loss}; check --state-dir"
            return False
        self.stored, self.warning = content, None
        return True

    async def store(self, content: T | None) -> bool:
        """Calls `write` in a thread, unless the content is what was stored last."""
        if content == self.stored and not self.warning:
            return True
        return await aside(partial(self.write, content))

    def store_soon(self, content: T | None) -> None:
        """Hands the content to `keep_stored`."""
        self._wanted = content
        self._changed.set()

    async def keep_stored(self, warn: Callable[[str | None], None]) -> None:
        """Until cancelled, writes what `store_soon` was last given, and tries again after a failure."""
        backoff = Backoff(0.5, 60)
        warn(self.warning)
        await self._changed.next()
        while True:
            is_stored = await self.store(self._wanted)
            warn(self.warning)
            if is_stored:
                backoff.reset()
                await self._changed.next()
            else:
                await self._changed.next(backoff.next())

    def _note_unreadable(self, why: str, *, must_stay: bool) -> None:
        self._must_stay = must_stay
        remedy = "it is left as it is, so delete it to start afresh" if must_stay else "it will be written anew"
        self.warning = f"cannot read {self.path} ({why}), so {self._loss}; {remedy}"

    def _replace(self, content: T | None) -> None:
        if content is None:
            with suppress(FileNotFoundError, NotADirectoryError):
                self.path.unlink()
            return
        os.makedirs(self.path.parent, 0o700, exist_ok=True)
        text = json.dumps({"version": _VERSION, **msgspec.to_builtins(content)})
        write_whole(str(self.path), text.encode(), draft=f"{self.path}.new", durable=self._durable)
