"""`identities.json`: which USB device goes by which serial number. It blocks, so it belongs in a thread."""

from collections.abc import Sequence

from msgspec import Struct

from ..grants import migrate
from ..host.state_file import StateFile
from ..host.state_folder import StateFolder
from ..matching.identity import Serial
from ..model.spec import Resource


class _Stored(Struct, frozen=True):
    serials: tuple[Serial, ...]


class Identities:
    def __init__(self, state_dir: str) -> None:
        self.folder = StateFolder(state_dir)
        self.known: tuple[Serial, ...] = ()
        loss = "devices that share a serial number may change IDs at the next start"
        self._file = StateFile(f"{state_dir}/identities.json", _Stored, loss=loss, durable=True, irreplaceable=True)

    @property
    def warning(self) -> str | None:
        return self._file.warning

    def open(self, resources: Sequence[Resource], *, may_write: bool) -> str | None:
        """Takes the state folder where these need it. Returns why it cannot be written, if that is so."""
        if not self.folder.is_ours:
            # Another agent may have stored more since the last look.
            before, stored = self._file.stored, self._file.read()
            if stored and stored != before:
                self.known = migrate.identities(stored.serials)
        if may_write and any(map(needs_state, resources)):
            return self.folder.take()
        self.folder.release()
        return None

    def store(self, known: tuple[Serial, ...], *, may_write: bool) -> None:
        self.known = known
        if may_write and self.folder.is_ours and (known or self._file.stored):
            self._file.write(_Stored(tuple(known)))


def needs_state(resource: Resource) -> bool:
    return resource.portable or any(group.match for group in resource.groups)
