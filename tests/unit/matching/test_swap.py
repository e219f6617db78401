"""A device that is swapped between two reads of one scan."""

import pytest

from agent.discovery.details import Details
from agent.discovery.reads import TimedReads
from agent.host.root import HostRoot
from agent.host.sysfs import Sysfs


def listed(host):
    """The stick's node as a scan first finds it, and what then asks for its strings."""
    root = HostRoot(str(host.root))
    sysfs = Sysfs(root)
    return sysfs.node("/sys/class/tty/ttyUSB0", properties=False), Details(root, sysfs, TimedReads())


@pytest.mark.parametrize("successor", ["NEW", None])
def test_a_node_never_gets_the_serial_of_the_next_device_in_its_port_or_none_at_all(host, successor):
    host.plug("1-1", "0403:6001", 2, 0, serial="OLD")
    entry, details = listed(host)
    host.unplug("1-1")
    if successor:
        host.plug("1-1", "0403:6001", 3, 0, serial=successor)

    hardware = details.of(entry)[0].hardware
    assert "serial" not in hardware.attributes
    assert "serial" in hardware.unreadable

    if successor:
        entry, details = listed(host)
        assert details.of(entry)[0].description["serial"] == successor
