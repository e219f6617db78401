import socket
from contextlib import ExitStack

import pytest

from tests.support.metrics import series
from tests.support.node import matching, paths
from tests.support.waiting import until

MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture
def busy(node):
    node.gpu(128, "H264High:VLD")
    node.plug("1-1", "10c4:ea60", 4, 0, product=MARKUP)
    node.start(
        paths("dri", "/dev/dri/*", count=2, probes=["vaapi"]), matching("stick", subsystem="tty"), "--preset=kvm"
    )
    node.offers(**{"dri-VAProfileH264High": 2})
    node.kubelet.admit("jellyfin", "devic.es/dri-VAProfileH264High")
    return node


def test_routes(busy):
    assert busy.get("/health", "POST") == busy.get("/healthz") == (200, "")
    assert [busy.get("/devices", "POST")[0], busy.get("/other")[0]] == [405, 404]
    name = {
        "name": "devic.es/dri-VAProfileH264High",
        "parent": "devic.es/dri",
        "registered": True,
        "capacity": 2,
        "free": 1,
    }
    assert any(name.items() <= each.items() for each in busy.status()["resources"])
    busy.at("/dev/dri/renderD128").chmod(0o604)
    until(lambda: busy.status()["devices"][0]["nodes"][0]["mode"] == "0604")


def test_metrics(busy):
    busy.kubelet.restart()
    until(lambda: series(busy)["generic_device_plugin_restarts_total", "devic.es/kvm"])

    def has_timed_a_hotplug():
        """A scan that is under way may find the device before its event comes."""
        busy.at("/dev/kvm").unlink(missing_ok=True)
        busy.offers(kvm=0)
        busy.mknod("/dev/kvm")
        busy.offers(kvm=100)
        return series(busy)[("device_agent_hotplug_delay_seconds_count",)]

    until(has_timed_a_hotplug)
    until(lambda: busy.get("/readyz")[0] == 200)
    samples = series(busy)
    assert samples["generic_device_plugin_devices", "devic.es/kvm"] == 100
    assert samples["generic_device_plugin_allocations_total", "devic.es/dri-VAProfileH264High"] == 1
    assert samples["generic_device_plugin_allocations_total", "devic.es/kvm"] == 0
    assert samples["device_agent_slots_free", "devic.es/dri"] == 1
    assert samples["device_agent_probe_runs_total", "vaapi", "ok"] == 1
    assert samples["device_agent_probe_duration_seconds_count", "vaapi"] == 1


def test_metrics_say_which_device_it_is_and_who_holds_it(node):
    name = "devic.es/stick"
    node.plug("1-1", "10c4:ea60", 4, 0, product=MARKUP)
    node.start(matching("stick", count=2, subsystem="tty"))
    node.offers(stick=2)
    node.kubelet.admit("radio", name)
    (device,) = node.status()["devices"]
    id, driver = device["id"], device["attributes"].get("driver", "")
    until(lambda: ("device_agent_device_holder", id, "default", "radio", name) in series(node))
    samples = series(node)
    assert samples["device_agent_device_info", driver, id, "/dev/ttyUSB0", "1-1", MARKUP, name] == 1
    assert samples["device_agent_device_claims", id, name] == samples["device_agent_device_present", id, name] == 1
    assert samples[("device_agent_config_rejected",)] == samples[("device_agent_log_lines_dropped_total",)] == 0
    node.unplug("1-1")
    until(lambda: series(node)["device_agent_device_present", id, name] == 0)


def test_stalled_and_malformed_clients_lock_nobody_out(busy):
    host, port = busy.address.split(":")
    busy.status()
    with ExitStack() as stack:
        for number in range(100):
            client = stack.enter_context(socket.create_connection((host, int(port))))
            client.sendall(b"GET /devi" if number % 10 else b"\x16\x03 nonsense\r\n\r\n")
        assert busy.get("/healthz")[0] == 200
