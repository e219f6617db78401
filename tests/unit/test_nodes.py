"""Which entries of a config count on which node."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.commands.manifests import objects
from agent.config import flags
from agent.config.load import load
from agent.config.nodes import choose
from agent.config.tree import ConfigError
from agent.model.spec import Group, Nodes, Resource

NO_FLAGS, _ = flags.parse([])
THREE = """\
devices:
- {name: x, groups: [{count: 4}], nodes: {names: [nas-*, big]}}
- {name: x, groups: [{count: 3}], nodes: {names: pi-?, labels: {ram: large, example.com/hat: ""}}}
- {name: x, groups: [{count: 2}]}
"""
LARGE = {"ram": "large", "example.com/hat": "", "other": "1"}


def settings(text):
    return load(NO_FLAGS, {}, "c.yaml", text.encode()).settings


def counts(text, node, labels):
    choice = choose(settings(text).devices, node, labels)
    return "undecided" if choice.undecided else [each.groups[0].count for each in choice.resources]


@pytest.mark.parametrize(
    ("node", "labels", "wanted"),
    [
        ("nas-1", LARGE, [4]),
        ("big", None, [4]),
        ("pi-1", LARGE, [3]),
        ("pi-1", {"ram": "large"}, [2]),
        ("pi-10", LARGE, [2]),
        ("other", None, [2]),
        ("pi-1", None, "undecided"),
        ("", LARGE, "undecided"),
    ],
)
def test_first_entry_that_fits_counts(node, labels, wanted):
    assert counts(THREE, node, labels) == wanted


@pytest.mark.parametrize("pattern", ["attic-*", "Attic-*"])
def test_a_host_name_with_a_capital_is_read_as_the_kubelet_reads_it(pattern):
    text = f"devices: [{{name: x, groups: [{{count: 1}}], nodes: {{names: {pattern}}}}}]"
    found = load(NO_FLAGS, {"NODE_NAME": "Attic-1"}, "c.yaml", text.encode()).settings
    assert found.node_name == "attic-1"
    assert [each.name for each in choose(found.devices, found.node_name, None).resources] == ["devic.es/x"]


@pytest.mark.parametrize(
    ("text", "on_a", "elsewhere"),
    [
        ("presets: [kvm]\ndevices: [{name: kvm, count: 7, nodes: {names: a}}]", 7, "preset"),
        ("presets: [kvm]\ndevices: [{preset: kvm, count: 7, nodes: {names: a}}]", 7, "preset"),
        ("presets: [kvm]\ndevices: [{name: kvm, groups: [{count: 7}], nodes: {names: a}}]", 7, "preset"),
        ("presets: [kvm]\ndevices: [{name: kvm, count: 7, nodes: {names: a}}, {name: kvm, count: 8}]", 7, 8),
        ("presets: [kvm]\ndevices: [{name: kvm, nodes: {names: a}}]", "preset", None),
        ("presets: [kvm]\ndevices: [{preset: kvm, nodes: {names: a}}]", "preset", None),
        ("devices: [{preset: kvm, count: 7, nodes: {names: a}}]", 7, None),
    ],
)
def test_nodes_amends_a_preset(text, on_a, elsewhere):
    words = {"preset": counts("presets: [kvm]", "a", {}), None: []}
    assert counts(text, "a", {}) == words.get(on_a, [on_a])
    assert counts(text, "b", {}) == words.get(elsewhere, [elsewhere])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("{name: x, nodes: {names: a}}", "c.yaml:3.*c.yaml:2; that entry is for the same nodes"),
        ("{name: x}\n- {name: x, nodes: {names: b}}", "c.yaml:4.*c.yaml:3; .*put this one before it"),
        ("{name: x.slots, nodes: {names: b}}", "duplicate name: devic.es/x.slots"),
        ("{name: x, nodes: {names: b}, groups: [{count: -1}]}", "c.yaml:3.*whole number"),
        ("{name: y, nodes: }", "c.yaml:3.*nodes: has no value"),
    ],
)
def test_every_entry_is_checked(second, message):
    with pytest.raises(ConfigError, match=message):
        settings(f"devices:\n- {{name: x, probes: usb, nodes: {{names: a}}}}\n- {second}")


def test_manifests_cover_the_entries_of_all_nodes():
    def entry(node, expose):
        return f"- {{name: x, probes: usb, nodes: {{names: {node}}}, expose: [{expose}]}}\n"

    text, warnings = "devices:\n" + entry("a", "usb-0001") + entry("b", "usb-0002") + "- name: x\n", []
    classes = objects(settings(f"api: dra\n{text}"), None, warnings.append)
    assert [each["spec"]["extendedResourceName"][9:] for each in classes] == ["x", "x-usb-0001", "x-usb-0002"]
    policy, _ = objects(settings(text), None, warnings.append)
    assert len(policy["spec"]["mutations"]) == 1
    assert ["no probes on some nodes" in warning for warning in warnings] == [True]
    unlike = entry("a", "{name: it, all: [usb-0001]}") + entry("b", "{name: it, all: [usb-0002]}")
    with pytest.raises(ConfigError, match="one DeviceClass"):
        objects(settings(f"api: dra\ndevices:\n{unlike}"), None, warnings.append)


LABELS = st.dictionaries(st.sampled_from("kl"), st.sampled_from("01"))
WANTED = st.tuples(st.sampled_from([(), ("a",), ("[ab]",)]), LABELS).map(
    lambda each: Nodes(names=each[0], labels=each[1]) if any(each) else None
)


@given(st.lists(st.tuples(st.sampled_from("xy"), WANTED)), st.sampled_from("abc"), LABELS)
def test_what_is_chosen_without_knowing_the_node_is_never_a_guess(drawn, node, labels):
    entries = [Resource(name=name, nodes=nodes, groups=(Group(count=n),)) for n, (name, nodes) in enumerate(drawn)]
    known = choose(entries, node, labels)
    assert known.undecided == ()
    for early in (choose(entries, node, None), choose(entries, "", labels), choose(entries, "", None)):
        assert early.resources == tuple(each for each in known.resources if each.name not in early.undecided)
