"""Reads the Events that reach the stand-in API server."""

from tests.support.node import paths
from tests.support.waiting import until

MARK = paths("mark", "/dev/mark*")


def plug(node, address=2):
    node.plug("1-2", "10c4:ea60", address, 0, product="Sonoff Dongle", serial="A1")


def events(api, name, reason=None):
    with api.changed:
        found = [each for each in api.events.values() if each["involvedObject"]["name"] == name]
    return [each for each in found if reason in (None, each["reason"]) and "devic.es/mark" not in each["message"]]


def counts(api, name):
    return {each["reason"]: each["count"] for each in events(api, name)}


def drain(node, api, number):
    """Events go out in order, so all that came before this one have been sent."""
    node.mknod(f"/dev/mark{number}")
    until(lambda: any(f"/dev/mark{number}" in each["message"] for each in list(api.events.values())))
