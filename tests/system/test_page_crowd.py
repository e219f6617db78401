"""The status page in Chromium, on a node with 30 pods."""

import pytest

from agent.model.view import MissingView
from agent.usage.view import DeviceKey, GpuUse, PodUse, Usage
from tests.support.browser import emulate
from tests.support.missing import STICK, hold_stick, unplug
from tests.support.page import MARKUP, PHONE
from tests.support.sample_views import device, holder, node_view, resource
from tests.support.waiting import until

pytestmark = pytest.mark.slow

GPU = DeviceKey(resource="devic.es/gpu", id="/dev/dri/renderD128")
LOADS = {"frigate": 0.09, "jellyfin": 0.6, "tdarr": 0.1} | {f"idle-{number}": 0.0 for number in range(27)}


def view_with(pods, *others, **fields):
    claims = tuple(holder(pod, "gpu", id=pod) for pod in pods)
    devices = device("gpu", GPU.id, slots=32, claims=claims), *others
    return node_view(resources=(resource("gpu"), resource("stick")), devices=devices, usage=True, **fields)


def usage_with(loads):
    """The pod `ollama` uses the GPU too, and holds no slot."""
    common = {"device": GPU, "namespace": "default", "processes": 1, "memory_bytes": 2**26, "busy_seconds": {}}
    pods = [PodUse(pod=pod, holds=True, load={"video": load}, **common) for pod, load in loads.items()]
    pods.append(PodUse(pod="ollama", holds=False, load={"video": 0.01, "compute": 0.2}, **common))
    unknown = dict.fromkeys(("memory_bytes", "memory_size_bytes", "celsius", "watts"))
    whole = {"load": {"video": 0.8}, "busy_seconds": {}, "asleep": False, **unknown}
    return Usage(gpus=(GpuUse(gpu="0000:03:00.0", name=MARKUP, devices=(GPU,), pods=tuple(pods), **whole),))


def bars(page):
    """The rows in view, each as its name and the length of its bar."""
    script = """return [...document.querySelectorAll('#load tbody tr')].filter(row => row.checkVisibility())
        .map(row => [row.cells[0].firstChild.textContent, row.querySelector('progress').value])"""
    return [(name.removeprefix("default/"), percent) for name, percent in page.run(script)]


@pytest.fixture
def crowd(node, page):
    node.plug("1-3", "10c4:8468", 5, product="IR transceiver")
    node.start("--preset=kvm", "--usage")
    page.open(node)
    page.shows("IR transceiver")
    page.answer_with(view_with(LOADS), usage_with(LOADS))
    page.shows("27 idle pods")


def test_gpu_use_is_a_table_by_load_that_the_filter_applies_to(crowd, page):
    whole = ("The whole GPU", 80)
    assert bars(page) == [whole, ("jellyfin", 60), ("ollama", 20), ("tdarr", 10), ("frigate", 9)]
    assert page.run("return document.images.length") == 0
    page.find(".idle summary").click()
    assert len(bars(page)) == 32

    page.filter("idle-26")
    assert bars(page) == [whole, ("idle-26", 0)]
    page.shows("leaves out 30 other pods")
    assert "80" not in page.find(".device", "idle-26").text
    page.filter("ollama")
    assert (bars(page), page.cards()) == ([whole, ("ollama", 20)], [f"Use of {MARKUP}"])
    page.shows("holds no slot")
    page.filter("stick")
    assert bars(page) == []


def test_gpu_use_stays_while_the_agent_is_away(crowd, page):
    before = bars(page)
    page.run("window.fetch = () => Promise.reject()")
    page.shows("does not answer")
    page.shows("out of date", selector="#load")
    assert bars(page) == before


def test_tiles_have_the_totals_whatever_the_filter(crowd, page):
    lost = device(present=False, reason="unplugged", claims=(holder("frigate"), holder("radio", id="2")))
    page.answer_with(view_with(LOADS, lost), usage_with(LOADS))
    page.filter("tdarr")
    totals = {"Needs attention": "1", "Devices": "2 1 missing", "Resources": "2", "Pods": "31 on 2 devices"}
    until(page.tiles, equals=totals | {"Not offered": "1 plugged in", "GPU load": "80%"})


def test_the_cards_have_their_columns_in_line(crowd, page):
    emulate(page.browser, 1200, 900)
    stick = device(name=f"{'A very long name ' * 9}(/dev/ttyUSB0)", claims=(holder("radio" * 30),))
    page.answer_with(view_with(LOADS, stick), usage_with(LOADS))
    page.shows("A very long name")
    script = "return [...document.querySelectorAll(arguments[0])].map(e => Math.round(e.getBoundingClientRect().left))"
    for column in (".state, .whole > :nth-child(2), .lines", ".slots", ".holders, .whole > :nth-child(3)"):
        first, *others = page.run(script, column)
        assert set(others) == {first}, column


def test_on_a_phone_each_control_takes_a_finger_and_nothing_is_too_wide(crowd, page):
    page.run("for (const fold of document.querySelectorAll('details')) fold.open = true")
    script = """return [...document.querySelectorAll('a, button, input, summary')].filter(e => e.checkVisibility())
        .map(e => [e.outerHTML, Math.min(e.offsetWidth, e.offsetHeight)])"""
    sizes = dict(page.run(script))
    assert len(sizes) > 12
    assert [control for control, size in sizes.items() if size < 44] == []
    assert page.run("return document.documentElement.scrollWidth") == PHONE[0]


def test_a_selection_outlasts_a_holders_end_and_a_new_order(crowd, page):
    def answer(loads, *pods):
        lost = device(
            name="Sonoff", present=False, reason="unplugged", claims=tuple(holder(pod, id=pod) for pod in pods)
        )
        page.answer_with(view_with(loads, lost), usage_with(loads))

    answer(LOADS, "a", "b", "c")
    page.shows("held by default/a, default/b, default/c")
    page.select(".trouble p", "devic.es/stick")
    answer(LOADS, "b", "c")
    page.shows("held by default/b, default/c")
    assert page.selection() == "devic.es/stick"

    page.select(".claim", "default/b")
    answer(LOADS, "c")
    page.shows("1 of 1 in use")
    assert (page.selection(), page.text("[data-gone] strong")) == ("default/b", "default/b")

    page.select("tr", "default/frigate")
    until(lambda: "default/b" not in page.text())
    answer(LOADS | {"frigate": 0.9}, "c")
    until(lambda: [name for name, _ in bars(page)[1:]], equals=["frigate", "jellyfin", "ollama", "tdarr"])
    assert page.selection() == "default/frigate"


def test_the_filter_finds_usb_ids(crowd, page):
    ids = {"vendor": "1a86", "product": "7523"}
    sick = device(name="USB Serial", reason="it is mute", attributes=ids)
    names = {"resource": "devic.es/stick", "id": "2", "name": "Printer", "path": "", "holder": "default/a"}
    gone = MissingView(**names, attributes=ids, since=0, others=())
    page.answer_with(view_with(LOADS, sick, missing=(gone,)), usage_with(LOADS))
    page.filter("1A86:7523")
    until(page.cards, equals=["Needs attention", "devic.es/stick"])
    page.shows("USB Serial is unhealthy", "Printer is missing")
    page.filter("10c4:8468")
    assert page.cards() == ["Plugged in, and not offered"]


def test_a_device_with_no_name_of_its_own_has_its_presets(node, page):
    node.plug("1-3", "1a6e:089a", 5)
    node.start("--preset=coral-usb")
    page.open(node)
    until(lambda: page.text(".device h3"), equals="Coral USB Accelerator")


def test_a_missing_device_needs_attention_through_a_restart(node, page):
    hold_stick(node)
    unplug(node)
    until(lambda: any('"lost": true' in file.read_text() for file in (node.state / "held").glob("*.json")))
    node.kill()
    node.start(STICK, "--boot-grace-seconds=600")
    page.open(node)
    page.shows("is missing", "/dev/ttyUSB0 was unplugged", "Remedy: plug it in again", selector=".trouble")


def test_equal_devices_that_are_not_offered_are_each_counted_and_found(node, page):
    for number in (3, 4):
        node.plug(f"1-{number}", "10c4:8468", number, product="IR transceiver")
    node.start("--preset=kvm")
    page.open(node)
    until(lambda: page.tiles()["Not offered"], equals="2 plugged in")
    page.filter("1-4")
    assert page.cards() == ["Plugged in, and not offered"]
