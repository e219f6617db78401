"""Which hardware a cordon is on, and what a user's word for it means."""

import json

import pytest
from msgspec.structs import replace

from agent.commands.remote.naming import to_cordon, to_uncordon
from agent.cordons.annotations import CORDON, DRAIN, cordons_in, value_for
from agent.cordons.hardware import with_cordons
from agent.matching.identity import remember, usb_of
from agent.model.device import Device, Family, Node
from agent.model.facts import Entry, SysDir
from agent.model.spec import Resource

PCI = SysDir("/sys/devices/pci0000:00/0000:00:02.0", "pci", None, {"vendor": "0x10de", "device": "0x20b0"})


def entry(path, *chain, kind="char"):
    return Entry(path, path, kind, chain=chain)


def raw(port, serial="A", product="ea60"):
    attributes = {"idVendor": "10c4", "idProduct": product} | ({"serial": serial} if serial else {})
    return entry(f"/dev/bus/usb/{port}", SysDir(f"/sys/devices/usb1/{port}", "usb", None, attributes))


def tty(number, port, serial="A", interface="00", **more):
    (usb,) = raw(port, serial, **more).chain
    middle = SysDir(f"{usb.path}/{interface}", "usb", None, {"bInterfaceNumber": interface})
    return entry(f"/dev/ttyUSB{number}", SysDir(f"{middle.path}/tty/ttyUSB{number}", "tty"), middle, usb)


def on_pci(path, subsystem, between=""):
    return entry(path, SysDir(f"{PCI.path}{between}/{subsystem}/{path.rpartition('/')[2]}", subsystem), PCI)


def mig(uuid, number):
    nodes = (Node(entry("/dev/nvidia0"), "", shared=True), Node(entry(f"/dev/nvidia-caps/nvidia-cap{number}"), ""))
    attributes = on_pci("/dev/x", "drm").description | {"uuid": uuid, "migProfile": "1g.5gb"}
    return Device(seed=f"nvidia:{uuid}", slots=1, group=0, nodes=nodes, attributes=attributes)


def devices(things, cordons=(), known=()):
    made = (
        each if isinstance(each, Device) else Device(seed=each.path, slots=1, group=0, nodes=(Node(each, ""),))
        for each in things
    )
    family = Family(resource=Resource(name="r"), devices=tuple(made), names={})
    return with_cordons([family], cordons, known, {}, unread=False)[0].devices


def hardware(things, known=()):
    return [each for device in devices(things, known=known) for each in device.hardware]


def cordon(word, things, known=()):
    key, found = to_cordon(word, hardware(things, known))
    cordons, warnings = cordons_in({CORDON + key: value_for(found)})
    assert (len(CORDON.partition("/")[2] + key) <= 63, warnings) == (True, [])
    return cordons


def closed(things, cordons, known=()):
    return [bool(each.withheld) for each in devices(things, cordons, known)]


ADAPTER = [tty(0, "1-2"), tty(1, "1-2", interface="01"), raw("1-2"), tty(2, "1-3", "B")]
GPU = [on_pci("/dev/dri/card0", "drm"), on_pci("/dev/dri/renderD128", "drm"), entry("/dev/dri", kind="folder")]
DISKS = [on_pci("/dev/sda", "block", "/ata1"), on_pci("/dev/sdb", "block", "/ata2")]
MIGS = [mig("MIG-a", 1), mig("MIG-b", 2), GPU[0]]


@pytest.mark.parametrize(
    ("things", "word", "wanted"),
    [
        (ADAPTER, "A", [True, True, True, False]),
        (ADAPTER, "1-2", [True, True, True, False]),
        (ADAPTER, "/dev/ttyUSB1", [False, True, True, False]),
        (ADAPTER, "/dev//bus/usb/1-2", [True, True, True, False]),
        (GPU, "/dev/dri/renderD128", [True, True, True]),
        (DISKS, "/dev/sda", [True, False]),
        (DISKS, "0000:00:02.0", [True, True]),
        (MIGS, "MIG-b", [False, True, True]),
        (MIGS, "0000:00:02.0", [True, True, True]),
    ],
)
def test_what_a_word_covers(things, word, wanted):
    assert closed(things, cordon(word, things)) == wanted


def test_a_stick_with_no_serial_goes_by_its_model_and_port():
    cordons = cordon("/dev/ttyUSB0", [tty(0, "1-2", "")])
    assert closed([tty(5, "1-2", ""), tty(0, "1-3", "")], cordons) == [True, False]
    assert closed([tty(0, "1-2", "", product="0001")], cordons) == [False]


def test_a_twin_that_comes_later_does_not_inherit_the_cordon():
    first, twin = tty(0, "1-2"), tty(1, "1-3")
    known = remember((), [usb_of(first)])
    cordons = cordon("A", [first], known)
    known = remember(known, [usb_of(first), usb_of(twin)])
    assert (closed([first, twin], cordons, known), closed([twin], cordons, known)) == ([True, False], [False])
    # With the record lost, neither is known to be the sound one.
    assert closed([first, twin], cordons) == [True, True]


def test_twins_are_named_by_port():
    twins = [tty(0, "1-2"), tty(1, "1-3")]
    with pytest.raises(LookupError, match=r"fits several devices.*port 1-2.*port 1-3"):
        cordon("A", twins)
    assert closed(twins, cordon("1-3", twins)) == [False, True]


def test_a_stick_whose_serial_cannot_be_read_may_be_the_cordoned_one():
    mute = raw("1-3", "")
    mute = replace(mute, chain=(replace(mute.chain[0], unreadable={"serial": "it does not answer"}),))
    assert closed([mute, raw("1-4", "")], cordon("A", [raw("1-2")])) == [True, False]


def test_with_no_sysfs_it_follows_the_link_that_the_config_names():
    def nodes(number):
        return [Entry("/dev/zigbee", f"/dev/ttyUSB{number}", "char"), entry("/dev/ttyUSB0"), entry("/dev/ttyUSB1")]

    assert closed(nodes(1), cordon("/dev/ttyUSB0", nodes(0))) == [True, False, True]


def test_uncordon_does_not_take_one_device_for_another():
    old, new = cordon("A", [tty(0, "1-2")]), [tty(0, "1-2", "B")]
    with pytest.raises(LookupError, match=f"which is not cordoned.*{old[0].key}"):
        to_uncordon("/dev/ttyUSB0", hardware(new), old)
    both = old + cordon("B", new)
    assert to_uncordon("1-2", hardware(new), both) == [both[1]]
    with pytest.raises(LookupError, match="fits several cordons"):
        to_uncordon("1-2", [], both)
    assert to_uncordon("A", [], both) == to_uncordon(old[0].key, [], both) == [old[0]]


def test_uncordon_of_the_whole_ends_the_cordons_of_its_parts():
    parts = cordon("/dev/ttyUSB0", ADAPTER) + cordon("/dev/ttyUSB1", ADAPTER)
    assert to_uncordon("A", hardware(ADAPTER), parts) == list(parts)
    assert to_uncordon("/dev/ttyUSB1", hardware(ADAPTER), parts) == [parts[1]]


def test_the_stored_keys_never_change():
    words = [("A", ADAPTER), ("/dev/ttyUSB1", ADAPTER), ("/dev/dri/card0", GPU), ("/dev/dri", GPU)]
    assert [cordon(*each)[0].key for each in words] == [
        "usb-10c4-ea60-559aead08264d579",
        "usb-10c4-ea60-559aead08264d579.938db8c9",
        "pci-10de-20b0-537acfdf2894dde9",
        "path-2ce597107ffe7f75",
    ]


@pytest.mark.parametrize("value", ["", "[]", '{"version": 1}', json.dumps({"version": 2, "name": "x"}), "[" * 9999])
def test_a_value_that_cannot_be_read_still_cordons(value):
    key = cordon("A", ADAPTER)[0].key
    cordons, (warning,) = cordons_in({CORDON + key: value, DRAIN + "other": "true"})
    assert closed(ADAPTER, cordons) == [True, True, True, False]
    assert f"uncordon {key}" in warning
