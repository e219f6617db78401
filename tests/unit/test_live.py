import asyncio
import errno
import os
import time

from agent.dra.files import ClaimFiles
from agent.grants.live.layout import home_of
from agent.grants.plan import FOLDER, DeviceFile
from agent.grants.task import Places
from agent.grants.writer import Writer
from agent.host.state_folder import StateFolder
from agent.ledger.files import LedgerFiles
from agent.ledger.ledger import Ledger
from agent.model.device import Device, Family, Live
from agent.model.spec import Group, Match, Resource
from agent.runtime.activity import Activity
from tests.support import as_user
from tests.support.finding import inventory_of
from tests.support.host import REAL_NODES

NAME = "a/printer"


def test_claim_is_not_released_while_its_reply_waits_for_the_folder(tmp_path, monkeypatch):
    folder = str(tmp_path)
    live = Live(
        home=home_of(folder, NAME), folders=("/dev/usb",), mount_path="", ranges=(), permissions="rw", standing=True
    )
    device = Device(seed="s", slots=1, group=0, nodes=(), live=live)
    resource = Resource(name=NAME, groups=(Group(match=(Match(subsystem="usbmisc"),), live="all"),))
    family = Family(resource=resource, devices=(device,), names={NAME: frozenset()})
    ledger, activity, released = Ledger(), Activity(), []
    activity.owned = {NAME}
    ledger.update([family], inventory_of([family]))
    ledger.allocate(ledger.books[NAME], NAME, [device.ids], time.monotonic() - 60)

    def slow_disk(writer, wanted):
        released.append(ledger.settle([], [], time.monotonic()))
        return {}

    async def reply():
        places = Places(state_dir=folder, live_dir=folder, host_root=folder, proc_dir=folder, agent="one")
        files = LedgerFiles(ledger, activity, places, StateFolder(folder), lambda troubles: None)
        async with asyncio.TaskGroup() as tasks:
            writing = tasks.create_task(files.run())
            await files.write_for_reply(NAME)
            writing.cancel()

    monkeypatch.setattr(Writer, "write", slow_disk)
    asyncio.run(reply())
    assert released and not any(released)
    assert len(ledger.settle([], [], time.monotonic() + 2)) == 1


def test_full_disk_leaves_no_folder_a_node_of_another_device(tmp_path, monkeypatch):
    def files(*minors):
        wanted = {str(tmp_path): FOLDER}
        for name, minor in zip("ab", minors, strict=True):
            wanted[f"{tmp_path}/{name}"] = FOLDER
            wanted[f"{tmp_path}/{name}/tty"] = DeviceFile(188, minor, 0o660, os.getgid())
        return wanted

    def no_room(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    if not REAL_NODES:
        monkeypatch.setattr(os, "lstat", as_user.lstat)
        monkeypatch.setattr(os, "mknod", as_user.mknod)
    writer = Writer()
    writer.read([str(tmp_path)])
    assert writer.write(files(0, 1)) == {}
    assert len(list(tmp_path.glob("?/tty"))) == 2
    monkeypatch.setattr(os, "mknod", no_room)
    assert writer.write(files(1, 0))[str(tmp_path)].errno == errno.ENOSPC
    assert not list(tmp_path.glob("?/tty"))


def test_full_disk_leaves_no_outdated_cdi_spec(tmp_path):
    specs = ClaimFiles(str(tmp_path), "dra_", durable=False)
    assert specs.sync({"a": b"188:0"}) == {}
    (tmp_path / "dra_draft").mkdir()
    assert specs.sync({"a": b"188:1"}).keys() == {"a"}
    assert specs.uids() == []
