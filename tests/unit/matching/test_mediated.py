"""Mediated devices, such as virtual GPUs."""

import pytest

from tests.support.finding import found_by, nodes, reply_of
from tests.support.hardware import mediated_device
from tests.support.mediated import FIRST, LARGE, SECOND, card_with
from tests.support.node import matching

SMALL = {"attributes": {"mdev_type": "nvidia-222"}}


@pytest.mark.parametrize(
    "match",
    [
        {"subsystem": "mdev", **SMALL},
        {"subsystem": "vfio", "vendor": "10de", **SMALL},
        {"vendor": "10de", "attributes": {"mdev_type/name": "GRID T4-1B"}},
    ],
)
def test_each_is_a_device_and_kubevirt_gets_its_uuid(host, match):
    card_with(host, {FIRST: 7, SECOND: 8, LARGE: 9})
    found = found_by(host, matching("vgpu", **match) | {"kubevirt": True})
    assert nodes(found) == [["vfio/7"], ["vfio/8"]]
    assert found.devices[0].title == "GRID T4-1B (/dev/vfio/7, port 0000:41:00.0)"
    reply = reply_of(found.resource, found.resource.name, found.devices)
    assert [file.container_path for file in reply.nodes] == ["/dev/vfio/7", "/dev/vfio/8", "/dev/vfio/vfio"]
    told = {name: value for name, value in reply.env.items() if "_RESOURCE_" in name}
    assert told == {"MDEV_PCI_RESOURCE_DEVIC_ES_VGPU": f"{FIRST},{SECOND}"}


def test_a_match_on_the_card_gives_none_of_its_mediated_devices(host):
    card = card_with(host, {FIRST: 7})
    host.drm(card, 0)
    host.child(f"{card}/{FIRST}", "vfio-dev", "vfio/devices/vfio0")
    assert nodes(found_by(host, matching("gpu", vendor="10de"))) == [["dri/card0", "dri/renderD128"]]
    assert nodes(found_by(host, matching("vgpu", subsystem="mdev"))) == [["vfio/7", "vfio/devices/vfio0"]]


def test_one_on_no_card_is_found_and_one_can_be_excluded(host):
    parent = host.sysfs("/sys/devices/virtual/mtty/mtty", "class/mtty")
    mediated_device(host, parent, FIRST, 0), mediated_device(host, parent, SECOND, 1)
    entry = matching("ports", subsystem="mdev") | {"exclude": {"attributes": {"mdev_uuid": FIRST}}}
    assert nodes(found_by(host, entry)) == [["vfio/1"]]
