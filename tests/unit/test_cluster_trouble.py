"""The API server's users, when threads run out, a file cannot be written, or an answer is odd."""

import asyncio
import json
import threading

import msgspec
import pytest

from agent.capacity import task as capacity
from agent.cluster.api import ApiError, connect
from agent.cluster.objects import Pod
from agent.cluster.watch import Watch
from agent.dra.allocation import ResourceClaim
from agent.dra.claims import Claims
from agent.events.outbox import _namespace_is_gone
from agent.events.task import Events
from agent.kubelet import checkpoint
from agent.ledger.feed import NodeFeed
from agent.ledger.ledger import Ledger
from agent.model.view import NodeView
from agent.runtime import threads
from agent.runtime.activity import Activity
from agent.runtime.backoff import Backoff
from agent.status.server import _bodies
from tests.support.pod_server import PodServer
from tests.support.sample_pods import pod


@pytest.fixture
def server(tmp_path):
    server = PodServer()
    server.config = server.kubeconfig(tmp_path / "kubeconfig")
    yield server
    server.close()


@pytest.fixture
def no_thread(monkeypatch):
    """The loop's first try to start a thread fails, as under a limit on processes."""
    start, refusals = threading.Thread.start, [RuntimeError("can't start new thread")]

    def limited(thread):
        if refusals and threading.current_thread() is threading.main_thread():
            raise refusals.pop()
        start(thread)

    monkeypatch.setattr(threads, "_idle", [])
    monkeypatch.setattr(threading.Thread, "start", limited)
    yield
    assert not refusals


async def beside(work, condition):
    """Runs endless `work` until the condition holds. Its failure is the test's."""
    async with asyncio.timeout(10), asyncio.TaskGroup() as tasks:
        task = tasks.create_task(work)
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        task.cancel()


def quiet_feed(activity):
    return NodeFeed(Ledger(), activity, NodeView(node="pi"))


def run_events(activity, state):
    feed = quiet_feed(activity)
    return Events(feed, feed.latest(), str(state)).run(api=None)


def follow_pods(server, on_change, on_error, condition):
    async def main():
        async with connect(str(server.config)) as api:
            watch = Watch(api, Pod, "/api/v1/pods", fieldSelector="spec.nodeName=pi")
            await beside(watch.follow(lambda: on_change(watch), on_error, Backoff(0.5, 15)), condition)

    asyncio.run(main())


def get_node(server, config):
    server.config.write_text(json.dumps(config))

    async def main():
        async with connect(str(server.config)) as api:
            return await api.request("GET", "/api/v1/nodes/pi")

    return asyncio.run(main())


def test_a_request_waits_for_a_thread_to_look_up_a_name(server, no_thread):
    config = json.loads(server.config.read_text())
    config["clusters"][0]["cluster"]["server"] = f"http://localhost:{server.server_port}"
    assert get_node(server, config)["metadata"]["name"] == "pi"


def test_no_thread_to_read_the_token_is_an_error_that_callers_retry(server, no_thread, tmp_path):
    config = json.loads(server.config.read_text())
    (tmp_path / "token").write_text("made-up")
    config["users"] = [{"name": "test", "user": {"tokenFile": "token"}}]
    config["contexts"][0]["context"]["user"] = "test"
    with pytest.raises(ApiError, match="no thread to read the token"):
        get_node(server, config)


def test_capacity_outlasts_a_lack_of_threads(no_thread, tmp_path):
    activity = Activity()
    activity.served = {"a/b": "a/b"}
    activity.note_list("a/b", 0, 0)
    (tmp_path / checkpoint.FILE).write_text('{"Data": {"PodDeviceEntries": []}, "Checksum": 0}')
    assert asyncio.run(capacity._taken_in(activity, str(tmp_path))) == {"a/b": (0, 0)}


def test_events_wait_for_a_thread(no_thread, tmp_path):
    work = run_events(Activity(), tmp_path)
    asyncio.run(beside(work, (tmp_path / "events.json").exists))


def test_metrics_wait_for_a_thread(no_thread):
    activity = Activity()
    _, body = _bodies(quiet_feed(activity), activity, int, None, False)["/metrics"]
    assert asyncio.run(body())


def test_claims_wait_for_a_thread(no_thread, tmp_path):
    claims = Claims(None, Ledger(), Activity(), "devic.es", "pi", str(tmp_path), str(tmp_path), files=None)
    assert asyncio.run(claims.sync()) == {}


def test_a_failed_write_of_the_events_file_is_tried_again(tmp_path):
    activity, folder = Activity(), tmp_path / "state"
    folder.touch()

    def is_written():
        if activity.warnings and folder.is_file():
            folder.unlink()
        return (folder / "events.json").exists() and not activity.warnings

    asyncio.run(beside(run_events(activity, folder), is_written))


def test_a_watched_pod_is_kept_without_its_bulk(server):
    large, seen = pod("a"), {}
    large["metadata"]["annotations"] = {"device-agent/heal": "false", "notes": "x" * 200_000}
    large["spec"]["containers"][0]["args"] = ["x" * 200_000]
    server.put(large)

    async def on_change(watch):
        seen.update(watch.items)
        if watch.current and "b" not in server.pods:
            server.put(large | {"metadata": large["metadata"] | {"name": "b", "uid": "uid-b"}})

    follow_pods(server, on_change, lambda error: None, lambda: len(seen) == 2)
    assert all(kept.hands_off and len(repr(kept)) < 5000 for kept in seen.values())


@pytest.mark.parametrize("bug", [ValueError, OSError, TimeoutError, msgspec.DecodeError])
def test_a_bug_in_the_reader_of_a_watch_does_not_pass_for_an_outage(server, bug):
    outages = []

    async def on_change(watch):
        if watch.current:
            raise bug("ours")

    with pytest.raises(ExceptionGroup) as raised:
        follow_pods(server, on_change, outages.append, lambda: outages)
    assert raised.group_contains(bug, match="ours")


def test_an_event_that_cannot_be_decoded_is_an_outage(server):
    outages = []

    async def on_change(watch):
        if watch.current:
            server.put(pod("a") | {"status": {"phase": 3}})

    follow_pods(server, on_change, outages.append, lambda: outages)
    assert "cannot reach the API server" in str(outages[0])


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"current-context": "gone"}, "the context 'gone' is missing"),
        ({"clusters": "secret"}, "Expected `array`, got `str` - at `$.clusters`"),
        ({"contexts": None}, "Expected `array`, got `null` - at `$.contexts`"),
    ],
)
def test_a_kubeconfig_of_the_wrong_shape_is_explained(server, edit, said):
    with pytest.raises(ApiError) as raised:
        get_node(server, json.loads(server.config.read_text()) | edit)
    assert str(raised.value) == f"cannot use the kubeconfig {server.config}: {said}"


@pytest.mark.parametrize("key", ["namespace", "name", "uid"])
def test_a_pod_that_is_not_fully_named_is_left_alone(key):
    made = pod("a")
    del made["metadata"][key]
    assert msgspec.convert(made, Pod).hands_off


@pytest.mark.parametrize("metadata", [{}, {"uid": "../x"}, {"uid": "a\n"}])
def test_a_claims_uid_must_do_as_a_files_name(metadata):
    with pytest.raises(msgspec.ValidationError, match="UID"):
        msgspec.convert({"metadata": metadata}, ResourceClaim)


@pytest.mark.parametrize(
    ("status", "details", "is_gone"),
    [
        (404, {"name": "home", "kind": "namespaces"}, True),
        (403, {"kind": "events", "causes": [{"reason": "NamespaceTerminating"}]}, True),
        (404, {"kind": "events"}, False),
        (403, None, False),
    ],
)
def test_a_namespace_is_gone_by_the_details_alone(server, status, details, is_gone):
    server.answer = lambda *_: (status, {"message": "a webhook is being terminated", "details": details})

    async def main():
        async with connect(str(server.config)) as api:
            await api.request("POST", "/api/v1/namespaces/home/events", {})

    with pytest.raises(ApiError) as refusal:
        asyncio.run(main())
    assert _namespace_is_gone(refusal.value) == is_gone
