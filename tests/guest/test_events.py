"""Changes that only one source of events reports."""

import pytest

from tests.guest.rig.waiting import until


# udevd touches a node when it handles its event, and inotify would report that.
@pytest.mark.parametrize("agent", ["no-udevd"], indirect=True)
def test_a_kernel_event_that_leaves_dev_alone_is_followed(machine, agent, hardware):
    tty = hardware.plug_ftdi("1", "TUNED").removeprefix("/dev/")
    # Each scan starts the 30 s timer anew, so that can serve only the first step in time.
    for latency, offered in [(1, 1), (16, 0)] * 2:
        machine.sh(f"cd /sys/class/tty/{tty}; echo {latency} >device/latency_timer; echo change >uevent")
        agent.offers("low-latency", offered)


def test_udev_properties_match_only_where_its_database_is_visible(agent, hardware):
    tty = hardware.plug_ftdi("1", "KNOWN")
    if agent.setting.like_a_pod:
        # Another resource's near miss shows that the agent has seen the adapter.
        until(lambda: "KNOWN" in agent.skipped("stick"))
        assert not agent.healthy("by-property")
        assert "/run/udev" in agent.skipped("by-property")
    else:
        until(lambda: agent.nodes("by-property"), equals=[[tty]])
