"""Each file in deploy/examples against deploy/values/recipes.yaml, with busybox in place of its application."""

import json
import os
from collections.abc import Callable, Iterator

import pytest
import yaml

from tests.e2e.image_chart import DEPLOY
from tests.e2e.lab import BUSYBOX, NODE, SCRATCH, Cluster, Object, until
from tests.support.examples import EXAMPLES, NAMES, claims, load, pod_spec, with_image
from tests.support.host import Host

# The group that non-root.yaml joins.
RENDER_GROUP = 104
# A node with the numbers of /dev/fuse can be opened.
OPENS = (10, 229)
# tests/stock runs these, with their real programs.
ELSEWHERE = {"camera", "gps", "sdr", "sound", "ups"}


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


@pytest.fixture
def provide(cluster: Cluster) -> Iterator[Callable[[Object], None]]:
    """Applies a claim, with a volume that only root can write, as a new disk is."""

    def apply(claim: Object) -> None:
        name = claim["metadata"]["name"]
        folder = f"{SCRATCH}/volumes/{name}"
        cluster.path(folder).mkdir(0o755, parents=True)
        here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}]}
        spec = {
            "accessModes": claim["spec"]["accessModes"],
            "capacity": claim["spec"]["resources"]["requests"],
            "claimRef": {"namespace": "default", "name": name},
            "local": {"path": folder},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
        }
        cluster.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}, claim)

    yield apply
    # Each goes once its pod has.
    cluster.kubectl("delete", "persistentvolumeclaims,persistentvolumes", "--all", "--wait=false")


def test_each_example_gets_its_devices_and_keeps_its_data(cluster: Cluster, provide: Callable[[Object], None]) -> None:
    examples = {name: with_image(load(name), BUSYBOX) for name in NAMES}
    here = {"frigate", "jellyfin", "non-root", "octoprint", "zigbee2mqtt", "zwave-js-ui"}
    assert set(examples) == here | ELSEWHERE, "give a new example its check below"
    values = yaml.safe_load((DEPLOY / "values/recipes.yaml").read_text())
    cluster.start_agent(
        "--host-root", plug_in(cluster), config=values["config-recipes"] | {"portable": values["portable"]}
    )
    for name in here:
        for claim in claims(name):
            provide(claim)
    cluster.wait_allocatable({"devic.es/dri-VAProfileH264High-encode": 10})
    cluster.apply(*(examples[name] for name in here))

    cluster.wait_phase("non-root", "Succeeded")
    assert cluster.kubectl("logs", "non-root") == "opened /dev/dri/renderD129\n"
    until(lambda: list(cluster.phases().values()).count("Running") == 5, "the five Deployments to run", every=1)

    def says(name: str, script: str) -> list[str]:
        return cluster.shell(f"deployment/{name}", script).split()

    render = "exec 3<>/dev/dri/renderD128 && id -u"
    assert (says("jellyfin", render), says("frigate", render)) == (["1000"], ["0"])
    coral = 'test -c "$DEVICE_CORAL_USB_PATH" && echo "$DEVICE_CORAL_USB_PATH"; find /dev/bus/usb -type c | wc -l'
    assert says("frigate", coral) == ["/dev/bus/usb/001/003", "1"]
    assert says("zigbee2mqtt", "stat -c %a:%T /dev/zigbee /dev/ttyUSB0") == ["666:0", "666:0"]
    assert says("zwave-js-ui", 'stat -c %a:%T "$ZWAVE_PORT"') == ["666:1"]
    assert says("octoprint", "stat -c %a:%T /dev/printer/tty") == ["666:2"]

    assert "edgetpu" in says("frigate", "cat /config/config.yml")
    assert json.loads(cluster.shell("deployment/zwave-js-ui", 'cat "$ZWAVE_EXTERNAL_SETTINGS"'))["serverEnabled"]
    folders = {"jellyfin": "/config", "octoprint": "/octoprint/octoprint", "zwave-js-ui": "/usr/src/app/store"}
    for name, folder in folders.items():
        says(name, f"touch {folder}/written")

    def zigbee_log() -> str:
        return cluster.kubectl("logs", "deployment/zigbee2mqtt")

    assert "started" not in zigbee_log()
    says("zigbee2mqtt", "cd /app/data; echo key >configuration.yaml; echo lamp >database.db")
    keep, _ = (line.split() for line in zigbee_log().splitlines() if "kubectl exec" in line)
    cluster.run(*keep)
    until(lambda: "started" in zigbee_log(), "Zigbee2MQTT to start")
    cluster.kubectl("delete", "-f", str(EXAMPLES / "zigbee2mqtt.yaml"), "--cascade=foreground")
    cluster.apply(examples["zigbee2mqtt"])
    until(lambda: zigbee_log() == "started\n", "the next pod to start with the same data")


def test_each_example_but_frigates_meets_the_restricted_level(cluster: Cluster) -> None:
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "restricted", "labels": labels}})
    until(lambda: cluster.kubectl("-n", "restricted", "get", "serviceaccount", "default"), "its service account")
    refused = set()
    for name in NAMES:
        spec = pod_spec(load(name))
        bare = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
        if not cluster.kubectl("-n", "restricted", "create", "--dry-run=server", "-f-", stdin=bare, check=False):
            refused.add(name)
    assert refused == {"frigate"}
