"""The routes and metrics, on made-up views."""

import asyncio
import socket

import aiohttp
import pytest
from prometheus_client import ProcessCollector

from agent.model.view import FailedProbeView, NodeView
from agent.runtime.activity import Activity
from agent.status import metrics, server
from agent.status.access import Access
from agent.status.rounds import Rounds
from tests.support.metrics import samples
from tests.support.sample_views import FixedFeed, device, holder, resource


def test_pods_that_share_a_slot_are_two_holders_of_one():
    claims = (holder("a"), holder("b"), holder("b", container="second"), holder(None))
    text = metrics.render_view(NodeView(devices=(device(claims=claims, used=1),)))
    assert [labels["pod"] for labels, _ in samples(text, "device_agent_device_holder")] == ["a", "b"]
    assert [value for _, value in samples(text, "device_agent_device_claims")] == [1]


def test_trouble_is_counted_once():
    failure = FailedProbeView(resource="devic.es/dri", id="1", device="a GPU", probe="command", error="exit 1")
    view = NodeView(failed_probes=(failure, failure), config_error="line 3")
    text = metrics.render_view(view)
    labels = {"resource": "devic.es/dri", "id": "1", "probe": "command"}
    assert samples(text, "device_agent_probe_failing") == [(labels, 1)]
    assert samples(text, "device_agent_config_rejected") == [({}, 1)]
    activity = Activity()
    activity.healed["lost"] += 2
    text = metrics.render_counters(view, activity, dropped_lines=7)
    assert samples(text, "device_agent_healed_pods_total") == [({"cause": "lost"}, 2)]
    assert samples(text, "device_agent_log_lines_dropped_total") == [({}, 7)]


def test_any_text_survives_as_a_label():
    name = 'a "b"\\n\n} é'
    text = metrics.render_view(NodeView(devices=(device(attributes={"productName": name}),)))
    assert [labels["product_name"] for labels, _ in samples(text, "device_agent_device_info")] == [name]


def test_process_series_are_those_of_the_usual_client():
    text = metrics.render_counters(NodeView(), Activity(), 0)
    theirs = {each.name: each.value for family in ProcessCollector(registry=None).collect() for each in family.samples}
    ours = {name: value for name in theirs for _, value in samples(text, name)}
    assert ours == pytest.approx(theirs, rel=0.2, abs=1)
    assert ours["process_start_time_seconds"] == pytest.approx(theirs["process_start_time_seconds"], abs=1)


def test_clients_that_wait_together_share_a_body_that_was_begun_after_they_asked():
    async def scenario():
        begun, may_end, made = asyncio.Event(), asyncio.Event(), []

        async def make():
            made.append(b"%d" % len(made))
            begun.set()
            await may_end.wait()
            return made[-1]

        rounds = Rounds(make)
        first = asyncio.create_task(rounds.body())
        await begun.wait()
        later = asyncio.gather(*(rounds.body() for _ in range(40)))
        await asyncio.sleep(0)
        may_end.set()
        assert (await first, await later, await rounds.body()) == (b"0", [b"1"] * 40, b"2")

    asyncio.run(scenario())


def test_readiness_names_a_stuck_scan_and_depends_only_on_registration():
    async def scenario():
        activity = Activity()
        activity.served = {"devic.es/nas": "devic.es/nas"}
        feed = FixedFeed(NodeView(resources=(resource("nas", waiting="reading /mnt/nas"), resource("kvm"))))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            serving = asyncio.create_task(server.run(listener, feed, activity, int, None, None, Access()))

            async def readiness():
                async with aiohttp.request("GET", f"http://127.0.0.1:{listener.getsockname()[1]}/readyz") as response:
                    return response.status, (await response.text()).splitlines()

            stuck = "stuck: devic.es/nas: reading /mnt/nas"
            assert await readiness() == (503, ["not registered: devic.es/nas", stuck])
            activity.registered.add("devic.es/nas")
            assert await readiness() == (200, ["ok", stuck])
            serving.cancel()
            await asyncio.wait([serving])

    asyncio.run(scenario())
