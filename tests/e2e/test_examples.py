"""Each file in deploy/examples against deploy/values/recipes.yaml, unchanged but for the image."""

import json
import os

import yaml

from tests.e2e.image_chart import DEPLOY
from tests.e2e.lab import BUSYBOX, SCRATCH, Cluster, Object, until
from tests.support.host import Host

# The group that non-root.yaml joins.
RENDER_GROUP = 104
# A node with the numbers of /dev/fuse can be opened.
OPENS = (10, 229)
# test_live.py runs the first, and tests/stock the others with their real programs.
ELSEWHERE = {"frigate-live", "camera", "gps", "sdr", "sound", "ups"}


def plug_in(cluster: Cluster) -> str:
    """A GPU with both its nodes, two sticks, a Coral and a printer. Returns the root of their made-up sysfs."""
    cluster.unplug(cluster.gpu(129, ["VAProfileH264High"]))
    host = Host(cluster.path(f"{SCRATCH}/made-up"))
    gpu = host.pci("0000:00:02.0", "8086:46d1", "i915")
    host.child(gpu, "drm", "dri/card1")
    host.child(gpu, "drm", "dri/renderD129", numbers=OPENS)
    os.chown(host.at("/dev/dri/renderD129"), 0, RENDER_GROUP)
    host.plug("1-1", "10c4:ea60", 2, 0, product="Sonoff Zigbee 3.0 USB Dongle Plus", serial="A1")
    host.plug("1-2", "1a6e:089a", 3)
    host.plug("1-3", "0658:0200", 4, 1)
    host.plug("1-4", "1a86:7523", 5, 2)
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
    examples = {path.stem: yaml.safe_load(path.read_text()) for path in DEPLOY.glob("examples/*.yaml")}
    here = {"frigate", "jellyfin", "non-root", "octoprint", "zigbee2mqtt", "zwave-js-ui"}
    assert set(examples) == here | ELSEWHERE, "give a new example its check below"
    values = yaml.safe_load((DEPLOY / "values/recipes.yaml").read_text())
    cluster.start_agent(
        "--host-root", plug_in(cluster), config=values["config-recipes"] | {"portable": values["portable"]}
    )
    cluster.wait_allocatable({"devic.es/dri-VAProfileH264High-encode": 10})
    cluster.apply(*(with_busybox(examples[name]) for name in here))

    cluster.wait_phase("non-root", "Succeeded")
    assert cluster.kubectl("logs", "non-root") == "opened /dev/dri/renderD129\n"
    until(lambda: list(cluster.phases().values()).count("Running") == 5, "the five Deployments to run", every=1)

    def says(name: str, script: str) -> list[str]:
        return cluster.shell(f"deployment/{name}", script).split()

    render = "exec 3<>/dev/dri/renderD128 && id -u"
    assert (says("jellyfin", render), says("frigate", render)) == (["1000"], ["0"])
    coral = 'test -c "$DEVICE_CORAL_USB_PATH" && echo "$DEVICE_CORAL_USB_PATH"; ls /dev/bus/usb/001 | wc -l'
    assert says("frigate", coral) == ["/dev/bus/usb/001/003", "127"]
    assert says("zigbee2mqtt", "stat -c %a:%T /dev/zigbee /dev/ttyUSB0") == ["666:0", "666:0"]
    assert says("zwave-js-ui", 'stat -c %a:%T "$ZWAVE_PORT"') == ["666:1"]
    assert says("octoprint", "stat -c %a:%T /dev/printer/tty") == ["666:2"]


def test_each_example_but_frigates_meets_the_restricted_level(cluster: Cluster) -> None:
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "restricted", "labels": labels}})
    until(lambda: cluster.kubectl("-n", "restricted", "get", "serviceaccount", "default"), "its service account")
    refused = set()
    for path in DEPLOY.glob("examples/*.yaml"):
        example = yaml.safe_load(path.read_text())
        spec = example["spec"].get("template", example)["spec"]
        bare = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": path.stem}, "spec": spec})
        if not cluster.kubectl("-n", "restricted", "create", "--dry-run=server", "-f-", stdin=bare, check=False):
            refused.add(path.stem)
    assert refused == {"frigate", "frigate-live"}
