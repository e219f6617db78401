"""`status` goes by an agent's codes, and reads them from the words of an agent that has none."""

import msgspec
import pytest
from msgspec.structs import replace

from agent.commands.remote.report import Report, decode
from agent.commands.remote.status import render
from agent.matching.inventory import compose
from agent.matching.matching import Found
from agent.model.device import Device, ProbeResult
from agent.model.spec import Probe, Resource
from agent.model.view import FailedProbeView, NodeView, SkipView
from tests.support.sample_views import device, resource

DRI = "devic.es/dri"
SICK = device("dri", "/dev/sick", reason="no longer has vaapi: it hangs")
OLDER = NodeView(
    version="0.1.0",
    resources=(resource("dri", waiting="waiting for /mnt"),),
    devices=(SICK,),
    skipped=(
        SkipView(resource=DRI, group=0, reason="/dev/sick: it cannot encode"),
        SkipView(resource=DRI, group=0, reason="/dev/dead: lacks the required vaapi: init failed"),
    ),
    failed_probes=(
        FailedProbeView(resource=DRI, id=SICK.id, device="sick", probe="vaapi", error="it hangs"),
        FailedProbeView(resource=DRI, id="dead", device="dead", probe="vaapi", error="init failed"),
    ),
    warnings=("not reloaded: a typo", f"{DRI}: waiting for /mnt"),
    config_error="a typo",
)


def test_an_older_agents_codes_are_read_from_its_words():
    view = decode(msgspec.json.encode(OLDER))
    assert view.warns_of == ("config", DRI)
    assert [(skip.id, skip.code) for skip in view.skipped] == [(SICK.id, ""), ("dead", "require")]
    assert [each.in_reason for each in view.failed_probes] == [True, False]


@pytest.mark.parametrize("text", ["it hangs", "init failed", "a typo", "waiting for /mnt"])
def test_only_the_codes_keep_a_trouble_from_being_said_twice(text):
    assert render([Report("pi", "agent", OLDER)], with_empty=True).count(text) == 1
    assert render([Report("pi", "agent", replace(OLDER, warns_of=()))], with_empty=True).count(text) == 2


def test_a_device_that_require_leaves_out_has_its_code():
    failed = ProbeResult("vaapi", "failed", error="init failed", repeated=True)
    dead = Device(seed="dead", slots=1, group=0, nodes=(), probes=(failed,))
    found = Found(
        resource=Resource(name=DRI, probes=(Probe(name="vaapi"),), require=("vaapi",)), devices=(dead,), skipped=()
    )
    (family,) = compose([found], no_sub_resources=None, nvml_pending=False, limit=10)
    assert [(skip.id, skip.code) for skip in family.skipped] == [(dead.key, "require")]
    assert family.devices[0].fault_code == "require"
