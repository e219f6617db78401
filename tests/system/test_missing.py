"""A device that was lost while it was held stays told of after its holder has gone, and no longer than that lasts."""

import json

import pytest

from agent.commands.remote import status
from agent.commands.remote.report import Report, decode
from tests.support.missing import STICK, end_pod, hold_stick, plug, unplug
from tests.support.node import paths
from tests.support.waiting import until


def report(node, name):
    return Report(name, "agent", decode(node.get("/devices")[1].encode()))


@pytest.fixture
def stored(node):
    hold_stick(node)
    unplug(node)
    end_pod(node)
    until((node.state / "missing.json").exists)
    return node.state / "missing.json"


def test_status_has_it_through_a_restart_until_it_is_back_here_or_on_another_node(node, stored):
    node.kill()
    node.start(STICK)
    left = report(node, "pi")
    trouble = "it was unplugged while default/zigbee held it; plug it in again"
    row = f"pi devic.es/stick Sonoff (/dev/ttyUSB0, port 1-2) Missing - - {trouble}"
    assert row in " ".join(status.render([left], with_empty=False).split())
    plug(node, 3)
    until(lambda: not node.status()["missing"] and not stored.exists())
    assert "Missing" not in status.render([left, report(node, "nas")], with_empty=False)


def test_deleting_the_file_ends_it(node, stored):
    stored.unlink()
    until(lambda: not node.status()["missing"])
    assert "device_agent_device_missing{" not in node.get("/metrics")[1]


def test_it_ends_with_its_resource(node, stored):
    node.kill()
    node.start(paths("fuse", "/dev/fuse"))
    until(lambda: not node.status()["missing"] and not stored.exists())


def test_a_stick_that_is_pulled_after_its_pod_has_ended_is_not_missed(node):
    hold_stick(node, "--log-level=info")
    node.logs("device found")
    end_pod(node)
    node.unplug("1-2")
    node.logs("device lost")
    assert node.status()["missing"] == []


@pytest.mark.parametrize("text", ["", "[]", json.dumps({"version": 2, "missing": []})])
def test_a_file_that_cannot_be_read_counts_as_none(node, text):
    node.state.mkdir()
    (node.state / "missing.json").write_text(text)
    node.start(STICK)
    until(lambda: "missing.json" in node.log())
    assert node.status()["missing"] == []


@pytest.mark.slow
def test_a_file_that_cannot_be_written_is_a_warning_until_it_can(node):
    draft = node.state / "missing.json.new"
    draft.mkdir(parents=True)
    hold_stick(node)
    unplug(node)
    end_pod(node)
    until(lambda: "a restart forgets what is missing" in "".join(node.status()["warnings"]))
    draft.rmdir()
    until(lambda: (node.state / "missing.json").exists() and not node.status()["warnings"])
