"""From plugged in to a running pod, by `suggest` and one `helm upgrade`."""

import pytest
import yaml

from tests.e2e.image_chart import CHART, NAMESPACE, install
from tests.e2e.lab import AGENT
from tests.stock.node import PATIENCE, until
from tests.stock.recipes import output, remove_pods, status

# The pod reads the device's descriptor through its raw file, and prints the ids.
READ_IDS = "od -An -tx2 -j8 -N4 $DEVICE_ODD_METER_PATH"
# As a disc ripper or a backup program does: it opens the drive, and asks through the generic file what that is.
OPEN_DRIVES = """
import glob, os, struct
for name in ("QEMU_USB_HARDDRIVE", "SCSI_DEBUG"):
    paths = os.environ["DEVICES_" + name].split(",")
    for path in paths:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    (generic,) = (os.open(path, os.O_RDWR) for path in paths if path.startswith("/dev/sg"))
    os.write(generic, struct.pack("4i20x", 0, 72, 0, 0) + bytes([0x12, 0, 0, 0, 36, 0]))
    print(len(paths), "files of", os.read(generic, 72)[52:68].decode().strip())
print(open(os.environ["DEVICE_QEMU_USB_HARDDRIVE_PATH"]).read(6), len(glob.glob("/dev/s[dgr][0-9a-z]*")))
"""
WANTED = ("odd-meter", "qemu-usb-harddrive", "scsi-debug")


@pytest.fixture
def drives(node, hardware):
    """An optical drive on USB with a disc in it, and a tape drive that the node's kernel plays."""
    (node.folder / "disc").write_bytes(b"a disc".ljust(2**20))
    drive = "drive_add 0 if=none,id=disc,media=cdrom,format=raw,file=disc"
    node.qmp("human-monitor-command", **{"command-line": drive})
    node.qmp("device_add", driver="usb-storage", id="optical", port="2", drive="disc")
    node.sh("modprobe sg; modprobe scsi_debug ptype=1")
    until(lambda: node.sh("ls /dev/sr0 /dev/nst0 /dev/sg0 /dev/sg1"), "udev to load the drives' drivers")
    yield
    node.qmp("device_del", id="optical")
    until(lambda: node.sh("rmmod scsi_debug; echo done"), "the tape drive to be closed")


def test_unknown_hardware_reaches_a_pod_with_all_its_files(node, hardware, drives):
    cluster = node.cluster
    here = {"kubernetes.io/hostname": node.name}
    install(cluster, "slim", config={"presets": ["auto"]}, portable=True, configCheck=False, nodeSelector=here)
    try:
        hardware.plug_ftdi("1", "KNOWN1")
        hardware.plug_gadget(3, "1209:7001", "Loopback", "Odd Meter")
        until(lambda: allocatable(node).get("devic.es/serial-sn-KNOWN1") == "1", "auto to offer the stick")
        assert not {"devic.es/zigbee", "devic.es/dri"} & {name for name, n in allocatable(node).items() if n != "0"}

        def suggested():
            text = cluster.run(AGENT, "suggest", f"--timeout={PATIENCE}", timeout=PATIENCE)
            assert "odd-meter" in text and "Not known" not in text, text
            return text

        text = until(suggested, "the kernel to find the device")
        print(text)
        (part,) = yaml.safe_load(text).values()
        entries = {entry["name"]: entry for entry in part["devices"]}
        assert sorted(entries) == list(WANTED)
        match = {"subsystem": "usb", "vendor": "1209", "product": "7001"}
        assert entries["odd-meter"] == {"name": "odd-meter", "live": True, "groups": [{"match": match}]}
        assert "/dev/vda" in text
        cluster.run("helm", "upgrade", "device-agent", CHART, "--reuse-values", "-f", "-", stdin=text)

        cluster.apply(pod("user", WANTED, f'{READ_IDS} && python3 -c "$0"', OPEN_DRIVES))
        until(lambda: status(node, "user")["phase"] != "Pending", "the pod to start")
        printed = [line.strip() for line in output(node, "user").splitlines()]
        assert printed == ["1209 7001", "2 files of QEMU CD-ROM", "9 files of scsi_debug", "a disc 3"]
        assert "Odd Meter" not in cluster.run(AGENT, "suggest", f"--timeout={PATIENCE}", timeout=PATIENCE)
    finally:
        remove_pods(node)
        cluster.run("helm", "uninstall", "device-agent")
        until(lambda: NAMESPACE not in cluster.kubectl("get", "namespaces"), "the agent to leave")


def allocatable(node):
    return node.cluster.read(f"/api/v1/nodes/{node.name}")["status"]["allocatable"]


def pod(name, resources, *script):
    container = {
        "name": name,
        "image": "lab.local/tools:1",
        "command": ["sh", "-c", *script],
        "resources": {"limits": {f"devic.es/{resource}": 1 for resource in resources}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    user = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"restartPolicy": "Never", "securityContext": user, "containers": [container]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
