"""The real libudev listens in namespaces that stand for a pod and for the host."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.needs import need, need_root
from tests.support.node import matching
from tests.support.portable import admit, files, plug
from tests.support.waiting import until

RADIO = matching("radio", subsystem="usb", serial="A1") | {"live": True, "portable": True}
# With libusb's filter, which the kernel applies to the hashes in a message's head.
LISTENER = """
import json, os, sys, pyudev
monitor = pyudev.Monitor.from_netlink(pyudev.Context())
monitor.filter_by("usb", "usb_device")
monitor.start()
print("listening", flush=True)
for device in iter(monitor.poll, None):
    is_there = os.path.exists(device.device_node.replace("/dev/bus/usb", sys.argv[1]))
    print(json.dumps([device.action, device.device_node, device.properties["ID_VENDOR_ID"], is_there]), flush=True)
"""


@pytest.fixture(autouse=True)
def root():
    need_root()


@pytest.fixture
def listen(node):
    """Starts a process that has the reply's /run/udev, and shows it in the host's /proc under this number."""
    need(not subprocess.run(["unshare", "-mn", "true"], check=False).returncode, "namespaces", in_ci=False)
    node.at("/proc/self").symlink_to("2")
    started = []

    def start(reply, pid):
        script = 'mount -t tmpfs none /run && mkdir /run/udev && mount --bind "$0" /run/udev && exec "$@"'
        command = [files(reply)["/run/udev"], sys.executable, "-c", LISTENER, files(reply)["/dev/bus/usb"]]
        with open(log := node.dir / f"heard-{pid}", "w") as output:
            started.append(subprocess.Popen(["unshare", "-mn", "sh", "-c", script, *command], stdout=output))
        until(log.read_text)
        node.at(f"/proc/{pid}").symlink_to(f"/proc/{started[-1].pid}")
        return lambda: [json.loads(line) for line in log.read_text().split("\n")[1:-1]]

    yield start
    for each in started:
        each.kill()
        each.wait()


@pytest.fixture(autouse=True)
def usb_devices_have_their_type(node):
    sysfs = node.sysfs

    def with_type(path, subsystem, name=None, **more):
        if name and name.startswith("bus/usb"):
            major, minor = more["numbers"]
            more["uevent"] = f"MAJOR={major}\nMINOR={minor}\nDEVNAME={name}\nDEVTYPE=usb_device"
        return sysfs(path, subsystem, name, **more)

    node.sysfs = with_type


def test_pod_hears_of_its_own_device_and_the_host_hears_nothing(node, config, listen):
    plug(node, 0)
    config.start(RADIO)
    reply = admit(node, "radio")
    # As a pod with hostNetwork has it.
    host, pod = listen(reply, 1), listen(reply, 7)
    plug(node, 1, "B2", "1-2")
    node.unplug("1-1")
    until(pod)
    plug(node, 3)
    until(lambda: len(pod()) == 2)
    # The agent notes what it has told just afterwards.
    until(lambda: "001/007" in files(reply)["/run/udev/.told"].read_text())
    node.kill()
    node.unplug("1-1"), plug(node, 4)
    config.start()
    until(lambda: len(pod()) == 4)
    assert pod() == [
        [action, f"/dev/bus/usb/001/00{address}", "10c4", action == "add"]
        for action, address in (("remove", 4), ("add", 7), ("remove", 7), ("add", 8))
    ]
    assert host() == []
    assert not node.status()["warnings"]


def test_agent_that_lacks_the_privilege_says_so(node, config):
    need(shutil.which("setpriv"), "setpriv")
    plug(node, 0)
    node.start(RADIO, *config.flags, launcher=["setpriv", "--bounding-set=-sys_admin"])
    (warning,) = until(lambda: node.status()["warnings"])
    assert "get no udev events" in warning and "lacks CAP_SYS_ADMIN" in warning
    assert "/run/udev/data/c189:3" in files(admit(node, "radio"))


def test_agent_that_sees_only_its_own_processes_says_so(node, config):
    node.at("/proc/self").symlink_to("1")
    config.start(RADIO)
    (warning,) = until(lambda: node.status()["warnings"])
    assert "does not show the host's processes" in warning and "--proc-dir" in warning
