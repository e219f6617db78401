"""`status` goes by an agent's codes, and never by its words."""

import pytest

from agent.commands.remote.report import Report
from agent.commands.remote.status import render
from agent.matching.inventory import compose
from agent.matching.matching import Found
from agent.model.device import Device, ProbeResult
from agent.model.spec import Probe, Resource
from agent.model.view import FailedProbeView, SkipView
from tests.support.sample_views import device, node_view, resource

DRI = "devic.es/dri"
SICK = device("dri", "/dev/sick", reason="no longer has vaapi: it hangs")


def troubled(has_codes):
    code = "require" if has_codes else ""
    return node_view(
        resources=(resource("dri", waiting="waiting for /mnt"),),
        devices=(SICK,),
        skipped=(SkipView(resource=DRI, group=0, reason="lacks vaapi: init failed", id="dead", code=code),),
        failed_probes=(
            FailedProbeView(resource=DRI, id=SICK.id, device="a", probe="vaapi", error="it hangs", in_reason=has_codes),
            FailedProbeView(resource=DRI, id="dead", device="b", probe="vaapi", error="init failed"),
        ),
        warnings=("not reloaded: a typo", f"{DRI}: waiting for /mnt"),
        config_error="a typo",
    )


@pytest.mark.parametrize("text", ["it hangs", "init failed", "a typo", "waiting for /mnt"])
def test_a_trouble_is_said_once(text):
    assert render([Report("pi", "agent", troubled(True))], with_empty=True).count(text) == 1


@pytest.mark.parametrize("text", ["it hangs", "init failed"])
def test_only_the_codes_keep_a_trouble_from_being_said_twice(text):
    assert render([Report("pi", "agent", troubled(False))], with_empty=True).count(text) == 2


def test_a_device_that_require_leaves_out_has_its_code():
    failed = ProbeResult("vaapi", "failed", error="init failed", repeated=True)
    dead = Device(seed="dead", slots=1, group=0, nodes=(), probes=(failed,))
    found = Found(
        resource=Resource(name=DRI, probes=(Probe(name="vaapi"),), require=("vaapi",)), devices=(dead,), skipped=()
    )
    (family,) = compose([found], no_sub_resources=None, nvml_pending=False, limit=10)
    assert [(skip.id, skip.code) for skip in family.skipped] == [(dead.key, "require")]
    assert family.devices[0].fault_code == "require"
