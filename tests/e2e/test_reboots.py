"""Reboots that fail no pod: with the agent as a host service, and under DRA."""

import time

from tests.e2e.image_chart import ready_agent
from tests.e2e.lab import Cluster, until
from tests.e2e.mishaps import (
    H264,
    NULL,
    ZIGBEE,
    bare_pod,
    equip,
    household,
    install_unattended,
    plug_gpu,
    plug_stick,
    refusals,
    registration,
    start_host_service,
    wait_running,
)
from tests.e2e.workers import Worker, Workers


def test_a_host_service_loses_no_pod_in_five_reboots_with_a_late_stick(cluster: Cluster, workers: Workers) -> None:
    def boot(worker: Worker) -> None:
        plug_gpu(worker)
        start_host_service(worker)

    (worker,) = workers.add(boot, images=False)
    plug_stick(worker)
    cluster.wait_allocatable({H264: 2, ZIGBEE: 1, NULL: 100}, worker.name)
    cluster.apply(*household(worker), bare_pod("bare", NULL, worker))
    before = first = wait_running(cluster, 5)
    for number in range(5):
        worker.reboot()
        # The lateness itself, counted from the kubelet's first report. Its tty's name differs from boot to boot.
        time.sleep(5)
        plug_stick(worker, tty=number % 2)
        before = wait_running(cluster, 5, after=before)
        assert before.keys() == first.keys()
        numbers = worker.run("stat", "-c", "%t:%T", f"/dev/ttyUSB{number % 2}")
        assert cluster.shell("hub-0", "stat -c %t:%T /dev/zigbee") == numbers
    assert refusals(cluster) == []


def test_under_dra_the_pods_that_wait_for_the_driver_are_woken(cluster: Cluster, workers: Workers, capsys) -> None:
    (worker,) = workers.add(equip)
    install_unattended(cluster, api="dra", publishCapacity=False)
    ready_agent(cluster, node=worker.name)
    cluster.apply(*household(worker), bare_pod("bare", NULL, worker))
    before = wait_running(cluster, 5)
    cluster.kubectl("annotate", "pods", "--all", "device-agent/woken-")

    worker.reboot()
    assert wait_running(cluster, 5, after=before).keys() == before.keys()
    with capsys.disabled():
        print(f"\nA reboot under DRA: all run {time.time() - registration(cluster, worker):.0f} s after registration")
    assert all("device-agent/woken" in each["metadata"]["annotations"] for each in cluster.pods())
    address = ready_agent(cluster, node=worker.name)["status"]["podIP"]
    until(lambda: cluster.status(address)["warnings"] == [], "an agent with no warning")
