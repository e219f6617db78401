"""QEMU's FTDI adapter under the real ftdi_sio driver."""

from tests.guest.rig.waiting import until


def test_a_replugged_stick_keeps_its_id_and_its_link_follows(machine, agent, hardware):
    first_tty = hardware.plug_ftdi("1", "STICK")
    (id,) = agent.offers("stick", 1)
    given = agent.admit("stick", id)
    assert list(given) == ["/dev/stick"]
    link = given["/dev/stick"]
    until(lambda: machine.call("leads_to", link), equals=first_tty)

    hardware.unplug("1")
    until(lambda: agent.lists()["stick"], equals={id: "Unhealthy"})
    until(lambda: machine.call("leads_to", link), equals=None)
    assert agent.devices("stick")[0]["reason"]

    assert hardware.plug_ftdi("1", "STRANGER") == first_tty
    second_tty = hardware.plug_ftdi("3", "STICK")
    until(lambda: agent.lists()["stick"], equals={id: "Healthy"})
    until(lambda: machine.call("leads_to", link), equals=second_tty)
    assert machine.call("numbers", [link]) == [[188, 1]]


def test_twins_behind_a_hub_are_two_devices_and_the_first_keeps_its_id(machine, agent, hardware):
    hardware.plug("2", "usb-hub")
    # The later twin gets the lower port, so an order by port would hand it the first one's ID.
    first_tty = hardware.plug_ftdi("2.2", "TWIN")
    (first,) = agent.offers("twins", 1)
    first_link = agent.admit("twins", first)["/dev/twin"]

    second_tty = hardware.plug_ftdi("2.1", "TWIN")
    (second,) = set(agent.offers("twins", 2)) - {first}
    second_link = agent.admit("twins", second)["/dev/twin"]
    until(lambda: machine.call("leads_to", second_link), equals=second_tty)
    until(lambda: machine.call("leads_to", first_link), equals=first_tty)

    hardware.unplug("2.2")
    until(lambda: agent.lists()["twins"], equals={first: "Unhealthy", second: "Healthy"})
    hardware.unplug("2")
    until(lambda: agent.lists()["twins"], equals={first: "Unhealthy", second: "Unhealthy"})
