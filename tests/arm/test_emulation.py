import os
import subprocess
from contextlib import closing
from pathlib import Path

from tests.support.node import Node, paths

TRIPLETS = {"arm64": "aarch64-linux-gnu", "armhf": "arm-linux-gnueabihf"}


def test_the_agent_under_test_is_emulated():
    with closing(Node()) as node:
        node.mknod("/dev/stick")
        agent = node.start(paths("stick", "/dev/stick"))
        node.offers(stick=1)
        assert f"/{TRIPLETS[os.environ['ARM']]}/libc.so" in Path(f"/proc/{agent.pid}/maps").read_text()


def test_demo():
    command = [os.environ["ARM_PYTHON"], "-m", "agent", "demo"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert "gets /dev/dri/renderD129" in result.stdout
    assert "4. Hotplug" in result.stdout
    assert result.stderr == ""
