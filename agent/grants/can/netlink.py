"""Reads and changes a CAN interface of the host, as `ip link` does. It blocks, and raises OSError.

The numbers are from linux/if_link.h and linux/can/netlink.h.
"""

import os
import socket
import struct
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from ...host.network import run_in

T = TypeVar("T")
_RTM_NEWLINK, _RTM_GETLINK, _NLMSG_ERROR, _REQUEST_WITH_ACK, _IFF_UP = 16, 18, 2, 5, 1
_IFNAME, _TXQLEN, _LINKINFO, _NET_NS_FD, _INFO_KIND, _INFO_DATA = 3, 13, 18, 28, 1, 2
_BITTIMING, _CTRLMODE, _RESTART_MS, _DATA_BITTIMING, _TERMINATION = 1, 5, 6, 9, 11
# Of the modes: CAN FD, and its delay compensation, which the kernel works out again from the timing.
_FD, _TDC = 0x20, 0x600
_HEADER, _LINK, _ATTRIBUTE = struct.Struct("IHHII"), struct.Struct("BxHiII"), struct.Struct("HH")


class CanSettings(Struct, frozen=True, kw_only=True, rename="camel"):
    # The fields of `struct can_bittiming`, of which the bit rate is the first. Empty where none has been set.
    timing: tuple[int, ...] = ()
    data_timing: tuple[int, ...] = ()
    modes: int = 0
    restart_ms: int = 0
    # In ohms. None where the adapter cannot switch it.
    termination: int | None = None
    queue_length: int = 0


class Link(Struct, frozen=True):
    index: int
    name: str
    is_up: bool
    settings: CanSettings


class HostLinks:
    def __init__(self, proc: str) -> None:
        """`proc` is the host's /proc."""
        self._namespace = f"{proc}/1/ns/net"

    def is_initial_network(self) -> bool:
        """Whether the host's network is the one that the kernel returns interfaces to. In a container it is not."""
        # Only that namespace has this setting.
        return self._on_host(Path("/proc/sys/net/core/netdev_max_backlog").exists)

    def read(self, name: str) -> Link:
        answer = self._ask(_RTM_GETLINK, _LINK.pack(0, 0, 0, 0, 0) + _name(name))
        _, _, index, flags, _ = _LINK.unpack_from(answer)
        attributes = _parse(answer[_LINK.size :])
        can = _parse(_parse(attributes.get(_LINKINFO, b"")).get(_INFO_DATA, b""))
        settings = CanSettings(
            timing=_numbers(can.get(_BITTIMING, b"")),
            data_timing=_numbers(can.get(_DATA_BITTIMING, b"")),
            modes=_numbers(can.get(_CTRLMODE, bytes(8)))[1],
            restart_ms=_numbers(can.get(_RESTART_MS, bytes(4)))[0],
            termination=struct.unpack("H", can[_TERMINATION])[0] if _TERMINATION in can else None,
            queue_length=_numbers(attributes[_TXQLEN])[0],
        )
        return Link(index, name, bool(flags & _IFF_UP), settings)

    def configure(self, link: Link, settings: CanSettings) -> None:
        """The interface must be down."""
        if settings == link.settings:
            return
        changed_modes = (settings.modes | link.settings.modes) & ~_TDC
        can = _attribute(_CTRLMODE, struct.pack("II", changed_modes, settings.modes & ~_TDC))
        can += _attribute(_RESTART_MS, struct.pack("I", settings.restart_ms))
        if settings.timing:
            can += _attribute(_BITTIMING, _timing(settings.timing))
        if settings.data_timing and settings.modes & _FD:
            can += _attribute(_DATA_BITTIMING, _timing(settings.data_timing))
        if settings.termination is not None:
            can += _attribute(_TERMINATION, struct.pack("H", settings.termination))
        info = _attribute(_LINKINFO, _attribute(_INFO_KIND, b"can") + _attribute(_INFO_DATA, can))
        self._change(link, info + _attribute(_TXQLEN, struct.pack("I", settings.queue_length)))

    def rename(self, link: Link, name: str) -> None:
        """The kernel replaces a %d in the name with a free number."""
        self._change(link, _name(name))

    def bring_up(self, link: Link) -> None:
        self._change(link, b"", up=True)

    def move(self, link: Link, namespace: int, name: str, *, up: bool) -> None:
        """This is one request, so the agent's end cannot leave it half done."""
        self._change(link, _attribute(_NET_NS_FD, struct.pack("I", namespace)) + _name(name), up=up)

    def _change(self, link: Link, attributes: bytes, *, up: bool = False) -> None:
        flags = _IFF_UP if up else 0
        self._ask(_RTM_NEWLINK, _LINK.pack(0, 0, link.index, flags, flags) + attributes)

    def _ask(self, kind: int, body: bytes) -> bytes:
        with self._on_host(lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)) as route:
            route.send(_HEADER.pack(_HEADER.size + len(body), kind, _REQUEST_WITH_ACK, 1, 0) + body)
            answer = route.recv(65536)
        size, answer_kind, *_ = _HEADER.unpack_from(answer)
        if answer_kind == _NLMSG_ERROR and (error := -struct.unpack_from("i", answer, _HEADER.size)[0]):
            raise OSError(error, os.strerror(error))
        return answer[_HEADER.size : size]

    def _on_host(self, work: Callable[[], T]) -> T:
        with open(self._namespace, "rb") as namespace:
            return run_in(namespace.fileno(), work)


def _timing(timing: tuple[int, ...]) -> bytes:
    """The kernel takes a bit rate or a time quantum with its segments, and not both. The second is the exact one."""
    bit_rate, sample_point, quantum, *segments = timing
    return struct.pack("8I", 0 if quantum else bit_rate, sample_point, quantum, *segments)


def _name(name: str) -> bytes:
    return _attribute(_IFNAME, os.fsencode(name) + b"\0")


def _attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value + bytes(-len(value) % 4)


def _parse(data: bytes) -> dict[int, bytes]:
    attributes = {}
    while data:
        size, kind = _ATTRIBUTE.unpack_from(data)
        # The two highest bits are flags.
        attributes[kind & 0x3FFF] = data[_ATTRIBUTE.size : size]
        data = data[size + -size % 4 :]
    return attributes


def _numbers(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"{len(data) // 4}I", data)
