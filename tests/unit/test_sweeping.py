"""Which names --publish-capacity takes off the Node."""

import time

from agent.capacity.sweeping import Sweeper
from agent.runtime.activity import Activity

NAMES = {f"devic.es/stick-sn-{number}" for number in range(12)}
NODE = {"status": {"capacity": dict.fromkeys(NAMES, "0")}}


def test_names_go_once_more_after_the_kubelet_has_forgotten_them_unless_they_are_back(monkeypatch):
    activity = Activity()
    activity.owned = {"devic.es/stick"}
    sweeper = Sweeper(activity)
    assert sweeper.piled_up(NODE) == NAMES
    assert sweeper.due_again() == set()
    activity.served = {"devic.es/stick-sn-3": "devic.es/stick"}
    later = time.monotonic() + 600
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert sweeper.due_again() == NAMES - {"devic.es/stick-sn-3"}
    assert sweeper.seconds_to_next is None


def test_no_name_goes_that_another_agent_serves_or_a_pod_may_hold():
    activity = Activity()
    assert Sweeper(activity).piled_up(NODE) == set()
    activity.owned, activity.holders_known = {"devic.es/stick"}, False
    assert Sweeper(activity).piled_up(NODE) == set()
