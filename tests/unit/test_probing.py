"""The probes' declarations, turns and history, and what they make of an answer."""

import asyncio
import threading
from contextlib import AsyncExitStack

import pytest

from agent.model.device import Device, Node, ProbeResult
from agent.model.facts import Entry, Facts
from agent.model.gpu_memory import steps_reached
from agent.model.spec import BUILT_IN_PROBES, Probe
from agent.probes import Active, Passive, declaration_of, vaapi
from agent.probes.blocking import alone
from agent.probes.history import History
from agent.probes.process import output_of
from agent.probes.runner import Prober, results_for
from agent.probes.turns import Turns
from agent.runtime.activity import Activity
from agent.runtime.blocking import NoRoomError
from agent.runtime.wake import Wake, within

FAILED = ProbeResult("p", "failed", error="no")


def ok(*capabilities, **more):
    return ProbeResult("p", "ok", frozenset(capabilities), **more)


def test_every_probe_declares_itself_and_only_vaapi_repeats():
    specs = [Probe(name=name) for name in BUILT_IN_PROBES] + [Probe(command=("true",))]
    declared = {spec.name: declaration_of(spec) for spec in specs}
    assert {type(each) for each in declared.values()} == {Active, Passive}
    assert {name: each.every for name, each in declared.items() if getattr(each, "every", 0)} == {"vaapi": 600}


@pytest.mark.parametrize(("short", "lost"), [(FAILED, {"a", "b"}), (ok("a"), {"b"})])
def test_only_the_second_shortfall_in_a_row_counts(short, lost):
    history = History(600)
    for run, pause in [(ok("a", "b"), 600), (short, 1), (ok("a", "b"), 600), (short, 1)]:
        assert (history.add(run), history.result) == (pause, ok("a", "b"))
    assert [history.add(short) for _ in range(7)] == [2, 4, 8, 16, 32, 45, 45]
    assert (history.result.error, history.result.lost, history.result.repeated) == (short.error, lost, True)
    assert (history.add(ok("a", "b", "c")), history.result) == (600, ok("a", "b", "c"))


def test_probe_that_never_worked_shows_at_once_and_slows_down():
    history = History(0)
    assert (history.add(FAILED), history.result) == (1, FAILED)
    assert [history.add(FAILED) for _ in range(11)][-1] == 600
    assert (history.result.repeated, history.result.lost) == (True, set())
    history.hurry()
    assert history.add(FAILED) == 1
    assert (history.add(ok()), history.result) == (None, ok())


def test_retries_are_never_rarer_than_the_repeats():
    history = History(3)
    assert [history.add(FAILED) for _ in range(4)] == [1, 2, 3, 3]


def test_runs_that_could_not_start_are_not_held_against_the_device():
    history = History(0)
    history.add(ok("a"))
    assert [history.add_unstarted(FAILED) for _ in range(3)] == [1, 2, 4]
    history.add(FAILED)
    assert history.result == ok("a")


def test_turns_are_per_resource_and_a_node_has_one_probe_at_a_time():
    async def scenario():
        turns, running = Turns(), set()

        async def probe(name, owners, node):
            async with turns.take(owners, frozenset([node])):
                running.add(name)
                try:
                    await asyncio.Event().wait()
                finally:
                    running.remove(name)

        async def settled():
            for _ in range(5):
                await asyncio.sleep(0)
            return running

        wanted = [(f"a{n}", "a", str(n)) for n in range(6)] + [("b0", "b", "0"), ("b5", "b", "5"), ("both", "ab", "9")]
        tasks = {each[0]: asyncio.create_task(probe(*each)) for each in wanted}
        assert await settled() == {"a0", "a1", "a2", "a3", "b5", "both"}
        for name in ("a4", "a0"):
            tasks[name].cancel()
        assert await settled() == {"a1", "a2", "a3", "b0", "b5", "both"}
        tasks["b5"].cancel()
        assert await settled() == {"a1", "a2", "a3", "a5", "b0", "both"}

    asyncio.run(scenario())


def test_stuck_work_gets_no_second_thread_and_the_next_follows_it():
    async def scenario():
        release, calls = threading.Event(), []

        def work():
            calls.append(release.wait())

        async with AsyncExitStack() as stack:
            stack.callback(release.set)
            for _ in range(3):
                assert not await within(0.01, alone("key", "work", work))
        await alone("key", "work", work)
        return calls

    assert asyncio.run(scenario()) == [True, True]


@pytest.mark.parametrize(
    ("call", "error"), [("threading.Thread.start", RuntimeError()), ("subprocess.Popen", BlockingIOError(11, "again"))]
)
def test_no_thread_or_no_fork_fails_that_run_only(monkeypatch, call, error):
    def refuse(*args, **options):
        raise error

    with monkeypatch.context() as patch, pytest.raises(NoRoomError, match="out of processes"):
        patch.setattr(call, refuse)
        patch.setattr("agent.runtime.threads._idle", [])
        asyncio.run(output_of(["echo", "a"]))
    assert asyncio.run(output_of(["echo", "a"])) == "a\n"


def test_a_capability_that_gives_way_to_a_better_one_is_not_lost():
    history = History(600)
    history.add(ok("encode-cqp"))
    assert (history.add(ok("encode"), frozenset({"encode-cqp"})), history.result) == (600, ok("encode"))


def attributes(pair, *rate_controls):
    lines = [pair, "    VAConfigAttribRTFormat : VA_RT_FORMAT_YUV420"]
    if rate_controls:
        lines.append("    VAConfigAttribRateControl : " + "\n        ".join(f"VA_RC_{name}" for name in rate_controls))
    return "\n".join(lines) + "\n\n"


FULL, LOW_POWER = "VAProfileH264High/VAEntrypointEncSlice", "VAProfileH264High/VAEntrypointEncSliceLP"


@pytest.mark.parametrize(
    ("output", "use"),
    [
        (attributes(LOW_POWER, "CQP"), "encode-cqp"),
        (attributes(LOW_POWER, "CQP", "QVBR", "VBR_CONSTRAINED"), "encode-cqp"),
        (attributes(LOW_POWER, "CQP", "CBR"), "encode"),
        (attributes(FULL, "VBR") + attributes(LOW_POWER, "CQP"), "encode"),
        (attributes(LOW_POWER, "CQP") + attributes("VAProfileH264High/VAEntrypointFEI", "CBR"), "encode-cqp"),
        (attributes(LOW_POWER, "CQP") + attributes("<unknown profile>/VAEntrypointEncSlice", "CBR"), "encode-cqp"),
        (attributes(LOW_POWER), "encode"),
        (attributes("VAProfileJPEGBaseline/VAEntrypointEncPicture", "NONE"), "encode"),
    ],
)
def test_encoder_needs_a_bitrate_control_on_some_entry_point(output, use):
    assert {name.partition("-")[2] for name in vaapi.parse(output)} == {"", use}


@pytest.mark.parametrize(("mib", "top"), [(2048, None), (11264, 10), (15360, 16), (23034, 24), (81559, 80)])
def test_memory_ladder_allows_for_what_a_card_reserves(mib, top):
    assert max((int(name[4:-3]) for name in steps_reached(mib << 20)), default=None) == top


def test_again_runs_the_chosen_devices_at_once(tmp_path):
    runs = tmp_path / "runs"
    spec = Probe(command=("sh", "-c", f"echo $DEVICE_PATH >>{runs}; seq $(grep -c $DEVICE_PATH {runs})"))
    jobs = {}
    for path in ("/a", "/b"):
        device = Device(seed=path, slots=1, group=0, nodes=(Node(Entry(path, path, "char"), path),))
        results_for((spec,), device, Facts(), {}, jobs)

    async def scenario():
        async def reports(*counts):
            while [len(prober.done.get(job, FAILED).capabilities) for job in jobs] != list(counts):
                assert await changed.next(20)

        async with asyncio.TaskGroup() as tasks:
            changed = Wake()
            prober = Prober(tasks, "/", Activity(), changed.set)
            prober.want_by_resource({"it": jobs})
            await reports(1, 1)
            prober.again(lambda device: device.seed == "/b")
            await reports(1, 2)
            prober.again()
            await reports(2, 3)
            prober.want_by_resource({})

    asyncio.run(scenario())
    assert sorted(runs.read_text().split()) == ["/a", "/a", "/b", "/b", "/b"]
