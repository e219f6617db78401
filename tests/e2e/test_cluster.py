"""`status` and `why` through the real kubectl and API server, on three nodes."""

import json
import os
import re
import sys

from tests.e2e.claims import DRI, claiming, selecting
from tests.e2e.commands import at, devices
from tests.e2e.image_chart import install, load_images, ready_agent
from tests.e2e.lab import AGENT, NODE, SCRATCH, Cluster, call, deployment, job, pod, stateful_set, until
from tests.e2e.workers import Worker, Workers

H264, HEVC, AV1 = (f"devic.es/dri-VAProfile{end}" for end in ("H264High", "HEVCMain", "AV1Profile0"))


def explains(cluster: Cluster, expected: dict[str, tuple[str, ...]], *flags: str) -> None:
    """For each pod, its one cause and then texts of the answer."""
    waiting = dict(expected)

    def answered() -> bool:
        wrong = {}
        for name, (cause, *texts) in list(waiting.items()):
            findings = json.loads(cluster.run(AGENT, "why", name, "--json", *flags))["findings"]
            if [each["cause"] for each in findings] == [cause] and all(text in json.dumps(findings) for text in texts):
                del waiting[name]
            else:
                wrong[name] = findings
        assert not wrong, json.dumps(wrong)
        return True

    until(answered, "the answers of why", timeout=40, every=1)


def plug(worker: Worker) -> None:
    worker.gpu(128, ["VAProfileH264High", "VAProfileHEVCMain"])


def test_status_and_every_answer_of_why(cluster: Cluster, workers: Workers) -> None:
    load_images(cluster)
    big, small = workers.add(plug, plug)
    cluster.kubectl("label", "node", big.name, "size=big")
    cluster.mknod("/dev/stick", 60, 0)
    small.mknod("/dev/meter", 60, 1)
    for machine in (cluster, big, small):
        machine.path(f"{SCRATCH}/bin").mkdir(parents=True, exist_ok=True)
    gpu = {"probes": ["vaapi"], "expose": ["VAProfileH264High"]}
    resources = [
        at("dri", "/dev/dri/renderD*", 3, nodes={"labels": {"size": "big"}}, **gpu),
        at("dri", "/dev/dri/renderD*", 1, **gpu),
        *(at(name, f"/dev/{name}") for name in ("stick", "meter", "coral")),
    ]
    install(
        cluster,
        "slim",
        config={"presets": [], "devices": resources},
        slotsPolicy=False,
        hostMounts=[SCRATCH],
        extraEnv=[{"name": "PATH", "value": f"{SCRATCH}/bin:/opt/device-agent/bin:/usr/bin:/bin"}],
    )
    for name in (NODE, big.name, small.name):
        ready_agent(cluster, node=name)

    # One release, and a count by label.
    cluster.wait_allocatable({H264: 3}, big.name)
    cluster.wait_allocatable({H264: 1, "devic.es/meter": 1}, small.name)
    on_small = {"kubernetes.io/hostname": small.name}
    cluster.apply(pod("radio", {"devic.es/stick": 1}), pod("reader", {"devic.es/meter": 1}))
    cluster.apply(pod("player", {"devic.es/dri": 1}, nodeSelector=on_small))
    for name in ("radio", "reader", "player"):
        cluster.wait_phase(name)
    small.unplug("/dev/meter")
    cluster.apply(
        pod("typo", {"devic.es/dri-VAProfileH264Hihg": 1}),
        pod("av1", {AV1: 1}),
        pod("hevc", {HEVC: 1}),
        pod("coral", {"devic.es/coral": 1}),
        pod("second-reader", {"devic.es/meter": 1}),
        pod("second-radio", {"devic.es/stick": 1}),
        pod("pinned", {H264: 1, "devic.es/dri.slots": 1}, nodeSelector={"kubernetes.io/hostname": NODE}),
        pod("greedy", {H264: 1, "cpu": 900}),
        # As the scheduler does while the Node's amounts are stale.
        pod("uncounted", {H264: 1}, nodeName=small.name),
    )
    answers = {
        "typo": ("mistyped", f"Did you mean {H264}?"),
        "av1": ("no-capability", "/dev/dri/renderD128 lacks it"),
        "hevc": ("not-exposed", "Add VAProfileHEVCMain"),
        "coral": ("skipped", "/dev/coral does not exist"),
        "second-reader": ("unhealthy", f"{small.name}: /dev/meter is missing"),
        "reader": ("unhealthy", "Plug it in again"),
        "second-radio": ("full", "held by default/radio"),
        "pinned": ("placement", f"{big.name} has it free"),
        "greedy": ("not-ours", "Insufficient cpu"),
        "uncounted": ("no-slots-line", "devic.es/dri.slots: 1", "default/player"),
    }
    explains(cluster, answers)
    assert "It holds /dev/stick" in devices(cluster, "why", "radio", "-n", "default")

    def rows(*flags: str) -> list[list[str]]:
        table = devices(cluster, "status", *flags).split("\n\n")[0]
        return [re.split("  +", line)[:6] for line in table.splitlines()[1:]]

    assert rows() == [
        [NODE, "devic.es/stick", "/dev/stick", "Healthy", "0/1", "default/radio"],
        [big.name, "devic.es/dri", "/dev/dri/renderD128", "Healthy", "3/3", "-"],
        [small.name, "devic.es/dri", "/dev/dri/renderD128", "Healthy", "0/1", "default/player"],
        [small.name, "devic.es/meter", "/dev/meter", "Missing", "0/1", "default/reader"],
    ]
    cluster.kubectl("label", "node", big.name, "size-")
    until(lambda: rows("--node", big.name)[0][4] == "1/1", "the count without the label", every=1)
    big.power_off()
    assert [(row[0], row[3]) for row in rows("--node=w*", "--resource=dri")] == [
        (big.name, "Unknown"),
        (small.name, "Healthy"),
    ]


def test_under_dra_with_an_agent_on_the_host(cluster: Cluster) -> None:
    cluster.gpu(128, ["VAProfileH264High"])
    flags = ["--api=dra", f"--device={json.dumps(DRI)}"]
    cluster.apply(call(AGENT, "manifests", *flags))
    cluster.start_agent(*flags, f"--kubeconfig={cluster.kubeconfig}")
    h264 = "dri-vaprofileh264high.devic.es"
    cluster.apply(
        *claiming("typo", {"deviceClassName": "dri-vaprofileh264hihg.devic.es"}),
        *claiming("hevc", {"deviceClassName": "dri-vaprofilehevcmain.devic.es"}),
        *claiming("choosy", selecting(h264, 'device.attributes["devic.es"].path == "/dev/other"')),
    )
    answers = {
        "typo": ("mistyped", f"Did you mean {h264}?"),
        "hevc": ("no-capability",),
        "choosy": ("claim", "selectors"),
    }
    explains(cluster, answers, "--host-port=8080")
    cluster.apply(*claiming("both", {"deviceClassName": h264, "count": 2}))
    cluster.wait_phase("both")
    cluster.apply(*claiming("third", {"deviceClassName": h264}), pod("by-limit", {H264: 1}))
    answers = {
        "third": ("full", "default/both"),
        "by-limit": ("full", "default/both"),
    }
    explains(cluster, answers, "--host-port=8080")
    assert "0/2   default/both" in devices(cluster, "status", "--host-port=8080")


def test_permission_denied_is_told_of_just_the_pods_that_get_it(cluster: Cluster) -> None:
    # /dev/zero's numbers, so that it really opens.
    cluster.mknod("/dev/stick", 1, 5, 0o660, gid=20)
    os.chown(cluster.path(cluster.mknod("/dev/owned", 1, 7, 0o600)), 1000, 0)
    cluster.start_agent(config={"devices": [at("stick", "/dev/stick", 9), at("owned", "/dev/owned")]})
    user = {"runAsUser": 1000, "runAsGroup": 1000}
    cases = {
        "stranger": ("stick", user, ("permission", "group 20 and mode 0660", "add 20 to", "portable: true")),
        "member": ("stick", user | {"supplementalGroups": [20]}, ("none",)),
        "by-fs-group": ("stick", user | {"fsGroup": 20}, ("none",)),
        "unnamed": ("stick", {}, ("none",)),
        "owner": ("owned", user, ("none",)),
    }
    cluster.apply(*(pod(name, {f"devic.es/{of}": 1}, securityContext=who) for name, (of, who, _) in cases.items()))
    cluster.apply(pod("ended", {"devic.es/stick": 1}, ": <>/dev/stick", securityContext=user))
    for name, (of, _, (cause, *_)) in cases.items():
        cluster.wait_phase(name)
        said = cluster.shell(name, f"(: <>/dev/{of}) 2>&1 || true")
        assert ("Permission denied" in said) if cause == "permission" else not said, (name, said)
    cluster.wait_phase("ended", "Failed")
    answers = {name: answer for name, (_, _, answer) in cases.items()}
    explains(cluster, answers | {"ended": ("permission",)}, "--host-port=8080")


def test_controllers_that_a_quota_refuses(cluster: Cluster) -> None:
    cluster.mknod("/dev/stick", 60, 0)
    cluster.start_agent(config={"devices": [at("stick", "/dev/stick")]})
    stick = {"devic.es/stick": 1}
    daemons = deployment("daemons", stick) | {"kind": "DaemonSet"}
    del daemons["spec"]["replicas"]
    nightly = job("nightly", stick, "true") | {"kind": "CronJob"}
    nightly["spec"] = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": nightly["spec"]}}
    cluster.kubectl("create", "quota", "sticks", "--hard=requests.devic.es/stick=0")
    try:
        until(lambda: cluster.get("quota", "sticks")["status"], "the quota to count")
        cluster.apply(deployment("radio", stick, 3), stateful_set("set", stick), job("once", stick, "true"))
        cluster.apply(daemons, nightly)
        cluster.kubectl("create", "job", "tonight", "--from=cronjob/nightly")
        names = "deploy/radio", "sts/set", "job.batch/once", "daemonsets/daemons", "cj/nightly"
        explains(cluster, dict.fromkeys(names, ("quota", "exceeded quota: sticks")), "--host-port=8080")
    finally:
        cluster.kubectl("delete", "cronjobs,jobs,statefulsets,daemonsets", "--all")
        cluster.kubectl("delete", "quota", "sticks")
    # A change ends the controller's back-off.
    cluster.kubectl("scale", "deploy/radio", "--replicas=4")
    until(lambda: sorted(cluster.phases().values()) == ["Pending"] * 3 + ["Running"], "four pods")
    explains(cluster, {"deploy/radio": ("full", "held by default/radio-")}, "--host-port=8080")


def test_server_with_a_path_and_a_kuberc_with_an_output(cluster: Cluster) -> None:
    cluster.mknod("/dev/stick", 60, 0)
    cluster.start_agent(config={"devices": [at("stick", "/dev/stick")]})
    server = {"name": "it", "cluster": {"server": "http://127.0.0.1:8011/k8s/clusters/c-1"}}
    config = {"clusters": [server], "contexts": [{"name": "it", "context": {"cluster": "it"}}], "current-context": "it"}
    defaults = [{"command": "get", "options": [{"name": "output", "default": "wide"}]}]
    kuberc = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference", "defaults": defaults}
    script = f"""
kubectl proxy --port=8011 --api-prefix=/k8s/clusters/c-1/ >/dev/null 2>&1 &
export KUBECONFIG={cluster.write("rancher", json.dumps(config))} KUBERC={cluster.write("kuberc", json.dumps(kuberc))}
for try in $(seq 50); do kubectl version >/dev/null 2>&1 && break; sleep 0.1; done
{AGENT} status --host-port=8080 2>&1
kill $!; wait
"""

    def listed() -> bool:
        output = cluster.run("sh", "-c", script)
        assert "/dev/stick" in output, output
        return True

    until(listed, "the stick in status", timeout=30)


def test_the_proxy_lets_through_only_the_gets_that_it_is_for(session_cluster: Cluster) -> None:
    script = """
import http.client
from agent.commands.remote.kubectl import Kubectl
with Kubectl(None, None).proxy(["/version"]) as url:
    for request in ("GET", "/version"), ("GET", "/api/v1/nodes"), ("POST", "/version"):
        connection = http.client.HTTPConnection(url.removeprefix("http://"))
        connection.request(*request)
        print(connection.getresponse().status)
"""
    assert session_cluster.run(sys.executable, "-c", script).split() == ["200", "403", "403"]
