"""Live folders on the kernel's own /dev, with real drivers behind their nodes."""

import pytest

from tests.guest.coral import COLD, WARM, ids_behind
from tests.guest.rig.waiting import until

pytestmark = pytest.mark.parametrize("agent", ["host"], indirect=True)


def nodes_in(machine, folder):
    return machine.sh(f"find {folder} -type c").split()


def test_folder_follows_a_replugged_stick_and_not_its_number(machine, agent, hardware):
    hardware.plug_ftdi("1", "LIVE")
    (id,) = agent.offers("live-stick", 1)
    folder = agent.admit("live-stick", id)["/dev/stick"]
    assert machine.call("numbers", [f"{folder}/tty"]) == [[188, 0]]

    hardware.unplug("1")
    until(lambda: nodes_in(machine, folder), equals=[])
    until(lambda: agent.lists()["live-stick"], equals={id: "Unhealthy"})

    hardware.plug_ftdi("1", "STRANGER")
    tty = hardware.plug_ftdi("3", "LIVE")
    until(lambda: machine.call("numbers", [f"{folder}/tty"]), equals=[[188, 1]])
    assert "speed" in machine.sh(f"stty -F {folder}/tty")
    until(lambda: machine.sh(f"stat -c '%a %g' {folder}/tty {tty} | uniq | wc -l"), equals="1")


def test_folder_follows_a_coral_that_changes_its_ids(machine, agent, hardware):
    hardware.plug_gadget(3, COLD, "Loopback")
    (id,) = agent.offers("coral-usb", 1)
    folder = agent.admit("coral-usb", id)["/dev/bus/usb"]
    (cold,) = nodes_in(machine, folder)
    assert ids_behind(machine, cold) == COLD

    hardware.unplug_gadget(3)
    hardware.plug_gadget(3, WARM, "Loopback")
    warm = hardware.bus_node("3-1").replace("/dev/bus/usb", folder)
    until(lambda: nodes_in(machine, folder), equals=[warm])
    assert warm != cold
    assert ids_behind(machine, warm) == WARM

    hardware.plug_gadget(4, COLD, "Loopback")
    assert id in agent.offers("coral-usb", 2)
    assert nodes_in(machine, folder) == [warm]
    agent.end("coral-usb", id)
