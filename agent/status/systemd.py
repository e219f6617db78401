"""Tells systemd that the agent is ready, and feeds its watchdog. A consumer of the feed."""

import asyncio
import logging
import socket
from contextlib import aclosing

from ..ledger.feed import NodeFeed
from ..runtime.wake import within

log = logging.getLogger(__name__)
# The kubelet's start waits for the word, so a probe that hangs must not keep it back for long.
_READY_LIMIT = 20


async def run(feed: NodeFeed, address: str, watchdog_microseconds: str) -> None:
    """The two are the values of NOTIFY_SOCKET and WATCHDOG_USEC."""
    async with asyncio.TaskGroup() as tasks:
        if watchdog_microseconds.isdecimal() and int(watchdog_microseconds):
            tasks.create_task(_feed_watchdog(address, int(watchdog_microseconds) / 3e6))
        if not await within(_READY_LIMIT, _first_answers(feed)):
            log.warning("some scans or probes have not ended in %d s; telling systemd to go on", _READY_LIMIT)
        _send(address, b"READY=1")


async def _first_answers(feed: NodeFeed) -> None:
    async with aclosing(feed.follow(holders=False)) as views:
        async for view in views:
            if not any(resource.pending for resource in view.every_resource):
                return


async def _feed_watchdog(address: str, seconds: float) -> None:
    while True:
        _send(address, b"WATCHDOG=1")
        await asyncio.sleep(seconds)


def _send(address: str, message: bytes) -> None:
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sender:
            sender.sendto(message, "\0" + address[1:] if address.startswith("@") else address)
    except OSError as error:
        log.warning("cannot tell systemd %s at NOTIFY_SOCKET=%s: %s", message.decode(), address, error)
