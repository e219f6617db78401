"""A Coral's ids before and after its firmware is loaded."""

import struct

COLD, WARM = "1a6e:089a", "18d1:9302"


def ids_behind(machine, path):
    """Reading a USB bus node gives the device's descriptor."""
    return "{:04x}:{:04x}".format(*struct.unpack_from("<HH", bytes.fromhex(machine.call("read", path, 18)), 8))
