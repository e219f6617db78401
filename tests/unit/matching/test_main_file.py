"""Which file of a device with a block device gets the `mountPath`."""

import os
import stat

import pytest

from tests.support.finding import found_by, reply_of
from tests.support.needs import need_root


@pytest.mark.parametrize(
    ("block", "other", "mount_path", "main"),
    [
        ("sr0", "sg0", "/dev/cdrom", "sr0"),
        ("sr0", "sg0", "/dev/sg5", "sg0"),
        ("mtdblock0", "mtd0", "/dev/flash", "mtd0"),
        ("sda", "snd/controlC0", "/dev/recorder", "snd/controlC0"),
    ],
)
def test_a_block_device_is_the_main_file_only_of_a_drive(host, block, other, mount_path, main):
    need_root()
    interface = host.plug("1-1", "1234:0001", 2)
    host.child(interface, "misc", other)
    host.child(interface, "block", block)
    host.at(f"/dev/{block}").unlink()
    # Major 60 has no driver, so the file opens no disk of this machine.
    os.mknod(host.at(f"/dev/{block}"), stat.S_IFBLK | 0o660, os.makedev(60, 99))
    found = found_by(host, {"name": "thing", "groups": [{"match": {"vendor": "1234"}, "mountPath": mount_path}]})
    reply = reply_of(found.resource, found.resource.name, found.devices)
    assert [node.entry.path for node in reply.nodes if node.container_path == mount_path] == [f"/dev/{main}"]
