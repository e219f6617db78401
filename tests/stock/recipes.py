"""The pods of deploy/examples, on the stock node."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import yaml

from tests.e2e.image_chart import DEPLOY, NAMESPACE, install
from tests.e2e.lab import Object
from tests.stock.node import PATIENCE, Stock, until
from tests.support.examples import load, without_claims

# It is there only to take the number 0.
DUMMY_CARD = {"driver": "snd_dummy"}


@contextmanager
def chart(node: Stock, **changed: object) -> Iterator[None]:
    """Installs it with deploy/values/recipes.yaml."""
    values = yaml.safe_load((DEPLOY / "values/recipes.yaml").read_text())
    devices = values["config-recipes"]["devices"]
    # QEMU's only serial adapter is an FTDI.
    (gps,) = (each for each in devices if each["name"] == "gps")
    gps["groups"][0]["match"] |= {"vendor": "0403", "product": "6001", "serial": "GPS"}
    devices.append({"name": "sound", "exclude": DUMMY_CARD})
    # The check's Job would take as long as the agent's own start, and has tests in tests/e2e.
    values |= {"configCheck": False, "unfenced": False, "nodeSelector": {"kubernetes.io/hostname": node.name}}
    install(node.cluster, "slim", **(values | changed))
    try:
        yield
    finally:
        # Under DRA a pod cannot end without the agent.
        remove_pods(node)
        until(lambda: not node.cluster.pods(), "the pods to end")
        node.cluster.run("helm", "uninstall", "device-agent")
        until(lambda: NAMESPACE not in node.cluster.kubectl("get", "namespaces"), "the agent to leave")


def remove_pods(node: Stock) -> None:
    node.cluster.kubectl("delete", "deployments,replicasets,jobs,pods", "--all", "--grace-period=1", "--wait=false")


def start(node: Stock, example: str, image: str, restart: str = "", **container: object) -> str:
    """Applies an example with one of `install`'s images. Returns its pod's name once the container has started."""
    workload = without_claims(load(example))
    template = workload["spec"]["template"]
    template.setdefault("metadata", {}).setdefault("labels", {})["example"] = example
    template["spec"]["containers"][0] |= {"image": f"lab.local/{image}:1", **container}
    if restart:
        template["spec"]["restartPolicy"] = restart
    # No group but its own lets the pod open a device.
    user = template["spec"]["securityContext"]
    assert "supplementalGroups" not in user
    assert user.get("fsGroup") in (None, user["runAsGroup"])
    node.cluster.apply(workload)

    def started() -> str:
        pods = node.cluster.pods(labels=f"example={example}")
        # A pod with a `reason` was refused, having come before the agent saw its device. Another follows it.
        found = [
            each for each in pods if "deletionTimestamp" not in each["metadata"] and "reason" not in each["status"]
        ]
        assert found and found[0]["status"]["phase"] != "Pending", [each["status"] for each in found]
        return found[0]["metadata"]["name"]

    return until(started, f"the pod of {example} to start")


def start_pod(node: Stock, name: str, *command: str, **spec: object) -> None:
    """A pod with no root and no capabilities, and one unit of the resource that it is named for."""
    container = {
        "name": name,
        "image": "lab.local/tools:1",
        "command": command,
        "resources": {"limits": {f"devic.es/{name}": 1}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    user = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    spec |= {"restartPolicy": "Never", "securityContext": user, "containers": [container]}
    node.cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    until(lambda: status(node, name)["phase"] != "Pending", f"{name} to start")


def start_host_network_pod(node: Stock, name: str, *command: str) -> None:
    # Only the privileged level allows hostNetwork.
    level = ("label", "--overwrite", "namespace", "default")
    node.cluster.kubectl(*level, "pod-security.kubernetes.io/enforce=privileged")
    try:
        start_pod(node, name, *command, hostNetwork=True)
    finally:
        node.cluster.kubectl(*level, "pod-security.kubernetes.io/enforce=restricted")


def status(node: Stock, pod: str) -> Object:
    return node.cluster.read(f"/api/v1/namespaces/default/pods/{pod}")["status"]


def output(node: Stock, pod: str) -> str:
    """What the pod of a Job printed. Waits for its end, which must be a success."""
    until(lambda: status(node, pod)["phase"] != "Running", f"{pod} to end")
    log = node.cluster.kubectl("logs", pod)
    assert status(node, pod)["phase"] == "Succeeded", log
    return log


def wait_log(node: Stock, pod: str, *words: str) -> str:
    """Waits until the pod has printed one of the words, and returns all that it has printed."""

    def printed() -> str:
        log = node.cluster.kubectl("logs", pod)
        assert any(word in log for word in words), log
        return log

    return until(printed, f"{pod} to print {' or '.join(words)}")


def inside(node: Stock, pod: str, *command: str) -> str:
    return node.cluster.run("kubectl", "exec", pod, "--", *command, timeout=PATIENCE)


def connect(node: Stock, pod: str, port: int) -> socket.socket:
    address = until(lambda: status(node, pod).get("podIP"), f"the address of {pod}")
    client = until(lambda: node.cluster.connect(address, port), f"{pod} to listen")
    client.settimeout(PATIENCE)
    return client
