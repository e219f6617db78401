"""What `status` says of trouble, and how it fits a terminal."""

import re

import pytest

from agent.commands.remote.report import Report
from agent.commands.remote.status import render
from agent.model.view import AbsentView, FailedProbeView, HeldPathView, SkipView, WaitView
from tests.support.sample_views import device, holder, node_view, resource

STICK = "devic.es/stick"


def status(*devices, width=None, node="pi", **fields):
    view = node_view(resources=(resource("stick"),), devices=devices, **fields)
    return render([Report(node, "agent", view)], with_empty=True, width=width)


def rows(*devices, **fields):
    return [re.split("  +", line)[2:] for line in status(*devices, **fields).splitlines()[1:]]


def skip(reason, remedy="", **fields):
    return SkipView(resource=STICK, group=0, reason=reason, remedy=remedy, **fields)


def test_a_fault_is_one_line_with_its_remedy():
    error = "vainfo failed\nlibva info: one\nlibva info: two"
    sick = device(reason=error, withheld=error, remedy="run `modprobe i915`")
    failure = FailedProbeView(resource=STICK, id=sick.id, device="gpu", probe="vaapi", error=error, in_reason=True)
    (row,) = rows(sick, failed_probes=(failure,), skipped=(skip(error, id=sick.id, code="require"),))
    assert row[-1] == "vainfo failed (--json has the log); run 'modprobe i915'"


def test_an_unplugged_stick_is_to_be_plugged_in_and_its_wait_is_said_once():
    gone = device(present=False, reason="unplugged", remedy="plug it in again", claims=(holder("radio"),))
    wait = WaitView(namespace="a", pod="b", pod_uid="1", resource=STICK, id=gone.id, code="no-room", reason="no room")
    none = skip("no known stick", "write a match", code="none-found")
    (row,) = rows(gone, skipped=(none,), waits=(wait,), warnings=("--heal leaves a/b: no room",))
    assert row[-1] == "unplugged; plug it in again; --heal leaves a/b: no room"
    assert rows(skipped=(none, none))[0][-1] == "no known stick; write a match"


def test_skips_share_a_remedy():
    assert [row[-1] for row in rows(skipped=(skip("a", "mend"), skip("b", "mend")))] == ["a", "b; mend"]


@pytest.mark.parametrize(
    ("now", "fields", "state", "words"),
    [
        ("188:0", {"first_until": 1e9}, "Healthy", "-"),
        ("188:1", {"first_until": 1e9}, "Replugged", "2001-09-09 01:46:40 UTC"),
        ("188:0", {}, "Replugged", "may have a dead"),
        ("188:0", {"outdated": True}, "Replugged", "delete the pod"),
    ],
)
def test_a_replugged_stick(now, fields, state, words):
    held = holder("radio", paths=(HeldPathView(path="/link", numbers=now, first="188:0"),), **fields)
    (row,) = rows(device(claims=(held,), renumbered=1e9))
    assert row[1] == state
    assert words in row[-1]


def test_a_live_device_with_nothing_plugged_in_is_away():
    assert rows(device(live="all", nodes=(), name="every match"))[0][:2] == ["every match, live", "Away"]


@pytest.mark.parametrize("width", [None, 250])
def test_a_long_path_is_printed_whole(width):
    path = "/dev/serial/by-id/usb-ITead_Sonoff_Zigbee_3.0_USB_Dongle_Plus_0123456789abcdef0123456789abcdef-if00-port0"
    assert path in status(device(path=path), width=width)


def test_presets_without_hardware_share_a_row():
    nothing = (skip("none is plugged in", code="none-found"),)
    absent = [AbsentView(name=f"devic.es/preset{number}", skipped=nothing) for number in range(20)]
    absent.append(AbsentView(name="devic.es/zigbee", skipped=(*nothing, skip("1-2 has no tty", "load its driver"))))
    assert [row[-1] for row in rows(absent=tuple(absent))] == [
        "1-2 has no tty; load its driver",
        "no hardware for preset0, preset1, preset2, preset3 and 16 more; --resource NAME tells of one",
    ]


@pytest.mark.parametrize("width", [40, 80, 120])
def test_it_fits_the_terminal_and_loses_nothing(width):
    long = device(name="Sonoff Zigbee 3.0 USB Dongle Plus (/dev/ttyUSB0, port 1-2)", reason="it overheats " * 20)
    fields = {"node": "ip-10-0-12-34.eu-central-1.compute.internal", "warnings": ("the disk is full",)}
    wide, narrow = status(long, **fields), status(long, width=width, **fields)
    assert max(map(len, narrow.splitlines())) <= width < max(map(len, wide.splitlines()))
    once = wide.replace("NODE", "").replace("TROUBLE", "").replace(fields["node"], "", 1)
    assert sorted(re.findall(r"\w", narrow)) == sorted(re.findall(r"\w", once))
    assert status(long, width=1000, **fields) == wide
