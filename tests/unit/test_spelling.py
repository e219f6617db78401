"""Which unknown keys keep a resource from being offered."""

import pytest

from agent.config import flags
from agent.config.load import load, require_node_name
from agent.config.nodes import choose
from agent.config.tree import ConfigError

PATH = "groups: [{paths: [{path: /a}]}]"


def read(text, *arguments, name="c.yaml"):
    return load(flags.parse([*arguments, "--config", name])[0], {}, name, text.encode())


def withheld(entries):
    return [entry.name.removeprefix("devic.es/") for entry in entries if entry.mistake]


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        (f"{PATH}, exclud: [{{serial: A}}]", 'devices[0]: unknown key "exclud"; did you mean exclude?'),
        (f"{PATH}, exclusions: [{{serial: A}}]", "did you mean exclude?"),
        (f"{PATH}, exclude: {{serial: A}}, excludes: {{serial: B}}", "did you mean exclude?"),
        (f"{PATH}, exclude: {{colour: red}}", 'unknown key "colour"; use one of subsystem'),
        (f"{PATH}, max-per-container: 1", "did you mean maxPerContainer?"),
        (f"{PATH}, node: {{names: a}}", "did you mean nodes?"),
        (f"{PATH}, nodeSelector: {{names: b}}", "did you mean nodes?"),
        (f"{PATH}, nodes: {{name: a}}", "did you mean names?"),
        (f"{PATH}, nodes: {{label: {{a: b}}}}", "did you mean labels?"),
        (f"{PATH}, mounts: [{{path: /b, read_only: true}}]", 'mounts[0]: unknown key "read_only"; did you mean readO'),
        (f"{PATH}, read_only: true", "does not belong here; did you mean readOnly under mounts or"),
        (f"{PATH}, domain: a.io", "did you mean domain at the top level?"),
        (f"{PATH}, probe: usb, require: a", "did you mean probes?"),
        ("groups: [{usb: [{vendor: 1, serail: A}]}]", "did you mean serial?"),
        ("groups: [{usb: [{vendor: 1, serialNumber: A}]}]", "did you mean serial?"),
        ("groups: [{usb: [{vendor: 1, serial:A}]}]", "did you mean serial?"),
        ("groups: [{usb: [{vendor: 1, port: 1-1}]}]", "did you mean port under exclude or under match?"),
        ("groups: [{usb: [{vendor: 1}], serial: A}]", '"serial" does not belong here'),
        ("groups: [{ubs: [{vendor: 1}]}]", "did you mean usb?"),
        ("groups: [{paths: [{pth: /a}]}]", "did you mean path?"),
        ("groups: [{paths: [{path: /a}], permissions: r}]", "permissions has no effect beside paths"),
        ("groups: [{paths: [{path: /a}], exclude: {serial: A}}]", "did you mean exclude under devices?"),
        ("groups: [{paths: [{path: /a}], lvie: true}]", "did you mean live?"),
        ("groups: [{match: {vendr: 1}}]", "did you mean vendor?"),
        ("paths: [{path: /a}]", "did you mean paths under groups?"),
        ("prest: dri", "did you mean preset?"),
        ("preset: dri, requir: [vaapi]", "did you mean require?"),
    ],
)
def test_only_the_entry_with_the_mistake_is_withheld(keys, told):
    entry = f"{{name: x, {keys}}}"
    for config in (read(f"presets: tun\ndevices: [{entry}]"), read("presets: tun", "--device", entry)):
        (warning,) = config.warnings
        faulty, sound = config.settings.devices
        assert told in faulty.mistake
        assert warning == f"devic.es/x is not offered: {faulty.mistake}"
        assert (faulty.probes, sound.mistake) == ((), "")
        require_node_name(config.settings)


@pytest.mark.parametrize("key", ["count", "comment", "description", "note", "extra", "namespace", "mistake"])
def test_what_generic_device_plugin_ignored_stays_a_warning(key):
    config = read(f"devices: [{{name: x, {PATH}, {key}: 5}}]")
    assert (withheld(config.settings.devices), len(config.warnings)) == ([], 1)


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("devcies: [{name: tun, exclude: {port: a}}]", ["tun"]),
        ("devices: []\ndevice: [{name: tun, exclude: {port: a}}]", ["tun"]),
        ("exclude: {port: a}", ["tun"]),
        ("excludes: {port: a}", ["tun"]),
        ("nodes: {names: a}", ["tun"]),
        ("cordon: true", ["tun"]),
        ("domian: a.io", ["tun"]),
        ("log_level: debug", []),
        ("notes: mine", []),
    ],
)
def test_top_level_key(line, names):
    config = read(f"presets: tun\nx-exclude: mine\n{line}")
    assert (withheld(config.settings.devices), len(config.warnings)) == (names, 1)


def test_toml_and_the_charts_values():
    toml = read('presets = ["tun", "kvm"]\n[[devices]]\nname = "tun"\n[[devices.exclud]]\nport = "a"', name="c.toml")
    values = read("config: {presets: [tun, kvm]}\nconfig-a: {devices: [{name: tun, exclud: {port: a}}]}", "check")
    for config in (toml, values):
        assert [bool(entry.mistake) for entry in config.settings.devices] == [True, False]


@pytest.mark.parametrize(
    ("keys", "on_b"),
    [("node: {names: a}", []), ("nodes: {names: a}, paths: []", []), ("names: a", ["tun"]), ("node: a", ["tun"])],
)
def test_other_nodes_keep_their_entry_where_it_is_clear_which_were_meant(keys, on_b):
    text = f"devices: [{{preset: tun, count: 2, {keys}}}, {{preset: tun}}]"
    entries = read(text, "--node-name=a").settings.devices
    assert [withheld(choose(entries, node, {}).resources) for node in "ab"] == [["tun"], on_b]


def test_mistyped_name_still_takes_the_place_of_its_preset():
    (entry,) = read("presets: [tun]\ndevices: [{nmae: tun, count: 2}]").settings.devices
    assert "did you mean name?" in entry.mistake


def test_entry_with_no_name_is_an_error():
    with pytest.raises(ConfigError, match=r"did you mean groups\?\n.*no valid name"):
        read("devices: [{grups: []}]")


def test_unknown_keys_have_a_limit():
    with pytest.raises(ConfigError, match="1,000 unknown keys"):
        read("".join(f"k{number}: 1\n" for number in range(1001)))
