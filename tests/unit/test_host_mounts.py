import msgspec
import pytest

from agent.commands.remote.host_mounts import HostMount, PodSpec, host_mounts, is_below
from tests.support.sample_views import device


def mounts_of(host_path, **mount):
    container = {"name": "app", "volumeMounts": [{"name": "v", "mountPath": "/m/", **mount}]}
    spec = {"initContainers": [container], "volumes": [{"name": "v", "hostPath": host_path}]}
    return host_mounts(msgspec.convert(spec, PodSpec))


@pytest.mark.parametrize(
    ("host_path", "mount", "expected"),
    [
        ({"path": "/dev/dri/"}, {}, "/dev/dri"),
        ({"path": "//dev"}, {}, "/dev"),
        ({"path": "/dev"}, {"subPath": "ttyUSB0"}, "/dev/ttyUSB0"),
        ({"path": "/"}, {"subPath": "dev/snd"}, "/dev/snd"),
        ({"path": "/srv/stick", "type": "CharDevice"}, {}, "/srv/stick"),
    ],
)
def test_a_mount_of_hardware_has_its_whole_path(host_path, mount, expected):
    assert mounts_of(host_path, **mount) == [HostMount("app", "v", expected, "/m", privileged=False)]


@pytest.mark.parametrize("path", ["/dev/shm", "/dev/shm/cache", "/dev/null", "/devices", "/srv/dev", "/"])
def test_data_is_no_hardware(path):
    assert mounts_of({"path": path}) == []


def test_a_mount_covers_what_is_below_it_and_no_longer_name():
    [mount] = mounts_of({"path": "/dev/ttyUSB1"})
    assert is_below("/dev/ttyUSB1", mount.host_path)
    assert not is_below("/dev/ttyUSB10", mount.host_path)
    [folder] = mounts_of({"path": "/dev/dri"})
    assert is_below("/dev/dri/card0", folder.host_path)


def test_a_link_in_by_id_reaches_the_stick_with_that_serial():
    [mount] = mounts_of({"path": "/dev/serial/by-id/usb-Acme_Stick_A1-if00-port0"})
    assert mount.reaches(device(attributes={"serial": "A1", "interface": "00"}))
    assert not mount.reaches(device(attributes={"serial": "1", "interface": "00"}))
