"""Which pods the healer wakes under DRA."""

import asyncio

import msgspec
import pytest

from agent.cluster.api import connect
from agent.cluster.objects import Pod
from agent.dra.naming import pool_name
from agent.heal.waking import Waker
from agent.model.view import NodeView
from tests.support.pod_server import PodServer
from tests.support.sample_pods import pod
from tests.support.sample_views import device, resource


def view(*paths, registered=True):
    devices = tuple(device(path=path) for path in paths)
    return NodeView(node="pi", api="dra", resources=(resource("stick", registered=registered),), devices=devices)


class Rig:
    def __init__(self, folder):
        self.server = PodServer()
        self._kubeconfig = str(self.server.kubeconfig(folder / "kubeconfig"))

    def put(self, name, sandbox=False, driver="devic.es", annotations=None, **status):
        pool = pool_name(driver, "pi", "devic.es/stick") if driver == "devic.es" else "pi"
        results = [{"request": "r", "driver": driver, "pool": pool, "device": "d"}]
        self.server.claims[name] = {
            "metadata": {"namespace": "default", "name": name, "uid": name},
            "spec": {},
            "status": {"allocation": {"devices": {"results": results}}},
        }
        status = status or {"extendedResourceClaimStatus": {"resourceClaimName": name}}
        made = pod(
            name, owner=None, conditions=[{"type": "PodReadyToStartContainers", "status": str(sandbox)}], **status
        )
        made["metadata"]["annotations"] = annotations or {}
        self.server.put(made)

    def run(self, story):
        """`story` yields views, and is sent the names of the pods that each one woke."""

        async def main():
            async with connect(self._kubeconfig) as api:
                waker, woken = Waker(api), None
                while seen := story.send(woken):
                    self.server.writes.clear()
                    await waker.step(seen, [msgspec.convert(each, Pod) for each in self.server.pods.values()])
                    woken = [name for _, name in self.server.writes]

        asyncio.run(main())


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.server.close()


def test_only_pods_that_wait_for_this_driver_are_woken_and_once_for_each_gain(rig):
    def story():
        rig.put("extended")
        rig.put("templated", resourceClaimStatuses=[{"resourceClaimName": "templated"}])
        rig.put("running", sandbox=True)
        rig.put("foreign", driver="example.com")
        rig.put("opted-out", annotations={"device-agent/heal": "false"})
        rig.put("no-claim", phase="Pending")
        rig.put("claim-gone", resourceClaimStatuses=[{"resourceClaimName": "gone"}])
        assert (yield view("/dev/a", registered=False)) == []
        assert (yield view("/dev/a")) == ["extended", "templated"]
        assert "device-agent/woken" in rig.server.pods["extended"]["metadata"]["annotations"]
        assert (yield view("/dev/a")) == []
        assert (yield view()) == []
        assert (yield view("/dev/a")) == ["extended", "templated"]
        yield None

    rig.run(story())


def test_a_pod_whose_status_lags_is_woken_later_and_a_new_pod_never(rig):
    def story():
        rig.put("rebooted", sandbox=True)
        assert (yield view("/dev/a")) == []
        rig.put("rebooted")
        rig.put("new")
        assert (yield view("/dev/a")) == ["rebooted"]
        yield None

    rig.run(story())
