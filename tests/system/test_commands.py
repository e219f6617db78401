import json
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from agent import __version__
from tests.support.needs import need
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
        (["run", "--suggest"], 2, "--suggest is a flag of discover"),
        (["--suggest"], 0, "# For the devices that are plugged in"),
        (["check", "--preset", "fuse, tun,", "--preset=kvm"], 0, "ok: devic.es/fuse, devic.es/tun, devic.es/kvm"),
        (["--preset=fuse", "--json", "--serve", "check", "--listen="], 0, "ok: devic.es/fuse"),
        (["discover", "--label", "gpu"], 2, "expected one label"),
        ([], 1, "no resources are configured"),
        (["--config", "/absent.yaml"], 1, "/absent.yaml: cannot read the config"),
        (["--preset=fuse", "--publish-capacity"], 1, "--node-name"),
    ],
)
def test_exit_status(node, arguments, status, text):
    result = node.run(*arguments)
    assert result.returncode == status
    assert text in result.stdout + result.stderr


def test_each_command_has_its_own_help(node):
    commands = ("run", "discover", "check", "manifests", "demo")
    texts = {command: node.run(command, "--help").stdout for command in commands}
    owners = {
        flag: [command for command in commands if f"  {flag}" in texts[command]]
        for flag in ("--suggest", "--serve", "--kubernetes-version", "--heal")
    }
    assert list(owners.values()) == [["discover"], ["demo"], ["check", "manifests"], ["run"]]
    assert node.run("-h", "check").stdout == texts["check"]
    assert all(f"\n  {command} " in node.run("--help").stdout for command in commands)


def test_commands_read_the_files_that_they_are_given(node):
    for name, preset in (("config", "fuse"), ("good", "tun"), ("broken", "fuze")):
        (node.bin / f"{name}.yaml").write_text(f"presets: [{preset}]")
    assert node.run("check", "good.yaml").stdout == "ok: devic.es/tun\n"
    assert node.run("check", "-", input="presets: [kvm]").stdout == "ok: devic.es/kvm\n"
    result = node.run("check", "broken.yaml", "absent.yaml", "good.yaml")
    assert (result.returncode, result.stdout) == (1, "good.yaml: ok: devic.es/tun\n")
    assert [line.split(":")[1] for line in result.stderr.splitlines()] == [" broken.yaml", " absent.yaml"]
    assert [each["name"] for each in node.discover("good.yaml")["resources"]] == ["devic.es/tun"]


def test_check_reads_a_values_file(node):
    values = node.bin / "values.yaml"
    values.write_text("image: {repository: mine}\nconfig:\n  devices: [{name: dri, count: 2}, {preset: tun}]")
    assert node.run("check", values).stdout == "ok: devic.es/dri, devic.es/tun\n"
    assert node.run("--config", values).returncode == 1
    values.write_text("heal: true\nconfig:\n  presets: [fuze]")
    assert "values.yaml:3: presets: got" in node.run("check", values).stderr
    values.write_text("api: dra\nconfig:\n  devices: [{name: a.b}, {name: a_b}]")
    assert "DeviceClass" in node.run("check", values).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        [{"name": "a.b"}, {"name": "a_b"}],
        ["--preset=fuse", f"--domain={'a' * 56}"],
        ["--preset=fuse", "--kubernetes-version=1.33"],
    ],
)
def test_check_refuses_what_manifests_refuses(node, arguments):
    checked, written = (node.run(command, "--api=dra", *arguments) for command in ("check", "manifests"))
    assert (checked.returncode, checked.stderr) == (1, written.stderr)
    assert node.run("check", *arguments).returncode == 0


def test_capability_that_no_probe_can_report_is_a_warning(node):
    resource = {"name": "gpu", "preset": "dri", "expose": ["VAProfileH265Main"]}
    result = node.run("check", resource)
    assert (result.returncode, "did you mean VAProfileHEVCMain?" in result.stderr) == (1, True)
    node.start(resource)
    assert "did you mean VAProfileHEVCMain?" in node.status()["warnings"][0]


def test_discover_tells_what_is_not_offered_and_why(node):
    node.mknod("/dev/it")
    probed = paths("it", "/dev/it", probes=[{"command": ["printf", "a\\nb\\nc\\n"]}], expose=["b"])
    arguments = probed, paths("absent", "/dev/absent"), "--node-name=pi"
    document, text = node.discover(*arguments), node.run("discover", *arguments).stdout
    assert (document["node"], document["version"], document["api"]) == ("pi", __version__, "device-plugin")
    assert "(add them to expose):\n  devic.es/it: a, c\n" in text
    (skip,) = document["skipped"]
    assert f"{skip['reason']}\n      Remedy: {skip['remedy']}" in text


def test_discover_shows_a_probes_note(node):
    node.gpu(128, script="printf 'VAProfileH264High/VAEntrypointEncSliceLP\\n  VA_RC_CQP\\n'")
    text = node.run("discover", paths("dri", "/dev/dri/*", probes=["vaapi"])).stdout
    assert re.search(r"Skipped:\n  devic.es/dri.*in place of -encode for VAProfileH264High.*\n +Remedy: .*HuC", text)


def test_suggestion_mentions_a_failed_probe(node):
    node.vainfo(128, script="echo 'no driver' >&2; echo 'presets: [kvm]' >&2; exit 1")
    node.child(node.pci("0000:06:00.0", "1002:73df"), "drm", "dri/renderD128")
    text = node.run("discover", "--suggest").stdout
    assert "# The vaapi probe of the preset dri failed on /dev/dri/renderD128" in text
    assert yaml.safe_load(text) == {"presets": ["gpu"]}


def test_discover_in_the_agents_container_takes_its_flags(node):
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
    works = shutil.which("unshare") and subprocess.run([*unshare, "true"], check=False).returncode == 0
    need(works, "namespaces")
    (node.root / "data").mkdir()
    mount = {"name": "it", "groups": [{"paths": [{"path": "/data", "type": "Mount"}]}]}
    (node.dir / "its.yaml").write_text(json.dumps({"devices": [mount]}))
    # The container's first process has the agent's name and flags, and starts the command as `kubectl exec` would.
    first = node.dir / "device-agent"
    first.write_text(f"{sys.executable} -m agent discover --json; exit")
    flags = [f"--config={node.dir}/its.yaml", f"--host-root={node.root}", f"--state-dir={node.state}", "--api=dra"]
    document = json.loads(subprocess.check_output([*unshare, "sh", first, *flags], timeout=60))
    assert (document["api"], [device["resource"] for device in document["devices"]]) == ("dra", ["devic.es/it"])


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
    until(lambda: "skipped" in node.log())
    loaded = {line.rpartition("|")[2].strip() for line in node.log().splitlines() if line.startswith("import time:")}
    assert "agent.kubelet.plugins" in loaded
    assert not loaded & {"aiohttp", "agent.status.server", "agent.cluster", "agent.nvidia.monitor", "pynvml"}


def test_without_api_access_openssl_is_not_loaded(node):
    (node.bin / "config.yaml").write_text("presets: [dri, zigbee, video, nvidia]")
    node.forks = False
    # coverage.py would load it.
    agent = node.start(env={"COVERAGE_PROCESS_CONFIG": ""})
    node.offers(dri=0)
    assert [node.get(route)[0] for route in ("/", "/devices", "/metrics")] == [200] * 3
    libraries = Path(f"/proc/{agent.pid}/maps").read_text()
    assert "_http_parser" in libraries
    assert re.findall(r"\b_(?:ssl|hashlib)\.cpython", libraries) == []


def test_logs_are_json_lines(node):
    node.start("--preset=fuse")
    until(lambda: "registered" in node.log())
    lines = [json.loads(line) for line in node.log().splitlines()]
    assert all(line.keys() >= {"ts", "caller", "msg", "level", "resource"} for line in lines)


def test_manifests(node):
    result = node.run("manifests", "--preset=dri", "--preset=fuse", "--kubernetes-version=1.34")
    _, _, policy, binding = yaml.safe_load_all(result.stdout)
    assert (policy["apiVersion"], policy["kind"]) == ("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy")
    assert binding["spec"]["policyName"] == policy["metadata"]["name"]
    assert "devic.es/dri.slots" in result.stdout
    assert node.run("manifests", "--preset=dri", "--kubernetes-version=1.28").returncode == 1


def test_manifests_restrict_resources(node):
    def labels(*arguments):
        result = node.run("manifests", *arguments)
        assert result.returncode == 0, result.stderr
        return set(re.findall(r"access\.devic\.es/(\w+)", result.stdout))

    (node.bin / "values.yaml").write_text("restricted: [dri]")
    assert labels("--preset=tun") == {"bluetooth", "uinput"}
    assert labels("--preset=tun", "--restricted=tun,video", "--restricted=sound") == {"tun", "video", "sound"}
    assert (labels("values.yaml"), labels("values.yaml", "--restricted=tun")) == ({"dri"}, {"tun"})
    assert labels("--preset=uinput", "--restricted=") == labels("--preset=tun", "--kubernetes-version=1.29") == set()
    assert "did you mean video?" in node.run("manifests", "--preset=tun", "--restricted=vidoe").stderr
    assert "takes Kubernetes 1.30" in node.run("manifests", "--preset=uinput", "--kubernetes-version=1.29").stderr
    assert "a flag of manifests" in node.run("--preset=tun", "--restricted=tun").stderr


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
