"""Where release 0.1.0 made other devices of the same hardware, its holders keep their IDs and their replies."""

import base64

import pytest

from tests.support.container import leads_to
from tests.support.hardware import iommu_group
from tests.support.node import matching
from tests.support.protobuf import pack
from tests.support.released_ids import NAME, as_released
from tests.support.waiting import until

GPU = "/sys/devices/pci0000:00/0000:01:00.0"

# Each case makes its hardware, and returns: the resource, the seed that 0.1.0 gave the device, where the links of
# its reply led (by the end of their names), and how many IDs are left for other pods today.


def two_sound_cards(node):
    parent = node.sysfs("/sys/devices/platform/soc/audio", "bus/platform")
    node.sound_card(parent, 0)
    node.sound_card(parent, 1)
    links = {f"pcmCD0p-{n}": f"snd/pcmC{n}D0p" for n in (0, 1)} | {f"controlC-{n}": f"snd/controlC{n}" for n in (0, 1)}
    return {"preset": "sound"}, f"match:sound:{parent}", links, 0


def two_gpio_chips(node):
    parent = node.sysfs("/sys/devices/platform/soc/pins", "bus/platform")
    for n in (0, 1):
        node.sysfs(f"{parent}/gpiochip{n}", "bus/gpio", f"gpiochip{n}")
    return {"preset": "gpio"}, f"match:gpio:{parent}", {f"gpiochip-{n}": f"gpiochip{n}" for n in (0, 1)}, 0


def sriov_parent(node):
    node.drm(node.pci("0000:01:00.0", "8086:46d1", "i915"), 0)
    node.drm(function := node.pci("0000:01:00.1", "8086:46d1", "i915"), 1)
    node.link(f"{function}/physfn", GPU)
    for minor in (128, 129):
        node.vainfo(minor, "H264High:VLD")
    return {"preset": "dri", "count": 1}, f"match:drm:{GPU}", {"card-0": "dri/card0", "renderD-0": "dri/renderD128"}, 1


def radeon_card(node):
    node.drm(node.pci("0000:01:00.0", "1002:6779", "radeon"), 0)
    node.kfd()
    return {"preset": "amd-compute"}, f"match:drm:{GPU}", {"card-0": "dri/card0", "renderD-0": "dri/renderD128"}, 0


def framebuffer(node):
    parent = node.sysfs(node.pci("0000:01:00.0", "1002:164e") + "/simple-framebuffer.0", "bus/platform")
    node.child(parent, "drm", "dri/card0")
    node.kfd()
    return {"preset": "amd-compute"}, f"match:drm:{parent}", {"card-0": "dri/card0"}, 0


def partitioned_gpu(node):
    node.drm(node.pci("0000:01:00.0", "1002:74a1", "amdgpu"), 0)
    node.drm(node.sysfs("/sys/devices/platform/amdgpu_xcp_0", "bus/platform"), 1)
    node.kfd(128, 129)
    links = {"card-0": "dri/card0", "renderD-0": "dri/renderD128"}
    return {"preset": "amd-compute", "count": 1}, f"match:drm:{GPU}", links, 1


def camera_without_its_metadata_nodes(node):
    camera = node.plug("1-1", "8086:0b3a", 4, driver="uvcvideo", serial="A")
    for index in range(4):
        node.child(camera, "video4linux", f"video{index}", index=index, name="Depth")
    links = {"video-0": "video0", "video-1": "video2", "node-0": "bus/usb/001/004"}
    return matching("it", vendor="8086"), "match::usb:8086:0b3a:serial:A", links, 0


def one_depth_of_a_pci_device(node):
    node.child(node.pci("0000:01:00.0", "8086:46d1"), "drm", "dri/card0")
    node.child(node.sysfs(f"{GPU}/i2c-3", "bus/i2c"), "i2c-dev", "i2c-3")
    return matching("it", vendor="8086"), f"match::{GPU}/i2c-3", {"ic_3-0": "i2c-3"}, 0


def padded_serial(node):
    node.plug("1-1", "051d:0002", 2, 0, serial="3B01  ")
    return {"preset": "serial"}, "match:tty:usb:051d:0002:serial:3B01  :00:1", {"ttyUSB-0": "ttyUSB0"}, 0


def numbered_controller(node):
    controller = "/sys/devices/platform/fc000000.usb/xhci-hcd.1.auto"
    node.plug("1-1", "1a86:7523", 2, 0, hub=node.root_hub(controller, 1))
    return {"preset": "serial"}, f"match:tty:usb:1a86:7523:port:{controller}/0002/1:00:1", {"ttyUSB-0": "ttyUSB0"}, 0


def power_lines(node):
    parent = node.sysfs("/sys/devices/platform/soc/aon", "bus/platform", driver="brcmstb-gpio")
    node.sysfs(f"{parent}/gpiochip10", "bus/gpio", "gpiochip10")
    return {"preset": "gpio"}, f"match:gpio:{parent}", {"gpiochip-0": "gpiochip10"}, 0


def vfio_group_by_its_number(node):
    iommu_group(node, 7, *(node.pci(f"0000:01:00.{n}", "1077:2281", "vfio-pci") for n in (0, 1)))
    return matching("it", subsystem="vfio"), "match:vfio:/sys/devices/virtual/vfio/7", {"node-0": "vfio/7"}, 0


def second_function_of_a_vfio_group(node):
    _, _, _, free = vfio_group_by_its_number(node)
    for n in (0, 1):
        node.child(f"{GPU[:-1]}{n}", "vfio-dev", f"vfio/devices/vfio{n}")
    return matching("it", driver="vfio-pci"), f"match::{GPU[:-1]}1", {"vfio-0": "vfio/devices/vfio1"}, free


CASES = [
    power_lines,
    vfio_group_by_its_number,
    second_function_of_a_vfio_group,
    two_sound_cards,
    two_gpio_chips,
    sriov_parent,
    radeon_card,
    framebuffer,
    partitioned_gpu,
    camera_without_its_metadata_nodes,
    one_depth_of_a_pci_device,
    padded_serial,
    numbered_controller,
]


@pytest.mark.parametrize("case", CASES)
def test_a_holder_keeps_its_id_and_its_links(node, case):
    resource, seed, links, free = case(node)
    id, paths = as_released(node, seed, links)
    wire = pack(*((3, pack((1, target), (2, link), (3, "mrw"))) for link, target in paths.items()))
    node.kubelet.held = [
        {"pod": "old", "resource": NAME, "id": id, "init": False, "wire": base64.b64encode(wire).decode()}
    ]
    node.kubelet.write_checkpoint()
    node.start(resource | {"name": "it"}, "--boot-grace-seconds=0")

    until(lambda: id in node.kubelet.healthy(NAME))
    node.offers(it=free)
    assert {link: leads_to(link) for link in paths} == paths
    for other in node.kubelet.free(NAME):
        given = node.kubelet.allocate(NAME, other)["devices"]
        assert {each["container_path"] for each in given}.isdisjoint(paths.values())
