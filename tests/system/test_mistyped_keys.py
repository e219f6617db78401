"""A mistyped key hands out nothing more, and takes nothing from a holder."""

import pytest

from tests.support.live import admitted, live, sees
from tests.support.node import matching, paths
from tests.support.presets import by_resource
from tests.support.waiting import until

FUSE = paths("fuse", "/dev/fuse")
EXCLUD = {"exclud": {"port": "1-1"}}


@pytest.fixture
def sticks(node):
    node.mknod("/dev/fuse")
    node.plug("1-1", "0403:6001", 4, 0)
    node.plug("1-2", "067b:2303", 5, 1)


def offered(status):
    return by_resource(status | {"devices": [device for device in status["devices"] if not device["withheld"]]})


@pytest.mark.parametrize(
    ("entry", "left"),
    [
        ({"name": "serial"} | EXCLUD, {"fuse": ["fuse"]}),
        (matching("mine", subsystem="tty") | EXCLUD, {"fuse": ["fuse"]}),
        (matching("mine", subsystem="tty", prot="1-1"), {"fuse": ["fuse"], "serial": ["ttyUSB1"]}),
        (
            {"name": "mine", "grups": [{"paths": [{"path": "/dev/ttyUSB0"}]}]},
            {"fuse": ["fuse"], "serial": ["ttyUSB1"]},
        ),
        ({"name": "mine", "paths": [{"path": "/dev/ttyUSB0"}]}, {}),
    ],
)
def test_auto_leaves_what_the_entry_would_have_had_or_excluded(node, sticks, entry, left):
    status = node.discover("--preset=auto", entry)
    assert offered(status) == left
    (skip,) = (skip for skip in status["skipped"] if skip["resource"] == f"devic.es/{entry['name']}")
    assert "did you mean" in skip["reason"]


@pytest.mark.parametrize("how", ["reload", "restart"])
@pytest.mark.parametrize("mistake", [EXCLUD, {"paths": []}], ids=["mistyped", "misplaced"])
def test_holder_keeps_its_device_and_nobody_else_gets_one(node, sticks, config, how, mistake):
    stick = matching("stick", subsystem="tty") | {"probes": ["usb"]}
    config.start(stick, FUSE)
    node.offers(stick=2, fuse=1, **{"stick-usb-0403-6001": 1})
    node.kubelet.admit("a", "devic.es/stick-usb-0403-6001")
    config.change(how, stick | mistake, FUSE)
    node.offers(stick=0, fuse=1)
    assert "did you mean" in node.skipped()
    assert "devic.es/stick is not offered" in node.log()
    (held,) = until(lambda: [device for device in node.status()["devices"] if device["claims"]])
    assert (held["present"], held["reason"]) == (True, None)
    config.change("reload", stick, FUSE)
    until(lambda: len(node.kubelet.free("devic.es/stick")) == 1)


@pytest.mark.parametrize("mistake", [EXCLUD, {"paths": []}], ids=["mistyped", "misplaced"])
def test_live_holder_still_follows_its_device(node, config, mistake):
    reply = admitted(node, config, live(how="all"))
    config.change("reload", live(how="all") | mistake)
    node.offers(radio=0)
    node.plug("1-1", "10c4:ea60", 4, 0)
    sees(reply, {"/dev/radio/tty": (188, 0)})


@pytest.mark.parametrize("extra", ["/dev/ttyUSB*", "/dev"])
def test_exclude_narrows_extra_devices(node, sticks, extra):
    node.start("--preset=auto", FUSE | {"extraDevices": [{"path": extra}], "exclude": {"port": "1-1"}})
    node.offers(fuse=1)
    given = {device["host_path"] for device in node.kubelet.admit("a", "devic.es/fuse")["devices"]}
    assert given & {"/dev", "/dev/ttyUSB0", "/dev/ttyUSB1"} == {"/dev/ttyUSB1"}
    assert "the extra device /dev/ttyUSB0 is excluded" in node.skipped()
    assert "serial" not in offered(node.status())


@pytest.mark.parametrize(("optional", "left"), [(False, {}), (True, {"fuse": ["fuse"]})])
def test_excluded_extra_device_counts_as_missing(node, sticks, optional, left):
    keys = {"extraDevices": [{"path": "/dev/ttyUSB0", "optional": optional}], "exclude": {"port": "1-1"}}
    assert offered(node.discover(FUSE | keys)) == left
