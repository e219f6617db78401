"""The kernel keeps a pod to its own devices, whatever device files it makes or brings."""

import json

import pytest

from tests.e2e.image_chart import NAMESPACE, install
from tests.e2e.lab import container, pod
from tests.stock.node import PATIENCE, until

# Unlike `default`, it has no Pod Security level.
ANY = "anything"
DEVICES = [
    {"name": "live", "groups": [{"match": {"subsystem": "tty", "serial": "LIVE"}, "live": True, "count": 2}]},
    {"name": "fixed", "groups": [{"match": {"subsystem": "tty", "serial": "FIXED"}, "mountPath": "/dev/fixed"}]},
    {"name": "coral", "preset": "coral-usb"},
    {"name": "raw", "groups": [{"match": {"subsystem": "usb", "serial": "NOBODYS"}, "live": True}]},
]
# Prints the names of those device files that the cgroup lets it open. One with no device fails later, in its driver.
OPENS = """for file in {}; do
  dd if=$file iflag=nonblock count=0 2>&1 | grep -q 'not permitted' || echo ${{file##*/}}
done"""
MAKE_FILES = "mkdir /made; for minor in 0 1 2 3; do mknod /made/$minor c 188 $minor; done"
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


class Pod:
    """Its first act is to try its files."""

    def __init__(self, node, name, resources, files, namespace=ANY, before="true", context=None):
        self._cluster, self._name, self._namespace, self._script = node.cluster, name, namespace, OPENS.format(files)
        script = f"{before}; {self._script}; echo tried; sleep infinity & echo $! >/dev/shm/sleeper; wait"
        limits = {f"devic.es/{resource}": 1 for resource in resources.split()}
        app = container(limits, script, image="lab.local/ttys:1", securityContext=context or {})
        manifest = pod(name, containers=[app], restartPolicy="Always", nodeSelector=only_on(node))
        manifest["metadata"]["namespace"] = namespace
        node.cluster.apply(manifest)

    def opened_first(self):
        def printed():
            lines = self._kubectl("logs", self._name).split()
            assert "tried" in lines, self._kubectl("describe", "pod", self._name)
            return lines

        return until(printed, f"{self._name} to start")[:-1]

    def opens(self):
        return self._kubectl("exec", self._name, "--", "sh", "-c", self._script).split()

    def restart(self):
        self._kubectl("exec", self._name, "--", "sh", "-c", "kill $(cat /dev/shm/sleeper)")

    def failure_to_start(self):
        """What the runtime said, once it has refused the container."""
        (status,) = json.loads(self._kubectl("get", "pod", self._name, "-o", "json"))["status"]["containerStatuses"]
        messages = (state.get("message", "") for key in ("state", "lastState") for state in status[key].values())
        return next((message for message in messages if "/links/" in message), "")

    def serial(self):
        """Of the stick that its file leads to."""
        script = "cat /sys/dev/char/188:$((0x$(stat -c %T /dev/fixed)))/device/../../serial"
        return self._kubectl("exec", self._name, "--", "sh", "-c", script).strip()

    def _kubectl(self, *arguments):
        return self._cluster.run("kubectl", "-n", self._namespace, *arguments, timeout=PATIENCE)


def only_on(node):
    return {"kubernetes.io/hostname": node.name}


def move_agent(node, selector):
    patch = json.dumps({"spec": {"template": {"spec": {"nodeSelector": selector}}}})
    node.cluster.kubectl("-n", NAMESPACE, "patch", "daemonset/device-agent", "-p", patch)


@pytest.fixture(params=["dra", "device-plugin"])
def agent(node, hardware, request):
    """Under DRA it runs without privileges, so that both forms are tried."""
    cluster, is_dra = node.cluster, request.param == "dra"
    values = {"api": request.param, "privileged": not is_dra, "publishCapacity": not is_dra, "assumeCdi": True}
    values |= {"config": {"presets": [], "devices": DEVICES}, "unfenced": False, "configCheck": False}
    cluster.kubectl("create", "namespace", ANY)
    install(cluster, "slim", nodeSelector=only_on(node), **values)
    yield
    # Under DRA a pod cannot end without the agent.
    move_agent(node, only_on(node))
    for namespace in ("default", ANY):
        cluster.kubectl("-n", namespace, "delete", "pods", "--all", "--grace-period=1", "--wait=false")
    until(lambda: not cluster.pods() and not cluster.pods(ANY), "the pods to end")
    cluster.kubectl("delete", "namespace", ANY, "--wait=false")
    cluster.run("helm", "uninstall", "device-agent")
    until(lambda: not {NAMESPACE, ANY} & set(cluster.kubectl("get", "namespaces").split()), "the agent to leave")


def test_pods_are_fenced_through_a_swap_and_without_the_agent(node, hardware, agent):
    ttys = [hardware.plug_ftdi(str(port), serial) for port, serial in enumerate(["LIVE", "FIXED", "NOBODYS"], 1)]
    assert ttys == ["/dev/ttyUSB0", "/dev/ttyUSB1", "/dev/ttyUSB2"]
    hardware.plug_gadget(3, "1a6e:089a", "Loopback")
    until(lambda: "default" in node.cluster.kubectl("-n", ANY, "get", "serviceaccounts"), "the namespace")
    root = Pod(node, "root", "live", "/made/*", before=MAKE_FILES)
    restricted = Pod(node, "restricted", "live", "/ttys/*", namespace="default", context=RESTRICTED)
    fixed = Pod(node, "fixed", "fixed", "/dev/fixed")
    # It has a second USB resource, and makes a file for the Coral's root hub.
    files, hub = "$(find /dev/bus/usb /hub -type c | sort)", "mknod /hub c 189 256"
    privileged = Pod(node, "privileged", "coral raw", files, before=hub, context={"privileged": True})

    def coral():
        return [node.sh(f"cat /sys/bus/usb/devices/{port}/devnum").zfill(3) for port in ("1-3", "3-1")]

    assert root.opened_first() == restricted.opened_first() == ["0"]
    assert fixed.opened_first() == ["fixed"]
    assert privileged.opened_first() == coral()

    # The sticks change numbers, and the Coral comes back with its firmware.
    for port in "12":
        hardware.unplug(port)
    assert [hardware.plug_ftdi("2", "FIXED"), hardware.plug_ftdi("1", "LIVE")] == ttys[:2]
    hardware.unplug_gadget(3)
    hardware.plug_gadget(3, "18d1:9302", "Loopback")
    until(lambda: root.opens() == ["1"] and privileged.opens() == coral(), "the fences to follow")
    assert (restricted.opens(), fixed.opens()) == (["1"], [])

    move_agent(node, {"kubernetes.io/hostname": "none"})
    until(lambda: not node.cluster.pods(NAMESPACE), "the agent to stop")
    assert (root.opens(), restricted.opens(), fixed.opens(), privileged.opens()) == (["1"], ["1"], [], coral())

    # With no agent, the sticks change places again. A container that restarts then gets its own stick or none.
    for port in "12":
        hardware.unplug(port)
    assert [hardware.plug_ftdi("2", "LIVE"), hardware.plug_ftdi("1", "FIXED")] == ttys[:2]
    fixed.restart()
    until(fixed.failure_to_start, "the runtime to refuse the container")
    move_agent(node, only_on(node))
    until(lambda: fixed.serial() == "FIXED" and fixed.opens() == ["fixed"], "the container to start with its stick")
    assert (root.opens(), restricted.opens()) == (["0"], ["0"])
