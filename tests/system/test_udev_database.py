"""The agent follows the records in udev's database that its config goes by, and no others."""

import asyncio

from agent.host.events import FolderWatch
from tests.support.node import matching


def test_a_device_follows_its_record(node):
    node.plug("1-1", "10c4:ea60", 2, 0)
    record = node.at("/run/udev/data/c188:0")
    node.start(matching("it", subsystem="tty", properties={"ID_MODEL": "Stick"}))
    node.offers(it=0)
    for model, count in (("Stick", 1), ("Other", 0), ("Stick", 1)):
        draft = record.with_name(".#draft")
        draft.write_text(f"E:ID_MODEL={model}\n")
        draft.rename(record)
        node.offers(it=count)


def test_an_ignored_file_is_no_event(tmp_path):
    async def first_event():
        events = asyncio.Queue()
        watch = FolderWatch(events.put_nowait, ignores=lambda folder, name: (folder, name) == (str(tmp_path), "n7"))
        task = asyncio.create_task(watch.run())
        await events.get()
        watch.add(str(tmp_path))
        for name in ("n7", "c188:0"):
            (tmp_path / name).touch()
        try:
            return await events.get()
        finally:
            task.cancel()

    assert asyncio.run(first_event()) == "c188:0"
