"""With --heal, the API server tells the agent when to ask the kubelet whether a holder has ended."""

import pytest

from tests.support import sample_pods
from tests.support.healing import healer_flags
from tests.support.node import matching
from tests.support.waiting import until

# Longer than the second that the agent otherwise leaves between two calls while a device is full.
QUIET_SECONDS = 2


def holder(**status):
    return sample_pods.pod("holder", "devic.es/stick", container="app", **status)


def until_the_kubelet_is_left_alone(kubelet):
    calls = []
    until(lambda: calls.append(kubelet.list_calls) or calls[-1] == calls[-2], every=QUIET_SECONDS)


@pytest.mark.parametrize("news", ["it has ended", "it is being deleted", "the watch has failed"])
def test_the_kubelet_is_asked_only_once_a_holder_may_have_ended(node, api, news):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    node.start("--heal", *healer_flags(node, api), matching("stick", subsystem="tty") | {"probes": ["serial"]})
    node.offers(stick=1, **{"stick-sn-A1": 1})
    node.kubelet.admit("holder", "devic.es/stick")
    api.put(pod := holder())
    node.offers(**{"stick-sn-A1": 0})
    until_the_kubelet_is_left_alone(node.kubelet)

    before = node.kubelet.list_calls
    if news == "the watch has failed":
        api.set(unreadable=503)
    elif news == "it has ended":
        api.put(holder(phase="Succeeded"))
    else:
        api.put(pod | {"metadata": pod["metadata"] | {"deletionTimestamp": "2026-01-01T00:00:00Z"}})
    # The kubelet lets go of the device some time after the API server has the news.
    until(lambda: node.kubelet.list_calls > before + 1)
    node.kubelet.finished.add("holder")
    node.offers(**{"stick-sn-A1": 1})
