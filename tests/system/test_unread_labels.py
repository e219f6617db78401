"""A start that has yet to learn something tells of no loss, and takes no label."""

import pytest

from tests.support.events import MARK, counts, drain, events, plug
from tests.support.node_server import STICK, NodeServer
from tests.support.waiting import until


@pytest.fixture
def api():
    server = NodeServer()
    server.label(size="big")
    yield server
    server.close()


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize("is_held", [False, True], ids=["free", "held"])
@pytest.mark.slow
def test_a_server_that_withholds_the_labels_changes_nothing(node, api, is_held, status):
    flags = ("--events", "--node-labels", "--node-name=n1", "--kubeconfig", api.kubeconfig(node.dir / "kubeconfig"))
    plug(node)
    node.start(STICK, MARK, *flags)
    node.offers(stick=1)
    if is_held:
        node.kubelet.admit("zigbee", "devic.es/stick")
        until(lambda: counts(api, "zigbee"))
    until(lambda: counts(api, "n1") and "devic.es/stick" in api.node["labels"])
    node.kill()
    # A stale label of ours. When that goes, the stick's would have gone too.
    api.edit_node(labels={"devic.es/old": "true"}, annotations={"device-agent/labels": "devic.es/old,devic.es/stick"})
    api.refuse(status)
    node.start(STICK, MARK, *flags, "--boot-grace-seconds=0")
    until(lambda: "devic.es/old" not in api.node["labels"])
    assert "devic.es/stick" in api.node["labels"]
    seen = node.status()
    assert (seen["undecided"], seen["missing"]) == (["devic.es/stick"], [])
    assert all(device["present"] for device in seen["devices"])

    api.refuse(None)
    until(lambda: not node.status()["undecided"])
    drain(node, api, 1)
    assert counts(api, "n1") == {"DeviceFound": 1}
    assert events(api, "zigbee", "DeviceLost") == []

    node.unplug("1-2")
    until(lambda: events(api, "n1", "DeviceLost") and "devic.es/stick" not in api.node["labels"])
