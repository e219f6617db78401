"""`check` of the chart's values. tests/e2e/test_chart_refusals.py gives the same cases to Helm."""

import pytest

from agent.commands import check
from agent.config import flags
from deploy.chart_files import FOR_THE_AGENT, for_the_agent


def with_group(group):
    return f"config:\n  devices:\n    - name: gps\n      groups:\n        - {group}"


UNQUOTED = "Helm does not read that as text; put it in quotes"
REFUSED = {
    with_group("usb: [{vendor: 1546, product: 01a8}]"): (
        f':5: config.devices[0].groups[0].usb[0].vendor: got "1546": {UNQUOTED}'
    ),
    with_group("match: {Vendor: 0403}"): f'match.Vendor: got "0403": {UNQUOTED}',
    with_group("match: [{vendor: '1', product: 0e80}]"): f'match[0].product: got "0e80": {UNQUOTED}',
    with_group("match: {serial: N}"): UNQUOTED,
    with_group("match: tty"): "expected a mapping",
    "config: {devices: [{preset: serial, exclude: [{vendor: 0403}]}]}": f'exclude[0].vendor: got "0403": {UNQUOTED}',
    "config: {Presets: [fuse]}": 'config: the chart has no value "Presets"; did you mean presets?',
    "config: {listen: ':1'}": 'no value "listen"',
    "config: {presets: ''}": "no such preset",
    "config: {domain: ''}": "expected a lower-case DNS name",
    "heal: true\nnodeselector: {}": ':2: the chart has no value "nodeselector"; did you mean nodeSelector?',
    "image: {}\nversion: 1": 'no value "version"',
    "image: {tags: a}": 'image: the chart has no value "tags"; did you mean tag?',
    "restricted: [vidoe]": ':1: restricted: got "vidoe": that is neither a resource of the config nor a preset; did',
    "restricted: [dri-VAProfileH264High]": "neither a resource",
    "restricted: [other.io/video]": "neither a resource",
    "restricted: video": "expected a list",
    "config-a: {domain: a.io}": 'config-a: the chart has no value "domain"',
    "config-a: {presets: [fuze]}": "did you mean fuse?",
    "config-a: {devices: [{name: a, groups: [{match: {vendor: 0403}}]}]}": UNQUOTED,
    f"api: dra\nextraEnv: [{{name: DOMAIN, value: {'a' * 56}.io}}]": "may have 55",
}
TAKEN = [
    with_group("usb: [{vendor: '1546', product: 01a8}]"),
    with_group("match: {vendor: !!str 1546, product: 0bda, port: 1-2.3}"),
    with_group("{count: 10, paths: [{path: /dev/null}]}"),
    '{"heal": true, "port": 9090.0}',
    "heal: Yes",
    "api: dra\npublishCapacity: on",
    "restricted: []",
    "restricted: [video, devic.es/dri, a.io/b]\nconfig-a: {devices: [{name: a.io/b, preset: tun}]}",
    "enabled: false\nrestricted: [vidoe]",
    "podLabels:\npodAnnotations:\nsecurityContext:\nnodeSelector: {kubernetes.io/os: }",
    "api: dra\ncdiDirectory:",
    "image: {tag: 2024-01-01}\nglobal: {anything: [1]}\nmaxUnavailable: 10%",
    "privileged: no\nconfig: {presets: 'fuse, zigbee'}",
    "enabled: false\nprivileged: false",
    "enabled: false\nconfig: {presets: []}",
    "enabled: No\nconfig: {presets: []}",
    "extraArgs: [--nvidia-ignore-xids, '13,31']",
    "extraArgs: [--log-format, text]\ntolerations: [{key: a, value: }]",
]
# Helm refuses these by way of the chart's hook, which runs `check` with the agents' flags.
BY_THE_HOOK = {
    "extraArgs: [--hael]": ":1: extraArgs: unknown flag --hael",
    "extraArgs: [--listen]": "expected one argument",
    "extraArgs: [--log-level=loud]": ':1: log-level: got "loud"',
}


@pytest.fixture
def run(tmp_path, capsys):
    def run(text):
        (tmp_path / "values.yaml").write_text(text)
        return check.main(flags.parse(["check", str(tmp_path / "values.yaml")])[0]), capsys.readouterr().err

    return run


@pytest.mark.parametrize(("text", "message"), (REFUSED | BY_THE_HOOK).items())
def test_refused(run, text, message):
    code, errors = run(text)
    assert code == 1
    assert message in errors


@pytest.mark.parametrize("text", TAKEN)
def test_taken(run, text):
    code, errors = run(text)
    assert code == 0, errors


def test_each_fault_has_a_line(run):
    _, errors = run(with_group("usb: [{vendor: 1546, product: 2838}]"))
    assert len(errors.splitlines()) == 2


def test_a_number_that_helm_reads_as_octal_is_a_warning(run):
    assert '"010" is read as 8' in run(with_group("{count: 010, paths: [{path: /dev/null}]}"))[1]


def test_a_plain_config_needs_no_quotes(run):
    assert run("version: 1\ndevices: [{name: gps, groups: [{usb: [{vendor: 1546, product: 0403}]}]}]") == (0, "")


def test_the_copy_of_the_charts_schema_is_current():
    assert FOR_THE_AGENT.read_text() == for_the_agent(), "run `make chart`"
