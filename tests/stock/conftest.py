"""One stock node for the whole run. The tests themselves run outside it."""

import platform
import shutil

import pytest

from tests.e2e.conftest import pytest_runtest_makereport, session_cluster, tools  # noqa: F401
from tests.guest.rig.hardware import Hardware
from tests.stock.node import stock_node
from tests.stock.recipes import remove_pods
from tests.support.needs import need


@pytest.fixture(scope="session")
def node(session_cluster, request):  # noqa: F811
    need(platform.machine() == "x86_64", "amd64")
    for program in ("qemu-system-x86_64", "mke2fs", "ssh"):
        need(shutil.which(program), program)
    # ffmpeg's image is as large as all the others.
    records = any("ffmpeg" in test.name for test in request.session.items)
    with stock_node(session_cluster, ["tools", "herdsman", "ttys", *(["ffmpeg"] if records else [])]) as node:
        # Each pod of the tests must meet this level.
        session_cluster.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        yield node


@pytest.fixture
def hardware(node):
    """What a test plugs in. It goes with the test's pods."""
    # The buses of the USB devices that the node's kernel plays itself. udev loads every driver.
    node.sh("modprobe dummy_hcd num=2; modprobe libcomposite")
    hardware = Hardware(node)
    yield hardware
    remove_pods(node)
    hardware.clear()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """DRA goes first, since Kubernetes 1.34 keeps it from a name that a device plugin has served."""
    items.sort(key=lambda test: not test.name.endswith("[dra]"))
