"""A folder with one file for each claim. It blocks, so it runs in a thread."""

import os
from collections.abc import Mapping
from contextlib import suppress

from ..host.files import write_whole


class ClaimFiles:
    def __init__(self, folder: str, prefix: str, *, durable: bool) -> None:
        """Files without the prefix are someone else's. `durable` ones must outlast a power cut."""
        self.folder, self._prefix, self._durable = folder, prefix, durable

    def path(self, uid: str) -> str:
        return f"{self.folder}/{self._prefix}{uid}.json"

    def uids(self) -> list[str]:
        try:
            names = [name for name in os.listdir(self.folder) if name.startswith(self._prefix)]
        except OSError:
            return []
        return [name[len(self._prefix) : -len(".json")] for name in names if name.endswith(".json")]

    def read(self, uid: str) -> bytes:
        with open(self.path(uid), "rb") as file:
            return file.read()

    def sync(self, wanted: Mapping[str, bytes | None]) -> dict[str, str]:
        """Makes the folder hold these and no others; None leaves a file as it is. Returns what failed, by UID."""
        errors = {}
        for uid in set(self.uids()).difference(wanted):
            try:
                os.unlink(self.path(uid))
            except OSError as error:
                errors[uid] = f"cannot remove {self.path(uid)}: {error.strerror}"
        for uid, data in wanted.items():
            try:
                if data is not None:
                    self._write(uid, data)
            except OSError as error:
                errors[uid] = f"cannot write {self.path(uid)}: {error.strerror}"
                # An outdated spec would give a container whatever has its numbers now.
                if not self._durable:
                    with suppress(OSError):
                        os.unlink(self.path(uid))
        return errors

    def _write(self, uid: str, data: bytes) -> None:
        with suppress(OSError):
            if self.read(uid) == data:
                return
        os.makedirs(self.folder, exist_ok=True)
        # A runtime reads only .json and .yaml files. One name for every draft, so that crashes cannot pile them up.
        write_whole(self.path(uid), data, draft=f"{self.folder}/{self._prefix}draft", durable=self._durable)
