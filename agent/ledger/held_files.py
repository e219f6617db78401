"""Stores what was last seen of held devices: one file for each resource, in the state folder's `held/`.

The files add to the kubelet's records, and are no record of a claim: what the kubelet does not have is not held.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ..grants import migrate
from ..grants.fence.plan import Numbers
from ..grants.grant import Grant
from ..host.state_file import StateFile
from ..model.device import Device, Node
from ..model.facts import Entry
from ..model.names import digest
from ..model.spec import Resource
from ..model.view import HardwareView
from ..runtime.activity import Activity
from ..runtime.threads import aside
from ..runtime.wake import Wake
from .claim import Claim, LastSeen
from .ledger import Ledger, Recalled

_LOSS = "a held device that is unplugged may lack its name after a restart"


class _File(Struct, frozen=True, rename="camel"):
    path: str
    container_path: str
    link: str | None
    mode: int
    gid: int


class _Claim(Struct, frozen=True):
    name: str
    id: str
    numbers: dict[str, tuple[int, int]]
    renumbered: float | None
    lost: bool
    had: frozenset[Numbers] = frozenset()


class _Device(Struct, frozen=True, rename="camel", omit_defaults=True):
    seed: str
    first_slot: int
    slots: int
    attributes: dict[str, str]
    nodes: list[_File]
    claims: list[_Claim]
    # With --cordons: so that it can be cordoned and drained while it is unplugged.
    hardware: tuple[HardwareView, ...] = ()
    # Only in a file that has no grants, for `grants/migrate.py`.
    config: Resource | None = None


class _Held(Struct, frozen=True):
    resource: str
    # The kernel's ID of the boot that the device numbers are from.
    boot: str
    devices: list[_Device]
    grants: tuple[Grant, ...] = ()


class HeldFiles:
    def __init__(self, state_dir: str, ledger: Ledger, activity: Activity) -> None:
        self._folder, self._ledger, self._activity = Path(state_dir, "held"), ledger, activity
        self._files: dict[Path, StateFile[_Held]] = {}
        self._boot = ""
        with suppress(OSError):
            self._boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self._wake = Wake()
        ledger.readers.append(self._wake.set)
        activity.readers.append(self._wake.set)

    async def recall(self) -> None:
        self._ledger.recalled = await aside(self.read)
        self._warn()

    def read(self) -> Recalled:
        self._files = {}
        recalled: dict[tuple[str, str], tuple[Grant, LastSeen]] = {}
        for path in sorted(self._folder.glob("*.json")):
            with suppress(OSError):
                if held := self._file_at(path).read():
                    recalled |= _decoded(held, self._boot, path.stat().st_mtime)
        return recalled

    async def run(self) -> None:
        is_stored = True
        while True:
            await self._wake.next(None if is_stored else 60)
            # The kubelet's reply goes out first.
            await asyncio.sleep(0.02)
            began = time.monotonic()
            is_stored = all([await aside(partial(file.write, held)) for file, held in self.outdated()])
            self._warn()
            # While many pods arrive, this takes a twentieth of the time at most.
            await asyncio.sleep(min(max(0.05, 20 * (time.monotonic() - began)), 1))

    def outdated(self) -> list[tuple[StateFile[_Held], _Held | None]]:
        """The files that should hold something else, each with that."""
        books, activity = self._ledger.books, self._activity
        stored = {file.stored.resource for file in self._files.values() if file.stored}
        found = []
        for resource in stored | {name for name, book in books.items() if book.claims}:
            file = self._file_at(self._folder / f"{digest(resource, 16)}.json")
            held = _encoded(resource, self._boot, books[resource].claims.values() if resource in books else ())
            # A resource that is not registered may be another agent's, and a claim that we lack may be yet to be found.
            is_ours = resource in activity.registered or (resource not in books and bool(activity.registered))
            if held != file.stored and is_ours and (held or activity.holders_known):
                found.append((file, held))
        return found

    def _file_at(self, path: Path) -> StateFile[_Held]:
        # Not durable: it is written for each new pod, often to an SD card, and little is lost with it.
        if path not in self._files:
            self._files[path] = StateFile(str(path), _Held, loss=_LOSS)
        return self._files[path]

    def _warn(self) -> None:
        self._activity.warn("held", *(file.warning for file in self._files.values()))


def _encoded(resource: str, boot: str, claims: Iterable[Claim]) -> _Held | None:
    devices: dict[str, Device] = {}
    by_device: dict[str, list[_Claim]] = defaultdict(list)
    grants: dict[Grant, None] = {}
    for claim in claims:
        if seen := claim.last_seen:
            devices[seen.device.key] = seen.device
            stored_claim = _Claim(claim.name, claim.id, seen.numbers, seen.renumbered, seen.lost, seen.had)
            by_device[seen.device.key].append(stored_claim)
            grants[claim.grant] = None
    stored = [
        _Device(
            seed=device.seed,
            first_slot=device.first_slot,
            slots=device.slots,
            attributes=device.attributes,
            nodes=[_File(n.entry.path, n.container_path, n.link, n.entry.mode, n.entry.gid) for n in device.nodes],
            claims=by_device[key],
            hardware=device.hardware,
        )
        for key, device in devices.items()
    ]
    return _Held(resource, boot, stored, tuple(grants)) if stored else None


def _decoded(held: _Held, boot: str, written: float) -> dict[tuple[str, str], tuple[Grant, LastSeen]]:
    grants = {(grant.name, id): grant for grant in held.grants for id in grant.ids}
    recalled = {}
    for stored in held.devices:
        device = Device(
            seed=stored.seed,
            first_slot=stored.first_slot,
            slots=stored.slots,
            group=0,
            nodes=tuple(map(_node_of, stored.nodes)),
            attributes=stored.attributes,
            hardware=stored.hardware,
        )
        for claim in stored.claims:
            seen = LastSeen(device=device, lost=claim.lost)
            # No container outlasts a reboot, so none has the numbers of an earlier one.
            if held.boot == boot:
                seen = replace(seen, numbers=claim.numbers, renumbered=claim.renumbered, first_until=written)
                seen = replace(seen, had=claim.had)
            key = claim.name, claim.id
            recalled[key] = grants.get(key) or migrate.from_held_file(held.resource, *key, device, stored.config), seen
    return recalled


def _node_of(file: _File) -> Node:
    entry = Entry(file.path, file.path, "missing", mode=file.mode, gid=file.gid)
    return Node(entry, file.container_path, link=file.link)
