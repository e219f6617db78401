"""What a running agent tells a caller beyond loopback. Each test has a network namespace of its own."""

import ctypes
import json
import shutil
import subprocess

import pytest

from tests.support.browser import chromium
from tests.support.gpu_use import GPU, OTHER, UID, gpu, i915, process
from tests.support.laptop import Cluster
from tests.support.metrics import assert_firing, scrape, series
from tests.support.needs import need, need_root
from tests.support.node import paths
from tests.support.page import Page
from tests.support.waiting import until

CLONE_NEWNET = 0x40000000
OUTSIDE, OUTSIDE_V6 = "192.0.2.1", "2001:db8::1"
MACHINE_ID = "3d1219c7c4c5404aaa1f6d2a48adfda4"
NAMES = ("default", "jellyfin", "radio", "frigate", "smarthome", UID, OTHER)
ROUTES = ("/devices", "/metrics", "/usage", "/hardware", "/readyz", "/healthz", "/", "/load.js", "/other")


@pytest.fixture
def network():
    """Moves this thread, and so the processes that it starts, to a namespace that has the address OUTSIDE."""
    need_root()
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as home:
        need(libc.unshare(CLONE_NEWNET) == 0, "the right to create namespaces")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            subprocess.run(["ip", "address", "add", OUTSIDE, "dev", "lo"], check=True)
            yield
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


def start(node, *flags, env=None):
    """Two pods hold a GPU, and a third only uses it. A stick was unplugged while one of them held it."""
    gpu(node, "amdgpu", gpu_busy_percent=37)
    node.at(f"/proc/1/root/var/log/pods/smarthome_frigate_{OTHER}").mkdir()
    process(node, 700, i915(0))
    process(node, 701, i915(0, client=8), pod=OTHER)
    node.mknod("/dev/stick")
    node.at("/etc").mkdir(exist_ok=True)
    node.at("/etc/machine-id").write_text(f"{MACHINE_ID}\n")
    # The fork server is in another namespace.
    node.forks = False
    node.start(GPU, paths("stick", "/dev/stick"), "--usage", "--listen=:8080", *flags, env=env)
    node.address = "127.0.0.1:8080"
    node.offers(gpu=4, stick=1)
    node.kubelet.uids["jellyfin"] = UID
    node.kubelet.admit("jellyfin", "devic.es/gpu")
    node.kubelet.admit("transcoder", "devic.es/gpu")
    node.kubelet.admit("radio", "devic.es/stick")
    until(lambda: {claim["pod"] for claim in node.claims()} == {"jellyfin", "transcoder", "radio"})
    node.at("/dev/stick").unlink()
    until(lambda: node.status()["missing"])
    node.address = f"{OUTSIDE}:8080"


def names_told(node, query=""):
    """By route, for those that tell any."""
    bodies = {route: node.get(route + query)[1] for route in ROUTES}
    told = {route: {name for name in (*NAMES, MACHINE_ID) if name in body} for route, body in bodies.items()}
    return {route: names for route, names in told.items() if names}


EVERY_NAME = {
    "/devices": {"default", "jellyfin", "radio", UID},
    "/metrics": {"default", "jellyfin", "radio", "smarthome", "frigate"},
    "/usage": {"default", "jellyfin", "smarthome", "frigate"},
}


def test_a_stranger_gets_devices_health_and_counts_but_no_name(network, node):
    start(node)
    assert names_told(node) == names_told(node, f"?key={UID}") == {}
    devices = {device["resource"]: device for device in node.status()["devices"]}
    assert (devices["devic.es/gpu"]["used"], devices["devic.es/gpu"]["free"]) == (2, 2)
    assert (devices["devic.es/stick"]["name"], devices["devic.es/stick"]["health"]) == ("/dev/stick", "Unhealthy")
    # This also finds a series that is there twice.
    samples = series(node)
    assert samples["device_agent_device_holder", devices["devic.es/gpu"]["id"], "(hidden)", "(hidden)", "devic.es/gpu"]
    assert samples["device_agent_slots_free", "devic.es/gpu"] == 2
    (used,) = json.loads(node.get("/usage")[1])["gpus"]
    assert (used["load"]["render"], used["pods"]) == (0.37, [])

    assert names_told(node, f"?key={MACHINE_ID}") == EVERY_NAME
    node.address = "127.0.0.1:8080"
    assert names_told(node) == EVERY_NAME


def test_alerts_fire_also_for_a_prometheus_that_sends_no_key(network, node):
    need(shutil.which("promtool"), "promtool")
    start(node)
    scraped = scrape(node)
    assert_firing(node, scraped, scraped, "alertname, pod", 'alertname="DeviceAgentHeldDeviceLost", pod="(hidden)"')


def test_it_is_the_same_over_ipv6(network, node):
    added = subprocess.run(["ip", "address", "add", OUTSIDE_V6, "dev", "lo", "nodad"], check=False)
    need(added.returncode == 0, "IPv6", in_ci=False)
    start(node)
    node.address = f"[{OUTSIDE_V6}]:8080"
    assert "jellyfin" not in node.get("/devices")[1]
    node.address = "[::1]:8080"
    assert "jellyfin" in node.get("/devices")[1]


@pytest.mark.parametrize(
    ("flags", "env"), [(["--public-pod-names"], {}), ([], {"DEVICE_AGENT_PUBLIC_POD_NAMES": "true"})]
)
def test_one_setting_opens_it_to_all(network, node, flags, env):
    start(node, *flags, env=env)
    assert names_told(node) == EVERY_NAME


def test_the_commands_send_a_hosts_key_and_say_when_it_does_not_fit(network, node):
    start(node)
    cluster = Cluster(node)

    def status(machine_id):
        nodes = [{"metadata": {"name": "attic"}, "status": {"nodeInfo": {"machineID": machine_id}}}]
        agents = {"attic": f"http://{node.address}/devices"}
        cluster.has(agents, bare=["attic"], objects={"/api/v1/nodes": {"items": nodes}})
        # With one of Python's variables it is not forked, and so starts in this namespace.
        return cluster.run("status", "--host-port=8080", PYTHONUNBUFFERED="1")

    assert "default/jellyfin" in status(MACHINE_ID)
    assert "attic:8080 hides pods' names" in status("0" * 32)


@pytest.mark.slow
def test_the_page_says_that_names_are_hidden_and_how_to_see_them(network, node):
    start(node)
    with chromium() as browser:
        page = Page(browser)
        page.open(node)
        page.shows("Pods' names are hidden", "kubectl port-forward", "Held by a pod", "2 of 4 in use", "37%")
        assert not [name for name in NAMES if name in page.text()]
        node.address = "127.0.0.1:8080"
        page.open(node)
        page.shows("Held by default/jellyfin")
        assert "hidden" not in page.text()
