"""deploy/systemd/, as systemd reads it."""

import os
import shutil
import subprocess

import pytest

from tests.support.needs import need
from tests.support.unit_file import UNIT

KUBELETS = [
    "kubelet",
    "k3s",
    "k3s-agent",
    "rke2-server",
    "rke2-agent",
    "k0scontroller",
    "k0sworker",
    "snap.microk8s.daemon-kubelite",
]


@pytest.fixture
def verify(tmp_path):
    """Runs `systemd-analyze verify` on the unit, with these others beside it. Returns all that it says."""
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    # It checks that the program exists, and this one is not installed.
    program = f"ExecStart={shutil.which('true')} "
    (tmp_path / UNIT.name).write_text(UNIT.read_text().replace("ExecStart=device-agent ", program))

    def verify(others):
        for name, text in others.items():
            (tmp_path / name).write_text(text)
        command = ["systemd-analyze", "verify", *(f"./{name}" for name in (UNIT.name, *others))]
        environment = {"PATH": os.environ["PATH"]}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    return verify


def test_systemd_finds_no_fault(verify):
    assert verify({}) == (0, "")


@pytest.mark.parametrize("kubelet", KUBELETS)
def test_it_is_ordered_before_each_distributions_kubelet(verify, kubelet):
    """A kubelet that asks to come first makes a cycle, but only if the unit says the opposite."""
    contrary = f"[Unit]\nRequires={UNIT.name}\nBefore={UNIT.name}\n[Service]\nExecStart=true\n"
    _, said = verify({f"{kubelet}.service": contrary})
    assert "ordering cycle" in said
