"""udev's events for a live, portable pod. They go into its own network namespace, where udevd's never arrive.

It blocks, so it belongs in a thread.
"""

import os
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec

from ...host.files import write_whole
from ...host.network import run_in
from .udev import Properties, changes, message

_NETLINK_KOBJECT_UEVENT, _UDEV_GROUP = 15, 2


def announce(proc: str, folder: str, nodes: Mapping[str, Properties]) -> None:
    """Tells those who have `folder` as their /run/udev how `nodes` differ from the last. Raises OSError.

    The last are kept in that folder, so a replug while the agent was down is told too.
    """
    path = Path(folder, ".told")
    try:
        before = msgspec.json.decode(path.read_bytes(), type=dict[str, Properties])
    except (FileNotFoundError, ValueError):
        before = None
    if before == nodes:
        return
    if before is not None:
        number = time.monotonic_ns() // 1000
        messages = [message(event, number + place) for place, event in enumerate(changes(before, nodes))]
        with ExitStack() as opened:
            for namespace in _namespaces(proc, os.path.basename(folder), opened):
                run_in(namespace, partial(_send, messages))
    write_whole(str(path), msgspec.json.encode(nodes, order="sorted"), draft=f"{path}.new", durable=False)


def _namespaces(proc: str, name: str, opened: ExitStack) -> Iterator[int]:
    """The network namespaces of the processes that have the folder of this name. Never the host's, or our own."""
    done = {os.stat(f"{proc}/1/ns/net").st_ino, os.stat("/proc/self/ns/net").st_ino}
    seen = set()
    for pid in filter(str.isdigit, os.listdir(proc)):
        # A process can end at any moment.
        with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            mounts = os.readlink(f"{proc}/{pid}/ns/mnt"), os.readlink(f"{proc}/{pid}/ns/net")
            if mounts not in seen and _has_bound(f"{proc}/{pid}", name):
                namespace = os.open(f"{proc}/{pid}/ns/net", os.O_RDONLY)
                opened.callback(os.close, namespace)
                if (inode := os.fstat(namespace).st_ino) not in done:
                    done.add(inode)
                    yield namespace
            seen.add(mounts)


def _has_bound(process: str, name: str) -> bool:
    try:
        return f"/{name} /run/udev ".encode() in Path(process, "mountinfo").read_bytes()
    except OSError as error:
        # The kernel has several answers for a process that is ending.
        raise ProcessLookupError from error


def _send(messages: Sequence[bytes]) -> None:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_KOBJECT_UEVENT) as sender:
        for datagram in messages:
            # Before Linux 4.18 the kernel refuses its own copy, once the listeners have theirs.
            with suppress(ConnectionRefusedError):
                sender.sendto(datagram, (0, _UDEV_GROUP))
