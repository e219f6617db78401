"""The cases in which the obvious answer of `why` is wrong, or does harm."""

import msgspec
import pytest
from msgspec.structs import replace

from agent.cluster.objects import Event, Pod
from agent.commands.remote.why.case import Lag
from agent.model.device import RETIRED
from agent.model.view import MissingView, NodeView, WaitView
from tests.support.sample_cases import DRI, H264, STICK, answer, check, gpu, node, stick
from tests.support.sample_views import holder, resource

APIS = pytest.mark.parametrize("api", ["device-plugin", "dra"])
RUNNING = {"phase": "Running", "containerStatuses": [{"name": "main", "state": {"running": {}}}]}
SERIAL = {"vendor": "10c4", "product": "ea60", "serial": "A1"}


def made(name, limits=None, *, by=None, revision="1", on="", mounts=(), privileged=False, status=None, **more):
    """`by` is a controller's kind. `more` are further keys of the spec, and `metadata`."""
    metadata = {"name": name, "namespace": "default", "uid": f"uid-{name}", **more.pop("metadata", {})}
    if by:
        owner, label = (
            (f"z2m-{revision}", "pod-template-hash") if by == "ReplicaSet" else ("z2m", "controller-revision-hash")
        )
        reference = {"apiVersion": "apps/v1", "kind": by, "name": owner, "uid": owner, "controller": True}
        metadata = {"labels": {label: revision}, "ownerReferences": [reference]} | metadata
    container = {
        "name": "main",
        "resources": {"limits": {STICK: 1} if limits is None else limits},
        "securityContext": {"privileged": privileged, "runAsUser": 0},
        "volumeMounts": [{"name": f"v{number}", "mountPath": path} for number, path in enumerate(mounts)],
    }
    volumes = [{"name": f"v{number}", "hostPath": {"path": path}} for number, path in enumerate(mounts)]
    spec = {"nodeName": on, "containers": [container], "volumes": volumes, **more}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": status or (RUNNING if on else {})}, Pod)


def unscheduled(said):
    return {"conditions": [{"type": "PodScheduled", "status": "False", "message": f"0/2 nodes are available: {said}"}]}


def waiting(reason, message=""):
    return {"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": reason, "message": message}}}]}


def held(name="app", **fields):
    return stick(claims=(holder(name),), **fields)


@APIS
@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("ReplicaSet", """deployment -n default z2m -p '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null"""),
        ("DaemonSet", """daemonset -n default z2m -p '{"spec":{"updateStrategy":{"rollingUpdate":{"maxSurge":0,"""),
    ],
)
def test_a_rolling_update_waits_for_its_own_old_pod(kind, command, api):
    old, view = made("old", by=kind, on="n0"), replace(held("old"), api=api)
    result = answer(made("app", by=kind, revision="2"), [view], neighbours=(old,))
    check(result, "rollout", "its own old pod holds: default/old", command)
    assert "count" not in result[1]


def test_a_rollout_hangs_also_where_another_node_has_a_stick_that_it_may_not_use():
    new = made("app", by="ReplicaSet", revision="2", nodeSelector={"room": "attic"})
    more = {
        "nodes": (node("n0", labels={"room": "attic"}), node("n1")),
        "neighbours": (made("old", by="ReplicaSet", on="n0"),),
    }
    check(answer(new, [held("old"), stick()], **more), "rollout", "Recreate")


def test_several_replicas_are_not_all_stopped_at_once():
    old = tuple(made(name, {H264: 1}, by="ReplicaSet", on="n0") for name in "ab")
    result = answer(made("app", {H264: 1}, by="ReplicaSet", revision="2"), [gpu("a", "b")], neighbours=old)
    check(result, "rollout", '"maxSurge":0,"maxUnavailable":1')
    assert "Recreate" not in result[1]


@pytest.mark.parametrize(("kind", "revision"), [("ReplicaSet", "1"), ("StatefulSet", "1"), ("StatefulSet", "2")])
def test_more_replicas_than_devices(kind, revision):
    result = answer(made("app", by=kind, revision=revision), [held("old")], neighbours=(made("old", by=kind, on="n0"),))
    check(result, "full", "run fewer at once")


def test_a_predecessor_that_is_ending_is_waited_for():
    old = made("old", by="ReplicaSet", on="n0", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})
    check(answer(made("app", by="ReplicaSet", revision="2"), [held("old")], neighbours=(old,)), "rollout", "Wait.")


@pytest.mark.parametrize(("own", "other"), [("ReplicaSet", "DaemonSet"), ("ReplicaSet", None), (None, None)])
def test_another_workloads_pod_is_just_a_holder(own, other):
    result = answer(made("app", by=own, revision="2"), [held("old")], neighbours=(made("old", by=other, on="n0"),))
    check(result, "full", "End one of the holders")


@APIS
@pytest.mark.parametrize(
    ("path", "file"),
    [("/dev/dri/", "/dev/dri/renderD128"), ("/dev/bus/usb", "/dev/bus/usb/001/002"), ("/dev", "/dev/snd/controlC0")],
)
def test_a_pod_that_kept_its_host_path(path, file, api):
    view = replace(held(path=file), api=api)
    check(
        answer(made("app", on="n0", mounts=[path]), [view]), "host-path", "EPERM", "Remove the volume v0", "by itself"
    )


def test_a_host_path_without_a_resource():
    crashing = made("app", {}, on="n0", mounts=["/dev/ttyUSB0"], status=waiting("CrashLoopBackOff"))
    check(answer(crashing, [stick()]), "host-path", f"ask for {STICK}")
    failed = made("app", {}, on="n0", mounts=["/dev/ttyUSB0"], status={"phase": "Failed"})
    check(answer(failed, [stick()]), "host-path")
    check(answer(made("app", {}, on="n0", mounts=["/dev/shm", "/srv"]), [stick()]), "none")
    check(answer(made("app", {}, on="n0", mounts=["/dev/dri"], status=waiting("ErrImagePull")), [stick()]), "not-ours")
    check(answer(made("app", {}, on="n0", mounts=["/dev/ttyUSB0"], privileged=True), [stick()]), "none", "another pod")


def test_pods_that_mount_a_held_device_are_named():
    app, rival = made("app", on="n0"), made("rival", {}, on="n0", mounts=["/dev/ttyUSB0"], privileged=True)
    for pod, other in (app, rival), (rival, app):
        check(answer(pod, [held()], neighbours=(other,)), "given-twice", "default/app holds", "default/rival mounts")
    check(answer(app, [held(slots=4)], neighbours=(rival,)), "none", "also mounted by hostPath, in default/rival")
    storage = made("csi", {}, on="n0", mounts=["/dev"], privileged=True)
    plugin = made("agent", {}, on="n0", mounts=["/dev", "/var/lib/kubelet/device-plugins"], privileged=True)
    ended = replace(rival, status=replace(rival.status, phase="Failed"))
    result = answer(app, [held()], neighbours=(storage, plugin, ended))
    check(result, "none", "all of /dev is mounted by hostPath in default/csi")
    assert "default/agent" not in result[1]


def test_a_live_all_pod_on_a_node_without_the_printer():
    app, empty = made("app", on="n0"), held(live="all", nodes=())
    nodes = node("n0"), node("n1", labels={"kubernetes.io/hostname": "garage"})
    result = answer(app, [empty, stick(live="all")], nodes=nodes)
    check(result, "elsewhere", "It is on n1", "n1 has /dev/ttyUSB0", "kubernetes.io/hostname: garage")
    check(answer(app, [empty, stick(live="all", nodes=())]), "away", "switch it on")
    check(answer(app, [held(live="all"), stick(live="all")]), "none")


@APIS
def test_a_resource_that_has_left_the_config(api):
    retired = replace(held(withheld=RETIRED), api=api)
    check(answer(made("app", on="n0"), [retired]), "removed", "will not start again", "Put it back")
    check(answer(made("app", on="n0"), [retired, stick()]), "removed", "will get another, on n1")
    check(answer(made("second"), [retired]), "removed", "held by default/app", "Put it back")


def test_a_held_device_or_name_that_is_no_longer_offered():
    excluded = held(withheld="it is excluded by {port: 1-2}")
    check(answer(made("app", on="n0"), [excluded]), "removed", "will not start again", "excluded by")
    check(answer(made("second"), [excluded]), "skipped", "excluded by")
    check(answer(made("app", on="n0"), [held(withheld="cordoned", cordons=("k",))]), "none")
    card = replace(gpu().devices[0], claims=(holder("app", "dri-VAProfileH264High"),), used=1, free=1)
    names = resource("dri", probed=True), resource("dri-VAProfileH264High", "dri", capacity=0, free=0)
    unexposed = NodeView(resources=names, devices=(card,))
    check(answer(made("app", {H264: 1}, on="n0"), [unexposed]), "removed", "Check `expose`")
    check(answer(made("second", {H264: 1}), [unexposed]), "not-exposed", "Add VAProfileH264High")


def unplugged(attributes=SERIAL, heal_after=60, **fields):
    view = held(present=False, reason="unplugged", attributes=attributes, heal_after=heal_after)
    gone = MissingView(
        resource=STICK, id="/dev/ttyUSB0", name="", path="", attributes={}, holder="", since=100, others=()
    )
    return replace(view, **{"node": "n0", "heal": True, "missing": (gone,)} | fields)


DATA_WAIT = WaitView(
    namespace="default",
    pod="app",
    pod_uid="uid-app",
    resource=STICK,
    id="/dev/ttyUSB0",
    code="data",
    reason="its claim",
)


@pytest.mark.parametrize(
    ("spec", "view", "texts"),
    [
        ({}, unplugged(), ("has moved: it is now /dev/ttyUSB7 on n1", "deletes the pod in about 40 s", "Wait: --heal")),
        ({}, unplugged(api="dra", missing=()), ("once this has lasted 60 s", "Wait: --heal")),
        ({}, unplugged(heal=False), ("has no --heal", "Delete the pod, and its successor")),
        ({}, unplugged(heal_after=None), ("healAfter: never", "Delete the pod")),
        ({}, unplugged(waits=(DATA_WAIT,)), ("leaves the pod: its claim", "Plug it back")),
        ({"by": None}, unplugged(), ("no controller", "make it again")),
        ({"metadata": {"annotations": {"device-agent/heal": "false"}}}, unplugged(), ("opted out",)),
        ({"mounts": ["/srv/z2m"]}, unplugged(), ("lack its data in the hostPath /srv/z2m", "copy the pod's data")),
        (
            {"nodeSelector": {"room": "attic"}},
            unplugged(),
            ("cannot run on n1: the pod's nodeSelector", "let the pod onto"),
        ),
    ],
)
def test_a_stick_that_has_moved(spec, view, texts):
    app, there = made("app", **{"by": "ReplicaSet", "on": "n0"} | spec), stick(path="/dev/ttyUSB7", attributes=SERIAL)
    result = answer(app, [view, there], nodes=(node("n0", labels={"room": "attic"}), node("n1")), now=120)
    check(result, "elsewhere", *texts)
    assert ("--heal deletes" in result[1]) == ("Wait: --heal" in texts)


def test_only_a_free_device_like_the_lost_one_may_be_it():
    app, nameless = made("app", by="ReplicaSet", on="n0"), {"vendor": "1a86", "product": "7523"}
    check(answer(app, [unplugged(nameless), stick(attributes=nameless)]), "elsewhere", "may have moved")
    for other in stick(attributes=SERIAL | {"serial": "B2"}), held("other", attributes=SERIAL), stick():
        check(answer(app, [unplugged(), other], now=120), "unhealthy", "Plug it in again", "in about 40 s")
    assert "delete the pod" not in answer(made("app", on="n0", mounts=["/srv/z2m"]), [unplugged()])[1]


@pytest.mark.parametrize(
    ("name", "probe"),
    [("dri-pci-8086", "pci"), ("dri-gfx1100", "rocm"), ("stick-sn-A1", "serial"), ("stick-usb-10c4-ea60", "usb")],
)
def test_a_name_whose_probe_is_off(name, probe):
    card = replace(gpu(probes=["vaapi"]).devices[0], capabilities=("VAProfileH264High",))
    views = [replace(gpu(), devices=(card,)), stick()]
    check(answer(made("app", {f"devic.es/{name}": 1}), views), "no-probe", f"Add {probe} to the `probes` of")


LAG = Lag(("n0",), "has yet to load the changed ConfigMap a/b", "Wait, or annotate.")


@pytest.mark.parametrize("name", ["devic.es/coral", "devic.es/stick2", f"{STICK}-sn-A1", "new.io/radio", STICK])
def test_values_that_the_agents_have_yet_to_load(name):
    result = answer(made("app", {name: 1}), [held("other")], lags=(LAG,))
    check(result, "config-pending", "the agent on n0 has yet to load", "Remedy:  Wait, or annotate.")


def test_a_lag_hides_nothing_that_no_config_mends():
    check(answer(made("app"), [stick(reason="it hangs")], lags=(LAG,)), "unhealthy")
    elsewhere = {"lags": (replace(LAG, nodes=("n1",)),), "nodes": (node("n0", labels={"a": "b"}), node("n1"))}
    check(answer(made("app", nodeSelector={"a": "b"}), [held("other"), gpu()], **elsewhere), "full")


def test_values_that_the_agents_have_rejected():
    causes, text = answer(made("app", {"devic.es/coral": 1}), [replace(stick(), config_error="line 3: a typo")])
    assert causes == ["config-rejected", "unknown-name"]
    assert "n0: line 3: a typo" in text


def test_only_what_holds_up_the_agent_is_given_as_the_cause():
    view = replace(stick(registered=False), warnings=("the disk is full", "CDI is off"))
    check(answer(made("app"), [view]), "starting")
    result = answer(made("app"), [replace(view, hold_ups=("CDI is off",))])
    check(result, "held-up", "n0: CDI is off")
    assert "disk" not in result[1]


@pytest.mark.parametrize(
    ("pod", "views", "cause"),
    [
        (made("app", status=unscheduled(f"1 Insufficient cpu, 1 Insufficient {STICK}.")), [stick(), gpu()], "not-ours"),
        (made("app", status=unscheduled("1 Insufficient cpu. no new claims to deallocate,")), [stick()], "not-ours"),
        (made("app", status=unscheduled(f"2 Insufficient {STICK}.")), [stick(), gpu()], "unknown"),
        (made("app", status=unscheduled(f"2 Insufficient {STICK}2.")), [stick(), gpu()], "not-ours"),
        (made("app", {"x.io/y": 1}, status=unscheduled("2 Insufficient x.io/y.")), [stick(), None], "unknown-name"),
        (made("app", on="n0", status=waiting("ImagePullBackOff")), [held()], "not-ours"),
        (made("app", on="n0", status=waiting("ImagePullBackOff")), [None, stick()], "not-ours"),
        (
            made("app", on="n0", status=waiting("CreateContainerConfigError", 'secret "a" not found')),
            [held()],
            "not-ours",
        ),
        (made("app", on="n0", status=waiting("CreateContainerConfigError", f"{STICK}: no fence")), [held()], "refused"),
        (made("app", on="n0", status=waiting("CrashLoopBackOff")), [held()], "unknown"),
        (made("app", on="n0", status=waiting("ContainerCreating")), [held()], "unknown"),
        (made("app", {}, on="n0", status=waiting("CrashLoopBackOff")), [held()], "not-ours"),
        (made("app", {"x.io/y": 1}, on="n0", status=waiting("CrashLoopBackOff")), [held()], "not-ours"),
        (made("app", on="n0", status=waiting("CrashLoopBackOff")), [None, stick()], "no-answer"),
        (made("app", on="n0"), [None, stick()], "no-answer"),
        (made("app", on="n0"), [gpu(), stick()], "unknown-name"),
        (made("app", {DRI: 1}, on="n0"), [gpu()], "unknown"),
    ],
)
def test_the_agents_are_cleared_only_where_they_are_ruled_out(pod, views, cause):
    check(answer(pod, views), cause)


def test_a_volume_that_does_not_mount_is_not_ours():
    events = (Event("Warning", "FailedMount", "no such claim"),)
    check(
        answer(made("app", on="n0", status=waiting("ContainerCreating")), [held()], events=events), "not-ours", "claim"
    )


def test_a_pod_that_selects_by_a_label_of_the_agents():
    app = made("app", {}, nodeSelector={STICK: "true"})
    check(answer(app, [stick()], nodes=(node("n0"),)), "placement", "nodeLabels: true")
    check(answer(app, [stick()]), "unknown")
    check(answer(app, [stick()], nodes=(node("n0", labels={STICK: "true"}),)), "not-ours")


def test_a_rollout_with_a_node_name_is_held_up_by_the_kubelet():
    message = f"Allocate failed due to requested number of devices unavailable for {STICK}. Requested: 1, Available: 0"
    failed = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message}
    new, old = made("app", by="ReplicaSet", revision="2", on="n0", status=failed), made("old", by="ReplicaSet", on="n0")
    earlier = made("earlier", by="ReplicaSet", revision="2", on="n0", status=failed)
    result = answer(new, [held("old")], neighbours=(old, earlier))
    check(result, "rollout", "Recreate")
    assert "count" not in result[1]
    namesake = replace(new, metadata=replace(new.metadata, namespace="test"))
    check(answer(namesake, [held("old")], neighbours=(old,)), "full")


def test_any_container_may_open_tun():
    check(answer(made("app", {}, on="n0", mounts=["/dev/net/tun"]), [stick()]), "none")


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ({"metadata": {"managedFields": [{"fieldsV1": {"f:spec": {"f:nodeName": {}}}}]}}, "change that nodeName"),
        ({"volumes": [{"name": "db", "persistentVolumeClaim": {"claimName": "db"}}]}, "its volumes can follow"),
        ({"nodeSelector": {"room": "attic"}, "mounts": ["/srv/z2m"]}, "lack its data in the hostPath /srv/z2m"),
    ],
)
def test_what_else_keeps_a_pod_from_following_its_stick(spec, text):
    app, nodes = made("app", by="ReplicaSet", on="n0", **spec), (node("n0", labels={"room": "attic"}), node("n1"))
    check(answer(app, [unplugged(heal=False), stick(attributes=SERIAL)], nodes=nodes), "elsewhere", text)


def test_a_name_by_port_does_not_follow_its_stick():
    model, view = {"vendor": "1a86", "product": "7523"}, unplugged(heal=False)
    lost = replace(view.devices[0], attributes=model, claims=(holder("app", "stick-usb-1a86-7523-at-1-2"),))
    there = stick(attributes=model, capabilities=("usb-1a86-7523-at-1-4",))
    result = answer(made("app", by="ReplicaSet", on="n0"), [replace(view, devices=(lost,)), there])
    check(result, "elsewhere", "one of its new names")
    assert "Delete" not in result[1]
