import pytest

from tests.support.apiserver import ApiServer
from tests.support.node import Node


@pytest.fixture
def node():
    node = Node()
    yield node
    print(node.log()[-4000:])
    node.close()


@pytest.fixture
def api():
    server = ApiServer()
    yield server
    server.close()
