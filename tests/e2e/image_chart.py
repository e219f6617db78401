"""The image and the chart, as the deployment tests use them."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from tests.e2e.lab import NODE, REPOSITORY, TOOLS, Cluster, Machine, Object, call, until

DEPLOY = REPOSITORY / "deploy"
CHART = DEPLOY / "chart"
IMAGE = "lab.local/device-agent"
TARGETS = ("slim", "minimal", "intel", "full")
IMAGE_SCRIPT = Path(__file__).with_name("image")
NAMESPACE = "device-agent"
# A folder that keeps the images between runs and checkouts, on the file system of TOOLS. They are then built again only
# for another Containerfile or other requirements, and each node's copy gets this checkout's agent/.
KEPT = os.environ.get("LAB_IMAGES")
# These nodes have no cgroup for all pods. So the agent competes with each process of the kubelet's and the runtime's,
# which counts as a request for a whole CPU.
FAIR_CPU = {"resources": {"requests": {"cpu": "500m"}}}


def documents(text: str) -> list[Object]:
    return [each for each in yaml.safe_load_all(text) if each]


def render(*options: str, **values: Any) -> list[Object]:
    """What the chart makes of these values, with no cluster."""
    values = {"image": {"repository": "registry.example.com/device-agent"}, **values}
    helm = TOOLS / "k8s/bin/helm"
    return documents(call(helm, "template", "device-agent", CHART, "-f", "-", *options, input=json.dumps(values)))


def _store(cluster: Cluster) -> Path:
    """A containerd root with IMAGE:TARGET for each target, built at the first call."""
    return Path(call(IMAGE_SCRIPT, "store", KEPT or cluster.folder / "images", env=cluster.env, timeout=1800).strip())


def archives(cluster: Cluster) -> list[Path]:
    """Each image as a file, named for its target. Its layers are not compressed."""
    return sorted(_store(cluster).parent.glob("*.tar"))


def preload_images(cluster: Cluster, machine: Machine) -> None:
    """Puts the images on the disk of a node that has yet to boot. Hard links make that far quicker than an import."""
    store, root = _store(cluster), machine.folder / "containerd"
    machine.folder.mkdir(parents=True, exist_ok=True)
    call("cp", "-al", store, root)
    for database in (*root.glob("*/meta.db"), *root.glob("*/metadata.db")):
        call("cp", "--remove-destination", store / database.relative_to(root), database)
    if KEPT:
        for package in root.glob("*/snapshots/*/fs/opt/device-agent/lib/*/site-packages/agent"):
            # The image's own copy is compiled. With any other, each start of the agent compiles it anew.
            if call("diff", "-rq", "--exclude=__pycache__", REPOSITORY / "agent", package, check=False):
                shutil.rmtree(package)
                shutil.copytree(REPOSITORY / "agent", package)


@contextmanager
def new_cluster() -> Iterator[Cluster]:
    """In a folder beside the tools, from which workers can link their images."""
    cluster = Cluster(Path(tempfile.mkdtemp(prefix="lab-node-", dir=TOOLS.parent)))
    try:
        if KEPT:
            preload_images(cluster, cluster)
        cluster.up()
        yield cluster
    finally:
        cluster.down()
        shutil.rmtree(cluster.folder, ignore_errors=True)


def load_images(cluster: Cluster) -> None:
    """Builds the images and puts them on the first node, unless it has them already."""
    if f"{IMAGE}:full" in cluster.run("ctr", "-n", "k8s.io", "images", "ls", "-q"):
        return
    for target in TARGETS:
        cluster.script("load", _store(cluster).with_name(f"{target}.tar"))


def install(cluster: Cluster, tag: str = "full", **values: Any) -> None:
    """Installs the chart or upgrades to these values, without waiting."""
    values = {"image": {"repository": IMAGE, "tag": tag}, "createNamespace": NAMESPACE, **FAIR_CPU, **values}
    if values.get("api") == "dra":
        # These nodes have containerd 1.7, with CDI on.
        values.setdefault("assumeCdi", True)
    # These nodes have cgroup v1.
    values.setdefault("unfenced", True)
    cluster.run("helm", "upgrade", "--install", "device-agent", CHART, "-f", "-", stdin=json.dumps(values))


def uninstall(cluster: Cluster) -> None:
    cluster.run("helm", "uninstall", "device-agent", "--ignore-not-found")
    # A namespace that still has pods is looked at again only after their grace period.
    cluster.kubectl("-n", NAMESPACE, "delete", "daemonsets,pods", "--all")
    cluster.kubectl("delete", "namespace", NAMESPACE, "--ignore-not-found")


def ready_agent(cluster: Cluster, replacing: Object | None = None, node: str = NODE) -> Object:
    """Waits for the DaemonSet's pod on a node to be ready, and returns it."""

    def ready() -> Object:
        found = cluster.pods(NAMESPACE, fields=f"spec.nodeName={node}")
        assert len(found) == 1, found
        assert not replacing or found[0]["metadata"]["uid"] != replacing["metadata"]["uid"], "still the old pod"
        assert any(each["ready"] for each in found[0]["status"].get("containerStatuses", [])), found[0]["status"]
        return found[0]

    return until(ready, "the agent's pod to be ready", every=0.5)


def in_agent(cluster: Cluster, script: str) -> str:
    return cluster.kubectl("-n", NAMESPACE, "exec", "daemonset/device-agent", "--", "sh", "-c", script)


def container_ids(cluster: Cluster, namespace: str = "default", labels: str = "") -> dict[str, list[str]]:
    """The running containers of each pod. A restart or a replacement changes this."""
    return {
        each["metadata"]["uid"]: [c["containerID"] for c in each["status"]["containerStatuses"] if c["started"]]
        for each in cluster.pods(namespace, labels=labels)
    }
