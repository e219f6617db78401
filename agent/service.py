"""The one place that wires the parts together. A feature that may be off is imported where it is started."""

import asyncio
import gc
import os
import resource
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from . import __version__
from .config.load import Config
from .config.node_selection import Selection
from .config.reload import Reloader
from .config.settings import Settings
from .config.tree import ConfigError
from .discovery.task import Discovery
from .host.events import FolderWatch, follow_uevents
from .ledger.book import Book
from .ledger.feed import NodeFeed
from .ledger.held_task import Keeper
from .ledger.ledger import Ledger, is_portable
from .missing.task import MissingDevices
from .model.names import MAX_NAMES
from .model.view import NodeView
from .runtime import lean, logs
from .runtime.activity import Activity
from .runtime.threads import aside, preload
from .status import logbook, systemd

if TYPE_CHECKING:
    from .cluster.api import Api
    from .discovery.hardware.route import Route
    from .grants.task import LiveFolders

_Step = Callable[[], Awaitable[None]]


class Service:
    def __init__(self, config: Config, reloader: Reloader | None = None) -> None:
        """Raises ConfigError where the HTTP address cannot be had."""
        self.settings = config.settings
        self.ledger, self.activity = Ledger(), Activity()
        self.ledger.portable_dir = f"{self.settings.state_dir}/portable"
        self.activity.warn("config", *config.warnings)
        about = NodeView(
            node=self.settings.node_name, version=__version__, api=self.settings.api, usage=self.settings.usage
        )
        self.feed = NodeFeed(self.ledger, self.activity, about)
        # Bound now, so that a busy port is an error before anything is registered.
        self.listener = _listen(self.settings.listen) if self.settings.listen else None
        self._reloader = reloader
        self._publishes = self.settings.publish_capacity and self.settings.api == "device-plugin"
        # What is done once all the tasks have ended.
        self._afterwards = AsyncExitStack()
        self._api: Api | None = None
        self._hardware_route: Route | None = None

    async def run(self) -> None:
        """Runs until cancelled."""
        with self.listener or nullcontext():
            async with self._afterwards:
                await self._run()

    async def _run(self) -> None:
        selection = Selection(self.settings, self.activity)
        settings, max_names = replace(self.settings, devices=selection.choose()), _raise_file_limit()
        # Probes must not inherit it.
        notify_socket = os.environ.pop("NOTIFY_SOCKET", None)
        async with asyncio.TaskGroup() as tasks:
            self.ledger.set_grace(settings.boot_grace_seconds > 0)
            discovery = Discovery(settings, self.ledger, self.activity, tasks, serving=True, max_names=max_names)
            keeper = Keeper(settings.state_dir, self.ledger, self.activity)
            live = _LiveWhenNeeded(settings, self.ledger, self.activity, discovery, tasks)

            async def scan() -> None:
                await discovery.refresh()
                await live.catch_up()

            async def catch_up() -> None:
                await keeper.recall()
                await scan()

            await keeper.recall()
            watch = await self._offer(tasks, max_names, scan, catch_up, live.furnish)
            self.feed.look = partial(live.settle_after, self.feed.look)
            # After a reboot pods fail for as long as we are not registered, so all the rest comes second.
            if settings.devices:
                await self._first_lists()
            tasks.create_task(watch.run())
            tasks.create_task(keeper.run())
            tasks.create_task(live.sweep())
            self._follow_changes(tasks, discovery, selection)
            await self._tell_others(tasks, discovery, notify_socket)

    def _follow_changes(self, tasks: asyncio.TaskGroup, discovery: Discovery, selection: Selection) -> None:
        """Starts the tasks that follow the hardware, the config and the Node."""

        def apply(new: Settings) -> None:
            logs.set_up(new.log_level, new.log_format, sys.stdout)
            selection.reload(new.devices)

        tasks.create_task(discovery.run())
        tasks.create_task(follow_uevents(discovery.on_event, discovery.probe_again, discovery.on_wedge))
        tasks.create_task(self._end_grace())
        tasks.create_task(selection.run(discovery.configure, partial(self._follow_node, "labels")))
        if discovery.cordons:
            tasks.create_task(discovery.cordons.run(partial(self._follow_node, "annotations")))
        if self._reloader:
            tasks.create_task(self._reloader.run(self.activity, apply, discovery.probe_again))

    async def _tell_others(self, tasks: asyncio.TaskGroup, discovery: Discovery, notify_socket: str | None) -> None:
        """Starts the log, systemd, HTTP and the consumers. With --publish-capacity, it returns only at the exit."""
        settings = self.settings
        missing = MissingDevices(settings.state_dir, self.feed, self.activity)
        await missing.recall()
        tasks.create_task(missing.run())
        tasks.create_task(logbook.run(self.feed))
        if notify_socket:
            tasks.create_task(systemd.run(self.feed, notify_socket, os.environ.get("WATCHDOG_USEC", "")))
        has_consumers = bool(set(settings.api_flags) - {"--api dra", "--cordons"})
        if has_consumers:
            # This comes before /readyz answers, so that an agent which is ready also leaves in good order.
            await self._connected()
        if self.listener:
            await self._serve_http(tasks, self.listener, discovery)
        # What is alive now stays, and walking it again would make each full collection a long pause.
        gc.enable()
        gc.freeze()
        if not has_consumers:
            return
        consuming = tasks.create_task(self._run_consumers(discovery))
        if self._publishes:
            from .capacity.leaving import Leaving

            leaving = Leaving(self.activity, await self._connected(), settings.node_name)
            self._afterwards.push_async_callback(leaving.confirm)
            await leaving.drain_when_cancelled(consuming)

    async def _serve_http(self, tasks: asyncio.TaskGroup, listener: socket.socket, discovery: Discovery) -> None:
        await preload("agent.status.server")
        from .status import access, server

        settings, meter = self.settings, None
        if settings.usage:
            await preload("agent.usage.meter")
            from .usage.meter import Meter

            meter = Meter(self.feed, settings.host_root, settings.proc_dir, settings.nvidia_library)
            tasks.create_task(meter.run())
        hardware = partial(self._hardware, discovery)
        # The host root may have only /dev and /sys.
        key = await aside(lambda: access.find_key(settings.host_root, "/"))
        who = access.Access(settings.public_pod_names, key)
        tasks.create_task(server.run(listener, self.feed, self.activity, logs.dropped_lines, meter, hardware, who))

    async def _hardware(self, discovery: Discovery) -> bytes:
        """Answers /hardware, whose code is loaded at the first request."""
        if not self._hardware_route:
            await preload("agent.discovery.hardware.route")
            from .discovery.hardware.route import Route

            self._hardware_route = Route(self.settings.host_root, lambda: discovery.families)
        return await aside(self._hardware_route.body)

    async def _run_consumers(self, discovery: Discovery) -> None:
        from .cluster import consumers

        settings = self.settings
        await consumers.run(
            self.feed,
            await self._connected(),
            self.activity,
            settings,
            discovery.examine,
            capacity=self._publishes,
            events=settings.events,
            labels=settings.node_labels,
            heal=settings.heal,
        )

    async def _follow_node(
        self, part: Literal["labels", "annotations"], report: Callable[[dict[str, str] | None, str | None], None]
    ) -> None:
        if not lean.has_tls():
            report(None, "the agent started with no service account or --kubeconfig; restart it with one")
            return
        api = await self._connected()
        from .cluster import own_node

        await own_node.follow(api, self.settings.node_name, part, report)

    async def _connected(self) -> "Api":
        """Returns the one session with the API server. The first call loads the client, and only that one waits."""
        if not self._api:
            await preload("agent.cluster.api")
        from .cluster.api import connect

        # Another task may have connected during the wait.
        self._api = self._api or await self._afterwards.enter_async_context(connect(self.settings.kubeconfig))
        return self._api

    async def _offer(
        self,
        tasks: asyncio.TaskGroup,
        max_names: int,
        scan: _Step,
        catch_up: _Step,
        furnish: Callable[[str], Awaitable[None]],
    ) -> FolderWatch:
        """Finds the holders, scans, and starts the chosen API. Returns its watch, not yet running."""
        settings = self.settings
        if settings.api == "dra":
            from .dra.driver import Driver

            places = {"kubelet_root": settings.kubelet_root, "cdi_dir": settings.cdi_dir}
            driver = Driver(self.ledger, self.activity, name=settings.domain, node=settings.node_name, **places)
            watch, self.feed.look = FolderWatch(driver.on_file_event), driver.look
            await driver.recover()
            await scan()
            tasks.create_task(driver.run(await self._connected(), watch.follow, catch_up, furnish))
            return watch
        from .kubelet.plugins import DevicePlugins

        plugins = DevicePlugins(
            self.ledger,
            self.activity,
            settings.plugin_directory,
            settings.kubelet_root,
            max_names,
            furnish,
        )
        watch, self.feed.look = FolderWatch(plugins.on_file_event), plugins.look
        await plugins.recover()
        await scan()
        tasks.create_task(plugins.run(watch.follow, catch_up))
        return watch

    async def _end_grace(self) -> None:
        await asyncio.sleep(self.settings.boot_grace_seconds)
        self.ledger.set_grace(False)

    async def _first_lists(self) -> None:
        """Returns once every name has sent one, something stands in the way, or a second has passed."""
        activity = self.activity
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                while not (activity.ready and activity.updates.keys() >= activity.served.keys()):
                    if activity.is_held_up:
                        return
                    await asyncio.sleep(0.01)


class _LiveWhenNeeded:
    """Loads and starts the keeper of live folders once some resource or holder is live or portable."""

    def __init__(
        self, settings: Settings, ledger: Ledger, activity: Activity, discovery: Discovery, tasks: asyncio.TaskGroup
    ) -> None:
        self._settings, self._ledger, self._activity = settings, ledger, activity
        self._discovery, self._tasks = discovery, tasks
        self._folders: LiveFolders | None = None
        ledger.observers.append(self._on_change)

    async def catch_up(self) -> None:
        if self._folders:
            await self._folders.catch_up()

    async def settle_after(self, look: _Step | None) -> None:
        if look:
            await look()
        if self._folders:
            await self._folders.settle()

    async def furnish(self, resource: str) -> None:
        await self._started().furnish(resource)

    async def sweep(self) -> None:
        """The last such resource may have left the config while the agent was down."""
        for folder in (self._settings.live_dir, self._ledger.portable_dir):
            with suppress(OSError):
                if await aside(partial(os.listdir, folder)):
                    self._started().sweep()

    def _on_change(self, book: Book, urgent: bool) -> None:
        if not self._folders and book.name in self._ledger.books and (book.is_live or is_portable(book)):
            self._started()

    def _started(self) -> "LiveFolders":
        if not self._folders:
            from .grants.task import LiveFolders

            settings = self._settings
            # Agents that differ in one of these know nothing of each other's holders.
            keeper = f"{settings.state_dir} {settings.domain if settings.api == 'dra' else settings.plugin_directory}"
            self._folders = LiveFolders(
                settings.live_dir,
                self._ledger,
                self._activity,
                keeper,
                self._discovery.withhold_live,
                settings.host_root,
                settings.proc_dir,
            )
            self._tasks.create_task(self._folders.run())
        return self._folders


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    try:
        if not host and socket.has_dualstack_ipv6():
            return socket.create_server(("", int(port)), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(
            (host.strip("[]"), int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, UnicodeError, TypeError) as error:
        why = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ConfigError(
            f'--listen: cannot listen on {address}: {why}; choose another address, or "" for none'
        ) from None


def _raise_file_limit() -> int:
    """Returns how many names fit: each takes two descriptors, and HTTP, probes and watches need some too."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 4096:
        soft = 4096 if hard < 0 else min(hard, 4096)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return MAX_NAMES if soft < 0 else min(MAX_NAMES, (soft - 128) // 2)
