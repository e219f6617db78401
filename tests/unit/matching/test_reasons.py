"""What a resource says of the devices that it does not find. `found_by` checks that each reason has a remedy."""

import pytest

from agent.config.presets import summaries
from agent.matching.groups import criteria
from tests.support.finding import found_by, reasons
from tests.support.node import matching, paths


@pytest.mark.parametrize("preset", [name for name in summaries() if "nvidia" not in name])
def test_a_preset_that_finds_nothing_says_so_in_plain_words(host, preset):
    (skip,) = found_by(host, preset).skipped
    assert skip.reason.startswith(("no ", "this node has no "))
    assert "{" not in skip.reason
    assert "discover --suggest" in skip.remedy


def test_a_stick_that_another_resource_serves_is_no_near_miss(host):
    host.plug("1-1", "10c4:ea60", 2, 0, product="Zooz Z-Wave Stick")
    host.plug("1-2", "10c4:ea60", 3, 1, product="CP2102")
    absent, unknown = "no known Zigbee stick is plugged in", '1-2 is 10c4:ea60 but its attribute product is "CP2102"'
    assert len(reasons(found_by(host, "zigbee"))) == 3
    assert reasons(found_by(host, "zigbee", "zwave")) == [absent, unknown]
    assert reasons(found_by(host, "zigbee", "zwave", paths("meter", "/dev/ttyUSB1"))) == [absent]
    by_serial = {"name": "it", "groups": [{"usb": [{"vendor": "10c4", "product": "ea60", "serial": "A "}]}]}
    assert reasons(found_by(host, by_serial, "zwave")) == [
        'no USB device is 10c4:ea60 with serial "A "',
        "1-2 is 10c4:ea60 but its serial is not set",
    ]


def test_a_long_list_of_near_misses_is_cut_and_starts_with_the_likeliest(host):
    for n in range(1, 8):
        host.plug(f"1-{n}", "10c4:ea70", n + 1, n, serial="A")
    host.plug("1-8", "10c4:ea60", 9, 8, serial="B")
    said = reasons(found_by(host, matching("it", subsystem="tty", vendor="10c4", product="ea60", serial="A")))
    assert said[:3] == [
        'no device matches {subsystem: "tty", vendor: "10c4", product: "ea60", serial: "A"}',
        '1-8 is 10c4:ea60 but its serial is "B"',
        '1-1 is 10c4:ea70 but the match asks for product "ea60"',
    ]
    assert said[6:] == ["and 3 more"]


@pytest.mark.parametrize(
    ("match", "is_near"),
    [
        ({"vendor": "0403", "product": "6010"}, True),
        ({"vendor": "0403", "product": "8a28"}, False),
        ({"serial": "a50285bi"}, True),
        ({"serial": "0123-4567"}, False),
        ({"attributes": {"product": "*ft232*"}}, True),
        ({"attributes": {"product": "*Z-Wave*"}}, False),
        ({"driver": "cdc_acm"}, False),
        ({"port": "3-4"}, True),
    ],
)
def test_what_is_plainly_other_hardware_is_no_near_miss(host, match, is_near):
    host.plug("1-1", "0403:6001", 2, 0, product="FT232R USB UART", serial="A50285BI")
    skipped = found_by(host, matching("it", subsystem="tty", **match)).skipped
    assert [skip.code for skip in skipped] == ["none-found", *[""] * is_near]


def test_hardware_that_no_resource_has_comes_first(host):
    for n in (1, 2):
        card = host.pci(f"0000:0{n}:00.0", "8086:7d1d", driver="other")
        host.child(card, "accel", f"accel/accel{n}")
        host.child(card, "drm", f"dri/card{n}")
    wanted = matching("it", subsystem="accel", vendor="8086", driver="intel_vpu")
    said = reasons(found_by(host, wanted, matching("gpu", subsystem="drm", port="0000:01:*")))
    assert [reason.split()[0] for reason in said[1:]] == ["0000:02:00.0", "0000:01:00.0"]


def test_a_near_miss_says_nothing_of_strings_that_need_not_be_read(host):
    host.plug("1-1", "10c4:ea60", 2, 0, serial="A")
    host.plug("1-2", "10c4:ea60", 3, serial="A")
    said = reasons(found_by(host, matching("it", subsystem="tty", vendor="10c4", serial="A", interface="01")))
    assert said[1:] == ['1-1 is 10c4:ea60 but its interface is "00"', "1-2 is 10c4:ea60 but has no tty node"]


def test_the_other_reasons_have_remedies_too(host):
    host.at("/dev/file").touch()
    host.at("/dev/empty").mkdir()
    host.plug("1-1", "10c4:ea60", 2, 0)
    host.at("/dev/ttyUSB0").unlink()
    groups = [
        {},
        {"paths": [{"path": "/dev/file"}, {"path": "/dev/empty", "expand": True}, {"path": "/opt/a", "type": "Mount"}]},
        {"paths": [{"path": "/dev/no", "optional": True}]},
        {"match": {"subsystem": "tty"}},
        {"match": {"subsystem": "hidraw", "properties": {"A": "b"}}},
        {"paths": [{"path": "/dev/no"}], "ifNone": "the scanner is off"},
    ]
    found = found_by(host, {"name": "it", "groups": groups})
    assert [skip.group for skip in found.skipped] == [0, 1, 1, 1, 2, 3, 5, 4, 4]
    assert "the scanner is off" in reasons(found)
    assert reasons(found_by(host, {"name": "it"})) == ["the resource has no groups"]


def test_a_device_that_lacks_a_required_extra_has_a_remedy(host):
    host.mknod("/dev/a")
    (device,) = found_by(host, paths("it", "/dev/a", extraDevices=[{"path": "/dev/control"}])).devices
    assert device.withheld == "/dev/control does not exist"
    assert "load its driver" in device.remedy


def test_only_the_near_misses_that_are_shown_are_compared(host, monkeypatch):
    for n in range(40):
        host.plug(f"1-{n + 1}", "10c4:ea60", n + 2, n, serial=f"S{n}")
    compared = []
    real = criteria.differences
    monkeypatch.setattr(criteria, "differences", lambda *args: compared.append(args) or real(*args))
    resources = [matching(f"r{n}", subsystem="tty", vendor="10c4", serial=f"X{n}*") for n in range(10)]
    assert reasons(found_by(host, *resources))[-1] == "and 35 more"
    assert len(compared) == 10 * 5
