"""A container that starts finds its sound cards under the kernel's names of that moment, and no other card."""

import pytest

from tests.support.container import all_at_once, can_start, device_files
from tests.support.needs import need_root
from tests.support.node import matching
from tests.support.portable import admit
from tests.support.waiting import until

SPEAKER = matching("speaker", subsystem="sound", vendor="0d8c")
MICROPHONE = matching("microphone", subsystem="sound", vendor="046d")
PORTS = {"0d8c": "1-1", "046d": "1-2"}


@pytest.fixture(autouse=True)
def as_root():
    need_root()


def plug(node, vendor, number, address):
    interface = node.plug(PORTS[vendor], f"{vendor}:0014", address)
    card = node.sysfs(f"{interface}/sound/card{number}", "class/sound", id=f"Card{vendor}")
    node.sysfs(f"{card}/controlC{number}", "class/sound", f"snd/controlC{number}", numbers=(116, number))


def cards(node, reply):
    return {path: minor for path, (_, _, minor) in device_files(node, reply).items()}


def swap(node):
    for port in PORTS.values():
        node.unplug(port)
    plug(node, "0d8c", 1, 6), plug(node, "046d", 0, 7)


@pytest.fixture(params=[False, True], ids=["plain", "portable"])
def reply(node, config, request):
    plug(node, "0d8c", 0, 4), plug(node, "046d", 1, 5)
    config.start(SPEAKER, MICROPHONE, portable=request.param)
    return admit(node, "speaker")


def test_renumbered_card_needs_only_a_restart(node, reply):
    assert cards(node, reply) == {"/dev/snd/controlC0": 0}
    with all_at_once(node):
        swap(node)
        assert not cards(node, reply) and not can_start(node, reply)
    until(lambda: cards(node, reply), equals={"/dev/snd/controlC1": 1})
    until(lambda: can_start(node, reply) and [claim["outdated"] for claim in node.claims()] == [False])


def test_either_of_two_replies_for_one_container_has_both_cards(node, reply):
    for kept in (reply, admit(node, "microphone")):
        until(lambda kept=kept: cards(node, kept), equals={"/dev/snd/controlC0": 0, "/dev/snd/controlC1": 1})
