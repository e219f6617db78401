"""The V4L2 probe on made-up ioctl answers, for the kinds of node that the guest's kernel cannot make."""

import errno
import struct

import pytest

from agent.probes import v4l2

DEVICE_CAPS = 0x80000000


@pytest.mark.parametrize(
    ("whole", "own", "queues", "expected"),
    [
        pytest.param(
            0x04A00001, 0x04200001, {1: ["YUYV", "MJPG*", "Y16 "]}, {"capture", "YUYV", "MJPG", "Y16"}, id="camera"
        ),
        pytest.param(0x04A00001, 0x04A00000, {}, set(), id="its metadata node"),
        pytest.param(
            0x04204000,
            0x04204000,
            {10: ["H264*", "S265*"], 9: ["NV12"]},
            {"m2m", "H264-decode", "HEVC-decode"},
            id="decoder",
        ),
        pytest.param(
            0x04204000, 0x04204000, {10: ["NV12"], 9: ["H264*", "../x*"]}, {"m2m", "H264-encode"}, id="encoder"
        ),
    ],
)
def test_capabilities(monkeypatch, whole, own, queues, expected):
    """`queues` has the formats of each buffer type; a star marks a compressed one."""

    def ioctl(descriptor, request, argument):
        assert len(argument) == request >> 16 & 0x3FFF
        if request & 0xFF == 0:
            return bytes(84) + struct.pack("=II", whole | DEVICE_CAPS, own) + bytes(12)
        index, queue = struct.unpack_from("=II", argument)
        if index >= len(queues.get(queue, ())):
            raise OSError(errno.EINVAL, "no more")
        code = queues[queue][index]
        return argument[:8] + struct.pack("=I", code.endswith("*")) + bytes(32) + code[:4].encode() + bytes(16)

    monkeypatch.setattr("fcntl.ioctl", ioctl)
    assert v4l2.query("/dev/null") == expected
