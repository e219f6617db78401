"""The one class for the files of the state folder."""

import asyncio
import json
import os

import pytest
from msgspec import Struct

from agent.host.state_file import StateFile

LATER = '{"version": 2, "names": {"another": "shape"}}'
DAMAGED = ["", "[]", "{}", '{"version": 1, "names": 3}', '{"version": "1"}', "[" * 100_000, "\udcff"]


class Names(Struct):
    names: tuple[str, ...]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "names.json"


def file_at(path, **options):
    return StateFile(str(path), Names, loss="the names are forgotten", **options)


def test_what_was_written_is_read_by_the_next_agent(tmp_path):
    path, names = tmp_path / "state/names.json", Names(("a", os.fsdecode(b"not UTF-8 \xff")))
    assert file_at(path).write(names)
    assert json.loads(path.read_text()) == {"version": 1, "names": list(names.names)}
    assert path.parent.stat().st_mode & 0o777 == 0o700
    assert file_at(path).read() == names


def test_an_absent_file_is_no_trouble(path):
    file = file_at(path)
    assert (file.read(), file.warning) == (None, None)


def test_none_deletes_it(path):
    file_at(path).write(Names(("a",)))
    assert file_at(path).write(None)
    assert not path.exists()


def test_the_same_content_is_written_again_only_once_the_file_is_gone(path):
    file = file_at(path)
    file.write(Names(("a",)))
    inode = path.stat().st_ino
    file.write(Names(("a",)))
    assert path.stat().st_ino == inode
    path.unlink()
    file.write(Names(("a",)))
    assert path.exists()


@pytest.mark.parametrize("content", [Names(("a",)), None])
@pytest.mark.parametrize("is_read_first", [True, False])
def test_a_later_releases_file_stays_until_a_person_deletes_it(path, content, is_read_first):
    path.write_text(LATER)
    file = file_at(path)
    if is_read_first:
        assert file.read() is None
    assert not file.write(content)
    assert path.read_text() == LATER
    assert "it has version 2, and this release reads 1), so the names are forgotten" in file.warning
    path.unlink()
    assert file.write(content)
    assert (file.stored, file.warning) == (content, None)


@pytest.mark.parametrize("text", DAMAGED, ids=range(len(DAMAGED)))
@pytest.mark.parametrize("irreplaceable", [False, True])
def test_a_damaged_file_is_replaced_unless_it_is_irreplaceable(path, text, irreplaceable):
    path.write_bytes(os.fsencode(text))
    file = file_at(path, irreplaceable=irreplaceable)
    assert file.read() is None
    assert f"cannot read {path}" in file.warning
    assert file.write(Names(("a",))) != irreplaceable
    assert (path.read_bytes() == os.fsencode(text)) == irreplaceable
    assert bool(file.warning) == irreplaceable


def test_a_failed_write_keeps_the_old_content_and_is_tried_again(path):
    file, draft = file_at(path), path.with_name("names.json.new")
    file.write(Names(("old",)))
    draft.mkdir()

    async def main():
        warnings = asyncio.Queue()
        task = asyncio.create_task(file.keep_stored(warnings.put_nowait))
        assert await warnings.get() is None
        file.store_soon(Names(("new",)))
        assert f"cannot write {path}" in await warnings.get()
        assert file_at(path).read() == Names(("old",))
        draft.rmdir()
        assert await warnings.get() is None
        task.cancel()

    asyncio.run(asyncio.wait_for(main(), 20))
    assert file_at(path).read() == Names(("new",))
