"""Values that the config's classes refuse, since they would fail later and far from their cause."""

import pytest

from agent.config import flags
from agent.config.load import load
from agent.config.tree import ConfigError
from agent.model import checks


def resource(keys):
    (found,) = load(flags.parse([])[0], {}, "c.yaml", f"devices: [{{name: x, {keys}}}]".encode()).settings.devices
    return found


@pytest.mark.parametrize(
    ("keys", "part"),
    [
        (r'groups: [{match: {attributes: {"a\0b": x}}}]', "name of a sysfs attribute"),
        (f"groups: [{{match: {{attributes: {{{'a' * 256}: x}}}}}}]", "name of a sysfs attribute"),
        (r'groups: [{match: {properties: {"A\0": x}}}]', "name of a udev property"),
        (r'groups: [{paths: [{path: "/dev/a\0"}]}]', "NUL"),
        (r'probes: [{command: [/bin/x, "\0"]}]', "NUL"),
        ('probes: [{command: ["", x]}]', "names the program"),
        ("probes: [{name: usb, every: -1}]", "0 or more"),
        ("nodes: {}", "names or labels"),
        ("nodes: {names: '[a'}", "close it"),
        ("nodes: {labels: {'a b': c}}", "label's key"),
        ("nodes: {labels: {a: 'nas-*'}}", "exact value"),
    ],
)
def test_refused(keys, part):
    with pytest.raises(ConfigError, match=r"c\.yaml:1") as error:
        resource(keys)
    assert part in str(error.value)
    assert "\0" not in str(error.value)


def test_text_that_the_kubelet_cannot_be_sent():
    with pytest.raises(ValueError, match="not UTF-8"):
        checks.path_pattern("/dev/\udcff")


def test_nodes():
    nodes = resource("nodes: {names: nas-*, labels: {kubernetes.io/arch: arm64, node-role.kubernetes.io/a: ''}}").nodes
    assert nodes.names == ("nas-*",)
    assert nodes.labels == {"kubernetes.io/arch": "arm64", "node-role.kubernetes.io/a": ""}
