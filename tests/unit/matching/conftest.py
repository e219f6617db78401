import pytest

from tests.support import as_user
from tests.support.host import Host


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr("os.lstat", as_user.lstat)
    return Host(tmp_path)
