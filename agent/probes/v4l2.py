"""What a V4L2 node can do, from its own ioctls."""

import asyncio
import fcntl
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from ..host.root import HostRoot
from ..model.device import Device
from ..model.spec import Probe
from . import TIME_LIMIT, Active, ProbeError
from .blocking import alone

# struct v4l2_capability: driver, card, bus_info, version, capabilities, device_caps, reserved.
_QUERYCAP, _CAPABILITY = 0x80685600, struct.Struct("=84xII12x")
# struct v4l2_fmtdesc: index, type, flags, description, pixelformat, reserved.
_ENUM_FMT, _FORMAT = 0xC0405602, struct.Struct("=III32x4s16x")
_CAPTURE, _OUTPUT, _M2M, _DEVICE_CAPS = 0x1001, 0x2002, 0xC000, 0x80000000
# Buffer types, single-planar and multi-planar.
_CAPTURE_QUEUES, _OUTPUT_QUEUES = (1, 9), (2, 10)
_COMPRESSED = 1
# Stateless decoders have codes of their own for the same codecs.
_CODECS = {"S264": "H264", "S265": "HEVC", "VP80": "VP8", "VP8F": "VP8", "VP90": "VP9", "VP9F": "VP9"}
_CODECS |= {"AV01": "AV1", "AV1F": "AV1", "MG2S": "MPG2"}
_COMMON = ("H264", "HEVC", "VP8", "VP9", "AV1", "MPG2", "MPG4", "MJPG", "JPEG")
KNOWN = (
    *("capture", "output", "m2m", "MJPG", "JPEG", "H264", "HEVC", "YUYV", "UYVY", "NV12", "YU12", "RGB3", "GREY"),
    *(f"{codec}-{action}" for codec in _COMMON for action in ("decode", "encode")),
)


async def run(spec: Probe, device: Device, root: str) -> set[str]:
    found: set[str] = set()
    errors = []
    for entry in device.entries:
        if entry.name.startswith("video"):
            path = HostRoot(root).local(entry.resolved)
            try:
                async with asyncio.timeout(TIME_LIMIT):
                    found |= await alone((path, entry.inode), f"a query of {entry.path}", partial(query, path))
            except TimeoutError:
                raise ProbeError(
                    f"{entry.path} did not answer within the time limit of {TIME_LIMIT} s",
                    remedy="its driver may be hung; look in the kernel's log, then replug the device or reboot",
                ) from None
            except OSError as error:
                errors.append(f"cannot query {entry.path}: {error.strerror}")
    if errors and not found:
        raise ProbeError(
            "\n".join(errors),
            remedy="check that the agent runs privileged, and that the node is a V4L2 device whose driver is loaded",
        )
    return found


def query(path: str) -> set[str]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        whole, own = _CAPABILITY.unpack(fcntl.ioctl(descriptor, _QUERYCAP, bytes(_CAPABILITY.size)))
        # A camera's metadata node claims capture too, in the field that describes the whole device.
        flags = own if whole & _DEVICE_CAPS else whole
        captured, fed = dict(_formats(descriptor, _CAPTURE_QUEUES)), dict(_formats(descriptor, _OUTPUT_QUEUES))
    finally:
        os.close(descriptor)
    if flags & _M2M:
        return {"m2m"} | {
            f"{_CODECS.get(code, code)}-{action}"
            for action, formats in (("decode", fed), ("encode", captured))
            for code, compressed in formats.items()
            if compressed
        }
    return ({"capture", *captured} if flags & _CAPTURE else set()) | ({"output"} if flags & _OUTPUT else set())


def _formats(descriptor: int, queues: tuple[int, int]) -> Iterator[tuple[str, bool]]:
    for queue in queues:
        # The driver ends the list with EINVAL.
        with suppress(OSError):
            for index in range(256):
                _, _, flags, code = _FORMAT.unpack(
                    fcntl.ioctl(descriptor, _ENUM_FMT, _FORMAT.pack(index, queue, 0, b""))
                )
                if re.fullmatch(rb"[A-Za-z0-9]+ *", code):
                    yield code.decode().strip(), bool(flags & _COMPRESSED)


PROBE = Active(run, KNOWN, others="[A-Za-z0-9]{1,4}(-(decode|encode)(-stateful|-stateless)?)?")
