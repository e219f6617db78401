import json
import signal
import socket
import subprocess
import sys

import pytest
import yaml

from agent import __version__
from tests.support.node import free_address, paths
from tests.support.waiting import until


@pytest.mark.parametrize("command", ["run", "check", "discover", "manifests"])
def test_bad_config_is_one_clear_line(node, command):
    (node.bin / "config.yaml").write_text("devices:\n- name: x\n  groups:\n  - usb: [{vendor: 1a86x}]\n")
    result = node.run(command)
    assert result.returncode == 1
    place = f"{node.bin}/config.yaml:4: devices[0].groups[0].usb[0].vendor"
    assert result.stderr == f'device-agent: {place}: got "1a86x": expected up to 4 hex digits, as lsusb prints them\n'


def test_check_fails_on_a_warning(node):
    assert node.run("check", "--preset=fuse").returncode == 0
    result = node.run("check", paths("fuse", "/dev/fuse", probe=["usb"]))
    assert result.returncode == 1
    assert "did you mean probes?" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["--version"], 0, __version__),
        (["--nonsense"], 2, "unknown flag --nonsense"),
        (["discovr"], 2, "did you mean discover?"),
        ([], 1, "no resources are configured"),
        (["--config", "/absent.yaml"], 1, "/absent.yaml: cannot read the config"),
        (["--preset=fuse", "--publish-capacity"], 1, "--node-name"),
    ],
)
def test_exit_status(node, arguments, status, text):
    result = node.run(*arguments)
    assert result.returncode == status
    assert text in result.stdout + result.stderr


def test_busy_port_is_an_error_before_anything_registers(node):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        address = f"127.0.0.1:{busy.getsockname()[1]}"
        result = node.run("--preset=fuse", "--listen", address)
    assert result.returncode == 1
    assert f"cannot listen on {address}: Address already in use" in result.stderr
    assert not node.kubelet.registrations


def test_without_http_its_libraries_are_not_loaded(node):
    node.start("--preset=fuse", "--listen=", env={"PYTHONPROFILEIMPORTTIME": "1"})
    node.offers(fuse=0)
    until(lambda: "pyudev" in node.log())
    assert not [
        name for name in ("aiohttp", "prometheus", "agent.cluster", "dra", "pynvml") if f" {name}" in node.log()
    ]


def test_logs_are_json_lines(node):
    node.start("--preset=fuse")
    until(lambda: "registered" in node.log())
    lines = [json.loads(line) for line in node.log().splitlines()]
    assert all(line.keys() >= {"ts", "caller", "msg", "level", "resource"} for line in lines)


def test_manifests(node):
    result = node.run("manifests", "--preset=dri", "--preset=fuse", "--kubernetes-version=1.34")
    policy, binding = yaml.safe_load_all(result.stdout)
    assert (policy["apiVersion"], policy["kind"]) == ("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy")
    assert binding["spec"]["policyName"] == policy["metadata"]["name"]
    assert "devic.es/dri.slots" in result.stdout
    assert node.run("manifests", "--preset=dri", "--kubernetes-version=1.28").returncode == 1


def test_demo():
    result = subprocess.run(
        [sys.executable, "-m", "agent", "demo"], capture_output=True, text=True, timeout=120, check=True
    )
    assert "gets /dev/dri/renderD129" in result.stdout
    assert "4. Hotplug" in result.stdout
    assert result.stderr == ""


def test_demo_serves_until_interrupted(node):
    node.address = free_address()
    command = [sys.executable, "-m", "agent", "demo", "--serve", "--listen", node.address]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as demo:
        try:
            until(lambda: [claim["pod"] for claim in node.claims()] == ["jellyfin"])
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
