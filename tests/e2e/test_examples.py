"""Each file in deploy/examples against the presets that it names, unchanged but for the image."""

import os
import re

import yaml

from tests.e2e.image_chart import DEPLOY
from tests.e2e.lab import BUSYBOX, SCRATCH, Cluster, Object, until
from tests.support.host import Host

# The group that non-root.yaml joins.
RENDER_GROUP = 104
# A node with the numbers of /dev/fuse can be opened.
OPENS = (10, 229)


def plug_in(cluster: Cluster) -> str:
    """A GPU with both its nodes, a Zigbee stick and a Coral. Returns the root of their made-up sysfs."""
    cluster.unplug(cluster.gpu(129, ["VAProfileH264High"]))
    host = Host(cluster.path(f"{SCRATCH}/made-up"))
    gpu = host.pci("0000:00:02.0", "8086:46d1", "i915")
    host.child(gpu, "drm", "dri/card1")
    host.child(gpu, "drm", "dri/renderD129", numbers=OPENS)
    os.chown(host.at("/dev/dri/renderD129"), 0, RENDER_GROUP)
    host.plug("1-1", "10c4:ea60", 2, 0, product="Sonoff Zigbee 3.0 USB Dongle Plus", serial="A1")
    host.plug("1-2", "1a6e:089a", 3)
    # The agent reads the made-up /dev, and the runtime the node's.
    for path in filter(lambda path: path.is_char_device(), host.at("/dev").rglob("*")):
        info = path.stat()
        numbers = os.major(info.st_rdev), os.minor(info.st_rdev)
        cluster.mknod(f"/{path.relative_to(host.root)}", *numbers, 0o660, info.st_gid)
    return f"{SCRATCH}/made-up/host"


def with_busybox(example: Object) -> Object:
    pod = example["spec"].get("template", example)
    for container in pod["spec"]["containers"]:
        container["image"] = BUSYBOX
    return example


def test_each_example_gets_its_devices(cluster: Cluster) -> None:
    texts = {path.stem: path.read_text() for path in DEPLOY.glob("examples/*.yaml")}
    # test_live.py runs these.
    del texts["octoprint"], texts["frigate-live"]
    assert set(texts) == {"frigate", "jellyfin", "non-root", "zigbee2mqtt"}, "give a new example its check below"
    needs = [re.match(r"# Needs the (.+?) presets?\b", text)[1] for text in texts.values()]
    presets = sorted({name for words in needs for name in words.split(" and ")})
    cluster.start_agent("--host-root", plug_in(cluster), config={"presets": presets})
    cluster.wait_allocatable({"devic.es/dri-VAProfileH264High-encode": 10})
    cluster.apply(*(with_busybox(yaml.safe_load(text)) for text in texts.values()))

    cluster.wait_phase("non-root", "Succeeded")
    assert cluster.kubectl("logs", "non-root") == "opened /dev/dri/renderD129\n"
    until(lambda: list(cluster.phases().values()).count("Running") == 3, "the three Deployments to run", every=1)

    def says(name: str, script: str) -> list[str]:
        return cluster.shell(f"deployment/{name}", script).split()

    render = 'exec 3<>"$DEVICE_DRI_PATH" && echo "$DEVICE_DRI_PATH" "$DEVICE_DRI_GID"'
    assert says("jellyfin", render) == says("frigate", render) == ["/dev/dri/renderD129", str(RENDER_GROUP)]
    coral = 'test -c "$DEVICE_CORAL_USB_PATH" && echo "$DEVICE_CORAL_USB_PATH"; ls /dev/bus/usb/001 | wc -l'
    assert says("frigate", coral) == ["/dev/bus/usb/001/003", "127"]
    stick = 'test -c "$ZIGBEE2MQTT_CONFIG_SERIAL_PORT" && echo "$DEVICE_ZIGBEE_PATH" "$DEVICE_ZIGBEE_SERIAL"'
    assert says("zigbee2mqtt", stick) == ["/dev/zigbee", "A1"]
