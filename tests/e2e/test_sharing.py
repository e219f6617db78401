"""One GPU under three names on the real cluster, with the .slots policy."""

import json
from collections import Counter, defaultdict
from itertools import accumulate

import pytest

from tests.e2e.lab import AGENT, call, container, deployment, job, pod, until

NAMES = "devic.es/dri", "devic.es/dri-VAProfileH264High", "devic.es/dri-VAProfileHEVCMain"
BOTH = ["VAProfileH264High", "VAProfileHEVCMain"]


def start(cluster, count):
    dri = {"name": "dri", "groups": [{"count": count, "paths": [{"path": "/dev/dri/renderD*"}]}]}
    flags = ["--device", json.dumps(dri | {"probes": ["vaapi"], "expose": BOTH})]
    cluster.apply(call(AGENT, "manifests", "--kubernetes-version=1.34", *flags))
    trial = json.dumps(pod("trial", {NAMES[1]: 1}))
    until(lambda: "dri.slots" in cluster.kubectl("create", "--dry-run=server", "-o", "json", "-f", "-", stdin=trial))
    return flags


def test_surplus_pods_wait_and_none_fails(cluster):
    cluster.gpu(128, BOTH)
    cluster.start_agent(*start(cluster, 2))
    cluster.wait_allocatable(dict.fromkeys((*NAMES, "devic.es/dri.slots"), 2))
    cluster.apply(*(deployment(f"app{number}", {name: 1}, 2) for number, name in enumerate(NAMES)))

    def settled():
        pods = cluster.pods()
        waiting = [each for each in pods if "nodeName" not in each["spec"] and each["status"].get("conditions")]
        return len(waiting) == 4 and Counter(each["status"]["phase"] for each in pods)["Running"] == 2

    until(settled)
    # Once the kubelet has reported the lowered lists, the scheduler has had every reason to try again.
    until(lambda: sum(cluster.allocatable().get(name, 0) for name in NAMES) == 2)
    assert Counter(cluster.phases().values()) == {"Running": 2, "Pending": 4}


@pytest.mark.parametrize("gpus", ["one GPU of 2 slots", "two unequal GPUs of 1 slot"])
def test_burst_of_jobs_is_never_double_booked(cluster, tmp_path, gpus, capsys):
    slots = 2 if gpus.startswith("one") else 1
    cluster.gpu(128, BOTH)
    if slots == 1:
        cluster.gpu(129, BOTH[:1])
    flags = [*start(cluster, slots), "--publish-capacity", "--kubeconfig", cluster.kubeconfig]
    agent = cluster.start_agent(*flags)
    cluster.wait_allocatable({NAMES[1]: 2})
    # The containers themselves record when they have a GPU, in the order of their appends to one file.
    diary = tmp_path / "uses"
    diary.touch()
    script = 'echo "$DEVICES_DRI 1" >>/out/uses; sleep 0.3; echo "$DEVICES_DRI -1" >>/out/uses'
    volumes = [{"name": "out", "hostPath": {"path": str(tmp_path)}}]
    mounts = [{"name": "out", "mountPath": "/out"}]
    containers = [[container({NAMES[number % 3]: 1}, script, volumeMounts=mounts)] for number in range(30)]
    cluster.apply(*(job(f"job{n}", {}, "", 50, containers=each, volumes=volumes) for n, each in enumerate(containers)))

    def ended(count):
        until(lambda: diary.read_text().count("-1") >= count, f"{count} jobs", timeout=400, every=0.05)

    ended(6)
    agent.kill()
    cluster.start_agent(*flags)
    ended(14)
    cluster.restart_kubelet()
    ended(30)
    until(lambda: all(each["status"].get("succeeded") for each in cluster.get("jobs")["items"]), timeout=200, every=1)
    uses = defaultdict(list)
    for path, step in map(str.split, diary.read_text().splitlines()):
        uses[path].append(int(step))
    assert len(uses) == 3 - slots
    assert all(max(accumulate(steps)) <= slots for steps in uses.values())
    failed = Counter(each["status"].get("reason") for each in cluster.pods() if each["status"]["phase"] == "Failed")
    with capsys.disabled():
        print(f"\n30 Jobs on {gpus}: {failed.total()} pods refused {dict(failed)}")
