"""Each preset on a made-up sysfs tree, and `discover --suggest`."""

from agent.config.presets import summaries
from tests.support.presets import by_resource


def test_each_preset_finds_its_hardware_and_no_other(crowded):
    status = crowded.discover(*(f"--preset={name}" for name in summaries() if "nvidia" not in name))
    assert by_resource(status) == {
        "dri": ["dri/renderD128"],
        "serial": [f"ttyUSB{number}" for number in range(6)],
        "zigbee": ["ttyUSB0", "ttyUSB2"],
        "zwave": ["ttyUSB1", "ttyUSB3"],
        "sound": ["snd/controlC0"],
        "fuse": ["fuse"],
        "tun": ["net/tun"],
        "kvm": ["kvm"],
        "coral-usb": ["bus/usb/001/008"],
        "coral-pcie": ["apex_0"],
        "hailo": ["h1x-0", "hailo0"],
        "rtl-sdr": ["bus/usb/001/007"],
        "ups": ["bus/usb/001/009"],
        "npu": ["accel/accel0"],
        "amd-npu": ["accel/accel1"],
        "gpu": ["dri/renderD128"],
        "amd-compute": ["dri/renderD128"],
        "rockchip": ["mpp_service"],
        "gpio": ["gpiochip0"],
        "dvb": ["dvb/adapter0/frontend0"],
        "uinput": ["uinput"],
    }
    codecs = [each["name"] for each in status["resources"] if "VAProfile" in each["name"]]
    assert codecs == ["devic.es/dri-VAProfileH264High", "devic.es/dri-VAProfileH264High-decode"]


def test_suggested_config_is_clean_and_offers_each_device_once(crowded):
    config = crowded.dir / "suggested.yaml"
    config.write_text(crowded.run("discover", "--suggest").stdout)
    assert crowded.run("check", "--config", config).returncode == 0
    status = crowded.discover("--config", config)
    found = by_resource(status)
    assert status["warnings"] == []
    assert (found["ft232r-usb-uart"], found["ft232r-usb-uart.2"]) == (["ttyUSB4"], ["ttyUSB5"])
    assert (found["ups"], found["zigbee"]) == (["bus/usb/001/009"], ["ttyUSB0", "ttyUSB2"])
    assert not crowded.state.exists()


def test_help_lists_the_presets(node):
    text = node.run("--help").stdout
    assert len(summaries()) == 27
    assert all(f"\n  {name} " in text for name in summaries())
