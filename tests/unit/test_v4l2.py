"""The V4L2 probe on made-up ioctl answers, for the kinds of node that the guest's kernel cannot make."""

import asyncio
import errno
import os
import re
import struct

import pytest

from agent.model.device import Device, Node
from agent.model.facts import Entry
from agent.model.spec import Probe
from agent.probes import v4l2

DEVICE_CAPS = 0x80000000
CAPTURE, OUTPUT, METADATA, M2M, MEDIA_CONTROLLED = 0x04200001, 0x04200002, 0x04A00000, 0x04204000, 0x20000000


@pytest.fixture
def probe(monkeypatch, tmp_path):
    """Takes each node's flags, the formats of each buffer type (a star marks a compressed one), and `has_input`."""
    answers = {}

    def ioctl(descriptor, request, argument):
        assert len(argument) == request >> 16 & 0x3FFF
        own, queues, *has_input = answers[os.path.basename(os.readlink(f"/proc/self/fd/{descriptor}"))]
        if request & 0xFF == 0:
            return bytes(84) + struct.pack("=II", own | CAPTURE | DEVICE_CAPS, own) + bytes(12)
        if request & 0xFF == 26 and has_input:
            return argument
        index, queue = struct.unpack_from("=II", argument)
        if index >= len(queues.get(queue, ())):
            raise OSError(errno.EINVAL, "no more")
        code = queues[queue][index]
        return argument[:8] + struct.pack("=I", code.endswith("*")) + bytes(32) + code[:4].encode() + bytes(16)

    def run(*nodes):
        answers.update((f"video{number}", node) for number, node in enumerate(nodes))
        for name in answers:
            (tmp_path / name).touch()
        given = tuple(Node(Entry(f"/{name}", f"/{name}", "char"), name) for name in answers)
        device = Device(seed="", slots=1, group=0, nodes=given)
        found = asyncio.run(v4l2.run(Probe(name="v4l2"), device, str(tmp_path)))
        assert all(name in v4l2.KNOWN or re.fullmatch(v4l2.PROBE.others, name) for name in found)
        return found

    monkeypatch.setattr("fcntl.ioctl", ioctl)
    return run


@pytest.mark.parametrize(
    ("flags", "queues", "expected"),
    [
        pytest.param(CAPTURE, {1: ["YUYV", "MJPG*", "Y16 "]}, "capture YUYV MJPG Y16", id="camera"),
        pytest.param(METADATA, {}, "", id="its metadata node"),
        pytest.param(
            M2M,
            {10: ["H264*", "S265*"], 9: ["NV12", "Q08C*"]},
            "m2m codec H264-decode H264-decode-stateful HEVC-decode HEVC-decode-stateless",
            id="decoder",
        ),
        pytest.param(
            M2M, {10: ["NV12"], 9: ["H264*", "../x*"]}, "m2m codec H264-encode H264-encode-stateful", id="encoder"
        ),
        pytest.param(M2M, {10: ["NV12", "MT21*"], 9: ["NV12"]}, "m2m", id="scaler"),
    ],
)
def test_capabilities(probe, flags, queues, expected):
    assert probe((flags, queues)) == set(expected.split())


def test_metadata_nodes_are_known_by_their_answers(probe):
    found = probe((METADATA, {}), (CAPTURE, {1: ["GREY"]}, True))
    assert found.by_node == {"/video0": {"metadata"}, "/video1": {"capture", "GREY"}}
    assert found == {"capture", "GREY"}


@pytest.mark.parametrize(
    ("capture", "expected"),
    [
        pytest.param((CAPTURE, {1: ["YU12"]}), {"output"}, id="image processor"),
        pytest.param((CAPTURE | MEDIA_CONTROLLED, {1: ["YU12"]}, True), {"output"}, id="one with a made-up input"),
        pytest.param((CAPTURE, {1: ["YU12"]}, True), {"output", "capture", "YU12"}, id="capture card with an output"),
    ],
)
def test_what_is_fed_its_frames_is_no_camera(probe, capture, expected):
    assert probe((OUTPUT, {2: ["YU12"]}), capture, (METADATA, {})) == expected
