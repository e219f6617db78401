"""One resource's trouble stays its own, and no input ends the process."""

import base64
import os

import pytest

from tests.support.host import USB_BUS
from tests.support.kubelet import grpc
from tests.support.node import matching, paths
from tests.support.protobuf import pack
from tests.support.waiting import until

UART = paths("uart", "/dev/ttyS*")
SHARE = {"name": "share", "groups": [{"paths": [{"path": "/mnt/nas/films", "type": "Mount"}]}]}
STICK = matching("stick", subsystem="tty", vendor="10c4")


def waiting(node, name):
    return next(each["waiting"] for each in node.status()["resources"] if each["name"] == f"devic.es/{name}")


def plug_uarts(node, first, count):
    for number in range(first, first + count):
        node.mknod(f"/dev/ttyS{number}")
        node.offers(uart=number + 1)


def test_dead_mount_keeps_its_devices_and_holds_up_neither_others_nor_the_exit(node, stall):
    node.start(UART, SHARE, env=stall.env)
    node.offers(share=1)
    stall.on("/mnt/nas")
    plug_uarts(node, 0, 2)
    assert "/mnt/nas/films" in until(lambda: waiting(node, "share"))
    node.offers(share=1)
    node.agent.terminate()
    assert node.agent.wait(10) == 0


def test_mount_that_is_dead_at_the_start_is_offered_once_it_answers(node, stall):
    stall.on("/mnt/nas")
    node.start(UART, SHARE, env=stall.env)
    plug_uarts(node, 0, 1)
    until(lambda: waiting(node, "share"))
    assert "does not answer" in node.skipped()
    threads = len(os.listdir(f"/proc/{node.agent.pid}/task"))
    plug_uarts(node, 1, 12)
    # Idle threads come and go, but there is not one more for each scan.
    assert len(os.listdir(f"/proc/{node.agent.pid}/task")) < threads + 6
    stall.on()
    node.offers(share=1)
    until(lambda: not node.status()["warnings"])


def test_mute_usb_device_holds_up_no_other_even_of_its_resource(node, stall):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="MUTE")
    stall.on(f"{USB_BUS}/1-1/serial")
    node.start(STICK, env=stall.env)
    node.plug("1-2", "10c4:ea60", 5, 1, serial="FINE")
    node.offers(stick=1)
    assert "1-1" in until(lambda: waiting(node, "stick"))
    stall.on()
    node.offers(stick=2)


def test_usb_strings_are_read_once_and_only_of_devices_that_could_match(node, stall):
    node.plug("1-1", "10c4:ea60", 4, 0, serial="A1")
    node.plug("1-2", "0781:5581", 5, serial="DISK")
    node.start(STICK, UART, env=stall.env)
    plug_uarts(node, 0, 3)
    assert stall.serials_read() == ["1-1"]
    node.unplug("1-1")
    node.offers(stick=0)
    node.plug("1-1", "10c4:ea60", 6, 0, serial="A2")
    until(
        lambda: [each["attributes"].get("serial") for each in node.status()["devices"] if each["attributes"]] == ["A2"]
    )


@pytest.mark.slow
def test_log_that_nobody_reads_stops_nothing_and_its_lost_lines_are_counted(node):
    node.mknod("/dev/ttyS0")
    unread, pipe = os.pipe()
    node.start(UART, launcher=["sh", "-c", f'exec "$@" >/dev/fd/{pipe}', "-"], pass_fds=[pipe])
    os.close(pipe)
    node.offers(uart=1)
    # A refusal is logged with the ID, so these are megabytes.
    for _ in range(400):
        with pytest.raises(grpc.RpcError):
            node.kubelet.allocate("devic.es/uart", "x" * 5000)
    (line,) = (line for line in node.get("/metrics")[1].splitlines() if "dropped" in line and line[0] != "#")
    assert float(line.split()[-1]) > 0
    node.agent.terminate()
    assert node.agent.wait(10) == 0
    os.close(unread)


def test_link_of_very_many_parts_is_followed(node):
    node.mknod("/dev/real")
    node.at("/dev/ttyS0").symlink_to("./" * 1500 + "real")
    node.at("/dev/ttyS1").symlink_to("ttyS1")
    node.start(UART)
    node.offers(uart=1)


def test_glob_through_loops_of_links_is_refused_at_its_limit(node):
    for number in range(12):
        node.at(f"/dev/loops/{number}").symlink_to(".")
    node.mknod("/dev/ttyS0")
    node.start(paths("loops", "/dev/loops/*/*/*/*/*/*/*"), UART)
    node.offers(uart=1, loops=0)
    until(lambda: "limit of 20,000 paths" in node.skipped())


def test_nul_in_an_attributes_name_is_refused(node):
    result = node.run("check", matching("odd", attributes={"a\0b": "c"}))
    assert result.returncode != 0
    assert "attributes" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("id", ["", "GPU-1::0", "ü" * 70])
def test_any_id_in_the_checkpoint_is_borne(node, id):
    node.mknod("/dev/ttyS0")
    wire = base64.b64encode(pack((1, pack((1, "VISIBLE"), (2, "0"))))).decode()
    node.kubelet.held = [{"pod": "old", "resource": "devic.es/uart", "id": id, "init": False, "wire": wire}]
    node.kubelet.write_checkpoint()
    node.start(UART)
    node.offers(uart=1)
    assert (id in node.kubelet.lists["devic.es/uart"]) == bool(id)


def test_name_that_is_offered_stays_when_another_resource_wants_all_the_names(node):
    node.mknod("/dev/gpu")
    node.start(
        UART | {"probes": [{"command": ["seq", "510"]}]},
        paths("gpu", "/dev/gpu", probes=[{"command": ["echo", "h264"]}]),
    )
    node.offers(**{"gpu-h264": 1})
    node.mknod("/dev/ttyS0")
    until(lambda: "share of" in node.skipped(), 60)
    assert "devic.es/gpu-h264" in [each["name"] for each in node.status()["resources"]]
    assert node.kubelet.registrations["devic.es/gpu-h264"] == 1
