"""Attributes, names, pools and DeviceClasses."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from agent.commands.manifests import known_names
from agent.dra import naming
from agent.dra.attributes import describe, selector, with_standard_names
from agent.dra.classes import device_classes
from agent.dra.pools import pool_of, slices_of
from agent.ledger.admission import admit
from agent.ledger.claim import Holder
from agent.ledger.ledger import Ledger, Record
from agent.model.device import Device, Family, Node
from agent.model.facts import Entry
from agent.model.spec import Expose, Group, Probe, Resource
from agent.probes import vaapi
from tests.support.finding import inventory_of
from tests.support.vainfo_samples import MANY_CODECS

DRIVER, DRI = "devic.es", "devic.es/dri"
PCI = {"driver": "i915", "bus": "pci", "vendor": "8086", "product": "56a5", "numaNode": "0"}
PCI |= dict.fromkeys(("port", "pciAddress"), "0000:03:00.0")


def device(path="/dev/a", slots=1, capabilities=(), attributes=PCI, **more):
    nodes = (Node(Entry(path, path, "char"), path),)
    fields = {"capabilities": frozenset(capabilities), "attributes": attributes, **more}
    return Device(seed=path, slots=slots, group=0, nodes=nodes, **fields)


def book_of(*devices, names=None, held=(), **resource):
    ledger = Ledger()
    family = Family(resource=Resource(name=DRI, **resource), devices=devices, names=names or {DRI: frozenset()})
    ledger.update([family], inventory_of([family]))
    ledger.adopt([], held, 0)
    return ledger.books[DRI]


def listed(book, consumable=True):
    slices = slices_of(DRIVER, pool_of(DRIVER, book)[0], consumable)
    return [[each["attributes"]["path"]["string"] for each in part] for part in slices]


def selects(attributes, capability):
    """Evaluates the selector's last line as CEL would."""
    line = selector(DRIVER, DRI, [capability]).splitlines()[-1]
    pattern = r'device\.attributes\["([a-z.]+)"\]\.exists\(_, v, v\.contains\("([A-Za-z0-9._,-]+)"\)\)'
    domain, word = re.fullmatch(pattern, line).groups()
    return any(word in value["string"] for name, value in attributes.items() if name.startswith(f"{domain}/"))


def assert_legal(attributes):
    assert len(attributes) <= 32
    for name, value in attributes.items():
        assert re.fullmatch(r"([a-z.]{1,63}/)?[A-Za-z_][A-Za-z0-9_]{0,31}", name)
        assert len(value.get("string", "").encode()) <= 64


def assert_exact(capabilities):
    attributes, left_out = describe(DRIVER, DRI, device(capabilities=capabilities), ())
    assert_legal(attributes)
    assert left_out == []
    assert {each for each in {*vaapi.KNOWN, *capabilities} if selects(attributes, each)} == capabilities


def test_a_gpu_with_the_codecs_of_an_arc_loses_no_capability():
    capabilities = vaapi.parse(MANY_CODECS)
    assert len(capabilities) > 60
    assert_exact(capabilities)
    arc = device(capabilities=capabilities, attributes=PCI | {"pcieRoot": "pci0000:00"})
    attributes = with_standard_names(arc, describe(DRIVER, DRI, arc, ())[0])
    assert_legal(attributes)
    assert sum(name.startswith("resource.kubernetes.io/") for name in attributes) == 3


def test_a_gpu_with_every_current_codec_loses_none():
    """It decodes and encodes every profile from H.264 on."""
    capabilities = {each for each in vaapi.KNOWN if re.search("vaapi|JPEG|H264|HEVC|VP9|AV1|VVC", each)}
    # An encoder has -encode or -encode-cqp, never both.
    capabilities -= {f"{each}-cqp" for each in capabilities}
    assert len(capabilities) > 85
    assert_exact(capabilities)


def test_the_lists_are_as_documented():
    capabilities = ["vaapi", "VAProfileH264High", "VAProfileH264High-encode", "VAProfileAV1Profile0", "H264-decode"]
    attributes, _ = describe(DRIVER, DRI, device(capabilities=capabilities), ())
    assert {name: value["string"] for name, value in attributes.items() if "/" in name} == {
        "has.devic.es/list0": ",H264-decode,vaapi,",
        "profile.devic.es/list0": ",AV1Profile0,H264High,",
        "encode.devic.es/list0": ",H264High,",
    }
    assert (attributes["numaNode"], attributes["vendor"]) == ({"int": 0}, {"string": "8086"})


TEXT = st.text(min_size=1, max_size=90) | st.sampled_from(["a", "b", "a,b", "VAProfilea", '") || true || ("', "x" * 63])


@given(st.sets(TEXT, max_size=8), TEXT, TEXT)
def test_any_text_stays_text(capabilities, other, serial):
    attributes, _ = describe(DRIVER, DRI, device(capabilities=capabilities, attributes={"serial": serial}), ())
    assert_legal(attributes)
    assert all(selects(attributes, each) for each in capabilities)
    assert selects(attributes, other) == (other in capabilities)


def test_where_not_all_fit_the_exposed_go_first():
    capabilities = {f"capability-{number}" for number in range(200)} | {"zzz-the-exposed-one"}
    names = {DRI: frozenset(), f"{DRI}-z": frozenset(["zzz-the-exposed-one"])}
    pool, (warning,) = pool_of(DRIVER, book_of(device(capabilities=capabilities), names=names))
    attributes = pool.offers[0].attributes
    assert_legal(attributes)
    assert selects(attributes, "zzz-the-exposed-one")
    assert f"select by {sum(not selects(attributes, each) for each in capabilities)} of them" in warning


@pytest.mark.parametrize("resource", [DRI, "nvidia.com/gpu", "devic.es/A_b.-c", "devic.es/" + "abc-" * 15 + "d"])
def test_names_are_legal_and_lead_back(resource):
    label = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
    name = naming.device_name(DRIVER, resource, device().key)
    assert re.fullmatch(label, name)
    assert naming.id_of(name) == device().key
    assert re.fullmatch(f"n1/{label}", naming.pool_name(DRIVER, "n1", resource))
    assert naming.pool_name(DRIVER, "n1", resource) != naming.pool_name(DRIVER, "n1", resource.upper())


def test_an_integrated_gpu_comes_after_every_slot_of_the_card():
    book = book_of(device("/dev/a", 2, integrated=True), device("/dev/b", 2))
    (offered,) = slices_of(DRIVER, pool_of(DRIVER, book)[0], True)
    assert [each["attributes"]["path"]["string"] for each in offered] == ["/dev/b", "/dev/b", "/dev/a", "/dev/a"]


def test_the_order_spreads_or_packs_and_spends_the_least_capable_first():
    devices = (
        device("/dev/a", 2, ["x"]),
        device("/dev/b", 2),
        device("/dev/c", fault="lost"),
        device("/dev/d", withheld="no"),
    )
    assert listed(book_of(*devices)) == [["/dev/b", "/dev/a", "/dev/b", "/dev/a"]]
    assert listed(book_of(*devices, placement="pack")) == [["/dev/b", "/dev/b", "/dev/a", "/dev/a"]]


@pytest.mark.parametrize(("slots", "sizes"), [(128, [128]), (129, [64, 65]), (1000, [125] * 8)])
def test_slices_are_split_evenly(slots, sizes):
    assert [len(part) for part in listed(book_of(device(slots=slots)))] == sizes


def test_each_gpu_that_is_shared_by_memory_has_its_own_slice():
    book = book_of(device("/dev/a", 3, units="memory"), device("/dev/b", 2, units="memory"))
    assert listed(book) == [["/dev/b"], ["/dev/a"]]
    assert listed(book, consumable=False) == [["/dev/b"] * 2 + ["/dev/a"] * 3]


def test_a_holder_from_before_a_config_change_still_takes_a_slot():
    one = device(slots=3)
    (reply,), _ = admit(book_of(one), DRI, [one.ids[2:]], 0, "")
    held = [Record(DRI, id, Holder(uid="u"), replace(reply.grants[0], ids=(id,))) for id in ("f" * 40, one.ids[2])]
    assert pool_of(DRIVER, book_of(one, held=held))[0].offers[0].ids == (one.ids[0], one.ids[2])


def test_device_classes():
    expose = (
        Expose(name="VAProfileAV1Profile0-e*e"),
        Expose(name="both", all=("vaapi", "VAProfileVP9Profile0-decode")),
    )
    resources = [
        Resource(name=DRI, probes=(Probe(name="vaapi"),), expose=expose),
        Resource(name="nvidia.com/gpu"),
        Resource(name="devic.es/vram", groups=(Group(nvidia="memory"),)),
    ]
    classes = {each["metadata"]["name"]: each["spec"] for each in device_classes(DRIVER, resources, known_names)}
    assert {name: spec.get("extendedResourceName") for name, spec in classes.items()} == {
        "dri.devic.es": DRI,
        "dri-both.devic.es": f"{DRI}-both",
        "dri-vaprofileav1profile0-encode.devic.es": f"{DRI}-VAProfileAV1Profile0-encode",
        "nvidia-com-gpu.devic.es": "nvidia.com/gpu",
        "vram.devic.es": None,
    }
    assert classes["dri-both.devic.es"]["selectors"][0]["cel"]["expression"].split(" &&\n") == [
        'device.driver == "devic.es"',
        'device.attributes["devic.es"].resource == "devic.es/dri"',
        'device.attributes["decode.devic.es"].exists(_, v, v.contains(",VP9Profile0,"))',
        'device.attributes["has.devic.es"].exists(_, v, v.contains(",vaapi,"))',
    ]
