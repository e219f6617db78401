"""`paths` and `usb` groups, names and limits, on a scratch tree."""

import pytest

from agent.matching.identity import Usb, identify, remember
from agent.model import names
from tests.support.finding import found_by


def find(host, *groups):
    """Each device as {host path: container path}, and the reasons for the rest."""
    found = found_by(host, {"name": "it", "groups": groups})
    devices = [{node.entry.path: node.container_path for node in device.nodes} for device in found.devices]
    return devices, "\n".join(f"{skip.reason}; {skip.remedy}" for skip in found.skipped)


def test_zipping_sorts_by_bytes_and_repeats_up_to_limit(host):
    for name in ("control", "tty2", "tty10", "tty1"):
        host.mknod(f"/dev/{name}")
    entries = [{"path": "/dev/control", "limit": 2}, {"path": "/dev/tty*"}, {"path": "/dev/no", "optional": True}]
    devices, skipped = find(host, {"paths": entries})
    assert [list(device) for device in devices] == [["/dev/control", "/dev/tty1"], ["/dev/control", "/dev/tty10"]]
    assert "/dev/tty2 has no partner" in skipped


def test_folder_is_passed_on_or_expanded(host):
    host.mknod("/dev/snd/controlC0")
    host.mknod("/dev/snd/deeper/pcm")
    host.link("/dev/snd/by-path/card", "/dev/snd/controlC0")
    host.at("/dev/snd/plain").touch()
    path = {"path": "/dev/snd/", "mountPath": "/audio"}
    assert find(host, {"paths": [path]})[0] == [{"/dev/snd": "/audio"}]
    expanded = {"/dev/snd/controlC0": "/audio/controlC0", "/dev/snd/deeper/pcm": "/audio/deeper/pcm"}
    assert find(host, {"paths": [path | {"expand": True}]})[0] == [expanded]


def test_what_a_runtime_would_refuse_is_skipped(host):
    host.mknod("/dev/good")
    host.mknod("/dev/\udcff")
    host.at("/dev/file").touch()
    host.at("/dev/absolute").symlink_to("/dev/good")
    host.at("/dev/loop").symlink_to("loop/../loop")
    # These would lead to this machine's own /dev/null if they left the root.
    host.at("/dev/outside").symlink_to("/dev/null")
    host.at("/dev/climbs").symlink_to("../" * 20 + "dev/null")
    devices, skipped = find(host, {"paths": [{"path": "/dev/*"}]})
    assert [path for device in devices for path in device] == ["/dev/absolute", "/dev/good"]
    assert skipped.count("dangling link") == 3
    assert "use type: Mount" in skipped
    assert r"/dev/\xff has a name" in skipped


def test_usb_group_bundles_its_matches_and_hints_at_decimal_ids(host):
    host.plug("1-1", "0bda:2838", 4)
    host.plug("1-2", "0bda:2838", 5)
    host.plug("1-3", "1a86:1d63", 6)
    (bundle,), _ = find(host, {"usb": [{"vendor": "0bda", "product": 2838}]})
    assert list(bundle) == ["/dev/bus/usb/001/004", "/dev/bus/usb/001/005"]
    devices, skipped = find(host, {"usb": [{"vendor": "1a86", "product": 7523}]})
    assert devices == []
    assert "write 1a86:1d63" in skipped


def test_later_group_takes_the_ids_that_two_groups_share(host):
    host.mknod("/dev/fuse")
    groups = [{"count": n, "paths": [{"path": "/dev/fuse", "mountPath": f"/{n}"}]} for n in (1, 3, 2)]
    devices, skipped = find(host, *groups)
    assert devices == [{"/dev/fuse": "/2"}, {"/dev/fuse": "/3"}]
    assert "group 2 finds /dev/fuse too" in skipped


def test_ids_over_the_limit_are_refused_by_name(host):
    for name in "abc":
        host.mknod(f"/dev/{name}")
    devices, skipped = find(host, {"count": 25_000, "paths": [{"path": "/dev/*"}]})
    assert len(devices) == 2
    assert "50,000 IDs" in skipped


def test_released_formulas():
    assert names.slot_id("/dev/fuse", 10) == "f7e8f333e072c3f7168aa29d521ea71277d1e45b"
    assert names.id_suffix("devic.es/dri", "devic.es/dri-vaapi") == "-692c8c50"
    assert names.sub_name("devic.es/" + "a" * 60, "vaapi") == "devic.es/" + "a" * 54 + "-14981b5f"
    assert names.env_name("nvidia.com/gpu-cc-8.9") == "DEVICES_GPU_CC_8_9"


def identities(*scenes):
    """Each scene is the ports that hold a stick with one and the same serial. Returns who is who in the last."""
    known = ()
    for ports in scenes:
        present = [Usb("10c4:ea60", "0001", port) for port in ports]
        known = remember(known, present)
    return {usb.port: identify(usb, known).split(":")[3] for usb in present}


@pytest.mark.parametrize(
    ("scenes", "expected"),
    [
        (["a", "", "b"], {"b": "serial"}),
        (["ab"], {"a": "port", "b": "port"}),
        (["ab", "b"], {"b": "port"}),
        (["b", "ab"], {"a": "port", "b": "serial"}),
        (["b", "ab", "a"], {"a": "port"}),
        (["b", "ab", "a", "ac"], {"a": "port", "c": "serial"}),
    ],
)
def test_twins(scenes, expected):
    assert identities(*scenes) == expected
