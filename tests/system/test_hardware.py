"""/hardware, its section of the page, and `suggest`."""

import json

import pytest
import yaml

from agent.discovery.hardware.look import look
from agent.discovery.reads import TimedReads
from agent.host.root import HostRoot
from tests.support.edits import Config
from tests.support.host import USB_BUS
from tests.support.node import matching
from tests.support.page import MARKUP
from tests.support.presets import by_resource
from tests.support.waiting import until

SONOFF = {"product": "Sonoff Zigbee 3.0 USB Dongle Plus", "serial": "AAAA01"}


def listing(node):
    return json.loads(node.get("/hardware")[1])


def by_nodes(node):
    return {" ".join(path[5:] for path in item["nodes"]): item for item in listing(node)["hardware"]}


def board(node, name, subsystem, path, **attributes):
    node.child(node.sysfs(f"/sys/devices/platform/soc/{name}", "bus/platform"), subsystem, path, **attributes)


def fill(node):
    """With something of each kind."""
    node.root_hub(USB_BUS.removesuffix("/usb1"), 1)
    stick = node.plug("1-1", "10c4:ea60", 2, 0, **SONOFF)
    node.sysfs(f"{stick}/gpiochip3", "bus/gpio", "gpiochip3")
    node.plug("1-2", "10c4:ea60", 3, 1, product="CP2102")
    node.child(node.plug("1-3", "1050:0406", 4, driver="usbhid", product="Key"), "hidraw", "hidraw0")
    keyboard = node.plug("1-4", "413c:2113", 5, driver="usbhid", product="Keyboard")
    node.child(keyboard, "hidraw", "hidraw1")
    node.child(keyboard, "input", "input/event4")
    disk = node.child(node.plug("1-5", "0781:5581", 6, driver="usb-storage", serial="D1"), "block", "sda")
    node.sysfs(f"{disk}/sda1", "class/block", "sda1")
    node.sysfs(f"{node.plug('1-6', '0bda:8153', 7, driver='r8152', product='LAN')}/net/eth1", "class/net", type=1)
    node.sysfs(f"{node.plug('1-9', '1d50:606f', 10, driver='gs_usb')}/net/can0", "class/net", type=280)
    node.sysfs(f"{node.plug('1-10', '8087:0029', 11, driver='btusb')}/bluetooth/hci0", "class/bluetooth")
    node.sysfs(f"{node.pci('0000:07:00.0', '8086:125c', 'igc')}/net/eth0", "class/net", type=1)
    node.child("/sys/devices/virtual", "misc", "vfio/vfio")
    node.child("/sys/devices/virtual", "vfio", "vfio/27")
    for address, ids in (("0000:41:00.0", "10de:1eb8"), ("0000:41:00.1", "10de:10f8")):
        node.link(f"/sys/kernel/iommu_groups/27/devices/{address}", node.pci(address, ids, "vfio-pci"))
    node.plug("1-7", "05e3:0610", 8, driver="hub")
    node.plug("1-8", "18d1:9302", 9)
    for number in range(2):
        node.child(node.pci(f"0000:0{number + 1}:00.0", "1f9d:1100"), "metis", f"metis{number}")
    gpu = node.pci("0000:00:02.0", "8086:4692", "i915")
    node.drm(gpu, 0)
    node.child(gpu, "i2c-dev", "i2c-4")
    node.vainfo(128, "H264High:VLD")
    board(node, "uart", "tty", "ttyAMA0")
    board(node, "console", "tty", "ttyS0", type=4)
    board(node, "nothing", "tty", "ttyS1", type=0)
    board(node, "i2c", "i2c-dev", "i2c-1")
    board(node, "spi", "spidev", "spidev0.0")
    board(node, "dog", "watchdog", "watchdog0")
    node.child(node.pci("0000:00:1f.0", "8086:2918", "lpc_ich"), "misc", "watchdog")
    node.at("/sys/class/tty/console/active").write_text("tty0 ttyS0\n")
    for subsystem, name in (("mem", "kmsg"), ("tty", "tty1"), ("block", "loop0"), ("misc", "uinput")):
        node.child("/sys/devices/virtual", subsystem, name)


SAFE = {
    "cp2102": ["ttyUSB1"],
    "key": ["bus/usb/001/004", "hidraw0"],
    "coral-usb": ["bus/usb/001/009"],
    "metis-1f9d-1100": ["metis0", "metis1"],
    "dri": ["dri/card0", "dri/renderD128"],
    "ttyama0": ["ttyAMA0"],
    "i2c-1": ["i2c-1"],
    "spidev0-0": ["spidev0.0"],
    "zigbee": ["ttyUSB0"],
    "can": ["class/net/can0"],
    "vfio-10de-1eb8": ["vfio/27"],
}
RISKY = {"bus/usb/001/005 hidraw1 input/event4", "sda sda1", "ttyS0", "uinput", "class/bluetooth/hci0"}


def test_every_kind_is_listed_with_an_entry_that_offers_just_it(node):
    fill(node)
    config = Config(node)
    config.start({"preset": "zigbee"})
    node.offers(zigbee=1)
    items = by_nodes(node)
    assert (items["ttyUSB0"]["resources"], items["ttyUSB0"]["suggestion"]) == (["devic.es/zigbee"], None)
    assert {key for key, item in items.items() if item["risk"]} == RISKY
    assert all(yaml.safe_load(items[key]["lines"]) is None for key in RISKY)
    safe = [item for item in items.values() if item["suggestion"] and not item["risk"]]
    assert all(yaml.safe_load(item["lines"]) == [item["suggestion"]] for item in safe)
    assert items["bus/usb/001/009"]["suggestion"] == {"preset": "coral-usb"}
    entries = {item["lines"]: item["suggestion"] for item in items.values() if item["suggestion"]}
    config.write({"preset": "zigbee"}, *entries.values())
    until(lambda: len(by_resource(node.status())) == len(SAFE) + len(RISKY))
    offered = by_resource(node.status())
    assert {name: offered.pop(name) for name in SAFE} == SAFE
    assert set(map(" ".join, offered.values())) == RISKY
    assert node.status()["warnings"] == []
    assert all(len(item["resources"]) == 1 for item in by_nodes(node).values())


def test_discover_suggests_the_same_with_the_risky_commented_out(node):
    fill(node)
    text = node.run("discover", "--suggest").stdout
    (node.dir / "suggested.yaml").write_text(text)
    assert by_resource(node.discover("--config", node.dir / "suggested.yaml")) == SAFE
    assert text.count("# Risk: ") == len(RISKY)


def test_no_suggestion_takes_what_is_offered_or_a_name_that_is_in_use(node):
    for number in range(3):
        node.plug(f"1-{number + 1}", "0bda:2838", number + 2)
        node.plug(f"1-{number + 4}", "1a86:7523", number + 5, number, product="Meter")
    meter = matching("meter", subsystem="tty", port="1-[45]") | {"exclude": {"port": "1-5"}}
    mine = [matching("radio", subsystem="usb", port="1-1"), meter]
    node.start(*mine)
    node.offers(meter=1, radio=1)
    items = by_nodes(node)
    assert "excludes" in items["ttyUSB1"]["risk"]
    status = node.discover(
        *mine, items["bus/usb/001/003 bus/usb/001/004"]["suggestion"], items["ttyUSB2"]["suggestion"]
    )
    assert by_resource(status) == {
        "radio": ["bus/usb/001/002"],
        "rtl-sdr": ["bus/usb/001/003", "bus/usb/001/004"],
        "meter": ["ttyUSB0"],
        "meter.3": ["ttyUSB2"],
    }


def test_a_request_runs_no_probe(node):
    node.drm(node.pci("0000:00:02.0", "8086:4692", "i915"), 0)
    node.program("vainfo", f"touch {node.dir}/probed")
    node.start("--preset=fuse")
    assert [item["suggestion"] for item in listing(node)["hardware"]] == [{"preset": "dri"}]
    assert not (node.dir / "probed").exists()
    assert node.get("/hardware", "POST")[0] == 405


def test_a_mute_device_holds_up_no_answer(node, stall):
    node.plug("1-1", "10c4:ea60", 2, 0, **SONOFF)
    node.plug("1-2", "0403:6001", 3, 1, product="Cable")
    stall.on(f"{USB_BUS}/1-1/serial")
    node.start("--preset=fuse", env=stall.env)
    answer = listing(node)
    assert not answer["complete"]
    assert [bool(item["risk"]) for item in answer["hardware"]] == [True, False]
    stall.on()
    until(lambda: by_nodes(node)["ttyUSB0"]["suggestion"] == {"preset": "zigbee"})


def test_suggest_gives_one_list_and_keeps_an_entry_off_nodes_where_it_would_take_more(node, cluster):
    node.plug("1-1", "10c4:ea60", 2, 0, **SONOFF)
    node.plug("1-2", "1a86:7523", 3, 1, product="Meter")
    node.plug("1-3", "1209:0002", 4, product="UPS")
    board(node, "uart", "tty", "ttyAMA0")
    node.start("--preset=fuse")
    attic = listing(node)
    node.kill()
    node.start(matching("printer", subsystem="tty", vendor="1a86"), matching("ups", subsystem="tty", driver="none"))
    node.offers(printer=1)
    cluster.has({"attic": attic, "cellar": f"http://{node.address}/hardware"})
    assert suggested_entries(cluster.run("suggest")) == [
        matching_ids("ups.2", "usb", "1209", "0002") | {"live": True},
        {"preset": "zigbee"},
        matching_ids("meter", "tty", "1a86", "7523") | {"nodes": {"names": ["attic"]}},
        {"name": "ttyama0", "groups": [{"paths": [{"path": "/dev/ttyAMA0"}]}], "nodes": {"names": ["attic", "cellar"]}},
    ]
    assert "/proxy/hardware$" in " ".join(cluster.calls()[-1][1:])
    cluster.has({"attic": attic, "old": {"code": 404}})
    text = cluster.run("suggest")
    assert "# Not known: old: agents/old does not answer: HTTP 404" in text
    assert all(each["nodes"] == {"names": ["attic"]} for each in suggested_entries(text))
    cluster.has({"old": {"code": 404}})
    assert "no agent has listed its hardware" in cluster.run("suggest", code=1)


def suggested_entries(text):
    ((key, part),) = yaml.safe_load(text).items()
    assert key.startswith("config-")
    return part["devices"]


def matching_ids(name, subsystem, vendor, product):
    return {"name": name, "groups": [{"match": {"subsystem": subsystem, "vendor": vendor, "product": product}}]}


def test_suggest_sets_no_value_when_all_that_is_left_is_risky(node, cluster):
    node.mknod("/dev/uinput")
    node.start("--preset=auto")
    cluster.has({"attic": listing(node)})
    text = cluster.run("suggest")
    assert "uinput" in text
    assert yaml.safe_load(text) is None


@pytest.mark.slow
def test_the_page_shows_what_is_not_offered_with_lines_to_copy(node, page):
    node.plug("1-1", "10c4:ea60", 2, 0, **SONOFF)
    node.plug("1-2", "2341:0043", 3, 1, product=MARKUP)
    node.mknod("/dev/uinput")
    node.start("--preset=zigbee")
    node.offers(zigbee=1)
    page.open(node)
    page.shows("not offered", MARKUP, 'vendor: "2341"', "1 that would put the host at risk")
    assert not page.find("#hardware img")
    assert "Sonoff" not in page.text("#hardware")
    assert page.run("return document.documentElement.scrollWidth <= innerWidth")
    page.find("#hardware button").click()
    assert yaml.safe_load(page.run("return getSelection().toString()")) == [by_nodes(node)["ttyUSB1"]["suggestion"]]
    page.filter("uinput")
    page.shows("can type on the host's console")
    assert MARKUP not in page.text()
    page.filter("arduino")
    page.shows("Nothing fits the filter.")
    node.plug("1-3", "2341:0010", 4, 2, product="Arduino Mega")
    page.shows("Arduino Mega")


def test_no_port_is_suggested_until_it_is_known_which_is_the_console(node):
    fill(node)

    class Late(TimedReads):
        def ask(self, key, work, version=None):
            return None if key == "uses" else super().ask(key, work, version)

    facts, uses = look(HostRoot(str(node.root)), Late())
    assert not facts.complete
    assert {"ttyS0", "ttyAMA0"} <= uses.no_uart
