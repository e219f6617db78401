"""Portable pods at the restricted Pod Security level, with no groups, under the chart's own DaemonSet."""

import base64
import os
import platform

import pytest

from tests.e2e.gpu_shims import compile_library
from tests.e2e.image_chart import IMAGE, install, ready_agent, render
from tests.e2e.lab import SCRATCH, container, pod, until
from tests.e2e.workers import HOST_ROOT, ON_WORKERS
from tests.support.needs import need
from tests.support.va import SOURCES

BY_ID = "/dev/serial/by-id/usb-Acme_A1-if00-port0"
# The image's own libudev. Each line has an event, and whether the node is there by then.
LISTENER = """
import os, pyudev
monitor = pyudev.Monitor.from_netlink(pyudev.Context())
monitor.filter_by("tty")
monitor.start()
print("listening", flush=True)
for device in iter(monitor.poll, None):
    is_there = os.path.exists(device.device_node)
    print(device.action, device.sys_name, device.properties["ID_SERIAL"], is_there, flush=True)
"""


@pytest.fixture
def restricted(cluster):
    """Makes pods, in a namespace that admits no others."""

    def make(name, resource, image, command, volumes=(), **fields):
        context = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": True}
        app = container({resource: 1}, image=f"{IMAGE}:{image}", command=command, securityContext=context, **fields)
        user = {"runAsNonRoot": True, "runAsUser": 1000, "runAsGroup": 1000}
        user["seccompProfile"] = {"type": "RuntimeDefault"}
        cluster.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        cluster.apply(pod(name, containers=[app], securityContext=user, volumes=list(volumes)))

    yield make
    cluster.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce-")
    cluster.kubectl("delete", "configmap", "shim", "--ignore-not-found")


def install_portable(cluster, worker, api, *devices):
    flags = {"api": "dra"} if api == "dra" else {"publishCapacity": True}
    where = {"nodeSelector": ON_WORKERS, "hostMounts": [SCRATCH], "extraArgs": [f"--host-root={HOST_ROOT}"]}
    install(cluster, "slim", config={"presets": [], "devices": devices}, portable=True, **flags, **where)
    ready_agent(cluster, node=worker.name)


@pytest.mark.parametrize("api", ["device-plugin", "dra"])
def test_intels_driver_works_at_renderD128_where_the_host_has_renderD129(cluster, workers, restricted, api, tmp_path):
    def plug_gpu(node):
        # No GPU's number opens here, and any file that does will serve the shim. This is /dev/full's.
        node.host.child(node.host.pci("0000:03:00.0", "8086:46d1"), "drm", "dri/renderD129", numbers=(1, 7))
        os.chown(node.path("/dev/dri/renderD129"), 0, 993)

    need(platform.machine() == "x86_64", "amd64, where alone the image has Intel's driver", in_ci=False)
    compile_library(shim := tmp_path / "shim.so", SOURCES / "i915_shim.c")
    data = {"shim.so": base64.b64encode(shim.read_bytes()).decode()}
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shim"}, "binaryData": data})
    (worker,) = workers.add(plug_gpu)
    groups = [{"count": 2, "match": {"subsystem": "drm"}}]
    install_portable(
        cluster, worker, api, {"name": "gpu", "groups": groups}, {"name": "plain", "groups": groups, "portable": False}
    )
    for name, path in (("gpu", "renderD128"), ("plain", "renderD129")):
        restricted(
            name,
            f"devic.es/{name}",
            "intel",
            ["vainfo", "--display", "drm", "--device", f"/dev/dri/{path}"],
            env=[{"name": "LD_PRELOAD", "value": "/shim/shim.so"}, {"name": "GPU_ID", "value": "0x46d1"}],
            volumeMounts=[{"name": "shim", "mountPath": "/shim"}],
            volumes=[{"name": "shim", "configMap": {"name": "shim"}}],
        )
    cluster.wait_phase("gpu", "Succeeded")
    said = cluster.kubectl("logs", "gpu")
    assert "Intel iHD driver" in said and "VAProfileHEVCMain10" in said
    # Under DRA the runtime gives a node to the container's first user anyway.
    if api == "device-plugin":
        cluster.wait_phase("plain", "Failed")
        assert "Failed to open the given device" in cluster.kubectl("logs", "plain")


@pytest.mark.parametrize("api", ["device-plugin", "dra"])
def test_live_pod_gets_links_records_and_events(cluster, workers, restricted, api):
    def plug(node, tty=0):
        node.host.at(f"/run/udev/data/c188:{tty}").write_text(f"S:{BY_ID[5:]}\nE:ID_SERIAL=Acme_A1\n")
        node.host.plug("1-1", "10c4:ea60", 4 + tty, tty, serial="A1")

    (worker,) = workers.add(plug)
    stick = {"name": "stick", "live": True, "groups": [{"match": {"subsystem": "tty"}}]}
    install_portable(cluster, worker, api, stick)
    restricted("stick", "devic.es/stick", "slim", ["/opt/device-agent/bin/python", "-c", LISTENER])
    until(lambda: cluster.kubectl("logs", "stick") == "listening\n", "the pod to listen")
    worker.host.unplug("1-1")
    until(lambda: "remove" in cluster.kubectl("logs", "stick"), "the first event")
    plug(worker, 3)
    heard = ["listening", "remove ttyUSB0 Acme_A1 False", "add ttyUSB3 Acme_A1 True"]
    until(lambda: cluster.kubectl("logs", "stick").splitlines() == heard, "the second event")
    # No driver answers that number here, so this is what a granted open looks like.
    assert "No such device or address" in cluster.shell("stick", f"head -c0 {BY_ID} 2>&1; true")
    assert cluster.shell("stick", "ls /run/udev/data") == "c188:3\n"


LIVE = {"preset": "serial", "live": True}


@pytest.mark.parametrize(
    ("values", "makes_nodes", "sees_proc"),
    [
        ({"privileged": False}, False, False),
        ({"privileged": False, "portable": True}, True, False),
        ({"privileged": False, "devices": [{"preset": "serial", "Portable": "yes"}]}, True, False),
        ({"privileged": False, "devices": [{"preset": "serial", "portable": False}]}, False, False),
        ({"portable": True}, False, False),
        ({"devices": [LIVE]}, False, False),
        ({"devices": [{"preset": "can"}]}, False, True),
        ({"devices": [{"preset": "can"}], "privileged": False}, False, False),
        ({"devices": [LIVE | {"portable": True}]}, False, True),
    ],
)
def test_chart_grants_only_what_portable_needs(cluster, values, makes_nodes, sees_proc):
    config = {"presets": ["tun"], "devices": values.get("devices", [])}
    made = render(config=config, **{key: value for key, value in values.items() if key != "devices"})
    (spec,) = (each["spec"]["template"]["spec"] for each in made if each["kind"] == "DaemonSet")
    (agent,) = spec["containers"]
    assert ("--portable" in agent["args"]) is ("portable" in values)
    assert ("MKNOD" in agent["securityContext"].get("capabilities", {}).get("add", ())) is makes_nodes
    assert ("--proc-dir=/host-proc" in agent["args"]) is sees_proc
    assert any(each.get("hostPath", {}).get("path") == "/proc" for each in spec["volumes"]) is sees_proc
