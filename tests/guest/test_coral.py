"""A gadget with the Coral USB's ids. It changes them as the real one does when a workload loads its firmware."""

from tests.guest.coral import COLD, WARM, ids_behind
from tests.guest.rig.waiting import until


def test_a_coral_stays_one_device_and_in_reach_when_its_ids_change(machine, agent, hardware):
    hardware.plug_gadget(3, COLD, "Loopback")
    cold_node = hardware.bus_node("3-1")
    (id,) = agent.offers("coral-usb", 1)
    given = agent.admit("coral-usb", id)
    bus = [f"/dev/bus/usb/003/{address:03}" for address in range(1, 128)]
    assert sorted(given) == bus
    # The kernel keeps 128 minor numbers for each bus.
    assert machine.call("numbers", [given[node] for node in bus]) == [[189, 256 + n] for n in range(127)]
    assert ids_behind(machine, given[cold_node]) == COLD

    hardware.unplug_gadget(3)
    until(lambda: agent.lists()["coral-usb"], equals={id: "Unhealthy"})
    hardware.plug_gadget(3, WARM, "Loopback")
    warm_node = hardware.bus_node("3-1")
    assert warm_node != cold_node
    until(lambda: agent.lists()["coral-usb"], equals={id: "Healthy"})
    assert ids_behind(machine, given[warm_node]) == WARM

    hardware.plug_gadget(4, COLD, "Loopback")
    assert id in agent.offers("coral-usb", 2)
    agent.end("coral-usb", id)
