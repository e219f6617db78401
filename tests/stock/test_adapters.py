"""Hardware with no node below it: CAN and Bluetooth adapters, and a PCI card under VFIO."""

import pytest

from tests.e2e.image_chart import install, uninstall
from tests.stock.node import until
from tests.stock.recipes import inside, output, remove_pods, start_host_network_pod, start_pod

# QEMU's two functions in slot 0x10 share a group.
CARD = {"name": "card", "kubevirt": True, "groups": [{"match": {"vendor": "1b36", "driver": "vfio-pci"}}]}
# As each user of VFIO begins: it joins the group to a container, picks the IOMMU's type, and asks for the function.
OPEN_GROUP = """
import fcntl, os, struct
container, group = (os.open(path, os.O_RDWR) for path in ("/dev/vfio/vfio", os.environ["DEVICE_CARD_PATH"]))
fcntl.ioctl(group, 0x3B68, struct.pack("i", container))
fcntl.ioctl(container, 0x3B66, 3)
address = os.environ["PCI_RESOURCE_DEVIC_ES_CARD"]
function = fcntl.ioctl(group, 0x3B6A, bytearray(address.encode() + b"\\0"))
print(address, "has the ids", os.pread(function, 4, 7 << 40).hex())
"""
ASK_DBUS = """
import os, socket
bus = socket.socket(socket.AF_UNIX)
bus.connect("/run/dbus/system_bus_socket")
bus.sendall(b"\\0AUTH\\r\\n")
print(os.environ["DEVICE_BLUETOOTH_INTERFACE"], "and a bus that takes", bus.recv(99).decode().split()[1])
"""


@pytest.fixture(scope="module", autouse=True)
def chart(node):
    node.sh("""
        modprobe -a vcan hci_vhci vfio-pci
        ip link add vcan7 type vcan && ip link set vcan7 up
        # The adapter lasts for as long as this file is open.
        systemd-run -q -u adapter sh -c 'exec sleep infinity <>/dev/vhci'
        echo 1b36 0005 >/sys/bus/pci/drivers/vfio-pci/new_id
    """)
    config = {"presets": ["bluetooth"], "devices": [CARD, {"preset": "can", "exclude": {"driver": "kvaser_pci"}}]}
    here = {"kubernetes.io/hostname": node.name}
    node.cluster.kubectl("label", "namespace", "default", "access.devic.es/bluetooth=true", "--overwrite")
    install(node.cluster, "slim", config=config, portable=True, nodeSelector=here, configCheck=False)
    yield
    remove_pods(node)
    uninstall(node.cluster)
    node.sh("systemctl stop adapter; ip link del vcan7; modprobe -r vfio-pci")


def test_a_pod_opens_its_vfio_group(node):
    start_pod(node, "card", "python3", "-c", OPEN_GROUP)
    assert output(node, "card").strip() == "0000:00:10.0 has the ids 361b0500"
    assert node.cluster.read(f"/api/v1/nodes/{node.name}")["status"]["capacity"]["devic.es/card"] == "1"


def test_a_bluetooth_pod_reaches_the_hosts_dbus(node):
    start_pod(node, "bluetooth", "python3", "-c", ASK_DBUS)
    assert output(node, "bluetooth").strip() == "hci0 and a bus that takes EXTERNAL"


def test_candump_reads_a_virtual_interface(node):
    start_host_network_pod(node, "can", "sh", "-c", 'exec candump -L "$DEVICE_CAN_INTERFACE"')

    def heard():
        inside(node, "can", "cansend", "vcan7", "123#C0FFEE")
        return node.cluster.kubectl("logs", "can")

    assert "vcan7 123#C0FFEE" in until(heard, "candump to print the frame")
