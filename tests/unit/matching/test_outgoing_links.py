"""While a survey runs, the ledger still gives out the links of the last one, to pods that this one does not know of."""

import math
import os
from contextlib import closing

import pytest

from agent.discovery.survey import Request, survey
from agent.host.state import State
from agent.model.spec import Group, Match, Resource

SOUND = Resource(name="a/sound", groups=(Group(match=(Match(subsystem="sound"),)),))
STICKS = Resource(name="a/stick", groups=(Group(match=(Match(subsystem="tty"),)),))
RADIOS = Resource(name="a/radio", groups=STICKS.groups)


@pytest.fixture
def look(host, tmp_path):
    def look(resource, before=None):
        request = Request(
            resources=[resource],
            retired=[],
            host_root=str(host.root),
            probed={},
            nvml=None,
            no_sub_resources=None,
            max_names=512,
            write_state=True,
            before={family.name: family for family in before.families} if before else {},
        )
        return survey(request, state)

    with closing(State(str(tmp_path / "state"))) as state:
        yield look


def links(result):
    return [node.link for family in result.families for device in family.devices for node in device.nodes]


def targets(result):
    return [os.readlink(link) for link in links(result) if os.path.islink(link)]


def test_those_of_a_device_that_gets_another_id_stay_until_the_next_survey(host, look):
    parent = host.sysfs("/sys/devices/platform/soc/audio", "bus/platform")
    host.sound_card(parent, 0)
    first = look(SOUND)
    host.sound_card(parent, 1)
    second = look(SOUND, first)
    assert set(links(first)).isdisjoint(links(second))
    assert targets(first) == ["/dev/snd/pcmC0D0p", "/dev/snd/controlC0"]
    assert second.review_at == 0
    assert look(SOUND, second).review_at == math.inf
    assert targets(first) == []


def test_those_of_a_replaced_config_stay_until_the_next_survey(host, look):
    host.plug("1-1", "10c4:ea60", 2, 0, serial="A")
    first = look(STICKS)
    second = look(RADIOS, first)
    assert targets(first) == ["/dev/ttyUSB0"]
    look(RADIOS, second)
    assert targets(first) == []


@pytest.mark.parametrize("successor", ["B", None])
def test_those_of_an_unplugged_device_go_at_once(host, look, successor):
    host.plug("1-1", "10c4:ea60", 2, 0, serial="A")
    first = look(STICKS)
    assert targets(first) == ["/dev/ttyUSB0"]
    host.unplug("1-1")
    if successor:
        host.plug("1-1", "10c4:ea60", 3, 0, serial=successor)
    assert look(STICKS, first).review_at == math.inf
    assert targets(first) == []
