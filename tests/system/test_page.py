"""The status page, in Chromium."""

import pytest

from agent.model.view import CordonView, HeldPathView, SkipView, WaitView
from tests.support.browser import emulate
from tests.support.missing import end_pod, hold_stick, unplug
from tests.support.node import matching, paths
from tests.support.page import MARKUP, PHONE
from tests.support.sample_views import device, holder, node_view, resource
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def small(node, page):
    node.gpu(128, "H264High:VLD")
    node.plug("1-1", "10c4:ea60", 4, 0, product=MARKUP)
    gpu = paths("dri", "/dev/dri/*", count=2, probes=["vaapi"])
    node.start(gpu, matching("stick", subsystem="tty"), "--preset=kvm", "--node-name=attic")
    node.offers(**{"dri-VAProfileH264High": 2})
    node.kubelet.admit("jellyfin", "devic.es/dri-VAProfileH264High")
    page.open(node)
    page.shows("Held by default/jellyfin")
    return node


def test_small_node(small, page):
    page.shows("1 of 2 in use", "VAProfileH264High", "/dev/kvm does not exist", "/dev/ttyUSB0, port 1-1")
    assert (page.text("h1"), page.browser.title) == ("attic", "attic · device-agent")
    assert page.find("h3", "img").text == MARKUP
    assert page.run("return [document.images.length, document.documentElement.scrollWidth]") == [0, PHONE[0]]
    assert page.run("return [...document.querySelectorAll('progress')].map(bar => bar.position)") == [0.5, 0]
    assert page.find(".skip code", "device-agent discover --suggest")
    assert "`" not in page.text()
    assert "Group" not in page.text()
    small.mknod("/dev/kvm")
    page.shows("100 of 100 free")

    def background(scheme):
        emulate(page.browser, *PHONE, scheme)
        return int(page.run("return getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])

    assert background("dark") < 64 < 192 < background("light")
    loaded = page.run("return performance.getEntriesByType('resource').map(each => each.name)")
    assert {url.split("/")[2] for url in loaded} == {small.address}


def test_pod_lines_have_the_counter_and_the_copy_button_resets(small, page):
    page.find(".name summary", "devic.es/dri").click()
    page.shows("resources:\n  limits:\n    devic.es/dri: 1\n    devic.es/dri.slots: 1")
    counter = page.find(".name:has(.chip)", "counter")
    counter.click()
    assert counter.text.startswith("devic.es/dri.slots")
    assert "gives no device" in counter.text
    assert "limits" not in counter.text
    button = page.find("button")
    page.run("arguments[0].addEventListener('click', (event) => { window.label = event.target.textContent })", button)
    button.click()
    assert page.run("return label") == "Copied"
    until(lambda: button.text == "Copy")


def test_silent_agent_is_announced_once_and_in_view(small, page):
    # The count of unoffered hardware comes last, and is announced too.
    until(lambda: "…" not in page.text("#summary"))
    page.run("""
        window.announced = []
        for (const region of document.querySelectorAll('[role=status], [role=alert]')) {
          const everything = {subtree: true, childList: true, characterData: true}
          new MutationObserver(() => announced.push(region.textContent)).observe(region, everything)
        }""")
    small.kill()
    page.shows("does not answer", " s ago", selector="#notice")
    first = page.text("#age")
    until(lambda: page.text("#age") != first)
    assert page.run("return announced") == ["The agent does not answer."]
    for end in (0, 10_000):
        place = "scrollTo(0, arguments[0]); return document.querySelector('#notice').getBoundingClientRect()"
        assert 0 < page.run(place, end)["top"] < PHONE[1]


def test_selection_focus_and_scroll_position_survive_changes(node, page):
    for number in range(6):
        node.mknod(f"/dev/other{number}")
    node.plug("1-2", "10c4:ea60", 4, 1, product="Zigbee Stick", serial="Z")
    others = [paths(f"{'az'[number % 2]}{number}", f"/dev/other{number}") for number in range(6)]
    node.start(*others, matching("stick", subsystem="tty"))
    node.offers(stick=1)
    (zigbee,) = node.kubelet.free("devic.es/stick")
    page.open(node)
    heading, focused = page.find("h3", "Zigbee Stick"), page.find(".name summary", "devic.es/stick")
    focused.click()
    page.run("arguments[0].scrollIntoView({block: 'center'})", heading)
    page.run("const text = arguments[0].firstChild; getSelection().setBaseAndExtent(text, 0, text, 6)", heading)
    order = page.cards()

    def reader_has():
        script = """return [getSelection().toString(), document.activeElement, document.activeElement.parentNode.open,
                            scrollY > 0, arguments[0].getBoundingClientRect().top]"""
        return page.run(script, heading)

    expected = ["Zigbee", focused, True, True, pytest.approx(reader_has()[-1], abs=1.5)]
    # Each change adds lines above the heading, or right below it.
    node.plug("1-1", "10c4:ea60", 5, 0, product="A Meter", serial="A")
    page.shows("A Meter")
    assert reader_has() == expected
    node.kubelet.admit("radio", "devic.es/stick", id=zigbee)
    page.shows("Held by default/radio")
    assert reader_has() == expected
    node.unplug("1-2")
    page.shows("1 missing", selector="#summary")
    assert reader_has() == expected
    assert page.cards() == ["Needs attention", *order]
    assert not page.find(".missing :is(.good, progress)")
    assert "Missing" in page.find(".missing", "Zigbee Stick").text


def test_large_node_is_short_and_has_its_trouble_on_top(small, page):
    parents = [f"gpu{number}" for number in range(20)]
    names = [resource(f"gpu0-codec{number}", "gpu0") for number in range(60)]
    devices = [device(name, f"/dev/{name}") for name in parents[:18]]
    devices += [device("gpu1", f"/dev/spare{number}") for number in range(30)]
    devices.append(device("gpu18", "/dev/hot", reason="it overheats"))
    devices.append(device("gpu19", "/dev/gone", present=False, reason="unplugged", claims=(holder("frigate"),)))
    page.answer_with(node_view(resources=(*map(resource, parents), *names), devices=tuple(devices)))
    until(lambda: page.tiles()["Devices"], equals="50 1 missing 1 unhealthy")
    page.filter(" ")
    assert page.run("return document.documentElement.scrollHeight") < 3 * PHONE[1]
    page.shows("it overheats", "held by default/frigate", selector="main > :first-child")

    page.filter("FRIGATE")
    assert page.cards() == ["Needs attention", "devic.es/gpu19"]
    page.filter("codec59")
    assert page.cards() == ["devic.es/gpu0"]
    page.shows("devic.es/gpu0-codec59", "1 of 61")
    page.filter("gpu1 spare29")
    page.shows("/dev/spare29", "1 of 31")
    page.filter("gpu0")
    page.shows("61 names")
    assert "codec" not in page.text()
    page.filter("no such thing")
    page.shows("Nothing fits")
    page.answer_with(node_view(resources=tuple(map(resource, parents)), devices=tuple(devices[:1])))
    until(lambda: page.tiles()["Devices"], equals="1")
    page.filter("")
    assert page.run("return [...document.querySelectorAll('.card[open] h2')].map(e => e.innerText)") == [
        "devic.es/gpu0"
    ]


def test_every_kind_of_trouble_is_shown(small, page):
    page.answer_with(
        node_view(
            resources=(resource("stick", waiting="reading 1-4"), resource("coral", registered=False)),
            devices=(device(present=False, awaited=True, claims=(holder("radio"),)),),
            skipped=(SkipView(resource="devic.es/coral", group=0, reason="none is here", remedy="load apex"),),
            warnings=("not reloaded: line 3 is wrong", "devic.es/stick: reading 1-4", "the disk is full"),
            config_error="line 3 is wrong",
            holders_known=False,
        )
    )
    page.shows("1 awaited", "1 with no device", "1 name not registered", selector="#summary")
    page.shows("reading 1-4", "line 3 is wrong", "Holders are unknown", "the disk is full", selector=".trouble")
    page.shows("Remedy: load apex", "Perhaps held by default/radio", "at least 1 of 1 free", "yet to see it")
    assert page.text().count("line 3 is wrong") == 1
    assert "missing" not in page.text().lower()


def test_a_cordon_shows_and_needs_no_attention(small, page):
    cordons = CordonView(key="here", name="Zigbee"), CordonView(key="away", name=MARKUP, serial="B", draining=True)
    devices = device(cordons=("here",), withheld="it is cordoned"), device(id="2", withheld="it is excluded")
    page.answer_with(node_view(resources=(resource("stick"),), devices=devices, cordons=cordons))
    page.shows(
        "1 cordoned", "its holders keep it", f"{MARKUP} serial B · being drained", "no free slot: it is excluded"
    )
    assert page.cards() == ["Cordoned", "devic.es/stick"]


def test_a_lost_device_needs_attention_after_its_pod_has_gone(node, page):
    hold_stick(node)
    unplug(node)
    end_pod(node)
    page.open(node)
    page.shows("Sonoff (/dev/ttyUSB0, port 1-2) is missing", "while default/zigbee held it", selector=".trouble")


def test_a_live_device_says_so_and_is_not_green_while_it_is_off(node, page):
    printer = {"name": "printer", "groups": [{"live": "all", "match": {"subsystem": "tty"}}]}
    node.start(printer)
    node.offers(printer=1)
    page.open(node)
    page.shows("Away", "live", "Nothing that fits is plugged in", selector=".device")
    assert not page.find("main .good")
    assert "driver" not in page.text()
    node.plug("1-1", "10c4:ea60", 4, 0)
    page.shows("Healthy", "live", "Plugged in now: /dev/ttyUSB0", selector=".device")


def test_a_held_stick_that_is_unplugged_and_comes_back_as_another_node(node, page):
    node.plug("1-1", "1cf1:0030", 4, 0, product="ConBee II", serial="A")
    node.plug("1-3", "2341:0043", 6, 3, product="Arduino Uno")
    node.start("--preset=zigbee", "--preset=zwave")
    node.offers(zigbee=1)
    node.kubelet.admit("radio", "devic.es/zigbee")
    page.open(node)
    page.shows("Held by default/radio")
    assert "1-3" not in page.text().partition("Plugged in, and not offered")[0]

    node.unplug("1-1")
    page.shows("is missing", "Remedy: plug it in again", selector=".trouble")
    assert "no known Zigbee stick" not in page.text()
    node.plug("1-1", "1cf1:0030", 5, 1, product="ConBee II", serial="A")
    page.shows("is replugged", "default/radio that started before then may have a dead", selector=".trouble")
    assert page.states() == ["Replugged"]
    assert not page.find(".device .good")


def test_only_what_is_known_is_said_of_a_holders_node(small, page):
    def stick(number, now, **fields):
        held = holder(f"pod{number}", paths=(HeldPathView(path="/link", numbers=now, first="188:0"),), **fields)
        return device(path=f"/dev/stick{number}", claims=(held,), renumbered=1e9)

    bounced, moved = stick(0, "188:0", first_until=1e9), stick(1, "188:1", first_until=1e9)
    forgotten, astray = stick(2, "188:0"), stick(3, "188:0", astray="gone")
    page.answer_with(node_view(resources=(resource("stick"),), devices=(bounced, moved, forgotten, astray)))
    until(page.states, equals=["Healthy", "Replugged", "Replugged", "Replugged"])
    assert page.text(".trouble").count("may have a dead") == 2
    page.shows("given to default/pod3 no longer leads", "delete the pod; a restart keeps", selector=".trouble")


def test_a_sick_gpu_has_one_line_a_remedy_and_one_folded_log(node, page):
    node.gpu(128, "H264High:VLD")
    node.start(paths("dri", "/dev/dri/*", probes=[{"name": "vaapi", "every": 1}], require=["vaapi"]))
    node.offers(dri=1)
    page.open(node)
    node.vainfo(128, script="seq -f 'libva info: step %g' 12; echo 'iHD init failed'; exit 3")
    node.gpu(129, script="echo 'libva error: no driver'; exit 3")
    for card in (".trouble", ".unhealthy"):
        page.shows("exited with status 3", "Remedy: the VA driver cannot start this GPU", selector=card)
    page.shows("fails on /dev/dri/renderD129", "Remedy: the agent's image has no VA driver", selector=".trouble")
    assert "libva" not in page.text()
    page.run("for (const each of document.querySelectorAll('details')) each.open = true")
    assert [page.text().count(line) for line in ("iHD init failed", "libva error")] == [1, 1]


def test_what_the_healer_waits_for_is_with_its_device(small, page):
    stick, why = device(present=False, reason="unplugged", claims=(holder("radio"),)), "no node has room"
    about = {"namespace": "default", "pod": "radio", "pod_uid": "1", "resource": stick.resource, "id": stick.id}
    waits, warning = (WaitView(**about, code="no-room", reason=why),), f"--heal leaves default/radio: {why}"
    page.answer_with(node_view(resources=(resource("stick"),), devices=(stick,), waits=waits, warnings=(warning,)))
    page.shows(warning, selector=".trouble")
    assert [page.text(part).count(why) for part in (".trouble", ".device")] == [1, 1]
    assert "Warning" not in page.text()


def test_the_filter_finds_a_pod_keeps_folds_and_outlasts_a_reload(small, page):
    crowd = tuple(holder(f"worker-{number}", "gpu", id=str(number)) for number in range(20))
    devices = device("gpu", "/dev/busy", slots=30, claims=crowd), device("gpu", "/dev/sick", reason="it overheats")
    page.answer_with(node_view(resources=(resource("gpu"), resource("stick")), devices=devices))
    page.shows("20 holders")
    page.find(".name summary", "devic.es/gpu").click()
    page.find(".card > summary", "devic.es/stick").click()

    page.filter("worker-13")
    page.shows("Held by default/worker-13", "1 of 20 holders", "devic.es/gpu: 1")
    assert page.text().count("Held by") == 1
    page.filter("healthy")
    assert (page.cards(), page.states()) == (["devic.es/gpu"], ["Healthy"])
    page.filter("unhealthy")
    assert page.states() == ["Unhealthy"]
    page.filter("stick")
    page.shows("Ask for")
    page.filter("")
    page.shows("devic.es/gpu: 1", "20 holders")
    assert (page.text().count("Held by"), page.text().count("Ask for")) == (0, 1)

    page.filter("jellyfin dri")
    page.browser.refresh()
    until(page.cards, equals=["devic.es/dri"])
    assert page.find("#filter").get_property("value") == "jellyfin dri"
