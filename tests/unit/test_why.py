"""The diagnosis of a pod, from made-up objects and views."""

import msgspec
import pytest

from agent.cluster.objects import Controller, DeviceClass, Event, ResourceClaim
from agent.cluster.placement import obstacle
from agent.commands.remote.report import Report, Unusable
from agent.commands.remote.why import controllers
from agent.commands.remote.why.case import Case
from agent.commands.remote.why.diagnosis import diagnose, render
from agent.model.view import NodeView, PathView, SkipView
from tests.support.sample_cases import (
    AV1,
    DRI,
    H264,
    HEVC,
    SLOTS,
    STICK,
    answer,
    check,
    dead_gpu,
    gpu,
    no_gpu,
    node,
    pod,
    stick,
)
from tests.support.sample_views import device, holder, resource

NO_ID = "Allocate failed due to no healthy devices present; cannot allocate unhealthy devices {}, which is unexpected"
STOPPED = "Allocate failed due to endpoint &{{0 0} 0xc000a1 {0 0}} has been stopped, which is unexpected"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("devic.es/dir", DRI),
        ("devic.es/Stick", STICK),
        ("devic.es/stik", STICK),
        ("squat.ai/stick", STICK),
        ("devic.es/dri.slot", SLOTS),
        ("devic.es/dri-vaprofileh264high", H264),
        ("devic.es/dri-VAProfileH264Hihg", H264),
        ("devic.es/dir-VAProfileH264High", H264),
        ("devic.es/dri-H264High", H264),
        ("devic.es/dri-VAProfileH265Main", HEVC),
        ("devic.es/dri-VAProfileAV1Profil0", AV1),
        ("devic.es/dri-av1", AV1),
        ("devic.es/dri-av1-encode", f"{AV1}-encode"),
        ("devic.es/dri-h264", H264),
        ("devic.es/dri-h265", HEVC),
        ("devic.es/hevc", HEVC),
    ],
)
def test_mistyped_name(typed, meant):
    check(answer(pod({typed: 1}), [gpu(), stick()]), "mistyped", f"Did you mean {meant}?")


@pytest.mark.parametrize(
    ("limits", "views", "expected"),
    [
        ({"devic.es/coral": 1}, [gpu(), stick()], ("unknown-name", f"{DRI}, {STICK}")),
        ({AV1: 1}, [gpu(), dead_gpu(), no_gpu()], ("no-capability", "n0: /dev/dri/renderD128 lacks", "n1: a GPU")),
        ({f"{DRI}-pci-1002": 1}, [gpu()], ("no-capability",)),
        ({HEVC: 1, SLOTS: 1}, [no_gpu(), gpu()], ("not-exposed", f"Add VAProfileHEVCMain to `expose` of {DRI}")),
        ({H264: 1, SLOTS: 1}, [no_gpu(), dead_gpu()], ("skipped", "init failed", "Remedy:  Load the firmware.")),
        ({DRI: 1}, [no_gpu()] * 5, ("skipped", "n0, n1, n2 and 2 more: nothing matches")),
        ({DRI: 1}, [no_gpu(pending=True)], ("starting", "yet to end")),
        ({STICK: 1}, [stick(registered=False)], ("starting", "does not know the name")),
        ({STICK: 1}, [stick(reason="it hangs")], ("unhealthy", "n0: /dev/ttyUSB0 is unhealthy: it hangs")),
        ({STICK: 1}, [stick(reason="unplugged", present=False)], ("unhealthy", "is missing")),
        ({STICK: 1}, [gpu(), stick(claims=(holder("radio"),))], ("full", "n1: /dev/ttyUSB0", "by default/radio")),
        ({H264: 1, SLOTS: 1}, [dead_gpu(), gpu("a", "b", counted=2)], ("full", "default/a, default/b")),
        ({DRI: 1}, [gpu("a", "b", holders_known=False)], ("full", "may have ended")),
        ({DRI: 1, H264: 1}, [gpu("a")], ("full", "1 of 2 free")),
        ({DRI: "1k"}, [gpu()], ("too-many", "it has 2, and the pod asks for 1000")),
        ({STICK: 1, f"{STICK}.slots": 1}, [stick()], ("no-counter", "only a resource with probes")),
        ({DRI: 1, SLOTS: 1}, [gpu(api="dra")], ("no-counter", "under DRA")),
        ({DRI: 1, STICK: 1}, [gpu(), stick()], ("split", f"{DRI} is free on n0", f"{STICK} is free on n1")),
        ({DRI: 1, "cpu": "500m"}, [gpu()], ("not-ours", "the scheduler says: 1 Insufficient cpu.\n")),
        ({"cpu": 900}, [gpu()], ("not-ours", "asks for no device")),
        ({"nvidia.com/gpu": 1}, [gpu()], ("not-ours", "No node offers nvidia.com/gpu")),
        ({DRI: 1}, [None], ("no-answer", "n0: timed out")),
        ({STICK: 1}, [None, stick(claims=(holder("a"),))], ("full", "the agent on n0 did not answer")),
    ],
)
def test_pending(limits, views, expected):
    check(answer(pod(limits), views), *expected)


def test_short_name_is_spelled_out_as_a_node_offers_it():
    names = (
        resource("dri", probed=True),
        resource("dri-VAProfileAV1Profile0", "dri", capacity=0),
        resource("dri-VAProfileAV1Profile2", "dri"),
    )
    result = answer(pod({f"{DRI}-av1": 1}), [NodeView(resources=names, devices=gpu().devices)])
    check(result, "mistyped", f"Did you mean {DRI}-VAProfileAV1Profile2?")
    assert "no node offers" not in result[1]
    check(answer(pod({f"{DRI}-av1": 1}), [gpu()]), "mistyped", "no node offers the suggested name")
    check(claiming([gpu(api="dra")], "dri-h264.devic.es"), "mistyped", "Did you mean dri-vaprofileh264high.devic.es?")


def test_other_hardware_is_not_taken_for_a_short_name():
    view = NodeView(resources=(resource("dri", probed=True), resource("dri-mem-48g", "dri")), devices=gpu().devices)
    assert "Did you mean" not in answer(pod({f"{DRI}-mem-8g": 1}), [view])[1]


def test_a_combined_name_has_only_the_devices_with_all_that_it_needs():
    wedged = device("dri", "/dev/both", capabilities=("H264", "AV1"), reason="the kernel says that the GPU is wedged")
    idle = device("dri", "/dev/half", capabilities=("H264",))
    names = resource("dri", probed=True), resource("dri-transcode", "dri", needs=("AV1", "H264"), free=0)
    result = answer(pod({f"{DRI}-transcode": 1}), [NodeView(resources=names, devices=(wedged, idle))])
    check(result, "unhealthy", "/dev/both is unhealthy", "wedged")
    assert "/dev/half" not in result[1]


@pytest.mark.parametrize("held_as", ["dri", "dri-AV1"])
def test_a_name_whose_only_device_is_away_is_neither_full_nor_unexposed(held_as):
    away = device("dri", capabilities=("AV1",), present=False, reason="unplugged", claims=(holder("a", held_as),))
    names = [resource("dri", probed=True)]
    if held_as != "dri":
        names.append(resource(held_as, "dri", capacity=0, free=0))
    view = NodeView(resources=tuple(names), devices=(away, device("dri", "/dev/old", capabilities=("H264",))))
    check(answer(pod({f"{DRI}-AV1": 1}), [view]), "unhealthy", "is missing")


def test_an_agent_that_is_too_old_is_named_with_the_remedy():
    old = Unusable("n1", "agent", error="agent is too old; upgrade the agents")
    for reports in [(old,), (Report("n0", "agent", stick(claims=(holder("a"),))), old)]:
        case = Case(pod({STICK: 1}), reports)
        text = render(case, diagnose(case))
        assert "too old; upgrade" in text
        assert "did not answer" not in text


def test_each_name_has_its_own_cause():
    assert answer(pod({AV1: 1, "devic.es/stik": 1}), [gpu(), stick()])[0] == ["no-capability", "mistyped"]


def test_names_that_the_agent_withholds_are_not_blamed_on_the_config():
    skip = SkipView(
        resource=DRI, group=None, reason="sub-resources are withheld", remedy="mount pod-resources", names=(HEVC,)
    )
    check(answer(pod({HEVC: 1}), [gpu(skipped=(skip,))]), "not-exposed", "withheld", "ount pod-resources")
    of_another = msgspec.structs.replace(skip, names=(AV1,))
    check(answer(pod({HEVC: 1}), [gpu(skipped=(of_another,))]), "not-exposed", "Add VAProfileHEVCMain to `expose`")


def test_what_a_probe_says_of_a_device_goes_with_its_missing_capability():
    mine = SkipView(
        resource=DRI,
        group=0,
        reason="/dev/dri/renderD128: it cannot encode",
        remedy="load HuC",
        id="/dev/dri/renderD128",
    )
    other = SkipView(resource=DRI, group=0, reason="/dev/dri/renderD1280: excluded")
    result = answer(pod({AV1: 1}), [gpu(skipped=(mine, other))])
    check(result, "no-capability", "it cannot encode; load HuC")
    assert "excluded" not in result[1]


def test_what_the_nodes_list_counts_too():
    check(answer(pod({"other.io/stick": 1}), [stick()], nodes=(node("n0", {"other.io/stick": "1"}),)), "not-ours")
    check(answer(pod({STICK: 1}), [None, gpu()], nodes=(node("n0", {STICK: "0"}),)), "no-answer", "n0: timed out")
    check(answer(pod({STICK: 1}), [stick()], nodes=(node("n0", {STICK: "0"}),)), "starting", "does not show it yet")


def test_device_that_is_free_where_the_pod_may_not_run():
    nodes = node("n0", labels={"room": "attic"}), node("n1")
    result = answer(
        pod({STICK: 1}, nodeSelector={"room": "attic"}), [stick(claims=(holder("a"),)), stick()], nodes=nodes
    )
    check(result, "placement", "n1 has it free, but the pod's nodeSelector", "held by default/a")


def test_pod_that_selects_by_the_label_which_went_with_the_device():
    result = answer(pod({STICK: 1}, nodeSelector={STICK: "true"}), [stick(reason="it hangs")], nodes=(node("n0"),))
    check(result, "unhealthy", "it hangs")


def test_init_containers_and_sidecars_add_up_as_for_the_scheduler():
    def asking(amount, **more):
        return {"resources": {"limits": {DRI: amount}}, **more}

    assert pod({DRI: 1}, initContainers=[asking(2)]).limits == {DRI: 2}
    assert pod({DRI: 1}, initContainers=[asking(2, restartPolicy="Always")]).limits == {DRI: 3}
    assert pod({}, initContainers=[asking(1, restartPolicy="Always"), asking(3)]).limits == {DRI: 4}


def requiring(kind, key, operator, *values):
    terms = [{kind: [{"key": key, "operator": operator, "values": values}]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


@pytest.mark.parametrize(
    ("spec", "fits"),
    [
        ({"affinity": requiring("matchExpressions", "rack", "In", "4")}, True),
        ({"affinity": requiring("matchExpressions", "rack", "NotIn", "4")}, False),
        ({"affinity": requiring("matchExpressions", "room", "NotIn", "4")}, True),
        ({"affinity": requiring("matchExpressions", "room", "Exists")}, False),
        ({"affinity": requiring("matchExpressions", "room", "DoesNotExist")}, True),
        ({"affinity": requiring("matchExpressions", "rack", "Gt", "3")}, True),
        ({"affinity": requiring("matchExpressions", "room", "Lt", "3")}, False),
        ({"affinity": requiring("matchFields", "metadata.name", "In", "n1")}, False),
        ({"tolerations": []}, False),
        ({"tolerations": [{"key": "gpu", "value": "yes"}]}, True),
        ({"tolerations": [{"key": "gpu", "value": "no"}]}, False),
        ({"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}, False),
    ],
)
def test_placement(spec, fits):
    taints = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}, {"key": "slow", "effect": "PreferNoSchedule"}
    the_pod = pod({}, **{"tolerations": [{"key": "gpu", "operator": "Exists"}]} | spec)
    assert (obstacle(the_pod, node("n0", labels={"rack": "4"}, taints=taints)) is None) == fits


def refused(limits, message, **status):
    return pod(
        limits, {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message, **status}, nodeName="n0"
    )


@pytest.mark.parametrize(
    ("the_pod", "view", "expected"),
    [
        (refused({H264: 1}, NO_ID.format(H264)), gpu("a", "b"), ("no-slots-line", f"`{SLOTS}: 1`", "default/a")),
        (refused({H264: 1}, NO_ID.format(H264)), gpu(), ("no-slots-line", "probably")),
        (refused({H264: 1, SLOTS: 1}, NO_ID.format(H264)), gpu("a", "b"), ("no-slots-line", "Some holders")),
        (refused({H264: 1, SLOTS: 1}, NO_ID.format(H264)), gpu("a", "b", counted=2), ("full",)),
        (refused({H264: 1}, NO_ID.format(H264)), dead_gpu(), ("skipped", "init failed")),
        (refused({STICK: 1}, NO_ID.format(STICK)), stick(), ("refused", "It has now")),
        (refused({DRI: 2}, f"rpc error: {DRI}: maxPerContainer is 1"), gpu(), ("refused", "maxPerContainer is 1")),
        (refused({STICK: 1}, STOPPED), stick(), ("refused", "has been stopped")),
        (refused({DRI: 1, "x.io/y": 1}, NO_ID.format("x.io/y")), gpu(), ("not-ours", "x.io/y")),
        (
            refused({STICK: 1}, NO_ID.format(STICK), containerStatuses=[{"name": "main"}]),
            stick(claims=(holder("its-replacement"),)),
            ("restart", "--heal"),
        ),
    ],
)
def test_refused(the_pod, view, expected):
    check(answer(the_pod, [view]), *expected)


def placed(limits, phase, **state):
    return pod(limits, {"phase": phase, "containerStatuses": [{"name": "main", "state": state}]}, nodeName="n0")


GATE = "/var/lib/kubelet/device-plugins/device-agent/links/6c95ff98174238b7-gate"


@pytest.mark.parametrize(
    "message",
    [
        f'failed to generate spec: failed to mkdir "{GATE}/gate": mkdir {GATE}/gate: file exists',
        f'container create failed: error mounting "/sys/dev{GATE}/empty" to rootfs: no such file or directory',
        "failed to generate spec: lstat /sys/dev/char/189:3: no such file or directory",
    ],
)
def test_the_runtimes_message_for_a_closed_gate_or_a_broken_link(message):
    mine = (holder("app"),)
    stuck = placed({STICK: 1}, "Running", waiting={"reason": "CreateContainerError", "message": message})
    said = message, "only while the pod's own device is there"
    check(answer(stuck, [stick(claims=mine, present=False, reason="unplugged")]), "unhealthy", "Plug it in", *said)
    check(answer(stuck, [stick(claims=mine)]), "starting", "was away when", *said)
    for views in ([None], [None, stick()]):
        check(answer(stuck, views), "no-answer", "unplugged or replugged, and the agent on n0", *said)
    backing_off = placed({STICK: 1}, "Running", waiting={"reason": "CrashLoopBackOff", "message": "back-off 10s"})
    event = msgspec.convert({"reason": "Failed", "type": "Warning", "message": message}, Event)
    check(answer(backing_off, [None], events=(event,)), "no-answer", *said)


def test_pod_on_its_node():
    mine = (holder("app"),)
    stuck = placed({STICK: 1}, "Running", waiting={"reason": "CreateContainerError", "message": "no such file"})
    check(answer(stuck, [stick(claims=mine, present=False, reason="unplugged")]), "unhealthy", "Plug it in again")
    check(answer(stuck, [stick(claims=mine, present=False, awaited=True)]), "starting")
    check(answer(stuck, [stick(claims=mine)]), "unknown", "CreateContainerError on n0", "no such file")
    running = placed({STICK: 1}, "Running", running={"startedAt": "1970-01-01T00:01:40Z"})
    check(answer(running, [stick(claims=mine, renumbered=200.0)]), "replugged")
    check(answer(running, [stick(claims=(holder("app", outdated=True),))]), "replugged", "Delete the pod")
    check(answer(running, [stick(claims=(holder("app", astray="gone"),))]), "replugged", "Delete the pod")
    check(answer(running, [stick(claims=(holder("app", pod_uid="its-predecessor"),))]), "unknown", "It holds no device")
    check(answer(running, [stick(claims=mine, renumbered=50.0)]), "none", "It holds /dev/ttyUSB0")
    check(answer(placed({"devic.es/stik": 1}, "Running", running={}), [stick()]), "mistyped")


def classes(*titles, extended=""):
    return tuple(
        msgspec.convert({"metadata": {"name": each}, "spec": {"extendedResourceName": extended}}, DeviceClass)
        for each in titles
    )


def claiming(views, *titles, existing=("dri.devic.es", "dri-vaprofileh264high.devic.es"), **ask):
    asks = [{"deviceClassName": title, **ask} for title in titles]
    request = {"firstAvailable": asks} if len(asks) > 1 else {"exactly": asks[0]}
    claim = msgspec.convert(
        {"metadata": {"name": "app-x"}, "spec": {"devices": {"requests": [request]}}}, ResourceClaim
    )
    status = {
        "resourceClaimStatuses": [{"name": "it", "resourceClaimName": "app-x"}],
        "conditions": [{"type": "PodScheduled", "message": "1 cannot allocate all claims."}],
    }
    return answer(pod({}, status, resourceClaims=[{"name": "it"}]), views, claims=(claim,), classes=classes(*existing))


def test_claims():
    free, full = [gpu(api="dra")], [gpu("a", "b", api="dra")]
    h264, av1 = "dri-vaprofileh264high.devic.es", "dri-vaprofileav1profile0.devic.es"
    check(claiming(full, h264), "full", "default/a")
    check(claiming(free, "dri-vaprofileh264hihg.devic.es"), "mistyped", f"Did you mean {h264}?")
    check(claiming(free, av1, existing=[av1]), "no-capability")
    check(claiming(free, "dri-vaprofilehevcmain.devic.es"), "not-exposed", "`expose`")
    check(claiming(free, h264, existing=[]), "not-exposed", "no DeviceClass")
    check(claiming(free, h264, count=3), "too-many")
    check(claiming(free, h264, selectors=[{"cel": {}}]), "claim", "selectors")
    check(claiming(free, av1, h264), "unknown")
    assert claiming(full, av1, h264)[0] == ["no-capability", "full"]
    check(claiming(free, "dri-mine.devic.es", existing=["dri-mine.devic.es"]), "unknown")
    check(claiming([gpu()], h264), "claim", "device-plugin API")
    check(answer(pod({}, resourceClaims=[{"name": "it"}]), free), "claim", "ResourceClaimTemplate")
    check(answer(pod({}, resourceClaims=[{"name": "it", "resourceClaimName": "x"}]), free), "claim", "x does not exist")


def test_limits_under_dra_need_the_gate():
    check(answer(pod({DRI: 1}), [gpu(api="dra")], classes=classes("dri.devic.es")), "claim", "DRAExtendedResource")
    check(answer(pod({DRI: 1}), [gpu(api="dra")], classes=classes("dri.devic.es", extended=DRI)), "not-ours")


def test_claim_that_is_not_prepared():
    stuck = placed({DRI: 1}, "Pending", waiting={"reason": "ContainerCreating"})
    events = (Event("Warning", "FailedPrepareDynamicResources", f"{DRI}: maxPerContainer is 1"),)
    check(answer(stuck, [gpu(api="dra")], events=events), "refused", "maxPerContainer")
    check(answer(stuck, [None, gpu(api="dra")], events=events), "no-answer", "timed out")


def test_text_from_a_device_cannot_steer_the_terminal():
    assert "\\x1b[2J" in answer(pod({STICK: 1}), [stick(reason="\x1b[2J")])[1]


def test_claim_that_a_quota_refuses():
    events = (Event("Warning", "FailedResourceClaimCreation", "it is forbidden: exceeded quota: sticks"),)
    result = answer(pod({}, resourceClaims=[{"name": "it"}]), [gpu(api="dra")], events=events)
    check(result, "quota", "claim it cannot be made", "exceeded quota: sticks")


def at(path, mode="0660", gid=20, **more):
    return PathView(host_path=path, container_path=path, link=None, mode=mode, gid=gid, **more)


def user_pod(context, own=None, status=None, phase="Running", **spec):
    container = {"name": "main", "resources": {"limits": {STICK: 1}}, "securityContext": own or {}}
    # A container that has no device is never blamed.
    statuses = [{"name": name, "state": {"running": {}}} for name in ("main", "helper")]
    statuses[0] |= status or {}
    containers = [container, {"name": "helper", "securityContext": {"runAsUser": 5}}]
    status = {"phase": phase, "containerStatuses": statuses}
    return pod({}, status, nodeName="n0", containers=containers, securityContext=context, **spec)


def holding(*nodes, api="device-plugin", **fields):
    view = stick(claims=(holder("app"),), nodes=nodes or (at("/dev/ttyUSB0"),), **fields)
    return [msgspec.structs.replace(view, api=api)]


USER = {"runAsUser": 1000, "runAsGroup": 1000}
RENDER = at("/dev/dri/card0", gid=44), at("/dev/dri/renderD128", gid=104)


def reported(*groups):
    return {"user": {"linux": {"uid": 1000, "gid": 1000, "supplementalGroups": groups}}}


@pytest.mark.parametrize(
    ("the_pod", "views", "texts"),
    [
        (user_pod(USER), holding(), ("owner 0, group 20 and mode 0660", "user 1000", "add 20 to", "`portable: true`")),
        (user_pod(USER), holding(), ("device_ownership_from_security_context", "if the image puts")),
        (user_pod({"runAsUser": 0}, USER), holding(), ("user 1000",)),
        (user_pod({"runAsNonRoot": True}), holding(), ("the image's user",)),
        (user_pod({}, status=reported(7)), holding(), ("user 1000, in the groups 1000, 7",)),
        (user_pod(USER | {"fsGroup": 44}), holding(*RENDER), ("add 104 to",)),
        (user_pod(USER), holding(at("/dev/bus/usb/001/002", "0664", 0)), ("read but not written", "add 0 to")),
        (user_pod(USER | {"fsGroup": 20}), holding(at("/dev/hidraw0", "0600")), ("No group would help",)),
        (user_pod(USER), holding(api="dra", live=True), ("add 20 to",)),
        (user_pod(USER), holding(portable=True), ("Replace the pod",)),
        (user_pod({"runAsUser": 0}, hostUsers=False), holding(), ("hostUsers", 'MODE="0666"')),
        (user_pod(USER, status={"state": {"waiting": {"reason": "CrashLoopBackOff"}}}), holding(), ()),
        (user_pod(USER, status={"state": {"terminated": {"exitCode": 1}}}, phase="Failed"), [stick()], ("add 20",)),
    ],
)
def test_permission_denied(the_pod, views, texts):
    check(answer(the_pod, views), "permission", "The container main gets" if the_pod.spec.host_users else "", *texts)


@pytest.mark.parametrize(
    ("the_pod", "views"),
    [
        (user_pod(USER, {"runAsUser": 0}), holding()),
        (user_pod(USER, {"runAsGroup": 20}), holding()),
        (user_pod(USER | {"fsGroup": 20}), holding()),
        (user_pod(USER | {"supplementalGroups": [104]}), holding(*RENDER)),
        (user_pod(USER, status=reported(20)), holding()),
        (user_pod(USER), holding(at("/dev/fuse", "0666"))),
        (user_pod(USER), holding(at("/dev/ttyUSB0", "0600", uid=1000))),
        (user_pod(USER), holding(at("/dev/snd", "0755"), at("/etc/firmware", "0644"))),
        (user_pod(USER), holding(api="dra")),
        (user_pod(USER), [stick(claims=(holder("app", portable=True),), portable=True)]),
        (user_pod(USER, status={"state": {"terminated": {"exitCode": 1}}}, phase="Failed"), [stick(portable=True)]),
        (user_pod(USER, hostUsers=False), holding(at("/dev/fuse", "0666"))),
        (user_pod(USER, status={"state": {"waiting": {"reason": "ImagePullBackOff"}}}), holding()),
    ],
)
def test_permission_is_not_blamed(the_pod, views):
    causes, text = answer(the_pod, views)
    assert causes in (["none"], ["not-ours"], ["unknown"])
    assert "Permission" not in text


def test_what_cannot_be_known_of_the_user_is_said_and_no_more():
    check(answer(user_pod({}), holding()), "none", "is its image's, and unknown", "group 20", "Only if it gets")
    assert "does not hold" not in answer(user_pod({}, status=reported()), holding(live=True))[1]


TTY, RAW = at("/dev/ttyUSB0"), at("/dev/bus/usb/001/002")


@pytest.mark.parametrize(
    ("mine", "theirs", "cause"),
    [
        ({}, {}, "given-twice"),
        ({"slots": 5}, {}, "given-twice"),
        ({}, {"nodes": (at("/dev/serial/by-id/x", resolved="/dev/ttyUSB0"),)}, "given-twice"),
        ({}, {"nodes": (RAW,)}, "given-twice"),
        ({}, {"nodes": (RAW,), "attributes": {"port": "1-3"}}, "none"),
        ({}, {"nodes": (at("/dev/ttyUSB1"),)}, "none"),
        ({"nodes": (TTY, at("/dev/common"))}, {"nodes": (at("/dev/ttyUSB1"), at("/dev/common"))}, "none"),
        ({"slots": 5}, {"slots": 5}, "none"),
        ({}, {"claims": ()}, "none"),
        ({}, {"claims": (holder("app", "serial"),)}, "none"),
        ({}, {"present": False}, "none"),
    ],
)
def test_stick_that_two_resources_gave_out(mine, theirs, cause):
    common = {"attributes": {"port": "1-2"}}
    other = device("serial", **common | {"claims": (holder("printer", "serial"),)} | theirs)
    devices = device(**common | {"claims": (holder("app"),)} | mine), other
    view = NodeView(resources=(resource("stick"), resource("serial")), devices=devices)
    texts = ("also given to default/printer", "devic.es/serial offers it too") if cause != "none" else ()
    check(answer(user_pod({"runAsUser": 0}), [view]), cause, *texts)


QUOTA = 'pods "app-x" is forbidden: exceeded quota: sticks, requested: requests.devic.es/stick=1'
POLICY = "pods \"app-x\" is forbidden: ValidatingAdmissionPolicy 'no-sticks' denied request"


def controller(kind, uid="top", status=None, **spec):
    metadata = {"name": "app", "namespace": "home", "uid": uid}
    return msgspec.convert({"kind": kind, "metadata": metadata, "spec": spec, "status": status or {}}, Controller)


def tried(reason, second, message="", uid="top"):
    time = f"2026-01-01T00:00:{second:02}Z"
    event = {"reason": reason, "message": message, "involvedObject": {"uid": uid}, "lastTimestamp": time}
    return msgspec.convert(event, Event)


def of_controller(top, *events, children=(), pods=(), limits=None, view=None):
    reports = (Report("n0", "agent", view or stick()),)
    cases = tuple(Case(each, reports) for each in pods)
    workload = controllers.Workload(top, children, cases, Case(pod(limits or {STICK: 1}), reports), events)
    findings = controllers.diagnose(workload)
    return [each.cause for each in findings], controllers.render(workload, findings)


def failing(message):
    return {"conditions": [{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": message}]}


def test_controller_that_may_not_make_its_pod():
    refusal = tried("FailedCreate", 5, QUOTA)
    deployment, child = controller("Deployment", status=failing(QUOTA)), controller("ReplicaSet", "rs", failing(QUOTA))
    check(of_controller(deployment, children=(child,)), "quota", "Deployment home/app: no pods", QUOTA, "quota -n home")
    check(of_controller(controller("ReplicaSet", status=failing(POLICY))), "admission", "no-sticks")
    check(of_controller(controller("StatefulSet"), refusal, tried("SuccessfulCreate", 5)), "quota")
    check(of_controller(controller("DaemonSet", status={"desiredNumberScheduled": 1}), refusal), "quota")
    check(of_controller(controller("Job"), refusal), "quota")
    cron = controller("CronJob", status={"active": [{"name": "app-1"}]})
    check(of_controller(cron, refusal), "quota", "A Job cannot")
    check(
        of_controller(cron, tried("FailedCreate", 5, POLICY, "job"), children=(controller("Job", "job"),)), "admission"
    )
    assert of_controller(deployment, limits={"devic.es/stik": 1})[0] == ["quota", "mistyped"]


def test_restricted_device():
    command = "kubectl label namespace home access.devic.es/stick=true access.nvidia.com/gpu=true --overwrite"
    said = f"it is forbidden: ValidatingAdmissionPolicy 'a' with binding 'a' denied request: run: {command}"
    check(of_controller(controller("Deployment", status=failing(said))), "restricted", "A pod cannot", f"`{command}`")
    claiming, events = {"resourceClaims": [{"name": "it"}]}, (Event("Warning", "FailedResourceClaimCreation", said),)
    check(answer(pod({}, **claiming), [gpu(api="dra")], events=events), "restricted", "claim it cannot", f"`{command}`")
    unbound = {"conditions": [{"type": "PodScheduled", "status": "False", "message": said}]}
    check(answer(pod({}, unbound, **claiming), [gpu(api="dra")]), "restricted", "The scheduler cannot", f"`{command}`")


def test_refusal_that_is_over_is_not_blamed():
    refusal = tried("FailedCreate", 5, QUOTA)
    running = (user_pod({"runAsUser": 0}),)
    check(of_controller(controller("StatefulSet", replicas=0), refusal), "none", "wants no pod")
    held = stick(claims=(holder("app"),))
    check(of_controller(controller("StatefulSet", status={"replicas": 1}), refusal, pods=running, view=held), "none")
    check(of_controller(controller("Job", suspend=True), refusal), "none")
    check(
        of_controller(controller("Job", status={"conditions": [{"type": "Failed", "status": "True"}]}), refusal), "none"
    )
    check(of_controller(controller("CronJob"), refusal, tried("SuccessfulCreate", 6)), "none", "next run")
    check(of_controller(controller("Job"), tried("FailedCreate", 5, QUOTA, "other")), "unknown", "describe job -n home")


def test_what_a_controllers_pods_have_in_common_is_said_once():
    def named(the_pod, name):
        metadata = msgspec.structs.replace(the_pod.metadata, name=name, uid=name)
        return msgspec.structs.replace(the_pod, metadata=metadata)

    top, running, full = controller("Deployment"), user_pod({"runAsUser": 0}), stick(claims=(holder("app"),))
    waiting = [named(pod({STICK: 1}), name) for name in "ab"]
    causes, text = of_controller(top, pods=(running, *waiting), view=full)
    check((causes, text), "full", "2 Pending, 1 Running", "Pods:    a, b\n")
    assert text.count("held by") == 1
    check(of_controller(top, pods=waiting), "not-ours", "Pods:    a, b\n")
    shared = stick(claims=(holder("app"), holder("b", pod_uid="b")), slots=2)
    check(of_controller(top, pods=(running, named(running, "b")), view=shared), "none", "Pods:    app, b")
    over = controller("Deployment", status=failing(QUOTA))
    assert of_controller(over, pods=(running, *waiting), view=full)[0] == ["quota", "full"]
