"""The DRA driver: registers with the kubelet, and has slices, claims and health follow the ledger."""

import asyncio
import logging
import os
import random
from collections.abc import Awaitable, Callable, Iterable

from ..cluster.api import Api
from ..kubelet import rpc
from ..kubelet.dra import DraPlugin
from ..kubelet.ownership import Ownership
from ..ledger.files import LedgerFiles
from ..ledger.ledger import Ledger
from ..runtime.activity import Activity
from ..runtime.wake import Wake
from . import naming
from .claims import Claims
from .holders import adopt, read_records, record_files
from .pools import pool_of
from .slices import Publisher

log = logging.getLogger(__name__)
_SWEEP = 300


class Driver:
    def __init__(
        self,
        ledger: Ledger,
        activity: Activity,
        *,
        name: str,
        node: str,
        kubelet_root: str,
        cdi_dir: str,
        assume_cdi: bool,
    ) -> None:
        self._assume_cdi = assume_cdi
        self._ledger, self._activity, self._name, self._node, self._cdi_dir = ledger, activity, name, node, cdi_dir
        self._home = f"{kubelet_root}/plugins/{name}"
        self._registry = f"{kubelet_root}/plugins_registry"
        self._prefix = naming.socket_prefix(name, self._registry)
        self._ownership = Ownership(self._home)
        self._registered = False
        # The warning about the registration has a reason, which says more than that the kubelet is silent.
        self._knows_why = False
        self._claims: Claims | None = None
        self._changed, self._review, self._sweep = Wake(), Wake(), Wake()
        ledger.observers.append(lambda book, urgent: self._changed.set())
        self._note_names()

    def on_file_event(self, name: str | None) -> None:
        """Our socket or one of our specs may have been removed."""
        if name is None or self._name in name or name.startswith(self._prefix):
            self._review.set()
            self._changed.set()

    async def recover(self) -> None:
        """Finds out who holds what. The first scan should follow, as it keeps only the links that it knows of."""
        records, _ = read_records(record_files(self._home))
        adopt(self._ledger, records.values(), {})

    async def look(self) -> None:
        if self._claims:
            await self._claims.look()

    async def run(
        self,
        api: Api,
        watch: Callable[[Iterable[str]], object],
        catch_up: Callable[[], Awaitable[None]],
        files: LedgerFiles,
    ) -> None:
        """`watch` arranges for changes in the given folders to reach `on_file_event`.

        `catch_up` takes in what another agent has left in the state folder, before this one takes over.
        """
        try:
            naming.check_driver(self._name)
        except ValueError as error:
            return self._activity.hold_up("register", str(error))
        try:
            await self._take_ownership()
            await self.recover()
            self._note_names()
            await catch_up()
            async with asyncio.TaskGroup() as tasks:
                places = self._name, self._node, self._home, self._cdi_dir
                claims = Claims(api, self._ledger, self._activity, *places, files)
                claims.load()
                self._claims = claims
                files.interfaces.readers.append(self._changed.set)
                # After a reboot the specs are gone, and the kubelet may start containers without asking again.
                await claims.sync()
                plugin = DraPlugin(self._name, claims, self._on_verdict)
                publisher = Publisher(
                    api, self._activity, self._name, self._node, self._changed, assume_cdi=self._assume_cdi
                )
                tasks.create_task(self._serve(plugin, watch))
                tasks.create_task(publisher.run())
                tasks.create_task(claims.follow_joining_pods())
                tasks.create_task(self._follow(claims, plugin, publisher))
                while True:
                    await self._sweep.next(_SWEEP)
                    await claims.sweep()
        finally:
            self._ownership.close()

    async def _take_ownership(self) -> None:
        """Two drivers of one name would undo each other's slices and specs."""
        while True:
            try:
                os.makedirs(self._home, 0o700, exist_ok=True)
                if self._ownership.take([self._name]):
                    return self._activity.clear("owner")
                self._activity.hold_up(
                    "owner", f"another device-agent is the driver {self._name}; waiting for it to end"
                )
            except OSError as error:
                self._activity.hold_up("owner", f"cannot use {self._home}: {error.strerror}; check --kubelet-root")
            await asyncio.sleep(random.uniform(0.2, 0.6))

    async def _serve(self, plugin: DraPlugin, watch: Callable[[Iterable[str]], object]) -> None:
        """The kubelet finds the socket by itself, also after its own restart."""
        folder, prefix = self._registry, self._prefix
        while True:
            # A fresh name each time. A kubelet that is still dialling a dead socket's path would take the driver, and
            # drop it for a second on seeing that the file is new; a pod that starts just then waits a minute.
            socket = f"{folder}/{prefix}{os.urandom(3).hex()}.sock"
            try:
                for name in os.listdir(folder):
                    if name.startswith(prefix):
                        os.unlink(f"{folder}/{name}")
                async with plugin.serve(socket):
                    self._activity.clear("register")
                    self._knows_why = False
                    while os.path.exists(socket):
                        # A deleted folder reports nothing while a socket in it is open, but its parent does.
                        watch([folder, os.path.dirname(folder), self._cdi_dir])
                        if not await self._review.next(60 if self._registered else 10):
                            self._note_silence()
            except OSError as error:
                why = f"cannot listen in {folder}: {rpc.explain(error)}; check --kubelet-root and its mounts"
                self._activity.hold_up("register", why)
                await asyncio.sleep(1)
            self._registered = False
            self._changed.set()

    def _note_silence(self) -> None:
        if not self._registered and not self._knows_why:
            why = f"waiting for the kubelet to look in {self._registry}; if it is running, check --kubelet-root"
            self._activity.hold_up("register", why)

    def _on_verdict(self, refusal: str | None) -> None:
        activity = self._activity
        self._registered, self._knows_why = refusal is None, bool(refusal)
        self._changed.set()
        if refusal:
            activity.hold_up("register", f"the kubelet refuses the DRA driver, which needs Kubernetes 1.34: {refusal}")
            return
        activity.clear("register")
        activity.restarts.update(name for name in activity.served if activity.registrations[name])
        activity.registrations.update(activity.served.keys())
        log.info("registered", extra={"driver": self._name})
        self._sweep.set()

    async def _follow(self, claims: Claims, plugin: DraPlugin, publisher: Publisher) -> None:
        while True:
            pools, warnings = {}, []
            for book in self._ledger.books.values():
                pools[self._pool_name(book.name)], more = pool_of(self._name, book)
                warnings += more
            self._activity.warn("attributes", *warnings)
            # Slices without a driver behind them would draw pods that cannot start.
            publisher.want(pools if self._registered else None)
            self._note_names(publisher.published if self._registered else ())
            plugin.refresh_health()
            errors = await claims.sync()
            await self._changed.next(5 if errors else None)

    def _note_names(self, published: Iterable[str] = ()) -> None:
        activity, pools = self._activity, set(published)
        served = {name: book.name for book in self._ledger.books.values() for name in book.family.names}
        for name in activity.served.keys() - served.keys():
            activity.forget(name)
        activity.served = served
        activity.owned = set(self._ledger.books) if self._ownership.owned else set()
        activity.registered = {name for name, resource in served.items() if self._pool_name(resource) in pools}
        activity.changed()

    def _pool_name(self, resource: str) -> str:
        return naming.pool_name(self._name, self._node, resource)
