"""Healing under DRA, with the chart on two workers. The first has a GPU and a Zigbee stick."""

from tests.e2e.image_chart import ready_agent
from tests.e2e.lab import Cluster, Object, container, deployment, until
from tests.e2e.mishaps import (
    H264,
    ZIGBEE,
    break_gpu,
    equip,
    install_unattended,
    only_pod,
    plug_radio,
    plug_stick,
    running,
    wait_running,
    waits,
)
from tests.e2e.workers import ON_WORKERS, Workers


def by_serial(serial: str) -> list[Object]:
    """A Deployment whose claim asks for that very stick."""
    selector = {"cel": {"expression": f'device.attributes["devic.es"].serial == "{serial}"'}}
    request = {"name": "stick", "exactly": {"deviceClassName": "zigbee.devic.es", "selectors": [selector]}}
    template = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": "mine"}}
    app = container(resources={"claims": [{"name": "stick"}]})
    claims = [{"name": "stick", "resourceClaimTemplateName": "mine"}]
    return [
        template | {"spec": {"spec": {"devices": {"requests": [request]}}}},
        deployment("exact", {}, containers=[app], resourceClaims=claims),
    ]


def test_a_pod_goes_only_to_hardware_that_will_do(cluster: Cluster, workers: Workers) -> None:
    first, second = workers.add(equip, None)
    install_unattended(cluster, api="dra", publishCapacity=False)
    for worker in (first, second):
        ready_agent(cluster, node=worker.name)
    cluster.apply(deployment("player", {H264: 1}, nodeSelector=ON_WORKERS))
    cluster.apply(deployment("hub", {ZIGBEE: 1}, nodeSelector=ON_WORKERS))
    before = wait_running(cluster, 2)

    def node_of(app: str) -> str | None:
        return only_pod(cluster, app)["spec"].get("nodeName")

    # The second has another radio, and a GPU that lacks the codec.
    plug_radio(second)
    second.gpu(128, ["VAProfileHEVCMain"])
    break_gpu(first)
    waits(cluster, first, "no-room")
    assert running(cluster) == before
    second.gpu(129, ["VAProfileH264High"])
    until(lambda: node_of("player") == second.name, "the player to move")

    # The radio is away at the loss, and is not new when it is back. The stick that moves there is.
    second.host.unplug("1-4")
    until(lambda: "THREAD" not in cluster.kubectl("get", "resourceslices", "-o", "json"), "the radio to go")
    first.host.unplug("1-1")
    waits(cluster, first, "no-room")
    plug_radio(second)
    assert waits(cluster, first, "other-hardware")[0]["podUid"] in before
    second.host.unplug("1-4")
    plug_stick(second)
    until(lambda: node_of("hub") == second.name, "the hub to follow its stick")
    cluster.kubectl("delete", "deployment", "hub")
    until(lambda: not cluster.pods(labels="app=hub"), "the pod to go")

    # A claim that names its stick can get no other, so it is followed past that radio.
    second.host.unplug("1-1")
    plug_radio(second)
    plug_stick(first)
    until(lambda: "THREAD" in cluster.kubectl("get", "resourceslices", "-o", "json"), "the second to have seen both")
    cluster.apply(*by_serial("A1"))
    wait_running(cluster, 2)
    first.host.unplug("1-1")
    waits(cluster, first, "no-room")
    plug_stick(second)
    until(lambda: node_of("exact") == second.name, "the pod to follow its stick")
    wait_running(cluster, 2)
