"""The kernel's and udev's events. But for a GPU's wedge, each only says where to look again, as in `events.py`."""

import asyncio
import logging
from collections.abc import Callable

import pyudev

log = logging.getLogger(__name__)


def _is_adapter(device: pyudev.Device) -> bool:
    """An adapter is a network interface that has hardware, or a Bluetooth adapter and not one of its connections."""
    if device.subsystem == "bluetooth":
        return ":" not in device.sys_name
    return bool(device.subsystem == "net" and not device.device_path.startswith("/devices/virtual/"))


async def follow_uevents(
    on_event: Callable[[], None],
    read_anew: Callable[[str | None], None],
    on_driver_event: Callable[[str], None],
    on_wedge: Callable[[str, str], None],
) -> None:
    """The kernel's events reach a pod; udevd's, which come once its links exist, only the host's network.

    `read_anew` gets the sysfs folder of a device that has changed, or None where events were lost.
    `on_driver_event` gets that folder for a device whose driver was bound or unbound, or has given up on it.
    `on_wedge` gets that folder and the ways to recover that the driver names, or none once it is bound anew.
    """
    loop = asyncio.get_running_loop()
    try:
        context = pyudev.Context()
        monitors = [pyudev.Monitor.from_netlink(context, source) for source in ("kernel", "udev")]
        for monitor in monitors:
            monitor.start()
    except (ImportError, OSError) as error:
        log.info("no udev events (%s); following devices through inotify alone", error)
        return

    def handle(device: pyudev.Device) -> None:
        folder, methods = f"/sys{device.device_path}", device.properties.get("WEDGED")
        if device.action == "bind":
            on_wedge(folder, "")
        # With "none", the driver tells of a hang that it has mended itself.
        elif methods not in (None, "none"):
            on_wedge(folder, methods or "unknown")
        if device.action in ("bind", "unbind") or methods is not None:
            on_driver_event(folder)
            on_event()
        # Every pod that starts raises events for its network devices.
        elif "DEVNAME" in device.properties or _is_adapter(device):
            read_anew(folder)
            on_event()

    def receive(monitor: pyudev.Monitor) -> None:
        try:
            device = monitor.poll(0)
            if device is None:
                on_event()
            else:
                handle(device)
        except (OSError, UnicodeError):
            # The queue overflowed, so events were lost.
            read_anew(None)
            on_event()

    for monitor in monitors:
        loop.add_reader(monitor.fileno(), receive, monitor)
    try:
        await loop.create_future()
    finally:
        for monitor in monitors:
            loop.remove_reader(monitor.fileno())
