"""The device-plugin API: one registration per name, following the ledger."""

import asyncio
import math
import os
import random
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from ..ledger.book import Book
from ..ledger.files import LedgerFiles
from ..ledger.ledger import Ledger
from ..model.names import is_for_a_stick
from ..runtime.activity import Activity
from ..runtime.wake import Wake
from . import rpc
from .holders import Holders
from .ownership import Ownership
from .plugin import Plugin
from .registration import Registration, socket_prefix

_SECONDS_BETWEEN_REVIEWS = 30
# How many names of sticks that have left stay registered. Each takes two open files, and a line in the checkpoint.
_KEPT_STICK_NAMES = 10
# The names of one device change together, before the next request is served. Hundreds would hold that request up.
_LISTS_AT_ONCE = 32


class DevicePlugins:
    def __init__(
        self,
        ledger: Ledger,
        activity: Activity,
        folder: str,
        kubelet_root: str,
        max_names: int,
        files: LedgerFiles,
    ) -> None:
        self._files = files
        self._ledger, self._activity, self._folder, self._max_names = ledger, activity, folder, max_names
        self._holders = Holders(ledger, activity, folder, kubelet_root, self._resend)
        self._ownership = Ownership(folder)
        # The resources that no other agent serves.
        self._ours: set[str] = set()
        self._registrations: dict[str, Registration] = {}
        self._tasks: dict[Registration, asyncio.Task[None]] = {}
        self._turns = asyncio.Semaphore(8)
        self._changed: dict[Book, None] = {}
        self._publish, self._hurry, self._review = Wake(), Wake(), Wake()
        ledger.observers.append(self._on_change)

    async def look(self) -> None:
        await self._holders.look()

    def on_file_event(self, name: str | None) -> None:
        """For changes in the plugin folder. Most are our own sockets coming, and the kubelet's checkpoint."""
        if name in (None, "kubelet.sock") or (name.startswith("da-") and not os.path.exists(f"{self._folder}/{name}")):
            self._review.set()

    async def recover(self) -> None:
        """Finds out who holds what. The first scan should follow, as it keeps only the links that it knows of."""
        self._take_ownership()
        await self._find_holders()

    async def run(
        self, watch: Callable[[Iterable[str]], object], catch_up: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """`watch` arranges for changes in the given folders to reach `on_file_event`.

        `catch_up` takes in what another agent has left in the state folder, before its resources are taken over.
        """
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._holders.run())
                tasks.create_task(self._send_lists())
                while True:
                    # A deleted folder reports nothing while a socket in it is open, but its parent does.
                    watch([self._folder, os.path.dirname(self._folder)])
                    if self._take_ownership():
                        await self._find_holders()
                        if catch_up:
                            await catch_up()
                    starting_for = self._holders.rest_of_kubelets_start()
                    self._ledger.set_kubelet_starting(starting_for > 0)
                    await self._supervise(tasks)
                    waiting = self._ours != self._ledger.books.keys()
                    pause = min(starting_for or math.inf, _SECONDS_BETWEEN_REVIEWS)
                    # Two agents that start together both back off, and must not keep doing so in step.
                    await self._review.next(random.uniform(0.2, 0.6) if waiting else pause)
        finally:
            self._ownership.close()

    async def _find_holders(self) -> None:
        """Of the resources that are ours. That may open books for resources that have left the config."""
        taken = None
        while taken is None or taken:
            await self._holders.recover()
            taken = self._take_ownership()
        self._activity.owned = set(self._ours)

    def _take_ownership(self) -> set[str]:
        """Returns the resources that have just become ours."""
        self._drop_others_books()
        # A retired resource has a lock of its own, and gives way to an agent that has it in its config.
        locks = {
            f"{name} retired" if book.family.retired else name: name
            for name, book in self._ledger.books.items()
            if not (book.family.retired and self._ownership.is_taken(name))
        }
        try:
            self._ownership.take(locks)
        except OSError as error:
            self._ours, self._activity.owned = set(), set()
            self._activity.hold_up("owner", f"waiting for {self._folder}: {error.strerror}; check --plugin-directory")
            return set()
        before, self._ours = self._ours, {locks[lock] for lock in self._ownership.owned}
        # A new one counts as owned only once its holders have been looked for.
        self._activity.owned &= self._ours
        books = self._ledger.books
        if others := sorted(name for name in books.keys() - self._ours if not books[name].family.retired):
            self._activity.hold_up("owner", f"another device-agent serves {', '.join(others)}; waiting for it to end")
        else:
            self._activity.clear("owner")
        new = self._ours - before
        live = {registration.endpoint for registration in self._registrations.values()}
        with suppress(OSError):
            for name in os.listdir(self._folder) if new else ():
                if name.startswith(tuple(map(socket_prefix, new))) and name not in live:
                    os.unlink(f"{self._folder}/{name}")
        return new

    def _drop_others_books(self) -> None:
        """The holders of an agent beside us are its own affair. Those of the one that we replace are in our state."""
        for name, book in list(self._ledger.books.items()):
            if (
                book.family.retired
                and self._ownership.is_taken(name)
                and not any(key in self._ledger.recalled for key in book.claims)
            ):
                self._ledger.drop(name)

    async def _supervise(self, tasks: asyncio.TaskGroup) -> None:
        self._follow_names()
        kubelet = rpc.signature(f"{self._folder}/kubelet.sock")
        wanted = {registration for registration in self._registrations.values() if registration.book.name in self._ours}
        ending = [
            registration for registration in self._tasks if registration not in wanted or registration.is_stale(kubelet)
        ]
        for registration in ending:
            if registration not in wanted and registration.plugin:
                # Takes the name's capacity to 0 now, where the kubelet would wait five minutes.
                registration.plugin.refresh()
            self._tasks[registration].cancel()
        if ending:
            await asyncio.wait([self._tasks.pop(registration) for registration in ending])
        for registration in self._registrations.values():
            if registration in wanted and registration not in self._tasks:
                self._tasks[registration] = tasks.create_task(registration.run())

    def _follow_names(self) -> None:
        books = self._ledger.books
        # A name that is only held gives way to a book that offers it.
        served = [book for book in books.values() if book.name in self._ours or not book.family.retired]
        wanted = {name: book for book in served for name in book.family.names}
        for book in served:
            for name in book.names():
                wanted.setdefault(name, book)
        # A name whose devices have left stays with an empty list, as they may be back in a moment.
        vacant = {
            name: registration.book
            for name, registration in self._registrations.items()
            if name not in wanted and registration.book in served
            if registration.book.family.resource == registration.resource
        }
        for name in self._oldest_stick_names(vacant):
            del vacant[name]
        wanted |= list(vacant.items())[: max(0, self._max_names - len(wanted))]
        old, self._registrations = self._registrations, {}
        for name, book in wanted.items():
            registration = old.pop(name) if name in old and old[name].book is book else self._register(name, book)
            registration.resource = book.family.resource
            self._registrations[name] = registration
        for name in old:
            self._activity.forget(name)
        self._activity.retired = {name for name, book in wanted.items() if book.family.retired}
        parents = {name: book.name for name, book in wanted.items()}
        if parents != self._activity.served:
            self._activity.served = parents
            self._activity.changed()

    def _oldest_stick_names(self, vacant: dict[str, Book]) -> list[str]:
        """Returns those to drop, as every stick that is ever plugged in brings one. `vacant` has the latest first."""
        if not self._activity.holders_known:
            # A pod may hold one, and a kubelet that restarts would then refuse that pod.
            return []
        return [name for name, book in vacant.items() if is_for_a_stick(name, book.name)][_KEPT_STICK_NAMES:]

    def _register(self, name: str, book: Book) -> Registration:
        def new_plugin() -> Plugin:
            return Plugin(name, book, self._ledger, self._activity, self._holders, self._files)

        return Registration(name, book, self._folder, self._activity, self._turns, new_plugin)

    def _on_change(self, book: Book, urgent: bool) -> None:
        self._changed[book] = None
        self._publish.set()
        if urgent:
            self._hurry.set()
            self._review.set()
            self._holders.reconsider()

    async def _send_lists(self) -> None:
        while True:
            await self._publish.next()
            # The kubelet may start a container as soon as it hears that its device is back.
            await self._files.settle()
            self._hurry.clear()
            changed, self._changed = self._changed, {}
            due = [registration for registration in self._registrations.values() if registration.book in changed]
            for count, registration in enumerate(due, 1):
                if registration.plugin and registration.plugin.watched.is_set():
                    registration.plugin.refresh()
                if count % _LISTS_AT_ONCE == 0:
                    await asyncio.sleep(0)
            # Each list costs the kubelet a disk write, so changes that can wait are gathered.
            await self._hurry.next(0.5)

    def _resend(self) -> bool:
        plugins = [
            registration.plugin
            for registration in self._registrations.values()
            if registration.plugin and registration.plugin.watched.is_set()
        ]
        if plugins:
            min(plugins, key=lambda plugin: len(plugin.payload)).resend()
        return bool(plugins)
