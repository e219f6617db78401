"""Stores what was seen of held devices as the ledger changes, and recalls it after a restart."""

import asyncio
from collections import defaultdict
from functools import partial

from ..runtime.activity import Activity
from ..runtime.threads import aside
from ..runtime.wake import Wake
from .claim import Past
from .held_files import HeldFiles, Pasts
from .ledger import Ledger


class Keeper:
    def __init__(self, state: str, ledger: Ledger, activity: Activity) -> None:
        self._files, self._ledger, self._activity = HeldFiles(state), ledger, activity
        # By resource.
        self._stored: dict[str, Pasts] = {}
        self._wake = Wake()
        ledger.readers.append(self._wake.set)
        activity.readers.append(self._wake.set)

    async def recall(self) -> None:
        pasts, warnings = await aside(self._files.read)
        self._ledger.recalled, self._stored = pasts, _by_resource(pasts)
        self._activity.warn("held", *warnings)

    async def run(self) -> None:
        failed = False
        while True:
            await self._wake.next(60 if failed else None)
            # The kubelet's reply goes out first.
            await asyncio.sleep(0.002)
            try:
                await self._store()
            except OSError as error:
                failed = True
                self._activity.warn(
                    "keeper",
                    f"cannot write in {self._files.folder} ({error.strerror}), so a held device "
                    "that is unplugged loses its name at a restart; check --state-dir",
                )
            else:
                failed = False
                self._activity.clear("keeper")
            await asyncio.sleep(0.05)

    async def _store(self) -> None:
        ledger, activity = self._ledger, self._activity
        wanted = _by_resource({(claim.name, claim.id): claim.past for claim in ledger.claims() if claim.past})
        for resource in wanted.keys() | self._stored.keys():
            pasts = wanted.get(resource, {})
            # A resource that is not registered may be another agent's, and a claim that we lack may be yet to be found.
            is_ours = resource in activity.registered or (resource not in ledger.books and bool(activity.registered))
            if pasts != self._stored.get(resource, {}) and is_ours and (pasts or activity.holders_known):
                await aside(partial(self._files.write, resource, pasts))
                self._stored[resource] = pasts


def _by_resource(pasts: Pasts) -> dict[str, Pasts]:
    grouped: dict[str, dict[tuple[str, str], Past]] = defaultdict(dict)
    for key, past in pasts.items():
        grouped[past.resource][key] = past
    return dict(grouped)
