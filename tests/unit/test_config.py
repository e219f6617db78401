import json
from contextlib import suppress
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from agent.commands import in_pod
from agent.config import flags
from agent.config.load import find_file, load
from agent.config.presets import summaries
from agent.config.tree import ConfigError
from deploy.config_schema import schema

EXAMPLES = Path(__file__).parents[2] / "config"
GENERIC_CONFIGS = yaml.safe_load((Path(__file__).parent / "samples/generic_configs.yaml").read_text())
NO_FLAGS, _ = flags.parse([])
CLEAN = """\
devices:
  - name: fuse # café
    groups:
      - count: 2
        paths:
          - {path: /dev/fuse, optional: true}
"""


def read(data, *arguments, name="c.yaml", env=None):
    options = flags.parse(["--config", name, *arguments])[0] if arguments or name != "c.yaml" else NO_FLAGS
    return load(options, env or {}, name, data.encode() if isinstance(data, str) else data)


def one(resource):
    (found,) = read(f"devices: [{resource}]").settings.devices
    return found


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"\ufeff{CLEAN}".encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        f"---\n# nothing\n---\n{CLEAN}---\n",
        CLEAN.replace("2", '"2"').replace("true", "yes"),
        CLEAN.replace("count", "COUNT").replace("devices", "Device").replace("/dev/", "//dev/./"),
        "x-path: &p {path: /dev/fuse, optional: no}\n"
        "devices: [{name: fuse, groups: [{count: 2, paths: [{<<: *p, optional: on}]}]}]",
        json.dumps(yaml.safe_load(CLEAN), indent="\t"),
    ],
)
def test_saved_another_way_reads_the_same(variant):
    assert read(variant) == read(CLEAN)


@pytest.mark.parametrize(
    ("written", "meant"), [("2838", "2838"), ("0403", "0403"), ("403", "0403"), ("1e10", "1e10"), ("0x1A86", "1a86")]
)
def test_usb_ids_and_serials_are_read_as_written(written, meant):
    resource = f"{{name: x, groups: [{{usb: [{{product: {written}, serial: 00000001}}]}}]}}"
    toml = f'[[devices]]\nname = "x"\n[[devices.groups]]\nusb = [{{product = "{written}", serial = "00000001"}}]'
    for config in (read(f"devices: [{resource}]"), read("", "--device", resource), read(toml, name="c.toml")):
        (usb,) = config.settings.devices[0].groups[0].usb
        assert (usb.product, usb.serial) == (meant, "00000001")


def toml_usb(product):
    return f'[[devices]]\nname = "x"\n[[devices.groups]]\nusb = [{{product = {product}}}]\n'


@pytest.mark.parametrize(
    ("written", "meant"), [("2838", "2838"), ("403", "0403"), ("1e10", "1e10"), ("0x1A86", "1a86"), ("0b10", "0b10")]
)
def test_an_id_that_toml_takes_for_a_number_keeps_its_digits(written, meant):
    (resource,) = read(toml_usb(written), name="c.toml").settings.devices
    assert resource.groups[0].usb[0].product == meant


@pytest.mark.parametrize("written", ["0403", "1a86", "0bda"])
def test_any_other_id_needs_quotes_in_toml(written):
    with pytest.raises(ConfigError, match=rf"c\.toml:4: .*{written}.* in quotes"):
        read(toml_usb(written), name="c.toml")


def test_two_ids_that_are_one_number_in_toml_need_quotes():
    with pytest.raises(ConfigError, match=r"c\.toml:4: .*0x1a86.* in quotes"):
        read(toml_usb("6790, vendor = 0x1a86"), name="c.toml")


def group(text):
    return f"devices:\n- name: x\n  groups:\n  - {text}"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (group("paths: [{path: '/dev/[a'}]"), ["c.yaml:4", "paths[0].path", '"/dev/[a"', "close it"]),
        (group("paths: [{path: dev/a}]"), ["c.yaml:4", "absolute"]),
        (group("paths: [{path: /a, type: mount}]"), ['"mount"', "Device, Mount"]),
        (group("paths: [{path: /a, permissions: rx}]"), ['"rx"', "such as rw"]),
        (group("paths: [{file: /a}]"), ["path is missing", "file"]),
        (group("paths: [/dev/a]"), ['"/dev/a"', "mapping"]),
        (group("usb: [{product: 29987}]"), ["write 7523"]),
        (group("count: -1"), ["c.yaml:4", '"-1"', "whole number"]),
        (group("count: 50001"), ["50,000 IDs"]),
        (group("{paths: [{path: /a}], usb: [{vendor: 1}]}"), ["both paths and usb"]),
        (group("match: {subsystem: tty, serial: }"), ["serial", "no value"]),
        (group("match: {}"), ["every device"]),
        (group("match: {attributes: {../../x: y}}"), ["../../x"]),
        (group(""), ["groups[0]", "empty"]),
        ("devices:\n- name: x\n- name: devic.es/x", ["c.yaml:3", "duplicate", "c.yaml:2"]),
        ("devices:\n- {name: x, probes: [usb]}\n- name: x.slots", ["duplicate"]),
        ("devices:\n- name: x\n  name: y", ["c.yaml:3", "already at c.yaml:2"]),
        ("devices:\n- name: x\n  Name: y", ["another case"]),
        ("devices: [{name: a b}]", ['"a b"', "letters"]),
        ("devices: [{name: kubernetes.io/x}]", ["Kubernetes keeps"]),
        ("devices: [{name: x, probes: [vainfo]}]", ["vainfo", "vaapi"]),
        ("devices: [{name: x, probes: [{command: /bin/x -v}]}]", ["expected a list"]),
        ("devices: [{name: x, require: [vaapi]}]", ["add probes"]),
        ("devices: [{preset: nvidia-mem, count: 2}]", ["remove count"]),
        ("presets: [zigbe]", ["c.yaml:1", "did you mean zigbee?"]),
        ("domain: Example.com\npresets: [tun]", ["lower-case"]),
        ("live-dir: live\npresets: [tun]", ["c.yaml:1", '"live"', "absolute"]),
        ("boot-grace-seconds: -1\npresets: [tun]", ["c.yaml:1", '"-1"', "0 or more"]),
        ("listen: 8080\npresets: [tun]", [":PORT"]),
        ("devices:\n\t- name: x", ["c.yaml:2", "tabs"]),
        ("```yaml\npresets: [tun]\n```", ["c.yaml:1", "Markdown fence"]),
        ("devices:\n- name:\xa0x\n  groups: []", ["c.yaml:3", "no-break space"]),
        pytest.param(f"a: &a {{k: {'x' * 9999}}}\n" + "b: {<<: *a}\n" * 999, ["c.yaml:105", "1 MiB"], id="merges"),
        ('// mine\n{"presets": ["tun"]}', ["c.yaml:2", "comment with #"]),
        ('// mine\n{\n"presets": ["tun"]}', ["c.yaml:3", "comment with #"]),
        ("domain:\xa0a.io\n\n# mine\npresets: [tun]", ["c.yaml:4", "no-break space"]),
        ("devices: [{groups: []}]", ["name is missing; add it"]),
        ("- name: x", ["under a `devices:` key"]),
        ("apiVersion: v1\nkind: ConfigMap\ndata: {config.yaml: 'presets: [tun]'}", ["whole Kubernetes ConfigMap"]),
        (b"presets: [tun]\n# caf\xe9", ["c.yaml:2", "UTF-8"]),
        ("presets: [tun]".encode("utf-16-le"), ["c.yaml: character 2", "UTF-8"]),
        ("", ["no resources"]),
        pytest.param("#" * 2**20 + "\n", ["1 MiB"], id="large"),
        pytest.param("[" * 100_000, ["32 levels"], id="deep"),
        pytest.param("a: &a [*a]", ["no anchor"], id="alias of itself"),
        pytest.param(
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)),
            ["32 levels"],
            id="deep aliases",
        ),
        pytest.param(
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            ["1 MiB"],
            id="wide aliases",
        ),
        pytest.param("devices:\n" + "".join(f"- name: r{n}\n" for n in range(513)), ["c.yaml:514", "512"], id="many"),
    ],
)
def test_error_gives_place_value_and_remedy(text, parts):
    with pytest.raises(ConfigError) as error:
        read(text)
    assert [part for part in parts if part not in str(error.value)] == []


TOML = """\
# café
[[devices]]
name = "x"
env.ARGS = '--serial=1234 product = 1'
env.TEXT = '''
serial = 1
b'''
env.NUMBER = 1.10
env.DAY = 2024-01-02
env.SWITCH = true

[[devices.groups]]
count = 0o10
match = {vendor = "1a86", port = "1-2.10"}
"""


@pytest.mark.parametrize("variant", [TOML, TOML.replace("\n", "\r\n"), TOML.encode("utf-8-sig"), TOML.encode("utf-16")])
def test_toml_values_are_left_as_written(variant):
    (resource,) = read(variant, name="c.toml").settings.devices
    texts = {"ARGS": "--serial=1234 product = 1", "TEXT": "serial = 1\nb"}
    assert resource.env == texts | {"NUMBER": "1.10", "DAY": "2024-01-02", "SWITCH": "true"}
    (group,) = resource.groups
    assert (group.count, group.match[0].vendor, group.match[0].port) == (8, "1a86", "1-2.10")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("a." * 100_000 + "b = 1", "32 levels", id="many dots"),
        pytest.param("\n" + '"a" . ' * 40 + "b = 1", r"c\.toml:2: .*32 levels", id="long key"),
        pytest.param("a = " + "1" * 5000, "not valid TOML", id="long number"),
        pytest.param("a = " + "[" * 40 + "]" * 40, "32 levels", id="deep"),
        pytest.param("a = " + "[" * 100_000, "32 levels", id="deep arrays"),
        (
            'x-a = {count = -1}\n[[devices]]\nname = "x"\n[[devices.groups]]\ncount = -1',
            r'toml: devices.0..groups.0..count: got "-1"',
        ),
        ('presets = [\n"tun",\n"fuze",\n]', r'c\.toml: presets: got "fuze".*did you mean fuse'),
        ("# a\ndomain = devic.es", r'c\.toml:2: not valid TOML at "domain = devic.es".*in quotes'),
        ("domain = \u201cdevic.es\u201d", "curly quotes"),
        ("a = {b = 1, b = 2}", "c.toml:1: not valid TOML.*Duplicate"),
        (TOML.encode("latin-1"), r"c\.toml:1: byte 0xe9 .*UTF-8"),
    ],
)
def test_toml_errors(text, message):
    with pytest.raises(ConfigError, match=message):
        read(text, name="c.toml")


@given(st.lists(st.sampled_from([*"[]{}=,.\n\"'#\\ a01-", "devices", "[[a]]\n", "[a.b]\n", "a=1\n"])).map("".join))
def test_any_toml_gives_settings_or_a_message(text):
    with suppress(ConfigError):
        assert read(f"presets = ['tun']\n{text}", name="c.toml").settings.devices


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("devices:\n- name: x\n  count: 5", "c.yaml:3: devices[0]: count beside name is ignored"),
        (group("paths: [{path: /a, owner: me}]"), 'c.yaml:4: devices[0].groups[0].paths[0]: unknown key "owner" is'),
        (group("count: 2.5"), 'c.yaml:4: devices[0].groups[0].count: "2.5" is read as 2'),
        (group("count: 010"), 'c.yaml:4: devices[0].groups[0].count: "010" is read as 8'),
        ("devices:\n- preset: dri\n  expose:\n  - vaapi\n  - H264", "c.yaml:5: devices[0].expose: no probe of this"),
        ("presets: [tun]\n---\npresets: [kvm]", "c.yaml:3: only the first of several YAML documents"),
    ],
)
def test_warning(text, part):
    (warning,) = read(text).warnings
    assert warning.startswith(part)


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ("preset: dri, expose: [VAProfileH265Main10-encode]", "VAProfileHEVCMain10-encode?"),
        ("preset: dri, require: [vaprofileh264high]", "VAProfileH264High?"),
        ("preset: dri, require: [VAProfileAV1Profile*]", "did you mean VAProfileAV1Profile"),
        ("preset: dri, expose: [VAProfileH265*]", "did you mean VAProfileHEVC"),
        ("preset: dri, expose: [{name: both, all: [vaapi, VAProfileAV1Profil0]}]", "VAProfileAV1Profile0?"),
        ("preset: video, expose: [MJPEG]", "MJPG?"),
        ("preset: video, expose: [H265]", "HEVC?"),
        ("probes: [usb], require: [usb-10C4]", "discover"),
        ("preset: dri, expose: [VAProfileH264*, {name: any, all: [vaapi]}]", None),
        ("preset: video, expose: [RG10, 'Y*']", None),
        ("probes: [vaapi, usb], require: [usb-10c4-ea60]", None),
        ("probes: [vaapi, {command: [x]}], require: [VAProfileH265Main]", None),
    ],
)
def test_capability_that_no_probe_can_report(keys, remedy):
    warnings = read(f"devices: [{{name: x, {keys}}}]").warnings
    assert [remedy in warning for warning in warnings] == ([True] if remedy else [])


def test_live_all_drops_the_probes_that_auto_adds():
    entries = read("presets: [auto]\ndevices: [{name: zigbee, live: all}]").settings.devices
    assert [entry.probes for entry in entries if entry.preset == "zigbee"] == [()]


def test_presets_name_only_what_their_probes_can_report():
    assert read(f"presets: {','.join(summaries())}").warnings == []


DEPLOY = EXAMPLES.parent / "deploy"


@pytest.mark.parametrize(
    "path", [DEPLOY / "chart/values.yaml", *sorted(DEPLOY.glob("values/*.yaml"))], ids=lambda path: path.name
)
def test_values_files_are_read_over_the_charts_defaults(path):
    defaults = yaml.safe_load((DEPLOY / "chart/values.yaml").read_bytes())["config"]
    given = yaml.safe_load(path.read_bytes())
    merged = defaults | given.get("config", {}) | given.get("config-recipes", {})
    config = read(path.read_bytes(), "check")
    assert (config.settings.devices, config.warnings) == (read(json.dumps(merged)).settings.devices, [])


def test_config_with_a_stray_key_of_the_charts_is_not_taken_for_values():
    config = read("presets: [tun]\nconfig: {presets: [kvm]}", "check")
    assert [each.name for each in config.settings.devices] == ["devic.es/tun"]
    assert 'unknown key "config"' in config.warnings[0]


def test_charts_config_is_found_last(tmp_path, monkeypatch):
    def found(*arguments):
        options, _ = flags.parse(["discover", *arguments])
        in_pod.adopt_flags(options)
        return find_file(options)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(in_pod, "_CHART_CONFIG", str(tmp_path / "chart.yaml"))
    (tmp_path / "chart.yaml").touch()
    assert (found(), found("--preset=tun")) == (str(tmp_path / "chart.yaml"), None)
    (tmp_path / "config.yaml").touch()
    assert found() == str(tmp_path / "config.yaml")


def test_flag_beats_variable_beats_file():
    text, env = "domain: file\npresets: [tun]\ndevices: [{name: old}]", {"DOMAIN": "env", "LISTEN": ""}
    assert [read(text).settings.domain, read(text, env=env).settings.domain] == ["file", "env"]
    settings = read(text, "--domain=flag", "--device", "name: new", env=env).settings
    assert ([each.name for each in settings.devices], settings.listen) == (["flag/new", "flag/tun"], ":8080")


def test_presets_are_replaced_amended_or_built_on():
    (replaced,) = read("presets: [dri]\ndevices: [{name: dri, groups: [{paths: [{path: /a}]}]}]").settings.devices
    (amended,) = read("presets: [dri]\ndevices: [{name: dri, count: 3, expose: []}]").settings.devices
    renamed = one("{name: example.com/gpu, preset: dri}")
    assert replaced.probes == ()
    assert (amended.groups[0].count, amended.expose, amended.require) == (3, (), ("vaapi",))
    assert (renamed.name, renamed.groups) == ("example.com/gpu", one("{preset: dri}").groups)


def test_schema_file_is_current():
    assert json.loads((EXAMPLES / "schema.json").read_text()) == schema(), "run make schema"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"devices": [{"name": "x", "groups": [{"match": {"vendr": "1"}}]}]}, schema())


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_example_loads_and_fits_the_schema(path):
    assert read(path.read_bytes()).warnings == []
    jsonschema.validate(yaml.safe_load(path.read_bytes()), schema())


@pytest.mark.parametrize("sample", GENERIC_CONFIGS, ids=lambda sample: sample["about"])
def test_configs_for_generic_device_plugin_load(sample):
    config = read(sample.get("file", ""), *sample.get("args", ()))
    resources = config.settings.devices
    assert config.warnings == []
    assert {resource.name: [group.count for group in resource.groups] for resource in resources} == sample["offers"]
    products = [ids.product for resource in resources for group in resource.groups for ids in group.usb]
    assert products == sample.get("products", [])


KEYS = "name preset count groups paths path usb match vendor attributes probes command expose all env mounts nvidia <<"
KEYS += " nmae grups live node"
TREES = st.recursive(
    st.none() | st.integers() | st.text(max_size=6) | st.sampled_from(["/dev/a", "dri", "usb", "memory", "[a"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
)


@given(TREES | st.binary(), TREES)
def test_any_input_gives_settings_or_a_message(devices, value):
    resource = {"devices": [{"name": "x", "groups": [value]}, devices]}
    with suppress(ConfigError):
        assert read(devices if isinstance(devices, bytes) else json.dumps(resource)).settings.devices
