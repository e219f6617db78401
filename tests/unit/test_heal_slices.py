"""Under DRA, which devices of the cluster the healer counts on."""

import asyncio

import msgspec
import pytest

from agent.cluster.api import ApiError
from agent.cluster.objects import Pod
from agent.dra.naming import device_name, pool_name
from agent.heal.gains import Gains
from agent.heal.slices import SliceCensus
from agent.model.view import NodeView
from tests.support import sample_pods
from tests.support.sample_views import device, holder, resource

DRIVER, GPU = "devic.es", "devic.es/gpu"
BROKEN = {"key": "broken", "effect": "NoSchedule"}


class Cluster:
    """Two nodes with one GPU each, and the pod `a`, which has a claim on the first."""

    def __init__(self, rule, tolerations):
        ask = {"deviceClassName": "gpu.devic.es", "tolerations": tolerations}
        own = {
            "metadata": {"namespace": "default", "name": "own"},
            "spec": {"devices": {"requests": [{"exactly": ask}]}},
        }
        empty = {"metadata": {"namespace": "default", "name": "empty"}, "spec": {"devices": {"requests": None}}}
        devices = [{"name": device_name(DRIVER, GPU, "0")}]
        slices = [
            {"spec": {"pool": {"name": pool_name(DRIVER, node, GPU)}, "devices": devices}} for node in ("pi", "nas")
        ]
        self.lists = {"v1/resourceclaims": [own, empty], "v1/resourceslices": slices, "v1/nodes": [], "v1/pods": []}
        if rule:
            self.lists["v1beta2/devicetaintrules"] = [{"spec": rule}]

    async def read(self, path, kind):
        key = "/".join(path.partition("?")[0].split("/")[-2:])
        if key not in self.lists:
            raise ApiError("not found", 404)
        return msgspec.convert({"items": self.lists[key]}, kind)


@pytest.mark.parametrize(
    ("rule", "tolerations", "usable"),
    [
        (None, [], ["pi", "nas"]),
        ({"taint": BROKEN}, [], ["pi", "nas"]),
        ({"taint": BROKEN, "deviceSelector": {}}, [], []),
        ({"taint": BROKEN, "deviceSelector": {"driver": "example.com"}}, [], ["pi", "nas"]),
        ({"taint": BROKEN, "deviceSelector": {"pool": pool_name(DRIVER, "nas", GPU)}}, [], ["pi"]),
        ({"taint": BROKEN, "deviceSelector": {"device": "gpu-0"}}, [], []),
        ({"taint": BROKEN | {"effect": "None"}, "deviceSelector": {}}, [], ["pi", "nas"]),
        ({"taint": BROKEN, "deviceSelector": {}}, [{"key": "broken", "operator": "Exists"}], ["pi", "nas"]),
    ],
)
def test_a_tainted_device_is_no_room_for_a_successor(rule, tolerations, usable):
    census = SliceCensus(Cluster(rule, tolerations), "pi", Gains(), DRIVER)
    gpu = device("gpu", claims=(holder("a", "gpu"),))
    view = NodeView(node="pi", api="dra", resources=(resource("gpu"),), devices=(gpu,))
    pod = msgspec.convert(sample_pods.pod("a", resourceClaimStatuses=[{"resourceClaimName": "own"}]), Pod)
    census.note(view)
    asyncio.run(census.begin())
    (need,) = census.needs(pod, view)
    lots = [*census.lots_here(need, pod, view), *asyncio.run(census.lots(need, ["nas"])).get("nas", [])]
    assert [lot.key[0] for lot in lots if lot.is_sure] == usable
