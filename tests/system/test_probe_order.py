"""The kernel numbers controllers as they start. No ID may rest on that, and holders of one that did keep their disk."""

import base64
import json
import os
import shutil
import stat

import pytest

from agent.cordons.annotations import CORDON, cordons_in
from agent.cordons.hardware import with_cordons
from agent.model.device import Family
from agent.model.names import digest
from tests.support.container import leads_to
from tests.support.finding import found_by
from tests.support.host import REAL_NODES
from tests.support.needs import need
from tests.support.node import matching
from tests.support.protobuf import pack
from tests.support.released_ids import NAME, as_released
from tests.support.waiting import until

PCI = "/sys/devices/pci0000:00/0000:01:00.0"
DISKS = matching("it", subsystem="block")


def block(node, path):
    """With a partition. Returns its node."""
    need(REAL_NODES, "the right to make device nodes")
    disk = path.rpartition("/")[2]
    for folder in (path, f"{path}/{disk}{'p' * disk[-1].isdigit()}1"):
        name, minor = folder.rpartition("/")[2], len(list(node.at("/dev/x").parent.iterdir()))
        node.sysfs(folder, "class/block")
        node.at(f"{folder}/uevent").write_text(f"DEVNAME={name}\n")
        node.link(f"/sys/dev/block/60:{minor}", folder)
        os.mknod(node.at(f"/dev/{name}"), stat.S_IFBLK | 0o660, os.makedev(60, minor))
    return f"/dev/{disk}"


# Each makes two devices, numbered from `n` or, if that is odd, the other way round. It returns their nodes.


def nvme(node, n):
    controllers = (node.pci(f"0000:0{slot}:00.0", "144d:a80a") for slot in (1, 2))
    return [block(node, f"{at}/nvme/nvme{k}/nvme{k}n1") for at, k in zip(controllers, (n, n ^ 1), strict=True)]


def nvme_with_several_paths(node, n):
    folder = "/sys/devices/virtual/nvme-subsystem/nvme-subsys"
    for k, name in zip((n, n ^ 1), "ab", strict=True):
        node.sysfs(f"{folder}{k}", "class/nvme-subsystem", subsysnqn=f"nqn.{name}")
    return [block(node, f"{folder}{k}/nvme{k}n1") for k in (n, n ^ 1)]


def sata(node, n):
    node.pci("0000:01:00.0", "8086:a352")
    units = (f"{PCI}/ata{k + 1}/host{k}/target{k}:0:0/{k}:0:0:0" for k in (n, n + 1))
    return [block(node, f"{unit}/block/sd{'ab'[(n + k) % 2]}") for k, unit in enumerate(units)]


def sas(node, n):
    node.pci("0000:01:00.0", "1000:0097")
    for wwid, k in (("naa.a", n % 2), ("naa.b", 1 - n % 2)):
        unit = f"{PCI}/host{n}/port-{n}:{k}/end_device-{n}:{k}/target{n}:0:{k}/{n}:0:{k}:0"
        node.sysfs(unit, "bus/scsi", wwid=wwid)
        yield block(node, f"{unit}/block/sd{'ab'[k]}")


def tapes(node, n):
    node.pci("0000:01:00.0", "1000:0097")
    for target, k in ((1, n), (3, n ^ 1)):
        node.child(f"{PCI}/host{n}/target{n}:0:{target}/{n}:0:{target}:0", "scsi_tape", f"st{k}")
        yield f"/dev/st{k}"


def i2c(node, n):
    node.pci("0000:01:00.0", "8086:a323")
    for k in (n + 9, n + 10):
        node.child(f"{PCI}/i2c-{k}", "i2c-dev", f"i2c-{k}")
        yield f"/dev/i2c-{k}"


def touchpads(node, n):
    node.pci("0000:01:00.0", "8086:a368")
    for address, k in (("002c", n), ("002d", n ^ 1)):
        node.child(f"{PCI}/i2c-{n}/{n}-{address}/0018:06CB:CE26.000{k}", "hidraw", f"hidraw{k}")
        yield f"/dev/hidraw{k}"


EVERY = matching("it", subsystem="*")


def found(node):
    return {device.nodes[0].entry.path: device for device in found_by(node, EVERY).devices}


def cordoned(node, key=None):
    """Each device by its first node, under a cordon with this key."""
    each = found_by(node, EVERY)
    cordons, _ = cordons_in({CORDON + key: "{}"} if key else {})
    (family,) = with_cordons(
        [Family(resource=each.resource, devices=each.devices, names={})], cordons, (), {}, unread=False
    )
    return {device.nodes[0].entry.path: device for device in family.devices}


@pytest.mark.parametrize("hardware", [nvme, nvme_with_several_paths, sata, sas, tapes, i2c, touchpads])
def test_ids_and_cordons_outlast_other_numbers(node, hardware):
    need(REAL_NODES, "the right to make device nodes")
    paths, before = list(hardware(node, 0)), cordoned(node)
    assert before.keys() == set(paths)
    node.forget_hardware()
    renamed, after = list(hardware(node, 1)), cordoned(node, before[paths[0]].hardware[0].key)
    assert [after[path].ids for path in renamed] == [before[path].ids for path in paths]
    assert [after[path].cordoned for path in renamed] == [True, False]


def test_a_cordon_that_names_the_numbers_still_holds(node):
    first, second = sata(node, 0)
    key = f"{cordoned(node)[first].hardware[0].ids[0]}.{digest('/ata1/host0/target0:0:0/0:0:0:0')}"
    assert [cordoned(node, key)[path].cordoned for path in (first, second)] == [True, False]


def test_a_virtual_disk_has_its_partitions_too(node):
    block(node, "/sys/devices/virtual/block/md0")
    assert [device.label for device in found(node).values()] == ["/dev/md0, /dev/md0p1"]


@pytest.mark.parametrize(
    ("hardware", "subsystem", "place", "role", "ending", "reboots_first"),
    [
        (nvme, "block", "nvme/nvme0", "disk", "", False),
        (nvme, "block", "nvme/nvme0/nvme0n1", "disk", "p1", True),
        (sata, "block", "ata1/host0/target0:0:0/0:0:0:0", "disk", "", False),
        (tapes, "scsi_tape", "host0/target0:0:1/0:0:1:0", "st", "", True),
        (i2c, "i2c-dev", "i2c-9", "ic_9", "", False),
    ],
)
def test_an_earlier_holder_keeps_its_id_and_its_hardware(node, hardware, subsystem, place, role, ending, reboots_first):
    own, other = hardware(node, 0)
    id, paths = as_released(node, f"match:{subsystem}:{PCI}/{place}", {f"{role}-0": own.removeprefix("/dev/") + ending})
    ((link, target),) = paths.items()
    wire = base64.b64encode(pack((3, pack((1, target), (2, link), (3, "mrw"))))).decode()
    node.kubelet.held = [{"pod": "old", "resource": NAME, "id": id, "init": False, "wire": wire}]
    node.kubelet.write_checkpoint()
    # The second time, the held path is the other device's or nobody's.
    for n in (1,) if reboots_first else (0, 3, 1):
        node.forget_hardware()
        own, other = hardware(node, n)
        node.start(matching("it", subsystem=subsystem), "--boot-grace-seconds=0")
        until(lambda: id in node.kubelet.healthy(NAME))
        node.offers(it=1)
        assert leads_to(link) == own + ending
        assert [each["nodes"][0]["hostPath"] for each in node.status()["devices"] if each["free"]] == [other]
        until(lambda: list(node.state.glob("held/*.json")))
        node.kill()
        shutil.rmtree(node.state / "links")


def test_under_dra_an_earlier_holder_of_a_partition_gets_no_more(node, rig):
    nvme(node, 0)
    rig.allocate("a", rig.start(DISKS, devices=2)[0])
    rig.prepare("a")
    node.kill()
    id, paths = as_released(node, f"match:block:{PCI}/nvme/nvme0/nvme0n1", {"disk-0": "nvme0n1p1"})
    (file,) = (each for each in rig.home.rglob("*.json") if "uid-a" in each.name)
    record = json.loads(file.read_text())
    del record["shares"][0]["grant"]
    record["shares"][0] |= {"resource": NAME, "ids": [id], "paths": paths}
    file.write_text(json.dumps(record | {"version": 1}))
    node.forget_hardware()
    nvme(node, 1)
    rig.start(DISKS)
    numbers = node.at("/dev/nvme1n1p1").stat().st_rdev
    until(lambda: rig.nodes("a") == {"/dev/nvme0n1p1": (60, os.minor(numbers))})
    rig.offered(1)
