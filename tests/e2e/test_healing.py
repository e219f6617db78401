"""The chart with unattended.yaml on two workers, and what befalls them. The first has a GPU and a Zigbee stick."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.e2e.image_chart import NAMESPACE, ready_agent
from tests.e2e.lab import AGENT, SCRATCH, Cluster, Object, deployment, pod, until
from tests.e2e.mishaps import (
    CONFIG,
    CORAL,
    DRI,
    H264,
    HEVC,
    NULL,
    PRINTER,
    PROFILES,
    ZIGBEE,
    agent_start,
    bare_pod,
    break_gpu,
    equip,
    events,
    household,
    install_unattended,
    making_pods,
    on,
    only_pod,
    plug_gpu,
    plug_radio,
    plug_stick,
    refusals,
    running,
    status_of,
    wait_running,
    wait_unschedulable,
    waits,
)
from tests.e2e.workers import ON_WORKERS, Worker, Workers

Pair = list[Worker]


@pytest.fixture(scope="module")
def pair(session_cluster: Cluster) -> Iterator[Pair]:
    with closing(Workers(session_cluster)) as workers:
        added = workers.add(equip, None)
        install_unattended(session_cluster)
        yield added
    session_cluster.reset()


@pytest.fixture
def cluster(session_cluster: Cluster, pair: Pair) -> Iterator[Cluster]:
    """Unlike the usual one, it keeps the chart. A test puts the hardware back as it was."""
    cluster = session_cluster
    for worker in pair:
        ready_agent(cluster, node=worker.name)
    cluster.wait_allocatable({H264: 2, HEVC: 2, ZIGBEE: 1, NULL: 100}, pair[0].name)
    cluster.wait_allocatable({ZIGBEE: 0}, pair[1].name)
    yield cluster
    cluster.kubectl("delete", "deployments,statefulsets,replicasets,pods", "--all")
    cluster.kubectl("delete", "--raw", "/api/v1/namespaces/default/events")


@contextmanager
def stick_away(worker: Worker) -> Iterator[None]:
    worker.host.unplug("1-1")
    try:
        yield
    finally:
        plug_stick(worker)


@contextmanager
def thread_radio(cluster: Cluster, worker: Worker) -> Iterator[None]:
    plug_radio(worker)
    try:
        cluster.wait_allocatable({ZIGBEE: 1}, worker.name)
        yield
    finally:
        worker.host.unplug("1-4")


def healed(cluster: Cluster) -> str:
    return " ".join(event["message"] for event in until(lambda: events(cluster, "PodHealed"), "the healer's Event"))


def gpu_of(cluster: Cluster, worker: Worker) -> Object:
    devices = status_of(cluster, worker)["devices"]
    gpus = [device for device in devices if device["resource"] == DRI]
    assert len(gpus) == 1, devices
    return gpus[0]


def mend_gpu(worker: Worker) -> None:
    """With the node as it is, so that only a repeated probe can tell."""
    worker.describe_gpu(128, PROFILES)


def test_after_a_reboot_all_controlled_pods_run_and_the_others_are_left(cluster: Cluster, pair: Pair, capsys) -> None:
    first, second = pair
    others = [
        bare_pod("bare", NULL, first),
        deployment("overdue", {NULL: 1}, **on(first)),
        deployment("elsewhere", {NULL: 1}, **on(second)),
    ]
    cluster.apply(*household(first), *others)
    wait_running(cluster, 7)
    overdue, elsewhere = (only_pod(cluster, app)["metadata"]["name"] for app in ("overdue", "elsewhere"))
    cluster.kubectl("patch", "pod", overdue, "-p", json.dumps({"spec": {"activeDeadlineSeconds": 1}}))
    cluster.wait_phase(overdue, "Failed")
    before = wait_running(cluster, 7)

    for worker in pair:
        worker.power_off()
    # The second comes back with no agent, so only the first one's healer could delete its pod.
    cluster.kubectl("label", "node", second.name, *(f"{label}-" for label in ON_WORKERS))
    cluster.kubectl("-n", NAMESPACE, "delete", "pods", f"--field-selector=spec.nodeName={second.name}", "--force")
    try:
        second.power_on()
        assert cluster.wait_phase(elsewhere, "Failed")["status"]["reason"] == "UnexpectedAdmissionError"
        first.power_on()
        wait_running(cluster, 5, after=before)
        with capsys.disabled():
            print(f"\nA reboot: all run {time.time() - agent_start(cluster, first):.0f} s after the agent's start")

        def failed() -> set[str]:
            return set(cluster.phases(fields="status.phase=Failed"))

        until(lambda: failed() <= {"bare", overdue, elsewhere}, "the refused pods to be deleted")
        assert "did not admit" in healed(cluster)
        assert failed() == {"bare", overdue, elsewhere}
    finally:
        cluster.kubectl("label", "node", second.name, *map("=".join, ON_WORKERS.items()))
    until(lambda: elsewhere not in failed(), "the second worker's own healer")


def test_an_upgrade_fails_no_pod_of_a_growing_deployment(cluster: Cluster, pair: Pair) -> None:
    worker = pair[0]
    old = ready_agent(cluster, node=worker.name)
    with ThreadPoolExecutor() as thread, making_pods(cluster, worker) as sizes:
        log = thread.submit(cluster.kubectl, "-n", NAMESPACE, "logs", "-f", "--tail=0", old["metadata"]["name"])
        cluster.kubectl("-n", NAMESPACE, "rollout", "restart", "daemonset/device-agent")
        ready_agent(cluster, replacing=old, node=worker.name)
    assert "amounts taken off the Node" in log.result()
    wait_running(cluster, sizes[-1])
    assert refusals(cluster) == [], log.result()
    assert events(cluster, "FailedScheduling"), "no pod was made while the agent was away"
    cluster.kubectl("-n", NAMESPACE, "rollout", "status", "daemonset/device-agent")


def test_a_pod_waits_for_its_stick_and_follows_it_there_and_back(cluster: Cluster, pair: Pair) -> None:
    first, second = pair
    cluster.apply(deployment("hub", {ZIGBEE: 1}))
    before = wait_running(cluster, 1)
    with stick_away(first):
        waits(cluster, first, "no-room")
        assert running(cluster) == before
        assert "no node that it may run on" in until(lambda: events(cluster, "PodNotHealed"))[0]["message"]
        assert "--heal leaves the pod" in cluster.run(AGENT, "why", "deploy/hub")
        assert "Missing" in cluster.run(AGENT, "status")

        plug_stick(second)
        try:
            before = wait_running(cluster, 1, after=before)
            assert only_pod(cluster, "hub")["spec"]["nodeName"] == second.name
            assert "has been away" in healed(cluster)
            until(lambda: cluster.get("node", first.name)["status"]["capacity"][ZIGBEE] == "0", "the first to let go")
        finally:
            second.host.unplug("1-1")
        waits(cluster, second, "no-room")
    wait_running(cluster, 1, after=before)
    assert only_pod(cluster, "hub")["spec"]["nodeName"] == first.name
    assert refusals(cluster) == []


def test_a_pod_stays_with_its_data_and_its_budget(cluster: Cluster, pair: Pair) -> None:
    first, second = pair
    volume = {"name": "db", "hostPath": {"path": "/var/lib/kubelet/db", "type": "DirectoryOrCreate"}}
    keeper = deployment("keeper", {H264: 1}, volumes=[volume])
    keeper["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "db", "mountPath": "/db"}]
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep"}}
    budget["spec"] = {"minAvailable": 1, "selector": {"matchLabels": {"app": "player"}}}
    cluster.apply(keeper, deployment("player", {H264: 1}), budget)
    before = wait_running(cluster, 2)
    cluster.shell("deployment/keeper", "echo paired >/db/network")
    plug_gpu(second)
    break_gpu(first)
    try:
        until(lambda: sorted(wait["code"] for wait in status_of(cluster, first)["waits"]) == ["budget", "data"])
        assert running(cluster) == before
        assert "the hostPath /var/lib/kubelet/db" in cluster.run(AGENT, "why", "deploy/keeper")
        assert "PodDisruptionBudget keep" in cluster.run(AGENT, "why", "deploy/player")
        assert "/var/lib/kubelet/db" in cluster.run(AGENT, "status")
        cluster.kubectl("delete", "pdb", "keep")
        until(lambda: only_pod(cluster, "player")["spec"].get("nodeName") == second.name, "the pod to move")
        assert only_pod(cluster, "keeper")["metadata"]["uid"] in before
        assert cluster.shell("deployment/keeper", "cat /db/network") == "paired\n"
    finally:
        cluster.kubectl("delete", "pdb", "keep", "--ignore-not-found")
        mend_gpu(first)
        second.unplug(128)


@pytest.mark.parametrize("how", ["removed", "excluded", "cordoned"])
def test_the_successor_of_a_holder_whose_stick_is_no_longer_offered_waits(cluster: Cluster, pair: Pair, how) -> None:
    worker = pair[0]
    cluster.apply(deployment("hub", {ZIGBEE: 1}))
    wait_running(cluster, 1)
    others = [entry for entry in CONFIG["devices"] if entry["name"] != "zigbee"]
    excluded = {"name": "zigbee", "preset": "zigbee", "exclude": [{"serial": "A1"}]}

    def configure(devices: list[Object]) -> None:
        install_unattended(cluster, config=CONFIG | {"devices": devices})
        # A change to the pod has the kubelet renew its ConfigMap at once.
        cluster.kubectl("-n", NAMESPACE, "annotate", "pods", "--all", "--overwrite", f"edit={time.time()}")

    if how == "cordoned":
        cluster.run(AGENT, "cordon", worker.name, "A1")
    else:
        configure(others if how == "removed" else [*others, excluded])
    try:
        cluster.wait_allocatable({ZIGBEE: 0}, worker.name)
        cluster.kubectl("delete", "pods", "--all")
        wait_unschedulable(cluster, 1)
        until(lambda: not any(device["claims"] for device in status_of(cluster, worker)["devices"]), "the release")
        assert list(cluster.phases().values()) == ["Pending"]
        assert refusals(cluster) == []
    finally:
        if how == "cordoned":
            cluster.run(AGENT, "uncordon", worker.name, "A1")
        else:
            configure(CONFIG["devices"])
    wait_running(cluster, 1)


def test_a_pod_is_not_moved_to_another_radio(cluster: Cluster, pair: Pair) -> None:
    first, second = pair
    cluster.apply(deployment("hub", {ZIGBEE: 1}))
    before = wait_running(cluster, 1)
    with thread_radio(cluster, second):
        with stick_away(first):
            assert second.name in waits(cluster, first, "other-hardware")[0]["reason"]
        until(lambda: not status_of(cluster, first)["waits"], "the trouble to end")
        assert running(cluster) == before


def test_a_pod_is_not_moved_to_a_radio_that_was_away_at_the_loss(cluster: Cluster, pair: Pair) -> None:
    first, second = pair
    cluster.apply(deployment("hub", {ZIGBEE: 1}))
    before = wait_running(cluster, 1)
    with thread_radio(cluster, second):
        pass
    cluster.wait_allocatable({ZIGBEE: 0}, second.name)
    with stick_away(first):
        waits(cluster, first, "no-room")
        with thread_radio(cluster, second):
            assert second.name in waits(cluster, first, "other-hardware")[0]["reason"]
    assert running(cluster) == before


def test_the_holders_of_a_live_stick_wait_for_it_and_no_new_pod_gets_it(cluster: Cluster, pair: Pair) -> None:
    worker = pair[0]
    worker.host.plug("1-5", "1a86:7523", 8, 6)
    cluster.apply(*(deployment(f"printer{number}", {PRINTER: 1}) for number in range(3)))
    before = wait_running(cluster, 3)
    worker.host.unplug("1-5")
    waits(cluster, worker, "no-room", 3)
    cluster.apply(deployment("late", {PRINTER: 1}))
    wait_unschedulable(cluster, 1)
    worker.host.plug("1-5", "1a86:7523", 9, 7)
    try:
        assert wait_running(cluster, 4).items() > before.items()
        assert events(cluster, "PodHealed") == []
    finally:
        worker.host.unplug("1-5")


def test_a_pod_follows_its_coral_to_another_port(cluster: Cluster, pair: Pair) -> None:
    host = pair[0].host
    host.plug("1-2", "1a6e:089a", 2)
    cluster.apply(deployment("frigate", {CORAL: 1}))
    before = wait_running(cluster, 1)
    host.unplug("1-2")
    host.plug("1-3", "1a6e:089a", 3)
    try:
        assert wait_running(cluster, 1, after=before).keys() != before.keys()
        assert cluster.shell("deployment/frigate", "stat -c %t:%T /dev/bus/usb/001/003") == "bd:2\n"
        assert refusals(cluster) == []
    finally:
        host.unplug("1-3")


def test_a_replug_replaces_the_pod_that_does_not_exit(cluster: Cluster, pair: Pair) -> None:
    worker = pair[0]
    cluster.apply(deployment("hub", {ZIGBEE: 1}))
    before = wait_running(cluster, 1)
    # Start times are whole seconds, so a container of the replug's own second gets the benefit of the doubt.
    cluster.shell("deployment/hub", "sleep 1")
    worker.host.unplug("1-1")
    plug_stick(worker, tty=1)
    assert wait_running(cluster, 1, after=before).keys() != before.keys()
    numbers = worker.run("stat", "-c", "%t:%T", "/dev/ttyUSB1")
    assert cluster.shell("deployment/hub", "stat -c %t:%T /dev/zigbee") == numbers
    assert "came back as" in healed(cluster)


def test_a_pod_leaves_a_broken_gpu_only_for_a_sound_one(cluster: Cluster, pair: Pair) -> None:
    first, second = pair
    cluster.apply(deployment("player", {H264: 1}), deployment("pinned", {H264: 1}, nodeName=first.name))
    before = wait_running(cluster, 2)
    break_gpu(first)
    try:
        waits(cluster, first, "no-room", 2)
        assert running(cluster) == before
        plug_gpu(second)
        until(lambda: only_pod(cluster, "player")["spec"].get("nodeName") == second.name, "the pod to move")
        assert "Failed to open" in healed(cluster)
        assert waits(cluster, first, "no-room")[0]["podUid"] in before
        assert refusals(cluster) == []
    finally:
        mend_gpu(first)
        second.unplug(128)


def test_an_agent_that_lacks_vainfo_deletes_no_pod_and_takes_no_new_one(cluster: Cluster, pair: Pair) -> None:
    first = pair[0]
    cluster.apply(deployment("player", {H264: 1}, **on(first)))
    before = wait_running(cluster, 1)
    old = ready_agent(cluster, node=first.name)
    # The slim image has none of its own.
    first.path(f"{SCRATCH}/bin/vainfo").unlink()
    try:
        cluster.kubectl("-n", NAMESPACE, "delete", "pod", old["metadata"]["name"])
        ready_agent(cluster, replacing=old, node=first.name)
        assert "its probe has not worked" in waits(cluster, first, "doubt")[0]["reason"]
        assert gpu_of(cluster, first)["health"] == "Unhealthy"
        assert running(cluster) == before
        cluster.kubectl("delete", "pods", "--all")
        wait_unschedulable(cluster, 1)
    finally:
        mend_gpu(first)
    wait_running(cluster, 1, after=before)
    assert refusals(cluster) == []


def test_pods_from_before_the_slots_policy_are_counted(cluster: Cluster, pair: Pair) -> None:
    def policy_applies() -> bool:
        trial = json.dumps(pod("trial", {H264: 1}))
        return "dri.slots" in cluster.kubectl("create", "--dry-run=server", "-o", "json", "-f", "-", stdin=trial)

    install_unattended(cluster, slotsPolicy=False)
    until(lambda: not policy_applies(), "the policy to go")
    cluster.apply(deployment("old", {H264: 1}))
    wait_running(cluster, 1)
    install_unattended(cluster)
    until(policy_applies, "the policy to come")

    # Each name has room for one, and the GPU has room for one in all.
    cluster.apply(deployment("new", {H264: 1}, replicas=2), deployment("newer", {HEVC: 1}, replicas=2))
    wait_running(cluster, 2)
    wait_unschedulable(cluster, 3)
    assert refusals(cluster) == []
