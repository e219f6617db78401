from contextlib import closing

import pytest

from tests.support.dra import Rig
from tests.support.edits import Config
from tests.support.forking import ForkingNode
from tests.support.laptop import Cluster
from tests.support.needs import need_device_files
from tests.support.page import browser, page  # noqa: F401
from tests.support.pod_server import PodServer
from tests.support.presets import crowded  # noqa: F401
from tests.support.stalling import stall  # noqa: F401


@pytest.fixture
def node():
    node = ForkingNode()
    yield node
    print(node.log()[-4000:])
    node.close()


@pytest.fixture
def api():
    server = PodServer()
    yield server
    server.close()


@pytest.fixture
def cluster(node):
    return Cluster(node)


@pytest.fixture
def rig(node):
    """For --api dra, on a host with one device file."""
    node.mknod("/dev/thing0", 60, 7)
    with closing(Rig(node)) as rig:
        yield rig


@pytest.fixture
def config(node):
    """A config file for an agent that can serve live devices."""
    need_device_files(node.dir)
    return Config(node, "--boot-grace-seconds=0")
