"""The steps by which a held stick goes missing."""

from tests.support.node import matching
from tests.support.waiting import until

STICK = matching("stick", subsystem="tty")


def plug(node, address=2, serial="A1"):
    node.plug("1-2", "10c4:ea60", address, 0, product="Sonoff", serial=serial)


def hold_stick(node, *args):
    plug(node)
    node.start(STICK, *args)
    node.offers(stick=1)
    node.kubelet.admit("zigbee", "devic.es/stick")
    until(lambda: [claim["pod"] for claim in node.claims()] == ["zigbee"])


def unplug(node):
    node.unplug("1-2")
    until(lambda: node.status()["missing"])


def end_pod(node):
    node.kubelet.finished.add("zigbee")
    until(lambda: not node.claims())
