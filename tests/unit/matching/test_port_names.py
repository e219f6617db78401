"""The `serial` probe: each stick and each port has a capability that no other has."""

import pytest

from agent.config import flags
from agent.config.load import load
from agent.discovery.scan import scan
from agent.host.root import HostRoot
from agent.matching.matching import find_all
from agent.probes.serial import inspect


def capabilities(host):
    resources = load(flags.parse(["--preset=serial"])[0], {}, None, b"").settings.devices
    facts = scan(HostRoot(str(host.root)), resources, None)
    (found,), _ = find_all(resources, facts, (), "/state")
    return {device.label[5:]: sorted(inspect(device, facts).capabilities) for device in found.devices}


@pytest.mark.parametrize(
    ("strings", "expected"),
    [
        ({"serial": "A50285BI "}, ["sn-A50285BI"]),
        ({}, ["usb-1a86-7523", "usb-1a86-7523-at-1-3"]),
        ({"serial": "0001"}, ["sn-0001", "usb-1a86-7523", "usb-1a86-7523-at-1-3"]),
    ],
)
def test_a_stick_without_a_serial_number_of_its_own_goes_by_model_and_socket(host, strings, expected):
    host.plug("1-3", "1a86:7523", 4, 0, **strings)
    assert capabilities(host) == {"ttyUSB0": expected}


def test_a_modems_ports_go_by_their_interfaces(host):
    host.plug("1-3", "2c7c:0125", 4, 7, 6, 5)
    assert capabilities(host)["ttyUSB5"] == ["usb-2c7c-0125-at-1-3-if02", "usb-2c7c-0125-if02"]


def test_the_ports_of_one_interface_go_by_their_order(host):
    interface = host.plug("1-3", "9710:7840", 4, 9, serial="QUAD7")
    host.child(host.sysfs(f"{interface}/ttyUSB10", "bus/usb-serial"), "tty", "ttyUSB10", numbers=(188, 10))
    assert capabilities(host) == {
        "ttyUSB9": ["sn-QUAD7", "sn-QUAD7-if00-port0"],
        "ttyUSB10": ["sn-QUAD7", "sn-QUAD7-if00-port1"],
    }
