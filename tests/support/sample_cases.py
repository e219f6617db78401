"""Made-up pods, nodes and views for `why`, and its answer to them."""

import msgspec

from agent.cluster.objects import Node, Pod
from agent.commands.remote.report import Report
from agent.commands.remote.why.case import Case
from agent.commands.remote.why.diagnosis import diagnose, render
from agent.model.view import FailedProbeView, NodeView, ProbeView, SkipView
from tests.support.sample_views import device, holder, resource

DRI, SLOTS, STICK = "devic.es/dri", "devic.es/dri.slots", "devic.es/stick"
H264, HEVC, AV1 = (f"{DRI}-VAProfile{end}" for end in ("H264High", "HEVCMain", "AV1Profile0"))


def gpu(*holders, api="device-plugin", counted=0, probes=("vaapi", "pci"), **more):
    """A node with one GPU of two slots, which has H264 and HEVC, and exposes H264."""
    amounts = {"capacity": 2, "free": 2 - len(holders)}
    h264 = resource("dri-VAProfileH264High", "dri", needs=("VAProfileH264High",), **amounts)
    names = [resource("dri", probed=True, **amounts), h264]
    if api != "dra":
        names.append(resource("dri.slots", "dri", counter=True, capacity=2, free=2 - counted))
    card = device(
        "dri",
        "/dev/dri/renderD128",
        slots=2,
        capabilities=("VAProfileH264High", "VAProfileHEVCMain", "pci-8086"),
        probes=tuple(ProbeView(name=name, state="ok", error=None) for name in probes),
        claims=tuple(holder(name, "dri") for name in holders),
    )
    return NodeView(api=api, resources=tuple(names), devices=(card,), **more)


def no_gpu(reason="nothing matches /dev/dri/*", remedy="", pending=False, **more):
    empty = {"capacity": 0, "free": 0, "pending": pending}
    names = resource("dri", probed=True, **empty), resource("dri.slots", "dri", counter=True, **empty)
    return NodeView(resources=names, skipped=(SkipView(resource=DRI, group=0, reason=reason, remedy=remedy),), **more)


def dead_gpu():
    failure = FailedProbeView(resource=DRI, id="1", device="a GPU", probe="vaapi", error="init failed")
    return no_gpu("a GPU lacks vaapi: init failed", "load the firmware", failed_probes=(failure,))


def stick(registered=True, **fields):
    found = device(**fields)
    return NodeView(resources=(resource("stick", free=found.free, registered=registered),), devices=(found,))


def pod(limits, status=None, **spec):
    said = {"type": "PodScheduled", "status": "False", "message": "1 Insufficient cpu. preemption: no victims"}
    document = {
        "metadata": {"name": "app", "namespace": "default", "uid": "uid-app"},
        "spec": {"containers": [{"name": "main", "resources": {"limits": limits}}], **spec},
        "status": status or {"conditions": [said]},
    }
    return msgspec.convert(document, Pod)


def node(name, allocatable=None, labels=None, taints=()):
    metadata = {"name": name, "labels": labels or {}}
    return msgspec.convert(
        {"metadata": metadata, "spec": {"taints": taints}, "status": {"allocatable": allocatable or {}}}, Node
    )


def answer(the_pod, views, **more):
    """The causes, and the text. The views are those of n0, n1...; None is an agent that does not answer."""
    reports = tuple(Report(f"n{at}", "agent", view, None if view else "timed out") for at, view in enumerate(views))
    case = Case(the_pod, reports, **more)
    findings = diagnose(case)
    return [finding.cause for finding in findings], render(case, findings)


def check(result, cause, *texts):
    causes, text = result
    assert causes == [cause], text
    for words in texts:
        assert words in text, text
