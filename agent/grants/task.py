"""Keeps the files of live and portable grants in step with the ledger."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from ..host.events import FolderWatch
from ..host.root import HostRoot
from ..host.sysfs import UDEV_DATA
from ..ledger.book import Book
from ..ledger.ledger import Ledger, Refused, is_portable
from ..runtime.activity import Activity
from ..runtime.backoff import Backoff
from ..runtime.threads import aside
from ..runtime.wake import Wake, within
from . import writer as live_files
from .live.layout import HIDDEN, home_of
from .live.plan import Home, Stamp, clashes, live_nodes, plan, stamp_of

if TYPE_CHECKING:
    from .portable.pods import PortablePods

# Mends what somebody else has changed.
_REVIEW = 30
# The kubelet admits no other pod while it waits for a reply.
_PATIENCE = 10
# By resource: what is wrong, and the remedy.
_Troubles = Mapping[str, tuple[str, str]]


class LiveFolders:
    def __init__(
        self,
        folder: str,
        ledger: Ledger,
        activity: Activity,
        keeper: str = "",
        on_troubles: Callable[[_Troubles], None] = lambda _: None,
        host_root: str | None = None,
        proc: str = "/proc",
    ) -> None:
        """`keeper` tells this agent from others that use the folder. `on_troubles` is told after each round.

        With a `host_root` it watches the held nodes itself, so that one which leaves does not wait for a scan.
        """
        self._host_root, self._proc = host_root, proc
        self._portable: PortablePods | None = None
        self._watch = FolderWatch(self._on_host_event, ignores=self._is_unrelated)
        # The nodes in the live folders, those of them that have left, and whether that is to be asked again.
        self._nodes: set[Stamp] = set()
        self._gone: set[Stamp] = set()
        self._is_stale = False
        self._folder, self._ledger, self._activity = folder, ledger, activity
        self._keeper, self._on_troubles = keeper, on_troubles
        # By resource. A book stays here after it has left the ledger, until its folders are gone.
        self._books: dict[str, Book] = {}
        self._troubles: dict[str, tuple[str, str]] = {}
        # By host path.
        self._written: dict[str, tuple[Home, bool]] = {}
        # What could not be written. It is tried again though its pod was refused, to learn when the next would not be.
        self._failed: dict[str, Home] = {}
        self._has_leftovers = False
        # Each is set after the next round.
        self._waiting: list[asyncio.Event] = []
        self._wake = Wake()
        # Set while the files are as the ledger has them.
        self._idle = asyncio.Event()
        ledger.readers += self._wake.set, self._idle.clear
        activity.readers.append(self._wake.set)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch.run())
            await self._write_forever()

    async def _write_forever(self) -> None:
        """The one writer, so that a write which hangs is never joined by a second."""
        retry, due = Backoff(0.5, 5), time.monotonic() + _REVIEW
        while True:
            await self._wake.next(max(0, due - time.monotonic()))
            waiting, self._waiting = self._waiting, []
            had_troubles, is_due = bool(self._troubles), time.monotonic() >= due
            await self._sync(again=bool(waiting) or is_due)
            for each in waiting:
                each.set()
            if not self._wake.is_set():
                self._idle.set()
            if not self._troubles:
                retry.reset()
            if is_due or (self._troubles and not had_troubles):
                due = time.monotonic() + (retry.next() if self._troubles else _REVIEW)

    def sweep(self) -> None:
        """Once the holders are known, removes the folders of those that ended while no agent ran."""
        self._has_leftovers = True
        self._wake.set()

    async def catch_up(self) -> bool:
        """Waits until the folders are as the ledger has them now. False if that takes too long."""
        self._waiting.append(done := asyncio.Event())
        self._wake.set()
        return await within(_PATIENCE, done.wait())

    async def settle(self) -> None:
        """Waits a moment for a round that is due, so that a reader hears of a node only once its holder has it."""

        async def idle() -> None:
            while not self._idle.is_set():
                await self._idle.wait()

        await within(1, idle())

    async def furnish(self, resource: str) -> None:
        """Returns once the folders of the resource's claims are there. Raises Refused."""
        self._ledger.begin_reply(resource)
        try:
            if not await self.catch_up():
                reason = f"{resource}: {self._folder} does not answer"
                self._troubles[resource] = reason, "set --live-dir to a folder in the host's /dev"
                self._on_troubles(dict(self._troubles))
        finally:
            self._ledger.end_reply(resource, time.monotonic())
        if trouble := self._troubles.get(resource):
            raise Refused("; ".join(trouble))

    async def _sync(self, *, again: bool) -> None:
        """Unless `again`, it passes over the homes that should be as they were last written."""
        await self._look(again)
        books = self._ledger.books
        ours = {name: book for name, book in books.items() if name in self._activity.owned}
        # One that is no longer ours, and still has claims, has passed to another agent.
        ended = {name: book for name, book in self._books.items() if not book.claims}
        self._books = ended | {name: book for name, book in ours.items() if name in self._books or _has_files(book)}
        homes, warnings = {}, []
        for name, book in self._books.items():
            homes[name], more = plan(book, self._gone)
            warnings += more
        if self._portable:
            self._portable.plan(homes, books.values(), self._gone)
        for name, planned in homes.items():
            await self._keep(name, planned, again)
            warnings += (
                f"a pod of {name} has its folders in {other}, which is not in --live-dir or --state-dir, so they no "
                "longer follow its device; replace the pod"
                for other in planned.keys() - set(self._homes_of(name))
            )
        self._forget_all_but(self._books.keys() & ours.keys())
        self._on_troubles(dict(self._troubles))
        if self._portable:
            warnings += await self._portable.tell(books.values())
        self._activity.warn("live", *map("; ".join, self._troubles.values()), *warnings, *clashes(books.values()))
        if self._has_leftovers and self._activity.holders_known:
            self._has_leftovers = False
            wanted = {home for name in self._ledger.books for home in self._homes_of(name)}
            for folder in filter(None, (self._folder, self._ledger.portable_dir)):
                await aside(partial(live_files.sweep, folder, self._keeper, wanted))

    async def _look(self, again: bool) -> None:
        """At the held nodes on the host, where they or the host may have changed."""
        if self._host_root is None:
            return
        root, books = HostRoot(self._host_root), list(self._ledger.books.values())
        again, self._is_stale = again or self._is_stale, False
        if not self._portable and any(map(is_portable, books)):
            from .portable.pods import PortablePods

            self._portable = PortablePods(self._host_root, self._proc)
        leases = ((book, claim, lease) for book in books for claim in book.claims.values() for lease in claim.leases)
        nodes = {stamp_of(entry) for each in leases for entry in live_nodes(*each).values()}
        if again or nodes != self._nodes:
            self._nodes = nodes
            folders = {path.rpartition("/")[0] for path, _ in nodes} | ({UDEV_DATA} if self._portable else set())

            def look() -> set[Stamp]:
                self._watch.follow(map(root.local, folders))
                return live_files.gone(root, nodes)

            self._gone = await aside(look)
        if self._portable:
            await self._portable.look(books, again=again)

    def _on_host_event(self, name: str | None) -> None:
        self._is_stale = True
        self._wake.set()

    def _is_unrelated(self, folder: str, name: str) -> bool:
        if folder.endswith(UDEV_DATA):
            return not (self._portable and self._portable.reads(name))
        return not any(path.endswith(f"/{name}") for path, _ in self._nodes)

    def _homes_of(self, name: str) -> list[str]:
        folders = self._folder, f"{self._folder}/{HIDDEN}", self._ledger.portable_dir
        return [home_of(folder, name) for folder in folders if folder]

    def _forget_all_but(self, names: set[str]) -> None:
        homes = {home for name in names for home in self._homes_of(name)}
        self._books = {name: book for name, book in self._books.items() if name in names}
        self._troubles = {name: trouble for name, trouble in self._troubles.items() if name in names}
        self._written = {path: written for path, written in self._written.items() if path in homes}
        self._failed = {path: home for path, home in self._failed.items() if path in homes}

    async def _keep(self, name: str, homes: Mapping[str, Home], again: bool) -> None:
        planned = {path: homes.get(path, Home()) for path in self._homes_of(name)}
        known = self._activity.holders_known
        if not again and all(self._written.get(path) == (home, known) for path, home in planned.items()):
            return
        trouble = None
        for path, home in planned.items():
            error = None
            if failed := self._failed.get(path):
                both = Home(failed.ranges | home.ranges, failed.folders | home.folders, failed.dynamic | home.dynamic)
                error = await self._write(path, both)
            if error := await self._write(path, home) or error:
                self._failed.setdefault(path, home)
                kind = "live folders" if path.startswith(f"{self._folder}/") else "portable nodes"
                trouble = (
                    f"cannot write the {kind} of {name} in {path}: {error.strerror}",
                    "the agent needs room there, the right to write, CAP_MKNOD and CAP_CHOWN",
                )
            else:
                self._failed.pop(path, None)
        if trouble:
            self._troubles[name] = trouble
        else:
            self._troubles.pop(name, None)

    async def _write(self, path: str, home: Home) -> OSError | None:
        known, before = self._activity.holders_known, self._written.get(path)
        self._written[path] = home, known
        # A folder that we did not make may be that of a holder whom we have yet to hear of.
        ours = None if known else set(before[0].folders if before else ())

        def write() -> None:
            if home.folders or os.path.exists(path):
                live_files.sync(path, home, removable=ours, keeper=self._keeper)

        try:
            await aside(write)
        except OSError as error:
            return error
        return None


def _has_files(book: Book) -> bool:
    return book.is_live or is_portable(book)
