"""One guest for the whole run, and one agent in it for each setting. The tests themselves run outside."""

import contextlib

import pytest

from tests.guest.rig.agent import SETTINGS, Agent
from tests.guest.rig.hardware import PREPARE, Hardware
from tests.guest.rig.install import MissingPrerequisite, install
from tests.guest.rig.machine import Machine
from tests.guest.rig.waiting import until
from tests.support.needs import need

# udevd goes on tidying /run/udev after `control --exit` has returned.
STOP_UDEVD = """
udevadm settle
udevadm control --exit
for _ in $(seq 150); do grep -qs '(systemd-udevd) [^Z]' /proc/[0-9]*/stat || break; sleep 0.2; done
rm -rf /run/udev
"""


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    try:
        unpacked = install()
    except MissingPrerequisite as missing:
        need(False, f"what the guest is made of: {missing}")
    with contextlib.closing(Machine(tmp_path_factory.mktemp("guest"), unpacked)) as machine:
        machine.wait_for_boot()
        machine.sh(PREPARE)
        yield machine


@pytest.fixture(scope="session", params=["no-udevd", "pod", "host"])
def agent(request, machine):
    agent = Agent(machine, SETTINGS[request.param])
    if agent.setting.udevd:
        machine.sh("/lib/systemd/systemd-udevd --daemon >/dev/console 2>&1; udevadm control --ping")
    try:
        machine.call("start", agent.setting.config, agent.setting.like_a_pod)
        until(agent.is_ready, seconds=240, every=1)
        yield agent
    finally:
        status = machine.call("stop")
        if agent.setting.udevd:
            machine.sh(STOP_UDEVD)
        print(machine.console())
    assert status == 0


@pytest.fixture
def hardware(machine, agent):
    hardware = Hardware(machine)
    yield hardware
    # pytest shows this beside a failure.
    console = machine.console()
    print(console)
    hardware.clear()
    if "Traceback" in console:
        pytest.fail("the guest's console shows a traceback", pytrace=False)
