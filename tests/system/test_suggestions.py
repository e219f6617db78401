"""What a suggested entry gives a pod, for each kind of hardware."""

import json

import pytest
import yaml

from agent.commands.remote.report import Answer
from agent.commands.remote.suggest import render
from agent.discovery.hardware.listing import Item, Listing
from tests.support.edits import Config
from tests.support.hardware import iommu_group, mediated_device
from tests.support.host import USB_BUS
from tests.support.waiting import until

UUID = "4b20d080-1b54-4048-85b3-a6a62d165c0"


def hardware(node):
    return json.loads(node.get("/hardware")[1])["hardware"]


def suggested(node):
    """Each suggestion by its name, the risky ones too."""
    node.start("--preset=fuse")
    items = [item for item in hardware(node) if item["suggestion"]]
    found = {item["suggestion"].get("name") or item["suggestion"]["preset"]: item for item in items}
    assert len(found) == len(items)
    return found


def given(node, items):
    """The files of each device of each resource, with all these entries in one config."""
    config = node.dir / "pasted.yaml"
    config.write_text(json.dumps({"devices": [item["suggestion"] for item in items.values()]}))
    assert node.run("check", "--config", config).returncode == 0
    status = node.discover("--config", config)
    assert status["warnings"] == []
    found = {}
    for device in status["devices"]:
        files = " ".join(sorted(file["hostPath"].removeprefix("/dev/") for file in device["nodes"]))
        found.setdefault(device["resource"].removeprefix("devic.es/"), []).append(files)
    return {name: sorted(devices) for name, devices in found.items()}


def scsi_drive(node, parent, host, model, generic, **attributes):
    drive = node.sysfs(f"{parent}/host{host}/target{host}:0:0/{host}:0:0:0", "bus/scsi", model=model, **attributes)
    node.child(drive, "scsi_generic", f"sg{generic}")
    node.child(drive, "bsg", f"bsg/{host}:0:0:0")
    return drive


def drives(node, numbers):
    """The kernel numbers them as they answer."""
    sata = node.pci("0000:00:17.0", "8086:a352", "ahci")
    disk, first, second, tape = numbers
    for port, number in enumerate((first, second), 2):
        node.child(scsi_drive(node, f"{sata}/ata{port}", number, "BD-RE  WH16NS40 ", number), "block", f"sr{number}")
    whole = node.child(scsi_drive(node, f"{sata}/ata1", disk, "SSD 870", disk, wwid="naa.5002"), "block", "sda")
    node.sysfs(f"{whole}/sda1", "class/block", "sda1")
    drive = scsi_drive(node, node.pci("0000:05:00.0", "1000:0097", "mpt3sas"), tape, "ULT3580-TD5", tape)
    node.child(drive, "scsi_tape", "st0"), node.child(drive, "scsi_tape", "nst0")


def test_a_drive_is_one_entry_with_all_its_files_whatever_their_numbers(node):
    drives(node, (0, 1, 2, 3))
    items = suggested(node)
    assert [name for name, item in items.items() if item["risk"]] == ["ssd-870"]
    assert [drive["nodes"] for drive in items["bd-re-wh16ns40"]["alike"]] == [
        ["/dev/sr1", "/dev/sg1"],
        ["/dev/sr2", "/dev/sg2"],
    ]
    node.kill(), node.forget_hardware()
    drives(node, (3, 2, 0, 1))
    assert given(node, items) == {
        "bd-re-wh16ns40": ["sg0 sr0", "sg2 sr2"],
        "ssd-870": ["sda sda1 sg3"],
        "ult3580-td5": ["nst0 sg1 st0"],
    }


def test_one_of_two_equal_drives_in_a_pool_is_advised_with_both_its_files(node):
    drives(node, (0, 1, 2, 3))
    pool = suggested(node)["bd-re-wh16ns40"]["suggestion"]
    node.kill()
    node.start(pool)
    node.offers(**{"bd-re-wh16ns40": 2})
    advised = {item["suggestion"]["name"]: item for item in hardware(node) if item["note"]}
    assert list(given(node, advised).values()) == [["sg1 sr1"], ["sg2 sr2"]]


def test_a_usb_drive_and_equal_nvme_disks_are_each_whole(node):
    bridge = node.plug("1-1", "0e8d:1887", 2, driver="usb-storage", product="Slim DVD", serial="K1")
    node.child(scsi_drive(node, bridge, 4, "DVDRAM", 0), "block", "sr0")
    for number in range(2):
        card = node.pci(f"0000:0{number + 1}:00.0", "144d:a80a", "nvme")
        controller = node.child(card, "nvme", f"nvme{number}", model="PM9A1   ", serial=f"S{number}    ")
        node.sysfs(f"{controller}/nvme{number}n1", "class/block", f"nvme{number}n1")
        node.sysfs(f"{controller}/ng{number}n1", "class/nvme-generic", f"ng{number}n1")
    items = suggested(node)
    assert items["pm9a1"]["suggestion"]["groups"][0]["match"]["attributes"] == {"serial": "S0"}
    assert given(node, items) == {
        "slim-dvd": ["sg0 sr0"],
        "pm9a1": ["ng0n1 nvme0 nvme0n1"],
        "pm9a1.2": ["ng1n1 nvme1 nvme1n1"],
    }


def test_a_boards_parts_go_by_their_drivers_and_a_cards_files_stay_together(node):
    for number, name in enumerate(("bmp280", "ads1115")):
        chip = node.sysfs(f"/sys/devices/platform/soc/i2c/i2c-1/1-007{number}", "bus/i2c", driver=name)
        node.sysfs(f"{chip}/iio:device{number}", "bus/iio", f"iio:device{number}", name=name)
    card = node.pci("0000:03:00.0", "15b3:1017", "mlx5_core")
    node.child(card, "infiniband_verbs", "infiniband/uverbs0"), node.child(card, "infiniband_mad", "infiniband/umad0")
    items = suggested(node)
    assert items["bmp280"]["suggestion"]["groups"] == [{"match": {"subsystem": "iio", "driver": "bmp280"}}]
    assert given(node, items) == {
        "bmp280": ["iio:device0"],
        "ads1115": ["iio:device1"],
        "infiniband-mad-15b3-1017": ["infiniband/umad0 infiniband/uverbs0"],
    }


@pytest.mark.parametrize(
    ("ids", "driver", "product", "files", "is_raw", "is_live", "is_risky"),
    [
        ("04b8:0827", "usblp", "Inkjet", {"usbmisc": "usb/lp0"}, True, True, False),
        ("072f:2200", "pn533_usb", "ACR122U", {}, True, True, False),
        ("1d50:60a1", "airspy", "Airspy", {"video4linux": "swradio0"}, True, True, False),
        ("0ccd:00d3", "dvb_usb_rtl28xxu", "Noxon", {"dvb": "dvb/adapter0/frontend0"}, True, True, False),
        ("0403:6014", "ftdi_sio", "FPGA board", {"tty": "ttyUSB0"}, True, True, False),
        ("0403:6001", "ftdi_sio", "Open DMX USB", {"tty": "ttyUSB0"}, True, True, False),
        ("0fd9:0080", "usbhid", "Deck", {"hidraw": "hidraw0", "input": "input/event0"}, True, False, True),
        ("1234:0001", "acme_fw", "Unheard of", {}, True, True, True),
        ("0403:6001", "ftdi_sio", "P1 cable", {"tty": "ttyUSB0"}, False, False, False),
        ("2c99:0002", "cdc_acm", "Original Prusa i3", {"tty": "ttyACM0"}, False, True, False),
    ],
)
def test_a_driver_hides_no_raw_file_that_libusb_opens(node, ids, driver, product, files, is_raw, is_live, is_risky):
    interface = node.plug("1-1", ids, 2, driver=driver, product=product)
    for subsystem, name in files.items():
        node.child(interface, subsystem, name)
    items = suggested(node)
    (item,) = items.values()
    assert (item["suggestion"].get("live", False), bool(item["risk"])) == (is_live, is_risky)
    wanted = sorted([*files.values(), *(["bus/usb/001/002"] if is_raw else [])])
    assert list(given(node, items).values()) == [[" ".join(wanted)]]


def test_a_debug_probe_is_whole_and_a_modem_is_its_ports(node):
    node.plug("1-1", "0483:374b", 2, 0, driver="cdc_acm", product="ST-Link")
    node.plug("1-2", "2c7c:0125", 3, 1, 2, 3, driver="option", product="Modem")
    for port in ("1-1", "1-2"):
        node.sysfs(f"{USB_BUS}/{port}/{port}:1.5", "bus/usb", bInterfaceNumber="05", bInterfaceClass="ff")
    ports = {f"modem-if0{number}": [f"ttyUSB{number + 1}"] for number in range(3)}
    assert given(node, suggested(node)) == {"st-link": ["bus/usb/001/002 ttyUSB0"], **ports}


def test_equal_devices_share_an_entry_unless_a_serial_number_tells_them_apart(node):
    for number, serial in enumerate(("", "", "A", "B")):
        strings = {"product": "Scale", "serial": serial} if serial else {"product": "Lamp"}
        node.plug(f"1-{number + 1}", f"1209:000{number // 2}", number + 2, **strings)
    for number in range(2):
        node.plug(f"1-{number + 5}", "10c4:ea60", number + 6, number, product="Sonoff Zigbee", serial=f"Z{number}")
    assert given(node, suggested(node)) == {
        "lamp": ["bus/usb/001/002", "bus/usb/001/003"],
        "scale": ["bus/usb/001/004"],
        "scale.2": ["bus/usb/001/005"],
        "zigbee": ["ttyUSB0", "ttyUSB1"],
    }


def test_mediated_devices_have_an_entry_for_each_type(node):
    node.sysfs("/sys/devices/virtual/misc/vfio", "class/misc", "vfio/vfio")
    card = node.pci("0000:41:00.0", "10de:1eb8", "nvidia")
    mediated_device(node, card, f"{UUID}0", 7), mediated_device(node, card, f"{UUID}1", 8)
    mediated_device(node, card, f"{UUID}2", 9, "nvidia-230", "GRID T4-4Q")
    items = suggested(node)
    assert all(item["suggestion"]["kubevirt"] for item in items.values())
    assert given(node, items) == {"grid-t4-1b": ["vfio/7", "vfio/8"], "grid-t4-4q": ["vfio/9"]}


def test_what_is_only_in_a_pool_is_advised_a_name_that_suggest_leaves_commented_out(node, cluster):
    node.plug("1-1", "1a86:7523", 2, 0, product="Meter")
    node.plug("1-2", "0658:0200", 3, 1)
    for number in range(2):
        node.plug(f"1-{number + 3}", "10c4:ea60", number + 4, number + 2, product="Zigbee", serial=f"Z{number}")
    config = Config(node, "--preset=auto")
    config.write(), config.start()
    node.offers(serial=1, zigbee=2, zwave=1)
    meter, zwave, _, stick = hardware(node)
    assert (meter["resources"], zwave["suggestion"]) == (["devic.es/serial"], None)
    assert "takes it out of devic.es/serial" in meter["note"]
    cluster.has({"attic": f"http://{node.address}/hardware"})
    text = cluster.run("suggest")
    assert 'name: "meter"' in text
    assert yaml.safe_load(text) is None
    config.write(meter["suggestion"], stick["suggestion"])
    node.offers(meter=1, zigbee=1, **{stick["suggestion"]["name"]: 1})
    reply = node.kubelet.admit("a", f"devic.es/{stick['suggestion']['name']}")
    assert reply["envs"][f"DEVICES_{stick['suggestion']['name'].upper().replace('.', '_')}"] == "/dev/zigbee"
    until(lambda: not any(item["suggestion"] for item in hardware(node)))


@pytest.mark.parametrize("count", [3, 600])
def test_the_entries_of_many_nodes_pass_check_together(node, count):
    def answer(number):
        match = {"subsystem": "tty", "vendor": "0403", "product": "6001", "serial": f"S{number}"}
        entry = {"name": "cable", "groups": [{"match": match}]}
        return Answer(
            f"n{number}", "agent", Listing(hardware=(Item(name="Cable", attributes=match, suggestion=entry),))
        )

    values = node.dir / "values.yaml"
    values.write_text(render([answer(number) for number in range(count)]))
    ((_, part),) = yaml.safe_load(values.read_text()).items()
    assert len(part["devices"]) == count
    assert ["nodes" in entry for entry in part["devices"]] == [number >= 256 for number in range(count)]
    checked = node.run("check", values)
    assert checked.returncode == 0, checked.stderr


def test_a_tuners_remote_control_is_a_piece_of_its_own(node):
    stick = node.plug("1-1", "2040:0265", 2, driver="em28xx", product="Tuner")
    node.child(stick, "dvb", "dvb/adapter0/frontend0")
    receiver = node.sysfs(f"{stick}/rc/rc0", "class/rc")
    node.child(receiver, "lirc", "lirc0"), node.child(receiver, "input", "input/event0")
    items = suggested(node)
    assert not items["dvb"]["risk"]
    assert given(node, items) == {"dvb": ["dvb/adapter0/frontend0"], "tuner-remote": ["input/event0 lirc0"]}


def test_a_ups_that_the_hid_driver_has_bound_is_suggested_as_its_preset(node):
    node.child(node.plug("1-1", "051d:0002", 2, driver="usbhid"), "hidraw", "hidraw0")
    assert given(node, suggested(node)) == {"ups": ["bus/usb/001/002"]}


def test_the_entry_for_a_whole_card_takes_no_mediated_device_that_comes_later(node):
    iommu_group(node, 6, node.pci("0000:40:00.0", "10de:1eb8", "vfio-pci"))
    items = suggested(node)
    mediated_device(node, node.pci("0000:41:00.0", "10de:1eb8", "nvidia"), f"{UUID}0", 7)
    assert list(given(node, items).values()) == [["vfio/6"]]


def test_a_nodes_only_camera_is_advised_a_name_since_other_nodes_have_theirs(node):
    node.child(node.plug("1-1", "046d:0843", 2, driver="uvcvideo", product="Webcam"), "video4linux", "video0")
    node.start({"preset": "video", "probes": [], "require": [], "expose": []})
    node.offers(video=1)
    (item,) = hardware(node)
    assert (item["suggestion"]["name"], item["suggestion"]["preset"]) == ("webcam", "video")


def test_what_only_comes_with_a_pools_devices_is_advised_no_name(node):
    node.plug("1-1", "1a86:7523", 2, 0, product="Meter")
    node.child(node.sysfs("/sys/devices/platform/adc", "bus/platform", driver="adc"), "iio", "iio:device0")
    node.start({"preset": "serial", "extraDevices": [{"path": "/dev/iio:device0"}]})
    node.offers(serial=1)
    advised = {item["nodes"][0]: bool(item["suggestion"]) for item in hardware(node)}
    assert advised == {"/dev/ttyUSB0": True, "/dev/iio:device0": False}
