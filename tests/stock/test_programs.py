"""Unchanged programs in the pods of deploy/examples, at the restricted Pod Security level and with no groups."""

import json
import re
import socket
from functools import reduce
from operator import xor

import pytest

from tests.stock.node import until
from tests.stock.recipes import chart, connect, inside, output, start, wait_log
from tests.stock.sound import hearing, play_across_a_reboot, play_across_a_replug, plug_card_1

# What Zigbee2MQTT calls at its start, when its settings name no adapter and no port.
DISCOVER = """
require("/app/node_modules/zigbee-herdsman/dist/adapter/adapterDiscovery").discoverAdapter().then(found => {
    require("fs").openSync(found.path, "r+");
    console.log("found " + JSON.stringify(found));
}).catch(error => console.log("failed " + error));
setInterval(() => {}, 60000);
"""
# Sends bytes to the device, which sends them back, and then waits for it at another address. libusb reads the bus once
# for a context, and after that learns of changes from udev's events alone.
FOLLOW = """
import time, usb1
with usb1.USBContext() as context:
    last = None
    while True:
        context.handleEventsTimeout(0)
        device = context.getByVendorIDAndProductID(0x051D, 0x0002)
        if device and device.getDeviceAddress() != last:
            last = device.getDeviceAddress()
            handle = device.open()
            with handle.claimInterface(0):
                ends = sorted(end.getAddress() for end in next(device.iterSettings()))
                handle.bulkWrite(ends[0], b"ping")
                print("address", last, "answers", handle.bulkRead(ends[1], 512).decode(), flush=True)
            handle.close()
        time.sleep(1)
"""
# A USB HID power device with one report, number 1: the battery's charge.
UPS = """
cd /sys/kernel/config/usb_gadget; [ ! -e ups ] || exit 0
mkdir ups; cd ups
echo 0x051d >idVendor; echo 0x0002 >idProduct
mkdir configs/c.1 functions/hid.ups; echo 2 >functions/hid.ups/report_length
basenc -d --base16 <<<05840904A1010924A1028501058509661500256475089501B10209668102C0C0 >functions/hid.ups/report_desc
ln -s functions/hid.ups configs/c.1
"""


@pytest.fixture(scope="module", autouse=True, params=["dra", "device-plugin"])
def api(node, request):
    with chart(node, api=request.param, publishCapacity=request.param != "dra", heal=True):
        yield request.param


@pytest.fixture
def zigbee_pod(node, hardware):
    """Holds a ConBee II, beside which the node has another adapter. Gives the pod and the stick's tty."""
    hardware.plug_ftdi("1", "NOTMINE")
    hardware.plug_gadget(3, "1cf1:0030", "acm", "ConBee II")
    return lambda *command: (start(node, "zigbee2mqtt", "herdsman", command=command), hardware.tty("3-1"))


def test_zigbee_herdsman_finds_its_stick_with_no_port_or_adapter_set(node, zigbee_pod):
    pod, tty = zigbee_pod("node", "-e", DISCOVER)
    log = wait_log(node, pod, "found ", "failed ")
    found = re.search("^found (.*)", log, re.MULTILINE)
    assert found, log
    assert json.loads(found[1]).items() >= {"adapter": "deconz", "path": tty}.items()


def test_udevadm_tells_of_the_pods_own_stick_alone(node, zigbee_pod):
    pod, tty = zigbee_pod("sleep", "infinity")
    assert inside(node, pod, "id") == "uid=1000 gid=1000 groups=1000\n"
    assert node.sh(f"stat -c '%a %G' {tty}") == "660 dialout"
    serials = r"^E: ID_SERIAL=(.*)"
    on_host = re.findall(serials, node.sh("udevadm info --export-db"), re.MULTILINE)
    assert any("NOTMINE" in each for each in on_host)
    (own,) = set(re.findall(serials, inside(node, pod, "udevadm", "info", "--export-db"), re.MULTILINE))
    assert "ConBee" in own
    (link,) = inside(node, pod, "ls", "/dev/serial/by-id").split()
    assert node.sh(f"realpath /dev/serial/by-id/{link}") == tty


def nmea(text):
    return f"${text}*{reduce(xor, text.encode()):02X}\r\n".encode()


def test_gpsd_reads_a_position_from_a_sticks_line(node, hardware, api):
    address = {"type": "unix", "data": {"path": api}}
    backend = {"type": "socket", "data": {"addr": address, "server": True, "wait": False}}
    node.qmp("chardev-add", id=api, backend=backend)
    hardware.plug("2", "usb-serial", chardev=api, serial="GPS", **{"always-plugged": True})
    client = connect(node, start(node, "gps", "tools"), 2947)
    with client, client.makefile() as reports, socket.socket(socket.AF_UNIX) as line:
        line.connect(str(node.folder / api))
        client.sendall(b'?WATCH={"enable": true};\n')

        def position():
            line.sendall(nmea("GPRMC,120000,A,5130.000,N,00715.000,E,0.0,0.0,010625,,"))
            client.sendall(b"?POLL;\n")
            poll = next(each for each in map(json.loads, reports) if each["class"] == "POLL")
            return [(fix["device"], fix["lat"], fix["lon"]) for fix in poll["tpv"] if "lat" in fix]

        assert until(position, "gpsd to have a position") == [("/dev/gps0", 51.5, 7.25)]


def test_ffmpeg_records_at_video0_from_a_camera_that_is_video3(node, hardware):
    node.sh("modprobe vivid node_types=1 vid_cap_nr=3")
    assert node.sh("ls /dev/video*") == "/dev/video3"
    assert re.search(r"frame= *25 ", output(node, start(node, "camera", "ffmpeg")))


def test_aplay_plays_on_card_1(node, hardware):
    plug_card_1(node, hardware)
    with hearing(node):
        output(node, start(node, "sound", "tools"))


def test_aplay_plays_again_in_the_same_pod_when_its_card_is_renumbered(node, hardware):
    before, after = play_across_a_replug(node, hardware)
    assert before == after


def test_aplay_plays_after_a_reboot_that_renumbers_the_card(node, hardware, api):
    before, after = play_across_a_reboot(node, hardware)
    # The kubelet refuses a device plugin's pod, and its Job makes another.
    assert (before == after) == (api == "dra")


def test_one_libusb_context_follows_a_replug(node, hardware):
    def address():
        return node.sh("cat /sys/bus/usb/devices/4-1/devnum")

    hardware.plug_gadget(4, "051d:0002", "Loopback")
    pod, first = start(node, "ups", "tools", command=["python3", "-c", FOLLOW]), address()
    wait_log(node, pod, f"address {first} answers ping")
    hardware.unplug_gadget(4)
    hardware.plug_gadget(4, "051d:0002", "Loopback")
    second = address()
    assert wait_log(node, pod, f"address {second} ") == f"address {first} answers ping\naddress {second} answers ping\n"


def test_nut_reads_a_batterys_charge_before_and_after_a_replug(node, hardware):
    def switch(bus):
        node.sh(f"echo {bus} >/sys/kernel/config/usb_gadget/ups/UDC")

    def tells(charge):
        node.sh(rf"printf '\x01\x{charge:x}' | timeout 10 dd of=/dev/hidg0")
        client.sendall(b"GET VAR ups battery.charge\n")
        return answers.readline() == f'VAR ups battery.charge "{charge}"\n'

    node.sh(UPS)
    switch("dummy_udc.1")
    client = connect(node, start(node, "ups", "tools"), 3493)
    with client, client.makefile() as answers:
        until(lambda: tells(80), "the charge")
        switch("")
        switch("dummy_udc.1")
        until(lambda: tells(55), "the charge after the replug")
    switch("")


def test_rtl_tcp_opens_a_device_with_a_receivers_ids(node, hardware):
    hardware.plug_gadget(3, "0bda:2838", "Loopback")
    with connect(node, start(node, "sdr", "tools"), 1234) as client:
        assert client.recv(4) == b"RTL0"
