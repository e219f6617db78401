"""Saves the files of docs/tutorial.md, runs its `console` blocks and compares their output, where ... is anything."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.e2e.image_chart import CHART, IMAGE, NAMESPACE, load_images, uninstall
from tests.e2e.lab import BUSYBOX, NODE, REPOSITORY, SCRATCH, Cluster, until
from tests.e2e.workers import HOST_ROOT
from tests.support.host import Host

TUTORIAL = (REPOSITORY / "docs/tutorial.md").read_text().replace("attic", NODE)
# tests/release installs the chart from a registry. Here the checkout's stands for it.
TUTORIAL = TUTORIAL.replace(
    "oci://REGISTRY/charts/device-agent", f"{CHART} --set image.repository={IMAGE},image.tag=slim"
)
HOME = f"{SCRATCH}/home"
STICK = {"ids": "10c4:ea60", "product": "Sonoff Zigbee 3.0 USB Dongle", "serial": "Z1"}
# Unlike a reader's, the agent is shown a made-up sysfs.
PROFILE = f"""
set -eo pipefail
cd {HOME}
PATH={Path(sys.executable).parent}:$PATH
helm() {{
  [[ $1 != install ]] || set -- "$@" --set 'hostMounts={{{SCRATCH}}},extraArgs={{--host-root={HOST_ROOT}}}'
  command helm "$@"
}}
"""


class Reader:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._host, self._profile = cluster, Host(cluster.path(SCRATCH)), PROFILE
        self.commands = 0
        cluster.path(HOME).mkdir()
        cluster.adopt_sysfs(HOST_ROOT)

    def plug(self, port: int, tty: int, **hardware: str) -> None:
        self._cluster.mknod(f"/dev/ttyUSB{tty}", 60, 100 + tty)
        self._host.plug(f"1-{port}", hardware.pop("ids"), port, tty, **hardware)

    def unplug(self, port: int, tty: int) -> None:
        self._host.unplug(f"1-{port}")
        self._cluster.unplug(f"/dev/ttyUSB{tty}")

    def follow(self, heading: str) -> None:
        section = re.split(r"\n##+ ", TUTORIAL.partition(f"# {heading}")[2])[0]
        for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", section, re.S):
            self._cluster.write(f"{HOME}/{name}", text)
        for block in re.findall(r"```console\n(.*?)```", section, re.S):
            for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
                self._type(*step.split("\n", 1))

    def _type(self, command: str, shown: str) -> None:
        def prints_it() -> bool:
            printed = self._cluster.run("bash", "-c", self._profile + command)
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
            assert re.fullmatch(pattern, " ".join(printed.split())), f"{command} printed:\n{printed}"
            return True

        self.commands += 1
        if re.match(r"\w+=", command):
            self._profile += f"{command}\n"
        elif command.startswith("kubectl devices"):
            until(prints_it, command, timeout=20)
        else:
            prints_it()


@pytest.fixture
def reader(cluster: Cluster) -> Iterator[Reader]:
    load_images(cluster)
    cluster.run("ctr", "-n", "k8s.io", "images", "tag", "--force", BUSYBOX, "docker.io/library/busybox:1.37")
    yield Reader(cluster)
    uninstall(cluster)


def test_tutorial(reader: Reader, cluster: Cluster) -> None:
    reader.plug(2, 0, **STICK)
    for heading in ("1. Install", "2. Give", "3. Ask"):
        reader.follow(heading)
    reader.unplug(2, 0)
    reader.follow("4. Unplug")
    reader.plug(3, 1, **STICK)
    reader.follow("Plug it into another port")
    reader.plug(4, 0, ids="0403:6001", product="P1 Cable")
    reader.follow("5. Add")
    config = cluster.get("-n", NAMESPACE, "configmap", "device-agent")["data"]["config.yaml"]
    assert "zigbee" in config
    assert "p1-cable" in config
    reader.follow("6. Clean")
    assert reader.commands == TUTORIAL.count("\n$ ")
