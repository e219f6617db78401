import pytest

from tests.support.node import Node


@pytest.fixture
def node():
    node = Node()
    yield node
    node.close()
