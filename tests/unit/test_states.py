"""The state and the troubles that the agent decides for a device."""

import os

import pytest

from agent.model.text import in_utf8
from agent.model.view import HeldPathView, NodeView
from tests.support.sample_views import device, holder, node_view


def held(now="188:1", **fields):
    return (holder("radio", paths=(HeldPathView(path="/link", numbers=now, first="188:0"),), **fields),)


@pytest.mark.parametrize(
    ("fields", "state", "codes"),
    [
        ({}, "Healthy", []),
        ({"present": False, "awaited": True}, "Awaited", []),
        ({"present": False, "reason": "unplugged", "cordons": ("key",)}, "Missing", ["missing"]),
        ({"present": False, "reason": "unplugged", "health": "Healthy", "live": True}, "Missing", ["missing"]),
        ({"reason": "it hangs", "withheld": "it hangs"}, "Unhealthy", ["unhealthy"]),
        ({"reason": "it hangs", "claims": held(outdated=True)}, "Unhealthy", ["unhealthy", "new-pod"]),
        ({"withheld": "it is excluded"}, "Healthy", ["withheld"]),
        ({"withheld": "it is cordoned", "cordons": ("key",)}, "Cordoned", []),
        ({"live": "all", "nodes": ()}, "Away", []),
        ({"claims": held(first_until=5), "renumbered": 9, "cordons": ("key",)}, "Replugged", ["restart"]),
        ({"claims": held("188:0", first_until=5), "renumbered": 9}, "Healthy", []),
        ({"claims": held(first_until=5), "renumbered": 9, "live": True}, "Healthy", []),
        ({"claims": held(first_until=5, astray="passed"), "renumbered": 9}, "Replugged", ["new-pod"]),
    ],
)
def test_state_and_troubles(fields, state, codes):
    decided = device(**fields)
    assert (decided.state, [trouble.code for trouble in decided.troubles]) == (state, codes)


def test_a_sound_and_idle_device_is_not_copied():
    idle = device()
    assert node_view(devices=(idle,)).devices[0] is idle


def test_the_nodes_troubles():
    view = node_view(warnings=("not reloaded: a typo", "the disk is full"), config_error="a typo", holders_known=False)
    assert [trouble.code for trouble in view.troubles] == ["config", "warning", "holders"]


def test_only_the_bytes_that_are_not_utf8_become_escapes():
    odd = NodeView(warnings=('é "🙂"\n\\' + os.fsdecode(b"\xe9\xff"),))
    assert in_utf8(odd) == NodeView(warnings=('é "🙂"\n\\' + r"\xe9\xff",))
