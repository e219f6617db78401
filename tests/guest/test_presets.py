"""The remaining presets that the guest has a device for. The USB ones are gadgets with the real ids and drivers."""

import pytest

from tests.guest.rig.waiting import PROBE_SECONDS, until

pytestmark = pytest.mark.parametrize("agent", ["presets"], indirect=True)


@pytest.mark.parametrize(
    ("ids", "function", "product", "preset"),
    [
        ("1cf1:0030", "acm", "ConBee II", "zigbee"),
        ("10c4:ea60", "gser", "Sonoff Zigbee 3.0 USB Dongle Plus", "zigbee"),
        ("0658:0200", "acm", None, "zwave"),
        ("10c4:ea60", "gser", "CP2102 USB to UART Bridge Controller", None),
    ],
)
def test_a_stick_is_serial_and_at_most_one_kind_of_radio(agent, hardware, ids, function, product, preset):
    hardware.plug_gadget(3, ids, function, product)
    tty = hardware.tty("3-1")
    for name in filter(None, ["serial", preset]):
        until(lambda name=name: agent.nodes(name), equals=[[tty]])
    assert [name for name in ("zigbee", "zwave") if agent.healthy(name)] == ([preset] if preset else [])

    # The next stick may get the same tty.
    hardware.unplug_gadget(3)
    agent.offers("serial", 0)


def test_a_camera_is_no_codec(agent, hardware):
    hardware.load("vivid")
    until(lambda: "lacks the required codec" in agent.skipped("v4l2-codec"), seconds=PROBE_SECONDS)
    assert not agent.healthy("v4l2-codec")


def test_rtl_sdr_gives_the_bus_node(agent, hardware):
    hardware.plug_gadget(3, "0bda:2838", "Loopback")
    (id,) = agent.offers("rtl-sdr", 1)
    node = hardware.bus_node("3-1")
    assert agent.leads_to(agent.admit("rtl-sdr", id)) == {node: node}


@pytest.mark.parametrize(
    ("preset", "module", "node", "minor"),
    [
        ("fuse", "fuse", "/dev/fuse", 229),
        ("tun", "tun", "/dev/net/tun", 200),
        ("kvm", "kvm_amd", "/dev/kvm", 232),
        ("uinput", "uinput", "/dev/uinput", 223),
    ],
)
def test_a_node_that_a_module_makes_is_offered(machine, agent, hardware, preset, module, node, minor):
    assert not agent.healthy(preset)
    hardware.load(module)
    given = agent.admit(preset, agent.offers(preset)[0])
    assert list(given) == [node]
    assert machine.call("numbers", [given[node]]) == [[10, minor]]
