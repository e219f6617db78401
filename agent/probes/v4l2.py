"""What a V4L2 device file can do, from its own ioctls."""

import asyncio
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from msgspec import Struct

from ..host.ioctl import Ioctl, opened
from ..host.root import HostRoot
from ..model.device import IN_GRAPH, NEEDS_GRAPH, Device
from ..model.spec import Probe
from . import TIME_LIMIT, Active, Findings, ProbeError
from .blocking import alone
from .media import graph_of

# struct v4l2_capability: driver, card, bus_info, version, capabilities, device_caps, reserved.
_QUERYCAP, _CAPABILITY = 0x80685600, struct.Struct("=84xII12x")
# struct v4l2_fmtdesc: index, type, flags, description, pixelformat, reserved.
_ENUM_FMT, _FORMAT = 0xC0405602, struct.Struct("=III32x4s16x")
# struct v4l2_input, which starts with the index.
_ENUM_INPUT, _INPUT_SIZE = 0xC050561A, 80
_CAPTURE, _OUTPUT, _M2M, _DEVICE_CAPS = 0x1001, 0x2002, 0xC000, 0x80000000
_METADATA, _MEDIA_CONTROLLED = 0x08800000, 0x20000000
# Buffer types, single-planar and multi-planar.
_CAPTURE_QUEUES, _OUTPUT_QUEUES = (1, 9), (2, 10)
_COMPRESSED = 1
# Stateless decoders have codes of their own for the same codecs.
_CODECS = {"S264": "H264", "S265": "HEVC", "VP80": "VP8", "VP8F": "VP8", "VP90": "VP9", "VP9F": "VP9"}
_CODECS |= {"AV01": "AV1", "AV1F": "AV1", "MG2S": "MPG2"}
_STATELESS = ("S264", "S265", "VP8F", "VP9F", "AV1F", "MG2S", "SFWH")
# MediaTek's, Qualcomm's and the Raspberry Pi's packed frame buffers are flagged as compressed, and are no codecs.
_PACKED_FRAMES = re.compile("MT2.|Q[0-9]{2}C|PC[12].")
_COMMON = ("H264", "HEVC", "VP8", "VP9", "AV1", "MPG2", "MPG4", "MJPG", "JPEG")
_USES = ("decode", "encode", "decode-stateful", "decode-stateless", "encode-stateful")
KNOWN = (
    *("capture", "output", "m2m", "codec"),
    *("MJPG", "JPEG", "H264", "HEVC", "YUYV", "UYVY", "NV12", "YU12", "RGB3", "GREY"),
    *(f"{codec}-{use}" for codec in _COMMON for use in _USES),
)


class _Answer(Struct, frozen=True):
    capabilities: frozenset[str]
    only_metadata: bool
    # It has a connector or a sensor of its own.
    has_input: bool
    # It captures only once the media controller has set up the way from the sensor.
    needs_graph: bool


async def run(spec: Probe, device: Device, root: str) -> Findings:
    answers: dict[str, _Answer] = {}
    graph: list[str] = []
    errors = []
    host = HostRoot(root)
    for entry in (entry for entry in device.entries if entry.name.startswith("video")):
        path = host.local(entry.resolved)
        key = path, entry.inode
        try:
            async with asyncio.timeout(TIME_LIMIT):
                answers[entry.path] = await alone(key, "a V4L2 query", partial(_ask, path))
                if answers[entry.path].needs_graph and entry.resolved not in graph:
                    graph += await alone(key, "a media controller query", partial(graph_of, entry, host))
        except TimeoutError:
            raise ProbeError(
                f"{entry.path} did not answer within the time limit of {TIME_LIMIT} s",
                remedy="its driver may be hung; look in the kernel's log, then replug the device or reboot",
            ) from None
        except OSError as error:
            errors.append(f"cannot query {entry.path}: {error.strerror}")
    by_node = _by_node(answers)
    found = set().union(*by_node.values()) - {"metadata"}
    if errors and not found:
        raise ProbeError(
            "\n".join(errors),
            remedy="check that the agent runs privileged, and that the node is a V4L2 device whose driver is loaded",
        )
    for path in graph:
        by_node[path] = by_node.get(path, frozenset()) | {IN_GRAPH}
    for path, answer in answers.items():
        if answer.needs_graph:
            by_node[path] |= {NEEDS_GRAPH}
    return Findings(found, by_node=by_node)


def _by_node(answers: dict[str, _Answer]) -> dict[str, frozenset[str]]:
    # An image processor takes frames at one device file and returns them at others. A capture card with a video
    # output has both kinds too, but it also has inputs.
    is_fed = any(answer.capabilities == {"output"} for answer in answers.values())
    is_processor = is_fed and not any(answer.has_input for answer in answers.values())
    by_node = {}
    for path, answer in answers.items():
        if answer.only_metadata:
            by_node[path] = frozenset({"metadata"})
        elif is_processor and "capture" in answer.capabilities:
            by_node[path] = frozenset()
        else:
            by_node[path] = answer.capabilities
    return by_node


def _ask(path: str) -> _Answer:
    with opened(path) as ioctl:
        whole, own = _CAPABILITY.unpack(ioctl(_QUERYCAP, bytes(_CAPABILITY.size)))
        # A camera's metadata file claims capture too, in the field that describes the whole device.
        flags = own if whole & _DEVICE_CAPS else whole
        captured, fed = dict(_formats(ioctl, _CAPTURE_QUEUES)), dict(_formats(ioctl, _OUTPUT_QUEUES))
        # For a device that is set up through the media controller, the kernel makes up an input.
        has_input = bool(flags & _CAPTURE) and not flags & _MEDIA_CONTROLLED and _has_input(ioctl)
    found = set()
    if flags & _M2M:
        codecs = {*_codecs("decode", fed), *_codecs("encode", captured)}
        found = {"m2m", "codec", *codecs} if codecs else {"m2m"}
    else:
        if flags & _CAPTURE:
            found |= {"capture", *captured}
        if flags & _OUTPUT:
            found.add("output")
    return _Answer(
        frozenset(found),
        only_metadata=bool(flags & _METADATA) and not found,
        has_input=has_input,
        needs_graph="capture" in found and bool(flags & _MEDIA_CONTROLLED),
    )


def _codecs(action: str, formats: dict[str, bool]) -> Iterator[str]:
    for code, compressed in formats.items():
        if compressed and not _PACKED_FRAMES.fullmatch(code):
            name = f"{_CODECS.get(code, code)}-{action}"
            yield name
            yield f"{name}-stateless" if code in _STATELESS else f"{name}-stateful"


def _has_input(ioctl: Ioctl) -> bool:
    try:
        ioctl(_ENUM_INPUT, bytes(_INPUT_SIZE))
    except OSError:
        return False
    return True


def _formats(ioctl: Ioctl, queues: tuple[int, int]) -> Iterator[tuple[str, bool]]:
    for queue in queues:
        # The driver ends the list with EINVAL.
        with suppress(OSError):
            for index in range(256):
                _, _, flags, code = _FORMAT.unpack(ioctl(_ENUM_FMT, _FORMAT.pack(index, queue, 0, b"")))
                if re.fullmatch(rb"[A-Za-z0-9]+ *", code):
                    yield code.decode().strip(), bool(flags & _COMPRESSED)


PROBE = Active(run, KNOWN, others="[A-Za-z0-9]{1,4}(-(decode|encode)(-stateful|-stateless)?)?")
