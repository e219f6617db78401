"""The chart on several nodes, with the image's own vainfo."""

from tests.e2e.image_chart import install, load_images, ready_agent
from tests.e2e.lab import NODE, SCRATCH, Cluster, deployment, until
from tests.e2e.workers import HOST_ROOT, Worker, Workers
from tests.support import va

H264 = "devic.es/dri-VAProfileH264High"
# A node with the numbers of /dev/fuse can be opened. Major 60 is set aside for local use, so no driver answers.
OPENS, DEAD = (10, 229), (60, 128)


def plug_gpu(worker: Worker, numbers: tuple[int, int]) -> None:
    card = worker.host.pci("0000:00:02.0", "8086:46d1", "i915")
    worker.host.sysfs(f"{card}/drm/renderD128", "class/drm", "dri/renderD128", numbers=numbers)


def test_pods_that_ask_for_a_codec_land_on_the_node_whose_gpu_works(cluster: Cluster, workers: Workers) -> None:
    load_images(cluster)
    working, dead = workers.add(lambda node: plug_gpu(node, OPENS), lambda node: plug_gpu(node, DEAD))
    cluster.path(f"{HOST_ROOT}/dev").mkdir(parents=True)
    # Each node has the test driver, so that only the hardware differs.
    for node in (cluster, working, dead):
        va.build(node.path(f"{SCRATCH}/va"))
    driver = {"LIBVA_DRIVERS_PATH": f"{SCRATCH}/va", "LIBVA_DRIVER_NAME": "fake"}
    driver["LD_PRELOAD"] = f"{SCRATCH}/va/drm_shim.so"
    install(
        cluster,
        hostMounts=[SCRATCH],
        extraArgs=[f"--host-root={HOST_ROOT}"],
        extraEnv=[{"name": name, "value": value} for name, value in driver.items()],
    )
    agents = {name: ready_agent(cluster, node=name)["status"]["podIP"] for name in (working.name, dead.name, NODE)}
    (failure,) = until(lambda: cluster.status(agents[dead.name])["failedProbes"], "the dead GPU's probe")
    assert "Failed to open" in failure["error"]

    until(lambda: not cluster.allocatable(NODE), "the first node to forget the pods of earlier tests")
    cluster.apply(deployment("player", {H264: 1}, replicas=6))
    until(lambda: list(cluster.phases().values()) == ["Running"] * 6, "all six pods to run", every=1)
    assert {each["spec"]["nodeName"] for each in cluster.pods()} == {working.name}
    assert cluster.shell("deployment/player", "exec 3<>/dev/dri/renderD128 && echo opened") == "opened\n"
    assert cluster.allocatable(dead.name) == cluster.allocatable(NODE) == {}
