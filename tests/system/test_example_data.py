"""No example loses its user's data, or lets its application erase a stick."""

import os
import subprocess
from contextlib import contextmanager

import pytest
import yaml

from tests.support.examples import NAMES, claims, load, pod_spec, with_last_step

# By the applications' own documents and images: where each keeps what it cannot make again.
LASTING = {
    "camera": {"/recordings"},
    "frigate": {"/config", "/media/frigate"},
    "jellyfin": {"/config"},
    "octoprint": {"/octoprint/octoprint"},
    "zigbee2mqtt": {"/app/data"},
    "zwave-js-ui": {"/usr/src/app/store"},
}
SCRATCH = {"/cache", "/dev/shm"}
NETWORK = {"configuration.yaml": "advanced: {network_key: [1, 2]}\n", "database.db": "{}\n"}


def mounted(spec, kind):
    names = {volume["name"] for volume in spec.get("volumes", []) if kind in volume}
    containers = spec.get("initContainers", []) + spec["containers"]
    mounts = [mount for container in containers for mount in container.get("volumeMounts", [])]
    return {mount["mountPath"] for mount in mounts if mount["name"] in names}


@pytest.mark.parametrize("name", NAMES)
def test_lasting_data_is_on_a_claim_and_never_in_an_emptydir(name):
    spec = pod_spec(load(name))
    assert mounted(spec, "emptyDir") <= SCRATCH
    assert mounted(spec, "persistentVolumeClaim") == LASTING.get(name, set())


@pytest.mark.parametrize("name", LASTING)
def test_the_claims_are_in_another_file_and_have_one_writer(name):
    example = load(name)
    spec = pod_spec(example)
    used = {volume.get("persistentVolumeClaim", {}).get("claimName") for volume in spec["volumes"]} - {None}
    assert used == {claim["metadata"]["name"] for claim in claims(name)}
    assert example["kind"] == "Job" or example["spec"]["strategy"] == {"type": "Recreate"}
    user = spec.get("securityContext", {})
    assert user.get("fsGroup") == user.get("runAsGroup")


@contextmanager
def zigbee2mqtt(data, files=(), serial="A1", port="1-1"):
    """Runs the example's script on a folder with these files. It prints `started` in place of starting the program."""
    for name, text in dict(files).items():
        (data / name).write_text(text)
    *shell, script = pod_spec(load("zigbee2mqtt"))["containers"][0]["command"]
    env = {"PATH": os.environ["PATH"], "ZIGBEE2MQTT_DATA": str(data), "NODE_NAME": "attic", "DEVICE_ZIGBEE_PORT": port}
    if serial:
        env["DEVICE_ZIGBEE_SERIAL"] = serial
    command = [*shell, with_last_step(script, "echo started")]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout
        finally:
            process.kill()


def starts(data, files=(), **stick):
    with zigbee2mqtt(data, files, **stick) as log:
        first_word = log.readline().split()[0]
    return {"started": True, "Waiting:": False}[first_word]


def offered_commands(log):
    """The two in the log, less kubectl's part: to keep the network, and to make a new one."""
    lines = [log.readline() for _ in range(5)]
    return [line.partition(" -- ")[2].split() for line in lines if "kubectl exec" in line]


@pytest.mark.parametrize(
    "files",
    [
        pytest.param({}, id="a new volume"),
        pytest.param({"stick.A1": ""}, id="nothing was copied"),
        pytest.param(NETWORK, id="the copy may be under way"),
        pytest.param(NETWORK | {"stick.B2": ""}, id="the data of another stick"),
        pytest.param({"new-network.B2": ""}, id="a new network for another stick"),
        pytest.param(NETWORK | {"stick.A1": "", "database.db": ""}, id="no devices"),
        pytest.param(NETWORK | {"stick.A1": "", "configuration.yaml": ""}, id="no config"),
        pytest.param(NETWORK | {"stick.A1": "", "configuration.yaml": "  pan_id: GENERATE\n"}, id="a first config"),
    ],
)
def test_zigbee2mqtt_waits_where_it_would_erase_the_stick(tmp_path, files):
    assert not starts(tmp_path, files)


@pytest.mark.parametrize("serial", ["A1", "", "a b/../$(c)"])
def test_zigbee2mqtt_starts_once_its_data_is_copied_and_from_then_on(tmp_path, serial):
    with zigbee2mqtt(tmp_path, NETWORK, serial) as log:
        keep, _ = offered_commands(log)
        subprocess.run(keep, check=True)
        assert log.readline() == "started\n"
    assert starts(tmp_path, serial=serial)
    # Only its port tells a stick with no serial number from another.
    assert starts(tmp_path, serial=serial, port="1-2") == bool(serial)


def test_a_new_zigbee_network_is_made_once_and_for_one_stick(tmp_path):
    with zigbee2mqtt(tmp_path, {"stick.B2": ""}) as log:
        _, erase = offered_commands(log)
        subprocess.run(erase, check=True)
        assert log.readline() == "started\n"
    assert not starts(tmp_path)
    assert starts(tmp_path, NETWORK)
    assert not starts(tmp_path, serial="B2")


def test_frigates_first_config_detects_with_the_coral(tmp_path):
    subprocess.run(pod_spec(load("frigate"))["initContainers"][0]["command"], cwd=tmp_path, check=True)
    config = yaml.safe_load((tmp_path / "config.yml").read_text())
    assert list(config["detectors"].values()) == [{"type": "edgetpu", "device": "usb"}]
    assert config["detect"]["enabled"]


@pytest.mark.parametrize("file", ["config.yml", "config.yaml"])
def test_frigate_keeps_the_users_config(tmp_path, file):
    (tmp_path / file).write_text("mine")
    subprocess.run(pod_spec(load("frigate"))["initContainers"][0]["command"], cwd=tmp_path, check=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {file: "mine"}
