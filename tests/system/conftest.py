import pytest

from tests.support.node import Node


@pytest.fixture
def node():
    node = Node()
    yield node
    print(node.log()[-4000:])
    node.close()
