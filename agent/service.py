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
from .grants.task import Places
from .host.events import FolderWatch
from .ledger.feed import NodeFeed
from .ledger.files import LedgerFiles
from .ledger.held_files import HeldFiles
from .ledger.ledger import Ledger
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

_Step = Callable[[], Awaitable[None]]


class Service:
    def __init__(self, config: Config, reloader: Reloader | None = None) -> None:
        """Raises ConfigError where the HTTP address cannot be had."""
        self.settings = config.settings
        self.ledger, self.activity = Ledger(f"{self.settings.state_dir}/portable"), Activity()
        self.activity.warn("config", *config.warnings)
        settings = self.settings
        about = NodeView(
            node=settings.node_name, version=__version__, api=settings.api, usage=settings.usage, heal=settings.heal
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
            held = HeldFiles(settings.state_dir, self.ledger, self.activity)
            files = LedgerFiles(
                self.ledger, self.activity, _places(settings), discovery.state_folder, discovery.note_troubles
            )

            async def scan() -> None:
                await discovery.refresh()
                await files.catch_up()

            async def catch_up() -> None:
                await held.recall()
                await scan()

            await held.recall()
            tasks.create_task(files.interfaces.run(discovery.refresh))
            watch = await self._offer(tasks, max_names, scan, catch_up, files)
            # After a reboot pods fail for as long as we are not registered, so all the rest comes second.
            if settings.devices:
                await self._first_lists()
            tasks.create_task(watch.run())
            tasks.create_task(held.run())
            self._follow_changes(tasks, discovery, selection)
            await self._tell_others(tasks, discovery, notify_socket)

    def _follow_changes(self, tasks: asyncio.TaskGroup, discovery: Discovery, selection: Selection) -> None:
        """Starts the tasks that follow the hardware, the config and the Node."""
        # Only now, as the registration would wait for pyudev.
        from .host.uevents import follow_uevents

        def apply(new: Settings) -> None:
            logs.set_up(new.log_level, new.log_format, sys.stdout)
            selection.reload(new.devices)

        tasks.create_task(discovery.run())
        uevents = follow_uevents(discovery.on_event, discovery.read_anew, discovery.probe_again, discovery.on_wedge)
        tasks.create_task(uevents)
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
        files: LedgerFiles,
    ) -> FolderWatch:
        """Finds the holders, scans, and starts the chosen API. Returns its watch, not yet running."""
        settings = self.settings
        if settings.api == "dra":
            from .dra.driver import Driver

            places = {"kubelet_root": settings.kubelet_root, "cdi_dir": settings.cdi_dir}
            names = {"name": settings.domain, "node": settings.node_name}
            driver = Driver(self.ledger, self.activity, assume_cdi=settings.assume_cdi, **names, **places)
            watch, self.feed.look = FolderWatch(driver.on_file_event), partial(_look_and_settle, driver.look, files)
            await driver.recover()
            tasks.create_task(files.run())
            await scan()
            tasks.create_task(driver.run(await self._connected(), watch.follow, catch_up, files))
            return watch
        from .kubelet.plugins import DevicePlugins

        plugins = DevicePlugins(
            self.ledger,
            self.activity,
            settings.plugin_directory,
            settings.kubelet_root,
            max_names,
            files,
        )
        watch, self.feed.look = FolderWatch(plugins.on_file_event), partial(_look_and_settle, plugins.look, files)
        await plugins.recover()
        tasks.create_task(files.run())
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
                    if activity.hold_ups:
                        return
                    await asyncio.sleep(0.01)


def _places(settings: Settings) -> Places:
    # Agents that differ in one of these know nothing of each other's holders.
    agent = f"{settings.state_dir} {settings.domain if settings.api == 'dra' else settings.plugin_directory}"
    return Places(
        state_dir=settings.state_dir,
        live_dir=settings.live_dir,
        host_root=settings.host_root,
        proc_dir=settings.proc_dir,
        agent=agent,
    )


async def _look_and_settle(look: _Step, files: LedgerFiles) -> None:
    """A reader hears of a device only once its holder has its files."""
    await look()
    await files.settle()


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
