"""`check` of the chart's values. tests/e2e/test_chart_refusals.py gives the same cases to Helm."""

import pytest

from agent.commands import check
from agent.config import flags
from deploy.chart_files import FOR_THE_AGENT, for_the_agent
from tests.support.sample_values import REFUSED, TAKEN, with_group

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
