import asyncio
import errno
import os
import time

import pytest

from agent.dra.files import ClaimFiles
from agent.grants import writer as live_files
from agent.grants.live.layout import home_of
from agent.grants.live.plan import File, Folder, Home
from agent.grants.task import LiveFolders
from agent.ledger.ledger import Ledger
from agent.model.device import Device, Family, Live
from agent.model.spec import Resource
from agent.runtime.activity import Activity
from tests.support import as_user
from tests.support.host import REAL_NODES

NAME = "a/printer"


def test_claim_is_not_released_while_its_reply_waits_for_the_folder(monkeypatch):
    live = Live(
        home=home_of("/live", NAME), folders=("/dev/usb",), mount_path="", ranges=(), permissions="rw", standing=True
    )
    device = Device(seed="s", slots=1, group=0, nodes=(), live=live)
    ledger, activity, released = Ledger(), Activity(), []
    activity.owned = {NAME}
    ledger.update([Family(resource=Resource(name=NAME), devices=(device,), names={NAME: frozenset()})])
    ledger.allocate(ledger.books[NAME], NAME, [device.ids], time.monotonic() - 60)

    def slow_disk(*arguments, **options):
        released.append(ledger.settle([], [], time.monotonic()))

    async def furnish():
        folders = LiveFolders("/live", ledger, activity)
        async with asyncio.TaskGroup() as tasks:
            writer = tasks.create_task(folders.run())
            await folders.furnish(NAME)
            writer.cancel()

    monkeypatch.setattr("agent.grants.writer.sync", slow_disk)
    asyncio.run(furnish())
    assert released == [[]]
    assert len(ledger.settle([], [], time.monotonic() + 2)) == 1


def test_full_disk_leaves_no_folder_a_node_of_another_device(tmp_path, monkeypatch):
    def home(*minors):
        files = ({"tty": File(188, minor, 0o660, os.getgid())} for minor in minors)
        return Home(folders={f"{tmp_path}/{name}": Folder(each) for name, each in zip("ab", files, strict=True)})

    def no_room(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    if not REAL_NODES:
        monkeypatch.setattr(os, "lstat", as_user.lstat)
        monkeypatch.setattr(os, "mknod", as_user.mknod)
    live_files.sync(str(tmp_path), home(0, 1), removable=None)
    assert len(list(tmp_path.glob("?/tty"))) == 2
    monkeypatch.setattr(os, "mknod", no_room)
    with pytest.raises(OSError, match="No space"):
        live_files.sync(str(tmp_path), home(1, 0), removable=None)
    assert not list(tmp_path.glob("?/tty"))


def test_full_disk_leaves_no_outdated_cdi_spec(tmp_path):
    specs = ClaimFiles(str(tmp_path), "dra_", durable=False)
    assert specs.sync({"a": b"188:0"}) == {}
    (tmp_path / "dra_draft").mkdir()
    assert specs.sync({"a": b"188:1"}).keys() == {"a"}
    assert specs.uids() == []
